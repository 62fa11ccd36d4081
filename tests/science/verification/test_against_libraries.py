"""Scores agree with those of `scores`, `scoringrules` and SciPy, where the definitions do."""

import operator

import numpy as np
import pytest
import scipy.stats
import scores
import scores.spatial
import scoringrules
import xarray as xr

from probworks.science.verification import api as pv
from tests.science.verification import weather as w
from tests.science.verification.weather import POOLED, assert_same, score

TRUTH = w.analysis()
OBSERVED, SINGLE, MEMBERS = w.at_valid_times(TRUTH), w.forecast(TRUTH), w.forecast(TRUTH, members=7)


@pytest.mark.parametrize("name", ["bias", "mae", "mse", "rmse"])
def test_errors_weighted_by_area(name):
    function = getattr(scores.continuous, {"bias": "additive_bias"}.get(name, name))
    weights = np.cos(np.radians(TRUTH.latitude))  # the cell area, on an even grid without poles

    ours = score(SINGLE, TRUTH, getattr(pv, name)(), weights=[pv.area()])

    assert_same(ours, function(SINGLE, OBSERVED, reduce_dims=POOLED, weights=weights))


@pytest.mark.parametrize("fair", [True, False])
@pytest.mark.parametrize("size", [2, 3, 8, 51])
def test_crps(fair, size):
    members = w.forecast(TRUTH, members=size)
    rule = scoringrules.crps_ensemble(
        OBSERVED.values, members.values, estimator="fair" if fair else "nrg", backend="numpy"
    )

    assert_same(score(members, TRUTH, pv.crps(fair=fair)), OBSERVED.copy(data=rule).mean(POOLED))


@pytest.mark.parametrize("fair", [True, False])
def test_crps_with_missing_members(fair):
    members = MEMBERS.where((MEMBERS.number < 2) | (MEMBERS < 0.5))
    method = "fair" if fair else "ecdf"
    theirs = scores.probability.crps_for_ensemble(
        members, OBSERVED, "number", method=method, reduce_dims=POOLED
    )

    assert_same(score(members, TRUTH, pv.crps(fair=fair, skip_missing_members=True)), theirs)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("csi", "threat_score"),
        ("accuracy", "accuracy"),
        ("recall", "probability_of_detection"),
        ("precision", "precision"),
        ("false_alarm_ratio", "false_alarm_ratio"),
        ("f1", "f1_score"),
        ("frequency_bias", "frequency_bias"),
        ("ets", "equitable_threat_score"),
        ("hss", "heidke_skill_score"),
        ("sedi", "symmetric_extremal_dependence_index"),
    ],
)
def test_yes_no_scores(ours, theirs):
    table = scores.categorical.BinaryContingencyManager(
        1.0 * (SINGLE > 0.5), 1.0 * (OBSERVED > 0.5)
    )

    found = score(SINGLE, TRUTH, getattr(pv, ours)().after(pv.exceeds(0.5))).squeeze("threshold")

    assert_same(found, getattr(table.transform(reduce_dims=POOLED), theirs)())


def test_brier_score():
    theirs = scores.probability.brier_score_for_ensemble(
        MEMBERS, OBSERVED, "number", [0.0, 1.0], fair_correction=False,
        event_threshold_operator=operator.gt, reduce_dims=POOLED,
    )  # fmt: skip

    assert_same(score(MEMBERS, TRUTH, pv.brier([0.0, 1.0])), theirs)


def test_rank_histogram():
    theirs = scores.probability.rank_histogram(MEMBERS, OBSERVED, "number", reduce_dims=POOLED)

    assert_same(score(MEMBERS, TRUTH, pv.rank_histogram()), theirs)


def test_fractions_skill_score():
    theirs = scores.spatial.fss_2d(
        SINGLE, OBSERVED, event_threshold=0.3, window_size=(3, 3),
        spatial_dims=("latitude", "longitude"), reduce_dims=["time"],
    )  # fmt: skip

    assert_same(score(SINGLE, TRUTH, pv.fss([3]).after(pv.exceeds(0.3))).squeeze(), theirs, 1e-5)


def test_seeps_of_millimetres():
    truth = (3 * TRUTH).clip(0).assign_attrs(units="mm")
    rain = (3 * SINGLE).clip(0).assign_attrs(units="mm")
    dry = 0.5 + 0.25 * TRUTH.isel(time=0, drop=True).clip(-1.9, 1.9).drop_attrs()
    normal = xr.Dataset({"t_seeps_dry_fraction": dry, "t_seeps_threshold": 2 + dry})
    theirs = scores.categorical.seeps(
        rain, w.at_valid_times(truth), dry, 2 + dry, dry_light_threshold=0.25, reduce_dims=POOLED
    )

    assert_same(score(rain, truth, pv.seeps(), climatology=normal), theirs)


def test_energy_and_variogram_scores():
    truth = w.analysis(level=[500, 700, 850])
    members = w.forecast(truth, members=5).transpose(..., "number", "level")
    observed = w.at_valid_times(truth).transpose(..., "level")
    like, arrays = observed.isel(level=0, drop=True), (observed.values, members.values)

    for metric, theirs in [
        (pv.energy("level"), scoringrules.es_ensemble(*arrays, estimator="fair", backend="numpy")),
        (pv.energy("level", fair=False), scoringrules.es_ensemble(*arrays, backend="numpy")),
        (pv.variogram("level"), scoringrules.vs_ensemble(*arrays, p=0.5, backend="numpy")),
    ]:
        assert_same(score(members, truth, metric), like.copy(data=theirs).mean(POOLED))


def test_wasserstein_distance():
    truth = w.analysis(starts=1, number=np.arange(4))
    members = w.forecast(w.analysis(starts=1, seed=5), members=6)
    theirs = xr.apply_ufunc(
        scipy.stats.wasserstein_distance, members, w.at_valid_times(truth).rename(number="m"),
        input_core_dims=[["number"], ["m"]], vectorize=True,
    )  # fmt: skip

    assert_same(score(members, truth, pv.wasserstein()), theirs.mean(POOLED))


def test_paired_t_test_of_a_linear_metric():
    other = w.forecast(TRUTH, 1.1, seed=2)
    each = [abs(f - OBSERVED).mean(["latitude", "longitude"]) for f in (SINGLE, other)]
    theirs = scipy.stats.ttest_rel(*each)

    states = [w.state(f, TRUTH, {"mae": pv.mae()}) for f in (SINGLE, other)]
    ours = pv.infer(states[0], pv.t_iid(), states[1])

    np.testing.assert_allclose(ours["p_value.mae.t"], theirs.pvalue, 1e-6)
    np.testing.assert_allclose(ours["lower.mae.t"], theirs.confidence_interval().low, 1e-6)
    q = scipy.stats.false_discovery_control(theirs.pvalue)
    np.testing.assert_allclose(ours["q_value.mae.t"], q, 1e-6)
