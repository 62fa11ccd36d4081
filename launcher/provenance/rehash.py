"""Holding the files on disk against the hashes that a campaign recorded."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from ...db.records import Campaign, Database, find_attempts
from ...science.files import sha256
from ...tasks.ledger import read_result
from ...tasks.pins import SAMPLED, pin, sampled
from ..freezer import Freezer

State = Literal["changed", "missing", "unreadable", "sampled", "intact"]


class Pinned(NamedTuple):
    role: str
    """`definition`, `frozen input`, `input`, `baseline`, `executable` or `result`."""
    path: Path
    recorded: str


def _restored(campaign: Campaign) -> Iterator[Pinned]:
    """A baseline's results were laid out as the reference's attempts, each with its record."""
    from ..plan import folder_name

    folder = folder_name(campaign["reference"] or "")
    for record in sorted(Path(campaign["directory"]).glob(f"*/{folder}/**/attempt-*.json")):
        found = read_result(record.parent, int(record.stem.removeprefix("attempt-"))) or {}
        if found.get("campaign") != campaign["_id"]:
            for entry in found.get("files", ()):
                yield Pinned("baseline", record.with_suffix("") / entry["path"], entry["sha256"])


def _pinned(database: Database, campaign: Campaign) -> Iterator[Pinned]:
    definition = Freezer(Path(campaign["directory"])).folder / "definition.json"
    yield Pinned("definition", definition, campaign["definition_sha256"])
    for frozen in campaign["frozen"]:
        yield Pinned("frozen input", Path(frozen["path"]), frozen["sha256"])
        yield Pinned("input", Path(frozen["origin"]), frozen["sha256"])
    if campaign["baseline"]:
        yield from _restored(campaign)
    pruning = json.loads(campaign["definition"]).get("member_output") == "delete"
    fields = ["member", "directory", "files", "executables"]
    for attempt in find_attempts(database, campaign["_id"], fields=fields, outcome="completed"):
        directory = Path(attempt["directory"])
        pruned = pruning and attempt["member"] and not directory.exists()
        pins = {"executable": attempt.get("executables", ()), "result": attempt.get("files", ())}
        for role, entries in pins.items():
            for entry in entries:
                if not pruned or entry["path"].startswith("/"):
                    yield Pinned(role, directory / entry["path"], entry["sha256"])


def rehash(database: Database, campaign: Campaign) -> dict[Pinned, State]:
    """Read every pinned file again, once. `sampled` is as intact as a sampled pin can show."""
    files = list(dict.fromkeys(_pinned(database, campaign)))
    faults: dict[Path, State] = {}

    def read(path: Path, in_part: bool = False) -> str:
        try:
            if path.is_file():
                return sampled(path) if in_part else sha256(path)
            faults[path] = "missing"
        except OSError:
            faults[path] = "unreadable"
        return ""

    whole = pin((file.path for file in files if not file.recorded.startswith(SAMPLED)), read)

    def state(file: Pinned) -> State:
        in_part = file.recorded.startswith(SAMPLED)
        if file.recorded == (read(file.path, True) if in_part else whole[file.path]):
            return "sampled" if in_part else "intact"
        return faults.get(file.path, "changed")

    return {file: state(file) for file in files}
