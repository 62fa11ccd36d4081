"""Tending one campaign: all that must be done for it, again and again, until it ends."""

import logging
import time
from collections.abc import Collection, Sequence

from ..db import moves, workflow
from ..db.records import CAMPAIGNS, Campaign, Database
from ..db.sweep import sweep
from ..db.task import job_of, ready_tasks
from .abort import abort_unwanted
from .batches import Throttle, submit_ready
from .breaker import Suspect, suspects
from .conclude import conclude
from .snapshot import Snapshot
from .watch import Sighting, Watch, collect

_SWEEP_SECONDS = 60
_ORDINARY_REASONS = ("None", "Resources", "Priority", "JobArrayTaskLimit")
_log = logging.getLogger(__name__)


class Tending:
    """What is kept between polls only saves work or waits out doubts; losing it loses nothing."""

    def __init__(self) -> None:
        self.since = time.monotonic()
        self.sighting = Sighting()
        self._throttle = Throttle()
        self._swept = -float("inf")

    def tend(self, database: Database, campaign: Campaign) -> bool:
        """Do what needs no look at the tasks in flight. Say whether the campaign has ended."""
        name = campaign["_id"]
        collect(database, campaign)
        if time.monotonic() - self._swept > _SWEEP_SECONDS:
            sweep(database, name)
            moves.ping(database, [name])
            self._swept = time.monotonic()
        moves.retry_due(database, [name])
        workflow.free_stranded_lock(database, name)
        return conclude(database, campaign)

    def poll(
        self,
        database: Database,
        campaign: Campaign,
        snapshot: Snapshot,
        ours: Collection[int | None],
    ) -> None:
        self.sighting = Watch(database, campaign, snapshot, self.sighting).look(ours)
        abort_unwanted(database, campaign, snapshot, self.sighting.launches)
        held = suspects(database, campaign["_id"])
        self._hold(database, campaign, snapshot, held)
        if campaign["executor"] == "slurm" and campaign["workers"] != 0:
            moves.retry_due(database, [campaign["_id"]])
            submit_ready(database, campaign, snapshot, held, self._throttle)
        self.tell(database, campaign, self._notice(snapshot, held))

    def _hold(
        self, database: Database, campaign: Campaign, snapshot: Snapshot, held: Sequence[Suspect]
    ) -> None:
        groups = {suspect.group for suspect in held}
        settled = {task.fw_id for task, _ in self.sighting.ended}
        queued = [
            t
            for t in self.sighting.pending
            if t.group in groups and not t.cause and t.fw_id not in settled
        ]
        for task in queued:
            if task.claim and (job := job_of(task.claim)):
                snapshot.cancel_later(job, task.claim.get("cluster", ""))
        if queued and snapshot.cancel_now():
            moves.release(database, queued)
        for suspect in held:
            others = [{"$nor": [suspect.untried]}]
            if suspect.hopeless and (rest := ready_tasks(database, campaign["_id"], 0, but=others)):
                _log.info("%s: every member fails alike; skipping %d", campaign["_id"], len(rest))
                moves.reset(
                    database, campaign["_id"], [t.fw_id for t in rest], "DEFUSED", state="READY"
                )

    def _notice(self, snapshot: Snapshot, held: Sequence[Suspect]) -> str:
        if snapshot.trouble:
            return f"waiting for SLURM: {snapshot.trouble}"
        if held:
            return f"members are held back while the first are retried: {held[0].cause}"
        reasons = sorted(self.sighting.reasons.keys() - _ORDINARY_REASONS)
        return self._throttle.notice or (
            f"jobs are pending: {', '.join(reasons)}" if reasons else ""
        )

    @staticmethod
    def tell(database: Database, campaign: Campaign, notice: str) -> None:
        if notice != campaign["notice"]:
            running = {"_id": campaign["_id"], "state": "running"}
            database[CAMPAIGNS].update_one(running, {"$set": {"notice": notice}})
            campaign["notice"] = notice
            if notice:
                _log.info("%s: %s", campaign["_id"], notice)
