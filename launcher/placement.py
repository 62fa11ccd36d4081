"""What to ask of SLURM for a step, given what has gone wrong so far."""

from collections import Counter
from functools import cached_property
from typing import Any

from ..db.records import ATTEMPTS, Database, find_attempts
from ..db.task import Task
from ..tasks.order import Order, growth
from .snapshot import Snapshot

STRIKES = 2
"""A node is avoided after so many attempts in a row have failed on it."""


class Placement:
    def __init__(self, database: Database, campaign: str, snapshot: Snapshot) -> None:
        self._database, self._campaign, self._snapshot = database, campaign, snapshot

    @cached_property
    def _bad_nodes(self) -> list[str]:
        """The worst first."""
        faults = {"$in": ["model", "launch", "infrastructure"]}
        query = {
            "campaign": self._campaign,
            "outcome": "failed",
            "fault": faults,
            "node": {"$ne": None},
        }
        failed = [
            attempt
            for attempt in self._database[ATTEMPTS].find(query, ["node", "start", "cause"])
            if not attempt["cause"].endswith(("(CANCELLED)", "(PREEMPTED)"))
        ]
        suspect = [
            node for node, count in Counter(a["node"] for a in failed).items() if count >= STRIKES
        ]
        if not suspect:
            return []
        good = {
            "campaign": self._campaign,
            "outcome": "completed",
            "kind": "run",
            "node": {"$in": suspect},
        }
        latest = [{"$match": good}, {"$group": {"_id": "$node", "start": {"$max": "$start"}}}]
        last_good = {row["_id"]: row["start"] for row in self._database[ATTEMPTS].aggregate(latest)}
        since = Counter(
            a["node"] for a in failed if a["start"] >= last_good.get(a["node"], a["start"])
        )
        return [node for node, count in since.most_common() if count >= STRIKES]

    def _first_limit(self, task: Task, fault: str) -> float | None:
        """Give the limit that SLURM chose when the campaign file stated none."""
        for attempt in find_attempts(self._database, self._campaign, step=task.name, fault=fault):
            return (
                attempt.get("time_limit")
                if fault == "time"
                else attempt.get("peak_memory_bytes", 0) >> 20
            )
        return None

    def resources(self, task: Task, order: Order) -> dict[str, Any]:
        wanted = dict(order.resources)
        if not (task.faults or self._bad_nodes):
            return wanted
        nodes = self._snapshot.nodes(wanted.get("cluster", ""), wanted.get("partition"))
        # More than the partition allows would never start.
        ceilings = {
            "time": min(filter(None, (node.time_limit for node in nodes)), default=None),
            "memory": max((node.memory for node in nodes), default=None),
        }
        own_memory = any(option.startswith("--mem") for option in wanted.get("options", ()))
        for limit in ("time",) if own_memory else ("time", "memory"):
            if task.faults.get(limit) and (
                base := wanted.get(limit) or self._first_limit(task, limit)
            ):
                grown = base * growth(task.faults, limit)
                wanted[limit] = max(base, min(grown, ceilings[limit] or grown))
        usable = {node.name for node in nodes if node.usable}
        pinned = any(
            o.startswith(("--nodelist", "-w", "--nodefile")) for o in wanted.get("options", ())
        )
        spare = 0 if pinned else max(0, len(usable) - wanted.get("nodes", 1))
        if avoid := [node for node in self._bad_nodes if node in usable][:spare]:
            wanted["exclude"] = sorted(avoid)
        return wanted
