"""Bins: each adds a dimension to the result, and several cross. Bins may overlap."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from ..errors import ProbworksError
from ..settings import unknown_name
from .field import LATITUDE, LEAD, LONGITUDE, START, VALID, Field, along, apply, stack
from .grids import HORIZONTAL, conform
from .interpolation import interpolate
from .stores import fixed_field
from .times import duration, in_unit, instant
from .weights import Factor

Span = tuple[float, float]
Box = tuple[Span, Span]
"""South and north, then west and east."""

_ROUND = (0, 360)
REGIONS: dict[str, Box] = {
    "global": ((-90, 90), _ROUND),
    "tropics": ((-20, 20), _ROUND),
    "northern-hemisphere": ((20, 90), _ROUND),
    "southern-hemisphere": ((-90, -20), _ROUND),
    "arctic": ((60, 90), _ROUND),
    "antarctic": ((-90, -60), _ROUND),
    "europe": ((35, 75), (-12.5, 42.5)),
    "north-america": ((25, 60), (240, 285)),
    "north-atlantic": ((25, 65), (290, 350)),
    "north-pacific": ((25, 60), (145, 230)),
    "east-asia": ((25, 60), (102.5, 150)),
    "ausnz": ((-45, -12.5), (120, 175)),
    "northern-africa": ((5, 32.5), (-12.5, 37.5)),
    "southern-africa": ((-30, 5), (12.5, 37.5)),
    "south-america": ((-40, 5), (-75, -45)),
    "west-asia": ((15, 60), (42.5, 102.5)),
    "south-east-asia": ((-12.5, 25), (95, 125)),
}
"""The regions of the WeatherBench benchmark."""


def _bins(dim: str, members: Mapping[Any, Field], *, with_global: bool = False) -> Field:
    if not members:
        raise ProbworksError(f"no bin is given for {dim}")
    bare = {label: Field(member.values, member.dims) for label, member in members.items()}
    if with_global:
        bare = {str(label): member for label, member in bare.items()} | {"global": Field(True)}
    return stack(dim, bare)


def _between_latitudes(points: Field, south: float, north: float) -> Field:
    latitude = points.coord(LATITUDE)
    return apply(np.logical_and, latitude >= south, latitude <= north)


def _between_longitudes(points: Field, west: float, east: float) -> Field:
    longitude, west, east = points.coord(LONGITUDE) % 360, west % 360, east % 360
    join = np.logical_and if west < east else np.logical_or
    return apply(join, longitude >= west, longitude <= east)


def _land(mask: Any, least: float | None) -> Callable[[Field], Field]:
    fraction = fixed_field(mask, "land_sea_mask")

    def land(points: Field) -> Field:
        if LATITUDE in points.dims or LATITUDE not in fraction.dims:
            here = conform(fraction, points, "the land-sea mask")
        else:
            here = interpolate(fraction, {d: points.coord(d) for d in HORIZONTAL}, "nearest")
        return apply(np.greater, abs(here), 0) if least is None else here >= least

    return land


def _box(name: str, given: Any) -> Box:
    if given is None:
        if name not in REGIONS:
            raise ProbworksError(unknown_name("region", name, REGIONS))
        return REGIONS[name]
    try:
        if isinstance(given, Mapping):
            given = (dict(zip(HORIZONTAL, REGIONS["global"], strict=True)) | dict(given)).values()
        (south, north), (west, east) = (map(float, span) for span in given)
    except (TypeError, ValueError):
        raise ProbworksError(
            f"write the region {name!r} as {{latitude: [south, north], longitude: [west, east]}}"
        ) from None
    if not -90 <= south < north <= 90:
        raise ProbworksError(f"the latitudes of {name!r} must rise, between -90 and 90")
    return (south, north), (west, east)


def regions(
    regions: Mapping[str, Any] | Sequence[str] = tuple(REGIONS),
    *,
    land_sea_mask: Any = None,
    land_from: float | None = None,
    dim: str = "region",
) -> Factor:
    """Boxes with all edges included, by name or by their limits; west ≥ east wraps round.

    With a land-sea mask each has a twin `{name}_land`: where it is not 0, or at least `land_from`.
    """
    given = regions if isinstance(regions, Mapping) else dict.fromkeys(regions)
    if not given:
        raise ProbworksError("name at least one region")
    boxes = {name: _box(name, box) for name, box in given.items()}
    land = None if land_sea_mask is None and land_from is None else _land(land_sea_mask, land_from)

    def membership(points: Field) -> Field:
        inside = {
            name: _between_latitudes(points, *latitudes) & _between_longitudes(points, *longitudes)
            for name, (latitudes, longitudes) in boxes.items()
        }
        if land:
            ashore = land(points)
            inside |= {f"{name}_land": box & ashore for name, box in inside.items()}
        return _bins(dim, inside)

    return Factor(membership, HORIZONTAL)


def land_sea(
    land_sea_mask: Any, *, land_from: float = 0.5, with_global: bool = False, dim: str = "land_sea"
) -> Factor:
    """`land`, where the mask is at least `land_from`, and `sea`."""
    land = _land(land_sea_mask, land_from)
    return Factor(
        lambda at: _bins(dim, {"land": land(at), "sea": ~land(at)}, with_global=with_global),
        HORIZONTAL,
    )


def _lower_edges(degrees: float, low: float, high: float) -> list[float]:
    if not degrees > 0 or not 0 < (high - low) / degrees <= 3600:
        raise ProbworksError(f"bands of {degrees:g} degrees do not divide {low:g} to {high:g}")
    return [int(x) if x % 1 == 0 else float(x) for x in np.arange(low, high - 1e-9, degrees)]


def latitude_bands(degrees: float, *, span: Span = (-90, 90), dim: str = "latitude_bins") -> Factor:
    """Bands labelled by their southern edge. A point on an edge counts in both."""
    edges = _lower_edges(degrees, *span)
    return Factor(
        lambda at: _bins(dim, {x: _between_latitudes(at, x, x + degrees) for x in edges}),
        (LATITUDE,),
    )


def longitude_bands(degrees: float, *, span: Span = _ROUND, dim: str = "longitude_bins") -> Factor:
    """Bands labelled by their western edge. A point on an edge counts in both."""
    edges = _lower_edges(degrees, span[0], span[1] + 360 * (span[0] >= span[1]))
    return Factor(
        lambda at: _bins(dim, {x % 360: _between_longitudes(at, x, x + degrees) for x in edges}),
        (LONGITUDE,),
    )


def _of(name: str, membership: Callable[[Field, Field], Field]) -> Factor:
    """Bins of one coordinate, which may also be the values themselves: `truth` or `forecast`."""
    reads = None if name in ("truth", "forecast") else (START, LEAD) if name == VALID else ()
    return Factor(
        lambda points: membership(points.coord(name), points),
        None if reads is None else (name, *reads),
    )


def _each_value(dim: str, coord: Field, with_global: bool) -> Field:
    values = np.unique(coord.values)
    if with_global:
        return _bins(dim, {value: coord == value for value in values}, with_global=True)
    return apply(np.equal, along(dim, values), Field(coord.values, coord.dims))


def by_value(of: str, *, with_global: bool = False) -> Factor:
    """Each value of a coordinate that is no dimension, such as the lead of station reports."""

    def membership(coord: Field, points: Field) -> Field:
        if of in points.dims:
            raise ProbworksError(f"{of} is a dimension: leave it out of `reduce` to keep it")
        return _each_value(of, coord, with_global)

    return replace(_of(of, membership), dim=of)


def by_time_unit(unit: str, of: str = START, *, with_global: bool = False) -> Factor:
    """The hour, month, ... of a time, or the whole units of a duration or of seconds."""
    return _of(
        of, lambda c, _: _each_value(f"{of}_{unit}", c.like(in_unit(c.values, unit)), with_global)
    )


def _typed(coord: Field, values: Any) -> list[Any]:
    """Read values as times, durations or text if that is what the coordinate holds."""
    kinds: dict[str, Callable[[Any], Any]] = {"m": duration, "M": instant, "U": str}
    parse = kinds.get(coord.values.dtype.kind, lambda value: value)
    return [parse(value) for value in (values if np.ndim(values) else [values])]


def _in_sets(coord: Field, sets: Mapping[str, Any]) -> dict[str, Field]:
    return {name: coord.like(np.isin(coord.values, _typed(coord, s))) for name, s in sets.items()}


def by_time_unit_sets(
    sets: Mapping[str, Any], unit: str, of: str = START, *, with_global: bool = False
) -> Factor:
    """Named sets of hours, months, ..."""

    def membership(coord: Field, _: Field) -> Field:
        inside = _in_sets(coord.like(in_unit(coord.values, unit)), sets)
        return _bins(f"{of}_{unit}_sets", inside, with_global=with_global)

    return _of(of, membership)


def by_intervals(edges: Sequence[float], of: str, *, with_global: bool = False) -> Factor:
    """[lower, upper), labelled by the lower edge."""
    if len(edges) < 2 or not all(low < high for low, high in pairwise(edges)):
        raise ProbworksError("intervals need at least two edges, in rising order")
    plain = [int(edge) if edge % 1 == 0 else edge for edge in edges]

    def membership(coord: Field, points: Field) -> Field:
        ends = pairwise(_typed(coord, plain))
        inside = {low: (coord >= low) & (coord < high) for low, high in ends}
        return _bins(f"{of}_bins" if of in points.dims else of, inside, with_global=with_global)

    return replace(_of(of, membership), dim=of)


def by_sets(
    sets: Mapping[str, Any],
    of: str,
    *,
    dim: str | None = None,
    with_complements: bool = False,
    with_global: bool = False,
) -> Factor:
    """Named sets of a coordinate's values. Complements are named `not_in_{name}`."""

    def membership(coord: Field, _: Field) -> Field:
        members: dict[str, Field] = {}
        for name, inside in _in_sets(coord, sets).items():
            members |= {name: inside} | ({f"not_in_{name}": ~inside} if with_complements else {})
        return _bins(dim or f"{of}_sets", members, with_global=with_global)

    return _of(of, membership)
