"""Sums of a field under eight fixed patterns of signs. They see values that change places.

The sign of cell i in pattern k is -1 where bit k of byte i of SHAKE-128("probworks") is set.
"""

import hashlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..native import aligned

PROJECTIONS = tuple(f"p{k}" for k in range(8))

SIGNS_OF_BYTE: NDArray[np.float64] = aligned(256 * 8, np.float64).reshape(256, 8)
SIGNS_OF_BYTE[:] = 1.0 - 2.0 * (np.arange(256)[:, None] >> np.arange(8) & 1)

_longest = [np.empty(0, np.uint8)]


def projections_path(stats_path: Path) -> Path:
    """X.csv has its projections in X.projections.csv."""
    return stats_path.with_name(f"{stats_path.name.removesuffix('.csv')}.projections.csv")


def sign_bytes(cells: int) -> NDArray[np.uint8]:
    """Give one byte per cell. All grids share the start of one stream."""
    stream = _longest[0]
    if len(stream) < cells:
        stream = np.frombuffer(hashlib.shake_128(b"probworks").digest(cells), np.uint8)
        _longest[0] = stream
    return stream[:cells]


def signed_sums(values: NDArray[np.float64], start: int, cells: int) -> NDArray[np.float64]:
    """Give [row, pattern] for a few `values[row, cell]`, from cell `start` of `cells` on."""
    return values @ SIGNS_OF_BYTE[sign_bytes(cells)[start : start + values.shape[1]]]
