"""Forecast verification against WeatherBench-X, scores, and reading the same chunks.

WEATHERBENCHX is the Python of an environment that has WeatherBench-X and netCDF4. Its
setup.py leaves out the folder statistical_inference, so install it with `pip install -e`.
"""

import json
import sys

import numpy as np
import xarray as xr

from .. import verification_peers as peers
from ..harness import PROBWORKS, Case, Setting, peer
from ..verification_inputs import Weather

FLOORS = {"zarr": 0.5, "numcodecs": 0.5}
"""Reading each chunk once with the library, or only decoding its file. 0.5 is twice the time."""

READ = """
import itertools, json, pathlib, sys
config, library = json.load(open(sys.argv[1])), __import__(sys.argv[2])
for side in ["forecast", "truth"] + ["climatology"] * ("acc" in config["metrics"]):
    for variable in config["variables"]:
        folder = pathlib.Path(config[side], variable)
        if sys.argv[2] == "zarr":
            array = library.open_array(folder, mode="r")
            for block in itertools.product(*map(range, array.cdata_shape)):
                array.get_block_selection(block)
        else:
            for chunk in folder.glob("[0-9]*"):
                library.Blosc().decode(chunk.read_bytes())
"""

API = """
import json, sys
from probworks.science.verification import api as pv
config = json.load(open(sys.argv[1]))
state = pv.Evaluation(
    config["forecast"], config["truth"], {name: getattr(pv, name)() for name in config["metrics"]},
    climatology=config["climatology"],
    aggregation=pv.Aggregation(
        bins=[pv.regions(config["aggregation"]["bins"][0]["regions"])], missing="mask"
    ),
).state()
pv.write_result("ours.nc", state)
"""

LEVELS = {"level": [500, 700, 850]}
RAIN = [{"transform": "exceeds", "thresholds": peers.RAIN, "dim": "event"}]
CHANCE = [{"transform": "exceeds", "thresholds": peers.HEAT, "dim": "event"}, "ensemble_mean"]
OPTIONS = {
    "error_exceedance": {"thresholds": [1, 3]},
    "csi": {"transforms": RAIN},
    "ets": {"transforms": RAIN},
    "fss": {"windows": peers.WINDOWS, "transforms": RAIN},
    "brier": {"thresholds": peers.HEAT, "dim": "event"},
    "reliability": {"transforms": CHANCE},
    "economic_value": {"ensemble_size": 16, "transforms": CHANCE},
    "ensemble_rps": {"thresholds": peers.HEAT},
    "energy": {"dim": "level"},
    "variogram": {"dim": "level"},
}


def _members(count):
    return {"number": np.arange(count)}


class _Jobs:
    def __init__(self, setting):
        self.folder = setting.folder

    def _agree(self, job, name):
        theirs = xr.load_dataset(self.folder / f"{name}.nc", decode_timedelta=True)
        drawn = job.startswith("bootstrap")
        group = "inference" if drawn else None
        ours = xr.load_dataset(self.folder / "ours.nc", group=group, decode_timedelta=True)
        for key, expected in theirs.items():
            found = ours[key].reindex_like(expected, method=None).transpose(*expected.dims)
            # The peers sum in single precision.
            expected = expected.where(np.isfinite(expected))
            tolerance = 0.15 if drawn else 2e-3
            np.testing.assert_allclose(found, expected, tolerance, 1e-4, err_msg=key)

    def case(self, job, files, variables, metrics, *, chunk=12, against="WeatherBench-X", **more):
        """`chunk` is the number of starts at a time with which WeatherBench-X is fastest."""
        bins = [{"by": "regions", "regions": list(peers.REGIONS)}]
        aggregation = {"bins": bins, "missing": more.pop("missing", "propagate")}
        config = files | {"variables": variables, "output": "ours.nc"}
        config["aggregation"] = aggregation | more.pop("aggregation", {})
        config["metrics"] = {name: OPTIONS.get(name) for name in metrics.split()}
        target, label = more.pop("target", 2), more.pop("label", job)
        (self.folder / f"{job}.json").write_text(json.dumps(config | more))
        script = peers.__file__
        others = {
            "WeatherBench-X": peer("WEATHERBENCHX", script, "WeatherBench-X", job, str(chunk)),
            "scores": [sys.executable, script, "scores", job],
        }
        others |= {name: [sys.executable, "-c", READ, f"{job}.json", name] for name in FLOORS}
        ours = [*PROBWORKS, "verify", f"{job}.json"]
        return Case(
            f"verify: {label}",
            [sys.executable, "-c", API, f"{job}.json"] if "Python" in label else ours,
            {name: others[name] for name in against.split()},
            None if against in FLOORS else lambda name: self._agree(job, name),
            target,
        )

    def headline(self, job, *arguments, large, **options):
        options |= {"missing": "mask"}
        if not large:
            yield self.case(job, *arguments, against="WeatherBench-X scores", **options)
            return
        for against, target in {"WeatherBench-X": 10, "scores": 4, **FLOORS}.items():
            label = f"{job} against {against}"
            yield self.case(job, *arguments, against=against, target=target, label=label, **options)
        if job == "A":
            label = "A from Python against zarr"
            yield self.case(job, *arguments, against="zarr", target=0.5, label=label, **options)


def cases(setting: Setting):
    rng, jobs, large = np.random.default_rng(setting.seed), _Jobs(setting), setting.large
    weather, both = Weather(setting.folder, rng), "WeatherBench-X scores"

    def starts(count):
        return max(2, round(count * setting.scale)) if large else 2

    upper, leads = ["geopotential", "temperature"], 10 if large else 2
    together = {"prediction_timedelta": int(rng.choice([1, 5, 10]))}
    a = weather.make("A", upper, starts(36), leads, LEVELS, LEVELS, **together)
    yield from jobs.headline("A", a, upper, "rmse bias acc", large=large)
    b = weather.make("B", upper[1:], starts(8), leads, _members(50))
    yield from jobs.headline("B", b, upper[1:], "crps unbiased_spread_skill", large=large, chunk=1)
    if not large:
        return

    z, rain, t2m = upper[:1], ["total_precipitation_24hr"], ["2m_temperature"]
    fine = Weather(setting.folder, rng, 721).make("fine", upper[1:], starts(2), 10)
    label = "job A's metrics at 0.25 degrees"
    yield jobs.case("fine", fine, upper[1:], "rmse bias acc", chunk=1, label=label, missing="mask")
    yield jobs.case("errors", a, z, "mae activity error_exceedance")
    wet = weather.make("wet", rain, starts(36), 10)
    yield jobs.case("yes-no", wet, rain, "csi ets")
    yield jobs.case("seeps", wet, rain, "seeps", against=both, missing="mask")
    yield jobs.case("fss", wet, rain, "fss", against=both, aggregation={"bins": [], "weights": []})
    quantiles = {"quantile": [0.1, 0.9]}
    few = weather.make("few", t2m, starts(6), 10, _members(16), normal=quantiles)
    yield jobs.case("brier", few, t2m, "brier", chunk=2, against=both)
    yield jobs.case("probability", few, t2m, "reliability economic_value", chunk=2)
    yield jobs.case("ranks", few, t2m, "ensemble_rps rank_histogram", chunk=2)
    yield jobs.case("intervals", few, t2m, "covered confident jaccard_distant", chunk=2)
    deep = weather.make("deep", z, starts(3), 5, _members(8) | LEVELS, LEVELS)
    yield jobs.case("vectors", deep, z, "energy variogram", chunk=1)
    twins = weather.make("twins", t2m, starts(2), 2, _members(8), _members(5))
    yield jobs.case("ensemble-truth", twins, t2m, "crps_distance wasserstein", chunk=1)
    tiled = weather.make("tiled", t2m, starts(2), 5, _members(8))
    yield jobs.case("tiles", tiled, t2m, "tiled_energy tiled_variogram", chunk=1)

    surface = weather.make("surface", t2m, 24, 10)
    weather.reports("reports", t2m[0], 36, round(5000 * setting.scale))
    surface["forecast"] = {"path": surface["forecast"], "interpolation": ["to_truth"]}
    surface["truth"] = {"kind": "stations", "path": "reports"}
    yield jobs.case("stations", surface, t2m, "rmse bias", chunk=24)
    long = Weather(setting.folder, rng, 9).make("long", z, 200, 10, LEVELS, LEVELS, time=200)
    for method in ("bootstrap_iid", "bootstrap_stationary"):
        inference = {"method": method, "replicates": peers.REPLICATES}
        yield jobs.case(method, long, z, "rmse bias", chunk=200, inference=inference)
