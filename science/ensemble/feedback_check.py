"""Tolerances and checks for feedback files: model values may stray, all else must be equal."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..delimited import parse_delimited, read_text
from ..errors import ProbworksError
from ..files import replacing
from .check import slack_of, usable
from .coverage import counted, deviation, some
from .feedback import (
    MODEL_VALUES,
    OBSERVATION_KEYS,
    Column,
    Feedback,
    Part,
    differing,
    open_feedback,
)
from .tables import Floats, parse_numbers

Rules = Mapping[str, Sequence[float]]
"""For some variables, values that may stand in for each other."""

MAX_EXAMPLES = 1000
_WRITTEN_AT_ONCE = 10_000
_BOOKKEEPING = ("source", "i_body", "l_body", "record")


@dataclass(frozen=True)
class Difference:
    variable: str
    problem: str
    examples: Sequence[str] = ()


@dataclass(frozen=True)
class FeedbackComparison:
    differences: Sequence[Difference]
    compared: dict[str, int]
    warnings: Sequence[str] = ()

    @property
    def passed(self) -> bool:
        return not self.differences

    @property
    def summary(self) -> str:
        if self.passed:
            return ", ".join(counted(n, noun[:-1]) for noun, n in self.compared.items()) + " agree"
        return "; ".join(f"{each.variable}: {each.problem}" for each in self.differences)

    def details(self) -> dict[str, Any]:
        found = [vars(each) | {"examples": list(each.examples[:10])} for each in self.differences]
        return {"compared": self.compared, "warnings": list(self.warnings), "differences": found}


def _shown(value: Any) -> str:
    return value.decode(errors="replace").strip() if isinstance(value, bytes) else str(value)


def _difference(
    reference: Feedback,
    name: str,
    part: Part,
    problem: str,
    wrong: NDArray[np.bool_],
    figures: Mapping[str, Column],
) -> Iterator[Difference]:
    """Describe the cells that are `wrong`, if there are any."""
    if wrong.any():
        cells = np.unravel_index(np.flatnonzero(wrong)[:MAX_EXAMPLES], wrong.shape)
        keys = OBSERVATION_KEYS if part == "observation" else ("lat", "lon", "statid", "time_nomi")
        shown = {key: reference.column(key, part)[cells[0]] for key in keys}
        shown |= {label: values[cells] for label, values in figures.items()}
        examples = [
            f"{part} {row}: " + ", ".join(f"{key} {_shown(v[n])}" for key, v in shown.items())
            for n, row in enumerate(cells[0])
        ]
        yield Difference(name, f"{int(wrong.sum()):,} of {wrong.size:,} {problem}", examples)


def _unequal(
    reference: Feedback, current: Feedback, columns: Iterable[tuple[str, Part]], rules: Rules
) -> Iterator[Difference]:
    for name, part in columns:
        if current.parts.get(name) != reference.parts[name]:
            yield Difference(name, f"missing from {current.path}")
            continue
        a, b = reference.column(name, part), current.column(name, part)
        if a.shape != b.shape:
            yield Difference(name, f"the shape is {b.shape}, not {a.shape}")
            continue
        wrong = differing(a, b)
        if name in rules:
            wrong[wrong] = ~(np.isin(a[wrong], rules[name]) & np.isin(b[wrong], rules[name]))
        figures = {"reference": a, "current": b}
        yield from _difference(reference, name, part, f"{part} values differ", wrong, figures)


def _other_size(reference: Feedback, current: Feedback) -> list[Difference]:
    return [
        Difference(name, f"{theirs:,}, not {ours:,}")
        for name, ours, theirs in (
            ("reports", reference.reports, current.reports),
            ("observations", reference.observations, current.observations),
        )
        if ours != theirs
    ]


def _outside(
    reference: Feedback, a: Floats, b: Floats, tolerance: Floats | float, factor: float
) -> Iterator[Difference]:
    if a.shape != b.shape:
        yield Difference(MODEL_VALUES, f"{counted(b.shape[1], 'model run')}, not {a.shape[1]}")
    elif isinstance(tolerance, np.ndarray) and tolerance.size != a.size:
        yield Difference(MODEL_VALUES, f"{tolerance.size:,} tolerances for {a.size:,} values")
    else:
        measure = deviation(a, b)
        with np.errstate(all="ignore"):
            limits = usable(factor * np.asarray(tolerance))
            limits = limits.reshape(a.shape) if limits.ndim else np.broadcast_to(limits, a.shape)
            slack = slack_of(np.abs(a).max(where=np.isfinite(a), initial=0))
            wrong = ~np.isnan(measure) & ~(measure - limits <= slack)
        figures = {"reference": a, "current": b, "deviation": measure, "allowed": limits}
        problem = "values are outside their tolerance, or have none"
        yield from _difference(reference, MODEL_VALUES, "observation", problem, wrong, figures)
        if not np.isfinite(measure).any():
            yield Difference(MODEL_VALUES, "no number could be compared")


def check_feedback(
    reference_file: Path,
    current_file: Path,
    tolerance: Floats | float,
    *,
    factor: float,
    rules: Rules,
) -> FeedbackComparison:
    """Compare two files, with one tolerance for each model value or the same for all."""
    with open_feedback(reference_file) as reference, open_feedback(current_file) as current:
        names = [name for name in reference.parts if name not in _BOOKKEEPING]
        compared = {"reports": reference.reports, "observations": reference.observations}
        if differences := _other_size(reference, current):
            return FeedbackComparison(differences, dict.fromkeys(compared, 0))
        columns: list[tuple[str, Part]] = [(name, reference.parts[name]) for name in names]
        differences += _unequal(reference, current, columns, rules)
        if not differences:  # equal reports may still share out the observations differently
            repeated = [name for name in OBSERVATION_KEYS if reference.parts[name] == "report"]
            differences += _unequal(
                reference, current, [(n, "observation") for n in repeated], rules
            )
        values = reference.model_values(), current.model_values()
        differences += _outside(reference, *values, tolerance, factor)
        extra = some(name for name in current.parts if name not in (*names, *_BOOKKEEPING))
        warnings = [f"not in the reference, so not checked: {extra}"] * bool(extra)
        return FeedbackComparison(differences, compared | {"variables": len(names) + 1}, warnings)


def feedback_tolerances(reference_file: Path, members: Iterable[Path]) -> Floats:
    """Give each model value's largest deviation over the members."""
    with open_feedback(reference_file) as reference:
        values = reference.model_values()
        largest = np.full(values.shape, np.nan)
        keys: list[tuple[str, Part]] = [(name, "observation") for name in OBSERVATION_KEYS]
        for path in members:
            with open_feedback(path) as member:
                faults = _other_size(reference, member) or [*_unequal(reference, member, keys, {})]
                found = member.model_values()
            # Any finite deviation is within this limit.
            faults = faults or [*_outside(reference, values, found, np.finfo(float).max, 1)]
            if faults:
                raise ProbworksError(
                    f"{path} cannot give tolerances beside {reference_file}: {faults[0].variable}: "
                    f"{'; '.join([faults[0].problem, *faults[0].examples[:1]])}."
                )
            largest = np.fmax(largest, deviation(values, found))
    return largest.ravel()


def write_feedback_tolerances(path: Path, tolerances: Floats) -> None:
    with replacing(path) as scratch, scratch.open("w", newline="") as file:
        file.write(",0\n")
        for start in range(0, len(tolerances), _WRITTEN_AT_ONCE):
            part = enumerate(tolerances[start : start + _WRITTEN_AT_ONCE].tolist(), start)
            file.write("".join([f"{n},{value!r}\n" for n, value in part]).replace("nan", ""))


def read_feedback_tolerances(path: Path) -> Floats:
    """Read `INDEX,VALUE` lines below a header whose names do not matter."""
    text = read_text(path)
    pairs = parse_numbers(text.splitlines()[1:])
    if pairs is None or pairs.shape[1] != 2:
        table = parse_delimited(text, path)
        rows = list(table.rows())[1:]
        numbers = [[table.number(c, line) for c in row] for line, row in rows if len(row) == 2]
        pairs = np.array(numbers if len(numbers) == len(rows) else [[math.nan] * 2]).reshape(-1, 2)
    pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
    if not np.array_equal(pairs[:, 0], np.arange(len(pairs))):
        raise ProbworksError(
            f"{path} holds no tolerances of a feedback file: below the header, each line should "
            "be INDEX,VALUE, counting from 0."
        )
    return pairs[:, 1]
