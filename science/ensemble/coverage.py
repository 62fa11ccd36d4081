"""Laying a run over the reference, and the rules on what it may not lack. All verdicts use them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from .tables import Floats, Level, Stats, Variable


@dataclass(frozen=True, eq=False)
class Aligned:
    """Two runs in the reference's rows, steps and statistics. What a run lacks is NaN."""

    reference: Floats
    current: Floats
    gaps: Sequence[str]
    """Each one forbids a pass."""
    untested: Sequence[str] = ()
    """What only the current run has."""
    left_out: Sequence[str] = ()
    """The steps that a deliberately short run did not reach. They are NaN on both sides."""


class Variables:
    """The variables of a stats table, sorted, and the rows that belong to each."""

    def __init__(self, stats: Stats) -> None:
        self.names: list[Variable] = sorted({row[:2] for row in stats.rows})
        number = {name: n for n, name in enumerate(self.names)}
        self.of_row = np.array([number[row[:2]] for row in stats.rows], dtype=np.intp)
        self._order = np.argsort(self.of_row, kind="stable")
        self._starts = np.searchsorted(self.of_row[self._order], range(len(self.names)))

    def largest(self, values: Floats) -> Floats:
        """Take each variable's maximum over its heights; NaN only where all are."""
        return np.fmax.reduceat(values[self._order], self._starts)


def deviation(reference: Floats, current: Floats) -> Floats:
    """probtest's measure, |ref - x| / (1 + |ref|).

    It is NaN where both are NaN or the same infinity, and infinite where only one is a number.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        measure: Floats = np.abs(reference - current) / (1 + np.abs(reference))
    if (odd := np.isnan(measure)).any():
        a, b = reference[odd], current[odd]
        measure[odd] = np.where((a == b) | (np.isnan(a) & np.isnan(b)), np.nan, np.inf)
    return measure


def some(names: Iterable[object], limit: int = 8) -> str:
    """List distinct names, and count those past `limit`."""
    listed = [str(name) for name in dict.fromkeys(names)]
    more = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def place(row: Level) -> str:
    """`temp at level 3`; a variable without levels goes by its name."""
    height = row[2] if isinstance(row[2], str) else f"{row[2]:.10g}"
    return row[1] if row[2] == -1 else f"{row[1]} at level {height}"


def _numbered(rows: Sequence[Level]) -> dict[tuple[Level, int], int]:
    """Index the rows. Levels that share a height are told apart by their order."""
    seen: Counter[Level] = Counter()
    index = {}
    for n, row in enumerate(rows):
        index[row, seen[row]] = n
        seen[row] += 1
    return index


def _lacking(rows: Sequence[Level], other: Stats) -> list[str]:
    """Name `rows`, which `other` lacks: as whole variables where it has none of their levels."""
    present = {row[:2] for row in other.rows}
    whole = [row for row in rows if row[:2] not in present]
    levels = [place(row) for row in rows if row[:2] in present]
    return [
        f"{some(row[1] for row in group)} of {file_id}"
        for file_id, group in groupby(whole, key=lambda row: row[0])
    ] + [some(levels)] * bool(levels)


def _written_steps(values: Floats) -> int:
    return int(np.flatnonzero(~np.isnan(values).all(axis=(0, 2))).max(initial=-1)) + 1


def _leave_out(reference: Stats, wanted: Floats, found: Floats, steps: int) -> list[str]:
    """Blank in `wanted` what a run of `steps` steps did not reach. File IDs count steps apart."""
    file_ids = np.array([row[0] for row in reference.rows])
    notes = []
    for file_id in dict.fromkeys(file_ids.tolist()):
        rows = file_ids == file_id
        full = _written_steps(wanted[rows])
        # Empty cells mean a blow-up, unless this file ID is written less often than another.
        reached = steps if full == reference.steps else max(1, _written_steps(found[rows]))
        if reached < full:
            wanted[rows, reached:] = np.nan
            notes.append(f"the last {full - reached} of {full} steps of {file_id}")
    return notes


def _one_sided(reference: Stats, wanted: Floats, found: Floats, odd: NDArray[np.bool_]) -> str:
    step, row, statistic = np.argwhere(odd.transpose(1, 0, 2))[0]
    ours, theirs = (float(values[row, step, statistic]) for values in (found, wanted))
    return (
        f"at step {step} the {reference.statistics[statistic]} of {place(reference.rows[row])} is "
        f"{'NaN or missing' if np.isnan(ours) else ours}, but {theirs} in the reference "
        f"({counted(int(odd.sum()), 'such value')})"
    )


def align(reference: Stats, current: Stats, *, allow_short: bool = False) -> Aligned:
    """Match two runs by label, and say what stands in the way of a pass whatever the rule.

    That is a missing variable, level, step or statistic, NaN or an infinity on one side only,
    and no number to compare. `allow_short` excuses missing steps at the end.
    """
    wanted, found = reference.values, current.values
    gaps, untested, left_out = [], [], []
    present = np.ones(wanted.shape, dtype=bool)
    names = list(current.statistics)
    if (reference.rows, list(reference.statistics), wanted.shape) != (
        current.rows,
        names,
        found.shape,
    ):
        ours, theirs = _numbered(reference.rows), _numbered(current.rows)
        gaps += _lacking([key[0] for key in ours if key not in theirs], current)
        gaps += [f"the statistic {name}" for name in reference.statistics if name not in names]
        gaps = [f"the run lacks {gap}" for gap in gaps]
        untested += _lacking([key[0] for key in theirs if key not in ours], reference)
        if current.steps > reference.steps:
            untested.append(f"the last {current.steps - reference.steps} of {current.steps} steps")
        # Index -1 is the padding.
        rows = [theirs.get(key, -1) for key in ours]
        steps = [step if step < current.steps else -1 for step in range(reference.steps)]
        columns = [names.index(name) if name in names else -1 for name in reference.statistics]
        index = np.ix_(rows, steps, columns)
        found = np.pad(found, (0, 1), constant_values=np.nan)[index]
        present = (index[0] >= 0) & (index[1] >= 0) & (index[2] >= 0)
    if current.steps < reference.steps and allow_short:
        wanted = wanted.copy()
        left_out = _leave_out(reference, wanted, found, current.steps)
    elif current.steps < reference.steps:
        gaps.append(f"the run has only {current.steps} of {reference.steps} steps")
    numbers = np.isfinite(wanted) & np.isfinite(found)
    if not numbers.all():
        odd = present & ~numbers & np.isinf(deviation(wanted, found))
        gaps += [_one_sided(reference, wanted, found, odd)] if odd.any() else []
    if not numbers.any():
        gaps.append("no number could be compared")
    return Aligned(wanted, found, gaps, untested, left_out)
