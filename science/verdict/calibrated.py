"""Limits that a member of the ensemble exceeds at a stated rate.

Each member is scored against the scales of the others. The logarithms of these scores are taken
as normal, which gives each variable a prediction limit for one new run.
"""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from ..ensemble.tables import Floats, Variable
from ..errors import ProbworksError
from ..files import replacing
from .diagnosis import Census, Diagnosis, diagnose, hardly_reached
from .distances import Reference, Run
from .members import Members
from .options import ALPHA, FEWEST_MEMBERS
from .scales import Scales, Storage, infer_storage, scores
from .switches import jumping_together, left_out_scores

PILOT = 25
"""Members whose median tells what is usual, and so which members are outliers."""
OUTLIER = 20.0
"""How many times the usual score makes a member an outlier."""
LOWEST_LIMIT = 2.5
LENIENCY = 3.0
"""How far a port may exceed the limits when some field was hardly perturbed."""
FAINT = 20.0
"""An amplitude of fewer units in the last place is no stronger than a port's own rounding."""
FORMAT = 1


@dataclass(frozen=True, eq=False)
class Calibration:
    threshold: Floats
    """`[row, step, distance]`: the largest distance that passes."""
    envelope: Floats
    """`[2, variable, step]`: the least and the greatest member's `departure`."""
    diagnosis: Diagnosis
    alpha: float
    leniency: float
    faint: bool
    """Some field was hardly reached, and by a perturbation no stronger than rounding."""

    @property
    def false_alarm_rate(self) -> float:
        """A run like an outlier that was set aside would fail, so their share adds to `alpha`."""
        diagnosis = self.diagnosis
        return self.alpha + diagnosis.outliers / max(diagnosis.members + diagnosis.outliers, 1)

    def record(self) -> dict[str, Any]:
        """Give what users are told of the ensemble, as plain values."""
        return {
            "members": self.diagnosis.members,
            "false_alarm_rate": self.false_alarm_rate,
            "findings": self.diagnosis.findings,
            "visible": self.diagnosis.visible,
        }

    def save(self, path: Path) -> None:
        about = {"format": FORMAT, "alpha": self.alpha, "leniency": self.leniency}
        text = json.dumps(about | {"faint": self.faint, "diagnosis": asdict(self.diagnosis)})
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, threshold=self.threshold, envelope=self.envelope, about=text.encode())

    @staticmethod
    def load(path: Path) -> "Calibration":
        with np.load(path) as stored:
            about = json.loads(stored["about"].item())
            if about.pop("format") > FORMAT:
                raise ProbworksError(f"{path} was written by a newer version of probworks.")
            about["diagnosis"] = Diagnosis(**about["diagnosis"])
            return Calibration(stored["threshold"], stored["envelope"], **about)


def _pilot(members: Members) -> list[str]:
    """Sort out copies until enough distinct members are found."""
    found: dict[bytes, str] = {}
    stride = max(1, len(members.names) // PILOT)
    for name in (name for start in range(stride) for name in members.names[start::stride]):
        signed = members.signed(name)
        if signed.any():
            found.setdefault(_digest(signed), name)
        if len(found) == PILOT:
            break
    return [*found.values()] or members.names[:1]


def _median(members: Members, names: Sequence[str]) -> Floats:
    stack, middle = np.empty((len(names), *members.shape)), (len(names) - 1) // 2
    for distances, name in zip(stack, names, strict=True):
        np.abs(members.signed(name), out=distances)
    stack.partition(middle, axis=0)
    return np.array(stack[middle])


def _digest(signed: Floats) -> bytes:
    return hashlib.sha1(signed.data, usedforsecurity=False).digest()


def student_quantile(freedom: int, tail: float) -> float:
    """Give the t that is exceeded with probability `tail`. SciPy is too slow to import.

    With t = sqrt(freedom) / tan(x), the density is proportional to sin(x)^(freedom - 1).
    """
    x = np.linspace(0, np.pi / 2, 50_001)
    above = np.cumsum(np.sin(x[1:] - x[1] / 2) ** (freedom - 1))
    return float(np.sqrt(freedom) / np.tan(np.interp(2 * tail * above[-1], above, x[1:])))


def _limits(left_out: Floats, alpha: float) -> Floats:
    """Turn scores `[member, variable]` into limits that together err at the rate `alpha`."""
    count, varying = len(left_out), left_out.any(axis=0)
    logarithms = np.log(np.maximum(left_out, 1))
    quantile = student_quantile(count - 1, alpha / varying.sum()) * np.sqrt(1 + 1 / count)
    reach = logarithms.mean(axis=0) + quantile * logarithms.std(axis=0, ddof=1)
    limits: Floats = np.exp(np.minimum(reach, 200))
    limits = np.maximum(limits, max(LOWEST_LIMIT, float(np.median(limits[varying]))))
    # From 1 / alpha members on, their own ranks bound the rate, whatever shape the tail has.
    ranked = np.sort((left_out / limits).max(axis=1))
    beyond = int(alpha * (count + 1))
    return limits * max(1.0, float(ranked[-beyond])) if beyond else limits


def _take_census(
    reference: Reference,
    members: Members,
    amplitude: float,
    storage: Mapping[Variable, Storage],
    earliest_switch: int,
) -> tuple[Census, Scales]:
    """Tell usable members from copies and outliers."""
    census, pilot = Census(reference, members.shape, amplitude), _pilot(members)
    # An overstated amplitude would raise every floor, so the members have the last word.
    seen = np.median([reference.departure(np.abs(members.signed(name))).max() for name in pilot])
    scales = Scales(reference, min(amplitude, 10 * float(seen)) or amplitude, storage)
    usual = scales.widen(_median(members, pilot))
    usual_scores = [scores(reference, np.abs(members.signed(name)), usual) for name in pilot]
    far = OUTLIER * np.maximum(np.median(usual_scores, axis=0), 1)

    digests: set[bytes] = set()
    onsets: dict[str, int] = {}
    for name in members.names:
        signed = members.signed(name)
        distances, digest = np.abs(signed), _digest(signed)
        excess = scores(reference, distances, usual) / far
        if not distances.any():
            census.identical.append(name)
        elif digest in digests:
            census.repeated.append(name)
        elif excess.max() > 1:
            census.outliers[name] = (int(excess.argmax()), float(excess.max()) * OUTLIER)
            outside = reference.largest((distances / usual).max(axis=2)) > far[:, None]
            onsets[name] = int(outside.any(axis=0).argmax())
        else:
            census.add(name, signed)
        digests.add(digest)
    # A member that is far out from the start may have run with another build or input.
    late = [name for name, step in onsets.items() if step >= earliest_switch]
    for name in jumping_together(members, census, scales, late):
        census.switched[name] = census.outliers.pop(name)[0], onsets[name]
        census.add(name, members.signed(name))
    return census, scales


def calibrate(
    reference: Reference,
    readers: Mapping[str, Callable[[], Run]],
    *,
    amplitude: float,
    alpha: float = ALPHA,
    storage: Mapping[Variable, Storage] | None = None,
    processes: int = 1,
    earliest_switch: int = 1,
) -> Calibration:
    """Derive the limits from the members, each given by its name and a function that reads it.

    Time is linear in the members and memory bounded. Copies and outliers are set aside, because
    either would make the limits wrong. With too few others, only the diagnosis is of use.
    Members that jump before the step `earliest_switch` stay outliers, however many do so.
    More `processes` are forked, so they suit only a caller that runs no threads.
    """
    with TemporaryFile() as scratch:
        members = Members(reference, readers, scratch)
        members.read_ahead(processes)
        storage = infer_storage(reference) if storage is None else storage
        census, scales = _take_census(reference, members, amplitude, storage, earliest_switch)
        count = len(census.used)
        limits = np.full(len(reference.variables), LOWEST_LIMIT)
        if count >= FEWEST_MEMBERS:
            left_out = [
                left_out_scores(reference, scales, members.signed(name), census.squares, count)
                for name in census.used
            ]
            limits = _limits(np.array(left_out), alpha)
    weak = hardly_reached(census, scales)
    leniency = LENIENCY if weak.any() else 1.0
    faint = bool((scales.amplitude < FAINT * scales.resolution[weak]).any())
    limits = limits[reference.owner, None, None]
    # The floor is known, not estimated, so it takes no more than the lowest limit.
    threshold = leniency * limits * scales.widen(census.spread(), LOWEST_LIMIT / limits)
    diagnosis = diagnose(census, scales, threshold)
    return Calibration(threshold, census.envelope, diagnosis, alpha, leniency, faint)
