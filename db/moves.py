"""Moving tasks from state to state, in batches. Every write is conditional on what was read.

The writes of one move are no transaction. Their order keeps a stock launcher from being misled,
and `sweep` completes a move that was cut short.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pymongo import UpdateOne, WriteConcern
from pymongo.collection import Collection

from . import workflow
from .records import Database
from .task import FLYING, Claim, Task, among, find_tasks, stamp

_RETRIES_FIRST = 100


@dataclass(frozen=True)
class Ending:
    """How a task's launch ended, and what is to be remembered of it."""

    task: Task
    record: Mapping[str, Any]
    faults: Mapping[str, int]
    retry_at: float | None


def hasty(collection: Collection[dict[str, Any]]) -> Collection[dict[str, Any]]:
    """For a write that a journaled one follows: the journal is written in order."""
    return collection.with_options(write_concern=WriteConcern(w=1, j=False))


def _by_campaign(tasks: Iterable[Task]) -> dict[str, list[Task]]:
    groups = defaultdict(list)
    for task in tasks:
        groups[task.campaign].append(task)
    return groups


def _move(database: Database, tasks: Sequence[Task], updates: Sequence[UpdateOne]) -> list[Task]:
    """Apply one update a task. Give those for which it took effect: `tasks` is what they become."""
    if not tasks:
        return []
    if hasty(database.fireworks).bulk_write(updates, ordered=False).matched_count == len(tasks):
        return list(tasks)
    found = find_tasks(database, {"fw_id": {"$in": [task.fw_id for task in tasks]}})
    now = {(task.fw_id, task.state, task.launch_id) for task in found}
    return [task for task in tasks if (task.fw_id, task.state, task.launch_id) in now]


def _mirror(database: Database, tasks: Iterable[Task], **fields: str) -> None:
    for campaign, group in _by_campaign(tasks).items():
        workflow.mirror(database, campaign, {task.fw_id: task.state for task in group}, **fields)


def _entry(state: str, seconds: float, **more: str) -> dict[str, str]:
    return {"state": state, "created_on": stamp(seconds), "updated_on": stamp(seconds), **more}


def _launch(task: Task, claim: Claim, directory: str) -> dict[str, Any]:
    return {
        "launch_id": task.launch_id,
        "fw_id": task.fw_id,
        "state": task.state,
        "state_history": [_entry(task.state, claim["time"])],
        "time_start": stamp(claim["time"]) if task.state == "RUNNING" else None,
        "time_end": None,
        "runtime_secs": None,
        "launch_dir": directory,
        "host": claim["holder"]["host"],
        "ip": "unknown",
        "fworker": {"name": "probworks", "category": "", "query": "{}", "env": {}},
        "trackers": [],
        "action": None,
        "probworks": {"campaign": task.campaign, "claim": claim},
    }


def claim(database: Database, wanted: Sequence[tuple[Task, Claim, str]], state: str) -> list[Task]:
    """Take READY tasks, each for an attempt in a directory. Give those that nobody took first."""
    launch_ids = workflow.take_ids(database, "next_launch_id", len(wanted))
    now, taken, updates = stamp(), [], []
    launches: dict[int, dict[str, Any]] = {}
    for (task, mine, directory), launch_id in zip(wanted, launch_ids, strict=True):
        unchanged = {"fw_id": task.fw_id, "state": "READY", "updated_on": task.updated_on}
        changes = {"state": state, "updated_on": now, "claim": mine, "launches": [launch_id]}
        updates.append(UpdateOne(unchanged, {"$set": changes}))
        taken.append(replace(task, state=state, updated_on=now, claim=mine, launch_id=launch_id))
        launches[task.fw_id] = _launch(taken[-1], mine, directory)
    won = _move(database, taken, updates)
    if won:
        hasty(database.launches).insert_many(launches[task.fw_id] for task in won)
        _mirror(database, won, state="RUNNING")
    return won


def _while_flying(task: Task) -> dict[str, Any]:
    launches: list[int] | int = [] if task.launch_id is None else task.launch_id
    return {"fw_id": task.fw_id, "launches": launches, "state": {"$in": [*FLYING, task.state]}}


def note_job(database: Database, tasks: Sequence[Task], job: str, cluster: str) -> None:
    """Record the SLURM job that was accepted for these tasks."""
    launches = {"$in": [task.launch_id for task in tasks]}
    changes = {"claim.job": job, "claim.cluster": cluster}
    copied = {f"probworks.{key}": value for key, value in changes.items()}
    hasty(database.launches).update_many(
        {"launch_id": launches}, {"$set": {"state_history.0.reservation_id": job, **copied}}
    )
    database.fireworks.update_many(
        {"launches": launches, "claim": {"$exists": True}}, {"$set": changes}
    )


def note_started(database: Database, tasks: Sequence[Task]) -> None:
    """Show tasks whose SLURM job has started as RUNNING."""
    now = time.time()
    hasty(database.launches).update_many(
        {"launch_id": {"$in": [task.launch_id for task in tasks]}, "state": "RESERVED"},
        {
            "$set": {"state": "RUNNING", "time_start": stamp(now)},
            "$push": {"state_history": _entry("RUNNING", now)},
        },
    )
    updates = [UpdateOne(_while_flying(task), {"$set": {"state": "RUNNING"}}) for task in tasks]
    _mirror(database, _move(database, [replace(t, state="RUNNING") for t in tasks], updates))


def ping(database: Database, campaigns: Iterable[str]) -> None:
    """Keep `lpad detect_lostruns` from taking our long runs for lost."""
    ours = {"state": {"$in": FLYING}, "probworks.campaign": {"$in": list(campaigns)}}
    database.launches.update_many(ours, {"$set": {"state_history.$[].updated_on": stamp()}})


def release(database: Database, tasks: Sequence[Task]) -> None:
    """Put back tasks whose attempt never began, as if they had not been taken."""
    changes = {"state": "READY", "launches": [], "updated_on": stamp()}
    updates = [
        UpdateOne(_while_flying(t), {"$set": changes, "$unset": {"claim": ""}}) for t in tasks
    ]
    freed = _move(database, [replace(t, state="READY", launch_id=None) for t in tasks], updates)
    if tasks:
        unused = {"$in": [task.launch_id for task in tasks]}
        hasty(database.launches).delete_many({"launch_id": unused, "state": {"$in": FLYING}})
    _mirror(database, freed)


def end_launch(launch_id: int | None, claim: Claim | None, record: Mapping[str, Any]) -> UpdateOne:
    """Give the write that closes a launch with the outcome of its attempt."""
    state = "COMPLETED" if record["outcome"] == "completed" else "FIZZLED"
    start, seconds = record["start"], record.get("wall_seconds", 0.0)
    stored = {"probworks": {"attempt": record["number"], "directory": record["directory"]}}
    if state == "FIZZLED":
        stored["_exception"] = {"_stacktrace": f"{record['cause']}\n{record.get('log_tail', '')}"}
    changes = {"state": state, "action": {"stored_data": stored, **_NO_ACTION}}
    changes |= {"time_start": stamp(start), "time_end": stamp(start + seconds)}
    changes["runtime_secs"] = seconds
    if "host" in record:
        changes["host"] = record["host"]
    history = [_entry("RUNNING", start), _entry(state, start + seconds)]
    if claim and "token" in claim:
        history.insert(0, _entry("RESERVED", claim["time"], reservation_id=claim.get("job", "")))
    flying = {"launch_id": launch_id, "state": {"$in": FLYING}}
    return UpdateOne(flying, {"$set": {**changes, "state_history": history}})


_NO_ACTION: Mapping[str, Any] = {
    **dict.fromkeys(("exit", "defuse_children", "defuse_workflow"), False),
    **{key: [] for key in ("mod_spec", "additions", "detours")},
    "update_spec": {},
}


def finish(database: Database, endings: Sequence[Ending]) -> None:
    """End tasks as COMPLETED or FIZZLED, and make READY what waited for them."""
    launches = [end_launch(e.task.launch_id, e.task.claim, e.record) for e in endings]
    hasty(database.launches).bulk_write(launches, ordered=False)
    ended, updates = [], []
    for ending in endings:
        state = "COMPLETED" if ending.record["outcome"] == "completed" else "FIZZLED"
        changes = {"state": state, "updated_on": stamp(), "recorded": True}
        changes |= {"retry_at": ending.retry_at, "spec.probworks.faults": ending.faults}
        changes["spec.probworks.counted"] = ending.record["number"]
        update: dict[str, dict[str, Any]] = {"$set": changes, "$unset": {"claim": ""}}
        if state == "FIZZLED":
            # FireWorks would turn a bare cause that looks like a date into one.
            changes["spec.probworks.cause"] = f"{ending.record['fault']}: {ending.record['cause']}"
        else:
            update["$unset"]["spec.probworks.cause"] = ""
        updates.append(UpdateOne(_while_flying(ending.task), update))
        ended.append(replace(ending.task, state=state))
    for campaign, tasks in _by_campaign(_move(database, ended, updates)).items():
        size = workflow.mirror(database, campaign, {task.fw_id: task.state for task in tasks})
        graph = workflow.graph_of(database, campaign, size)
        completed = (task.fw_id for task in tasks if task.state == "COMPLETED")
        wake(database, campaign, workflow.unblocked(database, campaign, graph, completed))


def _set_many(
    database: Database, campaign: str, ids: Sequence[int], where: Mapping[str, Any], update: Any
) -> None:
    if ids:
        chosen = {"fw_id": {"$in": list(ids)}}
        hasty(database.fireworks).update_many({**chosen, **where}, update)
        now = database.fireworks.find(chosen, {"fw_id": 1, "state": 1, "_id": 0})
        workflow.mirror(database, campaign, {found["fw_id"]: found["state"] for found in now})


def wake(database: Database, campaign: str, ids: Sequence[int]) -> None:
    """Make WAITING tasks READY."""
    update = {"$set": {"state": "READY", "updated_on": stamp()}}
    _set_many(database, campaign, ids, {"state": "WAITING"}, update)


def _afresh(state: str, **changes: Any) -> list[dict[str, Any]]:
    archived = {"$concatArrays": ["$archived_launches", "$launches"]}
    changes |= {"state": state, "updated_on": stamp(), "archived_launches": archived}
    return [{"$set": {**changes, "launches": []}}, {"$unset": ["claim", "recorded", "retry_at"]}]


def retry_due(database: Database, campaigns: Iterable[str]) -> None:
    """Make READY the failed tasks whose wait is over."""
    due = {**among(campaigns, ["FIZZLED"]), "retry_at": {"$lte": time.time()}}
    sooner = {"spec._priority": {"$add": ["$spec.probworks.priority", _RETRIES_FIRST]}}
    for campaign, tasks in _by_campaign(find_tasks(database, due)).items():
        _set_many(database, campaign, [t.fw_id for t in tasks], due, _afresh("READY", **sooner))


def reset(
    database: Database, campaign: str, ids: Sequence[int], state: str, /, **where: Any
) -> None:
    """Archive tasks' launches and give them all their retries back."""
    forget = [
        {"$unset": "spec.probworks.cause"},
        {"$set": {"spec.probworks.faults": {"$literal": {}}}},
    ]
    _set_many(database, campaign, ids, where, [*_afresh(state), *forget])
