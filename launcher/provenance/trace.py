"""The whole record of a campaign as one document, in which each score leads back to its runs."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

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
    *("start", "wall_seconds", "cpu_seconds", "peak_memory_bytes", "files", "needs"),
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


def _lineage(database: Database, campaign: Campaign) -> Iterator[Any]:
    """Yield the campaign's attempts, then those of other campaigns that they rest on."""
    query: dict[str, Any] = {"campaign": campaign["_id"]}
    seen: set[str] = set()
    while True:
        needed: set[str] = set()
        order = [("step", 1), ("number", 1)]
        for attempt in database[ATTEMPTS].find(query, [*_OF_ATTEMPT, *SETUP], sort=order):
            seen.add(attempt["_id"])
            needed.update(attempt.get("needs", ()))
            yield attempt
        if needed <= seen:
            return
        query = {"_id": {"$in": list(needed - seen)}}
        seen |= needed


def trace(database: Database, campaign: Campaign) -> Trace:
    """Gather the record. A score names its attempt, and an attempt those that it `needs`."""
    setups: dict[tuple[str, str], int] = {}
    attempts = []
    for stored in _lineage(database, campaign):
        own = {key: stored.pop(key) for key in SETUP if key in stored}
        setup = (stored["campaign"], json.dumps(own))
        stored |= {"start": utc(stored["start"]), "setup": setups.setdefault(setup, len(setups))}
        if "command" in stored:
            stored["command"] = without_secrets(stored["command"])
        attempts.append({"id": stored.pop("_id"), **stored})

    scores = [
        {key: value for key, value in vars(score).items() if key != "details"}
        | {"step": cell["step"], "attempt": cell.get("attempt")}
        for cell in current_cells(database, campaign)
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


def tree(
    ids: Iterable[str], attempts: Mapping[str, Any], seen: set[str], depth: int = 0
) -> Iterator[tuple[int, str]]:
    """Walk from attempts to those they need, each once. Members' like steps share a line."""
    alike: dict[str, list[str]] = {}
    for name in dict.fromkeys(ids):
        alike.setdefault(re.sub(r"(?<=member-)\d+", "*", name).rpartition("#")[0], []).append(name)
    for step, group in alike.items():
        if not seen.issuperset(group):
            seen.update(group)
            known = [attempts[name] for name in group if name in attempts]
            label = f"{step} ({len(group):,} members)" if len(group) > 1 else group[0]
            yield depth, label if known else f"{label}: recorded in another launchpad"
            needs = [need for attempt in known for need in attempt.get("needs", ())]
            yield from tree(needs, attempts, seen, depth + 1)
