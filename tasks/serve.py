"""The process that makes attempts: a local worker's child, or the body of a SLURM job.

It reads tickets, one JSON object a line, and needs no route to the database.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

from .attempt import give_up, perform, slurm_job
from .ledger import Ledger, Record
from .order import Order

_TRY_AGAIN = 75


def _redeem(ticket: dict[str, Any]) -> Record | None:
    ledger = Ledger(Order.loads(ticket.pop("order")), ticket.pop("number"))
    record = perform(ledger, **ticket)
    restarted = record is None and "SLURM_RESTART_COUNT" in os.environ
    if restarted and (ledger.started() or {}).get("slurm_job") == slurm_job():
        return give_up(ledger, "infrastructure", "SLURM requeued its job")
    return record


def _serve_pipe() -> None:
    """Answer each ticket with its record. Without a listener the result file still tells."""
    with os.fdopen(os.dup(0), "rb") as tickets, os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        for line in tickets:
            answers.write(json.dumps(_redeem(json.loads(line))).encode() + b"\n")
            answers.flush()


def _serve_job(manifest: Path) -> None:
    """Make the attempts on this array element's line of the manifest."""
    with manifest.open("rb") as lines:
        index = int(os.environ.get("SLURM_ARRAY_TASK_ID", 0))
        tickets = next(json.loads(line) for number, line in enumerate(lines) if number == index)
    records = [_redeem(ticket) for ticket in tickets]
    if any(record and record["outcome"] != "completed" for record in records):
        raise SystemExit(_TRY_AGAIN)


if __name__ == "__main__":
    if sys.argv[1:]:
        _serve_job(Path(sys.argv[1]))
    else:
        _serve_pipe()
