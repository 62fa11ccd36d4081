"""Comparing two datasets, cell by cell, in blocks of bounded size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from ..fields.blocks import BLOCK, boxes, footprint, in_threads
from ..fields.reader import open_fields
from ..fields.variable import Box, Variable, Variables, extents
from .axes import Axis, Index, coordinate, gather, length, match_axis
from .differences import (
    STEP_NAMES,
    Array,
    Cell,
    Column,
    Comparison,
    Steps,
    one_sided,
    pair_names,
    require_names,
)
from .sums import LARGEST, LOPSIDED, TOTAL, meant, row_sums, tiles
from .thumbnails import thumbnail

_WORTH_COMPILING = 12_000_000
"""Cells in a file."""
_MAX_DRAWN = 2000

Position = tuple[int, ...]


@dataclass
class _Pair:
    """One variable of both files. Positions count along the reference's axes."""

    reference: Variable
    current: Variable
    axes: Sequence[Axis]
    step: int | None
    focus: Position | None = None
    """The worst cell, or else the first that only one side lacks."""

    def __post_init__(self) -> None:
        ours, theirs = self.reference.dims, self.current.dims
        self.order = range(len(ours)) if ours == theirs else [*map(ours.index, theirs)]
        self.codings = self.reference.coding, self.current.coding
        steps = 1 if self.step is None else self.reference.shape[self.step]
        self.cells, self.sums = np.zeros(steps, np.int64), np.zeros((4, steps))
        self.worst: tuple[float, Box] | None = None
        self.lopsided: Box | None = None

    def boxes(self) -> Iterator[Box]:
        both = self.reference, self.current
        alike = len({(side.dims, side.shape) for side in both}) == 1
        # A block of one chunk is a view of the file, where several would be copied together.
        cells = min(BLOCK, max(BLOCK // 16, prod(self.reference.chunks)))
        return boxes(*both[: 1 + alike], cells=cells)

    def read(self, box: Box) -> tuple[list[Index], Array, Array] | None:
        """Give the positions in a box that both files have, and what each stores there."""
        shared = [axis.shared(part) for axis, part in zip(self.axes, box, strict=True)]
        held = [ours for ours, _ in shared]
        if not all(map(length, held)):
            return None
        theirs = gather(self.current, [shared[n][1] for n in self.order])
        back = [self.order.index(n) for n in range(len(held))]
        return held, gather(self.reference, held), theirs.transpose(back)

    def by_step(self, stored: Sequence[Array]) -> tuple[Array, Array]:
        """Lay both sides out with a row for each step."""
        blocks = (v[None] if self.step is None else v.swapaxes(self.step, 0) for v in stored)
        first, second = (block.reshape(len(block), -1) for block in blocks)
        return first, second

    def measure(self, box: Box, *, compiled: bool) -> tuple[Index, int, Array] | None:
        """Give the steps of a box, the cells in each, and their sums."""
        if (found := self.read(box)) is None:
            return None
        first, second = self.by_step(found[1:])
        steps = slice(None) if self.step is None else found[0][self.step]
        return steps, first.shape[1], row_sums(first, second, self.codings, compiled=compiled)

    def add(self, box: Box, steps: Index, cells: int, sums: Array) -> None:
        self.cells[steps] += cells
        self.sums[LARGEST, steps] = np.maximum(self.sums[LARGEST, steps], sums[LARGEST])
        self.sums[TOTAL:, steps] += sums[TOTAL:]
        if (peak := sums[LARGEST].max()) > (self.worst[0] if self.worst else 0):
            self.worst = peak, box
        if self.lopsided is None and sums[LOPSIDED].any():
            self.lopsided = box

    def find(self, box: Box, *, lopsided: bool) -> Cell:
        """Go through a box again for its worst cell, or for one that only one side lacks."""
        found = self.read(box)
        assert found
        held, best = found[0], (-1.0, 0, 0)
        for top, left, (errors, _, lacking) in tiles(*self.by_step(found[1:]), self.codings):
            if (marks := lacking if lopsided else errors) is not None and marks.max() > best[0]:
                row, column = divmod(int(marks.argmax()), marks.shape[1])
                best = marks.max(), top + row, left + column
        shape = found[1].shape if self.step is None else found[1].swapaxes(self.step, 0).shape[1:]
        within = [*map(int, np.unravel_index(best[2], shape))]
        if self.step is not None:
            within.insert(0, best[1])
            within[0], within[self.step] = within[self.step], within[0]
        places = zip(held, within, strict=True)
        position = tuple(i.start + n if isinstance(i, slice) else int(i[n]) for i, n in places)
        self.focus = self.focus or position
        at = {axis.name: axis.label(n) for axis, n in zip(self.axes, position, strict=True)}
        cell = tuple(slice(n, n + 1) for n in within)
        return Cell(at, *(v.item() for v in self.meant([v[(*cell, None)] for v in found[1:]])))

    def meant(self, stored: Sequence[Array]) -> Iterator[Array]:
        return map(meant, stored, self.codings)

    def column(self, *, exact: bool) -> Column:
        axis = None if self.step is None else self.axes[self.step]
        labels = [axis.label(n) for n in range(len(self.cells))] if axis else [""]
        largest, total, missing, lopsided = self.sums
        cells = self.cells - missing.astype(np.int64)
        return Column(
            self.reference.name,
            Steps(axis.name if axis else "", labels, cells, largest, total),
            self.find(self.worst[1], lopsided=False) if self.worst else None,
            int(missing.sum() - lopsided.sum()),
            exact or not self.reference.numeric,
        )

    def thumbnail(self) -> dict[str, Any]:
        """Show the last two axes, or the last one, through the worst cell."""
        shape = self.reference.shape
        position = self.focus or (0,) * len(shape)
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
        sides = (values.ravel() for values in self.meant(found[1:]))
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
        reordered = sorted(first.dims) == sorted(second.dims) == sorted({*first.dims})
        if first.dims != second.dims and not reordered:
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


def _batches(pairs: Sequence[_Pair]) -> Iterator[list[tuple[_Pair, Box]]]:
    """Group small boxes, so that each group is worth handing to a thread."""
    batch, cells = [], 0
    for pair in pairs:
        for box in pair.boxes():
            batch.append((pair, box))
            if (cells := cells + prod(extents(box))) >= BLOCK:
                yield batch
                batch, cells = [], 0
    if batch:
        yield batch


def _draw(paths: Sequence[Path], pair: _Pair) -> dict[str, Any]:
    with open_fields(paths[0]) as ours, open_fields(paths[1]) as theirs:
        first, second = ours[pair.reference.name], theirs[pair.current.name]
        return replace(pair, reference=first, current=second).thumbnail()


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
        compiled = sum(prod(pair.reference.shape) for pair in pairs) >= _WORTH_COMPILING

        def measure(batch: Sequence[tuple[_Pair, Box]]) -> list[Any]:
            return [(pair, box, pair.measure(box, compiled=compiled)) for pair, box in batch]

        for measured in in_threads(
            measure,
            _batches(pairs),
            weight=lambda batch: max(footprint(pair.reference, box) for pair, box in batch) * 2,
        ):
            for pair, box, found in measured:
                if found:
                    pair.add(box, *found)
        placing = {name for v in ours.values() for name in v.text("coordinates").split()}
        for pair in pairs:
            name = pair.reference.name
            result.columns.append(pair.column(exact=name in placing))
            if pair.lopsided is not None:
                example = pair.find(pair.lopsided, lopsided=True)
                result.problems.append(one_sided(name, int(pair.sums[LOPSIDED].sum()), example))
    named = {pair.reference.name: pair for pair in pairs}
    result.draw = lambda column: _draw((reference, current), named[column.name])
    return result
