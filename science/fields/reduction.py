"""Mean, max and min over the horizontal axes, in one pass and with probtest's last digits.

The order of summation is part of the stats format. It is that of NumPy 2.2: neighbouring cells are
summed pairwise in pieces of 8192, and the pieces are added one after the other.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product, takewhile
from math import prod

import numpy as np

from ..ensemble.tables import STATISTICS, Floats
from .blocks import BLOCK, cuts, footprint
from .dimensions import Field
from .projections import PROJECTIONS, signed_sums
from .variable import Array, Box, Coding

COLUMNS = (*STATISTICS, "cells", *PROJECTIONS)
"""What is found for each level and step. `cells` counts those that are not missing."""

_PIECE = 8192
_ROWS_SHARING_SIGNS = 12


def _neighbours(field: Field) -> int:
    """Count the horizontal cells that follow each other in storage."""
    stored = [n for n, size in enumerate(field.variable.shape) if size > 1]
    return field.size(list(takewhile(field.horizontal.__contains__, reversed(stored))))


def _in_multiples(blocks: Iterable[Array], unit: int) -> Iterator[Array]:
    """Cut consecutive blocks[row, cell] anew, so that all but the last hold whole units."""
    rest = None
    for block in blocks:
        if rest is not None:
            lacking = unit - rest.shape[1]
            rest, block = np.hstack([rest, block[:, :lacking]]), block[:, lacking:]
            if rest.shape[1] < unit:
                continue
            yield rest
        whole = block.shape[1] // unit * unit
        step = max(1, BLOCK // len(block) // unit) * unit
        for start in range(0, whole, step):
            yield block[:, start : min(start + step, whole)]
        rest = block[:, whole:].copy() if whole < block.shape[1] else None
        del block
    if rest is not None:
        yield rest


def _piece_sums(runs: Array, dtype: np.dtype[np.floating]) -> Array:
    """Sum runs[row, run, cell] in pieces; gives [row, piece]."""
    rows, count, length = runs.shape
    whole = length // _PIECE * _PIECE
    parts = [runs[..., :whole].reshape(rows, count, -1, _PIECE), runs[..., None, whole:]]
    sums = [np.add.reduce(part, axis=-1, dtype=dtype) for part in parts if part.size]
    return np.concatenate(sums, axis=-1).reshape(rows, -1)


def _extend(extreme: Floats, found: Array, values: Array, choose: np.ufunc) -> None:
    """Take `found`, the extremes of the rows of `values`, into the running `extreme`."""
    before = extreme.copy()
    choose(extreme, found, out=extreme)
    zeros = np.flatnonzero(extreme == 0)
    if zeros.size and values.dtype.kind == "f":
        # Whether 0.0 or -0.0 wins depends on the type and the order, so both must be probtest's.
        bits = values.view(f"i{values.itemsize}")
        for row in zeros[bits.min(axis=1)[zeros] == np.iinfo(bits.dtype).min]:
            running = None if np.isinf(before[row]) else before[row]
            for start in range(0, values.shape[1], _PIECE):
                piece = values[row, start : start + _PIECE].astype(np.float64)
                running = choose.reduce(piece, initial=running)
            extreme[row] = running


def _may_be_missing(coding: Coding, low: Array, high: Array) -> bool:
    least, most = low.min(), high.max()
    return any(least != least or least <= marker <= most for marker in coding.markers)


def _accumulate(found: Floats, stored: Array, coding: Coding) -> Array:
    """Add stored[row, cell] to the extremes and counts. Gives the values, 0 where missing."""
    low, high = stored.min(axis=1), stored.max(axis=1)
    missing = coding.missing(stored) if _may_be_missing(coding, low, high) else None
    values, extremes = stored, (np.maximum, np.minimum)
    if coding.packed or (missing is not None and stored.dtype.kind != "f"):
        values = coding.unpack(stored)
    found[:, 3] += stored.shape[1]
    if missing is not None:
        # A cell with all bits set is NaN. Setting and clearing them is far faster than `where`.
        ones = np.negative(missing.view(np.int8)).astype(f"i{values.itemsize}")
        found[:, 3] += ones.sum(axis=1, dtype=np.promote_types(ones.dtype, np.int32))
        values = (values.view(ones.dtype) | ones).view(values.dtype)
        extremes = (np.fmax, np.fmin)
    spoilt = np.isnan(found[:, 1])
    if all(marker == marker for marker in coding.markers):
        spoilt |= np.isnan(low)
    for column, choose, known in zip((1, 2), extremes, (high, low), strict=True):
        here = known if values is stored else choose.reduce(values, axis=1)
        _extend(found[:, column], here, values, choose)
    found[spoilt, 1:3] = np.nan
    if missing is not None:
        np.bitwise_xor(values.view(ones.dtype), ones, out=values.view(ones.dtype))
    return values


@dataclass(frozen=True)
class Job:
    """Some levels and steps of a field, and the boxes that cover their cells in order."""

    field: Field
    boxes: list[Box]
    found: Floats
    """Takes the result. Its axes are the variable's, less the horizontal ones, and COLUMNS."""
    sum_type: np.dtype[np.floating]

    @property
    def weight(self) -> int:
        return footprint(self.field.variable, self.boxes[0])

    def _blocks(self) -> Iterator[Array]:
        horizontal, rows = self.field.horizontal, prod(self.found.shape[:-1])
        last = range(-len(horizontal), 0)
        for box in self.boxes:
            block = np.moveaxis(self.field.variable.read(box), horizontal, last).reshape(rows, -1)
            yield block if block.strides[1] == block.itemsize else np.ascontiguousarray(block)
            del block

    def run(self) -> None:
        cells, neighbours = self.field.size(self.field.horizontal), _neighbours(self.field)
        found = np.zeros((prod(self.found.shape[:-1]), self.found.shape[-1]))
        found[:, 1:3] = -np.inf, np.inf
        unit = cells if len(self.boxes) == 1 and len(found) * cells <= BLOCK else _PIECE
        start = 0
        with np.errstate(all="ignore"):
            for block in _in_multiples(self._blocks(), unit if neighbours == cells else neighbours):
                width = block.shape[1]
                run, step = min(neighbours, width), max(1, BLOCK // width)
                for row in range(0, len(block), step):
                    self._add(found[row : row + step], block[row : row + step], start, run)
                start += width
                del block
            found[:, 0] = (found[:, 0] / found[:, 3]).astype(self.sum_type)
            found[:, 4:] /= np.sqrt(found[:, 3:4])
        found[found[:, 3] == 0, 1:3] = np.nan
        self.found[...] = found.reshape(self.found.shape)

    def _add(self, found: Floats, stored: Array, start: int, run: int) -> None:
        values = _accumulate(found, stored, self.field.coding)
        sums = _piece_sums(values.reshape(len(values), -1, run), self.sum_type)
        sums[:, 0] += found[:, 0].astype(self.sum_type)
        found[:, 0] = np.add.accumulate(sums, axis=1)[:, -1]
        if found.shape[1] == len(COLUMNS):
            found[:, 4:] += signed_sums(values, start, self.field.size(self.field.horizontal))


def plan(field: Field, *, projections: bool, as_probtest: bool) -> tuple[Floats, list[Job]]:
    """Give the array [level, step, column] and the jobs that will fill it, in any order."""
    variable, horizontal = field.variable, field.horizontal
    kept = [n for n in range(len(variable.shape)) if n not in horizontal]
    least = [size if n in horizontal else 1 for n, size in enumerate(variable.shape)]
    if horizontal:
        least[horizontal[0]] = -(-_PIECE // field.size(horizontal[1:]))
    if projections and kept:
        least[kept[-1]] = _ROWS_SHARING_SIGNS
    slices = cuts([variable], least=least)
    for n in horizontal[1:]:
        slices[n] = [slice(0, variable.shape[n])]
    # Masking turns short integers into float32 in xarray, and probtest sums them as such.
    short = variable.dtype.kind in "iu" and variable.dtype.itemsize <= 2
    narrow = as_probtest and short and field.coding.markers and not field.coding.packed
    sum_type = np.dtype(np.float32 if narrow else np.float64)
    order = field.levels + field.time
    columns = len(COLUMNS) - (0 if projections else len(PROJECTIONS))
    found = np.full((*(variable.shape[n] for n in order), columns), np.nan)
    as_stored = found.transpose(*(order.index(n) for n in kept), -1)
    jobs = []
    for rows in product(*(slices[n] for n in kept)):
        fixed = dict(zip(kept, rows, strict=True))
        boxes = product(*([fixed[n]] if n in fixed else parts for n, parts in enumerate(slices)))
        jobs.append(Job(field, list(boxes), as_stored[rows], sum_type))
    return found.reshape(field.size(field.levels), field.size(field.time), columns), jobs
