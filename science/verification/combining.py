"""Merging result files into one store, laid out as WeatherBench-X's `combine_results.py` does."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ProbworksError
from .field import LEAD, Field, from_xarray
from .results import read_groups, replacing_zarr
from .state import as_dataset, joint_labels, places
from .times import HOUR
from .units import common

_FILE = re.compile(r"(?P<model>.+)_(?P<resolution>\d+x\d+)_(?P<year>\d{4})")
_ENSEMBLE_METRICS = {"crps", "spread_skill", "unbiased_spread_skill", "unbiased_mean_rmse"}
_AXES = ("model", "resolution", "year", "metric")

METRIC_NAMES = {
    **{name: name.upper() for name in ("rmse", "mae", "mse", "acc", "seeps", "crps")},
    "bias": "Bias",
    "prediction_activity": "Forecast Activity",
    "spread_skill": "Spread/Skill",
    "unbiased_spread_skill": "Unbiased Spread/Skill",
    "unbiased_mean_rmse": "Unbiased Mean RMSE",
    "mean_rmse": "Mean RMSE",
}
VARIABLE_NAMES = {
    "mean_sea_level_pressure": "Sea Level Pressure",
    **{f"total_precipitation_{hours}hr": f"{hours}h Precipitation" for hours in (6, 24)},
    **{
        title.lower().replace(" ", "_"): title
        for title in ("Geopotential", "Temperature", "2m Temperature", "Specific Humidity")
    },
    **{
        (height + title).lower().replace(" ", "_"): height + title
        for height in ("", "10m ")
        for title in ("U Component of Wind", "V Component of Wind", "Wind Speed", "Wind Vector")
    },
}
REGION_NAMES = {"ausnz": "Australia/New Zealand", "south-east-asia": "South-East Asia"}
_FORECASTS = {
    "hres": "IFS HRES",
    "ens": "IFS ENS",
    "era5_forecast": "ERA5-Forecasts",
    "climatology": "Climatology",
    "probabilistic_climatology": "Probabilistic Climatology",
    "persistence": "Persistence",
    "keisler": "Keisler (2022)",
    "pangu": "Pangu-Weather",
    "pangu_hres_init": "Pangu-Weather (oper.)",
    "graphcast": "GraphCast",
    "graphcast_hres_init": "GraphCast (oper.)",
    "gencast": "GenCast",
    "gencast_operational_100m_uv": "GenCast (oper.)",
    "fgn_operational": "FGN (oper.)",
    "neuralgcm_hres": "NeuralGCM 0.7",
    "neuralgcm_ens": "NeuralGCM ENS",
    "fuxi": "FuXi",
    "stormer_ens": "Stormer ENS",
    "arches_weather_mx4": "ArchesWeather-Mx4",
    "arches_weather_gen": "ArchesWeatherGen",
    "swin": "Swin",
    "excarta": "Excarta (HEAL-ViT)",
    "aurora": "Aurora (oper.)",
    "baguan": "Baguan",
    "weathermesh4": "WeatherMesh4",
}
_VARIANTS = {"": "", "_mean": " (mean)", "_single_member": " (1st member)"}
_MODELS = {
    f"{forecast}{variant}_vs_{truth}": f"{title}{note} vs {truth_title}"
    for forecast, title in _FORECASTS.items()
    for variant, note in _VARIANTS.items()
    for truth, truth_title in (("era5", "ERA5"), ("hres_t0", "Analysis"))
}


def region_name(region: str) -> str:
    name = region.removesuffix("_land")
    title = REGION_NAMES.get(name) or " ".join(w[:1].upper() + w[1:] for w in name.split("-"))
    return title if name == region else f"{title} (Land)"


def identity(path: Path, attrs: dict[Any, Any]) -> tuple[str, str, str]:
    """The model, resolution and year: from the file's name, or else from what it says of itself."""
    if match := _FILE.fullmatch(path.stem):
        return _MODELS.get(match["model"], match["model"]), match["resolution"], match["year"]
    if "grid" not in attrs:
        raise ProbworksError(f"Name {path} like MODEL_240x121_2020.nc: it does not say what it is.")
    years = dict.fromkeys(re.findall(r"(\d{4})-\d\d-", attrs["period"]))
    return attrs.get("name", path.stem), attrs["grid"].partition(",")[0], "-".join(years)


def titles(name: str) -> tuple[str, str]:
    """The display names of the variable and of the metric in `{metric}.{variable}`."""
    metric, _, variable = name.partition(".")
    if metric == "vector_rmse":
        metric, variable = "rmse", f"{variable}_vector"
    return VARIABLE_NAMES.get(variable, variable), METRIC_NAMES.get(metric, metric)


def _scores(path: Path, dataset: Any) -> dict[tuple[str, str], tuple[Field, str]]:
    """Each score and its units by the display names of its variable and metric."""
    found = {}
    for name, array in dataset.data_vars.items():
        if "." not in name or set(array.dims) & set(_AXES):
            raise ProbworksError(f"{path} is no result file: {name!r} is no METRIC.VARIABLE.")
        field = from_xarray(array)
        if "region" in field.dims:
            field = field.labelled(region=[region_name(str(r)) for r in field.labels("region")])
        found[titles(name)] = field, array.attrs.get("units", "")
    return found


def result_files(folder: Path) -> list[Path]:
    """The results in a folder, less those that keep each start, which do not merge with them."""
    return [path for path in sorted(folder.glob("*.nc")) if not path.stem.endswith("_temporal")]


def combine(paths: Sequence[Path], output: Path, mode: str | None = None) -> list[Path]:
    """Write one array for each variable, and give the files that were taken.

    With a `mode`, only the `probabilistic` results are taken, or only the `deterministic`.
    """
    taken: dict[tuple[str, str, str], Path] = {}
    cells: dict[str, list[Field]] = {}
    units: dict[tuple[str, str], str] = {}
    for path in paths:
        dataset = read_groups(path)[""]
        ensemble = any(str(name).partition(".")[0] in _ENSEMBLE_METRICS for name in dataset)
        if mode and ensemble != (mode == "probabilistic"):
            continue
        scores, which = _scores(path, dataset), identity(path, dataset.attrs)
        if taken.setdefault(which, path) != path:
            raise ProbworksError(f"{taken[which]} and {path} are both {', '.join(which)}.")
        for key, (field, stated) in scores.items():
            sides = {"others": units.get(key, ""), f"{key[1]} of {key[0]} of {path}": stated}
            units[key] = common(**sides)
            own = {dim: [label] for dim, label in zip(_AXES, (*which, key[1]), strict=True)}
            cell = Field(field.values[None, None, None, None], [*_AXES, *field.dims], field.coords)
            cells.setdefault(key[0], []).append(cell.labelled(**own))
    if not cells:
        raise ProbworksError(f"There are no {mode or ''} results to combine.".replace("  ", " "))
    merged, attrs = {}, dict[str, Any]()
    for variable, fields in cells.items():
        labels = joint_labels(fields)
        values, known = np.full([x.size for x in labels.values()], np.nan), dict[Any, Any]()
        for field in fields:
            if absent := [dim for dim in labels if dim not in field.dims]:
                model, _, _, metric = (field.labels(dim)[0] for dim in _AXES)
                raise ProbworksError(
                    f"{metric} of {variable} for {model} lacks the dimension {absent[0]}, which "
                    "other scores of that variable have. Keep such scores in files of their own."
                )
            values[places(field, labels, known)] = field.laid_out(list(labels))
        merged[variable] = Field(values, labels).labelled(**labels)
        attrs[variable] = {f"units of {m}": u for (v, m), u in units.items() if v == variable and u}
    whole = as_dataset(merged, attrs)
    if LEAD in whole.dims:
        whole.coords["lead_time_h"] = (whole[LEAD].values // HOUR).astype(int)
    with replacing_zarr(output) as scratch:
        whole.to_zarr(scratch, zarr_format=2)
    return list(taken.values())
