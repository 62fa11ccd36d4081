"""An array with named dimensions: the part of xarray's DataArray that scoring needs.

xarray takes longer to import than a typical job takes to run, and holds the GIL for a fraction
of a millisecond in every operation. Users' own functions are still given real DataArrays.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from ..errors import ProbworksError

if TYPE_CHECKING:
    import xarray as xr

Array = NDArray[Any]

START, LEAD, VALID = "init_time", "lead_time", "valid_time"
LATITUDE, LONGITUDE, LEVEL, MEMBER, REPORT = "latitude", "longitude", "level", "number", "index"


class Field(NDArrayOperatorsMixin):
    """Arithmetic and NumPy's ufuncs broadcast by name. Labels are carried, never aligned."""

    __slots__ = ("coords", "dims", "values")

    def __init__(
        self, values: Any, dims: Iterable[str] = (), coords: Mapping[str, "Field"] | None = None
    ) -> None:
        self.values: Array = np.asarray(values)
        self.dims = tuple(dims)
        own = set(self.dims)
        self.coords: dict[str, Field] = {
            name: coord for name, coord in (coords or {}).items() if own.issuperset(coord.dims)
        }

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.dims, self.values.shape, strict=True))

    def axis(self, dim: str) -> int:
        if dim not in self.dims:
            raise ProbworksError(f"no dimension {dim!r} among {', '.join(self.dims) or 'none'}")
        return self.dims.index(dim)

    def coord(self, name: str) -> "Field":
        """A coordinate; a dimension without labels counts from 0."""
        if name in self.coords:
            return self.coords[name]
        if name == VALID and START in self.coords and LEAD in self.coords:
            return apply(np.add, self.coords[START], self.coords[LEAD])
        if name in self.dims:
            return Field(np.arange(self.sizes[name]), [name])
        raise ProbworksError(f"no coordinate {name!r} among {', '.join(self.coords) or 'none'}")

    def labels(self, name: str) -> Array:
        return self.coord(name).values

    def like(self, values: Any) -> "Field":
        return Field(values, self.dims, self.coords)

    def labelled(self, **labels: Any) -> "Field":
        new = {dim: Field(values, [dim]) for dim, values in labels.items()}
        return Field(self.values, self.dims, self.coords | new)

    def laid_out(self, dims: Sequence[str]) -> Array:
        """A view with the axes in this order, and of length 1 where a dimension is absent."""
        if self.dims == tuple(dims):
            return self.values
        ordered = self.values.transpose([self.dims.index(d) for d in dims if d in self.dims])
        return ordered[(*(slice(None) if d in self.dims else None for d in dims), ...)]

    def spread_over(self, sizes: Mapping[str, int]) -> Array:
        values, shape = self.laid_out(tuple(sizes)), tuple(sizes.values())
        return values if values.shape == shape else np.broadcast_to(values, shape)

    def take(self, dim: str, index: Any) -> "Field":
        """Index one dimension with a slice, a list of positions, or one position that drops it."""
        axis = self.axis(dim)
        if isinstance(index, slice):
            values = self.values[(*[slice(None)] * axis, index)]
        else:
            values = self.values.take(index, axis)
        dropped = values.ndim < len(self.dims)
        coords = {
            name: coord.take(dim, index) if dim in coord.dims else coord
            for name, coord in self.coords.items()
            if not (dropped and dim in coord.dims)
        }
        return Field(values, [d for d in self.dims if not (dropped and d == dim)], coords)

    def select(self, dim: str, labels: Any) -> "Field":
        """Index by label. One that is absent is an error."""
        index = require_positions(self.labels(dim), np.asarray(labels), dim)
        whole = np.array_equal(index, np.arange(self.sizes.get(dim, 0)))
        return self if whole else self.take(dim, index)

    def reduce(self, function: Callable[..., Any], *dims: str, **options: Any) -> "Field":
        if not dims:
            return self
        values = function(self.values, axis=tuple(map(self.axis, dims)), **options)
        return Field(values, [d for d in self.dims if d not in dims], self.coords)

    def rename(self, names: Mapping[str, str]) -> "Field":
        coords = {names.get(name, name): c.rename(names) for name, c in self.coords.items()}
        return Field(self.values, [names.get(dim, dim) for dim in self.dims], coords)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__":
            return NotImplemented
        options.pop("out", None)  # `a += b` gives a new field: values may be shared
        return apply(ufunc, *inputs, **options)

    def to_xarray(self, name: str | None = None) -> "xr.DataArray":
        import xarray as xr

        coords = {key: (coord.dims, coord.values) for key, coord in self.coords.items()}
        return xr.DataArray(self.values, coords, self.dims, name)


class Product(Field):
    """(a - b)(c - d). Sums are taken straight from the operands; `values` is made on demand."""

    def __init__(self, a: Field, b: Field, c: Field, d: Field) -> None:
        self.operands, self._sizes = (a, b, c, d), joint_sizes([a, b, c, d])
        self.dims, self.coords = tuple(self._sizes), joint_coords(self.operands)

    @property
    def sizes(self) -> dict[str, int]:
        return dict(self._sizes)

    @cached_property
    def values(self) -> Array:  # type: ignore[override]
        a, b, c, d = (operand.laid_out(self.dims) for operand in self.operands)
        return np.asarray((a - b) * (c - d))


def from_xarray(array: "xr.DataArray") -> Field:
    coords = {str(k): Field(plain(c.values), map(str, c.dims)) for k, c in array.coords.items()}
    return Field(array.values, map(str, array.dims), coords)


def plain(labels: Array) -> Array:
    """Times in nanoseconds and text as text, so that labels compare whatever their source."""
    kind = labels.dtype.kind
    return labels.astype(f"{kind}8[ns]" if kind in "mM" else str) if kind in "mMOST" else labels


def along(dim: str, values: Any) -> Field:
    """Values along a new dimension that they also label."""
    values = np.atleast_1d(values)
    return Field(values, [dim], {dim: Field(values, [dim])})


def joint_sizes(fields: Iterable[Field]) -> dict[str, int]:
    """The dimensions of all: those of the largest in its order, and any others before them."""
    sizes: dict[str, int] = {}
    for own in sorted((field.sizes for field in fields), key=lambda own: -math.prod(own.values())):
        for dim in own.keys() & sizes.keys():
            if own[dim] != sizes[dim]:
                raise ProbworksError(f"{dim} has {own[dim]} values here and {sizes[dim]} there")
        sizes = {dim: size for dim, size in own.items() if dim not in sizes} | sizes
    return sizes


def joint_coords(fields: Sequence[Field]) -> dict[str, Field]:
    return {name: coord for field in fields[::-1] for name, coord in field.coords.items()}


def apply(function: Callable[..., Any], *inputs: Any, **options: Any) -> Field:
    """Call an element-wise NumPy function on fields and numbers."""
    fields = [x for x in inputs if isinstance(x, Field)]
    dims = tuple(joint_sizes(fields))
    arrays = [x.laid_out(dims) if isinstance(x, Field) else x for x in inputs]
    return Field(function(*arrays, **options), dims, joint_coords(fields))


def where(condition: Field, yes: Any, no: Any = np.nan) -> Field:
    return apply(np.where, condition, yes, no)


def stack(dim: str, fields: Mapping[Any, Field]) -> Field:
    """Put fields along a new first dimension, labelled by their keys."""
    parts = list(fields.values())
    if dim in (sizes := joint_sizes(parts)):
        raise ProbworksError(f"the dimension {dim!r} exists already; choose another `dim`")
    values = np.stack([part.spread_over(sizes) for part in parts])
    return Field(values, [dim, *sizes], joint_coords(parts)).labelled(**{dim: list(fields)})


def gaps(field: Field) -> Field | None:
    """Where a field is NaN, or None if nowhere."""
    values = field.values
    if values.dtype.kind != "f" or not np.isnan(values.min(initial=0)):
        return None
    return field.like(np.isnan(values))


def indicator(event: Field, *inputs: Field) -> Field:
    """A condition as 0 and 1, and NaN where one of the fields it was made from is missing."""
    result = event.like(event.values.astype(np.float32))
    for missing in map(gaps, inputs):
        if missing is not None:
            result = where(missing, np.nan, result)
    return result


def positions(labels: Array, wanted: Array, near: float = 1e-12) -> Array:
    """The position of each wanted label, or -1. Real numbers match to single precision."""
    kinds = {labels.dtype.kind, wanted.dtype.kind}
    if not labels.size or (len(kinds) > 1 and not kinds <= set("fiub")):
        return np.full(wanted.shape, -1)
    order = np.argsort(labels, kind="stable")
    ordered = labels[order]
    if "f" in kinds:
        index = np.searchsorted((ordered[1:] + ordered[:-1]) / 2, wanted)
        found = np.isclose(ordered[index], wanted, rtol=3e-7, atol=near)
    else:
        index = np.minimum(np.searchsorted(ordered, wanted), labels.size - 1)
        found = ordered[index] == wanted
    return np.where(found, order[index], -1)


def require_positions(labels: Array, wanted: Array, name: str) -> Array:
    index = positions(labels, wanted)
    if (index < 0).any():
        raise ProbworksError(f"no {name} {listed(wanted[index < 0])}; it has {listed(labels)}")
    return index


def spelled(label: Any) -> str:
    if isinstance(label, np.datetime64):
        return str(label.astype("M8[s]")).removesuffix(":00")
    if isinstance(label, np.timedelta64):
        return f"{label / np.timedelta64(1, 'h'):g} h"
    return f"{label:g}" if isinstance(label, float | np.floating) else str(label)


def listed(labels: Array) -> str:
    """A few labels in full, or many as a range."""
    unique = np.unique(labels)
    if unique.size > 6:
        return f"{spelled(unique[0])} to {spelled(unique[-1])} ({unique.size} values)"
    return ", ".join(map(spelled, unique)) or "none"
