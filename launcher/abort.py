"""Stopping attempts whose task no longer wants them: it has been cancelled, defused or rerun."""

from collections.abc import Collection

from ..db import moves
from ..db.records import Campaign, Database
from ..db.task import CAMPAIGN, FLYING, find_tasks, job_of
from ..tasks.attempt import give_up
from ..tasks.ledger import Ledger
from ..tasks.order import Order
from .settle import store_attempts
from .snapshot import Snapshot
from .watch import latest_ledger


def abort_unwanted(
    database: Database, campaign: Campaign, snapshot: Snapshot, wanted: Collection[int | None] = ()
) -> None:
    """Fence them off and close their launches. Their jobs go with `snapshot.cancel_now`."""
    ours_or_stock = {"probworks.campaign": {"$in": [campaign["_id"], None]}}
    others = {"state": {"$in": FLYING}, "launch_id": {"$nin": list(wanted)}, **ours_or_stock}
    launches = list(
        database.launches.find(others, ["launch_id", "fw_id", "probworks", "state_history"])
    )
    if not launches:
        return
    owners = {"fw_id": {"$in": [launch["fw_id"] for launch in launches]}, CAMPAIGN: campaign["_id"]}
    tasks = {task.fw_id: task for task in find_tasks(database, owners)}
    records, closings = [], []
    for launch in launches:
        task, claim = tasks.get(launch["fw_id"]), launch.get("probworks", {}).get("claim")
        if task is None or (
            task.state in FLYING and (claim is None or task.launch_id == launch["launch_id"])
        ):
            continue
        if task.state in ("COMPLETED", "FIZZLED") and (
            claim is None or task.launch_id == launch["launch_id"]
        ):
            continue
        ledger = Ledger(Order.loads(task.order), claim["number"]) if claim else latest_ledger(task)
        records.append(give_up(ledger, "infrastructure", "no longer wanted", outcome="cancelled"))
        closings.append(moves.end_launch(launch["launch_id"], claim, records[-1]))
        job = job_of(claim) if claim else launch["state_history"][0].get("reservation_id")
        # A job of packed steps skips those that are fenced off, and goes on with the others.
        if job and (ledger.order.alone or not claim or campaign["state"] == "cancelled"):
            snapshot.cancel_later(job, (claim or {}).get("cluster", ""))
    if records:
        store_attempts(database, campaign, records)
        database.launches.bulk_write(closings, ordered=False)


def abort_now(database: Database, campaign: Campaign) -> str:
    """Abort outside a poll. Give SLURM's complaint if its jobs could not be cancelled."""
    snapshot = Snapshot()
    abort_unwanted(database, campaign, snapshot)
    snapshot.cancel_now()
    return snapshot.trouble
