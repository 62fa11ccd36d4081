"""Recording attempts that have ended, and deciding whether their steps are tried again."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, cast

from pymongo.errors import BulkWriteError

from ..db import history, moves
from ..db.records import ATTEMPTS, Attempt, Campaign, Database
from ..db.task import Task
from ..tasks.attempt import give_up
from ..tasks.ledger import Ledger, Record
from ..tasks.order import COUNTED, Order, backoff

BUDGETS = {"infrastructure": 20, "launch": 3, "refused": 0}
"""How often a step is tried again after each fault that does not use up its `retries`."""

_DUPLICATE_KEY = 11000
_log = logging.getLogger(__name__)


def retry_delay(retries: int, faults: Mapping[str, int], last: str) -> float | None:
    """Give the seconds until the next attempt, or None if there is to be none."""
    if last in COUNTED:
        failures, allowed = sum(faults.get(fault, 0) for fault in COUNTED), retries
    else:
        failures, allowed = faults[last], BUDGETS[last]
    return backoff(failures) if failures <= allowed else None


def _document(record: Record, campaign: Campaign) -> Attempt:
    document = {key: value for key, value in record.items() if key != "value"}
    document["start"] = datetime.fromtimestamp(record["start"], UTC)
    for key in ("environment", "packages"):
        if document.get(key) == campaign.get(key):
            del document[key]
    return cast(Attempt, document)


def store_attempts(database: Database, campaign: Campaign, records: Iterable[Record]) -> None:
    """Add attempts to the records and the history. Adding one again changes nothing."""
    documents = [_document(record, campaign) for record in records]
    if not documents:
        return
    try:
        moves.hasty(database[ATTEMPTS]).insert_many(map(dict, documents), ordered=False)
    except BulkWriteError as error:
        if any(problem["code"] != _DUPLICATE_KEY for problem in error.details["writeErrors"]):
            raise
    history.add_attempts(database, campaign, [d for d in documents if d["outcome"] == "completed"])


def _earlier(task: Task, last: Record) -> list[Record]:
    """Give the attempts that a stock launcher made, or left, before this one."""
    missed = range(task.counted + 1, last["number"])
    ledgers = [Ledger(Order.loads(task.order), number) for number in missed]
    return [
        ledger.result() or give_up(ledger, "infrastructure", "a later attempt took its place")
        for ledger in ledgers
    ]


def _ending(task: Task, records: Sequence[Record]) -> moves.Ending:
    last = records[-1]
    if last["outcome"] == "completed":
        return moves.Ending(task, last, {}, None)
    faults = Counter(task.faults)
    faults.update(
        r["fault"] for r in records if r["outcome"] == "failed" and r["number"] > task.counted
    )
    faults[last["fault"]] = faults[last["fault"]] or 1
    delay = retry_delay(Order.loads(task.order).retries, faults, last["fault"])
    then = "giving up" if delay is None else "trying again"
    _log.info("%s, attempt %d: %s; %s", task.name, last["number"], last["cause"], then)
    return moves.Ending(task, last, dict(faults), None if delay is None else time.time() + delay)


def settle(
    database: Database, campaigns: Mapping[str, Campaign], ended: Sequence[tuple[Task, Record]]
) -> None:
    """Record each task's last attempt, then move the task on."""
    if not ended:
        return
    stored: dict[str, list[dict[str, Any]]] = defaultdict(list)
    endings = []
    for task, last in ended:
        records = [*_earlier(task, last), last]
        stored[task.campaign] += records
        endings.append(_ending(task, records))
    for campaign, records in stored.items():
        store_attempts(database, campaigns[campaign], records)
    moves.finish(database, endings)
