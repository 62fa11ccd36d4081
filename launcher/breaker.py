"""Stopping an ensemble whose members all fail alike, before it burns the allocation."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from ..db.records import ATTEMPTS, Database
from ..db.task import CAMPAIGN, Task, find_tasks

ALIKE = 5
"""So many members must fail for one cause, with none completed, to hold or stop the others."""


@dataclass(frozen=True)
class Suspect:
    """A group whose untried members wait until a retry completes or the retries run out."""

    group: str
    cause: str
    hopeless: bool

    @property
    def untried(self) -> dict[str, Any]:
        return {"spec.probworks.group": self.group, "spec.probworks.cause": {"$exists": False}}


def failing_tasks(database: Database, campaign: str) -> list[Task]:
    """Give the tasks whose latest attempt failed."""
    query = {"spec.probworks.cause": {"$exists": True}, CAMPAIGN: campaign}
    return find_tasks(database, query, hint=[("spec.probworks.cause", 1)])


def suspects(database: Database, campaign: str) -> list[Suspect]:
    alike: dict[tuple[str, str], list[Task]] = defaultdict(list)
    for task in failing_tasks(database, campaign):
        fault, _, cause = (task.cause or "").partition(": ")
        if fault != "infrastructure" and task.group.endswith("/member-N/run"):
            alike[task.group, re.sub(r"\b(member|attempt|job)[- ][\d_]+", r"\1-N", cause)].append(
                task
            )
    found = []
    for (group, cause), tasks in alike.items():
        completed = {"campaign": campaign, "outcome": "completed", "group": group}
        if len(tasks) >= ALIKE and not database[ATTEMPTS].find_one(completed, ["_id"]):
            exhausted = sum(task.state == "FIZZLED" and task.retry_at is None for task in tasks)
            found.append(Suspect(group, cause, hopeless=exhausted >= ALIKE))
    return found
