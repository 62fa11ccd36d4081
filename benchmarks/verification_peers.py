"""The jobs of areas/verification.py, done by a peer: python verification_peers.py PEER JOB.

It reads JOB.json and writes PEER.nc. It runs in the peer's environment, without probworks.
"""

import json
import operator
import sys
from pathlib import Path

import numpy as np
import xarray as xr

REGIONS = {
    "global": ((-90, 90), (0, 360)),
    "tropics": ((-20, 20), (0, 360)),
    "northern-hemisphere": ((20, 90), (0, 360)),
    "southern-hemisphere": ((-90, -20), (0, 360)),
    "europe": ((35, 75), (-12.5, 42.5)),
}
RAIN = [0.001, 0.005]
HEAT = [270.0, 280.0, 290.0]
WINDOWS = [3, 9, 21]
REPLICATES = 2000
SPACE = ["latitude", "longitude"]


def _open(path):
    return xr.open_zarr(path, chunks=None, decode_timedelta=True)


def _their_metrics(config):
    from weatherbenchX.metrics import categorical as c
    from weatherbenchX.metrics import deterministic as d
    from weatherbenchX.metrics import probabilistic as p
    from weatherbenchX.metrics import wrappers as w

    def events(metric, thresholds=RAIN, *more):
        return w.WrappedMetric(metric, [w.ContinuousToBinary("both", thresholds, "event"), *more])

    def fss():
        from weatherbenchX.metrics import spatial

        return events(spatial.FSS(WINDOWS))

    def normal():
        return _open(config["climatology"]).load()

    mean = w.EnsembleMean("predictions", "number")
    makers = {
        "rmse": d.RMSE,
        "bias": d.Bias,
        "mae": d.MAE,
        "acc": lambda: d.ACC(normal()),
        "activity": lambda: d.PredictionActivity(normal()),
        "error_exceedance": lambda: d.ErrorExceedance([1.0, 3.0]),
        "crps": lambda: p.CRPSEnsemble(use_sort=True),
        "unbiased_spread_skill": lambda: p.UnbiasedSpreadSkillRatio("number"),
        "csi": lambda: events(c.CSI()),
        "ets": lambda: events(c.ETS()),
        "seeps": lambda: c.SEEPS(config["variables"], normal(), 0.25),
        "fss": fss,
        "brier": lambda: events(d.MSE(), HEAT, mean),
        "reliability": lambda: events(c.Reliability(), HEAT, mean),
        "economic_value": lambda: events(p.RelativeEconomicValue(ensemble_size=16), HEAT, mean),
        "ensemble_rps": lambda: p.EnsembleRankedProbabilityScore(HEAT, HEAT, "bin", "heat"),
        "rank_histogram": lambda: p.RankHistogram(ensemble_dim="number"),
        "covered": lambda: c.Covered("number"),
        "confident": lambda: c.Confident("number", normal()),
        "jaccard_distant": lambda: c.JaccardDistant("number", normal()),
        "crps_distance": lambda: p.CRPSEnsembleDistance(use_sort=True),
        "wasserstein": lambda: p.WassersteinDistance("number"),
        "energy": lambda: p.EnergyScore("level", "number"),
        "variogram": lambda: p.VariogramScore("level", "number", 0.5),
        "tiled_energy": lambda: p.TiledEnergyScore(3, "number", wrap_longitude=True),
        "tiled_variogram": lambda: p.TiledVariogramScore(3, "number", 0.5, wrap_longitude=True),
    }
    return {name: makers[name]() for name in config["metrics"]}


def _their_bootstrap(method, metrics, state):
    from weatherbenchX.statistical_inference import bootstrap

    state = state.map(lambda sums: sums.drop_vars("valid_time", errors="ignore").rename(None))
    kind = {"bootstrap_iid": bootstrap.IIDBootstrap}.get(method, bootstrap.StationaryBootstrap)
    errors = kind(metrics, state, "init_time", n_replicates=REPLICATES).standard_error_estimates()
    return xr.Dataset(
        {f"standard_error.{m}.{v}": e for m, each in errors.items() for v, e in each.items()}
    )


def weatherbenchx(job, config, starts_in_a_chunk="12"):
    """Its fastest way: a plain loop without Beam or dask, the truth and climatology in memory.

    Left on disk, those two make it five times slower.
    """
    from weatherbenchX import aggregation, binning, interpolations, weighting
    from weatherbenchX.data_loaders import xarray_loaders
    from weatherbenchX.metrics import base

    masked, stations = config["aggregation"]["missing"] == "mask", job == "stations"
    shared = {"variables": config["variables"]}
    bins, weights = [binning.Regions(REGIONS)], [weighting.GridAreaWeighting()]
    dims = SPACE if "inference" in config else ["init_time", *SPACE]
    dataset = _open(config["forecast"]["path"] if stations else config["forecast"])
    if stations:
        from weatherbenchX.data_loaders.sparse_parquet import SparseObservationsFromParquet

        truth = SparseObservationsFromParquet(
            config["truth"]["path"], "month", "time", config["variables"],
            ["latitude", "longitude", "stationName"], split_variables=True, dropna=True,
        )  # fmt: skip
        shared["interpolation"] = interpolations.InterpolateToReferenceCoords(
            "linear", wrap_longitude=True
        )
        bins, weights, dims = [*bins, binning.ByExactCoord("lead_time")], [], ["index"]
    else:
        truth = xarray_loaders.TargetsFromXarray(ds=_open(config["truth"]).load(), **shared)
    if job == "fss":
        bins, weights = [], []
    forecast = xarray_loaders.PredictionsFromXarray(ds=dataset, **shared)
    metrics, states = _their_metrics(config), []
    aggregator = aggregation.Aggregator(dims, bins, weights, masked=job == "seeps", skipna=masked)
    starts, leads = dataset.time.values, dataset.prediction_timedelta.values
    for first in range(0, starts.size, int(starts_in_a_chunk)):
        times = starts[first : first + int(starts_in_a_chunk)], leads
        observed = truth.load_chunk(*times)
        predicted = forecast.load_chunk(*times, reference=observed)
        statistics = base.compute_unique_statistics_for_all_metrics(metrics, predicted, observed)
        states.append(aggregator.aggregate_statistics(statistics))
    state = states[0] if len(states) == 1 else aggregation.AggregationState.sum(states)
    if "inference" in config:
        return _their_bootstrap(config["inference"]["method"], metrics, state)
    return state.metric_values(metrics)


def _region_weights(field):
    edges = np.radians(
        np.clip(
            [field.latitude + s * 0.5 * 180 / (field.latitude.size - 1) for s in (1, -1)], -90, 90
        )
    )
    area = field.latitude.copy(data=np.sin(edges[0]) - np.sin(edges[1]))
    boxes = []
    for (south, north), (west, east) in REGIONS.values():
        rows = (field.latitude >= south) & (field.latitude <= north)
        boxes.append(area * (rows & ((field.longitude - west) % 360 <= east - west)))
    return xr.concat(boxes, xr.DataArray(list(REGIONS), dims="region"))


def _with_scores(name, f, o, normal, variable):
    from scores import categorical, continuous, probability, spatial

    weights, dims = _region_weights(f), ["time", *SPACE]
    over = {"reduce_dims": dims, "weights": weights}

    def mean(values):
        return values.weighted(weights).mean(dims)

    def each(dim, labels, function):
        return xr.concat([function(x) for x in labels], xr.DataArray(labels, dims=dim))

    if name == "acc":
        f, o = f - normal(variable), o - normal(variable)
        return mean(f * o) / np.sqrt(mean(f**2) * mean(o**2))
    if name == "unbiased_spread_skill":
        spread = f.var("number", ddof=1)
        return np.sqrt(mean(spread) / mean((f.mean("number") - o) ** 2 - spread / f.number.size))
    if name == "seeps":
        dry = normal(f"{variable}_seeps_dry_fraction", yearly=True)
        wet = normal(f"{variable}_seeps_threshold") * 1000
        return categorical.seeps(f * 1000, o * 1000, dry, wet, dry_light_threshold=0.25, **over)
    if name == "fss":
        options = {"spatial_dims": SPACE, "reduce_dims": ["time"]}
        return each("event", RAIN, lambda t: each("neighborhood_size", WINDOWS, lambda n: (
            spatial.fss_2d(f, o, event_threshold=t, window_size=(n, n), **options)
        )))  # fmt: skip
    if name == "brier":
        return probability.brier_score_for_ensemble(
            f, o, "number", HEAT, fair_correction=False,
            event_threshold_operator=operator.gt, **over,
        ).rename(threshold="event")  # fmt: skip
    if name == "crps":
        return probability.crps_for_ensemble(f, o, "number", method="fair", **over)
    simple = {"rmse": continuous.rmse, "bias": continuous.additive_bias}
    return simple[name](f, o, **over)


def scores(job, config):
    forecast, truth, found = _open(config["forecast"]), _open(config["truth"]), {}
    valid = forecast.time + forecast.prediction_timedelta

    def normal(variable, yearly=False):
        days = _open(config["climatology"])[variable].load()
        if yearly:
            return days.mean(["hour", "dayofyear"])
        return days.sel(hour=valid.dt.hour, dayofyear=valid.dt.dayofyear, drop=True)

    for variable in config["variables"]:
        f, o = forecast[variable].load(), truth[variable].load().rename(time="valid")
        o = o.sel(valid=valid).drop_vars("valid")
        for name in config["metrics"]:
            found[f"{name}.{variable}"] = _with_scores(name, f, o, normal, variable)
    return xr.Dataset(found).drop_attrs().rename(prediction_timedelta="lead_time")


if __name__ == "__main__":
    peer, job, *options = sys.argv[1:]
    function = {"WeatherBench-X": weatherbenchx, "scores": scores}[peer]
    function(job, json.loads(Path(f"{job}.json").read_text()), *options).to_netcdf(f"{peer}.nc")
