"""The errors between two blocks of stored values, summed by row."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from ..fields.variable import Coding
from ..native import kernel
from .axes import as_text
from .differences import Array, cell_errors

LARGEST, TOTAL, MISSING, LOPSIDED = range(4)
"""The sums: of the errors, and the cells that either side lacks, and that only one lacks."""

_TILE = 1 << 16
"""Cells that NumPy works on at once: their errors stay in the core's own cache."""

Codings = tuple[Coding, Coding]


def meant(stored: Array, coding: Coding) -> Array:
    """Give what stored values mean, with no copy where they mean themselves."""
    if stored.dtype.kind not in "biuf":
        return as_text(stored)
    missing = coding.missing(stored)
    plain = not coding.packed and (missing is None or not missing.any())
    return stored if plain else coding.decode(stored)


def tiles(first: Array, second: Array, codings: Codings) -> Iterator[tuple[int, int, Any]]:
    """Give the first row and column of each tile, and its `cell_errors`."""
    rows, width = first.shape
    height = max(1, _TILE // width)
    for top, left in product(range(0, rows, height), range(0, width, _TILE)):
        tile = slice(top, top + height), slice(left, left + _TILE)
        a, b = meant(first[tile], codings[0]), meant(second[tile], codings[1])
        yield top, left, ((a != b) * 1.0, None, None) if a.dtype == object else cell_errors(a, b)


@kernel
def _row_sums(first: Any, second: Any, rows: int, width: int, markers: Any, sums: Any) -> None:
    a1, a2, b1, b2 = markers[0], markers[1], markers[2], markers[3]
    for row in range(rows):
        bits, total, missing, lopsided = 0, 0.0, 0, 0
        for at in range(np.uint64(row * width), np.uint64(row * width + width)):
            a, b = np.float64(first[at]), np.float64(second[at])
            no_a, no_b = (a != a) | (a == a1) | (a == a2), (b != b) | (b == b1) | (b == b2)
            error = np.float64(0.0 if no_a | no_b | (a == b) else abs(b - a))
            # Errors sort as their bits do, and a maximum of integers is vectorised.
            bits = max(bits, error.view(np.int64))  # type: ignore[assignment]
            total += error
            missing += no_a | no_b
            lopsided += no_a ^ no_b
        sums[row] = np.int64(bits).view(np.float64)
        sums[rows + row], sums[2 * rows + row], sums[3 * rows + row] = total, missing, lopsided


def _compiles(first: Array, second: Array, codings: Codings) -> bool:
    """Whether the difference of the stored values, taken in float64, gives the error."""
    ours, theirs = codings
    return (ours.scale, ours.offset) == (theirs.scale, theirs.offset) and all(
        values.dtype.char in "fdbBhHiI" and len(coding.markers) <= 2 and not coding.unsigned
        for values, coding in zip((first, second), codings, strict=True)
    )


def row_sums(first: Array, second: Array, codings: Codings, *, compiled: bool) -> Array:
    """Give the four sums of each row. A compiled loop pays for its loading on large files only."""
    sums = np.zeros((4, len(first)))
    if compiled and _compiles(first, second, codings):
        markers = np.array([[*coding.markers, np.nan, np.nan][:2] for coding in codings], float)
        _row_sums(*map(np.ascontiguousarray, (first, second)), *first.shape, markers, sums)
        sums[:MISSING] *= abs(codings[0].scale)
        return sums
    for top, _, (errors, missing, lopsided) in tiles(first, second, codings):
        part = sums[:, top : top + len(errors)]
        np.maximum(part[LARGEST], errors.max(axis=1), out=part[LARGEST])
        part[TOTAL] += errors.sum(axis=1)
        if missing is not None:
            part[MISSING:] += missing.sum(axis=1), lopsided.sum(axis=1)
    return sums
