"""Bringing a workflow back into agreement with itself after a crash or a rerun."""

from graphlib import TopologicalSorter

from . import moves, workflow
from .records import Database
from .task import ACTIVE

_Standing = dict[int, tuple[str, int]]
"""For each task, its state and the id of its launch, or 0."""


def _read(database: Database, graph: workflow.Graph) -> _Standing:
    fields = {"fw_id": 1, "state": 1, "launches": 1, "_id": 0}
    found = database.fireworks.find({"fw_id": {"$in": list(graph.children)}}, fields)
    return {f["fw_id"]: (f["state"], max(f["launches"], default=0)) for f in found}


def _outdated(graph: workflow.Graph, tasks: _Standing) -> set[tuple[int, int]]:
    """Find what has gone ahead of its parents. Launch ids rise, so they tell what ran first."""
    stale: dict[int, int] = {}
    for fw_id in TopologicalSorter(graph.parents).static_order():
        state, launch = tasks.get(fw_id, ("", 0))
        if state in (*ACTIVE, "COMPLETED", "FIZZLED") or (state == "WAITING" and launch):
            parents = [(p, *tasks.get(p, ("", 0))) for p in graph.parents.get(fw_id, ())]
            if state == "WAITING" or any(
                above != "COMPLETED" or parent in stale or (launch and launched > launch)
                for parent, above, launched in parents
            ):
                stale[fw_id] = launch
    return set(stale.items())


def _overall(states: set[str]) -> str:
    if len(states) == 1 and states <= {"COMPLETED", "ARCHIVED"}:
        return states.pop()
    stopped = [state for state in ("DEFUSED", "PAUSED", "FIZZLED") if state in states]
    if stopped and not states & set(ACTIVE):
        return stopped[0]
    return "READY" if states <= {"READY", "WAITING"} else "RUNNING"


def sweep(database: Database, campaign: str) -> None:
    """Redo what rests on a result that has been replaced, and wake what has nothing to wait for."""
    graph = workflow.graph_of(database, campaign)
    tasks = _read(database, graph)
    if stale := _outdated(graph, tasks):
        # A read is no snapshot: a parent may have completed between its turn and its child's.
        stale &= _outdated(graph, _read(database, graph))
        ours = {"spec.probworks.campaign": campaign}
        moves.reset(database, campaign, [fw_id for fw_id, _ in stale], "WAITING", **ours)
        tasks = _read(database, graph)
    mirrored = workflow.mirrored_states(database, campaign)
    states = {fw_id: state for fw_id, (state, _) in tasks.items()}
    free = [
        fw_id
        for fw_id, state in states.items()
        if state == "WAITING"
        and all(states.get(parent) == "COMPLETED" for parent in graph.parents.get(fw_id, ()))
    ]
    differing = {fw_id: state for fw_id, state in states.items() if mirrored.get(fw_id) != state}
    if differing:  # read again, so as not to undo what a launcher has done in the meantime
        now = database.fireworks.find({"fw_id": {"$in": list(differing)}}, ["fw_id", "state"])
        differing = {found["fw_id"]: found["state"] for found in now}
    overall = _overall({*states.values(), *(["READY"] if free else [])})
    workflow.mirror(database, campaign, differing, state=overall)
    moves.wake(database, campaign, free)
