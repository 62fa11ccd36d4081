"""Questions to the history. The commands and the pandas functions give the same rows."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from ..science.errors import ProbworksError
from ..science.timing.runs import QUEUE_WAIT, Origin, Run, Timings, tree_order
from .history import Selection, load, stored_names
from .records import Database

if TYPE_CHECKING:
    from ..science.timing.changes import Change
    from ..science.timing.tracks import Track

Columns = dict[str, list[Any]]

_FACTS = [name for name in Run._fields if name != "turn"]
SHOWN = (*Origin._fields, "timer", "value", "unit", *_FACTS)
CHANGES = (
    *(*Origin._fields, "timer", "revision", "ratio", "before", "after", "unit", "finish_time"),
    *("campaign", "previous_revision", "earliest_revision", "latest_revision", "explains"),
)


def _columns(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> Columns:
    return {name: [row[i] for row in rows] for i, name in enumerate(names)}


def select(database: Database, selection: Selection) -> dict[Origin, Timings]:
    """Load the selection. An unknown name is an error, not an empty answer."""
    found = load(database, selection)
    if not found or len(selection.timers) > 1:
        _require_known(database, selection)
    return found


def _require_known(database: Database, selection: Selection) -> None:
    from ..science.settings import unknown_name
    from ..science.timing.runs import timers_named

    narrowed = Selection()
    for key in Origin._fields:
        if (name := getattr(selection, key)) is not None:
            if name not in (known := stored_names(database, narrowed, key)):
                raise ProbworksError(f"History: {unknown_name(key, name, known[:1000])}")
            narrowed = replace(narrowed, **{key: name})
    timers = stored_names(database, narrowed, "timer") if selection.timers else []
    for name in selection.timers:
        if not timers_named(name, timers):
            raise ProbworksError(f"History: {unknown_name('timer', name, timers[:200])}")


def _something(database: Database, selection: Selection) -> dict[Origin, Timings]:
    if found := select(database, selection):
        return found
    raise ProbworksError("No run in the history matches. `probworks history show` lists them.")


def show(database: Database, selection: Selection) -> Columns:
    """Give one row per run and timer: by origin, then down the tree, then by time."""
    columns: Columns = {name: [] for name in SHOWN}
    for origin, timings in select(database, selection).items():
        facts = dict(zip(Run._fields, zip(*timings.runs, strict=True), strict=True))
        for timer in tree_order(timings.values):
            values = timings.values[timer]
            order = sorted(values)
            same = {**origin._asdict(), "timer": timer, "unit": timings.unit(timer)}
            for name, value in same.items():
                columns[name] += [value] * len(order)
            columns["value"] += map(values.__getitem__, order)
            for name in _FACTS:
                columns[name] += map(facts[name].__getitem__, order)
    return columns


def all_tracks(database: Database, selection: Selection) -> dict[Origin, dict[str, "Track"]]:
    from ..science.timing.tracks import tracks

    return {origin: tracks(timings) for origin, timings in _something(database, selection).items()}


def trends(
    database: Database,
    origin: Origin,
    timers: Sequence[str],
    *,
    until: datetime | None = None,
    points: int = 200,
) -> dict[str, "Track"]:
    """Give the latest points of those of the timers that have a history."""
    from ..science.timing.tracks import tracks

    selection = Selection(*origin, timers=timers, until=until and until.replace(tzinfo=None))
    timings = load(database, selection).get(origin, Timings())
    return {timer: track.last(points) for timer, track in tracks(timings).items()}


def _change_row(change: "Change") -> list[Any]:
    step, runs = change.step, change.track.runs
    around = (runs[index].revision for index in (step.index - 1, step.earliest, step.latest))
    explains = [{"timer": each.track.timer, "ratio": each.step.ratio} for each in change.explains]
    return [
        *(change.track.timer, change.run.revision, step.ratio, step.before, step.after),
        *(change.track.unit, change.run.finish_time, change.run.campaign, *around, explains),
    ]


def changes(database: Database, selection: Selection) -> tuple[Columns, list[Origin]]:
    """Give one row per lasting step, and the origins that have too few points to show any."""
    from ..science.timing.changes import find_changes
    from ..science.timing.steps import AT_THE_ENDS

    rows, short = [], []
    whole = replace(selection, subtrees=True, revision=None)
    for origin, tracks in all_tracks(database, whole).items():
        if not selection.timers:
            tracks.pop(QUEUE_WAIT, None)
        if all(len(track.runs) < 2 * AT_THE_ENDS for track in tracks.values()):
            short.append(origin)
        rows += [
            [*origin, *_change_row(change)]
            for change in find_changes(tracks)
            if change.run.revision.startswith(selection.revision or "")
        ]
    return _columns(CHANGES, rows), short


def compare(database: Database, selection: Selection, before: str, after: str) -> Columns:
    """Give one row per timer, down the tree, for each origin that has run both revisions."""
    from ..science.timing import comparison

    rows, has = [], {before: "", after: ""}
    for origin, tracks in all_tracks(database, replace(selection, subtrees=True)).items():
        runs = {run for track in tracks.values() for run in track.runs}
        old, new = (comparison.runs_at(name, runs) for name in (before, after))
        has |= {name: str(origin) for name, side in ((before, old), (after, new)) if side}
        if old & new:
            raise ProbworksError(f"{before!r} and {after!r} name the same runs.")
        for timer in tree_order(tracks) if old and new else ():
            found = comparison.compare(tracks[timer], old, new)
            if found.runs_before or found.runs_after:
                rows.append([*origin, timer, tracks[timer].unit, *asdict(found).values()])
    if not rows:
        places = (
            f"{name!r} ran in {at}" if at else f"{name!r} has no run" for name, at in has.items()
        )
        raise ProbworksError(f"No build has run both on one machine: {'; '.join(places)}.")
    names = (*Origin._fields, "timer", "unit", *comparison.Difference.__dataclass_fields__)
    return _columns(names, rows)
