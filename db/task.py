"""A campaign's FireWorks tasks, read as raw documents: FireWorks' reader imports what they name."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NotRequired, Self, TypedDict

from .identity import Process
from .records import Database

CAMPAIGN = "spec.probworks.campaign"
FLYING = ("RESERVED", "RUNNING")
ACTIVE = ("READY", *FLYING)
STATES = (*ACTIVE, "WAITING", "COMPLETED", "FIZZLED", "PAUSED", "DEFUSED", "ARCHIVED")


class Claim(TypedDict):
    """Who took a task for which attempt. A task that a stock launcher took has none."""

    number: int
    holder: Process
    time: float
    token: NotRequired[str]
    """The name of the SLURM job that is to make the attempt."""
    index: NotRequired[int]
    """Its element, if the job is an array."""
    lead: NotRequired[str]
    """For a step packed behind others, the start file of the first in its job."""
    job: NotRequired[str]
    cluster: NotRequired[str]


def job_of(claim: Claim) -> str | None:
    """Give the id of a claim's SLURM job, once `sbatch` has told it."""
    job = claim.get("job")
    return f"{job}_{claim['index']}" if job and "index" in claim else job


def stamp(seconds: float | None = None) -> str:
    """Give a time as FireWorks stores it."""
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat()


def seconds_of(stored: str | datetime) -> float:
    """Read a time that FireWorks stored, as text or as a date."""
    moment = datetime.fromisoformat(stored) if isinstance(stored, str) else stored
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


@dataclass
class Task:
    fw_id: int
    name: str
    state: str
    launch_id: int | None
    updated_on: str | datetime
    order: str
    campaign: str
    group: str
    counted: int
    """The number of the last attempt that has been recorded."""
    faults: dict[str, int]
    """How often each kind of fault has struck since it last completed or was rerun by hand."""
    cause: str | None
    retry_at: float | None
    claim: Claim | None

    @classmethod
    def of(cls, firework: Mapping[str, Any]) -> Self:
        progress = firework["spec"]["probworks"]
        return cls(
            fw_id=firework["fw_id"],
            name=firework["name"],
            state=firework["state"],
            launch_id=max(firework["launches"], default=None),
            updated_on=firework["updated_on"],
            order=firework["spec"]["probworks_step"],
            campaign=progress["campaign"],
            group=progress["group"],
            counted=progress["counted"],
            faults=progress["faults"],
            cause=progress.get("cause"),
            retry_at=firework.get("retry_at"),
            claim=firework.get("claim"),
        )


def among(campaigns: Iterable[str], states: Iterable[str] = STATES) -> dict[str, Any]:
    """Give the query for some campaigns' tasks, in the shape that their index serves."""
    return {"state": {"$in": list(states)}, CAMPAIGN: {"$in": list(campaigns)}}


def find_tasks(database: Database, query: Mapping[str, Any], **options: Any) -> list[Task]:
    return [Task.of(firework) for firework in database.fireworks.find(query, **options)]


def ready_tasks(
    database: Database, campaign: str, limit: int, *, but: Iterable[Mapping[str, Any]] = ()
) -> list[Task]:
    """Give the most urgent tasks that can start, `but` none that matches one of these queries."""
    query: dict[str, Any] = {"state": "READY", CAMPAIGN: campaign}
    if unwanted := list(but):
        query["$nor"] = unwanted
    return find_tasks(database, query, sort=[("spec._priority", -1), ("fw_id", 1)], limit=limit)


def unrecorded(campaigns: Iterable[str]) -> dict[str, Any]:
    """Give the query for tasks that a stock launcher has ended.

    It replaces a task's whole document, which drops our mark.
    """
    return {**among(campaigns, ("COMPLETED", "FIZZLED")), "recorded": None}


def count_states(database: Database, campaign: str) -> dict[str, int]:
    counting = [{"$match": among([campaign])}, {"$group": {"_id": "$state", "n": {"$sum": 1}}}]
    return {found["_id"]: found["n"] for found in database.fireworks.aggregate(counting)}
