"""Tiling the globe, and putting the tiles together again."""

import tracemalloc
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import scoringrules
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from probworks.science.masking.api import Prediction, score
from probworks.science.masking.sampling import column_starts, row_starts
from probworks.science.verification import api as pv
from tests.science.masking.made import DATE, LAT, Spy, field, noise, weather

OVERLAP = {"dates": [DATE], "token_overlap": [1, 2]}


def cover(size, starts, length):
    return np.bincount((np.add.outer(starts, range(length)) % size).ravel(), minlength=size)


@pytest.mark.parametrize(
    ("size", "overlap", "tiles", "times_covered"),
    [
        (9, (0, 0), (14, 14), (1, 4)),
        (9, (1, 1), (16, 15), (1, 4)),
        (9, (2, 6), (20, 28), (2, 8)),
        # AtmoRep's 12 rows of tiles hold 720 of the 721 rows of points.
        (10, (0, 0), (12 + 1, 12), (1, 2)),
    ],
)
def test_a_quarter_degree_globe_has_atmorep_s_tiles(size, overlap, tiles, times_covered):
    rows = row_starts(721, 6 * size, overlap[0] * size)
    columns = column_starts(1440, 12 * size, overlap[1] * size)

    times = np.outer(cover(721, rows, 6 * size), cover(1440, columns, 12 * size))
    assert (len(rows), len(columns)) == tiles
    assert (times.min(), times.max()) == times_covered


@given(st.integers(1, 40), st.integers(0, 100), st.floats(0, 0.5))
def test_any_tiling_covers_every_point(length, more, share):
    size, overlap = length + more, int(length * share)
    rows = row_starts(size, length, overlap)

    assert (rows[0], rows[-1]) == (0, size - length) and rows == sorted(set(rows))
    assert cover(size, rows, length).all()
    assert cover(size, column_starts(size, length, overlap), length).all()


@pytest.mark.parametrize(
    ("data", "tokens"),
    [
        (weather(), (4, 3, 6)),
        (weather(), (4, 4, 4)),  # 12 rows divide 180 degrees: AtmoRep loses one
        (weather().isel(lat=slice(3, 20), lon=slice(5, 30)), (4, 3, 6)),
    ],
)
def test_each_point_is_scored_once_and_the_stitched_fields_are_the_data(run, data, tokens):
    options = OVERLAP | {"dates": [DATE, [2021, 2, 10, 13]]}
    scores = run(
        "persistence", "global_forecast", options, data=data, fields=[field(tokens=tokens)]
    )

    assert scores.uncovered == 0
    assert {row["count"] for row in scores.by("level", "lead_hours")} == {
        2 * data.lat.size * data.lon.size
    }
    wanted = data.temperature.rename(lat="latitude", lon="longitude")
    truth = xr.load_dataarray(Path(scores.folder, "truth.nc"))
    xr.testing.assert_equal(truth, wanted.isel(time=slice(34, 38)))
    assert truth.units == "K"
    forecast = xr.load_dataarray(Path(scores.folder, "forecast.nc"))
    assert (forecast.prediction_timedelta / np.timedelta64(1, "h")).values.tolist() == [1, 2, 3]
    assert (forecast == wanted.isel(time=[33, 34])).sum() == forecast.size


def test_the_overlap_rule_takes_the_last_tile_or_the_mean(run, tmp_path):
    spy, numbers = Spy(), count(1)
    scores = run(
        lambda batch: {"temperature": spy.predict(batch)["temperature"] + next(numbers)},
        "global_forecast",
        OVERLAP,
    )

    tiles = np.full((scores.samples, 25, 48), np.nan)
    for number, (lat, lon) in enumerate(zip(spy.each("lat"), spy.each("lon"), strict=True)):
        tiles[number][np.ix_(((90 - lat) / 7.5).astype(int), (lon / 7.5).astype(int))] = number + 1
    for rule, wanted in ("last", np.nanmax(tiles, 0)), ("mean", np.nanmean(tiles, 0)):
        assert score(scores.folder, overlap_rule=rule, stitch_to=tmp_path).overlap_rule == rule
        np.testing.assert_allclose(xr.load_dataarray(tmp_path / "forecast.nc")[0, 2, 1], wanted)


def test_the_scores_are_those_of_the_stitched_fields_weighted_by_area(run):
    def dice(batch):
        return Prediction(ensemble={"temperature": batch.rng.random((1, 5, 2, 3, 9, 18))})

    data = noise()
    data.temperature[:, :, 5:8, 10:30] = np.nan
    scores = run(dice, "global_forecast", OVERLAP, data=data)

    truth = data.temperature.values[34:37, 1].astype(float)
    members = xr.load_dataarray(Path(scores.folder, "ensemble.nc")).sel(level=137)[0]
    members = members.transpose(..., "number").values.astype(float)
    edges = np.radians(np.clip([LAT + 3.75, LAT - 3.75], -90, 90))
    areas = (np.sin(edges[0]) - np.sin(edges[1]))[:, None] * np.isfinite(truth)
    error = members.mean(-1) - truth

    def mean(values):
        return np.nansum(values * areas) / areas.sum()

    assert scores.by("level")[1] == pytest.approx(
        {
            "level": 137,
            "rmse": mean(error**2) ** 0.5,
            "bias": mean(error),
            "mae": mean(abs(error)),
            "crps": mean(
                scoringrules.crps_ensemble(truth, members, estimator="fair", backend="numpy")
            ),
            "spread": mean(members.var(-1, ddof=1)) ** 0.5,
            "count": 3 * (25 * 48 - 60),
        },
        rel=1e-5,
    )
    plain = score(scores.folder, weighted=False).by("level")[1]
    assert plain["rmse"] == pytest.approx(np.nanmean(error**2) ** 0.5)


def test_verify_scores_stitched_ensembles_of_fields_with_other_levels_alike(run):
    def dice(batch):
        shapes = {name: cubes.source.shape[1:] for name, cubes in batch.fields.items()}
        return Prediction(ensemble={k: batch.rng.random((1, 3, *s)) for k, s in shapes.items()})

    data = noise()
    data = data.assign(wind=data.temperature * 2, rain=data.temperature.isel(level=0, drop=True))
    fields = [field(), field("wind", [137]), field("rain", [0])]
    scores = run(dice, "global_forecast", OVERLAP, data=data, fields=fields)

    sides = (Path(scores.folder, name) for name in ("ensemble.nc", "truth.nc"))
    verified = pv.Evaluation(*sides, {"crps": pv.crps()}).state().scores()
    ours = {f"crps.{row['field']}": row["crps"] for row in scores.by("field")}
    assert {name: array.mean().item() for name, array in verified.items()} == pytest.approx(ours)


def test_memory_holds_a_band_of_one_date_however_many_dates_there_are(run, tmp_path):
    coords = {"time": weather(30).time, "lat": np.linspace(90, -90, 181), "lon": np.arange(360)}
    xr.DataArray(np.zeros((30, 181, 360), "f4"), coords, name="t").to_netcdf(tmp_path / "t.nc")
    more = {"data": tmp_path / "t.nc", "fields": [field("t", [0], (8, 1, 2), (3, 12, 90))]}

    def peak(dates):
        options = {"cur_date": [2021, 2, 9, 23], "step_hours": 1, "num_steps": dates}
        tracemalloc.start()
        run("persistence", "global_forecast_range", options | {"forecast_num_tokens": 1}, **more)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    run("persistence", "global_forecast", {"dates": [2021, 2, 10, 0]}, **more)  # loads the code
    one_date = 24 * 181 * 360 * 4
    assert peak(3) < one_date / 2
