"""One timer at two revisions, with the uncertainty that its history implies."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ..errors import ProbworksError
from .runs import Run
from .tracks import Noise, Track, noise_within, typical


@dataclass(frozen=True)
class Difference:
    before: float | None
    after: float | None
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    """The 95 % interval of the ratio."""
    verdict: str = "unknown"
    noise_from: str = ""
    runs_before: int = 0
    runs_after: int = 0


def runs_at(name: str, runs: Collection[Run]) -> set[Run]:
    """Give the runs of a campaign id, or of a revision or its first characters.

    Runs of a modified checkout count only if the revision has no others.
    """
    found = {run for run in runs if name in (run.campaign, run.revision)}
    found = found or {run for run in runs if run.revision.startswith(name)}
    revisions = sorted({run.revision for run in found})
    if len(revisions) > 1:
        raise ProbworksError(f"{name!r} begins several revisions: {', '.join(revisions[:5])}.")
    return {run for run in found if not run.dirty} or found


def _noise(track: Track, old: Track, new: Track) -> tuple[str, Noise, float]:
    """Give the best source of the noise, the noise, and its weight in the ratio."""
    weight = math.sqrt(1 / len(old.runs) + 1 / len(new.runs))
    repeats = noise_within([old.values, new.values])
    if repeats.freedom >= 4:
        return "repeats", repeats, weight
    later = max(track.runs.index(side.runs[0]) for side in (old, new))
    history = noise_within(track.levels(later))
    if history.freedom >= 2:
        return "history", history, weight
    sides = [[value for group in side.groups for value in group] for side in (old, new)]
    return "runs", noise_within(sides), math.sqrt(sum(1 / len(side) for side in sides))


def compare(track: Track, before: Collection[Run], after: Collection[Run]) -> Difference:
    old, new = (
        track.taking(i for i, run in enumerate(track.runs) if run in side)
        for side in (before, after)
    )
    first, second = (typical(side.values) if side.runs else None for side in (old, new))
    counts: Sequence[int] = [sum(map(len, side.groups)) for side in (old, new)]
    if first is None or second is None:
        verdict = "new" if first is None else "gone"
        return Difference(first, second, None, None, None, verdict, "", *counts)
    ratio = second / first if first else None
    source, noise, weight = _noise(track, old, new)
    if ratio is None or not noise.freedom:
        return Difference(first, second, ratio, None, None, "unknown", "", *counts)
    factor = 1 + noise.reach(0.975) * weight
    low, high = sorted((ratio / factor, ratio * factor))
    words = ("slower", "faster") if track.unit == "s" else ("higher", "lower")
    verdict = "within noise" if low <= 1 <= high else words[second < first]
    return Difference(first, second, ratio, low, high, verdict, source, *counts)
