"""What the performance check takes from the database at submission, since its step cannot."""

from dataclasses import astuple
from typing import TYPE_CHECKING, Any

from ...db import history
from ...db.records import ATTEMPTS
from ...science.errors import ProbworksError
from ...science.timing.judging import SUSPECT
from ...science.timing.runs import CPU_TIME, QUEUE_WAIT, Origin, Run, Timings, occasions
from ..check import Experiment

if TYPE_CHECKING:
    from .performance import PerformanceCheck

POINTS = 60
"""How far back the noise and the last step are looked for."""
_CHARTED = 100


def _failed(experiment: Experiment, build: str, runs: list[Run]) -> set[str]:
    """Give the campaigns in which this check found the build too slow, or suspected it."""
    query = {
        "campaign": {"$in": list({run.campaign for run in runs})},
        "step": f"{experiment.name}/{build}/performance",
        "$or": [{"scores.outcome": "fail"}, {"scores.summary": {"$regex": SUSPECT}}],
    }
    return set(experiment.database[ATTEMPTS].distinct("campaign", query))


def _is_accepted(run: Run, accept: str | None) -> bool:
    return accept is not None and (run.campaign == accept or run.revision.startswith(accept))


def _past(
    check: "PerformanceCheck", experiment: Experiment, origin: Origin, runs: list[Run]
) -> dict[str, Any]:
    """Give what to expect of each timer that has enough points among `runs`."""
    from ...science.timing.expectation import expect
    from ...science.timing.tracks import tracks

    failed = _failed(experiment, origin.build, runs)
    failed -= {run.campaign for run in runs if _is_accepted(run, check.accept)}
    runs = [run for run in runs if run.campaign not in failed]
    firsts = sorted(set(occasions(runs)))[-POINTS:]
    past: dict[str, Any] = {
        "machine": origin.machine,
        "points": len(firsts),
        "left_out": len(failed),
        "timers": [],
    }
    if len(firsts) < check.min_history:
        return past
    selection = history.Selection(*origin, since=runs[firsts[0]].finish_time)
    timings, counted = (
        history.load(experiment.database, selection).get(origin, Timings()),
        set(runs),
    )
    usable, lately = [], runs[firsts[-check.min_history]]
    for track in tracks(timings).values():
        own = track.taking(i for i, run in enumerate(track.runs) if run in counted)
        timed = own.unit == "s" and own.timer not in (CPU_TIME, QUEUE_WAIT)
        if timed and len(own.runs) >= check.min_history and own.runs[-1] >= lately:
            usable.append(own)
    for rank, track in enumerate(sorted(usable, key=lambda track: -track.values[-1])):
        entry: dict[str, Any] = {
            "timer": track.timer,
            "expected": astuple(expect(track, runs=check.runs)),
        }
        if rank < _CHARTED:
            entry["past"], entry["steps"] = track.values, [step.index for step in track.steps]
            revisions = [run.revision[:8] for run in track.runs]
            if past.setdefault("revisions", revisions) != revisions:
                entry["revisions"] = revisions
        past["timers"].append(entry)
    return past


def pasts_of(check: "PerformanceCheck", experiment: Experiment, build: str) -> list[dict[str, Any]]:
    """Give a build's past on each machine, since it is not yet known where it will run."""
    found = history.load_runs(experiment.database, experiment.name, build)
    if check.accept:
        starts = [
            r.finish_time for runs in found.values() for r in runs if _is_accepted(r, check.accept)
        ]
        if not starts:
            raise ProbworksError(
                f"performance: `accept: {check.accept}` is no revision or campaign in the history "
                f"of {experiment.name}, build {build}."
            )
        found = {o: [r for r in runs if r.finish_time >= min(starts)] for o, runs in found.items()}
    return [
        _past(
            check, experiment, origin, [run for run in runs if check.branch in (None, run.branch)]
        )
        for origin, runs in found.items()
    ]
