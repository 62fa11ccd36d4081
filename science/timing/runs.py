"""Runs and their measurements, as they are imported, stored and read back."""

import fnmatch
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from ..errors import ProbworksError
from .icon import MAX_DEPTH, duration

MAX_TIMERS = 100_000
MAX_NAME = 2_000
_SITTING = timedelta(hours=1)

WALL_TIME, CPU_TIME, PEAK_MEMORY, QUEUE_WAIT = "wall_time", "cpu_time", "peak_memory", "queue_wait"


class Origin(NamedTuple):
    """What must be equal before two measurements may be held against each other."""

    experiment: str
    build: str
    machine: str

    def __str__(self) -> str:
        return f"{self.experiment}, build {self.build}, on {self.machine or 'an unnamed machine'}"


class Run(NamedTuple):
    """One run of a model. Runs sort by time."""

    finish_time: datetime
    """Without a zone: UTC, or as the log wrote it."""
    revision: str = ""
    branch: str = ""
    host: str = ""
    campaign: str = ""
    member: int = 0
    """The ensemble member, or the count of earlier rows of a file with the same time."""
    dirty: bool = False
    turn: int = 0
    """Keeps runs with the same time, such as a bare date, in the order of their file."""


@dataclass
class Timings:
    """The runs of one origin, and what was measured in them."""

    runs: list[Run] = field(default_factory=list)
    values: dict[str, dict[int, float]] = field(default_factory=dict)
    """Timer path -> index of the run -> value."""
    units: dict[str, str] = field(default_factory=dict)
    """Of the values that are not in seconds."""

    def add(self, run: Run, values: Mapping[str, float]) -> None:
        for timer, value in values.items():
            self.values.setdefault(timer, {})[len(self.runs)] = value
        self.runs.append(run)

    def extend(self, other: "Timings") -> None:
        for timer, values in other.values.items():
            moved = ((len(self.runs) + index, value) for index, value in values.items())
            self.values.setdefault(timer, {}).update(moved)
        self.runs += other.runs

    def unit(self, timer: str) -> str:
        return self.units.get(timer, "s")


def occasions(runs: Sequence[Run]) -> list[int]:
    """Give for each of the sorted runs the index of the first one that was made together with it:
    in the same campaign or, if imported, at the same revision within an hour.
    """
    firsts: dict[tuple[str, str], int] = {}
    found = []
    for index, run in enumerate(runs):
        key = run.campaign, run.revision
        first = firsts.setdefault(key, index)
        recent = run.revision and run.finish_time - runs[first].finish_time < _SITTING
        if not run.campaign and not recent:
            first = firsts[key] = index
        found.append(first)
    return found


def timer_path(text: str) -> str:
    """Spell a nested name one way: `total / physics/` is `total/physics`."""
    parts = [part for piece in text.split("/") if (part := piece.strip())]
    if not parts or len(parts) > MAX_DEPTH or len(text) > MAX_NAME:
        raise ProbworksError(
            f"{text!r:.80} is no timer name: it takes 1 to {MAX_NAME:,} characters, "
            f"in at most {MAX_DEPTH} levels."
        )
    return "/".join(parts)


def ancestors(timer: str) -> list[str]:
    """Give the paths above a timer, the nearest first."""
    parts = timer.split("/")
    return ["/".join(parts[:depth]) for depth in range(len(parts) - 1, 0, -1)]


def timers_named(name: str, known: Collection[str]) -> list[str]:
    """Take `name` as a whole path, else as the end of paths, else as a shell pattern."""
    if name in known:
        return [name]
    return [timer for timer in known if timer.endswith(f"/{name}")] or fnmatch.filter(known, name)


def tree_order(timers: Iterable[str]) -> list[str]:
    """Sort paths so that each timer's children follow it."""
    return sorted(timers, key=lambda timer: timer.split("/"))


def indented(timers: Sequence[str], indent: str = "  ") -> list[str]:
    """Write paths that are in tree order as an outline."""
    above: list[str] = []
    lines = []
    for timer in timers:
        above = [path for path in above if timer.startswith(path)]
        lines.append(indent * len(above) + timer.removeprefix(above[-1] if above else ""))
        above.append(f"{timer}/")
    return lines


def seconds_in(text: str, where: str) -> float:
    """Read `12.5`, `1.2D+01`, `01m23s` or `1:02:03` as seconds."""
    try:
        seconds = float(text.replace("D", "e"))
    except ValueError:
        try:
            parts = reversed(text.replace(" ", "").split(":", 2))
            seconds = sum(duration(part) * 60.0**power for power, part in enumerate(parts))
        except ValueError:
            seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise ProbworksError(f"{where}: {text!r:.80} is not a time in seconds.")
    return seconds
