"""Cutting cubes out of an archive while little more than a batch is in memory."""

import os
from collections import deque
from itertools import product
from typing import IO

import numpy as np

from ..fields.blocks import in_threads
from .archive import Archive
from .options import TokenField
from .pieces import Indices, Values
from .sampling import Place


def cut_cube(archive: Archive, field: TokenField, place: Place, out: Values) -> None:
    """Read one cube by itself into `out`: (level, time, latitude, longitude)."""
    rows, down = archive.stored_rows(place.rows)
    parts = [
        archive.read(field.name, place.steps, rows=rows, columns=columns)[..., ::down, ::across]
        for columns, across in archive.stored_columns(place.columns)
    ]
    np.concatenate(parts, axis=-1, out=out)


class TileCutter:
    """Cuts the tiles of a field, in their order, from one band of latitudes at a time.

    Where the stored chunks are taller than a tile, each band would unpack them again. They are
    then unpacked once for each date, into a scratch file.
    """

    def __init__(self, archive: Archive, field: TokenField, scratch: IO[bytes]) -> None:
        self._archive, self._field, self._scratch = archive, field, scratch.fileno()
        self._piece = archive.pieces[field.name][0]
        self._planes = len(field.levels), field.cube[0]
        self._band = np.empty((*self._planes, field.cube[1], archive.stored_shape[1]), np.float32)
        self._date = self._row = -1

    def __call__(self, place: Place, out: Values) -> None:
        rows, down = self._archive.stored_rows(place.rows)
        if (place.steps[-1], rows.start) != (self._date, self._row):
            self._load(place.steps, rows)
            self._date, self._row = place.steps[-1], rows.start
        parts = [
            self._band[..., columns][..., ::down, ::across]
            for columns, across in self._archive.stored_columns(place.columns)
        ]
        np.concatenate(parts, axis=-1, out=out)

    def _load(self, steps: Indices, rows: slice) -> None:
        name, deep = self._field.name, self._piece.chunk("level")
        if self._piece.chunk("latitude") <= self._field.cube[1]:
            # A read may map the file, and would keep far more than its rows in memory.
            for top in range(0, self._planes[0], deep):
                levels = slice(top, top + deep)
                self._band[levels] = self._archive.read(name, steps, levels=levels, rows=rows)
            return
        if steps[-1] != self._date:
            self._stage(steps)
        for level, step in np.ndindex(self._planes):
            offset = self._offset(level, step, rows.start)
            os.preadv(self._scratch, [self._band[level, step].data], offset)

    def _offset(self, level: int, step: int, row: int = 0) -> int:
        rows, columns = self._archive.stored_shape
        return ((level * self._planes[1] + step) * rows + row) * columns * 4

    def _stage(self, steps: Indices) -> None:
        deep, long = self._piece.chunk("level"), self._piece.chunk("time")
        starts = np.flatnonzero(np.diff(steps // long, prepend=-1)).tolist()
        times = map(slice, starts, [*starts[1:], len(steps)])

        def copy(block: tuple[slice, int]) -> None:
            during, top = block
            values = self._archive.read(
                self._field.name, steps[during], levels=slice(top, top + deep)
            )
            for level, step in np.ndindex(values.shape[:2]):
                plane = np.ascontiguousarray(values[level, step])
                offset = self._offset(top + level, during.start + step)
                if os.pwrite(self._scratch, plane.data, offset) < plane.nbytes:
                    raise OSError("No space is left for a scratch file in the results folder.")

        blocks = product(times, range(0, self._planes[0], deep))
        deque(in_threads(copy, blocks, weight=lambda _: self._offset(0, 2 * deep * long)), 0)
