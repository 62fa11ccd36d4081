"""What each mode hides, where and when."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from probworks.science.errors import ProbworksError
from probworks.science.masking.api import Prediction
from tests.science.masking.made import DATE, Spy, field, noise, spelled, stored, weather

FEW = {"num_samples_validate": 6}
MODES = {
    "BERT": FEW,
    "forecast": FEW | {"forecast_num_tokens": 2},
    "temporal_interpolation": FEW,
    "fixed_location": {"years_test": [2021], "months": [2], "num_t_samples_per_month": 5},
    "global_forecast": {"dates": [DATE], "token_overlap": [1, 2]},
    "global_forecast_range": {"cur_date": [2021, 2, 9, 12], "num_steps": 2, "step_hours": 3},
}


def truth(batch):
    when, lat, lon = batch.datetime, batch.lat, batch.lon
    levels = np.array(batch.fields["temperature"].levels)[:, None, None, None]
    return spelled(
        when[:, None, :, None, None], levels, lat[:, None, None, :, None], lon[:, None, None, None]
    )


@pytest.mark.parametrize("mode", MODES)
def test_the_model_sees_the_data_at_its_coordinates_and_nan_where_hidden(run, mode):
    spy = Spy()
    scores = run(spy, mode, MODES[mode] | {"batch_size": 4})

    for batch in spy.batches:
        cubes = batch.fields["temperature"]
        np.testing.assert_array_equal(cubes.source, np.where(cubes.mask, np.nan, truth(batch)))
        assert cubes.mask.any(axis=(2, 3, 4)).all()
        assert not cubes.mask.all(axis=(2, 3, 4)).any()
    assert scores.samples == len(spy.each("lat"))


@pytest.mark.parametrize("mode", MODES)
def test_a_model_that_works_out_the_truth_scores_zero(run, mode):
    scores = run(lambda batch: {"temperature": truth(batch)}, mode, MODES[mode])

    assert [(row["level"], row["rmse"]) for row in scores.by("level")] == [(123, 0), (137, 0)]


@pytest.mark.parametrize("mode", MODES)
def test_a_model_that_hunts_for_the_hidden_values_finds_none(run, mode):
    def cheat(batch):
        cubes, hidden = batch.fields["temperature"], truth(batch)
        memory = [cubes.source]
        while isinstance(memory[-1].base, np.ndarray):
            memory.append(memory[-1].base)
        # Each value occurs once in the data, so this also searches the batch's other cubes.
        found = np.isin(hidden, memory[-1])
        assert not found[cubes.mask].any()
        return {"temperature": np.where(found, hidden, hidden + 7)}

    assert run(cheat, mode, MODES[mode] | {"batch_size": 6}).by()[0]["rmse"] == pytest.approx(7)


def test_returning_the_source_gives_no_score(run):
    def echo(batch):
        return {"temperature": batch.fields["temperature"].source}

    assert np.isnan(run(echo, "BERT").by()[0]["rmse"])


def test_a_model_that_overwrites_its_batch_changes_no_target(run):
    def vandal(batch):
        cubes, answer = batch.fields["temperature"], truth(batch) + 1
        cubes.source[:], cubes.mask[:], batch.lat[:], batch.lon[:] = 0, False, 0, 0
        return {"temperature": answer}

    for mode in ("BERT", "global_forecast"):
        assert run(vandal, mode, MODES[mode]).by()[0]["rmse"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("mode", "options", "steps"),
    [
        ("forecast", {}, [9, 10, 11]),
        ("forecast", {"forecast_num_tokens": 2}, [6, 7, 8, 9, 10, 11]),
        ("temporal_interpolation", {}, [6, 7, 8]),
        ("temporal_interpolation", {"idx_time_mask": [0, 2]}, [0, 1, 2, 6, 7, 8]),
    ],
)
def test_whole_steps_are_hidden(run, mode, options, steps):
    run(spy := Spy(), mode, FEW | options)

    assert (np.moveaxis(spy.cubes("mask"), 2, -1) == np.isin(range(12), steps)).all()


def test_bert_hides_whole_tokens_up_to_the_rate_and_others_on_each_level(run):
    run(spy := Spy(), "BERT", {"num_samples_validate": 30})

    by_token = spy.cubes("mask").reshape(30, 2, 4, 3, 3, 3, 6, 3).mean(axis=(3, 5, 7))
    counts = by_token.sum(axis=(2, 3, 4))
    assert set(by_token.flat) == {0, 1}
    assert 1 <= counts.min() < 6 and 30 < counts.max() <= 36
    assert (by_token[:, 0] != by_token[:, 1]).any(axis=(1, 2, 3)).all()


def test_the_seed_decides_the_samples_and_the_batch_size_does_not(run):
    def draw(**options):
        return run("persistence", "BERT", options, data=noise()).by_sample

    assert draw() == draw(seed=0, batch_size=4) != draw(seed=1)
    assert len(draw()) == 10 * 2


def test_a_model_s_random_numbers_are_seeded(run):
    def dice(batch):
        return Prediction(ensemble={"temperature": batch.rng.random((1, 3, 2, 12, 9, 18))})

    assert run(dice, "forecast", FEW).cells == run(dice, "forecast", FEW).cells


def test_years_test_chooses_the_year(run):
    data = weather().assign_coords(time=weather().time - np.timedelta64(39 * 24 + 30, "h"))
    for year in (2020, 2021):
        run(spy := Spy(), "BERT", {"years_test": [year]}, data=data)
        assert set(spy.each("datetime").astype("M8[Y]").astype(str).flat) == {str(year)}
    with pytest.raises(ProbworksError, match="no times in 2019; it spans 2020-12-30"):
        run("persistence", "BERT", {"years_test": [2019, 2020]}, data=data)


def test_fixed_location_takes_two_times_in_each_month_of_2018_around_its_position(run):
    days = np.arange("2018-01-01", "2019-01-01", 3, "M8[D]").astype("M8[ns]")
    run(spy := Spy(), "fixed_location", data=weather(len(days)).assign_coords(time=days[:]),
        fields=[field(tokens=(2, 1, 1), size=(1, 3, 3))])  # fmt: skip

    months = spy.each("datetime")[:, -1].astype("M8[M]").astype(int) % 12 + 1
    assert months.tolist() == sorted(2 * list(range(1, 13)))
    assert (spy.each("lat") == [37.5, 30, 22.5]).all()
    assert (spy.each("lon") == [7.5, 15, 22.5]).all()


def test_a_range_begins_twelve_hours_after_cur_date(run):
    scores = run(
        spy := Spy(), "global_forecast_range", {"cur_date": "2021-02-09T06", "num_steps": 3}
    )

    ends = np.unique(spy.each("datetime")[:, -1]).astype("M8[h]").astype(str)
    assert ends.tolist() == ["2021-02-09T18", "2021-02-10T06", "2021-02-10T18"]
    assert [row["lead_hours"] for row in scores.by("lead_hours")] == [1, 2, 3, 4, 5, 6]


def test_time_sampling_stretches_the_cube_and_the_leads(run):
    scores = run("persistence", "global_forecast", {"dates": DATE, "time_sampling": 2})

    by_lead = {row["lead_hours"]: row["bias"] for row in scores.by("lead_hours")}
    assert by_lead == pytest.approx({2: -10_000, 4: -20_000, 6: -30_000})


def test_no_cube_spans_a_gap_in_the_data(run):
    run(spy := Spy(), "forecast", {"num_samples_validate": 40}, data=weather().drop_isel(time=30))

    assert (np.diff(spy.each("datetime")) == np.timedelta64(1, "h")).all()
    with pytest.raises(ProbworksError, match="needs 2021-02-10T06:00:00, which the dataset lacks"):
        run(spy, "global_forecast", {"dates": DATE}, data=weather().drop_isel(time=30))


def test_static_and_unrated_fields_are_shown_whole_and_not_scored(run):
    data = weather()
    data["orography"] = xr.ones_like(data.temperature.isel(time=0, level=0, drop=True))
    data["wind"] = data.temperature * 2
    static = ["orography", [0], [0], [4, 1, 2], [3, 9, 9], [0.5]]
    scores = run(spy := Spy(), "BERT", data=data, fields=[field(), static, field("wind", rate=0)])

    assert (spy.cubes("source", "orography") == 1).all()
    assert not np.isnan(spy.cubes("source", "wind")).any()
    assert [row["field"] for row in scores.by("field")] == ["temperature"]


def test_interpolation_is_exact_on_a_trend_and_persistence_lags(run):
    assert run("interpolation", "temporal_interpolation", FEW).by()[0]["rmse"] == 0
    assert run("persistence", "temporal_interpolation", FEW).by()[0]["bias"] == -10_000
    first = FEW | {"idx_time_mask": [0]}
    for baseline in ("persistence", "interpolation"):
        assert run(baseline, "temporal_interpolation", first).by()[0]["bias"] == 10_000


@pytest.mark.parametrize("baseline", ["persistence", "interpolation"])
def test_the_baselines_fill_a_point_that_is_hidden_at_all_times(run, baseline):
    scores = run(baseline, "BERT", fields=[field(tokens=(1, 3, 6))])

    assert 0 < scores.by()[0]["rmse"] < 2500


def test_the_cube_layout_opens_with_zarr(run):
    def members(batch):
        return Prediction(ensemble={"temperature": truth(batch)[:, None] + [[[[[0]]]], [[[[4]]]]]})

    scores = run(members, "global_forecast", {"dates": [DATE], "fields[0][2]": [137]})

    names = ("source", "target", "pred", "ens")
    source, target, pred, ens = (stored(scores, n, "temperature/sample=00005") for n in names)
    assert {key: (a.dtype.str, a.shape) for key, a in ens.items()} == {
        "data": ("<f4", (2, 1, 3, 9, 18)),
        "ml": ("<i8", (1,)),
        "datetime": ("<M8[ns]", (3,)),
        "lat": ("<f4", (9,)),
        "lon": ("<f4", (18,)),
    }
    assert source["data"].shape == (1, 12, 9, 18) and np.isnan(source["data"][:, 9:]).all()
    assert target["datetime"][-1] == np.datetime64("2021-02-10T12")
    assert (target["lat"][0], target["lon"][0], target["lon"][-1]) == (22.5, 270, 37.5)
    where = target["datetime"][:, None, None], 137, target["lat"][:, None], target["lon"]
    np.testing.assert_allclose(target["data"][0], spelled(*where), rtol=0, atol=0.01)
    assert (pred["data"] == target["data"] + 2).all()
    described = json.loads(Path(scores.folder, f"model_id{scores.id}.json").read_text())
    assert described.items() >= {
        "fields": [field(levels=[137])],
        "fields_prediction": [["temperature", 1.0]],
        "BERT_strategy": "global_forecast",
        "forecast_num_tokens": 1,
        "token_overlap": [0, 0],
        "dates": [DATE],
        "net_tail_num_nets": 2,
        "n_size": [12, 67.5, 135],
        "time_sampling": 1,
        "wandb_id": scores.id,
    }.items()  # fmt: skip


def test_the_token_layout_and_attention_open_with_zarr(run):
    def model(batch):
        ensemble = np.stack([truth(batch) + n for n in range(4)], axis=1)
        maps = [[np.eye(2), np.ones(3)], [np.zeros((2, 2, 2))]]
        return Prediction(ensemble={"temperature": ensemble}, attention={"temperature": maps})

    scores = run(model, "temporal_interpolation", FEW | {"attention": True})

    group = "temperature/sample=00002/ml=00137"
    target, ens = stored(scores, "target", group), stored(scores, "ens", group)
    shapes = {
        "data": (18, 4, 3, 3, 3),
        "ml": (),
        "datetime": (18, 3),
        "lat": (18, 3),
        "lon": (18, 3),
    }
    assert {key: array.shape for key, array in ens.items()} == shapes
    time, lat, lon = target["datetime"], target["lat"], target["lon"]
    wanted = spelled(time[:, :, None, None], 137, lat[:, None, :, None], lon[:, None, None])
    np.testing.assert_allclose(target["data"], wanted, rtol=0, atol=0.01)
    assert (ens["data"][:, 3] == target["data"] + 3).all()
    layer = "temperature/batch=00005/layer=00000"
    assert set(stored(scores, "attention", layer)) == {"ml", "datetime", "lat", "lon"}
    heads = stored(scores, "attention", f"{layer}/heads")
    assert (heads["0"].tolist(), heads["1"].tolist()) == ([[1, 0], [0, 1]], [1, 1, 1])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda b: 1 / 0, r"(?s)The model raised an error.*1 / 0.*ZeroDivisionError"),
        (lambda b: exit(0), "SystemExit"),
        (lambda b: None, "it returned a NoneType"),
        (lambda b: {}, "returned nothing for 'temperature'"),
        (lambda b: {"temprature": 0}, "did you mean 'temperature'"),
        (lambda b: {"temperature": "warm"}, "no array of numbers"),
        (lambda b: {"temperature": np.zeros((1, 2, 12, 9))}, r"not \(1, 2, 12, 9, 18\)"),
        ("no_such_module:Model", "No module named 'no_such_module'"),
        ("math:pi", "no function and has no method predict"),
        ("kriging", "expected persistence, interpolation or module:object"),
    ],
)
def test_a_broken_model_gets_one_message_and_leaves_no_results(run, tmp_path, model, message):
    with pytest.raises(ProbworksError, match=message):
        run(model, "BERT")
    assert not list(tmp_path.glob("results/*"))


def test_attention_that_was_asked_for_must_come(run):
    with pytest.raises(ProbworksError, match="returned no maps"):
        run("persistence", "BERT", {"attention": True})


def test_earlier_results_are_never_overwritten(run):
    run("persistence", "BERT", id="one")
    with pytest.raises(ProbworksError, match="idone exists already"):
        run("interpolation", "BERT", id="one")
