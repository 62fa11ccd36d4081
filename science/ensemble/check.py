"""probtest's rule: a run passes if it stays within a multiple of the ensemble's tolerances."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import ProbworksError
from .coverage import Aligned, Variables, align, counted, deviation, place, some
from .tables import Floats, Height, Stats, Tolerances, Variable

SLACK = 1e-15
_TINY_FIELD = 1e-9
_USUAL_FILLS = (-999, -999.9, -999.99, -9999, -99999, -999999, -32767, -32768, 32767, 9999)


@dataclass(frozen=True)
class Cell:
    """One statistic of one level at one step, in both runs."""

    file_id: str
    variable: str
    height: Height
    step: int
    statistic: str
    reference: float
    current: float
    deviation: float
    allowed: float
    """The factor times the tolerance, plus the slack."""
    ratio: float

    def __str__(self) -> str:
        return (
            f"step {self.step}, the {self.statistic} of "
            f"{place((self.file_id, self.variable, self.height))}: {self.current!r} against "
            f"{self.reference!r}, a deviation of {self.deviation:.2e}, "
            f"{self.ratio:.3g} times the {self.allowed:.2e} allowed"
        )


@dataclass(frozen=True, eq=False)
class Comparison:
    """The verdict on one run. The arrays go by variable, step and statistic."""

    gaps: Sequence[str]
    """What could not be compared but had to be. Each one fails the run."""
    warnings: Sequence[str]
    left_out: Sequence[str]
    compared: dict[str, int]
    """How many `numbers`, `variables`, `levels` and `steps`."""
    first: Cell | None
    """The worst number outside its tolerance at the first step that has one."""
    worst: Cell | None
    variables: Sequence[Variable]
    statistics: Sequence[str]
    deviations: Floats
    """The largest over heights; infinite where one run has no number."""
    tolerances: Floats
    """With the factor applied."""
    ratios: Floats
    """Deviation over what is allowed; infinite at a gap."""
    outside: NDArray[np.bool_]

    @property
    def passed(self) -> bool:
        return not self.gaps and not self.outside.any()

    @property
    def ranking(self) -> list[int]:
        """Indices of the variables: failing ones first, then by their largest ratio."""
        largest = np.nan_to_num(self.ratios, nan=-1).max(axis=(1, 2))
        return list(np.lexsort((-largest, ~self.outside.any(axis=(1, 2)))).tolist())

    @property
    def failing(self) -> list[int]:
        return [n for n in self.ranking if self.outside[n].any()]

    @property
    def summary(self) -> str:
        """One line: how much a pass compared, or where and by how much a failure missed."""
        parts = list(self.gaps)
        if self.first:
            parts.append(f"first outside at {self.first}")
            parts.append(
                f"{len(self.failing)} of {counted(len(self.variables), 'variable')} failed"
            )
        elif self.passed and self.worst:
            numbers, variables, levels, steps = (
                counted(count, noun[:-1]) for noun, count in self.compared.items()
            )
            parts.append(f"{numbers} within tolerance ({variables}, {levels}, {steps})")
            parts.append(f"the closest uses {self.worst.ratio:.0%} of what is allowed")
        return "; ".join(parts + [f"left out {steps}" for steps in self.left_out])

    def details(self, limit: int = 500) -> dict[str, Any]:
        """Plain values, with the `limit` worst variables."""
        return {
            "compared": self.compared,
            "gaps": list(self.gaps),
            "warnings": list(self.warnings),
            "left_out": list(self.left_out),
            "first": asdict(self.first) if self.first else None,
            "worst": asdict(self.worst) if self.worst else None,
            "variables": [
                {
                    "file_id": self.variables[n][0],
                    "variable": self.variables[n][1],
                    "ratio": float(np.fmax.reduce(self.ratios[n], axis=None)),
                    "failing_steps": np.flatnonzero(self.outside[n].any(axis=1)).tolist()[:100],
                }
                for n in self.ranking[:limit]
            ],
        }


def slack_of(sizes: Floats) -> Floats:
    """Give the rounding allowed on top of a tolerance, for fields whose largest size is given.

    Below 1 the deviation is absolute, so a fixed slack would swallow a tiny field whole.
    """
    return SLACK * np.where((sizes > 0) & (sizes < _TINY_FIELD), sizes, 1)


def variable_slack(reference: Stats, variables: Variables) -> Floats:
    sizes = np.nan_to_num(np.abs(reference.values), posinf=0).max(axis=(1, 2), keepdims=True)
    return slack_of(variables.largest(sizes))


def usable(tolerances: Floats) -> Floats:
    """An infinite tolerance would pass anything, so it counts as none."""
    return np.where(np.isfinite(tolerances) & (tolerances >= 0), tolerances, np.nan)


def _laid_out(tolerances: Tolerances, reference: Stats, variables: Variables) -> Floats:
    row_of = {row: n for n, row in enumerate(tolerances.rows)}
    if twice := [row[1] for n, row in enumerate(tolerances.rows) if row_of[row] != n]:
        raise ProbworksError(f"{tolerances.source} has more than one row for {some(twice)}.")
    column_of = {name: n for n, name in enumerate(tolerances.statistics)}
    index = np.ix_(
        [row_of.get(name, -1) for name in variables.names],
        [step if step < tolerances.steps else -1 for step in range(reference.steps)],
        [column_of.get(name, -1) for name in reference.statistics],
    )
    return usable(np.pad(tolerances.values, (0, 1), constant_values=np.nan)[index])


def _stale_reference(
    reference: Stats, aligned: Aligned, beyond: NDArray[np.bool_]
) -> Iterator[str]:
    """Recognise, among failing rows, stats that probtest took from undecoded values."""
    rows = beyond.any(axis=(1, 2))
    extremes = [n for n, name in enumerate(reference.statistics) if name in ("max", "min")]
    old, new = (values[rows][..., extremes] for values in (aligned.reference, aligned.current))
    names = np.array([row[1] for row in reference.rows])[rows]
    differs = np.isfinite(old) & np.isfinite(new) & (old != new)
    near_fill = np.isclose(old[..., None], _USUAL_FILLS, rtol=1e-7).any(axis=-1)
    if (filled := (differs & ((np.abs(old) >= 1e19) | near_fill)).any(axis=(1, 2))).any():
        yield (
            f"the reference seems to hold fill values in {some(names[filled])}, which stats now "
            'leaves out. Make it again, or set "fill_value_key": null for the file type'
        )
    whole = (differs & (old == old.round()) & (new != new.round()) & (np.abs(old) < 2**16)).all(
        axis=(1, 2)
    )
    if extremes and (packed := whole & ~filled & (np.abs(old) > 100).any(axis=(1, 2))).any():
        yield (
            f"the reference seems to hold packed integers in {some(names[packed])}, which stats "
            "now unpacks. Make it again"
        )


def check_stats(
    reference: Stats,
    current: Stats,
    tolerances: Tolerances,
    *,
    factor: float,
    allow_short: bool = False,
) -> Comparison:
    """Fail if deviation - factor * tolerance exceeds the slack anywhere, or if there is a gap."""
    aligned = align(reference, current, allow_short=allow_short)
    variables = Variables(reference)
    measure = deviation(aligned.reference, aligned.current)
    largest = variables.largest(measure)
    slack = variable_slack(reference, variables)
    with np.errstate(all="ignore"):
        limits = usable(factor * _laid_out(tolerances, reference, variables))
        unlimited = ~np.isnan(largest) & np.isnan(limits)
        outside = (largest - limits > slack) | unlimited
        ratios = np.where(unlimited, np.inf, largest / (limits + slack))
        allowed = (limits + slack)[variables.of_row]
        numbers = np.isfinite(aligned.reference) & np.isfinite(aligned.current) & ~np.isnan(allowed)
        beyond = numbers & (measure - limits[variables.of_row] > slack[variables.of_row])
        shares = np.where(numbers, np.nan_to_num(measure / allowed), -1)

    def named(where: ArrayLike) -> str:
        return some(variables.names[n][1] for n in np.flatnonzero(where))

    def largest_cell(where: NDArray[np.bool_]) -> Cell | None:
        if not where.any():
            return None
        at = tuple(map(int, np.unravel_index(np.where(where, shares, -1).argmax(), where.shape)))
        figures = (aligned.reference, aligned.current, measure, allowed, shares)
        label = *reference.rows[at[0]], at[1], reference.statistics[at[2]]
        return Cell(*label, *(float(figure[at]) for figure in figures))

    gaps = list(aligned.gaps)
    if unlimited.any():
        step = unlimited.any(axis=(0, 2)).argmax()
        gaps.append(
            f"{tolerances.source or 'the ensemble'} has no finite tolerance for "
            f"{named(unlimited.any(axis=(1, 2)))}, first at step {step}"
        )
    warnings = [f"not in the reference, so not checked: {extra}" for extra in aligned.untested]
    if empty := named(np.isnan(largest).all(axis=(1, 2))):
        warnings.append(f"no number in either run, so not checked: {empty}")
    if loose := named((limits >= 1).any(axis=(1, 2))):
        warnings.append(f"the tolerance lets an error of 100% pass in {loose}")
    if not (limits > 0).any() and (limits == 0).any():
        warnings.append("all tolerances are zero. Did the perturbation reach the model?")
    if beyond.any():
        warnings += _stale_reference(reference, aligned, beyond)
    levels = numbers.any(axis=(1, 2))
    first_step = np.arange(reference.steps)[:, None] == beyond.any(axis=(0, 2)).argmax()
    return Comparison(
        gaps=gaps,
        warnings=warnings,
        left_out=aligned.left_out,
        compared={
            "numbers": int(numbers.sum()),
            "variables": len(set(variables.of_row[levels].tolist())),
            "levels": int(levels.sum()),
            "steps": int(numbers.any(axis=(0, 2)).sum()),
        },
        first=largest_cell(beyond & first_step),
        worst=largest_cell(numbers),
        variables=variables.names,
        statistics=reference.statistics,
        deviations=largest,
        tolerances=limits,
        ratios=ratios,
        outside=outside,
    )
