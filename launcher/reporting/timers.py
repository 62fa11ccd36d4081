"""The report's timer trees, and the history that led up to them."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ...db.history_queries import trends
from ...db.records import Attempt, Campaign, Database, find_attempts
from ...reports.cells import duration
from ...reports.sections import fault_text
from ...reports.timers import Change, Trend, timer_rows
from ...science.timing.runs import CPU_TIME, PEAK_MEMORY, WALL_TIME, Origin
from ...templates.render import render

if TYPE_CHECKING:
    from ...science.timing.tracks import Track

MAX_EXPERIMENTS = 100
MAX_CHARTS = 4
"""Of one build in one experiment."""

_FIGURES = {WALL_TIME: "wall_seconds", CPU_TIME: "cpu_seconds", PEAK_MEMORY: "peak_memory_bytes"}


def _values(run: Mapping[str, Any]) -> dict[str, float]:
    figures = {name: run[key] for name, key in _FIGURES.items() if run.get(key) is not None}
    return figures | {sample["name"]: sample["value"] for sample in run.get("samples", ())}


def _trend(build: str, track: "Track") -> Trend:
    changes = []
    for step in track.steps:
        run = track.runs[step.index]
        where = f"{run.revision[:12] or run.campaign} ({run.finish_time:%Y-%m-%d})"
        text = f"{step.ratio - 1:+.1%} from {where}"
        changes.append(Change(step.index, step.before, step.after, text))
    first, last = (f"{track.runs[end].finish_time:%Y-%m-%d}" for end in (0, -1))
    return Trend(f"{build}: {track.timer}", track.values, (first, last), track.unit, changes)


def _history(database: Database, campaign: Campaign, run: Attempt, most: int) -> Iterator[Trend]:
    """Follow the `most` longest timers; draw the longest, and those that explain a lasting step."""
    from ...science.timing.changes import find_changes

    values = _values(run)
    own = sorted(values.keys() - _FIGURES.keys(), key=lambda name: (-values[name], name))
    origin = Origin(run["experiment"], run["build"], run.get("machine", {}).get("cpu", ""))
    tracks = trends(database, origin, [WALL_TIME, *own][:most], until=campaign["finished"])
    stepped = [change.track.timer for change in reversed(find_changes(tracks))]
    for name in list(dict.fromkeys([own[0] if own else WALL_TIME, *stepped]))[:MAX_CHARTS]:
        if name in tracks and len(tracks[name].values) > 1:
            yield _trend(run["build"], tracks[name])


def timers_part(
    database: Database, campaign: Campaign, covers: Callable[[str, str], bool], series: int
) -> str:
    """Show the unperturbed runs, and search about `series` timers in all for lasting steps."""
    fields = ["experiment", "build", "samples", "machine", *_FIGURES.values()]
    found = find_attempts(database, campaign["_id"], fields=fields, member=0, outcome="completed")
    newest = {(run["experiment"], run["build"]): run for run in found}
    if not newest:
        return ""
    places = [(name, b["name"]) for name in campaign["experiments"] for b in campaign["builds"]]
    followed = [place for place in places if place in newest and covers(*place)][: series // 2]
    each = series // max(len(followed), 1)
    names = list(dict.fromkeys(name for name, _ in (*followed, *filter(newest.get, places))))
    experiments = []
    for name in names[:MAX_EXPERIMENTS]:
        runs = [newest[key] for b in campaign["builds"] if (key := (name, b["name"])) in newest]
        builds = {run["build"]: _values(run) for run in runs}
        rows = timer_rows(builds, campaign["reference"])
        charts: list[Trend] = []
        fault, partial = "", False
        for run in runs:
            wanted = (name, run["build"]) in followed
            partial |= not wanted or each < len(builds[run["build"]].keys() - _FIGURES.keys()) + 1
            try:
                charts += _history(database, campaign, run, each) if wanted else ()
            except Exception as error:  # the tree is worth showing without it
                fault = fault_text("The history", error)
        took = [f"{build} {duration(own.get(WALL_TIME, 0))}" for build, own in builds.items()]
        experiments.append(
            {
                "name": name,
                "brief": " · ".join(took),
                "stepped": any(chart.changes for chart in charts),
                "builds": list(builds),
                "rows": rows,
                "left_out": len(set().union(*builds.values())) - len(rows),
                "trends": charts,
                "fault": fault,
                "partial": partial,
            }
        )
    return render(
        "report/timers.html.j2",
        experiments=sorted(experiments, key=lambda each: not each["stepped"]),
        reference=campaign["reference"],
        left_out=len(names) - len(experiments),
    )
