"""Finding and reading a block of starts and leads in a store. Times match exactly, or fail."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ProbworksError
from ..settings import unknown_name
from .field import (
    LEAD,
    LEVEL,
    START,
    VALID,
    Array,
    Field,
    apply,
    joint_sizes,
    listed,
    positions,
    require_positions,
    spelled,
    where,
)
from .grids import conform, pick
from .loader import Layout, Loader
from .metric import MASK
from .stores import Store, Stored

if TYPE_CHECKING:
    import xarray as xr

    from .interpolation import Step

Keys = dict[str, Field]
_TIMES = (START, LEAD, VALID, "dayofyear", "hour")


class Gridded(Loader):
    """Fields in a store. `keys` says at which of its labels each start and lead is found."""

    def __init__(
        self,
        source: Any,
        keys: Callable[["Gridded", Field, Field, Field], Keys],
        *,
        reused: bool = True,
        rename: Mapping[str, str] | None = None,
        select: Mapping[str, Any] | None = None,
        units: Mapping[str, str] | None = None,
        prepare: "Callable[[xr.Dataset], xr.Dataset] | None" = None,
        interpolation: Sequence["Step"] = (),
    ) -> None:
        self._store = Store(source, rename, prepare)
        self._keys, self._reused, self._select, self._units = (
            keys,
            reused,
            select or {},
            units or {},
        )
        self.name, self.interpolation = self._store.name, interpolation
        if not all(map(np.size, self._select.values())):
            raise ProbworksError(f"{self.name}: `select` names a dimension and no label of it.")
        self.latency: np.timedelta64 | None = None
        frames = [stored.frame for files in self._store.variables.values() for stored in files]
        dims = {dim for frame in frames for dim in frame.dims} - {*_TIMES}
        for what, names, known in (
            ("dimension", select, dims),
            ("variable", units, self.variables),
        ):
            for unknown in set(names or ()) - set(known):
                raise ProbworksError(f"{self.name}: {unknown_name(what, unknown, known)}")

    @property
    def variables(self) -> Sequence[str]:
        return [name for name, files in self._store.variables.items() if files[0].frame.dims]

    @property
    def weather(self) -> Sequence[str]:
        names = [name for name in self.variables if not name.endswith(("_bnds", "_bounds"))]
        coords = {name: self._store.variables[name][0].frame.coords for name in names}
        return [name for name in names if coords[name].keys() & _TIMES] or names

    @property
    def paths(self) -> Sequence[Path]:
        return self._store.paths

    @cached_property
    def held(self) -> dict[str, Array]:
        """The starts and leads in the store."""
        frames = [stored.frame for files in self._store.variables.values() for stored in files]
        found: dict[str, list[Array]] = {}
        for coords in (frame.coords for frame in frames if START in frame.coords):
            found.setdefault(START, []).append(coords[START].values.ravel())
            if LEAD in coords or VALID in coords:
                lead = coords[LEAD] if LEAD in coords else coords[VALID] - coords[START]
                found.setdefault(LEAD, []).append(lead.values.ravel())
        return {dim: np.unique(np.concatenate(parts)) for dim, parts in found.items()}

    def times(self, dim: str) -> Array | None:
        return self.held.get(dim) if self.latency is None else None

    def _chosen(self, stored: Stored, levels: Array | None = None) -> dict[str, Array]:
        frame, wanted = stored.frame, dict(self._select)
        if levels is not None and np.ndim(wanted.get(LEVEL, levels)):
            wanted[LEVEL] = levels
        return {
            dim: require_positions(frame.labels(dim), np.atleast_1d(labels), dim)
            for dim, labels in wanted.items()
            if dim in frame.dims
        }

    def layout(self, variable: str) -> Layout:
        files = self._store.variables[variable]
        first, chosen = files[0], self._chosen(files[0])
        if len({stored.units for stored in files}) > 1 and variable not in self._units:
            raise ProbworksError(f"the files give {variable} in different units")
        sizes = first.frame.sizes | {dim: index.size for dim, index in chosen.items()}
        levels = None
        if LEVEL in sizes and np.ndim(self._select.get(LEVEL, [])):
            levels = first.frame.labels(LEVEL)[chosen.get(LEVEL, slice(None))]
        values = math.prod(size for dim, size in sizes.items() if dim not in (*_TIMES, LEVEL))
        together = (first.extent(START), first.extent(LEAD), first.extent(LEVEL))
        return Layout(self._units.get(variable, first.units), levels, values, together)

    @cached_property
    def _spans(self) -> dict[tuple[str, str], Array]:
        """The first and last time of each file, by variable and dimension."""
        return {
            (name, dim): np.array([np.sort(s.frame.labels(dim), None)[[0, -1]] for s in files])
            for name, files in self._store.variables.items()
            for dim in (START, LEAD, VALID)
            if all(dim in s.frame.coords and s.frame.labels(dim).size for s in files)
        }

    def _find(
        self, variable: str, starts: Array, leads: Array
    ) -> tuple[dict[str, int], list[tuple[Stored, Keys, Array]]]:
        """Give the sizes of the block, and each file's positions and share in it."""
        files = self._store.variables[variable]
        start, lead = Field(starts[:, None], [START, LEAD]), Field(leads[None], [START, LEAD])
        keys = self._keys(self, files[0].frame, start, lead)
        sizes = joint_sizes(keys.values()) if len(keys) == 1 else {START: 1, LEAD: 1}
        for key in keys.values():
            sizes |= {dim: max(size, sizes.get(dim, 1)) for dim, size in key.sizes.items()}
        near = np.ones(len(files), bool)
        for dim, key in keys.items():
            if len(files) > 1 and (span := self._spans.get((variable, dim))) is not None:
                near &= (span[:, 0] <= key.values.max()) & (span[:, 1] >= key.values.min())
        found, count = [], np.zeros(tuple(sizes.values()), int)
        for stored in (files[n] for n in np.flatnonzero(near)):
            if other := [dim for dim in stored.frame.dims if dim in _TIMES and dim not in keys]:
                raise ProbworksError(f"it has the dimension {other[0]}, unlike data of its `kind`")
            index, hit = {}, np.ones(count.shape, bool)
            for dim, key in keys.items():
                index[dim] = key.like(positions(np.ravel(stored.frame.labels(dim)), key.values))
                hit &= index[dim].laid_out(tuple(sizes)) >= 0
            if hit.any():
                found.append((stored, index, hit))
                count += hit
        if (count != 1).any():
            wrong = count == 0 if (count == 0).any() else count > 1
            at = " and ".join(
                f"{d} {spelled(k.spread_over(sizes)[wrong][0])}" for d, k in keys.items()
            )
            if count.min() > 0:
                raise ProbworksError(f"several files hold {at}")
            has = (np.concatenate([np.ravel(s.frame.labels(d)) for s in files]) for d in keys)
            raise ProbworksError(
                f"it has no {at} ({wrong.sum()} of {wrong.size} times are missing): it has "
                f"{' and '.join(map(listed, has))}. Choose init_times and lead_times that it covers"
            )
        return sizes, found

    def check(self, variable: str, starts: Array, leads: Array) -> None:
        super().check(variable, starts, leads)
        self._find(variable, starts, leads)

    def _read(
        self, stored: Stored, index: Keys, hit: Field, levels: Array | None, several: bool
    ) -> Field:
        index = {dim: at for dim, at in index.items() if dim in stored.frame.dims}
        unique = {
            dim: np.unique(at.spread_over(hit.sizes)[hit.values]) for dim, at in index.items()
        }
        field = stored.read(self._chosen(stored, levels) | unique, reused=self._reused)
        if (mask := field.coords.get(MASK)) is not None and (several or {*mask.dims} & {*index}):
            field = where(mask != 0, field)  # only a mask that never changes stays a coordinate
            del field.coords[MASK]
        timeless = {k: c for k, c in field.coords.items() if k not in _TIMES}
        field = Field(field.values, field.dims, timeless)
        for dim in (
            d for d, wanted in self._select.items() if d in field.dims and not np.ndim(wanted)
        ):
            field = field.take(dim, 0)
        rest = {dim: size for dim, size in field.sizes.items() if dim not in index}
        local = [
            np.searchsorted(unique[dim], at.spread_over(hit.sizes)).clip(max=unique[dim].size - 1)
            for dim, at in index.items()
        ]
        shape = tuple(wanted.size for wanted in unique.values())
        flat = np.ravel_multi_index(local, shape).ravel() if index else np.zeros(1)
        if np.array_equal(flat, np.arange(math.prod(shape))):  # already in order: no copy
            block = hit.values.shape if index else [1] * len(hit.dims)
            values = field.laid_out([*index, *rest]).reshape(*block, *rest.values())
            coords = {k: c for k, c in field.coords.items() if not set(c.dims) & set(index)}
            return Field(values, [*hit.dims, *rest], coords)
        return pick(field, {dim: hit.like(at) for dim, at in zip(index, local, strict=True)})

    def load(self, variable: str, starts: Array, leads: Array, levels: Array | None) -> Field:
        sizes, found = self._find(variable, starts, leads)
        field: Any = None
        for stored, index, hit in found:
            part = self._read(stored, index, Field(hit, sizes), levels, len(found) > 1)
            if field is None:
                field = part if len(found) == 1 else part.like(np.empty(
                    (*sizes.values(), *part.values.shape[len(sizes) :]), part.values.dtype
                ))  # fmt: skip
            if len(found) > 1:
                part = conform(part, field, str(stored.variable.path))
                field.values[hit] = part.spread_over(field.sizes)[hit]
        whole = field.sizes | {START: starts.size, LEAD: leads.size}
        block = Field(field.spread_over(whole), whole, field.coords)
        return block.labelled(init_time=starts, lead_time=leads)

    def yearly_mean(self, variable: str) -> Field:
        """The mean over every stored day and hour, read a few days at a time."""
        Loader.check(self, variable, np.empty(0), np.empty(0))
        stored = self._store.variables[variable][0]
        times = [dim for dim in stored.frame.dims if dim in _TIMES]
        if "dayofyear" not in times:
            return stored.read(self._chosen(stored)).reduce(np.nanmean, *times)
        days, step = np.arange(stored.frame.sizes["dayofyear"]), max(stored.extent("dayofyear"), 2)
        total = count = Field(0.0)
        for first in range(0, days.size, step):
            some = stored.read(self._chosen(stored) | {"dayofyear": days[first : first + step]})
            total += some.reduce(np.nansum, *times, dtype=float)
            count += (~apply(np.isnan, some)).reduce(np.sum, *times)
        return apply(np.divide, total, count)
