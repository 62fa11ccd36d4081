"""The files that say what became of each attempt at a step.

Whoever first creates `attempt-N.start` runs the attempt, and whoever first creates
`attempt-N.json` decides its outcome. So a supervisor that gives an attempt up either finds its
finished work or fences it off for good, and no database is needed for either.
"""

import json
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..db.records import FORMAT
from .order import Fault, Order

Record = dict[str, Any]
"""An attempt's document, with `start` in seconds since the epoch and the step's `value`."""

_NAME = re.compile(r"attempt-(\d+)\.(?:start|json)")


def numbers(folder: str | Path) -> list[int]:
    """Give the attempts that have been begun or decided, in order."""
    try:
        names = os.listdir(folder)  # noqa: PTH208 - on the path of every task
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted({int(match[1]) for match in map(_NAME.fullmatch, names) if match})


def next_number(folder: str | Path, known: int = 0) -> int:
    return max([known, *numbers(folder)]) + 1


def tail(path: Path, lines: int = 20) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 4000))
            return "\n".join(file.read().decode(errors="replace").splitlines()[-lines:])
    except OSError:
        return ""


def read_result(folder: str | Path, number: int) -> Record | None:
    try:
        record: Record = json.loads(Path(f"{folder}/attempt-{number}.json").read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError:  # only a crash of its machine leaves half a file
        return {"outcome": "failed", "fault": "infrastructure", "cause": "its result is damaged"}
    return record


class Ledger:
    """The files of one attempt."""

    def __init__(self, order: Order, number: int) -> None:
        self.order, self.number = order, number
        stem = f"{order.folder}/attempt-{number}"
        self.directory, self.log = Path(stem), Path(f"{stem}.log")
        self.start_file, self.result_file = Path(f"{stem}.start"), Path(f"{stem}.json")

    def label(self) -> Record:
        """Give what is known of the attempt before it begins."""
        order = self.order
        record = {
            "_id": f"{order.campaign}/{order.step}#{self.number}",
            "format": FORMAT,
            "campaign": order.campaign,
            "step": order.step,
            "number": self.number,
            "kind": "analysis" if order.member is None else "run",
            "group": order.group,
            "experiment": order.experiment,
            "build": order.build,
            "member": order.member,
            "directory": str(self.directory),
            "log": str(self.log),
            "start": time.time(),
        }
        if order.member is not None:
            record |= {
                key: order.params[key] for key in ("command", "seed", "amplitude", "revision")
            }
        return record

    def begin(self, facts: Record) -> bool:
        """Take the attempt, unless it has been taken or decided."""
        self.directory.parent.mkdir(parents=True, exist_ok=True)
        try:
            with self.start_file.open("x") as file:
                file.write(json.dumps(facts) + "\n")
        except FileExistsError:
            return False
        return not self.result_file.exists()

    def note(self, facts: Record) -> None:
        """Add to what `started` tells."""
        with self.start_file.open("a") as file:
            file.write(json.dumps(facts) + "\n")

    def started(self) -> Record | None:
        """Give what is known of a begun attempt: its `process`, host, job and `session`."""
        try:
            lines = self.start_file.read_bytes().splitlines()
        except (FileNotFoundError, NotADirectoryError):
            return None
        facts: Record = {}
        with suppress(ValueError):  # a line may be half written
            for line in lines:
                facts |= json.loads(line)
        return facts

    def result(self) -> Record | None:
        record = read_result(self.order.folder, self.number)
        return record if record is None or "_id" in record else self.label() | record

    def decide(self, record: Record) -> Record:
        """Publish the outcome. If one has been published before, that one stands."""
        scratch = self.result_file.with_name(f".{os.urandom(6).hex()}.part")
        try:
            scratch.write_text(json.dumps(record))
            os.link(scratch, self.result_file)
        except FileExistsError:
            return self.result() or record
        finally:
            scratch.unlink(missing_ok=True)
        return record

    def failure(self, fault: Fault, cause: str, **facts: Any) -> Record:
        """Describe an attempt that could not speak for itself."""
        known = {k: v for k, v in (self.started() or {}).items() if k not in ("process", "session")}
        ending = {"outcome": "failed", "fault": fault, "cause": cause}
        record: Record = self.label() | ending | facts | known
        record["log_tail"] = tail(self.log) or facts.get("log_tail", "")
        with suppress(OSError):
            record["wall_seconds"] = max(0.0, self.start_file.stat().st_mtime - record["start"])
        return record
