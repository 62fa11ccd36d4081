"""Matching the dimensions of two datasets by their coordinates."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from ..ensemble.coverage import counted
from ..fields.blocks import BLOCK
from ..fields.variable import Variable, Variables, reading
from .differences import Array, label

Index = slice | Array

_CALENDARS = {"": "standard", "gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}


@dataclass(frozen=True)
class Axis:
    name: str
    values: Array | None
    """The reference's coordinate, if it has one."""
    twins: Array | None = None
    """Where each of the reference's positions lies in the other file, or -1. None if in place."""
    problems: Sequence[str] = ()
    rebased: bool = False
    """The two count time from different dates, or in different units."""

    def label(self, position: int) -> Any:
        return position if self.values is None else label(self.values[position])

    def shared(self, part: slice) -> tuple[Index, Index]:
        """Give the positions in `part` that both files have, in each file."""
        if self.twins is None:
            return part, part
        held = np.flatnonzero(self.twins[part] >= 0) + part.start
        return part if len(held) == part.stop - part.start else held, self.twins[held]


def coordinate(variables: Variables, owner: str, dim: str) -> Variable | None:
    """Find a dimension's coordinate in the group of the variable `owner`, or above it."""
    groups = owner.split("/")[:-1]
    for depth in range(len(groups), -1, -1):
        found = variables.get("/".join([*groups[:depth], dim]))
        if found and found.dims == (dim,):
            return found
    return None


def as_text(stored: Array) -> Array:
    texts = [
        v.decode(errors="backslashreplace") if isinstance(v, bytes) else str(v)
        for v in stored.ravel().tolist()
    ]
    return np.array(texts, dtype=object).reshape(stored.shape)


def _values(variable: Variable) -> Array:
    if not variable.numeric:
        return as_text(variable.read()).astype(str)
    return variable.decoded() if variable.coding.packed else variable.read()


def _calendar(variable: Variable) -> str:
    name = variable.text("calendar").lower()
    return _CALENDARS.get(name, name)


def _dates(variable: Variable) -> Array | None:
    import cftime

    with suppress(ValueError, OverflowError, TypeError, AttributeError):
        dates = cftime.num2date(variable.decoded(), variable.text("units"), _calendar(variable))
        return np.array([date.isoformat() for date in dates])
    return None


def _comparable(reference: Variable, current: Variable) -> tuple[Array, Array, bool]:
    """Give both coordinates on one scale, and whether that took turning them into dates."""
    both = (reference, current)
    clocks = {(side.text("units"), _calendar(side)) for side in both}
    if len(clocks) > 1 and all(" since " in units for units, _ in clocks):
        first, second = map(_dates, both)
        if first is None or second is None:  # then no value is known to mean the same time
            first, second = (
                np.char.add(_values(v).astype(str), f" {v.text('units')}") for v in both
            )
        return first, second, True
    first, second = map(_values, both)
    if reference.numeric != current.numeric:
        return first.astype(str), second.astype(str), False
    if first.dtype.kind == second.dtype.kind == "f" and first.dtype != second.dtype:
        return first.astype(np.float32), second.astype(np.float32), False
    return first, second, False


def match_axis(
    name: str, sizes: tuple[int, int], reference: Variable | None, current: Variable | None
) -> Axis:
    """Match by coordinate, or by position where a side has none."""
    if reference is None or current is None:
        values = _values(reference) if reference else None
        if sizes[0] == sizes[1]:
            return Axis(name, values)
        places = np.arange(sizes[0])
        problem = f"{name} has length {sizes[0]:,} in the reference and {sizes[1]:,} in the other"
        return Axis(name, values, np.where(places < sizes[1], places, -1), [problem])
    first, second, rebased = _comparable(reference, current)
    distinct, codes = np.unique(np.concatenate([first, second]), return_inverse=True)
    sides, problems = np.split(codes, [len(first)]), []
    counts = [np.bincount(side, minlength=len(distinct)) for side in sides]
    for side, where in enumerate(("the reference", "the current file")):
        faults = {
            "repeated in": counts[side] > 1,
            "only in": (counts[side] > 0) > (counts[1 - side] > 0),
        }
        for what, blamed in faults.items():
            if count := np.count_nonzero(blamed):
                amount = counted(int(count), "value")
                example = label(distinct[blamed.argmax()])
                problems.append(f"{amount} of {name} {what} {where}, such as {example}")
    if np.array_equal(sides[0], sides[1]):
        return Axis(name, first, None, problems, rebased)
    places = np.full(len(distinct), -1)
    places[sides[1]] = np.arange(len(second))
    return Axis(name, first, places[sides[0]], problems, rebased)


def length(index: Index) -> int:
    return int(index.stop - index.start) if isinstance(index, slice) else len(index)


def gather(variable: Variable, wanted: Sequence[Index]) -> Array:
    """Read stored values at any positions, in pieces where these lie far apart."""
    if len(box := tuple(i for i in wanted if isinstance(i, slice))) == len(wanted):
        with reading(variable.path):  # `read` would copy the chunks that HDF5 left unaligned
            values = np.asarray(variable.fetch(box))
        return values if values.dtype.isnative else values.astype(variable.dtype)
    hull = [i if isinstance(i, slice) else slice(int(i.min()), int(i.max()) + 1) for i in wanted]
    spread = [length(around) / length(index) for around, index in zip(hull, wanted, strict=True)]
    if prod(spread) > 2 and prod(map(length, hull)) > 4 * BLOCK:
        axis = int(np.argmax(spread))
        index = np.asarray(wanted[axis])
        low = index < (hull[axis].start + hull[axis].stop) // 2
        values = np.empty([*map(length, wanted)], variable.dtype)
        for half in (low, ~low):
            part = gather(variable, [*wanted[:axis], index[half], *wanted[axis + 1 :]])
            values[(slice(None),) * axis + (half,)] = part
        return values
    values = variable.read(tuple(hull))
    for axis, positions in enumerate(wanted):
        if not isinstance(positions, slice):
            values = values.take(positions - hull[axis].start, axis)
    return values
