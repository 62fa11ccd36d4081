"""The whole record of a campaign as one document, in which each score leads back to its runs."""

import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any

import orjson

from ...db.records import ATTEMPTS, CAMPAIGNS, FORMAT, Campaign, Database
from ...db.view import current_cells, scores_in
from ...tasks.provenance import without_secrets

Trace = dict[str, Any]

SETUP = ("machine", "environment", "packages", "executables")
"""What many attempts share. A trace holds each combination once."""

_OF_CAMPAIGN = (
    *("name", "state", "user", "file", "folder", "directory", "definition_sha256"),
    *("reference", "baseline", "builds", "executor", "machine", "environment", "packages"),
)
_OF_ATTEMPT = (
    *("campaign", "step", "number", "kind", "experiment", "build", "member", "outcome", "cause"),
    *("command", "seed", "amplitude", "revision", "host", "node", "slurm_job", "directory", "log"),
    *("start", "wall_seconds", "cpu_seconds", "peak_memory_bytes", "files"),
)


def utc(moment: datetime | None) -> str | None:
    return moment.replace(tzinfo=UTC).isoformat(timespec="milliseconds") if moment else None


def definition(campaign: Campaign) -> Any:
    """Give the frozen definition as it may be shown to others."""
    return without_secrets(json.loads(campaign["definition"]))


def setup_of(attempt: Mapping[str, Any], campaign: Mapping[str, Any]) -> dict[str, Any]:
    """An attempt that started stores no environment or packages where they are its campaign's."""
    inherited = ("environment", "packages") if "machine" in attempt else ()
    return {key: campaign[key] for key in inherited if key in campaign} | {
        key: attempt[key] for key in SETUP if key in attempt
    }


def with_ancestors(database: Database, query: dict[str, Any], fields: list[str]) -> Iterator[Any]:
    """Yield the attempts that match, then all that they rest on, of whichever campaign."""
    seen: set[str] = set()
    while True:
        needed: set[str] = set()
        order = [("step", 1), ("number", 1)] if "campaign" in query else None
        for attempt in database[ATTEMPTS].find(query, [*fields, "needs"], sort=order):
            seen.add(attempt["_id"])
            needed.update(attempt.get("needs", ()))
            yield attempt
        if needed <= seen:
            return
        query = {"_id": {"$in": list(needed - seen)}}
        seen |= needed


def trace(database: Database, campaign: Campaign, experiment: str | None = None) -> Trace:
    """Gather the record. A score names its attempt, and an attempt those that it `needs`."""
    setups: dict[tuple[str, bytes], int] = {}
    attempts, shown = [], cache(without_secrets)
    chosen = {"campaign": campaign["_id"]} | ({"experiment": experiment} if experiment else {})
    for stored in with_ancestors(database, chosen, [*_OF_ATTEMPT, *SETUP]):
        own = {key: stored.pop(key) for key in SETUP if key in stored}
        setup = (stored["campaign"], orjson.dumps(own))
        stored |= {"start": utc(stored["start"]), "setup": setups.setdefault(setup, len(setups))}
        stored |= {key: shown(stored[key]) for key in ("command", "cause") if key in stored}
        attempts.append({"id": stored.pop("_id"), **stored})

    scores = [
        {key: value for key, value in vars(score).items() if key != "details"}
        | {"step": cell["step"], "attempt": cell.get("attempt")}
        for cell in current_cells(database, campaign)
        if experiment in (None, cell["experiment"])
        for score in scores_in(database, [cell])
    ]
    query = {"_id": {"$in": list({owner for owner, _ in setups})}}
    owners = {each["_id"]: each for each in database[CAMPAIGNS].find(query, SETUP)}
    document: Mapping[str, Any] = campaign
    return {
        "format": FORMAT,
        "id": campaign["_id"],
        **{key: document[key] for key in _OF_CAMPAIGN},
        "builds": without_secrets(campaign["builds"]),
        "created": utc(campaign["created"]),
        "finished": utc(campaign["finished"]),
        "definition": definition(campaign),
        "inputs": campaign["frozen"],
        "scores": scores,
        "attempts": attempts,
        "setups": [setup_of(json.loads(own), owners.get(owner, {})) for owner, own in setups],
    }
