"""Mean, max, min and projections over the horizontal axes, in one pass over the cells."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product, takewhile
from math import prod
from typing import Any

import numpy as np

from ..ensemble.tables import STATISTICS, Floats
from ..native import aligned, exact_kernel
from .blocks import BLOCK, c_order_boxes, cuts, footprint
from .dimensions import Field
from .projections import PROJECTIONS, SIGNS_OF_BYTE, sign_bytes
from .runs import RESIDENT, Placement, Runs
from .variable import UNWRITTEN, Array, Box, Coding, reading

COLUMNS = (*STATISTICS, "cells", *PROJECTIONS)
"""What is found for each level and step. `cells` counts those that are not missing."""

_PIECE = 8192
"""Cells that are summed pairwise. Rows are cut only between such pieces."""
_IN_PLACE = range(1 << 16, 24 << 20)
"""Bytes: less is cheaper to copy than to locate, and more makes several jobs."""
_SHORTEST_RUN = 32

_reduce_rows = exact_kernel(f"{__package__}.loops", "reduce_rows")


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
        step = max(1, BLOCK // unit) * unit
        for start in range(0, whole, step):
            yield block[:, start : min(start + step, whole)]
        rest = block[:, whole:].copy() if whole < block.shape[1] else None
        del block
    if rest is not None:
        yield rest


def _markers(coding: Coding) -> list[Any]:
    return [marker for marker in coding.markers if marker == marker]


def _is_plain(field: Field) -> bool:
    """Whether the kernel understands the stored numbers. It knows two markers."""
    floats = field.variable.dtype in (np.float32, np.float64)
    return floats and not field.coding.packed and len(_markers(field.coding)) <= 2


@dataclass(frozen=True)
class Job:
    """Some levels and steps of a field, and the boxes that cover their cells in order."""

    field: Field
    boxes: list[Box]
    found: Floats
    """Takes the result. Its axes are the variable's, less the horizontal ones, and COLUMNS."""
    sum_type: np.dtype[Any]
    placement: Placement | None
    """If the cells can be read where they lie. There is one box then, without horizontal axes."""

    @property
    def rows(self) -> int:
        return prod(self.found.shape[:-1])

    @property
    def weight(self) -> int:
        if self.placement:
            return min(RESIDENT, self.rows * self.field.cells * self.placement.dtype.itemsize)
        return footprint(self.field.variable, self.boxes[0])

    def _blocks(self, unit: int) -> Iterator[tuple[slice, int, Array]]:
        """Give rows, their first cell, and their stored values[row, cell]."""
        horizontal, start = self.field.horizontal, 0
        blocks = (
            np.moveaxis(self.field.variable.read(box), horizontal, range(-len(horizontal), 0))
            .reshape(self.rows, -1)
            for box in self.boxes
        )  # fmt: skip
        whole = len(self.boxes) == 1 and self.field.cells <= BLOCK
        for block in blocks if whole else _in_multiples(blocks, unit):
            step = max(1, BLOCK // block.shape[1])
            for row in range(0, self.rows, step):
                yield slice(row, row + step), start, block[row : row + step]
            start += block.shape[1]
            del block

    def _runs(self, unit: int) -> Iterator[Runs]:
        if self.placement:
            with reading(self.field.variable.path):
                yield from self.placement.runs(self.boxes[0], unit)
            return
        coding, plain = self.field.coding, _is_plain(self.field)
        for rows, start, stored in self._blocks(unit):
            values = stored if plain else coding.unpack(stored).astype(self.sum_type, copy=False)
            if not plain and (missing := coding.missing(stored)) is not None:
                np.putmask(values, missing, UNWRITTEN)
            yield Runs.of(values, rows, start)
            del stored, values

    def run(self) -> None:
        field, neighbours = self.field, _neighbours(self.field)
        markers = _markers(field.coding)
        nan_is_missing = len(markers) < len(field.coding.markers)
        if field.coding.markers and not _is_plain(field):
            markers = [UNWRITTEN]
        stream = sign_bytes(field.cells if self.found.shape[-1] == len(COLUMNS) else 0)
        found = np.zeros((self.rows, len(COLUMNS) + 1))  # the last says if there is a -0.0
        found[:, 1:3] = -np.inf, np.inf
        with np.errstate(all="ignore"):
            for runs in self._runs(_PIECE if neighbours == field.cells else neighbours):
                kind = runs.dtype.newbyteorder("=")
                _reduce_rows(
                    *(runs.memory, runs.offsets, runs.edges, *runs.offsets.shape),
                    *(not runs.dtype.isnative, runs.cells.start, runs.cells.stop, neighbours),
                    *(np.array([*markers, np.nan, np.nan], kind), nan_is_missing),
                    *(stream, SIGNS_OF_BYTE, len(stream)),
                    *(aligned(_PIECE, kind), np.empty(8, self.sum_type), found[runs.rows]),
                )
                del runs
            found[:, 0] = (found[:, 0] / found[:, 3]).astype(self.sum_type)
            found[:, 4:-1] /= np.sqrt(found[:, 3:4])
            found[~(found[:, 1] >= found[:, 2]), 1:3] = np.nan  # no cell, or a NaN among them
        if found[:, -1].any() and neighbours == field.cells and not nan_is_missing:
            doubtful = (found[:, -1] > 0) & (found[:, 3] == field.cells)
            self._sign_zeros(found[:, 1:3], (found[:, 1:3] == 0) & doubtful[:, None])
        self.found[...] = found[:, : self.found.shape[-1]].reshape(self.found.shape)

    def _sign_zeros(self, extremes: Floats, doubtful: Array) -> None:
        """Whether 0.0 or -0.0 is the extreme of both is up to NumPy's loops, as in probtest."""
        for rows, start, stored in self._blocks(_PIECE) if doubtful.any() else ():
            for row, side in np.argwhere(doubtful[rows]):
                values, choose = self.field.coding.unpack(stored[row]), (np.max, np.min)[side]
                running: Any = extremes[rows][row, side] if start else None
                for first in range(0, len(values), _PIECE):
                    running = choose(values[first : first + _PIECE], initial=running)
                extremes[rows][row, side] = running


def _placement(field: Field) -> Placement | None:
    variable, first = field.variable, len(field.variable.shape) - len(field.horizontal)
    large = prod(variable.shape) * variable.dtype.itemsize >= _IN_PLACE.start
    if not (large and field.horizontal[:1] == (first,) and _is_plain(field)):
        return None
    with reading(variable.path):
        placement = variable.locate()
    return placement if placement and placement.has_runs_of(_SHORTEST_RUN, first) else None


def _shares(field: Field, kept: list[int], *, in_place: bool) -> Iterator[tuple[Box, list[Box]]]:
    """Share the rows out: give a box on the `kept` axes, and the boxes to read for it."""
    variable, horizontal = field.variable, field.horizontal
    if in_place:
        count = _IN_PLACE.stop // (field.cells * variable.dtype.itemsize)
        yield from ((rows, [rows]) for rows in c_order_boxes(variable.shape[: len(kept)], count))
        return
    least = [size if n in horizontal else 1 for n, size in enumerate(variable.shape)]
    if horizontal:
        least[horizontal[0]] = -(-_PIECE // field.size(horizontal[1:]))
    slices = cuts([variable], least=least)
    for n in horizontal[1:]:
        slices[n] = [slice(0, variable.shape[n])]
    for rows in product(*(slices[n] for n in kept)):
        fixed = dict(zip(kept, rows, strict=True))
        boxes = product(*([fixed[n]] if n in fixed else parts for n, parts in enumerate(slices)))
        yield rows, list(boxes)


def plan(field: Field, *, projections: bool, as_probtest: bool) -> tuple[Floats, list[Job]]:
    """Give the array [level, step, column] and the jobs that will fill it, in any order."""
    variable = field.variable
    # Masking turns short integers into float32 in xarray, and probtest sums them as such.
    short = variable.dtype.kind in "iu" and variable.dtype.itemsize <= 2
    narrow = as_probtest and short and field.coding.markers and not field.coding.packed
    sum_type = np.dtype(np.float32 if narrow else np.float64)
    order = field.levels + field.time
    kept = sorted(order)
    columns = len(COLUMNS) - (0 if projections else len(PROJECTIONS))
    found = np.full((*(variable.shape[n] for n in order), columns), np.nan)
    as_stored = found.transpose(*map(order.index, kept), -1)
    placement = _placement(field)
    jobs = [
        Job(field, boxes, as_stored[rows], sum_type, placement)
        for rows, boxes in _shares(field, kept, in_place=bool(placement))
    ]
    return found.reshape(field.size(field.levels), field.size(field.time), columns), jobs
