"""Changes to the forecast or the truth before they are scored: `metric.after(transform, ...)`."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ProbworksError
from .field import (
    LATITUDE,
    LEAD,
    LEVEL,
    LONGITUDE,
    MEMBER,
    START,
    VALID,
    Field,
    along,
    apply,
    from_xarray,
    indicator,
    require_positions,
    stack,
)
from .grids import HORIZONTAL, circles_the_globe, conform, pick
from .members import quantiles as member_quantiles
from .metric import Side, Transform, identity
from .stores import fixed_fields
from .times import in_unit

if TYPE_CHECKING:
    import xarray as xr


class Levels:
    """Thresholds or offsets along `dim`.

    They are numbers, or else a DataArray, a Dataset by variable or a file, which may vary with
    place, start, lead, valid time, `dayofyear` and `hour`.
    """

    def __init__(self, given: Any, dim: str, *, rising: bool = False) -> None:
        if isinstance(given, int | float | list | tuple | np.ndarray):
            try:
                self._tables = {"": along(dim, np.array(given, float).reshape(-1))}
            except (ValueError, TypeError):
                raise ProbworksError(f"expected a list of numbers, not {given!r:.80}") from None
            self.definition = f"{dim}={self._tables[''].values.tolist()}"
        else:
            self._tables = {k: t for k, t in fixed_fields(given).items() if dim in t.dims}
            content = b"".join(table.values.tobytes() for table in self._tables.values())
            self.definition = f"{dim}={hashlib.sha256(content).hexdigest()[:16]}"
        if not self._tables or not all(table.values.size for table in self._tables.values()):
            raise ProbworksError(f"no values are given along the dimension {dim!r}")
        for table in self._tables.values():
            if rising and (np.diff(table.values, axis=table.axis(dim)) <= 0).any():
                raise ProbworksError(f"the values along {dim!r} must rise")
        self.dim = dim

    def at(self, field: Field, variable: str) -> Field:
        if self.dim in field.dims:
            raise ProbworksError(f"the dimension {self.dim!r} exists already; choose another `dim`")
        table = self._tables.get(variable, self._tables.get(""))
        if table is None:
            raise ProbworksError(f"the values along {self.dim!r} are not given for {variable}")
        if set(HORIZONTAL) & set(table.dims) - set(field.dims):
            raise ProbworksError(f"the values along {self.dim!r} are on a grid, and the data not")
        indexers = {}
        for dim in (d for d in table.dims if d in (START, LEAD, VALID, "dayofyear", "hour")):
            if dim in (START, LEAD, VALID):
                time = field.coord(dim)
                wanted = time.values
            else:
                time = field.coord(START if LEAD in table.dims else VALID)
                wanted = in_unit(time.values, dim)
            indexers[dim] = time.like(require_positions(table.labels(dim), wanted, dim))
        return conform(pick(table, indexers) if indexers else table, field, f"the {self.dim}")


def ensemble_mean(*, on: Side = "forecast", skip_missing_members: bool = False) -> Transform:
    """The mean of the members."""
    mean = np.nanmean if skip_missing_members else np.mean

    def change(field: Field, _: str) -> Field:
        return field if on == "both" and MEMBER not in field.dims else field.reduce(mean, MEMBER)

    return Transform(f"ensemble {mean.__name__}", change, on)


def ensemble_quantiles(
    quantiles: Sequence[float],
    *,
    on: Side = "forecast",
    dim: str = "quantile",
    skip_missing_members: bool = False,
) -> Transform:
    """Quantiles of the members, along `dim`."""
    if not quantiles or not all(0 <= level <= 1 for level in quantiles):
        raise ProbworksError(f"quantiles lie from 0 to 1, unlike {list(quantiles)}")

    def change(field: Field, _: str) -> Field:
        found = member_quantiles(field, quantiles, skip_missing_members)
        return stack(dim, dict(zip(quantiles, found, strict=True)))

    return Transform(f"quantiles({dim}={list(quantiles)}, {skip_missing_members})", change, on)


def _compared(name: str, compare: np.ufunc, levels: Levels, on: Side) -> Transform:
    def change(field: Field, variable: str) -> Field:
        limits = levels.at(field, variable)
        return indicator(apply(compare, field, limits), field, limits)

    return Transform(f"{name}({levels.definition})", change, on, unitless=True)


def exceeds(thresholds: Any, *, on: Side = "both", dim: str = "threshold") -> Transform:
    """1 where the value is strictly above each threshold, else 0."""
    return _compared("exceeds", np.greater, Levels(thresholds, dim), on)


def cdf(thresholds: Any, *, on: Side = "both", dim: str = "bin", strict: bool = False) -> Transform:
    """1 where the value is at most each threshold, or below it if `strict`."""
    name, compare = ("below", np.less) if strict else ("at_most", np.less_equal)
    return _compared(name, compare, Levels(thresholds, dim, rising=True), on)


def in_bins(edges: Any, *, on: Side = "both", dim: str = "bin") -> Transform:
    """1 in the bin (lower, upper] that holds the value."""
    levels = Levels(edges, dim, rising=True)

    def change(field: Field, variable: str) -> Field:
        limits = levels.at(field, variable)
        # In the data's own precision, so that 3 members of 10 lie in the bin that ends at 0.3.
        rounded = limits.like(limits.values.astype(np.result_type(field.values, np.float32)))
        below, ends = indicator(field <= rounded, field, limits), limits.labels(dim)
        names = [f"{ends[i]:.2f} < p <= {ends[i + 1]:.2f}" for i in range(ends.size - 1)]
        if len(set(names)) < len(names):
            names = [f"{ends[i]} < p <= {ends[i + 1]}" for i in range(ends.size - 1)]
        inside = apply(np.subtract, below.take(dim, slice(1, None)), below.take(dim, slice(-1)))
        return inside.labelled(**{dim: names})

    return Transform(f"in_bins({levels.definition})", change, on, unitless=True)


def weibull_probability(*, on: Side = "forecast") -> Transform:
    """The sum of the members over M + 1."""
    return Transform(
        "weibull", lambda field, _: field.reduce(np.sum, MEMBER) / (field.sizes[MEMBER] + 1), on
    )


def clip_negative(*, on: Side = "both") -> Transform:
    """Negative values become zero."""
    return Transform("clip_negative", lambda field, _: apply(np.maximum, field, 0), on)


def shift(offsets: Any, *, on: Side = "forecast", dim: str = "offset") -> Transform:
    """Add each offset, along `dim`."""
    levels = Levels(offsets, dim)
    return Transform(f"shift({levels.definition})", lambda f, name: f + levels.at(f, name), on)


def rename(names: Mapping[str, str], *, on: Side = "both") -> Transform:
    """Rename dimensions and coordinates."""
    return Transform(f"rename({dict(names)})", lambda f, _: f.rename(names), on, across=(*names,))


def select(where: Mapping[str, Any], *, on: Side = "both", by_position: bool = False) -> Transform:
    """Keep these labels of each dimension. A single label drops its dimension."""
    if START in where or LEAD in where:
        raise ProbworksError("choose starts and leads with init_times and lead_times")

    def change(field: Field, _: str) -> Field:
        for dim, wanted in where.items():
            field.axis(dim)
            counted = field.labelled(**{dim: np.arange(field.sizes[dim])}) if by_position else field
            field = field.take(dim, require_positions(counted.labels(dim), np.array(wanted), dim))
        return field

    return Transform(f"select({dict(where)}, {by_position})", change, on, across=(*where,))


def stack_dimensions(dims: Sequence[str], dim: str, *, on: Side = "both") -> Transform:
    """Fold several dimensions into one."""
    if START in dims or LEAD in dims:
        raise ProbworksError("starts and leads are scored in chunks, so they cannot be stacked")

    def change(field: Field, _: str) -> Field:
        rest = {d: n for d, n in field.sizes.items() if field.axis(d) not in map(field.axis, dims)}
        values = field.laid_out([*dims, *rest]).reshape(-1, *rest.values())
        return Field(values, [dim, *rest], field.coords)

    return Transform(f"stack({list(dims)}, {dim})", change, on, across=(*dims,))


def padded(field: Field, window: int, wrap: bool | None) -> tuple[Field, dict[str, slice]]:
    """Pad longitude for square windows if it wraps, and give the points at which they fit."""
    sizes = {dim: field.values.shape[field.axis(dim)] for dim in HORIZONTAL}
    if not 0 < window <= min(sizes.values()):
        raise ProbworksError(f"a window of {window} does not fit a grid of {(*sizes.values(),)}")
    for dim in HORIZONTAL:
        steps = np.diff(field.labels(dim).astype(float))
        steps = (steps + 180) % 360 - 180 if dim == LONGITUDE else steps
        alike = steps.size == 0 or (abs(steps / np.median(steps) - 2) < 2).all()
        if not alike or (dim == LONGITUDE and abs(steps.sum()) > 360.001):
            raise ProbworksError(f"windows need the truth's {dim} in order; `crop` sorts it")
    before = window // 2
    centres = {dim: slice(before, before + size - window + 1) for dim, size in sizes.items()}
    if circles_the_globe(field.labels(LONGITUDE)) if wrap is None else wrap:
        columns = np.arange(-before, sizes[LONGITUDE] + window - 1 - before) % sizes[LONGITUDE]
        return field.take(LONGITUDE, columns), centres | {LONGITUDE: slice(None)}
    return field, centres


def tiles(
    window: int = 3, *, on: Side = "both", dim: str = "window", wrap_longitude: bool | None = None
) -> Transform:
    """The square window round each point, along `dim`. Points without a whole one are dropped."""

    def change(field: Field, _: str) -> Field:
        wide, centres = padded(field, window, wrap_longitude)
        rows, columns = (wide.sizes[name] - window + 1 for name in HORIZONTAL)
        cells = [
            wide.take(LATITUDE, slice(i, i + rows)).take(LONGITUDE, slice(j, j + columns)).values
            for i in range(window)
            for j in range(window)
        ]
        kept = field.take(LATITUDE, centres[LATITUDE]).take(LONGITUDE, centres[LONGITUDE])
        return Field(np.stack(cells), [dim, *field.dims], kept.coords)

    return Transform(f"tiles({window}, {dim}, {wrap_longitude})", change, on)


def custom_transform(
    function: "Callable[[xr.DataArray], xr.DataArray]", *, on: Side = "both"
) -> Transform:
    """Any function of a DataArray."""
    return Transform(
        identity(function), lambda f, name: from_xarray(function(f.to_xarray(name))), on,
        across=(LEVEL,),
    )  # fmt: skip
