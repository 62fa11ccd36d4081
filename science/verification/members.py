"""What the members of an ensemble say at each point: moments, distances and quantiles."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ..native import aligned
from . import kernels
from .field import MEMBER, Array, Field, apply, gaps, where


class Moments(NamedTuple):
    mean: Field
    variance: Field
    """With divisor M - 1."""
    size: Field | int


def _blocks(field: Field, dtype: np.dtype) -> tuple[Array, dict[str, int]]:
    """Lay the values out as [field, member, point], and give the other dimensions."""
    axis, rest = field.axis(MEMBER), {d: n for d, n in field.sizes.items() if d != MEMBER}
    values, shape = field.values, field.values.shape
    if math.prod(shape[axis + 1 :]) < kernels.TILE:
        values, axis = np.moveaxis(values, axis, 0), 0
        shape = values.shape
    blocks = (math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))
    return np.ascontiguousarray(values, dtype).reshape(blocks), rest


def _present(field: Field, skip_missing: bool) -> Field | None:
    """How many members each point has, if some are missing and are to be skipped."""
    missing = gaps(field) if skip_missing else None
    return None if missing is None else (~missing).reduce(np.sum, MEMBER)


def moments(field: Field, skip_missing: bool = False) -> Moments:
    if MEMBER not in field.dims:
        return Moments(field, Field(np.float32(0)), 1)
    if (size := _present(field, skip_missing)) is not None:
        centre = field.reduce(np.nansum, MEMBER, dtype=float) / size
        squares = apply(np.square, field - centre).reduce(np.nansum, MEMBER)
        return Moments(centre, where(size > 1, squares / (size - 1)), size)
    values, rest = _blocks(field, np.result_type(field.values, np.float32))
    mean, variance = (np.empty(tuple(rest.values())) for _ in range(2))
    kernels.member_moments(values, mean, variance, aligned(16 * kernels.TILE, float), *values.shape)
    members = values.shape[1]
    return Moments(Field(mean, rest, field.coords), Field(variance, rest, field.coords), members)


@cache
def _sorting_network(size: int) -> Array:
    """The comparisons of Batcher's merge exchange (Knuth, algorithm 5.2.2M)."""
    pairs: list[tuple[int, int]] = []
    top = p = 1 << max((size - 1).bit_length() - 1, 0)
    while p:
        q, r, d = top, 0, p
        while d:
            pairs += [(i, i + d) for i in range(size - d) if i & p == r]
            d, q, r = q - p, q // 2, p
        p //= 2
    return np.array(pairs, np.int64).reshape(-1, 2)


def distances(
    field: Field, truth: Field, *, fair: bool, skip_missing: bool = False
) -> tuple[Field, Field]:
    """The mean distance of the members from the truth, and from each other."""
    if (size := _present(field, skip_missing)) is not None:
        ordered = field.like(np.sort(field.values, field.axis(MEMBER)))  # NaN comes last
        rank = Field(np.arange(1, field.sizes[MEMBER] + 1), [MEMBER])
        total = ((2 * rank - size - 1) * ordered).reduce(np.nansum, MEMBER)
        skill = abs(field - truth).reduce(np.nansum, MEMBER, dtype=float) / size + 0 * truth
        return skill, where(size > fair, 2 * total / (size * (size - int(fair))))
    dtype = np.result_type(field.values, truth.values, np.float32)
    values, rest = _blocks(field, dtype)
    if not set(truth.dims) <= set(rest):
        between = distances(field, Field(np.float32(0)), fair=fair)[1]
        return abs(field - truth).reduce(np.mean, MEMBER), between
    members, observed = values.shape[1], np.ascontiguousarray(truth.spread_over(rest), dtype)
    error, spread = (np.empty(tuple(rest.values()), dtype) for _ in range(2))
    tile, network = aligned((members + 2) * kernels.TILE, dtype), _sorting_network(members)
    kernels.member_distances(
        values, observed, error, spread, tile, network, len(network), *values.shape
    )
    error /= members
    spread *= 2 / (members * (members - fair))
    spread[np.isnan(error)] = np.nan
    return Field(error, rest, field.coords), Field(spread, rest, field.coords)


def quantiles(field: Field, levels: Sequence[float], skip_missing: bool = False) -> list[Field]:
    """Quantiles interpolated linearly between the members."""
    rest = [dim for dim in field.dims if dim != MEMBER]
    ordered = np.moveaxis(field.values, field.axis(MEMBER), -1).copy()
    ordered.sort()  # NaN comes last
    size = _present(field, skip_missing)
    found = []
    for level in levels:
        if size is None:
            place = level * (ordered.shape[-1] - 1)
            low, high = ordered[..., math.floor(place)], ordered[..., math.ceil(place)]
            high = np.where(np.isnan(ordered[..., -1]), np.nan, high)
        else:
            place = level * np.maximum(size.values - 1, 0)
            low, high = (
                np.take_along_axis(ordered, side(place).astype(int)[..., None], -1)[..., 0]
                for side in (np.floor, np.ceil)
            )
        found.append(Field(low + (high.astype(float) - low) * (place % 1), rest, field.coords))
    return found
