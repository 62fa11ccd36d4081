"""The history of timers and scores.

Runs of one origin are stored in blocks: one document lists the runs, column by column, and one
document per timer holds its values for them. Ids are hashes of what a document is about, so
writing again what is there changes nothing.
"""

import hashlib
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import islice
from operator import attrgetter
from typing import Any

from bson import CodecOptions
from pymongo import IndexModel
from pymongo.collection import Collection
from pymongo.errors import BulkWriteError

from ..science.timing.dates import as_stored, read_dates
from ..science.timing.runs import (
    CPU_TIME,
    PEAK_MEMORY,
    QUEUE_WAIT,
    WALL_TIME,
    Origin,
    Run,
    Timings,
    timers_named,
)
from .records import FORMAT, Attempt, Campaign, Database, refuse_newer

HISTORY = "probworks_history"
BLOCK_RUNS = 1000

_DUPLICATE_KEY = 11000
_FIGURES = (
    (WALL_TIME, "wall_seconds", "s"),
    (CPU_TIME, "cpu_seconds", "s"),
    (PEAK_MEMORY, "peak_memory_bytes", "B"),
    (QUEUE_WAIT, "queue_seconds", "s"),
)

Document = dict[str, Any]


@dataclass(frozen=True)
class Selection:
    """Which part of the history to read. None leaves a filter open."""

    experiment: str | None = None
    build: str | None = None
    machine: str | None = None
    timers: Sequence[str] = ()
    """Each a path, the end of a path, or a shell pattern."""
    subtrees: bool = False
    """Also take the timers below those."""
    revision: str | None = None
    """Or its first characters."""
    branch: str | None = None
    host: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    def admits(self, run: Run) -> bool:
        return (
            run.revision.startswith(self.revision or "")
            and self.branch in (None, run.branch)
            and self.host in (None, run.host)
            and (self.since or datetime.min) <= run.finish_time <= (self.until or datetime.max)
        )


def selection_of(
    *,
    timer: str | Sequence[str] = (),
    since: str | date | None = None,
    until: str | date | None = None,
    **filters: Any,
) -> Selection:
    """Make a selection from what a user gives. An `until` without a time takes in its whole day."""
    limits = {name: str(day) for name, day in (("since", since), ("until", until)) if day}
    dates = read_dates({text: name for name, text in limits.items()}, "The date for")
    filters |= {name: dates[text] for name, text in limits.items()}
    if until and ":" not in str(until) and filters["until"].time() == time.min:
        filters["until"] = datetime.combine(filters["until"], time.max)
    return Selection(timers=[timer] if isinstance(timer, str) else timer, **filters)


@dataclass
class Imported:
    """How many records an import added, found already there, and found there with another value."""

    added: int = 0
    known: int = 0
    differing: int = 0


def _collection(database: Database) -> Collection[Document]:
    return database.get_collection(HISTORY, CodecOptions(tz_aware=False))


def create_indexes(database: Database) -> None:
    by_timer, by_build = ["timer", "experiment", "build"], ["experiment", "build", "last"]
    names = ["experiment", "timer"]
    _collection(database).create_indexes([IndexModel(keys) for keys in (by_timer, by_build, names)])


def _hash(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).hexdigest()


def _documents(origin: Origin, timings: Timings) -> Iterator[Document]:
    """Lay out the runs that have values. A timer's `at` lists their places in the block."""
    used = sorted(set().union(*timings.values.values()), key=timings.runs.__getitem__)
    places = {index: divmod(place, BLOCK_RUNS) for place, index in enumerate(used)}
    blocks = []
    for start in range(0, len(used), BLOCK_RUNS):
        runs = [timings.runs[index] for index in used[start : start + BLOCK_RUNS]]
        span = {"first": runs[0].finish_time, "last": runs[-1].finish_time}
        block = {"format": FORMAT, **origin._asdict(), **span, "block": _hash(origin, runs)}
        columns = dict(zip(Run._fields, zip(*runs, strict=True), strict=True))
        blocks.append(block)
        yield {"_id": block["block"], **block, "timer": None, "runs": columns}
    for timer, values in timings.values.items():
        parts: dict[int, dict[int, float]] = {}
        for index, value in values.items():
            number, place = places[index]
            parts.setdefault(number, {})[place] = value
        for number, part in parts.items():
            at = list(part)
            yield {
                "_id": _hash(blocks[number]["block"], timer, at),
                **blocks[number],
                "timer": timer,
                "unit": timings.unit(timer),
                "at": at,
                "values": list(part.values()),
            }


def _insert(database: Database, documents: Sequence[Document]) -> None:
    try:
        if documents:
            _collection(database).insert_many(documents, ordered=False)
    except BulkWriteError as error:
        codes = {each["code"] for each in error.details["writeErrors"]}
        if codes - {_DUPLICATE_KEY} or error.details.get("writeConcernErrors"):
            raise


def _run_of(attempt: Attempt, source: Mapping[str, Any]) -> Run:
    end = attempt["start"] + timedelta(seconds=attempt.get("wall_seconds") or 0)
    return Run(
        finish_time=as_stored(end),
        revision=attempt.get("revision") or source.get("revision") or "",
        branch=source.get("branch") or "",
        host=attempt.get("host") or "",
        campaign=attempt["campaign"],
        member=attempt.get("member") or 0,
        dirty=bool(source.get("dirty")),
    )


def add_attempts(database: Database, campaign: Campaign, attempts: Iterable[Attempt]) -> None:
    """File what completed attempts measured, in one bulk write. Repeating it is harmless."""
    sources = {build["name"]: build.get("source") or {} for build in campaign["builds"]}
    found: dict[Origin, Timings] = {}
    for attempt in attempts:
        samples = [(s["name"], s["value"], s["unit"]) for s in attempt.get("samples", ())]
        if attempt["kind"] == "run":
            samples += [(name, attempt.get(key), unit) for name, key, unit in _FIGURES]
        values = {name: float(v) for name, v, _ in samples if v is not None and math.isfinite(v)}
        if values and attempt["outcome"] == "completed":
            machine = (attempt.get("machine") or {}).get("cpu", "")
            origin = Origin(attempt["experiment"], attempt["build"], machine)
            timings = found.setdefault(origin, Timings())
            timings.add(_run_of(attempt, sources.get(origin.build, {})), values)
            timings.units.update((name, unit) for name, _, unit in samples)
    _insert(database, [each for pair in found.items() for each in _documents(*pair)])


def _unknown(timings: Timings, stored: Timings, counts: Imported) -> Timings:
    """Give the values that are neither stored nor given twice, and count the others."""
    runs = [*stored.runs, *timings.runs]
    # Host and branch do not tell runs apart: a probtest database knows less than the log.
    firsts: dict[tuple[object, ...], int] = {}
    places = [
        firsts.setdefault((run.finish_time, run.revision, run.campaign, run.member), index)
        for index, run in enumerate(runs)
    ][len(stored.runs) :]
    if places == list(range(len(runs))):
        return timings
    fresh = Timings(runs, {}, timings.units)
    for timer, values in timings.values.items():
        old, new = stored.values.get(timer, {}), fresh.values.setdefault(timer, {})
        for index, value in values.items():
            kept = old.get(place := places[index], new.get(place))
            if kept is None:
                new[place] = value
            elif kept == value:
                counts.known += 1
            else:
                counts.differing += 1
    return fresh


def add_timings(database: Database, found: Mapping[Origin, Timings]) -> Imported:
    """File imported runs. A timer that a run already has keeps its stored value."""
    counts = Imported()
    for origin, timings in found.items():
        times = [run.finish_time for run in timings.runs]
        overlap = Selection(*origin, since=min(times), until=max(times))
        fresh = _unknown(timings, load(database, overlap).get(origin, Timings()), counts)
        counts.added += sum(map(len, fresh.values.values()))
        documents = _documents(origin, fresh)
        while batch := list(islice(documents, 500)):
            _insert(database, batch)
    return counts


def _query(selection: Selection) -> Document:
    query: Document = {
        key: value for key in Origin._fields if (value := getattr(selection, key)) is not None
    }
    if selection.since:
        query["last"] = {"$gte": selection.since}
    if selection.until:
        query["first"] = {"$lte": selection.until}
    return query


def stored_names(database: Database, selection: Selection, key: str) -> list[str]:
    """Give the experiments, builds, machines or timers that the selected origins have."""
    names = _collection(database).distinct(key, _query(selection))
    return [name for name in names if name is not None]


def _named(database: Database, selection: Selection) -> Document:
    """Give the condition on `timer`. Only a name that is no whole path costs a search."""
    if not selection.timers:
        return {"$ne": None}
    names: list[Any] = []
    experiment = Selection(selection.experiment)
    for name in selection.timers:
        if _collection(database).find_one({"timer": name, **_query(experiment)}, ["_id"]):
            names.append(name)
        else:
            # With no further filter, the server hops from name to name in an index.
            names += timers_named(name, stored_names(database, experiment, "timer"))
    if selection.subtrees:
        names += [re.compile(f"^{re.escape(name)}/") for name in names]
    return {"$in": names}


def _find(database: Database, query: Document) -> list[Document]:
    found = list(_collection(database).find(query))
    refuse_newer(max((each["format"] for each in found), default=FORMAT), "The timing history")
    return found


def _runs(block: Document) -> list[Run]:
    return list(map(Run, *(block["runs"][name] for name in Run._fields)))


def _origin(document: Document) -> Origin:
    return Origin(document["experiment"], document["build"], document["machine"])


def load_runs(database: Database, experiment: str, build: str) -> dict[Origin, list[Run]]:
    """Give the runs of a build on each machine, oldest first, without their values."""
    found: dict[Origin, set[Run]] = {}
    for block in _find(database, {"timer": None, "experiment": experiment, "build": build}):
        found.setdefault(_origin(block), set()).update(_runs(block))
    return {origin: sorted(runs) for origin, runs in sorted(found.items())}


def load(database: Database, selection: Selection) -> dict[Origin, Timings]:
    """Read the selected part of the history, each origin by itself, its runs oldest first."""
    series = _find(database, {"timer": _named(database, selection), **_query(selection)})
    wanted = list({each["block"] for each in series})
    blocks: dict[Origin, dict[str, list[Run]]] = {}
    for start in range(0, len(wanted), 100_000):
        for block in _find(database, {"_id": {"$in": wanted[start : start + 100_000]}}):
            blocks.setdefault(_origin(block), {})[block["_id"]] = _runs(block)
    found: dict[Origin, Timings] = {}
    indices: dict[str, list[int]] = {}
    for origin, own in sorted(blocks.items()):
        # A run that was recorded twice, in different company, is one run here.
        runs = sorted(filter(selection.admits, {r: 0 for runs in own.values() for r in runs}))
        runs.sort(key=attrgetter("finish_time", "turn"))
        places = {run: index for index, run in enumerate(runs)}
        indices |= {key: [places.get(run, -1) for run in runs] for key, runs in own.items()}
        found[origin] = Timings(runs)
    for each in series:
        if each["block"] in indices:  # else its import was cut short, and will be completed
            timings, timer = found[_origin(each)], each["timer"]
            values = timings.values.setdefault(timer, {})
            places_of = map(indices[each["block"]].__getitem__, each["at"])
            values.update(zip(places_of, each["values"], strict=True))
            values.pop(-1, None)
            timings.units[timer] = each["unit"]
    for timings in found.values():
        timings.values = {timer: values for timer, values in timings.values.items() if values}
    return {origin: timings for origin, timings in found.items() if timings.values}
