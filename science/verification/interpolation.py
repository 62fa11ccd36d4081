"""Steps that move a field to other points. A loader applies its steps in order."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..errors import ProbworksError
from .field import (
    LATITUDE,
    LEAD,
    LONGITUDE,
    REPORT,
    START,
    Array,
    Field,
    along,
    apply,
    from_xarray,
    listed,
    stack,
    where,
)
from .grids import HORIZONTAL, NEAR, circles_the_globe, conform, pick
from .spatial import fractions
from .stores import fixed_field
from .transforms import exceeds

if TYPE_CHECKING:
    import xarray as xr

Method = Literal["linear", "nearest"]
Step = Callable[[Field, str, Field | None], Field]
"""Given a field, the variable's name, and the truth unless the field is the truth."""

LAPSE_RATE = -0.0065
"""Kelvin per metre."""


def _axis(dim: str, labels: Array, wanted: Array, wrap: bool | None) -> tuple[Array, Array, Array]:
    """Rising source coordinates, their positions, and the wanted ones in the same convention."""
    source, target = labels.astype(float), wanted.astype(float)
    if labels.dtype.kind == "M":
        source, target = (labels - labels[0]).astype(float), (wanted - labels[0]).astype(float)
    if dim != LONGITUDE:
        return *np.unique(source, return_index=True), target
    whole = circles_the_globe(source)
    if not whole:  # a region may straddle the meridian at which its longitudes jump
        ordered = np.sort(source % 360)
        west = ordered[np.diff(ordered, prepend=ordered[-1] - 360).argmax()]
        source = (source % 360 - west) % 360 + west
    source, order = np.unique(source, return_index=True)
    if (whole if wrap is None else wrap) and source[-1] < source[0] + 360:
        source, order = np.r_[source, source[0] + 360], np.r_[order, order[0]]
    return source, order, target - 360 * np.round((target - (source[0] + source[-1]) / 2) / 360)


def _neighbours(
    field: Field, dim: str, wanted: Field, method: Method, wrap: bool | None, beyond: bool | None
) -> list[tuple[Field, Field | None]]:
    """The positions that each wanted point draws on along one dimension, with their weights."""
    source, order, target = _axis(dim, field.labels(dim), wanted.values, wrap)
    low = np.clip(np.searchsorted(source, target) - 1, 0, max(source.size - 2, 0))
    high = np.minimum(low + 1, source.size - 1)
    share = (target - source[low]) / np.maximum(source[high] - source[low], 1e-9)
    outside = ~((share > -1e-9) & (share < 1 + 1e-9))
    if beyond is None and (far := np.abs(share - 0.5) > 2.5).any():
        raise ProbworksError(
            f"{dim} {listed(wanted.values[far])} lies more than two cells outside "
            f"{listed(field.labels(dim))}; crop the truth, or say `extrapolate: true` or `false`"
        )
    if method == "nearest":
        share = np.where(np.isnan(share), np.nan, share > 0.5)
    if beyond is False:
        share = np.where(outside, np.nan, share)
    # A neighbour of weight 0 is not read, so that its NaN does not spread.
    low, high = np.where(share == 1, high, low), np.where(share == 0, low, high)
    if np.array_equal(low, high) and not np.isnan(share).any():
        return [(wanted.like(order[low]), None)]
    return [(wanted.like(order[i]), wanted.like(w)) for i, w in ((low, 1 - share), (high, share))]


def interpolate(
    field: Field,
    wanted: Mapping[str, Field],
    method: Method = "linear",
    wrap_longitude: bool | None = None,
    extrapolate: bool | None = None,
) -> Field:
    """Interpolate in each dimension's own coordinate: to a grid, or to points along one axis."""
    if len(wanted) != 1 and all(coord.dims == (dim,) for dim, coord in wanted.items()):
        for dim in (dim for dim in field.dims if dim in wanted):
            field = interpolate(field, {dim: wanted[dim]}, method, wrap_longitude, extrapolate)
        return field
    corners: list[tuple[dict[str, Field], Any]] = [({}, np.float32(1))]
    for dim, coord in wanted.items():
        field.axis(dim)
        sides = _neighbours(field, dim, coord, method, wrap_longitude, extrapolate)
        corners = [
            (index | {dim: at}, weight if share is None else weight * share)
            for index, weight in corners
            for at, share in sides
        ]
    terms = []
    for index, weight in corners:
        (dim, at), *more = index.items()
        one = pick(field, index) if more or at.dims != (dim,) else field.take(dim, at.values)
        terms.append(one * weight)
    total: Field = sum(terms[1:], terms[0])
    return Field(total.values, total.dims, total.coords | dict(wanted))


def to_grid(
    *,
    latitude: Sequence[float] | None = None,
    longitude: Sequence[float] | None = None,
    level: Sequence[float] | None = None,
    method: Method = "linear",
    wrap_longitude: bool | None = None,
    extrapolate: bool | None = None,
) -> Step:
    """Interpolate to fixed coordinates. Longitude wraps by default if the grid is global."""
    given = {LATITUDE: latitude, LONGITUDE: longitude, "level": level}
    wanted = {dim: Field(np.array(v, float), [dim]) for dim, v in given.items() if v is not None}
    if not wanted:
        raise ProbworksError("to_grid needs a latitude, longitude or level to go to")

    def step(field: Field, _: str, __: Field | None) -> Field:
        own = {dim: c for dim, c in wanted.items() if dim in field.dims or dim in HORIZONTAL}
        return interpolate(field, own, method, wrap_longitude, extrapolate)

    return step


def _places(field: Field, truth: Field | None) -> dict[str, Field]:
    if truth is None:
        raise ProbworksError("the truth cannot be interpolated to itself")
    dims = (START, LEAD, *HORIZONTAL) if REPORT in truth.dims else HORIZONTAL
    return {dim: truth.coord(dim) for dim in dims if dim in field.dims or dim in HORIZONTAL}


def to_truth(
    *,
    method: Method = "linear",
    wrap_longitude: bool | None = None,
    extrapolate: bool | None = None,
) -> Step:
    """Interpolate to the truth's grid or stations."""
    return lambda field, _, truth: interpolate(
        field, _places(field, truth), method, wrap_longitude, extrapolate
    )


def to_stations_with_height(
    orography: Any,
    *,
    method: Method = "linear",
    wrap_longitude: bool | None = None,
    extrapolate: bool | None = None,
    max_difference: float = 1500,
) -> Step:
    """Interpolate to stations, and correct 2m_temperature and 10m_wind_speed for their height."""
    ground = fixed_field(orography, "orography")
    move = to_truth(method=method, wrap_longitude=wrap_longitude, extrapolate=extrapolate)

    def step(field: Field, variable: str, truth: Field | None) -> Field:
        moved = move(field, variable, truth)
        if truth is None or variable not in ("2m_temperature", "10m_wind_speed"):
            return moved
        rise = truth.coord("elevation") - move(conform(ground, field, "the orography"), "", truth)
        rise = where(abs(rise) < max_difference, rise, 0)
        if variable == "2m_temperature":
            return apply(np.add, moved, LAPSE_RATE * rise)
        return apply(np.multiply, moved, apply(np.clip, 1 + 0.002 * (rise - 100), 1, 3))

    return step


def crop(
    *, latitude: tuple[float, float] = (-90, 90), longitude: tuple[float, float] = (0, 360)
) -> Step:
    """Keep a box of a grid or of stations, edges included. Grids come out in rising order."""
    if latitude[0] > latitude[1] or longitude[0] > longitude[1]:
        raise ProbworksError("a box runs south to north and west to east, as in [-10, 30]")

    def step(field: Field, _: str, __: Field | None) -> Field:
        for name, (low, high) in {LATITUDE: latitude, LONGITUDE: longitude}.items():
            coord = field.coord(name)
            values = coord.values
            if name == LONGITUDE:
                values = values - 360 * np.floor((values - low + NEAR) / 360)
            index = np.flatnonzero((values >= low - NEAR) & (values <= high + NEAR))
            if name not in field.dims:
                field = field.take(coord.dims[0], index)
                continue
            if not index.size:
                raise ProbworksError(f"no {name} of the grid lies between {low:g} and {high:g}")
            index = index[np.argsort(values[index])]
            field = field.take(name, index).labelled(**{name: values[index]})
        return field

    return step


def subsample(stride: int, *, dims: Sequence[str] = HORIZONTAL) -> Step:
    """Keep every `stride`-th point."""
    if stride < 1:
        raise ProbworksError(f"the stride must be at least 1, not {stride}")

    def step(field: Field, _: str, __: Field | None) -> Field:
        for dim in dims:
            field = field.take(dim, slice(None, None, stride))
        return field

    return step


def neighbourhood_probability(
    windows: Sequence[int], thresholds: Sequence[float], *, wrap_longitude: bool = False
) -> Step:
    """The share of each square window that exceeds each threshold."""
    events = exceeds(along("threshold_value", thresholds).values, dim="threshold_value").function

    def step(field: Field, variable: str, _: Field | None) -> Field:
        found = events(field, variable)
        shares = {size: fractions(found, size, wrap_longitude) for size in windows}
        return stack("smoothing_neighborhood", shares)

    return step


def custom_step(function: "Callable[[xr.DataArray], xr.DataArray]") -> Step:
    """Apply a function to each chunk of each variable."""
    return lambda field, variable, _: from_xarray(function(field.to_xarray(variable)))
