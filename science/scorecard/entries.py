"""Result files, and stores of combined results, read as the rows of a scorecard."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ProbworksError
from ..verification.catalogue import METRICS
from ..verification.combining import METRIC_NAMES, identity, region_name, result_files, titles
from ..verification.field import START, Field, from_xarray
from ..verification.results import read_groups

REGION = "region"

Key = tuple[str, str]
"""The titles of a variable and a metric."""

_BENCHMARK_METRICS = {"spread_skill": "unbiased_spread_skill", "mean_rmse": "rmse"}


@dataclass(frozen=True)
class Score:
    values: Field
    best: float
    """The score is better the nearer it lies to this; NaN if it has no better and worse."""
    units: str = ""
    statistic: str = ""
    """What was averaged, with all its options, if the file says."""
    influence: Field | None = None
    """Each start's first-order effect on the values."""
    counts: Field | None = None


@dataclass(frozen=True)
class Entry:
    """One model's scores on one grid, over one period. What is not stated is empty."""

    model: str
    path: Path
    resolution: str
    year: str
    scores: Mapping[Key, Score]
    about: Mapping[str, str] = field(default_factory=dict)
    """The attributes of a result file of probworks."""

    @property
    def grid(self) -> str:
        return self.about.get("grid", self.resolution)

    @property
    def period(self) -> str:
        if "period" not in self.about:
            return self.year
        return f"{self.about['period']}, {self.about.get('start_count', '?')} starts"

    def differences(self, other: "Entry") -> list[str]:
        """Name what is known to differ of `grid` and `period`."""
        pairs = {"grid": (self.grid, other.grid), "period": (self.period, other.period)}
        if not ("grid" in self.about and "grid" in other.about):
            pairs = {"grid": (self.resolution, other.resolution), "period": (self.year, other.year)}
        return [what for what, (a, b) in pairs.items() if a and b and a != b]


def _usual_best(title: str) -> float:
    """For files that do not say: go by the metric's name."""
    name = next((name for name, known in METRIC_NAMES.items() if known == title), title)
    with suppress(KeyError, TypeError):
        best = METRICS.functions[_BENCHMARK_METRICS.get(name, name)]().best
        return math.nan if best is None else float(best)
    return math.nan


def _field(array: Any, path: Path) -> Field:
    found = from_xarray(array)
    if REGION in found.dims:
        found = found.labelled(region=[region_name(str(r)) for r in found.labels(REGION)])
    repeats = any(np.unique(found.labels(dim)).size < size for dim, size in found.sizes.items())
    if found.values.dtype.kind not in "fiu" or repeats or not found.values.size:
        raise ProbworksError(f"{path}: {array.name} needs numbers, with distinct labels.")
    return found


def _of_one_model(path: Path, groups: Mapping[str, Any], label: str) -> Entry:
    root, scores = groups[""], {}
    for name, array in root.data_vars.items():
        if "." not in name or "#" in name:
            raise ProbworksError(f"{path} is no result file: {name!r} is no METRIC.VARIABLE.")
        key, attrs = titles(name), array.attrs
        influence, counts = (
            _field(groups[group][name], path) if name in groups.get(group, ()) else None
            for group in ("influence", "samples")
        )
        best = attrs.get("best")
        scores[key] = Score(
            _field(array, path),
            float(best) if isinstance(best, float | np.number) else _usual_best(key[1]),
            str(attrs.get("units", "")),
            str(attrs.get("statistic", "")),
            influence if influence is not None and START in influence.dims else None,
            counts,
        )
    about = {key: str(value) for key, value in root.attrs.items()}
    model, resolution, year = about.get("name", path.stem), "", ""
    with suppress(ProbworksError, KeyError):
        model, resolution, year = identity(path, about)
    return Entry(label or about.get("name", model), path, resolution, year, scores, about)


def _of_combined(path: Path, root: Any) -> Iterator[Entry]:
    axes = ("model", "resolution", "year")
    for labels in product(*(root[axis].values.tolist() for axis in axes)):
        scores = {}
        for variable, array in root.sel(dict(zip(axes, labels, strict=True))).data_vars.items():
            for metric, values in zip(
                array["metric"].values.tolist(), array.transpose("metric", ...), strict=True
            ):
                if values.notnull().any():
                    units = array.attrs.get(f"units of {metric}", "")
                    scores[variable, metric] = Score(
                        _field(values, path), _usual_best(metric), units
                    )
        if scores:
            model, resolution, year = map(str, labels)
            yield Entry(model, path, resolution, year, scores)


def read_entries(path: Path, label: str = "") -> list[Entry]:
    """Read a result file, a folder of them, or the store that `verify combine` wrote."""
    if path.is_dir() and not any((path / name).exists() for name in (".zgroup", "zarr.json")):
        entries = [entry for file in result_files(path) for entry in read_entries(file)]
    else:
        groups = read_groups(path)
        combined = {"model", "resolution", "year", "metric"}
        if all(combined <= set(array.dims) for array in groups[""].values()):
            entries = list(_of_combined(path, groups[""])) if groups[""].data_vars else []
        else:
            return [_of_one_model(path, groups, label)]
    if not entries:
        raise ProbworksError(f"{path} holds no results.")
    if label:
        raise ProbworksError(f"{label}={path}: a name can be given to one result file only.")
    return entries
