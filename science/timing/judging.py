"""Holding a run's timers against what is expected of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ..errors import ProbworksError
from .probtest_files import fixed_limit
from .runs import WALL_TIME, timers_named

BLIND_TOLERANCE = 0.1
"""The share that a timer may grow by when nothing is known of its noise."""
NEGLIGIBLE = 0.01
"""A timer that nobody named must also lose this share of the largest one."""
START_UP = 0.1
"""Seconds of wall time that starting a process may vary by."""


@dataclass(frozen=True)
class Expectation:
    level: float
    margin: float | None
    """The share above the level that noise alone may reach; None if the noise is not known."""


@dataclass(frozen=True)
class Rule:
    kind: Literal["noise", "fixed"]
    tolerance: float
    factor: float
    uncertainty: float

    def limit(self, expected: Expectation, slack: float) -> float:
        if self.kind == "fixed":
            return fixed_limit(expected.level, self.uncertainty, self.factor)
        margin = BLIND_TOLERANCE if expected.margin is None else expected.margin
        return expected.level + max(expected.level * max(margin, self.tolerance), slack)


@dataclass(frozen=True)
class Reading:
    """One judged timer, in seconds."""

    timer: str
    value: float
    level: float
    limit: float

    @property
    def too_slow(self) -> bool:
        return self.value > self.limit

    @property
    def excess(self) -> float:
        return self.value - self.level

    def __str__(self) -> str:
        share = f", {self.excess / self.level:+.1%}" if self.level else ""
        return (
            f"{self.timer} took {self.value:.4g} s (expected {self.level:.4g} s{share}; "
            f"limit {self.limit:.4g} s)"
        )


def chosen(measured: Mapping[str, float], names: Sequence[str]) -> list[str]:
    """Give the timers to judge, largest first: those named, else the model's, else wall time."""
    timers = [] if names else [timer for timer in measured if timer != WALL_TIME] or list(measured)
    for name in names:
        if not (found := timers_named(name, measured)):
            known = ", ".join(list(measured)[:10])
            raise ProbworksError(f"performance: the run has no timer {name!r}. It has {known}.")
        timers += found
    return sorted(set(timers), key=lambda timer: (-measured[timer], timer))


def judge(
    measured: Mapping[str, float],
    expected: Mapping[str, Expectation],
    rule: Rule,
    *,
    named: bool,
) -> list[Reading]:
    """Give a reading of each measured timer that has an expectation, in the order given."""
    timers = [timer for timer in measured if timer in expected]
    slack = 0 if named else NEGLIGIBLE * max((expected[t].level for t in timers), default=0)
    return [
        Reading(
            timer,
            measured[timer],
            expected[timer].level,
            rule.limit(expected[timer], max(slack, START_UP * (timer == WALL_TIME))),
        )
        for timer in timers
    ]


def culprit(readings: Sequence[Reading]) -> Reading:
    """Give the deepest slow timer that holds at least half of the largest loss."""
    slow = [reading for reading in readings if reading.too_slow]
    largest = max(reading.excess for reading in slow)
    major = (reading for reading in slow if reading.excess >= min(largest / 2, largest))
    return max(major, key=lambda r: (r.timer != WALL_TIME, r.timer.count("/"), r.excess))
