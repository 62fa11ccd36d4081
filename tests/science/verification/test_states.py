"""States add up to the whole, survive their files, and are judged soundly."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from probworks.science.errors import ProbworksError
from probworks.science.verification import api as pv
from probworks.science.verification import engine
from tests.science.verification import weather as w

TRUTH = w.analysis(24)
METRICS = {"rmse": pv.rmse(), "bias": pv.bias(), "csi": pv.csi().after(pv.exceeds([0, 1]))}
BINS = [pv.regions(["global", "tropics"]), pv.by_time_unit("day")]
EVALUATION = pv.Evaluation(w.forecast(TRUTH), TRUTH, METRICS, aggregation=pv.Aggregation(bins=BINS))


@settings(max_examples=6)
@given(st.integers(1, 23), st.permutations(range(3)), st.booleans())
def test_chunks_add_up_to_the_whole_in_any_order(cut, order, by_start):
    chunks = [(slice(cut), slice(1)), (slice(cut), slice(1, 2)), (slice(cut, None), slice(2))]
    a, b, c = (
        EVALUATION.state(by_start=by_start, starts=chunks[n][0], leads=chunks[n][1]) for n in order
    )

    xr.testing.assert_allclose((a + b + c).scores(), EVALUATION.state().scores(), rtol=1e-12)


def test_a_start_is_never_counted_twice():
    with pytest.raises(ProbworksError, match="2020-01-02T00:00; it would count twice"):
        EVALUATION.state(starts=slice(3)) + EVALUATION.state(starts=slice(2, 5))


def test_sums_by_start_are_pooled_once_they_grow_large(monkeypatch):
    whole = EVALUATION.state()
    monkeypatch.setattr(engine, "BY_START_BYTES", 100)
    monkeypatch.setattr(engine, "BLOCK", 500)

    pooled = EVALUATION.state()

    assert whole.by_start
    assert not pooled.by_start
    xr.testing.assert_allclose(pooled.scores(), whole.scores(), rtol=1e-12)


@pytest.mark.parametrize("name", ["state.nc", "state.zarr"])
def test_a_state_survives_its_file(tmp_path, name):
    pv.write_state(tmp_path / name, EVALUATION.state(starts=slice(10)))

    whole = pv.read_state(tmp_path / name, METRICS) + EVALUATION.state(starts=slice(10, None))

    xr.testing.assert_allclose(
        pv.infer(whole, pv.t_iid()), pv.infer(EVALUATION.state(), pv.t_iid())
    )
    with pytest.raises(ProbworksError, match="no sums for the metric csi with these options"):
        pv.read_state(tmp_path / name, {"csi": pv.csi().after(pv.exceeds([0, 2]))})


def test_unreduced_statistics_are_streamed_to_zarr(tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "BLOCK", 20)
    truth = w.analysis(2, level=[850, 500, 700])
    forecast = w.forecast(truth)

    pv.write_statistics(tmp_path / "s.zarr", pv.Evaluation(forecast, truth, {"rmse": pv.rmse()}))

    found = xr.load_dataset(tmp_path / "s.zarr")["SquaredError.t"].sel(level=truth.level)
    w.assert_same(found.rename(init_time="time"), (forecast - w.at_valid_times(truth)) ** 2)


def _judged(forecast, reference=None, missing="propagate", metrics=None, method=None, **margins):
    reference = w.forecast(TRUTH) if reference is None else reference
    metrics = metrics or {"rmse": pv.rmse()}
    states = [w.state(f, TRUTH, metrics, missing=missing) for f in (forecast, reference)]
    found = pv.judge(*states, method or pv.t_hac(), **{"margin": 0.02} | margins)
    return "; ".join(f"{finding.outcome}: {finding.summary}" for finding in found.values())


@pytest.mark.parametrize("method", [pv.t_iid(), pv.t_ar2(), pv.t_hac(), pv.bootstrap_stationary()])
@pytest.mark.parametrize(
    ("error", "outcome"), [(0.5, "pass"), (1, "pass"), (1.01, "pass"), (1.03, "fail")]
)
def test_only_a_loss_beyond_the_margin_fails(method, error, outcome):
    assert _judged(w.forecast(TRUTH, error), method=method).startswith(outcome)


def test_equal_skill_with_other_errors_rarely_fails_even_without_a_margin():
    outcomes = [
        _judged(w.forecast(TRUTH, seed=seed), w.forecast(TRUTH, seed=-seed % 999), margin=0)
        for seed in range(1, 41)
    ]

    assert sum(outcome.startswith("pass") for outcome in outcomes) >= 35


def test_worse_means_further_from_the_best_score():
    metrics = {"bias": pv.bias(), "csi": pv.csi().after(pv.exceeds(0))}

    assert _judged(w.forecast(TRUTH) - 1, metrics=metrics).count("fail") == 2
    allowed = {"bias": 1.1, "csi.t": 0.5}
    assert (
        _judged(w.forecast(TRUTH) - 1, metrics=metrics, absolute_margins=allowed).count("pass") == 2
    )


GOOD = w.forecast(TRUTH)
ONE_START = GOOD.time != GOOD.time[5]


@pytest.mark.parametrize(
    ("forecast", "options", "said"),
    [
        (GOOD.where(ONE_START), {}, "fail: no number for 2 of 2 values"),
        (GOOD.where(ONE_START, np.inf), {"missing": "mask"}, "fail: no number"),
        (GOOD.where(ONE_START), {"missing": "skip"}, "fail: the forecast has gaps"),
        (GOOD[:-1], {}, "fail: the forecast has no init_time 2020-01-12T12:00"),
        (GOOD[:, :1], {}, "fail: the forecast has no lead_time 24 h"),
        (GOOD.where(ONE_START, 1e4), {"method": pv.t_iid(), "alpha": 0.01}, "error: far worse"),
        (GOOD, {"reference": GOOD.where(ONE_START)}, "error: the reference or the truth holds NaN"),
        (GOOD * np.nan, {"reference": GOOD * np.nan, "missing": "skip"}, "error: the reference's"),
    ],
)
def test_a_broken_forecast_never_passes(forecast, options, said):
    assert _judged(forecast, **options).startswith(said)
