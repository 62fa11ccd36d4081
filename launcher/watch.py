"""Finding out what has become of tasks in flight that this process is not running itself."""

import math
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..db import moves, workflow
from ..db.identity import identify, is_alive
from ..db.records import Campaign, Database
from ..db.task import FLYING, Claim, Task, among, find_tasks, job_of, seconds_of, unrecorded
from ..tasks.attempt import give_up
from ..tasks.ledger import Ledger, Record, next_number, tail
from ..tasks.order import Fault, Order
from .fates import can_never_start, was_ended
from .settle import settle
from .slurm import FINAL, Job
from .snapshot import Snapshot

SILENT_SECONDS = 90.0
"""How long an attempt on another host may leave its start file untouched. NFS caches for 60."""
UNSTARTED_SECONDS = 45.0
"""How long a launcher that we cannot see may take to begin a task it has taken."""

_BATCH = 2000


def job_folder(campaign: Campaign, token: str) -> Path:
    return Path(campaign["directory"], "_jobs", token)


def latest_ledger(task: Task) -> Ledger:
    """Give the newest attempt that a stock launcher has begun, else the one it would begin."""
    order = Order.loads(task.order)
    return Ledger(order, max(task.counted + 1, next_number(order.folder) - 1))


def _ended_by_stock(database: Database, task: Task) -> Record:
    ledger = latest_ledger(task)
    if ledger.started() is None and ledger.result() is None:
        # Stock FireWorks may only have rewritten a task whose attempt we have recorded.
        known = Ledger(ledger.order, task.counted).result()
        launch = database.launches.find_one({"launch_id": task.launch_id}) or {}
        stored = (launch.get("action") or {}).get("stored_data", {})
        if known and stored.get("probworks", {}).get("attempt") == task.counted:
            return known
        trace = stored.get("_exception", {}).get("_stacktrace") or ""
        cause = "FireWorks ended its launch before the step began"
        return give_up(ledger, "launch", cause, log_tail=trace[-2000:])
    return ledger.result() or give_up(ledger, "infrastructure", "FireWorks gave its launch up")


def collect(database: Database, campaign: Campaign) -> None:
    """Record the tasks that stock launchers have ended."""
    while tasks := find_tasks(database, unrecorded([campaign["_id"]]), limit=_BATCH):
        ended = [(task, _ended_by_stock(database, task)) for task in tasks]
        settle(database, {campaign["_id"]: campaign}, ended)


@dataclass
class Sighting:
    """What one look at a campaign's tasks in flight has found."""

    ended: list[tuple[Task, Record]] = field(default_factory=list)
    unbegun: list[Task] = field(default_factory=list)
    begun: list[Task] = field(default_factory=list)
    pending: list[Task] = field(default_factory=list)
    reasons: Counter[str] = field(default_factory=Counter)
    adopted: int = 0
    launches: set[int | None] = field(default_factory=set)
    doubts: set[tuple[int | None, str]] = field(default_factory=set)
    beats: dict[int | None, tuple[int, float]] = field(default_factory=dict)


class Watch:
    """One look at one campaign. Without a `snapshot`, SLURM is not asked."""

    def __init__(
        self, database: Database, campaign: Campaign, snapshot: Snapshot | None, before: Sighting
    ) -> None:
        self._database, self._campaign, self._snapshot = database, campaign, snapshot
        self._before, self._now = before, Sighting()

    def look(self, ours: Collection[int | None] = ()) -> Sighting:
        """Settle what has ended and put back what never began, leaving out the launches `ours`."""
        database, name, now = self._database, self._campaign["_id"], self._now
        for task in find_tasks(database, among([name], FLYING)):
            now.launches.add(task.launch_id)
            if task.launch_id in ours:
                continue
            if task.claim is None:
                record = self._stock(task)
            else:
                ledger = Ledger(Order.loads(task.order), task.claim["number"])
                follow = self._submitted if "token" in task.claim else self._pooled
                record = follow(task, task.claim, ledger)
            if record:
                now.ended.append((task, record))
        settle(database, {name: self._campaign}, now.ended)
        moves.release(database, now.unbegun)
        if now.begun:
            moves.note_started(database, now.begun)
        return now

    def _twice(self, task: Task, doubt: str) -> bool:
        """Say whether the last look had this doubt too: files and SLURM are not read at once."""
        self._now.doubts.add((task.launch_id, doubt))
        return (task.launch_id, doubt) in self._before.doubts

    def _jobs(self, cluster: str = "") -> dict[str, Job] | None:
        return self._snapshot.jobs(cluster) if self._snapshot else None

    def _if_dead(self, task: Task, ledger: Ledger, started: Record, who: str) -> Record | None:
        """End a begun attempt whose process is gone."""
        alive = is_alive(started["process"]) if started else None
        jobs = self._jobs() if not alive and "slurm_job" in started else None
        job = (jobs or {}).get(started.get("slurm_job", ""))
        if job and job.state in FINAL:
            # An allocation that ends is no fault of whichever step it was busy with.
            cause = (was_ended(job) or ("", f"SLURM job {job.id} ended ({job.state})"))[1]
            return give_up(ledger, "infrastructure", cause)
        if alive is not None:
            return None if alive else give_up(ledger, "infrastructure", f"its {who} was killed")
        beat = ledger.start_file.stat().st_mtime_ns
        known = self._before.beats.get(task.launch_id)
        self._now.beats[task.launch_id] = (
            known if known and known[0] == beat else (beat, time.monotonic())
        )
        if time.monotonic() - self._now.beats[task.launch_id][1] < SILENT_SECONDS:
            return None
        return give_up(
            ledger, "infrastructure", f"its {who} gave no sign of life for {SILENT_SECONDS:g} s"
        )

    def _pooled(self, task: Task, claim: Claim, ledger: Ledger) -> Record | None:
        holder = False if claim["holder"] == identify() else is_alive(claim["holder"])
        if record := ledger.result():
            return record
        if (started := ledger.started()) is not None:
            record = self._if_dead(task, ledger, started, "worker")
            self._now.adopted += record is None and holder is False
            return record
        overdue = holder is None and time.time() - claim["time"] > UNSTARTED_SECONDS
        if (holder is False or overdue) and self._twice(task, "unbegun"):
            self._now.unbegun.append(task)
        return None

    def _stock(self, task: Task) -> Record | None:
        launch = self._database.launches.find_one({"launch_id": task.launch_id}) or {}
        if launch.get("state") in ("COMPLETED", "FIZZLED"):  # its rocket cannot get the lock
            return _ended_by_stock(self._database, task) if self._twice(task, "over") else None
        ledger = latest_ledger(task)
        started = ledger.started()
        launched = seconds_of(launch["time_start"]) if launch.get("time_start") else math.inf
        if started is not None and started.get("start", time.time()) >= launched:
            return self._if_dead(task, ledger, started, "launcher")
        if started is not None or ledger.result():
            ledger = Ledger(ledger.order, ledger.number + 1)
        reserved = (launch.get("state_history") or [{}])[0].get("reservation_id")
        if task.state == "RESERVED" and reserved:
            return self._reserved(task, ledger, reserved)
        overdue = time.time() - seconds_of(task.updated_on) > UNSTARTED_SECONDS
        unlocked = overdue and workflow.free_stranded_lock(self._database, task.campaign)
        if unlocked and self._twice(task, "unbegun"):
            return give_up(ledger, "infrastructure", "its launcher died before the step began")
        return None

    def _reserved(self, task: Task, ledger: Ledger, job_id: str) -> Record | None:
        """Follow a job of stock `qlaunch --reserve` until its rocket starts."""
        jobs = self._jobs()
        job = jobs and jobs.get(job_id)
        if jobs is None or (job and job.state not in FINAL):
            return self._if_hopeless(task, ledger, job, "") if job else None
        if not self._twice(task, "gone"):
            return None
        ended = was_ended(job) if job else None
        fault, cause = ended or ("launch", f"SLURM job {job_id} ended before the step began")
        return give_up(ledger, fault, cause, slurm_job=job_id)

    def _if_hopeless(self, task: Task, ledger: Ledger, job: Job, cluster: str) -> Record | None:
        assert self._snapshot
        if not can_never_start(job) or not self._twice(task, job.reason):
            return None
        if job.reason == "PartitionNodeLimit":  # also said while too many of its nodes are down
            nodes = self._snapshot.nodes(cluster, job.partition)
            if sum(n.usable for n in nodes) < ledger.order.resources.get("nodes", 1) <= len(nodes):
                return None
        self._snapshot.cancel_later(job.id, cluster)
        return give_up(
            ledger, "refused", f"SLURM job {job.id} can never start: {job.reason}", slurm_job=job.id
        )

    def _submitted(self, task: Task, claim: Claim, ledger: Ledger) -> Record | None:
        record = ledger.result()
        if record and (record["outcome"] == "completed" or record["fault"] == "refused"):
            return record
        cluster = claim.get("cluster", "")
        if (jobs := self._jobs(cluster)) is None:
            return None
        assert self._snapshot
        job = jobs.get(claim["token"] + (f"_{claim['index']}" if "index" in claim else ""))
        started = ledger.started()
        if job and "job" not in claim:  # sbatch accepted it, but never said so
            claim["job"] = job.id.partition("_")[0]
            moves.note_job(self._database, [task], claim["job"], cluster)
        if started and started.get("slurm_job") != job_of(claim) and "job" in claim:
            # A job that we had taken for refused has come to life and got there first.
            return record or self._if_dead(task, ledger, started, "job")
        if job and job.state not in FINAL:
            return self._queued(task, ledger, job, cluster, began=started is not None)
        if job is None:
            job = self._snapshot.fate(job_id, cluster) if (job_id := job_of(claim)) else None
            if not self._twice(task, "gone"):
                return None
            if "job" not in claim and started is None:
                self._now.unbegun.append(task)
                return None
        elif not record and not was_ended(job) and not self._twice(task, "gone"):
            return None  # its result may be on its way through the file system
        return self._over(task, claim, ledger, job)

    def _queued(
        self, task: Task, ledger: Ledger, job: Job, cluster: str, *, began: bool
    ) -> Record | None:
        assert self._snapshot
        if job.state != "PENDING" and not job.state.startswith(("REQUEUE", "SPECIAL")):
            if task.state == "RESERVED":
                self._now.begun.append(task)
            return None
        if began or "launch failed" in job.reason:
            if not self._twice(task, "requeued"):
                return None
            self._snapshot.cancel_later(job.id, cluster)
            cause = f"SLURM requeued job {job.id}"
            record = give_up(ledger, "infrastructure", cause, slurm_job=job.id)
            return (
                record
                if record["outcome"] == "completed"
                else record | {"fault": "infrastructure", "cause": cause}
            )
        self._now.pending.append(task)
        self._now.reasons[job.reason] += 1
        return self._if_hopeless(task, ledger, job, cluster)

    def _over(self, task: Task, claim: Claim, ledger: Ledger, job: Job | None) -> Record | None:
        """End an attempt whose job is over or forgotten."""
        began = ledger.started() is not None
        if not began and "lead" in claim and Path(claim["lead"]).exists():
            self._now.unbegun.append(task)
            return None
        log = job_folder(self._campaign, claim["token"]) / f"{claim.get('index', 0)}.out"
        facts: dict[str, Any] = {"slurm_job": job_of(claim), "log_tail": tail(log)}
        if job and job.nodes.replace("-", "").isalnum():
            facts["node"] = job.nodes
        what = f"SLURM job {facts['slurm_job']} " + (f"ended ({job.state})" if job else "is gone")
        fault: Fault = "infrastructure" if began or not job else "launch"
        record = give_up(
            ledger,
            fault,
            what + (" without a result" if began else " before the step began"),
            **facts,
        )
        if record["outcome"] == "completed" or not job:
            return record
        if ended := was_ended(job, facts["log_tail"] + record.get("log_tail", "")):
            packed_behind = "lead" in claim and ended[0] == "time"
            record |= {"fault": "infrastructure" if packed_behind else ended[0], "cause": ended[1]}
            if job.time_limit:
                record["time_limit"] = job.time_limit
        return record
