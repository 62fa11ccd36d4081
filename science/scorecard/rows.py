"""Which result each row is held against, and whether the two are like for like."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import ProbworksError
from .entries import Entry
from .selection import chosen

MAX_ROWS = 200


@dataclass(frozen=True)
class Row:
    label: str
    entry: Entry
    reference: int
    """The row that it is held against; a reference has its own."""
    differs: Sequence[str]
    """Which of `grid` and `period` differ from that row's."""


def _label(entry: Entry, entries: Sequence[Entry]) -> str:
    """Tell the entries of one model apart, as briefly as possible."""
    twins = [other for other in entries if other.model == entry.model and other is not entry]
    for names in ((), ("resolution",), ("year",), ("resolution", "year"), ("grid", "period")):
        own = [getattr(entry, name) for name in names]
        if all([getattr(twin, name) for name in names] != own for twin in twins):
            return f"{entry.model} ({', '.join(own)})" if own else entry.model
    paths = " and ".join(str(each.path) for each in [entry, *twins])
    raise ProbworksError(f"{paths} are all {entry.model!r}. Name each, as in gpu=scores.nc.")


def rows_of(entries: Sequence[Entry], reference: str | None) -> tuple[list[Row], list[str]]:
    """Give the rows, each reference before those held against it, and what a reader must know.

    Where the reference has several results, a row takes that of its own grid and period.
    """
    if not 0 < len(entries) <= MAX_ROWS:
        raise ProbworksError(f"A scorecard takes 1 to {MAX_ROWS} results, not {len(entries)}.")
    by_stem = {entry.path.stem: entry.model for entry in entries}
    names = [entry.model for entry in entries]
    name = chosen("model", [reference] if reference else [], names, lambda n: by_stem.get(n, n))[0]
    bases = [entry for entry in entries if entry.model == name]
    rows: list[Row] = []
    for base in bases:
        others = [entry for entry in entries if entry.model != name]
        own = [e for e in others if min(bases, key=lambda b: len(e.differences(b))) is base]
        at = len(rows)
        rows += [Row(_label(e, entries), e, at, e.differences(base)) for e in (base, *own)]
    return rows, _notes(rows)


def _notes(rows: Sequence[Row]) -> list[str]:
    notes = []
    for row in rows:
        base = rows[row.reference]
        for what in row.differs:
            notes.append(
                f"Different {what}s (≠, not tested): {row.label} has {getattr(row.entry, what)}, "
                f"but {base.label} has {getattr(base.entry, what)}."
            )
        for key in ("truth", "climatology", "missing", "averaging"):
            own, theirs = (side.entry.about.get(key) for side in (row, base))
            if own and theirs and own != theirs:
                notes.append(f"{row.label} has {key}: {own}, but {base.label} has {theirs}.")
    if len({row.reference for row in rows}) > 1:
        notes.append("Several grids or periods: a row is held against the reference row above it.")
    if len(rows) > 1 and (silent := [row.label for row in rows if not row.entry.grid]):
        notes.append(f"Grid and period are not stated, and may differ: {', '.join(silent)}.")
    return notes
