"""The calibrated rule's verdict on one run."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from ..ensemble.coverage import counted, place, some
from ..ensemble.tables import Floats, Height
from .calibrated import Calibration
from .diagnosis import Diagnosis
from .distances import DISTANCES, Reference, Run
from .scales import sustained

BLIND = ("empty", "brief", "saturated", "rounded", "switch")
"""The findings that make a pass cover less than it seems to."""
JUMP = 4.0
"""A run that leaves its limits by less than this crept over them, which no switch does."""
FAINT_DOUBT = 4.0
"""How far a harmless port may exceed the limits of a faint and partial perturbation."""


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
        size = f"{self.ratio:.3g} times the limit" if self.ratio < 1e30 else "where none may differ"
        return (
            f"step {self.step}, {place((self.file_id, self.variable, self.level))}, {what} off by "
            f"{self.difference:.2g}, {size}"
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


def _doubt(calibration: Calibration, first: Divergence | None, ratio: float) -> str:
    """Say why a run can be called neither right nor wrong, if so."""
    diagnosis = calibration.diagnosis
    if diagnosis.shortage() or not first:
        return diagnosis.obstacle or diagnosis.shortage()
    common = diagnosis.outliers > max(2, (diagnosis.members + diagnosis.outliers) // 10)
    if common and first.ratio > JUMP and ratio < diagnosis.farthest_outlier:
        return (
            f"outside at {first}, but {diagnosis.outliers} members jump as far, so a switch in the "
            "model may have flipped. If these outliers are sound, shorten the run"
        )
    if calibration.faint and ratio < FAINT_DOUBT:
        return (
            f"outside at {first}, but rounding can do that where the perturbation hardly reached "
            "some fields. Perturb every prognostic field"
        )
    return ""


def _why_failed(
    reference: Reference, calibration: Calibration, first: Divergence, ratios: Floats
) -> Iterator[str]:
    yield f"first outside at {first}"
    variable, step = np.unravel_index(ratios.argmax(), ratios.shape)
    if first.ratio < ratios.max() < 1e30:
        yield f"worst {ratios.max():.3g} times in {reference.name(int(variable))} at step {step}"
    yield f"{(ratios.max(axis=1) > 1).sum()} of {counted(len(ratios), 'variable')} failed"
    name = reference.name(reference.variables.index((first.file_id, first.variable)))
    for finding in calibration.diagnosis.findings:
        if finding["kind"] == "unreached" and name in finding["names"]:
            yield f"the perturbation never reached {name}, so it is held to rounding"


def _blind_spots(diagnosis: Diagnosis, projections: bool, untested: Sequence[str]) -> Iterator[str]:
    """Say what a pass does not cover."""
    if sizes := [each["whole_field"] for each in diagnosis.visible if each["whole_field"]]:
        yield f"a relative error of {max(sizes):.1e} in any one field would have shown"
    if not projections:
        yield "without projections, so misplaced values would not show"
    yield from (each["message"] for each in diagnosis.findings if each["kind"] in BLIND)
    if untested:
        yield f"not in the reference: {some(untested)}"


def judge(
    reference: Reference, calibration: Calibration, run: Run, known_gaps: Sequence[str] = ()
) -> Judgement:
    """Fail a run that lacks data or exceeds a limit; pass one only if the ensemble is sound."""
    measured = reference.measure(run)
    gaps = [*measured.gaps, *known_gaps]
    distances = np.abs(measured.signed)
    ratios = sustained(distances / calibration.threshold[..., : distances.shape[2]])

    def worst_of(step: int) -> Divergence:
        row, kind = divmod(int(ratios[:, step].argmax()), ratios.shape[2])
        relative, ratio = float(distances[row, step, kind]), float(ratios[row, step, kind])
        difference = relative * float(reference.size[row])
        file_id, name, level = reference.rows[row]
        return Divergence(file_id, name, level, step, DISTANCES[kind], difference, relative, ratio)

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
        outcome, parts = "fail", gaps + [f"first outside at {first}"] * bool(first)
    elif doubt := _doubt(calibration, first, worst.ratio):
        outcome, parts = "error", [doubt]
    elif first:
        outcome, parts = "fail", [*_why_failed(reference, calibration, first, by_variable)]
    else:
        amount = ", ".join(counted(count, noun[:-1]) for noun, count in compared.items())
        members = counted(calibration.diagnosis.members, "member")
        closest = f"the closest uses {worst.ratio:.0%}{' (marginal)' * marginal}"
        outcome = "pass"
        parts = [
            f"{amount} within the limits of {members}",
            closest if worst.ratio else "identical to the reference",
            *_blind_spots(calibration.diagnosis, projections, measured.untested),
        ]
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
        departure=reference.departure(distances),
    )
