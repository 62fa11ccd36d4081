"""Holding a run's timers against what is expected of them."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Literal

from ..errors import ProbworksError
from .probtest_files import fixed_limit
from .runs import WALL_TIME, timers_named

TOLERANCE = 0.05
"""The share that a timer may always grow by, unless the user sets another."""
BLIND_TOLERANCE = 0.1
"""The share that a timer may grow by when nothing is known of its noise."""
NEGLIGIBLE = 0.01
"""A timer that nobody named must also lose this share of the largest one."""
START_UP = 0.1
"""Seconds of wall time that starting a process may vary by."""
OUTSIDE_TIMERS = 2.0
"""Seconds of wall time that may be lost where the model's own timers do not see it."""
SUSPECT = "slower, but too little is known of the noise"
"""Stored summaries are searched for these words."""


@dataclass(frozen=True)
class Expectation:
    level: float
    margin: float | None
    """The share above the level that noise alone may reach; None if the noise is not known."""
    narrow: float | None = None
    """The margin if the noise were known exactly. It nears `margin` as the history grows."""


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


def _by_weight(sizes: Mapping[str, float]) -> list[str]:
    return sorted(sizes, key=lambda timer: (timer == WALL_TIME, -sizes[timer], timer))


def chosen(measured: Mapping[str, float], names: Sequence[str]) -> list[str]:
    """Give the timers that are named, or all: the model's own by size, then the wall time."""
    for name in names:
        if not timers_named(name, measured):
            known = ", ".join(list(measured)[:10])
            raise ProbworksError(f"performance: the run has no timer {name!r}. It has {known}.")
    timers = [timer for name in names for timer in timers_named(name, measured)] or measured
    return _by_weight({timer: measured[timer] for timer in timers})


def judge(
    measured: Mapping[str, float],
    expected: Mapping[str, Expectation],
    rule: Rule,
    names: Sequence[str],
) -> tuple[list[Reading], str]:
    """Give a reading of each chosen timer that has an expectation, and what, if anything, would
    make it wrong to conclude from them that the run is not slower.
    """
    timers = chosen(measured, names)
    known = [timer for timer in timers if timer in expected]
    slack = dict.fromkeys(known, 0 if names or not known else NEGLIGIBLE * expected[known[0]].level)
    slack[WALL_TIME] = START_UP if names or known == [WALL_TIME] else OUTSIDE_TIMERS
    readings = [
        Reading(name, measured[name], expected[name].level, rule.limit(expected[name], slack[name]))
        for name in known
    ]
    largest = _by_weight({timer: each.level for timer, each in expected.items()})[:1]
    for timer in timers if names else timers[:1] + largest:
        if timer not in measured:
            return readings, f"the run lacks the timer {timer}"
        if timer not in expected:
            return readings, f"too little is known of {timer}"
        if rule.kind == "noise" and (expected[timer].margin or 0) > 1:
            return readings, f"{timer} scatters too much to show even a doubling"
    for reading in readings:
        level, _, narrow = astuple(expected[reading.timer])
        if narrow is not None and reading.value > rule.limit(
            Expectation(level, narrow), slack[reading.timer]
        ):
            return readings, f"{reading}: {SUSPECT}"
    return readings, "" if readings else "the run has no timers"


def culprit(readings: Sequence[Reading]) -> Reading:
    """Give the deepest slow timer that holds at least half of the largest loss."""
    slow = [reading for reading in readings if reading.too_slow]
    slow = [reading for reading in slow if reading.timer != WALL_TIME] or slow
    largest = max(reading.excess for reading in slow)
    major = (reading for reading in slow if reading.excess >= min(largest / 2, largest))
    return max(major, key=lambda r: (r.timer.count("/"), r.excess))
