"""What stock `rlaunch` calls. The path of `run` is stored in every task."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from .attempt import perform
from .ledger import Ledger, next_number
from .order import COUNTED, Order, backoff


class StepFailedError(Exception):
    """Fizzles the task."""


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
            scores = [
                {key: score[key] for key in ("outcome", "name", "summary")}
                for score in record.get("scores", ())
            ]
            return {"directory": record["directory"], "attempt": ledger.number, "scores": scores}
        faults[record["fault"]] += 1
        spent = sum(faults[fault] for fault in COUNTED)
        if record["fault"] not in COUNTED or spent > order.retries:
            raise StepFailedError(f"{order.step}: {record['cause']}\n{record.get('log_tail', '')}")
        time.sleep(min(backoff(spent), 30))
