"""Bringing two fields onto the same points, whatever order and longitude convention each has."""

from collections.abc import Mapping

import numpy as np

from ..errors import ProbworksError
from .field import (
    LATITUDE,
    LEAD,
    LONGITUDE,
    MEMBER,
    START,
    Array,
    Field,
    joint_coords,
    joint_sizes,
    listed,
    positions,
)

HORIZONTAL = (LATITUDE, LONGITUDE)
NEAR = 1e-4
"""Degrees within which two coordinates are the same."""


def _comparable(dim: str, labels: Array) -> Array:
    return (labels.astype(float) + 10 * NEAR) % 360 if dim == LONGITUDE else labels


def conform(field: Field, onto: Field, what: str, dims: tuple[str, ...] | None = None) -> Field:
    """Put `field` in the order of the labels of `onto`, all of which it must have."""
    for dim in dims or field.dims:
        if dim not in field.dims or dim not in onto.dims or dim in (MEMBER, START, LEAD):
            continue
        own, wanted = field.labels(dim), onto.labels(dim)
        if own is wanted or np.array_equal(own, wanted):
            continue
        near = NEAR if dim in HORIZONTAL else 1e-12
        index = positions(_comparable(dim, own), _comparable(dim, wanted), near)
        if (index < 0).any():
            advice = "; give it an `interpolation`" if dim in HORIZONTAL else ""
            raise ProbworksError(
                f"{what} has no {dim} {listed(wanted[index < 0])}: it has {listed(own)}{advice}"
            )
        field = field.take(dim, index).labelled(**{dim: wanted})
    return field


def same_points(forecast: Field, truth: Field) -> tuple[Field, Field]:
    """Give both the truth's grid, and the forecast's labels in every other dimension."""
    lone = set(truth.dims) - {MEMBER, *forecast.dims}
    if lone := lone | ({*HORIZONTAL, "level"} & set(forecast.dims) - set(truth.dims)):
        raise ProbworksError(
            f"only one side has the dimension {', '.join(sorted(lone))}: the forecast has "
            f"{', '.join(forecast.dims)} and the truth {', '.join(truth.dims)}; use `rename`, "
            "`select` or `interpolation`"
        )
    matched = conform(forecast, truth, "the forecast", HORIZONTAL)
    if matched.values.size < forecast.values.size:
        raise ProbworksError(
            "the truth covers only part of the forecast's grid; give the forecast the "
            "`interpolation` to_truth to score that part"
        )
    truth = conform(truth, matched, "the truth")
    for name in {*HORIZONTAL, "level"} & matched.coords.keys() & truth.coords.keys():
        ours, theirs = matched.coords[name], truth.coords[name]
        if name not in truth.dims and ours is not theirs and ours.dims == theirs.dims:
            a, b = (_comparable(name, coord.values) for coord in (ours, theirs))
            if a.shape != b.shape or not np.allclose(a, b, rtol=0, atol=NEAR, equal_nan=True):
                raise ProbworksError(f"the forecast and the truth differ in their {name}")
    return matched, truth


def pick(field: Field, indexers: Mapping[str, Field]) -> Field:
    """Index several dimensions point by point. The indexers' dimensions come first."""
    sizes = joint_sizes(indexers.values())
    rest = [dim for dim in field.dims if dim not in indexers]
    index = tuple(indexer.laid_out(tuple(sizes)) for indexer in indexers.values())
    coords = {name: c for name, c in field.coords.items() if set(c.dims) <= set(rest)}
    values = field.laid_out([*indexers, *rest])
    if values.flags.c_contiguous and values.size:  # `take` copies whole rows, and is much faster
        flat = np.ravel_multi_index(index, values.shape[: len(index)])
        values = values.reshape(-1, *values.shape[len(index) :]).take(flat, 0)
    else:
        values = values[index]
    return Field(values, [*sizes, *rest], coords | joint_coords(list(indexers.values())))


def circles_the_globe(longitudes: Array) -> bool:
    """Say whether no gap between these longitudes, round the circle, stands out."""
    ordered = np.unique(np.asarray(longitudes, float) % 360)
    steps = np.sort(np.diff(ordered, append=ordered[0] + 360))
    return bool(steps.size > 2 and steps[-1] < 1.5 * steps[-2])


def describe(field: Field) -> str:
    """Name a grid in words that are equal for equal grids."""
    if not set(HORIZONTAL) <= set(field.dims):
        return "stations" if "index" in field.dims else "unstructured"
    latitudes, longitudes = field.labels(LATITUDE), field.labels(LONGITUDE)
    text = (
        f"{longitudes.size}x{latitudes.size}, latitude {latitudes.min():g} to {latitudes.max():g}"
    )
    if circles_the_globe(longitudes):
        return text
    return f"{text}, longitude {longitudes.min() % 360:g} to {longitudes.max() % 360:g}"
