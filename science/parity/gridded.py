"""Comparing two datasets, cell by cell, in blocks of bounded size."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ..fields.blocks import boxes, footprint, in_threads
from ..fields.reader import open_fields
from ..fields.variable import Box, Variable, Variables
from .axes import Axis, Index, as_text, coordinate, gather, length, match_axis
from .differences import (
    STEP_NAMES,
    Array,
    Cell,
    Column,
    Comparison,
    Steps,
    cell_errors,
    one_sided,
    pair_names,
    require_names,
)
from .thumbnails import thumbnail

_TILE = 1 << 16
"""Cells worked on at once: their errors stay in the core's own cache."""
_MAX_DRAWN = 2000

Position = tuple[int, ...]


@dataclass
class _Tally:
    """The errors in a box, or in a whole variable, by step."""

    cells: Array
    largest: Array
    total: Array
    worst: tuple[float, Position] = (0.0, ())
    absent: int = 0
    lopsided: int = 0
    first_lopsided: Position = ()

    @classmethod
    def of(cls, steps: int) -> "_Tally":
        return cls(np.zeros(steps, np.int64), np.zeros(steps), np.zeros(steps))

    def add(self, steps: Index, part: "_Tally") -> None:
        self.cells[steps] += part.cells
        self.total[steps] += part.total
        self.largest[steps] = np.maximum(self.largest[steps], part.largest)
        self.worst = part.worst if part.worst[0] > self.worst[0] else self.worst
        self.first_lopsided = self.first_lopsided if self.lopsided else part.first_lopsided
        self.absent += part.absent
        self.lopsided += part.lopsided


@dataclass
class _Pair:
    """One variable of both files. Positions count along the reference's axes."""

    reference: Variable
    current: Variable
    axes: Sequence[Axis]
    step: int | None
    tally: _Tally = field(init=False)

    def __post_init__(self) -> None:
        self.tally = _Tally.of(1 if self.step is None else self.reference.shape[self.step])
        ours, theirs = self.reference.dims, self.current.dims
        self.order = range(len(ours)) if ours == theirs else [*map(ours.index, theirs)]
        # NaN needs no marker: it shows in the errors.
        self.coding, other = (
            replace(side.coding, markers=tuple(m for m in side.coding.markers if m == m))
            for side in (self.reference, self.current)
        )
        self.alike = self.coding == other and self.reference.dtype == self.current.dtype

    def boxes(self) -> Any:
        alike = (self.reference.dims, self.reference.shape) == (
            self.current.dims,
            self.current.shape,
        )
        return boxes(*(self.reference, self.current)[: 1 + alike])

    def read(self, box: Box) -> tuple[list[Index], Array, Array] | None:
        """Give the positions in a box that both files have, and what each stores there."""
        shared = [axis.shared(part) for axis, part in zip(self.axes, box, strict=True)]
        held = [ours for ours, _ in shared]
        if not all(map(length, held)):
            return None
        theirs = gather(self.current, [shared[n][1] for n in self.order])
        return held, gather(self.reference, held), theirs.transpose(np.argsort(self.order))

    def meant(self, *stored: Array) -> list[Array]:
        """Give what both sides' stored values mean, with no copy where they mean themselves."""
        meanings = []
        for variable, values in zip((self.reference, self.current), stored, strict=True):
            missing = variable.coding.missing(values) if variable.numeric else None
            if not variable.numeric:
                values = as_text(values)
            elif variable.coding.packed or (missing is not None and missing.any()):
                values = variable.coding.decode(values)
            meanings.append(values)
        return meanings

    def errors(self, first: Array, second: Array) -> tuple[Array | None, Array | None, Any]:
        """As `cell_errors`, of stored values; the errors are None if all are 0."""
        if not self.reference.numeric:
            return np.not_equal(*self.meant(first, second)).astype(float), None, None
        coding = self.coding
        if not self.alike or coding.packed:
            return cell_errors(*self.meant(first, second))
        absent = coding.missing(first)
        absent = absent if absent is not None and absent.any() else None
        if first.flat[-1] == second.flat[-1] and np.array_equal(first, second):
            return None, absent, None
        theirs = coding.missing(second)
        if theirs is None or (not theirs.any() if absent is None else (absent == theirs).all()):
            errors, either, lopsided = cell_errors(first, second)
            if absent is None:
                return errors, either, lopsided
            if either is None and len(coding.markers) == 1:  # equal markers gave errors of 0
                return errors, absent, None
        return cell_errors(*self.meant(first, second))

    def measure(self, box: Box) -> tuple[Index, _Tally] | None:
        if (found := self.read(box)) is None:
            return None
        held, *stored = found
        blocks = [v[None] if self.step is None else np.moveaxis(v, self.step, 0) for v in stored]
        first, second = (block.reshape(len(block), -1) for block in blocks)
        tally, width = _Tally.of(len(first)), first.shape[1]
        height = max(1, _TILE // width)

        def locate(top: int, left: int, marks: Array) -> Position:
            row, column = divmod(int(marks.argmax()), marks.shape[1])
            within = [*map(int, np.unravel_index(left + column, blocks[0].shape[1:]))]
            if self.step is not None:
                within.insert(self.step, top + row)
            pairs = zip(held, within, strict=True)
            return tuple(i.start + n if isinstance(i, slice) else int(i[n]) for i, n in pairs)

        for top, left in product(range(0, len(first), height), range(0, width, _TILE)):
            tile = rows, _ = slice(top, top + height), slice(left, left + _TILE)
            errors, absent, lopsided = self.errors(first[tile], second[tile])
            tally.cells[rows] += min(_TILE, width - left)
            if absent is not None:
                counts = np.count_nonzero(absent, axis=1 if height > 1 else None)
                tally.cells[rows] -= counts
                tally.absent += int(np.sum(counts))
            if lopsided is not None and (count := int(np.count_nonzero(lopsided))):
                if not tally.lopsided:
                    tally.first_lopsided = locate(top, left, lopsided)
                tally.lopsided += count
                tally.absent -= count
            if errors is not None:
                largest = errors.max(axis=1)
                tally.total[rows] += errors.sum(axis=1)
                tally.largest[rows] = np.maximum(tally.largest[rows], largest)
                if (peak := largest.max()) > tally.worst[0]:
                    tally.worst = peak, locate(top, left, errors)
        return slice(None) if self.step is None else held[self.step], tally

    def cell(self, position: Position) -> Cell:
        found = self.read(tuple(slice(n, n + 1) for n in position))
        assert found
        at = {axis.name: axis.label(n) for axis, n in zip(self.axes, position, strict=True)}
        return Cell(at, *(values.item() for values in self.meant(*found[1:])))

    def column(self, *, exact: bool) -> Column:
        tally, axis = self.tally, None if self.step is None else self.axes[self.step]
        labels = [axis.label(n) for n in range(len(tally.cells))] if axis else [""]
        steps = Steps(axis.name if axis else "", labels, tally.cells, tally.largest, tally.total)
        worst = self.cell(tally.worst[1]) if tally.worst[0] else None
        exact = exact or not self.reference.numeric
        return Column(self.reference.name, steps, worst, tally.absent, exact)

    def thumbnail(self) -> dict[str, Any]:
        """Show the last two axes, or the last one, through the worst cell."""
        shape = self.reference.shape
        position = self.tally.worst[1] or self.tally.first_lopsided or (0,) * len(shape)
        wide = [n for n, size in enumerate(shape) if size > 1]
        shown = [n for n in wide if n != self.step][-2:] or wide
        reach = _MAX_DRAWN if len(shown) == 2 else _MAX_DRAWN**2
        box = tuple(
            slice(max(0, at - reach), min(size, at + reach)) if n in shown else slice(at, at + 1)
            for n, (at, size) in enumerate(zip(position, shape, strict=True))
        )
        if not shown or not self.reference.numeric or (found := self.read(box)) is None:
            return {}
        lines = []
        for n in shown:
            values = self.axes[n].values
            numeric = values is not None and values.dtype.kind in "iuf"
            lines.append(
                (values if values is not None and numeric else np.arange(shape[n]))[found[0][n]]
            )
        grids = np.meshgrid(*lines, indexing="ij")
        places = {self.axes[n].name: grid.ravel() for n, grid in zip(shown, grids, strict=True)}
        at = {a.name: a.label(position[n]) for n, a in enumerate(self.axes) if n not in shown}
        sides = (values.ravel() for values in self.meant(*found[1:]))
        return thumbnail(self.reference.name, at, places, *sides)


def _step(variable: Variable, variables: Variables, step: str | None) -> int | None:
    for n, dim in enumerate(variable.dims):
        clock = coordinate(variables, variable.name, dim)
        timely = dim.lower() in STEP_NAMES or bool(clock and " since " in clock.text("units"))
        if dim == step if step else timely:
            return n
    return None


def _pairs(
    result: Comparison, files: Sequence[Variables], step: str | None, ignore: Sequence[str]
) -> list[_Pair]:
    matched, pairs = cache(match_axis), []
    names = pair_names(result, files[0], files[1], ignore)
    for name, twin in names.items():
        first, second = files[0][name], files[1][twin]
        if first.dims != second.dims and not sorted(first.dims) == sorted(second.dims) == sorted(
            {*first.dims}
        ):
            result.problems.append(f"{name} had the dimensions {first.dims}, and has {second.dims}")
            continue
        if first.numeric != second.numeric:
            result.problems.append(f"{name} holds numbers on one side and text on the other")
            continue
        axes = []
        for n, dim in enumerate(first.dims):
            size = second.shape[n if first.dims == second.dims else second.dims.index(dim)]
            ours, theirs = coordinate(files[0], name, dim), coordinate(files[1], twin, dim)
            used = theirs if ours and ours.name in names else None
            axes.append(matched(dim, (first.shape[n], size), ours, used))
        result.problems += [p for axis in axes for p in axis.problems if p not in result.problems]
        units = first.text("units"), second.text("units")
        rebased = any(axis.rebased for axis in axes)
        is_axis = first.dims == (name.rpartition("/")[2],)
        if units[0] != units[1] and not (is_axis and rebased):
            # Equal numbers since different dates are different times.
            findings = result.problems if " since " in "".join(units) else result.notes
            findings.append(f"the units of {name} were {units[0]!r}, and are {units[1]!r}")
        if rebased and any(name == variable.text("bounds") for variable in files[0].values()):
            result.notes.append(f"{name} is not compared, as the files count time differently")
        elif not is_axis:
            pairs.append(_Pair(first, second, axes, _step(first, files[0], step)))
    return pairs


def _draw(paths: Sequence[Path], pair: _Pair) -> dict[str, Any]:
    with open_fields(paths[0]) as ours, open_fields(paths[1]) as theirs:
        again = replace(
            pair, reference=ours[pair.reference.name], current=theirs[pair.current.name]
        )
        again.tally = pair.tally
        return again.thumbnail()


def compare_datasets(
    reference: Path, current: Path, *, keys: Sequence[str], step: str | None, ignore: Sequence[str]
) -> Comparison:
    """Compare every variable, matching cells by their coordinates in whatever order."""
    with open_fields(reference) as ours, open_fields(current) as theirs:
        dims = list(dict.fromkeys(dim for variable in ours.values() for dim in variable.dims))
        require_names("dimension", keys, dims)
        step = require_names("dimension", [step], dims)[0] if step else None
        result = Comparison(dims)
        pairs = _pairs(result, (ours, theirs), step, ignore)
        for owner, found in in_threads(
            lambda item: (item[0], item[0].measure(item[1])),
            ((pair, box) for pair in pairs for box in pair.boxes()),
            weight=lambda item: footprint(item[0].reference, item[1]),
        ):
            if found:
                owner.tally.add(*found)
        placing = {name for v in ours.values() for name in v.text("coordinates").split()}
        for pair in pairs:
            name, tally = pair.reference.name, pair.tally
            result.columns.append(pair.column(exact=name in placing))
            if tally.lopsided:
                example = pair.cell(tally.first_lopsided)
                result.problems.append(one_sided(name, tally.lopsided, example))
    named = {pair.reference.name: pair for pair in pairs}
    result.draw = lambda column: _draw((reference, current), named[column.name])
    return result
