"""Drawing scorecards. WeatherBench-X draws its own in a notebook, so there is no peer to time."""

import numpy as np
import xarray as xr

from probworks.science.verification import api as pv

from ..harness import PROBWORKS, Case, Setting


def cases(setting: Setting):
    rng = np.random.default_rng(setting.seed)
    models, variables, starts = (6, 5, round(120 * setting.scale)) if setting.large else (2, 1, 30)
    axes = {
        "init_time": np.datetime64("2020-01-01", "ns") + np.arange(starts).astype("m8[D]"),
        "lead_time": np.arange(12, 241, 12).astype("m8[h]").astype("m8[ns]"),
        "level": [500, 700, 850],
        "latitude": np.linspace(-75, 75, 6),
        "longitude": np.arange(0, 360, 45),
    }
    shape, files = [len(axis) for axis in axes.values()], []
    metrics = {"rmse": pv.rmse(), "bias": pv.bias()}
    regions = pv.Aggregation(bins=[pv.regions(list(pv.REGIONS)[:6])])
    for model in range(models):
        errors = {f"v{n}": (list(axes), rng.standard_normal(shape, "f4")) for n in range(variables)}
        forecast = xr.Dataset(errors, axes)
        truth = pv.constant(0 * forecast.isel(init_time=0, lead_time=0, drop=True))
        files.append(setting.folder / f"model-{model}.nc")
        pv.write_result(
            files[-1], pv.Evaluation(forecast, truth, metrics, aggregation=regions).state()
        )
    for output in ("card.html", "card.png"):
        yield Case(
            f"scorecard, {output[5:].upper()}", [*PROBWORKS, "scorecard", *files, "-o", output]
        )
