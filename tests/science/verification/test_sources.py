"""Stores in any layout, users' own pieces and station tables give the plain answer."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from probworks.science.errors import ProbworksError
from probworks.science.verification import api as pv
from probworks.science.verification import engine
from probworks.science.verification.times import duration, instant
from probworks.science.verification.units import factors
from tests.science.verification import weather as w
from tests.science.verification.weather import POOLED, assert_same, score

TRUTH = w.analysis(level=[500, 700, 850])
OBSERVED, SINGLE = w.at_valid_times(TRUTH), w.forecast(TRUTH)
MSE = ((SINGLE - OBSERVED) ** 2).mean(POOLED)


@settings(max_examples=6)
@given(
    st.permutations(SINGLE.dims),
    st.lists(st.integers(1, 5), min_size=5, max_size=5),
    st.integers(6, 12),
)
def test_axis_order_chunks_and_block_size_do_not_change_a_score(
    tmp_path_factory, dims, chunks, bits
):
    folder = tmp_path_factory.mktemp("stores")
    chunks = [n + 3 * (dim in w.GRID) for dim, n in zip(dims, chunks, strict=True)]
    for name, array in ("f", SINGLE.transpose(*dims)), ("o", TRUTH[::-1]):
        encoding = {"t": {"chunks": chunks[: array.ndim]}}
        array.to_zarr(folder / name, encoding=encoding, zarr_format=2, consolidated=False)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "BLOCK", 1 << bits)
        assert_same(score(folder / "f", folder / "o", pv.mse()), MSE)


@pytest.mark.parametrize("starts", [3, 10])
def test_one_packed_file_for_each_start_with_cfgribs_names(tmp_path, starts):
    truth = w.analysis(starts)
    forecast = w.forecast(truth).round(2)
    for n in range(starts):
        one = forecast.isel(time=n).rename(
            prediction_timedelta="step", latitude="lat", longitude="lon"
        )
        one = one.assign_coords(valid_time=one.time + one.step)
        packing = {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -32768}
        one.to_netcdf(tmp_path / f"{n}.nc", encoding={"t": packing})

    expected = abs(forecast - w.at_valid_times(truth)).mean(POOLED)
    assert_same(score(tmp_path / "*.nc", truth, pv.mae()), expected)


def test_the_newest_ready_run_wins_among_sources():
    early, late = SINGLE.isel(time=[0]), SINGLE.isel(time=[1]) + 100
    sources = pv.Newest([pv.forecast(early, latency=0), pv.forecast(late, latency=6)])
    evaluation = pv.Evaluation(
        sources, TRUTH, {"f": pv.forecast_mean()}, aggregation=pv.Aggregation(list(w.GRID), []),
        init_times=["2020-01-01T12", "2020-01-02"], lead_times=[12],
    )  # fmt: skip

    expected = [run[0, 1].mean(list(w.GRID)) for run in (early, late)]
    np.testing.assert_allclose(evaluation.state().scores()["f.t"].squeeze(), expected)


def test_users_loader_step_transform_metric_weights_and_bins_compose():
    named = SINGLE.rename(time="init_time", prediction_timedelta="lead_time")
    loader = pv.CustomLoader(lambda *_: named, {"t": "K"}, [pv.custom_step(lambda x: x + 1)])
    ratio = pv.custom_metric(
        lambda f, o: {"f": f, "o": o}, lambda means: means["f"] / means["o"], power=0
    ).after(pv.custom_transform(abs))
    weights = pv.custom_factor(lambda x: 1 + x.longitude)
    north = pv.custom_factor(lambda x: (x.latitude > 0).expand_dims(side=["north"]))
    averaging = pv.Aggregation(weights=[weights], bins=[north])
    evaluation = pv.Evaluation(
        loader, TRUTH, {"ratio": ratio}, aggregation=averaging,
        init_times=named.init_time.values, lead_times=[12, 24],
    )  # fmt: skip

    f, o = (
        abs(x[..., 3:, :]).weighted(1 + x.longitude).mean(POOLED) for x in (SINGLE + 1, OBSERVED)
    )
    assert_same(evaluation.state().scores()["ratio.t"].squeeze("side"), f / o)


def test_bins_of_the_truths_own_values():
    found = score(SINGLE, TRUTH, pv.mae(), bins=[pv.by_intervals([-9, 0, 9], "truth")])

    assert_same(found.sel(truth=0), abs(SINGLE - OBSERVED).where(OBSERVED >= 0).mean(POOLED))


REPORTS = pd.DataFrame(
    {
        "time": np.repeat(w.FIRST + 12 * w.HOURS * np.arange(8), 3),
        "stationName": ["001", "002", "003"] * 8,
        "latitude": [10.5, -40.0, 62.25] * 8,
        "longitude": [20.0, 100.5, 300.0] * 8,
        "t": np.arange(24) / 4,
    }
)
SURFACE = w.forecast(w.analysis())


def _station_bias(path):
    forecast = pv.forecast(SURFACE, interpolation=[pv.to_truth()])
    return score(forecast, pv.Stations(path), pv.bias())


@pytest.mark.parametrize(
    "save",
    [
        lambda t: t.to_csv(index=False),
        lambda t: "\ufeff" + t.to_csv(index=False, lineterminator="\r\n"),
        lambda t: t.to_csv(index=False, sep=";", decimal=","),
        lambda t: t.to_csv(index=False, sep="\t", date_format="%Y%m%d%H"),
        lambda t: t.to_csv(index=False, date_format="%Y/%m/%d %H:%M"),
        lambda t: t.to_csv(index=False, date_format="%Y-%m-%dT%H:%M:%SZ").replace("\n", "\n\n"),
        lambda t: "Reports of January\n\n" + t[::-1].to_csv(index=False) + ",,,,\n",
        lambda t: t.rename(columns={"time": "Time", "latitude": "LAT", "t": "T"}).to_csv(
            index=False
        ),
    ],
)
def test_reports_as_people_save_them(tmp_path, save):
    (tmp_path / "reports.csv").write_text(save(REPORTS), newline="")
    places = {dim: xr.DataArray(REPORTS[dim][:3].to_numpy(), dims="station") for dim in w.GRID}
    observed = REPORTS.t.to_numpy().reshape(8, 3)
    expected = SURFACE.interp(places).mean(["time", "station"]) - [
        observed[1:7].mean(),
        observed[2:].mean(),
    ]

    assert_same(_station_bias(tmp_path / "reports.csv"), expected)


def test_reports_that_end_early_are_refused(tmp_path):
    REPORTS[:12].to_parquet(tmp_path / "reports.parquet")

    with pytest.raises(ProbworksError, match="do not reach 2020-01-03T00:00"):
        _station_bias(tmp_path / "reports.parquet")


@given(st.text('0123456789,;\n"-:T. e', max_size=40), st.integers(0, 900))
def test_a_damaged_table_gives_a_score_or_a_message(tmp_path_factory, junk, at):
    path, text = tmp_path_factory.getbasetemp() / "damaged.csv", REPORTS.to_csv(index=False)
    path.write_text(text[:at] + junk + text[at:])

    try:
        assert _station_bias(path).sizes == {"lead_time": 2}
    except ProbworksError as error:
        assert "\n" not in str(error)


@given(st.datetimes(pd.Timestamp("1701").to_pydatetime(), pd.Timestamp("2249").to_pydatetime()))
def test_times_are_read_in_any_iso_spelling(time):
    assert instant(time.isoformat()) == instant(f"{time.isoformat(' ')}Z") == np.datetime64(time)
    assert instant(f"{time:%Y%m%d%H}") == np.datetime64(time, "h")


@given(st.integers(0, 20_000))
def test_durations_are_hours_unless_they_name_a_unit(n):
    assert duration(n) == duration(f"{60 * n} min") == duration(f"{n}H") == np.timedelta64(n, "h")


@given(st.text(max_size=30) | st.text("0123456789-T:. hd/*^e", max_size=30))
def test_any_text_is_a_time_or_a_message(text):
    assert factors(text) == factors(f" {text} ")
    for parse, kind in (instant, "M"), (duration, "m"):
        try:
            assert parse(text).dtype.kind == kind
        except ProbworksError as error:
            assert "write" in str(error)
