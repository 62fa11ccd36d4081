"""Joining what the files of one pattern hold into rows of steps."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..ensemble.tables import Floats, Height
from ..errors import ProbworksError
from .dimensions import Field
from .outputs import Output
from .variable import AUTO

MAX_CELLS = 100_000_000
"""Numbers in one table."""


@dataclass(frozen=True, eq=False)
class Part:
    """What one file holds of one variable."""

    path: Path
    name: str
    heights: Sequence[Height]
    values: Floats
    """[level, step, column]"""
    times: Sequence[Any] | None = None
    time_units: str = ""
    calendar: str = "standard"
    dtype: str = "float64"
    scale: float | None = None
    units: str = ""

    @classmethod
    def of(cls, field: Field, values: Floats) -> "Part":
        variable = field.variable
        stepped = field.coding.packed and variable.dtype.kind in "iu"
        return cls(
            variable.path,
            variable.name,
            field.heights,
            values,
            None if field.times is None else field.times.tolist(),
            field.time_units,
            field.calendar,
            variable.dtype.name,
            abs(field.coding.scale) if stepped else variable.resolution,
            variable.text("units"),
        )


@dataclass(frozen=True)
class Timeline:
    steps: dict[Part, list[int]]
    """The step that each of a part's own steps becomes."""
    times: list[Any]
    """Empty if the files state none."""
    units: str


def _in_units_of(first: Part, part: Part) -> Sequence[Any]:
    """Some models count each file's time from that file's start."""
    times = part.times or []
    if part.time_units == first.time_units:
        return times
    import cftime

    try:
        dates = cftime.num2date(times, part.time_units, part.calendar)
        return list(cftime.date2num(dates, first.time_units, part.calendar).tolist())
    except (ValueError, OverflowError, TypeError):
        return times


def _refuse_repeats(parts: Sequence[Part], labels: dict[Part, Sequence[Any]]) -> None:
    owners: dict[tuple[str, Any], Part] = {}
    for part in parts:
        for label in labels.get(part, ()):
            if other := owners.get((part.name, label)):
                raise ProbworksError(
                    f"{part.path} holds {part.name} twice at time {label}."
                    if other is part
                    else f"{other.path} and {part.path} both hold {part.name} at time {label}. "
                    "Give each domain or output stream a pattern of its own."
                )
            owners[part.name, label] = part


def timeline(parts: Sequence[Part], output: Output, folder: Path) -> Timeline:
    """Order the steps by their times. Without times, the order of the files decides."""
    timed = [part for part in parts if part.times is not None]
    found = output.time_dim == AUTO
    labels = {part: _in_units_of(timed[0], part) if found else part.times or [] for part in timed}
    for part in () if found else parts:
        if part.times is None and output.time_dim is None:
            digits = re.sub(r"[^0-9]", "", str(part.path.relative_to(folder)))
            labels[part] = [int(digits or 0)]
        elif part.times is None:
            labels[part] = range(part.values.shape[1])
    _refuse_repeats(parts, labels)
    order = {label: n for n, label in enumerate(sorted(set().union(*labels.values())))}
    steps, seen = {}, Counter[str]()
    for part in parts:
        if part in labels:
            steps[part] = [order[label] for label in labels[part]]
        else:
            steps[part] = list(range(seen[part.name], seen[part.name] + part.values.shape[1]))
            seen[part.name] += part.values.shape[1]
    for part in timed:
        if part.name in seen:
            other = next(p for p in parts if p.name == part.name and p not in labels)
            raise ProbworksError(f"{part.name} has times in {part.path}, but none in {other.path}.")
    return Timeline(steps, list(order) if timed else [], timed[0].time_units if timed else "")


def levels_of(parts: Sequence[Part]) -> dict[str, dict[Height, int]]:
    """Number each variable's heights in the order they first appear."""
    heights: dict[str, dict[Height, None]] = {}
    for part in parts:
        heights.setdefault(part.name, {}).update(dict.fromkeys(part.heights))
    return {name: {height: n for n, height in enumerate(found)} for name, found in heights.items()}


def join(
    groups: Sequence[tuple[str, Timeline]],
) -> tuple[list[tuple[str, str, Height]], Floats]:
    """Give the rows of all file IDs, and values[row, step, column]; NaN where a file has none."""
    rows: dict[tuple[str, str, Height], int] = {}
    for file_id, line in groups:
        for name, heights in levels_of(list(line.steps)).items():
            for height in heights:
                rows[file_id, name, height] = len(rows)
    placed = [(file_id, *pair) for file_id, line in groups for pair in line.steps.items()]
    count = 1 + max(max(steps) for _, _, steps in placed)
    columns = placed[0][1].values.shape[2]
    if len(rows) * count * columns > MAX_CELLS:
        raise ProbworksError(
            f"{len(rows):,} rows of {count:,} steps make a table of more than {MAX_CELLS:,} "
            "numbers, the limit. Take fewer files or variables."
        )
    values = np.full((len(rows), count, columns), np.nan)
    for file_id, part, steps in placed:
        levels = np.array([rows[file_id, part.name, height] for height in part.heights])
        values[levels[:, None], steps] = part.values
    return list(rows), values
