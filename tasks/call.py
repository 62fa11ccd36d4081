"""Calling a step's function, here or in a fresh process, and giving its result as plain values."""

import json
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from ..science.errors import ProbworksError
from ..science.files import write_text
from .ledger import Ledger, Record, numbers, read_result
from .live import LiveJob
from .order import AttemptError, Order
from .provenance import pin
from .step import Done, Job, Result, Sample

MAX_RESULT_BYTES = 8 << 20


def current_result(folder: str) -> Record | None:
    """Give a step's newest completed attempt, unless a later one is still under way."""
    for number in reversed(numbers(folder)):
        record = read_result(folder, number)
        if record is None or record["outcome"] == "completed":
            return record
    return None


def _await_result(folder: str, deadline: float) -> Record:
    while (record := current_result(folder)) is None:
        if time.monotonic() > deadline:
            raise AttemptError("launch", f"it needs a result that is not in {folder}")
        time.sleep(0.2)
    return record


def gather(order: Order) -> tuple[Mapping[str, Sequence[Done]], list[str]]:
    """Give the results that a step needs, and the ids of the attempts they come from."""
    deadline = time.monotonic() + order.output_wait
    needs: dict[str, list[Done]] = {name: [] for name in order.needs}
    used = []
    for name, folders in order.needs.items():
        for folder in folders:
            record = _await_result(folder, deadline)
            stem = f"{folder}/attempt-{record['number']}"
            samples = [Sample(**sample) for sample in record.get("samples", ())]
            cpu = record.get("machine", {}).get("cpu", "")
            needs[name].append(Done(Path(stem), Path(f"{stem}.log"), record["value"], samples, cpu))
            used.append(record["_id"])
    return needs, used


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return value.tolist()
    raise TypeError(f"a step's result must be plain JSON values, not {type(value).__name__}")


def call(order: Order, job: Job) -> Record:
    if not order.function.startswith(f"{__package__}."):
        raise ProbworksError(f"{order.function} is not a step of probworks.")
    result: Result = resolve_name(order.function)(job)
    record: Record = {"value": result.value}
    if result.files:
        pins = pin([job.directory / path for path in result.files])
        record["files"] = [
            {"path": str(path.relative_to(job.directory)), "sha256": digest}
            for path, digest in pins.items()
        ]
    if result.samples:
        record["samples"] = [vars(sample) for sample in result.samples]
    if result.scores:
        record["scores"] = [
            {"outcome": score.outcome, "summary": score.summary, "name": score.name}
            | {"value": None if score.value is None else float(score.value)}
            | {"details": json.dumps(score.details, default=_plain)}
            for score in result.scores
        ]
        if len(json.dumps(record["scores"])) > MAX_RESULT_BYTES:
            raise ProbworksError(f"Its scores take over {MAX_RESULT_BYTES >> 20} MiB, the limit.")
    plain: Record = json.loads(json.dumps(record, default=_plain))
    return plain


def _exchange_file(ledger: Ledger) -> Path:
    return ledger.directory.with_suffix(".call")


def call_isolated(job: LiveJob) -> Record:
    """Call the function in a fresh process, where users' code can neither linger nor crash us."""
    exchange = _exchange_file(job.ledger)
    write_text(exchange, job.ledger.order.dumps())
    job.execute([sys.executable, "-P", "-m", __name__, str(exchange), str(job.ledger.number)])
    answer = json.loads(exchange.read_bytes())
    exchange.unlink()
    if "refused" in answer:
        raise ProbworksError(answer["refused"])
    if "record" not in answer:
        raise AttemptError("model", "exit code 0 before the step gave its result")
    record: Record = answer["record"]
    return record


def _answer(exchange: Path, number: int) -> None:
    order = Order.loads(exchange.read_text())
    job = Job(Ledger(order, number).directory, order.params, gather(order)[0])
    try:
        answer: Record = {"record": call(order, job)}
    except ProbworksError as error:
        answer = {"refused": str(error)}
    write_text(exchange, json.dumps(answer))


if __name__ == "__main__":
    _answer(Path(sys.argv[1]), int(sys.argv[2]))
