"""Reports and provenance, beside sha256sum and the `rocrate` library."""

import json
import os
import random
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from shutil import rmtree
from typing import Any
from unittest.mock import patch

from probworks.db import server
from probworks.db.connection import connected
from probworks.db.records import ATTEMPTS, CAMPAIGNS, Database
from probworks.science.files import write_text

from ..campaign_records import add_campaign
from ..harness import PROBWORKS, Case, Setting

# The same entities, handed to the library ready-made: it is spared the database and the trace.
_ROCRATE = """
import json
from rocrate.model import ContextEntity
from rocrate.rocrate import ROCrate
crate = ROCrate()
for entity in json.load(open("given/ro-crate-metadata.json"))["@graph"]:
    name = entity.pop("@id")
    if name == "./":
        crate.root_dataset.properties()["mentions"] = entity["mentions"]
    elif entity["@type"] == "File":
        crate.add_file(name if ":" in name else f"given/{name}", properties=entity)
    elif name != "ro-crate-metadata.json":
        crate.add(ContextEntity(crate, name, entity))
crate.write("theirs")
"""


def _write_results(database: Database, campaign: str, folder: Path, size: int) -> None:
    """Give the campaign real files, pinned by sha256sum."""
    database[ATTEMPTS].update_many(
        {"campaign": campaign}, {"$unset": {"files": 1, "executables": 1}}
    )
    found: Any = database[CAMPAIGNS].find_one({"_id": campaign})
    write_text(Path(found["directory"], "_frozen", "definition.json"), found["definition"])
    lines, content = [], os.urandom(size)
    for run in database[ATTEMPTS].find(
        {"campaign": campaign, "kind": "run", "outcome": "completed"}
    ):
        path = Path(run["directory"], "out.nc")
        path.parent.mkdir(parents=True)
        path.write_bytes(run["step"].encode() + content)
        lines.append(subprocess.check_output(["sha256sum", path], text=True))
        pins = [{"path": path.name, "sha256": lines[-1][:64]}]
        database[ATTEMPTS].update_one({"_id": run["_id"]}, {"$set": {"files": pins}})
    (folder / "sums").write_text("".join(lines))


def _actions(crate: Path) -> dict[str, object]:
    graph = json.loads((crate / "ro-crate-metadata.json").read_text())["@graph"]
    return {each["@id"]: each.get("result") for each in graph if each["@type"] == "CreateAction"}


def _cases(database: Database, setting: Setting) -> Iterator[Case]:
    folder, seed = setting.folder, setting.seed
    size = random.Random(seed).uniform(0.9, 1.1) * (setting.scale if setting.large else 1)
    members = round((10_000 if setting.large else 20) * size)
    experiments = [f"case-{n}" for n in range(round(40 * size) if setting.large else 1)]
    days = 30
    for day in range(days):
        slower = 1.3 if day > 20 else 1.0
        last = add_campaign(database, folder, day=day, radiation=slower, members=4, seed=seed)
    add_campaign(database, folder, name="wide", experiments=experiments, day=days, seed=seed)
    add_campaign(database, folder, name="deep", experiments=["deep"], members=members, seed=seed)
    files = add_campaign(database, folder, name="files", experiments=["files"], seed=seed)
    _write_results(database, files["_id"], folder, int((20e6 if setting.large else 1e6) * size))

    yield Case("report of many experiments", [*PROBWORKS, "report", "wide", "--junit", "j.xml"])
    yield Case("report of many members", [*PROBWORKS, "report", "deep"])
    yield Case("report --all", [*PROBWORKS, "report", "nightly", "--all"])
    yield Case("provenance --json", [*PROBWORKS, "provenance", "deep", "--json"])
    yield Case("provenance diff", [*PROBWORKS, "provenance", "diff", last["_id"], "wide"])
    # Both exit with 0 only if every file has the hash that sha256sum gave.
    yield Case(
        "provenance verify",
        [*PROBWORKS, "provenance", "verify", "files"],
        {"sha256sum": ["sha256sum", "--check", "--quiet", "sums"]},
    )

    def same_actions(_: str) -> None:
        assert _actions(folder / "theirs") == _actions(folder / "given")

    for name, what in (("wide", "experiments"), ("deep", "members"))[: 1 + setting.large]:
        export = [*PROBWORKS, "provenance", "export", name, "-o"]
        rmtree(folder / "given", ignore_errors=True)
        subprocess.run([*export, "given"], cwd=folder, check=True, capture_output=True)
        yield Case(
            f"provenance export of many {what}",
            [*export, "ours"],
            {"rocrate": [sys.executable, "-c", _ROCRATE]},
            agree=same_actions,
            prepare=lambda: rmtree(folder / "ours", ignore_errors=True),
        )


def cases(setting: Setting) -> Iterator[Case]:
    launchpad = setting.folder / "embedded.yaml"
    launchpad.write_text("host: null\n")
    private = {
        "PROBWORKS_HOME": str(setting.folder / "home"),
        "PROBWORKS_LAUNCHPAD": str(launchpad),
    }
    with patch.dict(os.environ, private, GITHUB_STEP_SUMMARY=""):
        try:
            with connected() as database:
                yield from _cases(database, setting)
        finally:
            server.stop()
