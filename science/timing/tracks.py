"""One timer over time, and how much it scatters."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from statistics import fmean, median

from .runs import Run, Timings, occasions
from .steps import Step, find_steps


@dataclass(frozen=True)
class Track:
    """A timer's points in time. Runs made together share the machine's mood, and are one point."""

    timer: str
    unit: str
    runs: Sequence[Run]
    """The first run of each point."""
    groups: Sequence[Sequence[float]]
    """The values of each point's runs."""

    @cached_property
    def values(self) -> list[float]:
        return [group[0] if len(group) == 1 else median(group) for group in self.groups]

    @cached_property
    def steps(self) -> list[Step]:
        return find_steps(self.values)

    def levels(self, *cuts: int) -> list[list[float]]:
        """Split the values at every step, and at `cuts`."""
        edges = sorted({0, len(self.values), *cuts, *(step.index for step in self.steps)})
        return [self.values[start:stop] for start, stop in pairwise(edges)]

    def taking(self, points: Iterable[int]) -> "Track":
        chosen = list(points)
        runs, groups = [self.runs[i] for i in chosen], [self.groups[i] for i in chosen]
        return Track(self.timer, self.unit, runs, groups)

    def since(self, start: datetime) -> "Track":
        """Give the points after `start`, or the last one if there are none."""
        return self.last(sum(run.finish_time > start for run in self.runs) or 1)

    def last(self, count: int) -> "Track":
        return self.taking(range(len(self.runs))[-count:])


def tracks(timings: Timings) -> dict[str, Track]:
    """Gather each timer's values into points. The runs must be sorted."""
    firsts = occasions(timings.runs)
    found = {}
    for timer, values in timings.values.items():
        groups: dict[int, list[float]] = {}
        for index, value in values.items():
            groups.setdefault(firsts[index], []).append(value)
        order = sorted(groups)
        runs = [timings.runs[first] for first in order]
        found[timer] = Track(timer, timings.unit(timer), runs, [groups[first] for first in order])
    return found


def _usual(values: Sequence[float]) -> list[float]:
    """Leave out strays: values both 10 % and six median deviations from the median."""
    middle = median(values)
    reach = max(0.1 * abs(middle), 6 * median(abs(value - middle) for value in values))
    return [value for value in values if abs(value - middle) <= reach]


def typical(values: Sequence[float]) -> float:
    """Give the mean without strays."""
    return fmean(_usual(values))


@dataclass(frozen=True)
class Noise:
    """A standard deviation as a share of the level, and its degrees of freedom."""

    share: float
    freedom: int

    def reach(self, probability: float) -> float:
        """Give the share below which the noise stays with that probability (Student's t)."""
        from scipy.special import stdtrit

        return float(stdtrit(self.freedom, probability)) * self.share


def noise_within(groups: Iterable[Sequence[float]]) -> Noise:
    """Pool the scatter of each group around its own mean."""
    squares, freedom = 0.0, 0
    for group in groups:
        if len(group) > 1:
            mean = fmean(usual := _usual(group))
            squares += sum((value / mean - 1) ** 2 for value in usual) if mean else 0.0
            freedom += len(usual) - 1
    return Noise(math.sqrt(squares / freedom) if freedom else 0.0, freedom)
