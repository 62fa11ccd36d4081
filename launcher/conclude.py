"""The end of a campaign: its verdict, the reason for each missing score, and the user's command."""

import logging
import os
import subprocess
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import cast

from ..db import leases, workflow
from ..db.records import ATTEMPTS, CAMPAIGNS, Campaign, Cell, Database, list_campaigns
from ..db.sweep import sweep
from ..db.task import ACTIVE, CAMPAIGN, Task, among, find_tasks, unrecorded
from ..db.view import current_cells, scores_in
from ..suites.record import verdict
from .abort import abort_now

ENDED = ("passed", "failed", "broken")


def discard(database: Database, campaign: str) -> None:
    """Remove every trace of a campaign whose submission did not finish."""
    database.workflows.delete_one({"_id": campaign})
    database.fireworks.delete_many(among([campaign]))
    database[CAMPAIGNS].delete_one({"_id": campaign})
    database[leases.LEASES].delete_one({"_id": campaign})


def has_work(database: Database, campaign: str) -> bool:
    queries = [
        among([campaign], (*ACTIVE, "PAUSED")),
        unrecorded([campaign]),
        {**among([campaign], ["FIZZLED"]), "retry_at": {"$ne": None}},
    ]
    return any(database.fireworks.find_one(query, ["_id"]) for query in queries)


def _obstacle(fw_id: int, graph: workflow.Graph, stopped: Mapping[int, Task]) -> Task | None:
    """Find the task that keeps this one from completing; rather a failed one than a skipped one."""
    seen, level = {fw_id}, {fw_id}
    while level:
        level = {parent for child in level for parent in graph.parents.get(child, ())} - seen
        seen |= level
    found = [stopped[other] for other in sorted(seen & stopped.keys())]
    return min(found, key=lambda task: task.state != "FIZZLED", default=None)


def _explain(database: Database, campaign: Campaign, cells: Iterable[Cell]) -> None:
    name = campaign["_id"]
    graph = workflow.graph_of(database, name)
    stopped = {
        t.fw_id: t for t in find_tasks(database, among([name], ("FIZZLED", "DEFUSED", "ARCHIVED")))
    }
    ids = {
        t.name: t.fw_id
        for t in find_tasks(database, {**among([name]), "spec.probworks.scores": True})
    }
    for cell in cells:
        task = _obstacle(ids.get(cell["step"], 0), graph, stopped)
        if task is None:
            cell["error"] = f"{cell['step']} can no longer run: its workflow has been changed"
        elif task.state != "FIZZLED":
            cell["error"] = f"{task.name} was stopped before it completed"
        else:
            attempt = (
                database[ATTEMPTS].find_one({"_id": f"{name}/{task.name}#{task.counted}"}) or {}
            )
            tries = f" after {task.counted} attempts" if task.counted > 1 else ""
            alike = sum(t.group == task.group and t.state == "FIZZLED" for t in stopped.values())
            others = f" (as did {alike - 1} more like it)" if alike > 1 else ""
            cell["error"] = f"{task.name} failed{tries}{others}: {attempt.get('cause', task.cause)}"
            cell["log_tail"] = attempt.get("log_tail", "")


def close(database: Database, campaign: Campaign, *, cancelled: bool = False) -> None:
    """Store the verdict, so that it outlives the workflow."""
    cells = current_cells(database, {**campaign, "state": "running"})
    if unscored := [cell for cell in cells if "attempt" not in cell]:
        _explain(database, campaign, unscored)
    outcomes = (score.outcome for score in scores_in(database, cells))
    ending = {
        "state": "cancelled" if cancelled else verdict(outcomes),
        "cells": cells,
        "finished": datetime.now(UTC),
        "notice": "",
    }
    # A rerun or an extension in the meantime has raised the round, and this verdict is void.
    same = {"_id": campaign["_id"], "state": campaign["state"], "round": campaign["round"]}
    database[CAMPAIGNS].update_one(same, {"$set": ending})
    workflow.forget(campaign["_id"])


def conclude(database: Database, campaign: Campaign) -> bool:
    """End the campaign if nothing is left to do; say whether that is so."""
    name = campaign["_id"]
    if has_work(database, name):
        return False
    before = database.fireworks.count_documents(among([name], ["COMPLETED"]))
    sweep(database, name)
    # The queries are no snapshot: a worker may have moved a task past each of them.
    if (
        has_work(database, name)
        or database.fireworks.count_documents(among([name], ["COMPLETED"])) != before
    ):
        return False
    abort_now(database, campaign)
    close(database, campaign)
    return True


def reopen(database: Database, campaign: str, states: Iterable[str] = ENDED) -> None:
    database[CAMPAIGNS].update_one(
        {"_id": campaign, "state": {"$in": list(states)}},
        {"$set": {"state": "running", "finished": None, "announced": False}, "$inc": {"round": 1}},
    )


def reopen_rerun(database: Database, running: Iterable[str]) -> None:
    """Notice ended campaigns in which somebody has rerun a task with `lpad`."""
    stirring = {"state": {"$in": ACTIVE}, CAMPAIGN: {"$nin": [None, *running]}}
    for campaign in database.fireworks.distinct(CAMPAIGN, stirring):
        reopen(database, campaign)


def announce(database: Database, campaign_id: str) -> None:
    """Run the user's `on_finish` command for an ended campaign, once."""
    due = {"_id": campaign_id, "announced": False, "state": {"$in": [*ENDED, "cancelled"]}}
    found = database[CAMPAIGNS].find_one_and_update(due, {"$set": {"announced": True}})
    if found is None or not found["on_finish"]:
        return
    campaign = cast(Campaign, found)
    told = {"CAMPAIGN": campaign_id, "NAME": campaign["name"], "STATE": campaign["state"]}
    told |= {"CAMPAIGN_DIR": campaign["folder"], "DIRECTORY": campaign["directory"]}
    try:
        with Path(campaign["directory"], "on_finish.log").open("ab") as log:
            subprocess.run(
                ["timeout", "--kill-after=5", "60", "bash", "-c", found["on_finish"]],
                cwd=campaign["folder"],
                env={**os.environ, **{f"PROBWORKS_{key}": value for key, value in told.items()}},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                check=True,
            )
    except (OSError, subprocess.CalledProcessError) as error:
        problem = getattr(error, "returncode", None) or error
        logging.getLogger(__name__).warning(
            "%s: on_finish failed (%s); see on_finish.log", campaign_id, problem
        )


def unannounced(database: Database) -> list[Campaign]:
    return list_campaigns(database, {"state": {"$in": [*ENDED, "cancelled"]}, "announced": False})
