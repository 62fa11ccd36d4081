"""The cdo table: how far a member's cells lie from the reference's, per variable and step."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..ensemble.tables import Floats, Table, Tolerances
from ..errors import ProbworksError
from .blocks import BLOCK, boxes, c_order_boxes, footprint, in_threads
from .dimensions import Field, find_fields
from .outputs import Output
from .reader import open_fields
from .series import Part, join, timeline
from .summary import is_text, matching_files, no_field
from .variable import Array, Box, Coding

EDGES = (1e-14, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4, 1e-2)
"""Between the bins. The last bin is labelled 1, and also takes what is larger."""
COLUMNS = ("rel_diff", *map(str, EDGES), "1")

_NEGLIGIBLE = 1e-15
_FROM_NOTHING = 999


def relative_differences(reference: Array, member: Array) -> Array:
    """|(a - b) / a|; 0 where both are negligible or alike, 999 where only the reference is.

    A NaN or an infinity on one side only is infinitely far off.
    """
    difference = np.subtract(reference, member)
    difference /= reference
    np.abs(difference, out=difference)
    if (small := np.abs(reference) < _NEGLIGIBLE).any():
        other = np.abs(member[small])
        difference[small] = np.where(other < np.inf, _FROM_NOTHING * (other >= _NEGLIGIBLE), np.inf)
    if np.isnan(difference.max()):
        odd = np.isnan(difference)
        a, b = reference[odd], member[odd]
        difference[odd] = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.inf)
    return difference


def _values(stored: Array, coding: Coding) -> Array:
    """Decode, but keep float32, in which probtest takes the differences of such fields."""
    if coding.packed or stored.dtype.kind != "f":
        return coding.decode(stored)
    missing = coding.missing(stored)
    return np.where(missing, np.nan, stored) if missing is not None and missing.any() else stored


def _tally(pair: tuple[Field, Field], box: Box) -> tuple[slice, Floats]:
    """Give the steps of the box, and for each its largest difference and the cells per bin."""
    time = pair[0].time
    blocks = [field.variable.read(box) for field in pair]
    blocks = [np.moveaxis(block, time[0], 0) if time else block[None] for block in blocks]
    found = np.zeros((len(blocks[0]), len(COLUMNS)))
    with np.errstate(all="ignore"):
        for part in c_order_boxes(blocks[0].shape, BLOCK // 4):
            a, b = (_values(block[part], f.coding) for block, f in zip(blocks, pair, strict=True))
            for step, cells in enumerate(relative_differences(a, b), part[0].start):
                largest = float(cells.max())
                found[step, 0] = max(found[step, 0], largest)
                beyond = [cells.size, *(_count(cells, e) if e <= largest else 0 for e in EDGES), 0]
                found[step, 1:] -= np.diff(beyond)
    return box[time[0]] if time else slice(0, 1), found


def _count(cells: Array, edge: float) -> int:
    """Count the cells from `edge` up, without widening them."""
    rounded = cells.dtype.type(edge)
    return int(np.count_nonzero(cells >= rounded if float(rounded) >= edge else cells > rounded))


def _compare(reference: Field, member: Field) -> Part:
    found = np.zeros((reference.size(reference.time), len(COLUMNS)))
    for steps, tally in in_threads(
        partial(_tally, (reference, member)),
        boxes(reference.variable, member.variable),
        weight=lambda box: footprint(reference.variable, box) + footprint(member.variable, box),
    ):
        found[steps, 0] = np.maximum(found[steps, 0], tally[:, 0])
        found[steps, 1:] += tally[:, 1:]
    found[:, 1:] /= found[:, 1:].sum(axis=1, keepdims=True)
    return replace(Part.of(reference, found[None]), heights=[-1])


def _compare_files(reference: Path, member: Path, output: Output) -> list[Part]:
    with open_fields(reference) as ours, open_fields(member) as theirs:
        fields, reasons = find_fields(ours, output)
        if not fields:
            raise no_field(reference, output, reasons)
        others = {field.variable.name: field for field in find_fields(theirs, output)[0]}
        for variable in (field.variable for field in fields):
            other = others.get(variable.name)
            if other is None:
                raise ProbworksError(f"{member} lacks {variable.name}, which {reference} has.")
            shapes = [dict(zip(v.dims, v.shape, strict=True)) for v in (other.variable, variable)]
            if (other.variable.dims, other.variable.shape) != (variable.dims, variable.shape):
                raise ProbworksError(
                    f"{variable.name} is {shapes[0]} in {member}, but {shapes[1]} in {reference}."
                )
        return [_compare(field, others[field.variable.name]) for field in fields]


def cdo_table(reference: Path, member: Path, outputs: Sequence[Output]) -> Tolerances:
    """Pair the two folders' files in order. Text tables have no cells, and are passed over."""
    groups = []
    theirs = matching_files(member, outputs)
    for output, files in matching_files(reference, outputs).items():
        if len(files) != len(theirs[output]):
            raise ProbworksError(
                f"{output.pattern!r} matches {len(files)} files in {reference}, "
                f"but {len(theirs[output])} in {member}."
            )
        pairs = [
            pair for pair in zip(files, theirs[output], strict=True) if not is_text(pair[0], output)
        ]
        if parts := [part for pair in pairs for part in _compare_files(*pair, output)]:
            groups.append((output.file_id, timeline(parts, output, reference)))
    if not groups:
        raise ProbworksError(f"The patterns match only text tables in {reference}.")
    rows, values = join(groups)
    return Table([(file_id, name) for file_id, name, _ in rows], COLUMNS, values)
