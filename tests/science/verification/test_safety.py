"""Gaps, conventions and mistakes never give a wrong number without a word."""

import numpy as np
import pytest
import xarray as xr

from probworks.science.errors import ProbworksError
from probworks.science.verification import api as pv
from tests.science.verification import weather as w
from tests.science.verification.weather import POOLED, assert_same, score

TRUTH = w.analysis()
OBSERVED, SINGLE, MEMBERS = w.at_valid_times(TRUTH), w.forecast(TRUTH), w.forecast(TRUTH, members=5)
MEMBERS += 1  # so that the mean has an error
NORMAL = w.noise(9, {"hour": [0, 12], "dayofyear": np.arange(1, 8), **w.GRID})
HOLED = TRUTH.where(TRUTH.longitude < 100)
EVENT = pv.exceeds(0.0)
NEEDING_MEMBERS = [
    pv.crps(), pv.spread(), pv.unbiased_mean_rmse(), pv.unbiased_spread_skill(), pv.covered(),
    pv.rank_histogram(), pv.brier([0.0]), pv.ensemble_rps([0.0, 1.0]), pv.tiled_energy(),
    pv.tiled_variogram(), pv.reliability().after(EVENT, pv.ensemble_mean()),
    pv.rmse().per_member(),
]  # fmt: skip
OF_ONE_FORECAST = [
    pv.rmse(), pv.bias(), pv.acc(), pv.activity(), pv.forecast_mean(), pv.error_exceedance([1]),
    pv.csi().after(EVENT), pv.accuracy().after(EVENT), pv.relative_intensity(),
]  # fmt: skip
CASES = [(MEMBERS, m) for m in NEEDING_MEMBERS] + [(SINGLE, m) for m in OF_ONE_FORECAST]
every_metric = pytest.mark.parametrize(
    ("forecast", "metric"), CASES, ids=[m.definition for _, m in CASES]
)


@every_metric
@pytest.mark.parametrize("missing", ["mask", "skip"])
def test_what_the_forecast_says_where_the_truth_is_missing_has_no_effect(forecast, metric, missing):
    wild = forecast.where(forecast.longitude < 100, 1000 * forecast)
    options = {"missing": missing, "climatology": NORMAL}

    found = score(wild, HOLED, metric, **options)

    assert found.notnull().any()
    assert_same(found, score(forecast, HOLED, metric, **options))


@every_metric
@pytest.mark.parametrize("missing", ["mask", "skip"])
def test_a_truth_that_is_all_missing_gives_nan(forecast, metric, missing):
    assert (
        score(forecast, TRUTH * np.nan, metric, missing=missing, climatology=NORMAL).isnull().all()
    )


@every_metric
@pytest.mark.parametrize("missing", ["propagate", "mask", "skip"])
def test_a_forecast_that_is_all_missing_gives_nan(forecast, metric, missing):
    assert (
        score(forecast * np.nan, TRUTH, metric, missing=missing, climatology=NORMAL).isnull().all()
    )


@pytest.mark.parametrize("missing", ["propagate", "mask", "skip"])
@pytest.mark.parametrize("side", [0, 1])
def test_fss_of_nothing_is_nan(missing, side):
    sides = [x * np.nan if n == side else x for n, x in enumerate((SINGLE, TRUTH))]

    assert score(*sides, pv.fss([1, 3]).after(EVENT), missing=missing).isnull().all()


@pytest.mark.parametrize("metric", [pv.ets(), pv.hss(), pv.economic_value(ensemble_size=1)])
def test_an_event_that_always_happens_gives_no_skill_score(metric):
    always = metric.after(pv.exceeds(-99, dim="event"))

    assert score(SINGLE, TRUTH, always, weights=[pv.area()], bins=[pv.regions()]).isnull().all()


def test_a_forecast_that_is_perfect_wherever_observed_has_an_acc_of_one():
    perfect = OBSERVED.where(OBSERVED.longitude < 100, 50.0)

    np.testing.assert_allclose(
        score(perfect, HOLED, pv.acc(), climatology=NORMAL, missing="mask"), 1
    )


def test_counts_say_how_many_points_were_scored():
    found = w.state(SINGLE, HOLED, {"rmse": pv.rmse()}, missing="mask")

    assert found.samples()["rmse.t"].values.tolist() == [6 * 6 * 3] * 2
    assert found.scores()["rmse.t"].attrs["units"] == "K"


def test_a_mask_coordinate_counts_as_gaps():
    masked = TRUTH.assign_coords(mask=TRUTH.longitude < 100)

    expected = abs(SINGLE - w.at_valid_times(HOLED)).mean(POOLED)
    assert_same(score(SINGLE, masked, pv.mae(), missing="mask"), expected)


def test_a_mask_may_change_with_time():
    masked = TRUTH.assign_coords(mask=TRUTH > 0)

    expected = abs(SINGLE - OBSERVED).where(OBSERVED > 0).mean(POOLED)
    assert_same(score(SINGLE, masked, pv.mae(), missing="mask"), expected)


def test_an_unstructured_grid_is_averaged_and_fixed_fields_are_not_scored():
    def flat(array):
        cells = array.stack(points=list(w.GRID)).reset_index("points")
        return xr.Dataset({"t": cells, "cell_area": cells.latitude + 100})

    found = w.state(flat(SINGLE), flat(TRUTH), {"mae": pv.mae()}).scores()

    assert list(found) == ["mae.t"]
    assert_same(found["mae.t"], abs(SINGLE - OBSERVED).mean(POOLED))


def test_longitude_convention_and_latitude_order_do_not_matter():
    turned = SINGLE.assign_coords(longitude=(SINGLE.longitude + 180) % 360 - 180)
    turned = turned.sortby("longitude").sortby("latitude", ascending=False).transpose()

    assert_same(score(turned, TRUTH, pv.mse()), ((SINGLE - OBSERVED) ** 2).mean(POOLED))


def test_windows_hold_neighbours_whatever_the_order_in_which_the_truth_is_stored():
    metric = pv.fss([3], wrap_longitude=True).after(EVENT)
    shuffled = TRUTH.isel(longitude=[0, 4, 1, 5, 2, 6, 3, 7])

    with pytest.raises(ProbworksError, match="order"):
        score(SINGLE, shuffled, metric)


def test_a_nan_spoils_only_the_regions_that_hold_it():
    spoilt = SINGLE.where((SINGLE.latitude != 75) | (SINGLE.longitude != 0))

    found = score(spoilt, TRUTH, pv.rmse(), bins=[pv.regions(["global", "tropics", "arctic"])])

    assert found.isnull().all("lead_time").values.tolist() == [True, False, True]


def test_metrics_that_differ_only_in_an_option_stay_apart():
    def power(p):
        return pv.custom_metric(lambda f, o: abs(f - o) ** p)

    metrics = {
        "a": pv.error_exceedance([1]),
        "b": pv.error_exceedance([2]),
        "c": power(1),
        "d": power(3),
    }
    found, error = w.state(SINGLE, TRUTH, metrics).scores(), abs(SINGLE - OBSERVED)

    assert_same(found["a.t"].sel(error_exceedance_thresholds=1), (error > 1).mean(POOLED))
    assert_same(found["b.t"].sel(error_exceedance_thresholds=2), (error > 2).mean(POOLED))
    assert_same(found["c.t"], error.mean(POOLED))
    assert_same(found["d.t"], (error**3).mean(POOLED))


def test_a_variable_without_a_reduced_dimension_is_still_scored():
    truth = xr.Dataset({"t": TRUTH, "z": w.analysis(level=[500, 850])})
    forecast = xr.Dataset({name: w.forecast(array) for name, array in truth.items()})

    found = w.state(forecast, truth, {"mae": pv.mae()}, reduce=["init_time", "level", *w.GRID])

    assert set(found.scores()) == {"mae.t", "mae.z"}


def test_covered_is_a_frequency_without_weights():
    low, high = MEMBERS.quantile([0.1, 0.9], "number")

    assert_same(
        score(MEMBERS, TRUTH, pv.covered()), ((low <= OBSERVED) & (high >= OBSERVED)).mean(POOLED)
    )


@pytest.mark.parametrize(
    ("forecast", "truth", "metric", "options", "message"),
    [
        (
            SINGLE.assign_attrs(units="degC"),
            TRUTH,
            pv.rmse(),
            {},
            "forecast in degC and the truth in K",
        ),
        (
            SINGLE,
            TRUTH,
            pv.acc(),
            {"climatology": NORMAL.assign_attrs(units="degC")},
            "units differ",
        ),
        (SINGLE, TRUTH, pv.acc(), {}, "needs a climatology"),
        (SINGLE, TRUTH[:-1], pv.rmse(), {}, "no valid_time 2020-01-04T12:00"),
        (SINGLE[..., :4], TRUTH, pv.rmse(), {}, "forecast has no longitude 180, 225"),
        (SINGLE, TRUTH[..., :4], pv.rmse(), {}, "covers only part"),
        (SINGLE.rename("u"), TRUTH, pv.rmse(), {}, "no variable is on both"),
        (SINGLE, TRUTH, pv.crps(), {}, "at least 2 members"),
        (SINGLE, TRUTH, pv.csi(), {}, "events of 0 and 1"),
        (SINGLE, TRUTH, pv.rmse().only(["q"]), {}, "unknown variable 'q'"),
        (SINGLE, TRUTH, pv.rmse(), {"reduce": ["latitud"]}, "did you mean 'latitude'"),
        (SINGLE, TRUTH.isel(time=[0, 1, 1]), pv.rmse(), {}, "more than once"),
    ],
)
def test_a_mistake_is_named(forecast, truth, metric, options, message):
    with pytest.raises(ProbworksError, match=message):
        score(forecast, truth, metric, **options)


@pytest.mark.parametrize("spelling", ["m/s", "m s**-1", "m s^-1", "meters per second", "m.s-1"])
def test_units_may_be_spelled_differently(spelling):
    found = score(SINGLE.assign_attrs(units=spelling), TRUTH.assign_attrs(units="m s-1"), pv.mae())

    assert_same(found, abs(SINGLE - OBSERVED).mean(POOLED))


@pytest.mark.parametrize(
    "method", [pv.t_ar2(), pv.t_hac(), pv.bootstrap_stationary(mean_block_length=2)]
)
def test_serial_methods_refuse_starts_with_a_gap(method):
    gapped = w.state(SINGLE.isel(time=[0, 1, 2, 4, 5]), TRUTH, {"rmse": pv.rmse()})

    with pytest.raises(ProbworksError, match="gap after 2020-01-02T00:00"):
        pv.infer(gapped, method)


def test_bootstraps_follow_their_seed_alone():
    found = w.state(SINGLE, TRUTH, {"rmse": pv.rmse()})
    first, again, other = (pv.infer(found, pv.bootstrap_iid(seed=seed)) for seed in (3, 3, 4))

    assert first.equals(again)
    assert not first.equals(other)
