"""A campaign's workflow document: stock in shape, but kept by small updates and never locked.

Stock FireWorks rewrites the whole document under a lock for every change of every task. We set
only the states that changed, many at a time, whenever that lock is free.
"""

import logging
import random
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from .records import Database
from .task import stamp

STRANDED_SECONDS = 20.0
"""A lock under which the workflow has not changed for so long has lost its holder."""


@dataclass(frozen=True)
class Draft:
    """A task that has no id yet."""

    name: str
    spec: Mapping[str, Any]
    parents: Sequence[str]


@dataclass
class Graph:
    children: dict[int, list[int]]
    parents: dict[int, list[int]]
    watched: dict[int, int] = field(default_factory=dict)
    """For a task with many parents, one that was unfinished when we last looked."""


_graphs: dict[str, tuple[int, Graph]] = {}
_locks: dict[str, tuple[object, float]] = {}


def take_ids(database: Database, counter: str, count: int) -> range:
    first = database.fw_id_assigner.find_one_and_update({}, {"$inc": {counter: count}})
    assert first is not None
    return range(first[counter], first[counter] + count)


def new_firework(draft: Draft, fw_id: int) -> dict[str, Any]:
    now = stamp()
    return {
        "fw_id": fw_id,
        "name": draft.name,
        "state": "WAITING",
        "spec": draft.spec,
        "created_on": now,
        "updated_on": now,
        "launches": [],
        "archived_launches": [],
    }


def link_fields(parents: Mapping[int, Sequence[int]]) -> dict[str, Any]:
    children: dict[int, list[int]] = {fw_id: [] for fw_id in parents}
    for child, above in parents.items():
        for parent in above:
            children[parent].append(child)
    return {
        "nodes": list(parents),
        "links": {str(fw_id): below for fw_id, below in children.items()},
        "parent_links": {str(fw_id): list(above) for fw_id, above in parents.items() if above},
    }


def add_workflow(database: Database, campaign: str, name: str, drafts: Sequence[Draft]) -> None:
    """Store the tasks, all WAITING: no launcher can take one until the campaign is whole."""
    ids = dict(
        zip((d.name for d in drafts), take_ids(database, "next_fw_id", len(drafts)), strict=True)
    )
    database.fireworks.insert_many(new_firework(draft, ids[draft.name]) for draft in drafts)
    now = datetime.now(UTC)
    database.workflows.insert_one(
        {
            "_id": campaign,
            "name": name,
            "metadata": {"probworks_campaign": campaign},
            "state": "READY",
            "created_on": now,
            "updated_on": now,
            "fw_states": dict.fromkeys(map(str, ids.values()), "WAITING"),
            **link_fields({ids[d.name]: [ids[name] for name in d.parents] for d in drafts}),
        }
    )


def graph_of(database: Database, campaign: str, size: int | None = None) -> Graph:
    """Give the links. They are read again unless the workflow is known to be of the same `size`."""
    if campaign not in _graphs or _graphs[campaign][0] != size:
        found = database.workflows.find_one({"_id": campaign}, ["links", "parent_links"]) or {}
        children, parents = (
            {int(fw_id): others for fw_id, others in found.get(key, {}).items()}
            for key in ("links", "parent_links")
        )
        _graphs[campaign] = len(children), Graph(children, parents)
    return _graphs[campaign][1]


def forget(campaign: str) -> None:
    _graphs.pop(campaign, None)


def free_stranded_lock(database: Database, campaign: str) -> bool:
    """Look at the lock, and break it if its holder is gone. Say whether it is free now."""
    locked = {"_id": campaign, "locked": {"$exists": True}}
    found = database.workflows.find_one(locked, ["updated_on"])
    if found is None:
        _locks.pop(campaign, None)
        return True
    if campaign not in _locks or _locks[campaign][0] != found["updated_on"]:
        _locks[campaign] = found["updated_on"], time.monotonic()
    if time.monotonic() - _locks[campaign][1] < STRANDED_SECONDS:
        return False
    logging.getLogger(__name__).info("%s: freeing a lock that a launcher left behind", campaign)
    database.workflows.update_one(found, {"$unset": {"locked": ""}})
    del _locks[campaign]
    return True


def update_unlocked(database: Database, campaign: str, fields: Mapping[str, Any]) -> int:
    """Set fields as soon as no stock launcher holds the lock. Give the number of tasks."""
    while True:
        found = database.workflows.find_one_and_update(
            {"_id": campaign, "locked": {"$exists": False}},
            {"$set": {**fields, "updated_on": datetime.now(UTC)}},
            {"size": {"$size": "$nodes"}},
        )
        if found:
            return int(found["size"])
        if not database.workflows.find_one({"_id": campaign}, ["_id"]):
            return 0
        if not free_stranded_lock(database, campaign):
            time.sleep(random.uniform(0.005, 0.025))


def mirror(database: Database, campaign: str, states: Mapping[int, str], **fields: str) -> int:
    """Copy tasks' states into the workflow, where stock launchers read them."""
    changes = {f"fw_states.{fw_id}": state for fw_id, state in states.items()}
    return update_unlocked(database, campaign, changes | fields)


def mirrored_states(database: Database, campaign: str, only: Iterable[int] = ()) -> dict[int, str]:
    wanted = [f"fw_states.{fw_id}" for fw_id in only] or ["fw_states"]
    found = database.workflows.find_one({"_id": campaign}, wanted) or {}
    return {int(fw_id): state for fw_id, state in found.get("fw_states", {}).items()}


def unblocked(
    database: Database, campaign: str, graph: Graph, completed: Iterable[int]
) -> list[int]:
    """Give the children whose last parents were these, at a cost that does not grow with a join."""
    children = {child for parent in completed for child in graph.children.get(parent, ())}
    joins = {child for child in children if len(graph.parents[child]) > 1}
    free = sorted(children - joins)
    if joins:
        watched = {child: graph.watched.get(child, max(graph.parents[child])) for child in joins}
        states = mirrored_states(database, campaign, set(watched.values()))
        due = [child for child in joins if states.get(watched[child]) == "COMPLETED"]
        states = mirrored_states(database, campaign) if due else {}
        for child in due:
            if open_ := [p for p in graph.parents[child] if states.get(p) != "COMPLETED"]:
                graph.watched[child] = max(open_)
            else:
                free.append(child)
    return free
