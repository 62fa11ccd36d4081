"""Bootstraps: redraw units, add their sums, and compute the score anew. Every draw is seeded."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ..errors import ProbworksError
from .aggregation import PART
from .field import Array, Field
from .grids import pick
from .inference import Method, Sample
from .times import in_unit

MAX_REPLICATES = 1_000_000
_CELL = "cell"
_VALUES = 1 << 21
"""Replicates times cells that are worked on together."""


def _summary(replicates: Array, alpha: float, null: float) -> list[Array]:
    """The standard error, percentile bounds and p-value of [cell, replicate], ignoring NaN."""
    ordered = np.sort(replicates)
    count = np.count_nonzero(~np.isnan(ordered), axis=1)
    last = np.maximum(count - 1, 0)

    def at(index: Array) -> Array:
        return np.take_along_axis(ordered, np.clip(index, 0, last).astype(int)[:, None], 1)[:, 0]

    def quantile(level: float) -> Array:
        low = at(np.floor(level * last))
        return np.asarray(low + (at(np.ceil(level * last)) - low) * (level * last % 1))

    filled = ordered if (count == ordered.shape[1]).all() else np.nan_to_num(ordered, nan=0)
    steps = ordered - (filled.sum(1) / count)[:, None]
    steps[np.isnan(ordered)] = 0
    error = np.sqrt(np.einsum("ij,ij->i", steps, steps) / np.where(count > 1, count - 1, np.nan))
    below, upto = (
        np.count_nonzero(side(ordered, null), axis=1) for side in (np.less, np.less_equal)
    )
    between = below - 1 + (null - at(below - 1)) / (at(below) - at(below - 1))
    share = np.where(below == 0, 0, np.where(below == count, last, between)) / last
    # Replicates that equal the null, as those of two equal models all do, speak for it.
    ties = np.minimum(np.minimum(upto - 1, last - below) / last, 0.5)
    p_value = 2 * np.where(upto > below, ties, np.minimum(share, 1 - share))
    return [
        error,
        quantile(alpha / 2),
        quantile(1 - alpha / 2),
        np.where(count > 1, p_value, np.nan),
    ]


def _resampled(sample: Sample, cells: Array, counts: Array) -> Array:
    """[cell, replicate] of the estimate's flat `cells`, when each unit is taken `counts` times."""
    estimate, unit = sample.estimate, sample.unit
    flat = set(sample.sums[0].dims) == {PART, unit, *estimate.dims} and estimate.dims
    sides = []
    for side in sample.sums:
        if flat:
            index = np.unravel_index(cells, estimate.values.shape)
            side = pick(
                side, {d: Field(i, [_CELL]) for d, i in zip(estimate.dims, index, strict=True)}
            )
        dims = [PART, *(dim for dim in side.dims if dim not in (PART, unit)), unit]
        values = side.laid_out(dims)[:-1]  # the counts are not needed
        sums = np.empty((len(values) + 1, *values.shape[1:-1], counts.shape[1]))
        rows = np.ascontiguousarray(values).reshape(-1, len(counts))
        np.matmul(rows, counts, out=sums[:-1].reshape(len(rows), -1))
        sides.append(
            Field(sums, dims, {k: c for k, c in side.coords.items() if unit not in c.dims})
        )
    found = sample.of(sides)
    if flat:
        return found.laid_out([_CELL, unit])
    return np.asarray(found.laid_out([*estimate.dims, unit]).reshape(-1, counts.shape[1])[cells])


def _bootstrap(
    sample: Sample, alpha: float, null: float, designs: Array, counts: Callable[[Any], Array]
) -> dict[str, Any]:
    """`counts(design)` gives [unit, replicate] for the cells that have this design."""
    found = np.full((4, designs.size), np.nan)
    for design in np.unique(designs):
        cells, drawn = np.flatnonzero(designs == design), counts(design)
        for some in np.array_split(cells, math.ceil(cells.size * drawn.shape[1] / _VALUES)):
            if some.size:
                found[:, some] = _summary(_resampled(sample, some, drawn), alpha, null)
    found[:, np.isnan(sample.estimate.values).ravel()] = np.nan
    return dict(zip(("standard_error", "lower", "upper", "p_value"), found, strict=True))


def _tally(picks: Array, size: int) -> Array:
    """How often each unit occurs in each column of picks."""
    replicates = picks.shape[1]
    flat = (picks * replicates + np.arange(replicates)).ravel()
    return np.bincount(flat, minlength=size * replicates).reshape(size, -1).astype(float)


def _require(replicates: int, seed: int) -> None:
    if not 2 <= replicates <= MAX_REPLICATES or seed < 0:
        raise ProbworksError(f"take 2 to {MAX_REPLICATES:,} replicates, and a seed from 0 up")


def _by_group(name: str, groups: Callable[[Array], Array], replicates: int, seed: int) -> Method:
    _require(replicates, seed)

    @lru_cache(maxsize=1)
    def draw(size: int) -> Array:
        return _tally(np.random.default_rng(seed).integers(size, size=(size, replicates)), size)

    def function(sample: Sample, alpha: float, null: float) -> dict[str, Any]:
        labels, group = np.unique(groups(sample.labels), return_inverse=True)
        if labels.size < 2 or group.size != sample.labels.size:
            raise ProbworksError(f"{name} needs a label for each start, and at least 2 clusters.")
        designs = np.zeros(sample.estimate.values.size)
        return _bootstrap(sample, alpha, null, designs, lambda _: draw(labels.size)[group])

    return Method(name, function)


def bootstrap_iid(*, replicates: int = 1000, seed: int = 0) -> Method:
    """Redraw single units, which must be independent."""
    return _by_group("bootstrap_iid", lambda labels: labels, replicates, seed)


def bootstrap_cluster(
    cluster: str | Sequence[int | str] = "date", *, replicates: int = 1000, seed: int = 0
) -> Method:
    """Redraw groups of units: by a calendar unit such as `date` or `year`, or by these labels."""

    def groups(labels: Array) -> Array:
        return in_unit(labels, cluster) if isinstance(cluster, str) else np.asarray(cluster)

    return _by_group("bootstrap_cluster", groups, replicates, seed)


def block_lengths(series: Array) -> Array:
    """The best mean block length for each column (Politis and White 2004; Patton et al. 2009)."""
    n, x = len(series), series - series.mean(0)
    run = max(5, int(math.log10(n)))
    most = math.ceil(math.sqrt(n)) + run
    lags = np.arange(most + 1)
    products = np.array([np.einsum("ij,ij->j", x[k:], x[: max(n - k, 0)]) for k in lags])
    tails, heads = (np.cumsum(side**2, 0)[np.maximum(n - lags - 2, 0)] for side in (x[::-1], x))
    correlations = np.abs(products) / np.sqrt(tails * heads * (lags < n - 1)[:, None])
    small = correlations < 2 * math.sqrt(math.log10(n) / n)
    quiet = np.lib.stride_tricks.sliding_window_view(small[:-1], run, axis=0).all(-1)
    width = np.where(quiet.any(0), np.minimum(2 * np.maximum(quiet.argmax(0), 1), most), most)
    tapered = 2 * np.clip(2 * (1 - lags[1:, None] / width), 0, 1) * products[1:]
    ratio = (tapered * lags[1:, None]).sum(0) / (products[0] + tapered.sum(0))
    return np.asarray(np.minimum(np.cbrt(ratio**2 * n), math.ceil(min(3 * math.sqrt(n), n / 3))))


def bootstrap_stationary(
    *, mean_block_length: float | None = None, replicates: int = 1000, seed: int = 0
) -> Method:
    """Redraw circular blocks of geometric length (Politis and Romano 1994).

    Unless it is given, the mean length is chosen for each value and rounded to 10^(j/30).
    """
    _require(replicates, seed)
    if mean_block_length is not None and mean_block_length < 1:
        raise ProbworksError("mean_block_length is at least 1")

    @lru_cache(maxsize=1)
    def chance(n: int) -> tuple[Array, Array]:
        random = np.random.default_rng(seed)
        return random.random((n, replicates), np.float32), random.integers(n, size=(n, replicates))

    @lru_cache(maxsize=48)
    def draw(n: int, length: float) -> Array:
        dice, picks = chance(n)
        picks = picks.copy()
        for step in range(1, n):
            np.copyto(picks[step], picks[step - 1] + 1, where=dice[step] >= 1 / length)
        return _tally(picks % n, n).astype(np.uint8)

    def function(sample: Sample, alpha: float, null: float) -> dict[str, Any]:
        n = sample.labels.size
        lengths = np.full(sample.estimate.values.size, mean_block_length or 1.0)
        if mean_block_length is None:
            best = np.fmax(block_lengths(sample.influence.reshape(n, -1)), 1)
            lengths = 10 ** (np.round(np.log10(best) * 30) / 30)
        found = _bootstrap(sample, alpha, null, lengths, lambda size: draw(n, size).astype(float))
        return found | {"block_length": lengths}

    return Method("bootstrap_stationary", function, 2 if mean_block_length else 8, True)
