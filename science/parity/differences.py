"""What a comparison of two tables or datasets finds, and whether that is within limits."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..ensemble.coverage import counted
from ..errors import NoVerdictError, ProbworksError

Array = NDArray[Any]
Place = Mapping[str, Any]
"""A cell's keys or coordinates."""

STEP_NAMES = ("time", "step", "year", "date", "t", "month", "day", "timestep", "valid_time")


@dataclass(frozen=True)
class Limits:
    """The largest errors allowed in each column. With none given, every cell must be equal."""

    max_abs_error: float | None = None
    mae: float | None = None
    exact: Sequence[str] = ()

    def __str__(self) -> str:
        stated = (("max_abs_error", self.max_abs_error), ("mae", self.mae))
        parts = [f"{name} {limit:g}" for name, limit in stated if limit is not None]
        return ", ".join([*parts, *(f"{name} exact" for name in self.exact)]) if parts else "exact"


@dataclass(frozen=True)
class Steps:
    """Sums over the compared cells of each step."""

    name: str
    labels: Sequence[Any]
    cells: Array
    largest: Array
    total: Array

    def rows(self) -> list[tuple[Any, float, float]]:
        """Each step that has cells, with its largest and its mean error."""
        held = np.flatnonzero(self.cells)
        means = self.total[held] / self.cells[held]
        labels = (self.labels[at] for at in held.tolist())
        return list(zip(labels, self.largest[held].tolist(), means.tolist(), strict=True))


@dataclass(frozen=True)
class Cell:
    at: Place
    reference: Any
    current: Any

    def __str__(self) -> str:
        return f"{place_text(self.at)}: {self.reference!r} became {self.current!r}"


@dataclass(frozen=True)
class Column:
    """The errors of one column or variable. Unequal text counts as an error of 1."""

    name: str
    steps: Steps
    worst: Cell | None
    """None if all cells are equal."""
    absent: int = 0
    """Cells that are NaN on both sides."""
    exact: bool = False
    """No limit applies: it is text, or says where the cells lie."""

    @property
    def cells(self) -> int:
        return int(self.steps.cells.sum())

    @property
    def max_abs_error(self) -> float:
        return float(self.steps.largest.max(initial=0))

    @property
    def mae(self) -> float:
        return float(self.steps.total.sum()) / max(self.cells, 1)

    def miss(self, limits: Limits) -> str | None:
        """Say how the column misses the limits, if it does."""
        unlimited = limits.max_abs_error is None and limits.mae is None
        largest = f"largest error {self.max_abs_error:.3g}"
        if self.max_abs_error == 0:
            return None
        if unlimited or self.exact or find_name(self.name, limits.exact):
            return f"{self.name} must be equal: {largest} at {self.worst}"
        if limits.max_abs_error is not None and not self.max_abs_error <= limits.max_abs_error:
            return f"{self.name}: {largest} > {limits.max_abs_error:g} at {self.worst}"
        if limits.mae is not None and not self.mae <= limits.mae:
            return f"{self.name}: mean error {self.mae:.3g} > {limits.mae:g}"
        return None


@dataclass
class Comparison:
    keys: Sequence[str] = ()
    columns: list[Column] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Why the two do not align. Any of these fails, whatever the limits."""
    notes: list[str] = field(default_factory=list)
    """What was not compared."""
    rows: int | None = None
    """Of the reference, if it is a table."""
    draw: Callable[[Column], dict[str, Any]] | None = None
    """Gives a column's thumbnail at its worst step."""

    @property
    def cells(self) -> int:
        return sum(column.cells for column in self.columns)

    @property
    def steps(self) -> list[Any]:
        return next((list(c.steps.labels) for c in self.columns if c.steps.name), [])

    @property
    def rows_per_step(self) -> Any:
        return self.rows and label(self.rows / max(len(self.steps), 1))

    def thumbnail(self) -> dict[str, Any]:
        """Give the worst column at its worst step, for a map; empty if there is none to draw."""
        drawable = [column for column in self.columns if column.cells and not column.exact]
        worst = max(drawable, key=lambda c: (c.max_abs_error, c.cells), default=None)
        return self.draw(worst) if worst and self.draw else {}

    def misses(self, limits: Limits) -> list[str]:
        """List the columns beyond the limits, worst first."""
        if not self.problems:
            names = [*(column.name for column in self.columns), *self.keys]
            require_names("exact column", limits.exact, names)
            # Labels and coordinates that agree say nothing about values that are all NaN.
            measured = [c for c in self.columns if not c.exact] or self.columns
            if not any(c.cells for c in measured) and not any(c.worst for c in self.columns):
                raise NoVerdictError("Nothing was compared: neither side holds a value.")
        ordered = sorted(self.columns, key=lambda column: -column.max_abs_error)
        return [miss for column in ordered if (miss := column.miss(limits))]

    def figures(self) -> str:
        return (
            f"{counted(self.cells, 'value')} in {counted(len(self.columns), 'column')}, "
            f"largest error {max((c.max_abs_error for c in self.columns), default=0):.3g}, "
            f"mean error {max((c.mae for c in self.columns), default=0):.3g}"
        )

    def as_json(self, *, max_steps: int | None = None) -> dict[str, Any]:
        """Give plain values. `max_steps` keeps only that many of a column's worst steps."""
        columns = {}
        for column in self.columns:
            steps = column.steps.rows() if column.steps.name else []
            kept = sorted(range(len(steps)), key=lambda at: -steps[at][1])[:max_steps]
            columns[column.name] = {
                "cells": column.cells,
                "max_abs_error": column.max_abs_error,
                "mae": column.mae,
                "worst": vars(column.worst) if column.worst else None,
                "step": column.steps.name,
                "worst_step": steps[kept[0]][0] if kept and column.worst else None,
                "steps": [
                    dict(zip(("step", "max_abs_error", "mae"), steps[at], strict=True))
                    for at in sorted(kept)
                ],
            }
        return {
            "keys": list(self.keys),
            "cells": self.cells,
            "max_abs_error": max((c.max_abs_error for c in self.columns), default=None),
            "mae": max((c.mae for c in self.columns), default=None),
            "columns": columns,
            "notes": self.notes,
        }


def place_text(at: Place) -> str:
    shown = {name: float(f"{v:.15g}") if isinstance(v, float) else v for name, v in at.items()}
    return ", ".join(f"{name}={value}" for name, value in shown.items()) or "its only cell"


def label(value: Any) -> Any:
    """Give a key as people write it: 2014, not 2014.0."""
    value = value.item() if isinstance(value, np.generic) else value
    whole = isinstance(value, float) and math.isfinite(value) and value.is_integer()
    return int(value) if whole and abs(value) < 2**63 else value


def find_name(name: str, known: Collection[str]) -> str | None:
    """Find a name as it is, or else the one that differs only in letter case."""
    if name in known:
        return name
    alike = [other for other in known if other.lower() == name.lower()]
    return alike[0] if len(alike) == 1 else None


def require_names(what: str, names: Iterable[str], known: Collection[str]) -> list[str]:
    found = []
    for name in names:
        if (match := find_name(name, known)) is None:
            listed = ", ".join(list(known)[:30])
            raise ProbworksError(f"There is no {what} {name!r}; found: {listed}.")
        found.append(match)
    return found


def pair_names(
    result: Comparison,
    reference: Collection[str],
    current: Collection[str],
    ignore: Sequence[str],
) -> dict[str, str]:
    """Give each of the reference's names its twin, and record those that have none."""
    require_names("column to ignore", ignore, dict.fromkeys([*reference, *current]))
    left_out = {find_name(name, side) for name in ignore for side in (reference, current)}
    spare = [name for name in current if name not in reference]
    pairs = {}
    for name in reference:
        twin = name if name in current else find_name(name, spare)
        if name in left_out:
            result.notes.append(f"{name} is ignored on request")
        elif twin is None:
            result.problems.append(f"{name} is missing from the current file")
        else:
            pairs[name] = twin
    if extra := [name for name in spare if name not in left_out and name not in pairs.values()]:
        result.notes.append(f"not compared, as the reference lacks them: {', '.join(extra)}")
    return pairs


def cell_errors(reference: Array, current: Array) -> tuple[Array, Array | None, Array | None]:
    """Give |current - reference| and, if there is a NaN, where either and where only one has it.

    The error at a NaN is 0, as is that between equal infinities.
    """
    if reference.dtype.kind in "iu" and current.dtype.kind in "iu":
        gap = np.maximum(reference, current) - np.minimum(reference, current)
        # The difference may wrap around as a signed number, but never as an unsigned one.
        return gap.view(gap.dtype.str.replace("i", "u")).astype(np.float64), None, None
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.subtract(current, reference, dtype=np.float64)
    np.abs(errors, out=errors)
    if not math.isnan(errors.max(initial=0)):
        return errors, None, None
    errors[np.isnan(errors)] = 0
    first, second = np.isnan(reference), np.isnan(current)
    return errors, first | second, first ^ second


def one_sided(name: str, count: int, example: Cell) -> str:
    return f"{name} is NaN on one side only in {counted(count, 'cell')}, as at {example}"
