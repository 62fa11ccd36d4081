"""Both sides of a comparison, small enough to store with a score and draw later."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .differences import Array, Place, cell_errors

MAX_PIXELS = {1: 1000, 2: 160}
"""Along each axis, by the number of axes."""


def _listed(values: Array) -> list[float | None]:
    return [float(f"{value:.6g}") if np.isfinite(value) else None for value in values.tolist()]


def thumbnail(
    name: str, at: Place, places: Mapping[str, Array], reference: Array, current: Array
) -> dict[str, Any]:
    """Put cells, given by their place on one or two axes, on a grid.

    Of the cells that share a pixel the worst is kept, so that no difference is averaged away.
    """
    pixels, axes, count = np.zeros(len(reference), np.int64), [], 1
    for axis, values in places.items():
        distinct, ranks = np.unique(values, return_inverse=True)
        size = min(len(distinct), MAX_PIXELS[len(places)])
        pixels = pixels * size + ranks * size // len(distinct)
        count *= size
        ends = _listed(distinct[[0, -1]].astype(float))
        axes.append({"name": axis, "size": size, "first": ends[0], "last": ends[1]})
    errors, absent, lopsided = cell_errors(reference, current)
    if absent is not None and lopsided is not None:
        errors = np.where(lopsided, np.inf, np.where(absent, -1, errors))
    grid = np.full((2, count), np.nan)
    worst = np.full(grid.shape[1], -np.inf)
    np.maximum.at(worst, pixels, errors)
    kept = np.flatnonzero(errors == worst[pixels])
    grid[:, pixels[kept]] = reference[kept], current[kept]
    with np.errstate(invalid="ignore", over="ignore"):
        sides = {"reference": grid[0], "current": grid[1], "difference": grid[1] - grid[0]}
    return {"name": name, "at": at, "axes": axes} | {k: _listed(v) for k, v in sides.items()}
