"""The inner loops. Arrays are flat pointers here; unsigned indices let the loops vectorise."""

from typing import Any

import numpy as np

from ..native import kernel

TILE = 128
"""Points taken together, so that all members of a tile stay in the first-level cache."""

_u = np.uint64


@kernel
def sum_runs(
    values: Any, keep: Any, masked: int, weights: Any, edges: Any, classes: Any, out: Any,
    fields: int, runs: int, class_count: int,
) -> None:  # fmt: skip
    """Add weight times value to out[field, class], for runs of points that share a class."""
    points = edges[runs]
    for field in range(fields):
        for run in range(runs):
            first = _u(edges[run])
            start = _u(field * points) + first
            total = 0.0
            if masked:
                for i in range(_u(edges[run + 1]) - first):
                    term = weights[first + i] * values[start + i]
                    total += term if keep[start + i] else 0.0
            else:
                for i in range(_u(edges[run + 1]) - first):
                    total += weights[first + i] * values[start + i]
            out[field * class_count + classes[run]] += total


@kernel
def sum_product_runs(
    a: Any, b: Any, c: Any, d: Any, keep: Any, masked: int, weights: Any, edges: Any, classes: Any,
    out: Any, fields: int, runs: int, class_count: int,
) -> None:  # fmt: skip
    """As `sum_runs`, of (a - b)(c - d), which is never stored."""
    points = edges[runs]
    for field in range(fields):
        for run in range(runs):
            first = _u(edges[run])
            start = _u(field * points) + first
            total = 0.0
            if masked:
                for i in range(_u(edges[run + 1]) - first):
                    at = start + i
                    term = weights[first + i] * (a[at] - b[at]) * (c[at] - d[at])
                    total += term if keep[at] else 0.0
            else:
                for i in range(_u(edges[run + 1]) - first):
                    at = start + i
                    total += weights[first + i] * (a[at] - b[at]) * (c[at] - d[at])
            out[field * class_count + classes[run]] += total


@kernel
def member_moments(
    x: Any, mean: Any, variance: Any, work: Any, fields: int, members: int, points: int
) -> None:
    """Mean and unbiased variance of x[field, member, point], summed about the first member."""
    for field in range(fields):
        for first in range(0, points, 8 * TILE):
            width = _u(min(8 * TILE, points - first))
            base, squares = _u(field * members * points + first), _u(8 * TILE)
            for i in range(16 * TILE):
                work[i] = 0.0
            for member in range(1, members):
                row = base + _u(member * points)
                for i in range(width):
                    step = np.float64(x[row + i]) - x[base + i]
                    work[i] += step
                    work[squares + i] += step * step
            to = _u(field * points + first)
            for i in range(width):
                shift = work[i] / members
                mean[to + i] = x[base + i] + shift
                variance[to + i] = (work[squares + i] - shift * work[i]) / (members - 1)


@kernel
def member_distances(
    x: Any, truth: Any, error: Any, spread: Any, tile: Any, network: Any,
    comparisons: int, fields: int, members: int, points: int,
) -> None:  # fmt: skip
    """Σ|xᵢ - truth| and Σ|xᵢ - xⱼ| over i < j. The second comes from gaps between sorted members.

    A NaN member makes `error` NaN, and leaves `spread` undefined.
    """
    errors, spreads = _u(members * TILE), _u(members * TILE + TILE)
    for field in range(fields):
        for first in range(0, points, TILE):
            width, to = _u(min(TILE, points - first)), _u(field * points + first)
            for i in range(_u(2 * TILE)):
                tile[errors + i] = 0
            for member in range(members):
                row, own = _u((field * members + member) * points + first), _u(member * TILE)
                for i in range(width):
                    tile[own + i] = x[row + i]
                    tile[errors + i] += abs(x[row + i] - truth[to + i])
            for step in range(comparisons):
                low, high = _u(network[2 * step] * TILE), _u(network[2 * step + 1] * TILE)
                for i in range(
                    _u(TILE)
                ):  # a fixed length unrolls; what lies past `width` is unused
                    a, b = tile[low + i], tile[high + i]
                    tile[low + i] = a if a < b else b
                    tile[high + i] = b if a < b else a
            for member in range(1, members):
                below, above = _u(member * TILE - TILE), _u(member * TILE)
                pairs = np.float32(member * (members - member))
                for i in range(width):
                    tile[spreads + i] += pairs * (tile[above + i] - tile[below + i])
            for i in range(width):
                error[to + i] = tile[errors + i]
                spread[to + i] = tile[spreads + i]
