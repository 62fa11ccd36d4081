"""Rows of cells as they lie in memory or in a file, so that a kernel can read them in place."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .tiles import Storage, c_strides
from .variable import Array, Box, extents

Integers = NDArray[np.int64]

_PAGE = 21
"""Touching one byte of a mapped file may make 2**21 bytes resident."""
RESIDENT = 40 << 20
"""Bytes of a file that one thread keeps mapped at most."""


@dataclass(frozen=True)
class Runs:
    """The cells of a row from edges[run] on lie at byte offsets[row, run] of `memory`."""

    memory: NDArray[np.uint8]
    dtype: np.dtype[Any]
    offsets: Integers
    edges: Integers
    rows: slice
    cells: range
    """Which of all rows these are, and which of their cells are to be read."""

    @classmethod
    def of(cls, block: Array, rows: slice, start: int) -> "Runs":
        """Take block[row, cell], whose first cell is number `start`."""
        block = np.ascontiguousarray(block)
        offsets = np.arange(0, block.nbytes, block[0].nbytes)[:, None]
        cells = range(start, start + block.shape[1])
        edges = np.array([cells.start, cells.stop])
        return cls(block.view(np.uint8), block.dtype, offsets, edges, rows, cells)


def clipped(
    offsets: Integers, edges: Integers, cells: range, itemsize: int
) -> tuple[Integers, Integers]:
    """Give the offsets and edges of only these cells."""
    if len(cells) == edges[-1]:
        return offsets, edges
    first, last = edges.searchsorted([cells.start, cells.stop - 1], "right")
    around = edges[first - 1 : last + 1]
    within = around.clip(cells.start, cells.stop)
    return offsets[..., first - 1 : last] + (within - around)[:-1] * itemsize, within


@dataclass(frozen=True)
class Placement:
    """Where the cells of an uncompressed array lie in its file."""

    storage: Storage
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    starts: Integers
    """The first byte of each chunk, in C order."""

    def _split_axis(self, first: int) -> int:
        """Find the last axis from `first` on along which a row leaves its chunk."""
        split = (n for n in range(first, len(self.shape)) if self.chunks[n] != self.shape[n])
        return max(split, default=first)

    def has_runs_of(self, cells: int, first: int = 0) -> bool:
        """Whether rows over the axes from `first` on lie in one piece, or in runs this long."""
        return prod(self.chunks[self._split_axis(first) :]) >= min(cells, prod(self.shape[first:]))

    def locate(self, box: Box = ()) -> tuple[Integers, Integers]:
        """Give `offsets` in the file and `edges` for the rows that `box` picks on leading axes."""
        cells = prod(self.shape[len(box) :])
        if self.chunks == self.shape and not box:
            return self.starts[None], np.array([0, cells])
        axis = self._split_axis(len(box))
        picked = [np.arange(part.start, part.stop) for part in box]
        across = [np.arange(size) for size in self.shape[len(box) : axis]]
        grid = np.ix_(*picked, *across, np.arange(0, self.shape[axis], self.chunks[axis]))
        strides = c_strides(self.chunks, self.dtype.itemsize)
        chunk: Any = 0
        within: Any = 0
        for index, size, length, stride in zip(
            grid, self.shape, self.chunks, strides, strict=False
        ):
            chunk = chunk * -(-size // length) + index // length
            within = within + index % length * stride
        offsets = (self.starts[chunk] + within).reshape(prod(extents(box)), -1)
        firsts = sum(grid[n] * prod(self.shape[n + 1 :]) for n in range(len(box), axis + 1))
        return offsets, np.append(firsts, cells)

    def runs(self, box: Box, unit: int) -> Iterator[Runs]:
        """Map those rows a portion at a time, cutting them only at multiples of `unit`."""
        offsets, edges = self.locate(box)
        return self._portions(offsets, edges, 0, range(edges[-1]), unit)

    def _portions(
        self, offsets: Integers, edges: Integers, row: int, cells: range, unit: int
    ) -> Iterator[Runs]:
        """Halve the rows, and then the cells, until few enough pages are touched."""
        itemsize, rows = self.dtype.itemsize, len(offsets)
        starts, within = clipped(offsets, edges, cells, itemsize)
        ends = starts + (within[1:] - within[:-1]) * itemsize
        low, high = int(starts.min()), int(ends.max())
        touched = high - low
        if touched > RESIDENT:
            pages = len(np.unique(np.append(starts, ends) >> _PAGE))
            touched = max(pages << _PAGE, rows * len(cells) * itemsize)
        if touched <= RESIDENT or (rows == 1 and len(cells) <= unit):
            memory = np.frombuffer(self.storage.window(low, high - low, dense=False), np.uint8)
            yield Runs(memory, self.dtype, starts - low, within, slice(row, row + rows), cells)
        elif rows > 1:
            yield from self._portions(offsets[: rows // 2], edges, row, cells, unit)
            yield from self._portions(offsets[rows // 2 :], edges, row + rows // 2, cells, unit)
        else:
            half = max(1, len(cells) // unit // 2) * unit
            for part in (cells[:half], cells[half:]):
                yield from self._portions(offsets, edges, row, part, unit)
