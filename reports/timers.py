"""The timer tree of an experiment's builds, and a timer's history, as the report draws them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..science.timing.runs import CPU_TIME, PEAK_MEMORY, WALL_TIME, ancestors
from .cells import quantity

MAX_TIMERS = 80
WIDTH, HEIGHT = 300, 90
"""Of the area in which a trend's points lie."""

_FIGURES = (WALL_TIME, CPU_TIME, PEAK_MEMORY)


class Reading(NamedTuple):
    text: str
    share: float
    """Per cent of the longest timer in the tree."""
    ratio: float | None
    """To the reference build."""


class TimerRow(NamedTuple):
    name: str
    depth: int
    readings: Sequence[Reading | None]


def timer_rows(builds: Mapping[str, Mapping[str, float]], reference: str | None) -> list[TimerRow]:
    """Give the run's own figures, then its longest timers as a tree, the longest child first."""
    longest: dict[str, float] = {}
    for values in builds.values():
        for name, value in values.items():
            for path in (name, *ancestors(name)):
                longest[path] = max(value, longest.get(path, 0.0))
    own = sorted(longest.keys() - _FIGURES, key=lambda name: (-longest[name], name))
    shown = [*(name for name in _FIGURES if name in longest), *own[:MAX_TIMERS]]
    rank = {name: place for place, name in enumerate(shown)}
    scale = max((longest[name] for name in shown if name not in _FIGURES[1:]), default=0)

    def reading(build: str, name: str) -> Reading | None:
        if (value := builds[build].get(name)) is None:
            return None
        unit, base = "B" if name == PEAK_MEMORY else "s", builds.get(reference or "", {}).get(name)
        share = 100 * value / scale if scale and name not in _FIGURES[1:] else 0.0
        return Reading(
            quantity(value, unit), share, value / base if base and build != reference else None
        )

    return [
        TimerRow(name.rpartition("/")[2], name.count("/"), [reading(b, name) for b in builds])
        for name in sorted(shown, key=lambda n: [rank[p] for p in reversed([n, *ancestors(n)])])
    ]


class Change(NamedTuple):
    """A lasting step in a series."""

    place: int
    before: float
    after: float
    text: str


@dataclass(frozen=True)
class Trend:
    """A series, oldest first, and its geometry."""

    title: str
    values: Sequence[float]
    ends: tuple[str, str] = ("", "")
    """What to write under the first and the last point."""
    unit: str = "s"
    changes: Sequence[Change] = ()

    @cached_property
    def _range(self) -> tuple[float, float]:
        low, high = min(self.values), max(self.values)
        # At least a tenth of the level is shown, so that noise looks like noise.
        margin = max(0.1 * abs(high) - (high - low), 0) / 2 or (0 if high > low else 1)
        return low - margin, high + margin

    def x(self, place: float) -> float:
        return round(WIDTH * (place + 0.5) / len(self.values), 1)

    def y(self, value: float) -> float:
        low, high = self._range
        return round(HEIGHT * (high - value) / (high - low), 1)

    @property
    def limits(self) -> list[str]:
        return [quantity(value, self.unit) for value in self._range]

    @property
    def points(self) -> list[str]:
        return [f"{self.x(place):g} {self.y(value):g}" for place, value in enumerate(self.values)]

    @property
    def levels(self) -> str:
        """The path through the levels between the changes."""
        if not self.changes:
            return ""
        path = f"M0 {self.y(self.changes[0].before)}"
        for change in self.changes:
            path += f"L{self.x(change.place - 0.5)} {self.y(change.before)}V{self.y(change.after)}"
        return f"{path}H{WIDTH}"
