"""Sums of a field under eight fixed patterns of signs. They see values that change places.

The sign of cell i in pattern k is -1 where bit k of byte i of SHAKE-128("probworks") is set.
"""

import hashlib
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .variable import Array

PROJECTIONS = tuple(f"p{k}" for k in range(8))

_SIGNS_OF_BYTE = 1.0 - 2.0 * (np.arange(256)[:, None] >> np.arange(8) & 1)
# Products of this size stay in cache, and BLAS does not start threads of its own for them.
_CELLS, _ROWS = 512, 32
_STRETCH = 16 * _CELLS


def projections_path(stats_path: Path) -> Path:
    """X.csv has its projections in X.projections.csv."""
    return stats_path.with_name(f"{stats_path.name.removesuffix('.csv')}.projections.csv")


@lru_cache(maxsize=4)
def _stream(length: int) -> NDArray[np.uint8]:
    return np.frombuffer(hashlib.shake_128(b"probworks").digest(length), np.uint8)


@lru_cache(maxsize=64)
def _signs(length: int, start: int) -> NDArray[np.float64]:
    return _SIGNS_OF_BYTE.take(_stream(length)[start : start + _STRETCH], axis=0)


def signed_sums(values: Array, start: int, cells: int) -> NDArray[np.float64]:
    """Give [row, pattern] for `values[row, cell]`, which begin at cell `start` of `cells`."""
    sums = np.zeros((len(values), len(PROJECTIONS)))
    length = -(-cells // _STRETCH) * _STRETCH
    for first in range(0, values.shape[1], _STRETCH):
        stretch = values[:, first : first + _STRETCH]
        width = stretch.shape[1]
        whole = width // _CELLS * _CELLS
        signs = _signs(length, start + first)
        for row in range(0, len(values), _ROWS):
            rows = stretch[row : row + _ROWS].astype(np.float64, copy=False)
            if whole:
                tiles = rows[:, :whole].reshape(len(rows), -1, _CELLS).swapaxes(0, 1)
                products = tiles @ signs[:whole].reshape(-1, _CELLS, len(PROJECTIONS))
                sums[row : row + _ROWS] += products.sum(axis=0)
            if whole < width:
                sums[row : row + _ROWS] += rows[:, whole:] @ signs[whole:width]
    return sums
