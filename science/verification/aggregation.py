"""From a statistic at each point to the sums that add: weighted values, weights and counts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from ..errors import ProbworksError
from . import kernels
from .field import (
    LATITUDE,
    LEAD,
    LONGITUDE,
    REPORT,
    START,
    Array,
    Field,
    Product,
    apply,
    gaps,
    joint_coords,
    joint_sizes,
    stack,
)
from .metric import MASK, Missing, Pair, Parts
from .weights import Factor, area

PART, WEIGHTS, COUNT = "part", "sum_weights", "count"
"""Sums lie along PART: those of the statistic's parts, then WEIGHTS and COUNT."""

_CLASS = " class"


@dataclass(frozen=True)
class Aggregation:
    """How points are averaged."""

    reduce: Sequence[str] | None = None
    """The dimensions to average over. None: start times, and the grid or the stations."""
    weights: Sequence[Factor] = field(default_factory=lambda: [area()])
    bins: Sequence[Factor] = ()
    missing: Missing = "propagate"
    """A NaN makes its bins NaN; or gaps in the truth are masked; or every gap is skipped."""

    def __post_init__(self) -> None:
        if self.missing not in ("propagate", "mask", "skip"):
            raise ProbworksError(f"missing is propagate, mask or skip, not {self.missing!r}.")

    @property
    def dims(self) -> tuple[str, ...]:
        return (START, LATITUDE, LONGITUDE, REPORT) if self.reduce is None else tuple(self.reduce)


class _Same:
    """Compares a field by identity, so that it can key a cache."""

    def __init__(self, field: Field) -> None:
        self.field = field

    def __hash__(self) -> int:
        return id(self.field)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.field is self.field


class _Plan:
    """The points of a field, cut into runs that belong to the same bins.

    A field is then read once, however many bins there are.
    """

    def __init__(self, sizes: dict[str, int], weights: list[Field], bins: list[Field]) -> None:
        points = math.prod(sizes.values())
        self.weights = np.ones(points)
        for factor in weights:
            self.weights *= factor.spread_over(sizes).ravel()
        added = [{d: n for d, n in b.sizes.items() if d not in sizes} for b in bins]
        tables = [
            b.spread_over(new | sizes).reshape(math.prod(new.values()), points)
            for b, new in zip(bins, added, strict=True)
        ]
        table = np.concatenate([np.ones((1, points), bool), *tables], dtype=bool, casting="unsafe")
        starts = np.flatnonzero(np.r_[points > 0, (table[:, 1:] != table[:, :-1]).any(0)])
        packed = np.ascontiguousarray(np.packbits(table[:, starts], axis=0).T)
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, firsts, self.classes = np.unique(keys, return_index=True, return_inverse=True)
        self.edges, self.size = np.r_[starts, points], firsts.size
        self.bins = [
            Field(
                rows[:, starts[firsts]].reshape(*new.values(), self.size), [*new, _CLASS], b.coords
            )
            for b, new, rows in zip(bins, added, tables, strict=True)
        ]
        self.ones = np.ones(points)
        self.whole = self.totals(np.ones((1, points), np.uint8))

    def sums(self, operands: list[Array], keep: Array | None, weights: Array) -> Array:
        """[row, class] of one array of [row, point], or of the four of a `Product`."""
        out = np.zeros((len(operands[0]), self.size))
        flags = np.empty(0, np.uint8) if keep is None else keep
        (kernels.sum_runs if len(operands) == 1 else kernels.sum_product_runs)(
            *operands, flags, keep is not None, weights, self.edges, self.classes, out,
            len(out), len(self.classes), self.size,
        )  # fmt: skip
        return out

    def totals(self, keep: Array) -> list[Array]:
        """The weights and the counts of the points kept."""
        if len(keep) == 1 and keep.all():
            lengths, by_run = np.diff(self.edges), np.add.reduceat(self.weights, self.edges[:-1])
            return [np.bincount(self.classes, x, self.size)[None] for x in (by_run, lengths)]
        if len(keep) > 1 and (keep[1:] == keep[0]).all():  # such as land, or what lies underground
            keep = keep[:1]
        return [self.sums([keep], None, weights) for weights in (self.weights, self.ones)]


@lru_cache(maxsize=4)
def _plan(
    sizes: tuple[tuple[str, int], ...], weights: tuple[_Same, ...], bins: tuple[_Same, ...]
) -> _Plan:
    return _Plan(dict(sizes), [w.field for w in weights], [b.field for b in bins])


def _contract(sums: Field, factors: list[Field], dims: set[str]) -> Field:
    """Sum over `dims` with these factors. A NaN or infinity reaches only the bins that hold it."""
    if not factors:
        return sums.reduce(np.sum, *(dim for dim in sums.dims if dim in dims))
    factor = reduce(lambda a, b: apply(np.multiply, a, b), factors)
    names = list(dict.fromkeys(sums.dims + factor.dims))
    kept = [dim for dim in names if dim not in dims]
    left, right, result = ([names.index(d) for d in ds] for ds in (sums.dims, factor.dims, kept))

    def total(values: Array) -> Array:
        large = values.size * factor.values.size > 1 << 22
        made = np.einsum(values, left, factor.values.astype(float), right, result, optimize=large)
        return np.asarray(made)

    finite = np.isfinite(sums.values)
    if finite.all():
        values = total(sums.values)
    else:
        values = total(np.where(finite, sums.values, 0))
        values[total(~finite * 1.0) != 0] = np.nan
    return Field(values, kept, joint_coords([factor, sums]))


def _observed(pair: Pair) -> Field | None:
    missing = gaps(pair.truth)
    return None if missing is None else ~missing


def counted(pair: Pair, parts: Parts, dims: Sequence[str]) -> Field | None:
    """The points that count for every part, or None for all."""
    conditions = [parts[MASK]] if MASK in parts else []
    statistics = [part for name, part in parts.items() if name != MASK]
    if pair.missing != "propagate" and (observed := pair.shared(_observed)) is not None:
        if absorbed := [dim for dim in observed.dims if dim not in dims]:
            # The statistic has already summed over these, and may have coped with the gaps.
            observed = observed.reduce(np.all, *absorbed) | ~apply(np.isnan, statistics[0])
        conditions.append(observed)
    if pair.missing == "skip":
        inputs = (x for s in statistics for x in (s.operands if isinstance(s, Product) else [s]))
        found = map(gaps, {id(x): x for x in inputs}.values())
        conditions += [~missing for missing in found if missing is not None]
    return reduce(lambda a, b: apply(np.logical_and, a, b), conditions) if conditions else None


def _rows(field: Field, sizes: dict[str, int], points: int, dtype: type) -> Array:
    values = field.spread_over(sizes)
    rows: Array = np.ascontiguousarray(values, dtype).reshape(-1, points)
    return rows.view(np.uint8) if dtype is bool else rows


def _flags(pair: Pair, keep: _Same, sizes: tuple[tuple[str, int], ...], plan: _Plan) -> list[Array]:
    flags = _rows(keep.field, dict(sizes), plan.weights.size, bool)
    return [flags, *plan.totals(flags)]


def aggregate(
    pair: Pair, parts: Parts, aggregation: Aggregation, dims: Sequence[str]
) -> Field | None:
    """Sum a statistic over those of `dims` that it has. Gives None if there is no point."""
    statistics = {name: part for name, part in parts.items() if name != MASK}
    sizes = joint_sizes(statistics.values())
    if not all(sizes.values()):
        return None
    first = next(iter(statistics.values()))
    sides = {"forecast": pair.forecast, "truth": pair.truth}
    coords = {name: Field(side.values, side.dims) for name, side in sides.items()}
    coords |= joint_coords([*statistics.values(), pair.truth])
    if all(factor.reads is not None for factor in (*aggregation.weights, *aggregation.bins)):
        first = Field(np.nan)  # none looks at the values
    points = Field(first.spread_over(sizes), sizes, coords)
    weights = [factor(points) for factor in aggregation.weights]
    bins = [factor(points) for factor in aggregation.bins]
    for name, size in (item for factor in weights + bins for item in factor.sizes.items()):
        if sizes.get(name, size) != size:
            raise ProbworksError(f"weights or bins have {size} values of {name}, not {sizes[name]}")
    added = [dim for factor in bins for dim in factor.dims if dim not in sizes]
    if len(added) != len(set(added)):
        raise ProbworksError(f"two bins add the same dimension: {', '.join(added)}")

    # The kernel sums over space. Factors that also vary in another way are applied afterwards.
    inner = {dim for dim in dims if dim in sizes and dim not in (START, LEAD)}
    spans = [set(w.dims) for w in weights] + [set(b.dims) & sizes.keys() for b in bins]
    while mixed := [span for span in spans if span & inner and not span <= inner]:
        inner -= mixed[0]
    within = [span <= inner for span in spans]
    early = [_Same(f) if ok else None for f, ok in zip(weights + bins, within, strict=True)]
    late = [f for f, ok in zip(weights + bins, within, strict=True) if not ok]
    outer = {dim: size for dim, size in sizes.items() if dim not in inner}
    space = {dim: size for dim, size in sizes.items() if dim in inner}
    plan = _plan(
        tuple(space.items()),
        tuple(filter(None, early[: len(weights)])),
        tuple(filter(None, early[len(weights) :])),
    )
    flags, totals = None, plan.whole
    if (keep := counted(pair, parts, list(sizes))) is not None:
        flags, *totals = pair.shared(_flags, _Same(keep), tuple((outer | space).items()), plan)
    by_class = np.empty((len(statistics) + 2, math.prod(outer.values()), plan.size))
    by_class[-2], by_class[-1] = totals
    for row, part in zip(by_class, statistics.values(), strict=False):
        operands = part.operands if isinstance(part, Product) else [part]
        dtype: Any = np.result_type(*(x.values for x in operands))
        dtype = bool if dtype.kind == "b" and len(operands) == 1 else np.result_type(dtype, "f4")
        laid = {
            x: _rows(x.field, outer | space, plan.weights.size, dtype)
            for x in {*map(_Same, operands)}
        }
        row[:] = plan.sums([laid[_Same(x)] for x in operands], flags, plan.weights)

    shape = (len(by_class), *outer.values(), plan.size)
    sums = Field(by_class.reshape(shape), [PART, *outer, _CLASS], points.coords)
    summed = {_CLASS, *(dim for dim in dims if dim in sizes)}
    result = _contract(sums, [*late, *plan.bins], summed)
    if any(factor is weight for factor in late for weight in weights):
        members = [f for f in late if any(f is b for b in bins)] + plan.bins
        count = _contract(sums.take(PART, -1), members, summed)
        rows = {i: result.take(PART, i) for i in range(len(by_class) - 1)}
        result = stack(PART, rows | {len(rows): count})
    order = [dim for dim in result.dims if dim not in added] + added
    coords = {dim: result.coord(dim) for dim in order}
    return Field(result.laid_out(order), order, coords).labelled(part=[*statistics, WEIGHTS, COUNT])


def means(sums: Field) -> dict[str, Field]:
    """The mean of each part. An empty bin gives NaN."""
    weights = sums.take(PART, -2)
    return {str(n): sums.take(PART, i) / weights for i, n in enumerate(sums.labels(PART)[:-2])}
