"""The lasting steps of a tree of timers, each blamed on the deepest timer that explains it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from .runs import CPU_TIME, PEAK_MEMORY, QUEUE_WAIT, WALL_TIME, Run, ancestors
from .steps import Step
from .tracks import Track

_SLACK = 2  # points by which two timers may disagree on the place of one step


@dataclass(eq=False)
class Change:
    track: Track
    step: Step
    explains: list["Change"] = field(default_factory=list)
    """The steps of enclosing timers that this one accounts for, the nearest first."""

    @property
    def run(self) -> Run:
        """The first affected run."""
        return self.track.runs[self.step.index]

    @property
    def size(self) -> float:
        return self.step.after - self.step.before

    def _window(self) -> tuple[datetime, datetime]:
        runs = self.track.runs
        first = max(self.step.earliest - _SLACK, 0)
        return runs[first].finish_time, runs[min(self.step.latest, len(runs) - 1)].finish_time

    def coincides(self, other: "Change") -> bool:
        (start, end), (other_start, other_end) = self._window(), other._window()
        return self.size * other.size > 0 and start <= other_end and other_start <= end


def _enclosing(track: Track) -> list[str]:
    """Give the timers that hold this one. A run's wall and CPU time hold all the model's own."""
    if track.unit != "s" or track.timer in (WALL_TIME, QUEUE_WAIT, PEAK_MEMORY):
        return []
    return [] if track.timer == CPU_TIME else [*ancestors(track.timer), WALL_TIME, CPU_TIME]


def find_changes(tracks: Mapping[str, Track]) -> list[Change]:
    """List the steps, oldest first. A timer's step is left to the timers within it if those that
    stepped at the same time account for half of it or more.
    """
    inner: dict[str, list[Change]] = {}
    found = []
    for timer in sorted(tracks, key=lambda timer: -len(_enclosing(tracks[timer]))):
        for step in tracks[timer].steps:
            change = Change(tracks[timer], step)
            causes = [each for each in inner.get(timer, ()) if each.coincides(change)]
            # A cause counts with the outermost step that it has explained so far.
            seen = {_outermost(cause, timer) for cause in causes}
            if seen and sum(each.size for each in seen) / change.size >= 0.5:
                for cause in causes:
                    cause.explains.append(change)
            else:
                found.append(change)
                for name in _enclosing(change.track):
                    inner.setdefault(name, []).append(change)
    return sorted(found, key=lambda change: (change.run, -abs(change.size)))


def _outermost(cause: Change, within: str) -> Change:
    chain = [cause, *cause.explains]
    return [each for each in chain if within in _enclosing(each.track)][-1]
