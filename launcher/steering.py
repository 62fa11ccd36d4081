"""Changing a campaign's course: rerun and cancel."""

import json
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from ..db import moves
from ..db.records import CAMPAIGNS, Campaign, Database, find_campaign
from ..db.sweep import sweep
from ..db.task import ACTIVE, Task, among, find_tasks
from ..science.errors import ProbworksError
from ..tasks.order import Order
from ..tasks.provenance import source_state
from .abort import abort_now
from .conclude import ENDED, close, reopen


def require_workflow(database: Database, campaign: Campaign) -> None:
    if not database.workflows.find_one({"_id": campaign["_id"]}, ["_id"]):
        raise ProbworksError(f"The workflow of {campaign['_id']} has been deleted; submit it anew.")


def failed_tasks(database: Database, campaign: Campaign) -> list[Task]:
    """Give the tasks that failed, were skipped or were cancelled."""
    return find_tasks(database, among([campaign["_id"]], ("FIZZLED", "DEFUSED")))


def redo(database: Database, campaign: Campaign, ids: list[int]) -> None:
    name, states = campaign["_id"], (*ENDED, "cancelled", "running")
    # Reopened twice: a supervisor may conclude in between, and so may we crash.
    reopen(database, name, states)
    moves.reset(database, name, ids, "WAITING")
    sweep(database, name)
    reopen(database, name, states)
    abort_now(database, find_campaign(database, name))


def reread_sources(database: Database, campaign: Campaign, builds: Collection[str]) -> None:
    """Record the revisions these builds are at now: a repair usually comes before a rerun."""
    stated = json.loads(campaign["definition"])["builds"]
    for build in campaign["builds"]:
        if build["source"] and build["name"] in builds:
            build["source"] = source_state(Path(stated[build["name"]]["source"]))
    update = {"$set": {"builds": campaign["builds"]}}
    database[CAMPAIGNS].update_one({"_id": campaign["_id"]}, update)


def _at_current_revisions(database: Database, campaign: Campaign, tasks: Iterable[Task]) -> None:
    orders = {task.fw_id: Order.loads(task.order) for task in tasks}
    runs = {fw_id: order for fw_id, order in orders.items() if order.params.get("revision")}
    reread_sources(database, campaign, {order.build for order in runs.values()})
    now = {b["name"]: b["source"]["revision"] for b in campaign["builds"] if b["source"]}
    for fw_id, order in runs.items():
        if order.member is not None and order.params["revision"] != now[order.build]:
            moved = replace(order, params={**order.params, "revision": now[order.build]})
            update = {"$set": {"spec.probworks_step": moved.dumps()}}
            moves.hasty(database.fireworks).update_one({"fw_id": fw_id}, update)


def rerun(database: Database, campaign: Campaign, tasks: list[Task]) -> None:
    """Redo tasks, with all their retries, and everything that depends on them."""
    require_workflow(database, campaign)
    if campaign["state"] == "cancelled":
        tasks = [*tasks, *failed_tasks(database, campaign)]
    _at_current_revisions(database, campaign, tasks)
    redo(database, campaign, list({task.fw_id for task in tasks}))


def cancel(database: Database, campaign: Campaign) -> str:
    """Stop everything. Give SLURM's complaint if its jobs could not be cancelled."""
    name = campaign["_id"]
    database[CAMPAIGNS].update_one(
        {"_id": name}, {"$set": {"state": "cancelled"}, "$inc": {"round": 1}}
    )
    unfinished = {
        "$or": [
            among([name], (*ACTIVE, "WAITING", "PAUSED")),
            {**among([name], ["FIZZLED"]), "retry_at": {"$ne": None}},
        ]
    }
    while ids := database.fireworks.distinct("fw_id", unfinished):
        moves.reset(database, name, ids, "DEFUSED", **unfinished)
    campaign = find_campaign(database, name)
    trouble = abort_now(database, campaign)
    sweep(database, name)
    close(database, campaign, cancelled=True)
    return trouble
