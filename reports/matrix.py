"""The verdict matrix, laid out for one experiment or for many."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from ..suites.record import ScoreRecord, worst
from .cells import gravest_first

_ON_THE_PAGE = 10
"""Columns."""
_IN_VIEW = 24
"""Rows."""

Place = tuple[str, str, str]
"""Experiment, build and check."""


@dataclass(frozen=True)
class Box:
    outcome: str
    label: str
    summary: str
    score: int | None = None
    """The index of the score to open: the first with this outcome."""


@dataclass(frozen=True)
class Matrix:
    corner: str
    groups: Sequence[tuple[str, int]]
    """Builds, and how many columns each spans. Empty where the rows are builds."""
    columns: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Box | None]]]
    roomy: bool
    """Whether each box has room for its summary."""


def _box(indices: Sequence[int], scores: Sequence[ScoreRecord], pending: bool) -> Box:
    outcome = worst(scores[index].outcome for index in indices)
    if pending and outcome in ("pass", "n/a"):
        return Box("pending", "pending", "")
    alike = [index for index in indices if scores[index].outcome == outcome]
    first = scores[alike[0]]
    label = outcome if len(indices) == 1 else f"{outcome} {len(alike)}/{len(indices)}"
    return Box(outcome, label, ": ".join(filter(None, (first.name, first.summary))), alike[0])


def matrix(scores: Sequence[ScoreRecord], pending: Iterable[Place]) -> Matrix:
    """Give a row to each experiment, those that need attention first.

    If there is only one, or that would be too wide and this is not too long, each build has a row.
    """
    found: dict[Place, list[int]] = {}
    for index, score in enumerate(scores):
        found.setdefault((score.experiment, score.build, score.check), []).append(index)
    waiting = dict.fromkeys(pending)
    found |= {place: [] for place in waiting if place not in found}
    boxes = {place: _box(own, scores, place in waiting) for place, own in found.items()}
    experiments, builds, checks = (list(dict.fromkeys(p[i] for p in found)) for i in range(3))
    used = {place[1:] for place in found}
    pairs = [(e, b) for e in experiments for b in builds if any((e, b, c) in found for c in checks)]
    if (single := len(experiments) == 1) or (len(used) > _ON_THE_PAGE and len(pairs) <= _IN_VIEW):
        rows = [
            (b if single else f"{e} / {b}", [boxes.get((e, b, check)) for check in checks])
            for e, b in pairs
        ]
        corner = "Build" if single else "Experiment / build"
        return Matrix(corner, (), checks, rows, roomy=single and len(checks) <= 3)

    if len(used) > _ON_THE_PAGE:  # those to the right must be scrolled to
        troubled = {place[1] for place, box in boxes.items() if box.outcome in ("fail", "error")}
        builds.sort(key=lambda build: build not in troubled)
    columns = [(build, check) for build in builds for check in checks if (build, check) in used]
    urgency = dict.fromkeys(experiments, gravest_first("pass"))
    for score in scores:
        urgency[score.experiment] = min(urgency[score.experiment], gravest_first(score.outcome))
    rows = [
        (experiment, [boxes.get((experiment, *column)) for column in columns])
        for experiment in sorted(experiments, key=urgency.__getitem__)
    ]
    groups = [(build, len(list(own))) for build, own in groupby(build for build, _ in columns)]
    roomy = len(columns) <= 3 and len(rows) <= 4
    return Matrix("Experiment", groups, [check for _, check in columns], rows, roomy)
