"""Reading chunks straight from a file. The libraries' read paths cost more than the arithmetic."""

import mmap
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np

from .variable import Array, Box, extents

_WORTH_MAPPING = 1 << 20
_UNBACKED_CELLS, _CELLS_PER_BYTE = 1 << 30, 10_000


def c_strides(shape: Sequence[int], itemsize: int) -> list[int]:
    return [itemsize * prod(shape[n + 1 :]) for n in range(len(shape))]


def require_plausible(name: str, shape: Sequence[int], file_size: int) -> None:
    """Cells that were never written take no room, so a damaged shape could be read for ever."""
    if (cells := prod(shape)) > max(_UNBACKED_CELLS, _CELLS_PER_BYTE * file_size):
        raise ValueError(f"{name} claims {cells:,} cells, but there are only {file_size:,} bytes")


@dataclass(frozen=True)
class Storage:
    """An open file. Each read maps its own window, so memory never grows with the file."""

    descriptor: int

    def window(self, start: int, length: int, *, dense: bool = True) -> bytes | memoryview:
        small = length < _WORTH_MAPPING and start < 1 << 62
        if small and len(data := os.pread(self.descriptor, length, start)) == length:
            return data
        # Touching a mapped page beyond the end would kill the process.
        if start + length > (size := os.fstat(self.descriptor).st_size):
            raise ValueError(f"it has {size:,} bytes, but holds data up to byte {start + length:,}")
        lead = start % mmap.ALLOCATIONGRANULARITY
        flags = mmap.MAP_SHARED | (mmap.MAP_POPULATE if dense else 0)
        pages = mmap.mmap(
            self.descriptor, lead + length, flags, mmap.PROT_READ, offset=start - lead
        )
        return memoryview(pages)[lead:]

    def view(self, start: int, dtype: np.dtype[Any], strides: Sequence[int], box: Box) -> Array:
        """Give a box of the array that begins at byte `start`."""
        shape = extents(box)
        start += sum(part.start * stride for part, stride in zip(box, strides, strict=True))
        span = dtype.itemsize + sum((n - 1) * s for n, s in zip(shape, strides, strict=True))
        window = self.window(start, span, dense=span <= 2 * prod(shape) * dtype.itemsize)
        return np.ndarray(shape, dtype, window, strides=strides)


def _overlaps(part: slice, size: int) -> Iterator[tuple[int, slice, slice]]:
    """For each chunk on an axis: its origin, and the cells shared, counted in it and in `part`."""
    for origin in range(part.start // size * size, part.stop, size):
        start, stop = max(part.start, origin), min(part.stop, origin + size)
        in_part = slice(start - part.start, stop - part.start)
        yield origin, slice(start - origin, stop - origin), in_part


def assemble(
    chunk: Callable[[tuple[int, ...], Box], Array],
    chunks: Sequence[int],
    dtype: np.dtype[Any],
    box: Box,
    whole: Callable[[tuple[int, ...], Array], None] | None = None,
) -> Array:
    """Put a box together from `chunk(origin, part)`, which gives a part of one chunk.

    `whole(origin, place)` saves a copy: it writes a whole chunk into a contiguous array.
    """
    overlaps = [list(_overlaps(part, size)) for part, size in zip(box, chunks, strict=True)]
    single = all(len(axis) == 1 for axis in overlaps)
    values = np.empty(0 if single else extents(box), dtype)
    for overlap in product(*overlaps):
        origin, within, where = zip(*overlap, strict=True) if overlap else ((), (), ())
        if single:
            return chunk(origin, within)
        place = values[where]
        if whole and place.shape == chunks and place.flags.c_contiguous:
            whole(origin, place)
        else:
            place[...] = chunk(origin, within)
    return values
