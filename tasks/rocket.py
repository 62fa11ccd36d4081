"""What stock `rlaunch` calls. The paths of these functions are stored in tasks."""

import json
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from ..suites.record import verdict
from .attempt import perform
from .call import current_result
from .ledger import Ledger, Record, next_number
from .order import COUNTED, Order, backoff


class StepFailedError(Exception):
    """Fizzles the task."""


def _scores(record: Record) -> list[dict[str, Any]]:
    shown = ("outcome", "name", "summary")
    return [{key: score[key] for key in shown} for score in record.get("scores", ())]


def run(step: str, progress: Mapping[str, Any]) -> dict[str, Any]:
    """Attempt a step until it completes or its retries run out.

    Retrying here lets `rlaunch rapidfire`, which ends when nothing is READY, finish a campaign.
    """
    order = Order.loads(step)
    faults: Counter[str] = Counter(progress.get("faults", {}))
    while True:
        ledger = Ledger(order, next_number(order.folder, progress.get("counted", 0)))
        record = perform(ledger, time_limit=order.time_limit(faults))
        if record is None:
            continue
        if record["outcome"] == "completed":
            scores = _scores(record)
            return {"directory": record["directory"], "attempt": ledger.number, "scores": scores}
        faults[record["fault"]] += 1
        spent = sum(faults[fault] for fault in COUNTED)
        if record["fault"] not in COUNTED or spent > order.retries:
            raise StepFailedError(f"{order.step}: {record['cause']}\n{record.get('log_tail', '')}")
        time.sleep(min(backoff(spent), 30))


def conclude(cells: str) -> dict[str, Any]:
    """Gather the scores of a campaign that runs inside a user's own workflow."""
    scores = []
    for cell in json.loads(cells):
        found = _scores(current_result(cell.pop("folder")) or {})
        missing = {"outcome": "error", "name": "", "summary": f"{cell['step']} gave no score"}
        scores += [cell | score for score in found or [missing]]
    return {"state": verdict(score["outcome"] for score in scores), "scores": scores}
