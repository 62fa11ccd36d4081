"""Result and state files, in WeatherBench-X's layout. All that is added lies beside it."""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import __version__
from ..errors import ProbworksError
from ..fields.variable import reading
from ..files import replacing
from .aggregation import PART, WEIGHTS
from .field import LEAD, START, Array, Field, from_xarray, spelled
from .inference import samples
from .metric import Metric
from .state import Key, State, as_dataset, joint_labels, widened
from .units import raised

if TYPE_CHECKING:
    import xarray as xr

FORMAT = 1
Groups = Mapping[str, Mapping[str, Field]]
"""Fields by group and name. The root group has the empty name."""
_SUM = "sum_weighted_statistics"


def _about(state: State) -> dict[str, Any]:
    return {
        "probworks_format": FORMAT,
        "probworks_version": __version__,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "period": f"{spelled(state.starts[0])} to {spelled(state.starts[-1])}",
        "start_count": state.starts.size,
        **state.about,
    }


def attributes(state: State) -> dict[str, dict[str, Any]]:
    """The attributes of each score, and under the empty name those of the whole."""
    found, counts = {"": _about(state)}, state.counts()
    for name, metric, variable, _ in state.scored():
        units = raised(state.units[variable], metric.power)
        found[name] = {
            **({"units": units} if units else {}),
            "statistic": metric.definition,
            "best": np.nan if metric.best is None else float(metric.best),
            "fewest_samples": int(counts[name].values.min()),
            "most_samples": int(counts[name].values.max()),
        }
    return found


def _write_labels(group: Any, dim: str, labels: Array) -> None:
    group.createDimension(dim, labels.size)
    attrs = {}
    if labels.dtype.kind in "mM":
        ticks, scales = labels.astype(np.int64), {"hours": 3600e9, "seconds": 1e9, "nanoseconds": 1}
        unit = next(unit for unit, scale in scales.items() if not (ticks % int(scale)).any())
        attrs = {"units": unit, "dtype": "timedelta64[ns]"}
        if labels.dtype.kind == "M":
            attrs = {"units": f"{unit} since 1970-01-01", "calendar": "proleptic_gregorian"}
        labels = ticks // int(scales[unit])
    labels = labels.astype({"U": object, "b": np.int8}.get(labels.dtype.kind, labels.dtype))
    kind = str if labels.dtype == object else labels.dtype.name
    variable = group.createVariable(dim, kind, [dim])
    variable.setncatts(attrs)
    variable[:] = labels


@contextmanager
def replacing_zarr(path: Path) -> Iterator[Path]:
    """Yield the place for a Zarr store beside `path`, and swap it in if the block succeeds."""
    if path.exists() and not any((path / name).exists() for name in (".zgroup", "zarr.json")):
        raise ProbworksError(f"{path} exists and is no Zarr store; choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    new, old = (path.with_name(f".{os.urandom(6).hex()}.{suffix}") for suffix in ("part", "old"))
    try:
        yield new
        if path.exists():
            path.rename(old)
        new.rename(path)
    finally:
        for leftover in (new, old) if path.exists() else (new,):
            shutil.rmtree(leftover, ignore_errors=True)


def write_groups(path: Path, groups: Groups, attrs: Mapping[str, Mapping[str, Any]]) -> None:
    """Write NetCDF, or Zarr if the name ends in .zarr. `attrs` are those of the root group."""
    groups = {name: fields for name, fields in groups.items() if fields}
    if path.suffix == ".zarr":
        with replacing_zarr(path) as scratch:
            for title, fields in groups.items():
                dataset = as_dataset(fields, {} if title else attrs)
                dataset.to_zarr(scratch, group=title or None, mode="w", zarr_format=2)
        return
    import netCDF4

    with replacing(path) as scratch, netCDF4.Dataset(scratch, "w") as file:
        file.setncatts(dict(attrs[""]))
        for title, fields in groups.items():
            group = file.createGroup(title) if title else file
            labels = joint_labels(list(fields.values()))
            for dim, values in labels.items():
                _write_labels(group, dim, values)
            for name, field in fields.items():
                variable = group.createVariable(name, "f8", field.dims, fill_value=np.nan)
                variable.setncatts({} if title else dict(attrs.get(name, {})))
                variable.set_auto_maskandscale(False)
                variable[...] = widened(field, labels).values


def read_groups(path: Path) -> dict[str, "xr.Dataset"]:
    """Read a result or state file whole. The root group has the empty name."""
    import xarray as xr

    with reading(path):
        path.stat()
        engine = "zarr" if path.is_dir() else "netcdf4"
        opened = xr.open_groups(path, engine=engine, decode_timedelta=True)
        groups = {name.strip("/"): dataset.load() for name, dataset in opened.items()}
        for dataset in opened.values():
            dataset.close()
    if groups[""].attrs.get("probworks_format", FORMAT) > FORMAT:
        raise ProbworksError(f"{path} was written by a newer probworks; upgrade to read it.")
    return groups


def write_result(
    path: Path | str,
    state: State,
    more: Groups | None = None,
    about: Mapping[str, Any] | None = None,
) -> None:
    """Write `{metric}.{variable}`, and the groups `samples` and `influence`.

    `influence` holds each start's first-order effect on each score. With it, results that were
    computed apart can be tested against each other.
    """
    groups = {"": state.values(), "samples": state.counts(), **(more or {})}
    if state.by_start and state.starts.size > 1:
        with np.errstate(all="ignore"):
            groups["influence"] = {
                name: Field(s.influence, [START, *s.estimate.dims], s.estimate.coords).labelled(
                    init_time=s.labels
                )
                for name, s in samples(state).items()
            }
    attrs = attributes(state)
    write_groups(Path(path), groups, attrs | {"": attrs[""] | dict(about or {})})


def part_names(metrics: Mapping[str, Metric]) -> Callable[[str, str], str]:
    """Name a metric's part for a file. If that is taken, or transformed, add the metric's name."""
    owners: dict[str, str] = {}

    def stem(name: str, part: str) -> str:
        metric = metrics[name]
        plain = not metric.statistic.transforms
        free = plain and owners.setdefault(part, metric.definition) == metric.definition
        return part if free else f"{part}_{name}"

    return stem


def write_state(path: Path | str, state: State) -> None:
    """Write `{statistic}#{variable}#sum_weighted_statistics` and `...#sum_weights`.

    The group `exact` holds them again with their counts, for each start if the state has that.
    """
    fields, exact, keys, stems = {}, {}, dict[Key, str](), part_names(state.metrics)
    for name, metric, variable, pooled in state.pooled().scored():
        if (key := (metric.definition, variable)) in keys:
            continue
        keys[key] = prefix = f"s{len(keys)}_"
        sums = state.sums[key]
        exact[f"{prefix}sums"] = sums.rename({dim: prefix + dim for dim in sums.dims})
        for place, part in enumerate(sums.labels(PART)[:-2].tolist()):
            stem = f"{stems(name.removesuffix('.' + variable), part)}#{variable}"
            fields[f"{stem}#{_SUM}"] = pooled.take(PART, place)
            fields[f"{stem}#{WEIGHTS}"] = pooled.take(PART, -2)
    contents: dict[str, Any] = {
        "sums": [[p, *key] for key, p in keys.items()],
        "units": state.units,
    }
    contents |= {"about": state.about, "by_start": state.by_start}
    attrs = {"": _about(state) | {"contents": json.dumps(contents)}}
    write_groups(Path(path), {"": fields, "exact": exact | {"covered": state.coverage}}, attrs)


def read_state(path: Path | str, metrics: Mapping[str, Metric]) -> State:
    """Read what `write_state` wrote for these metrics."""
    groups = read_groups(Path(path))
    if "exact" not in groups:
        raise ProbworksError(f"{path} is no state file of probworks.")
    contents, sums = json.loads(groups[""].attrs["contents"]), {}
    for prefix, definition, variable in contents["sums"]:
        field = from_xarray(groups["exact"][f"{prefix}sums"])
        sums[definition, variable] = field.rename({d: d.removeprefix(prefix) for d in field.dims})
    if absent := [k for k, m in metrics.items() if m.definition not in {d for d, _ in sums}]:
        raise ProbworksError(f"{path} holds no sums for the metric {absent[0]} with these options.")
    covered = from_xarray(groups["exact"]["covered"])
    times = covered.labels(START), covered.labels(LEAD)
    return State(
        metrics, sums, contents["units"], *times, contents["about"], contents["by_start"],
        covered.values,
    )  # fmt: skip
