"""The inner loops of `stats`. Only `native.exact_kernel` imports this file, to compile them.

The order of summation is part of the stats format. It is that of NumPy 2.2: neighbouring cells are
summed pairwise in pieces of 8192, and the pieces are added one after the other.
"""

# mypy: disable-error-code="untyped-decorator"

from typing import Any

import numpy as np
from numba import njit

from ..intrinsics import add_eight, bitcast, byteswapped, cast, integers_at, itemsize, on_stack

_SUM, _MAX, _MIN, _CELLS, _SIGNED, _NEGATIVE_ZERO, _COLUMNS = 0, 1, 2, 3, 4, 12, 13
_PIECE = 8192

_inlined = njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True)
_u = np.uint64  # unsigned indices let the loops vectorise


@_inlined
def _ordered(bits: Any, top: Any) -> Any:
    """Turn a float's bits into an integer that sorts as the float does, and back."""
    return cast(bits ^ top, bits) if bits < 0 else bits


@_inlined
def _take(
    bits: Any, count: int, swapped: int, markers: Any, nan_is_missing: int, work: Any, to: int,
    found: Any,
) -> None:  # fmt: skip
    """Copy cells to work[to:], 0 where missing, and take them into the extremes and the count.

    Floats are compared as integers, since only those comparisons vectorise and still see NaN,
    which lies beyond one of the infinities.
    """
    first, second, zero = markers[0], markers[1], cast(0, work)
    top = cast(_u(-1) >> _u(65 - 8 * itemsize(bits)), bits)
    lowest = _ordered(bitcast(cast(found[_MIN], work)), top)
    highest = _ordered(bitcast(cast(found[_MAX], work)), top)
    low, high, least, valid = lowest, highest, top, cast(0, bits)
    for i in range(_u(count)):
        cell = byteswapped(bits[i]) if swapped else bits[i]
        value, key = bitcast(cell), _ordered(cell, top)
        keep = (value != first) & (value != second) & ((value == value) | (nan_is_missing == 0))
        work[_u(to) + i] = value if keep else zero
        low, high = min(low, key if keep else lowest), max(high, key if keep else highest)
        least = min(least, cell)
        valid = cast(valid + keep, bits)
    found[_MIN], found[_MAX] = bitcast(_ordered(low, top)), bitcast(_ordered(high, top))
    found[_CELLS] += valid
    found[_NEGATIVE_ZERO] += least < -top


@_inlined
def _leaf(work: Any, start: int, count: int, like: Any) -> Any:
    """Sum up to 128 cells as NumPy does: in eight lanes, then the rest in sequence."""
    total, whole = cast(0, like), count // 8 * 8
    if whole:
        r = on_stack(like, 8)
        for lane in range(8):
            r[lane] = -0.0
        for i in range(start, start + whole, 8):
            add_eight(r, 0, work, i, 1.0)
        total = ((r[0] + r[1]) + (r[2] + r[3])) + ((r[4] + r[5]) + (r[6] + r[7]))
    for i in range(start + whole, start + count):
        total += cast(work[i], like)
    return total


@_inlined
def _pairwise(work: Any, start: int, count: int, left: Any) -> Any:
    """Halve until the parts are leaves. `left` keeps the sums that wait for their right half."""
    right, depth = on_stack(start, 8), 0
    while True:
        while count > 128:
            half = count // 16 * 8
            right[depth], count = count - half, half
            depth += 1
        total = _leaf(work, start, count, left)
        start += count
        while depth and not right[depth - 1]:
            depth -= 1
            total = left[depth] + total
        if not depth:
            return total
        left[depth - 1], count = total, right[depth - 1]
        right[depth - 1] = 0


@_inlined
def _project(work: Any, count: int, stream: Any, start: int, signs: Any, found: Any) -> None:
    """Add the signed sums. Their order is fixed, so every processor gives the same digits."""
    for first in range(0, count, 512):
        sums, last = on_stack(found, 32), min(first + 512, count)
        for n in range(32):
            sums[n] = 0.0
        whole = last // 4 * 4
        for i in range(first, whole, 4):
            for n in range(4):
                add_eight(sums, 8 * n, signs, 8 * stream[start + i + n], work[i + n])
        for i in range(whole, last):
            add_eight(sums, 0, signs, 8 * stream[start + i], work[i])
        for k in range(8):
            found[_SIGNED + k] += (sums[k] + sums[8 + k]) + (sums[16 + k] + sums[24 + k])


def reduce_rows(
    memory: Any, offsets: Any, edges: Any, rows: int, runs: int, swapped: int,
    first: int, last: int, neighbours: int, markers: Any, nan_is_missing: int,
    stream: Any, signs: Any, projections: int, work: Any, sums: Any, results: Any,
) -> None:  # fmt: skip
    """Take the cells `first` to `last` of each row into results[row, column].

    A row's cells from edges[run] on lie at byte offsets[row, run] of `memory`. A piece never
    reaches beyond `neighbours` cells. `work` has the cells' type and `sums` that of their sum.
    """
    for row in range(rows):
        found = on_stack(results, _COLUMNS)
        for n in range(_COLUMNS):
            found[n] = results[row * (_COLUMNS) + n]
        total, run, start = cast(found[_SUM], sums), 0, first
        while start < last:
            piece = min(_PIECE, neighbours - start % neighbours)
            stop = min(last, start + (_PIECE // piece * piece if piece == neighbours else piece))
            cell = start
            while cell < stop:
                while edges[run + 1] <= cell:
                    run += 1
                count = min(stop, edges[run + 1]) - cell
                bits = integers_at(memory, offsets[row * runs + run], cell - edges[run], work)
                _take(bits, count, swapped, markers, nan_is_missing, work, cell - start, found)
                cell += count
            to = 0
            while to < stop - start:
                total += _pairwise(work, to, min(piece, stop - start - to), sums)
                to += piece
            if projections:
                _project(work, stop - start, stream, start, signs, found)
            start = stop
        found[_SUM] = total
        for n in range(_COLUMNS):
            results[row * (_COLUMNS) + n] = found[n]


def unshuffle(planes: Any, cells: Any, count: int) -> None:
    """Undo HDF5's shuffle, which stores all first bytes, then all second ones, and so on."""
    for i in range(_u(count)):
        cell = _u(0)
        for n in range(_u(itemsize(cells))):
            cell |= _u(planes[n * _u(count) + i]) << _u(8) * n
        cells[i] = cell
