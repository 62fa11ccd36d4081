"""What is wrong with an ensemble itself, and which errors it could have seen."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..ensemble.coverage import counted, some
from ..ensemble.tables import Floats
from .distances import MAX, MIN, PROJECTIONS, Reference
from .options import FEWEST_MEMBERS
from .scales import Scales, sustained

SATURATED = 0.1
"""A limit this large, beside a level's size or its range, lets any plausible field pass."""
WEAK = 0.3
"""A field whose spread stays below this share of the amplitude was not itself perturbed."""
OFFSET = 100.0
"""Members this many scales from the reference, all on one side, were not made from it."""
FILL = 1e17


@dataclass(frozen=True)
class Diagnosis:
    """Plain JSON values."""

    members: int
    """Those that the limits rest on."""
    outliers: int
    farthest_outlier: float
    obstacle: str
    """Why no rule may give a pass with this ensemble; empty if one may."""
    findings: Sequence[Mapping[str, Any]]
    """Each has a `kind`, a `message`, and the `names` of the members or variables it is about."""
    visible: Sequence[Mapping[str, Any]]
    """For each variable, the smallest relative errors that would have failed."""

    def shortage(self) -> str:
        """Say why the calibrated rule cannot be applied, if so."""
        if self.members >= FEWEST_MEMBERS:
            return ""
        unusable = ("identical", "repeated", "outlier")
        causes = [each["message"] for each in self.findings if each["kind"] in unusable]
        return (
            f"only {self.members} distinct members are left, and the calibrated rule needs "
            f"{FEWEST_MEMBERS}: {'; '.join(causes) or 'add members'}"
        )


class Census:
    """Running sums over the usable members, and the names of the others."""

    def __init__(self, reference: Reference, shape: tuple[int, ...], amplitude: float) -> None:
        self.reference, self.amplitude = reference, amplitude
        self.sums, self.squares = np.zeros(shape), np.zeros(shape)
        self.used: list[str] = []
        self.identical: list[str] = []
        self.repeated: list[str] = []
        self.outliers: dict[str, tuple[int, float]] = {}
        """The variable in which each stands out, and how many times the usual distance."""
        self.switched: dict[str, tuple[int, int]] = {}
        """The variable and the step at which each of these usable members jumps."""
        self.envelope = np.zeros((2, len(reference.variables), reference.steps))

    def add(self, name: str, signed: Floats) -> None:
        reached = self.reference.departure(np.abs(signed))
        self.envelope[0] = np.minimum(self.envelope[0], reached) if self.used else reached
        self.envelope[1] = np.maximum(self.envelope[1], reached)
        self.used.append(name)
        self.sums += signed
        self.squares += signed * signed

    def spread(self) -> Floats:
        return np.sqrt(self.squares / max(len(self.used), 1))

    def peak(self) -> Floats:
        """Give each variable's largest relative spread."""
        return self.reference.largest(self.spread().max(axis=(1, 2)))


def hardly_reached(census: Census, scales: Scales) -> NDArray[np.bool_]:
    """Find the fields that a port's rounding would enter, but that the members leave alone.

    One with no spread at all is not among them: it may be a forcing, which excuses nothing.
    """
    peak = census.peak()
    alive = (peak > 0) & ~census.reference.all_zero
    # Below the resolution of the output, a small spread says nothing about the model.
    shows = scales.resolution < scales.amplitude
    return np.asarray(alive & shows & (peak < WEAK * scales.amplitude))


def _rounded_away(census: Census, scales: Scales) -> bool:
    """Tell whether the perturbation shows, but only in the last digit of a coarse stored type.

    Members that equal the reference are then to be expected, and the floor alone sets the limits.
    """
    spread = census.spread()
    hidden = (spread <= 2 * scales.ulp) & (scales.ulp > census.amplitude)
    return bool(spread.any() and hidden[spread > 0].all())


def _saturated(census: Census, scales: Scales, threshold: Floats) -> NDArray[np.bool_]:
    """Give `[variable, step]`: where the limits on every level are as wide as the field itself."""
    reference = census.reference
    limit = threshold[..., MAX:].min(axis=2)
    extent = np.abs(reference.values[..., MAX] - reference.values[..., MIN])
    extent /= reference.size[:, None]
    grown = limit > 300 * scales.floor[..., PROJECTIONS]
    unseen = (threshold > SATURATED * reference.magnitudes()).all(axis=2)
    wide = (limit > SATURATED) | (grown & (unseen | (extent > 0) & (limit > SATURATED * extent)))
    filled = reference.nonzero
    return reference.anywhere(filled & wide) & ~reference.anywhere(filled & ~wide)


def _off_centre(census: Census, scales: Scales) -> NDArray[np.bool_]:
    """Find the variables in which the members agree far better than any does with the reference."""
    centre = np.abs(census.sums[..., :PROJECTIONS]) / len(census.used)
    scatter = np.sqrt(np.maximum(census.spread()[..., :PROJECTIONS] ** 2 - centre**2, 0))
    beyond = centre / scales.widen(scatter)
    return census.reference.largest(beyond.max(axis=(1, 2))) > OFFSET


def _visible(reference: Reference, threshold: Floats) -> list[dict[str, Any]]:
    """Score a run that is off by 100 %. Scores are linear, so the inverse just fails."""
    gain = sustained(reference.magnitudes() / threshold).max(axis=2)
    by_level = gain.max(axis=1)
    last = reference.steps - 1 - reference.present[:, ::-1].argmax(axis=1)
    gains = {
        "whole_field": reference.largest(by_level),
        "any_one_level": -reference.largest(-np.where(by_level > 0, by_level, np.inf)),
        "last_step": reference.largest(gain[np.arange(len(gain)), last]),
    }
    return [
        {"file_id": file_id, "variable": name}
        | {key: 1 / float(each[n]) if 0 < each[n] < np.inf else None for key, each in gains.items()}
        for n, (file_id, name) in enumerate(reference.variables)
    ]


def _filled(census: Census) -> NDArray[np.bool_]:
    """Find the levels with one huge extreme that is the same at every step and in every member."""
    extremes = np.abs(census.reference.values[..., MAX:])
    fixed = (np.ptp(extremes, axis=1) == 0) & ~census.squares[..., MAX:PROJECTIONS].any(axis=1)
    first = extremes[:, 0]
    return np.asarray((fixed & (first > FILL) & (first[:, ::-1] < 1e-6 * first)).any(axis=1))


def _obstacle(census: Census, scales: Scales, saturated: NDArray[np.bool_]) -> str:
    reference, reached = census.reference, census.peak() > 0
    if not reference.present[:, -1].any():
        written = np.flatnonzero(reference.present.any(axis=0)).max(initial=-1) + 1
        return f"the reference holds no number from step {written} on. Did it blow up?"
    if (fill := _filled(census)).any():
        return (
            f"the stats of {some(row[1] for row in compress(reference.rows, fill))} hold fill "
            "values, which hide every error. Make them again with the fill value left out"
        )
    if not census.used and census.identical:
        cause = "Check that the model reads the perturbed input, or the seed"
        if scales.resolution.min() > census.amplitude:
            cause += f", and that an amplitude of {census.amplitude:g} shows in the output's type"
        return (
            "the perturbation never reached the output, which is identical to the reference's in "
            f"{counted(len(census.identical), 'member')}. {cause}"
        )
    if not census.used:
        return "no two members are alike: each is an outlier in some variable"
    if len(census.used) > 2 and 2 * _off_centre(census, scales).sum() > reached.sum():
        return (
            "the members agree with each other but not with the reference, which is itself an "
            "outlier. Run both with the same build and input"
        )
    testing = ~saturated & reference.anywhere(reference.nonzero)
    if reference.steps > 1 and saturated[reached].any():
        testing[:, 0] = False  # it may hold no more than the initial state
    if not testing[reached].any():
        return (
            "the ensemble's spread is saturated, so it could reject nothing. Shorten the run, "
            "write output more often, or lower the amplitude"
        )
    return ""


def diagnose(census: Census, scales: Scales, threshold: Floats) -> Diagnosis:
    reference, peak = census.reference, census.peak()
    saturated = _saturated(census, scales, threshold)
    findings: list[dict[str, Any]] = []

    def note(kind: str, names: Sequence[str], text: str, shown: Iterable[str] = ()) -> None:
        if names:
            message = f"{text}: {some(shown or names)}"
            findings.append({"kind": kind, "message": message, "names": list(names[:1000])})

    def named(chosen: NDArray[np.bool_]) -> list[str]:
        return [reference.name(int(n)) for n in np.flatnonzero(chosen)]

    members = len(census.used)
    if _rounded_away(census, scales):
        members += len(census.identical) + len(census.repeated)
        text = "the spread stays within the last stored digit, so errors below it cannot show"
        note("rounded", named(peak > 0), text)
    else:
        note("identical", census.identical, "members identical to the reference, set aside")
        note("repeated", census.repeated, "members identical to an earlier member, set aside")
    outliers = [
        f"{name} ({reference.name(variable)}, {times:.2g} times the usual distance)"
        for name, (variable, times) in census.outliers.items()
    ]
    note("outlier", list(census.outliers), "outlier members, set aside", outliers)
    jumps = [
        f"{reference.name(n)} at step {step}" for n, step in sorted({*census.switched.values()})
    ]
    text = f"{len(census.switched)} members jump alike, as at a switch, so the limits widen from"
    note("switch", list(census.switched), text, jumps)
    written = reference.anywhere(reference.present).sum(axis=1)
    file_ids = np.unique([file_id for file_id, _ in reference.variables], return_inverse=True)[1]
    longest = np.zeros(len(written), dtype=int)
    np.maximum.at(longest, file_ids, written)
    note("empty", named(written == 0), "no number in the reference")
    brief = (written > 0) & (written < longest[file_ids])
    note("brief", named(brief), "static, or without a number at some steps of the reference")
    zero = reference.all_zero & (written > 0) & (peak == 0)
    note("zero", named(zero), "zero throughout, so any other value fails")
    unreached = named((peak == 0) & ~reference.all_zero)
    note("unreached", unreached, "never reached by the perturbation, so held to rounding")
    weak = named(hardly_reached(census, scales))
    note("weak", weak, "hardly reached, which widens all limits; perturb every prognostic field")
    late = np.asarray(saturated.any(axis=1))
    starts = zip(named(late), saturated[late].argmax(axis=1), strict=True)
    since = [f"{name} from step {step}" for name, step in starts]
    note("saturated", named(late), "spread saturated, so that nothing could fail", since)
    if census.used and scales.amplitude < census.amplitude:
        text = f"the members spread far less than {census.amplitude:g}; taken as the amplitude"
        note("amplitude", [f"{scales.amplitude:.1g}"], text)

    visible = _visible(reference, threshold)
    for entry, steps in zip(visible, saturated, strict=True):
        entry["saturated_steps"] = np.flatnonzero(steps).tolist()
    farthest = max((times for _, times in census.outliers.values()), default=0.0)
    obstacle = _obstacle(census, scales, saturated)
    return Diagnosis(members, len(outliers), farthest, obstacle, findings, visible)
