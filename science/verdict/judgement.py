"""The calibrated rule's verdict on one run."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from ..ensemble.coverage import counted, place, some
from ..ensemble.tables import Floats, Height
from .calibrated import Calibration, departure
from .distances import DISTANCES, Reference, Run
from .scales import sustained

BLIND = ("empty", "brief", "saturated")
"""The findings that make a pass cover less than it seems to."""


@dataclass(frozen=True)
class Divergence:
    """One distance of one level at one step."""

    file_id: str
    variable: str
    level: Height
    step: int
    statistic: str
    difference: float
    """In the variable's units."""
    relative: float
    """Beside the level's largest magnitude."""
    ratio: float

    def __str__(self) -> str:
        what = "cell values (RMS)" if self.statistic == "projections" else self.statistic
        return (
            f"step {self.step}, {place((self.file_id, self.variable, self.level))}, {what} off by "
            f"{self.difference:.2g}, {self.ratio:.3g} times the limit"
        )


@dataclass(frozen=True, eq=False)
class Judgement:
    outcome: Literal["pass", "fail", "error"]
    summary: str
    ratio: float
    """The largest distance over its limit. Above 1 the run fails; infinite if it lacks data."""
    first: Divergence | None
    """The worst distance at the first step that has one outside its limit."""
    worst: Divergence
    gaps: Sequence[str]
    untested: Sequence[str]
    compared: dict[str, int]
    projections: bool
    marginal: bool
    """It passes only because some field was hardly perturbed, which widens the limits."""
    ratios: Floats
    """`[variable, step]`"""
    departure: Floats
    """`[variable, step]`, to hold against the calibration's envelope."""

    def record(self) -> dict[str, Any]:
        """Give all but the arrays as plain values."""
        return {key: value for key, value in asdict(self).items() if not hasattr(value, "shape")}


def _doubt(calibration: Calibration, ratio: float) -> str:
    """Say why a run outside the limits cannot be called wrong, if so."""
    diagnosis = calibration.diagnosis
    if diagnosis.shortage():
        return diagnosis.obstacle or diagnosis.shortage()
    common = diagnosis.outliers > max(1, (diagnosis.members + diagnosis.outliers) // 10)
    if common and 1 < ratio < diagnosis.farthest_outlier:
        return (
            f"{diagnosis.outliers} members jump as far as this run, so a switch in the model may "
            "have flipped. Look at these outliers; if they are sound, raise the amplitude"
        )
    return ""


def judge(
    reference: Reference, calibration: Calibration, run: Run, known_gaps: Sequence[str] = ()
) -> Judgement:
    """Fail a run that lacks data or exceeds a limit; pass one only if the ensemble is sound."""
    measured = reference.measure(run)
    gaps = [*measured.gaps, *known_gaps]
    distances = np.abs(measured.signed)
    ratios = sustained(distances / calibration.threshold[..., : distances.shape[2]])

    def worst_of(step: int) -> Divergence:
        row, kind = np.unravel_index(ratios[:, step].argmax(), ratios[:, step].shape)
        relative, ratio = float(distances[row, step, kind]), float(ratios[row, step, kind])
        difference = relative * float(reference.size[row])
        return Divergence(*reference.rows[row], step, DISTANCES[kind], difference, relative, ratio)

    by_variable = reference.largest(ratios.max(axis=2))
    by_step = by_variable.max(axis=0)
    worst = worst_of(int(by_step.argmax()))
    first = worst_of(int((by_step > 1).argmax())) if worst.ratio > 1 else None
    levels = reference.present.any(axis=1)
    compared = {
        "variables": len(set(reference.owner[levels].tolist())),
        "levels": int(levels.sum()),
        "steps": int(reference.present.any(axis=0).sum()),
    }
    projections = bool(reference.projections)
    marginal = 1 / calibration.leniency < worst.ratio <= 1

    outcome: Literal["pass", "fail", "error"]
    if gaps:
        outcome, parts = "fail", gaps
    elif doubt := _doubt(calibration, worst.ratio):
        outcome, parts = "error", [doubt]
    elif first:
        failing = np.flatnonzero(by_variable.max(axis=1) > 1)
        outcome, parts = "fail", [f"first outside at {first}"]
        if worst != first:
            parts.append(f"worst {worst.ratio:.3g} times in {worst.variable} at step {worst.step}")
        parts.append(f"{len(failing)} of {counted(compared['variables'], 'variable')} failed")
    elif calibration.diagnosis.obstacle:
        outcome, parts = "error", [calibration.diagnosis.obstacle]
    else:
        amount = ", ".join(counted(count, noun[:-1]) for noun, count in compared.items())
        members = counted(calibration.diagnosis.members, "member")
        outcome = "pass"
        parts = [
            f"{amount} within the limits of {members}",
            f"the closest uses {worst.ratio:.0%}{' (marginal)' * marginal}",
        ]
        parts += ["without projections, so misplaced values would not show"] * (not projections)
        parts += [
            each["message"] for each in calibration.diagnosis.findings if each["kind"] in BLIND
        ]
        parts += [f"not in the reference: {some(measured.untested)}"] * bool(measured.untested)
    return Judgement(
        outcome=outcome,
        summary="; ".join(parts),
        ratio=np.inf if gaps else worst.ratio,
        first=first,
        worst=worst,
        gaps=gaps,
        untested=measured.untested,
        compared=compared,
        projections=projections,
        marginal=marginal,
        ratios=by_variable,
        departure=departure(reference, distances),
    )
