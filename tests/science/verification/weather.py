"""Small made-up forecasts, and the plainest way to score them."""

import numpy as np
import xarray as xr

from probworks.science.verification import api as pv

HOURS = np.timedelta64(3600 * 10**9, "ns")
FIRST = np.datetime64("2020-01-01", "ns")
GRID = {"latitude": np.linspace(-75, 75, 6), "longitude": np.arange(0.0, 360, 45)}
POOLED = ["time", "latitude", "longitude"]


def noise(seed, coords, units="K"):
    values = np.random.default_rng(seed).normal(size=[len(x) for x in coords.values()])
    return xr.DataArray(values, coords, name="t", attrs={"units": units})


def analysis(starts=6, seed=0, **dims):
    return noise(seed, {"time": FIRST + 12 * HOURS * np.arange(starts + 2), **dims, **GRID})


def at_valid_times(truth):
    """The truth by start and lead, as a perfect forecast would hold it."""
    starts = xr.DataArray(truth.time.values[:-2], {"time": truth.time.values[:-2]})
    leads = 12 * HOURS * np.arange(1, 3)
    valid = starts + xr.DataArray(leads, {"prediction_timedelta": leads})
    return truth.rename(time="valid").sel(valid=valid).drop_vars("valid")


def forecast(truth, error=1.0, seed=1, members=None):
    perfect = at_valid_times(truth)
    coords = {dim: perfect[dim].values for dim in perfect.dims}
    coords |= {"number": np.arange(members)} if members else {}
    return (perfect + error * noise(seed, coords)).assign_attrs(truth.attrs).rename(truth.name)


def state(forecast, truth, metrics, *, climatology=None, by_start=None, **averaging):
    aggregation = pv.Aggregation(**{"weights": [], **averaging})
    evaluation = pv.Evaluation(
        forecast, truth, metrics, aggregation=aggregation, climatology=climatology
    )
    return evaluation.state(by_start=by_start)


def score(forecast, truth, metric, **options):
    return state(forecast, truth, {"m": metric}, **options).scores()["m.t"]


def assert_same(ours, expected, rtol=1e-6):
    """Compare by dimension name; labels are in the same order."""
    if "prediction_timedelta" in expected.dims:
        expected = expected.rename(prediction_timedelta="lead_time")
    np.testing.assert_allclose(ours, expected.transpose(*ours.dims), rtol, 1e-9)
