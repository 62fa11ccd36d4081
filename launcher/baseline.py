"""Baselines: what a reference build gave, kept so that later campaigns need not run it.

One is a ZIP file of the kept steps' results. Its last 64 bytes are the SHA-256 of the rest.
"""

import hashlib
import json
import shutil
import zipfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ..db.home import private_folder
from ..db.records import BASELINES, FORMAT, Campaign, Database, refuse_newer
from ..db.task import among, find_tasks
from ..science.errors import ProbworksError
from ..science.files import replacing, write_text
from ..tasks.call import current_result
from ..tasks.order import Order

_SEAL = 64


def _digest(path: Path) -> tuple[str, str]:
    """Give the hash of a baseline file's content, and the one it is sealed with."""
    digest, left = hashlib.sha256(), path.stat().st_size - _SEAL
    with path.open("rb") as file:
        while left > 0 and (block := file.read(min(left, 1 << 20))):
            digest.update(block)
            left -= len(block)
        return digest.hexdigest(), file.read().decode(errors="replace")


class Baseline:
    """An opened baseline file, known to be unaltered."""

    def __init__(self, path: Path, pinned: str | None = None, name: str | None = None) -> None:
        self.sha256, seal = _digest(path)
        if self.sha256 != seal or pinned not in (None, self.sha256):
            raise ProbworksError(
                f"{path} is not the baseline it should be: its SHA-256 is {self.sha256}. It has "
                "been altered or cut short, or is no baseline. Save or import it again."
            )
        self.path = path
        self._archive = zipfile.ZipFile(path)
        self._manifest = json.loads(self._archive.read("manifest.json"))
        refuse_newer(self._manifest["format"], f"The baseline {path}")
        self.name: str = name or self._manifest["name"]
        self.reference: str = self._manifest["reference"]
        self._chosen: dict[str, dict[str, Any]] = {}

    def describe(self) -> dict[str, Any]:
        experiments = self._manifest["experiments"]
        facts = {key: self._manifest[key] for key in ("campaign", "reference", "source", "saved")}
        members = [{"name": name, "members": len(e["members"])} for name, e in experiments.items()]
        return {"name": self.name, "sha256": self.sha256, **facts, "experiments": members}

    def ensemble(self, experiment: str, *, only: bool) -> tuple[list[int], float]:
        """Give the members and amplitude kept for an experiment.

        The `only` experiment of a campaign matches the only one of a baseline, whatever its name.
        """
        stored = self._manifest["experiments"]
        name = next(iter(stored)) if only and len(stored) == 1 else experiment
        if name not in stored:
            raise ProbworksError(
                f"The baseline {self.name!r} has no experiment {experiment!r}, "
                f"only {', '.join(stored)}."
            )
        self._chosen[experiment] = stored[name]["steps"]
        return stored[name]["members"], stored[name]["amplitude"]

    def restore(self, experiment: str, step: str, folder: str) -> None:
        """Lay a kept step's result out as if it had been attempted in `folder`."""
        if step not in self._chosen[experiment]:
            raise ProbworksError(
                f"The baseline {self.name!r} lacks the reference's step {step!r}. Save one from a "
                "campaign that has the same checks as this one."
            )
        entry = self._chosen[experiment][step]
        record = json.loads(self._archive.read(f"{entry}/result.json"))
        directory = Path(folder, f"attempt-{int(record['number'])}")
        directory.mkdir(parents=True, exist_ok=True)
        for file in record.get("files", ()):
            target = directory / file["path"]
            if not target.resolve().is_relative_to(directory.resolve()):
                raise ProbworksError(f"{self.path} names a file outside its step: {file['path']}.")
            with replacing(target) as scratch:
                scratch.write_bytes(self._archive.read(f"{entry}/files/{file['path']}"))
        write_text(directory.with_suffix(".json"), json.dumps(record))


def _pack(archive: zipfile.ZipFile, entry: str, order: Order) -> None:
    record = current_result(order.folder)
    if record is None:
        raise ProbworksError(f"The result of {order.step} is no longer in {order.folder}.")
    archive.writestr(f"{entry}/result.json", json.dumps(record))
    for file in record.get("files", ()):
        path = Path(order.folder, f"attempt-{record['number']}", file["path"])
        content = path.read_bytes()
        if hashlib.sha256(content).hexdigest() != file["sha256"]:
            raise ProbworksError(
                f"{path} has been altered since it was written; rerun {order.step}."
            )
        archive.writestr(f"{entry}/files/{file['path']}", content)


def pack_baseline(database: Database, campaign: Campaign, name: str, path: Path) -> None:
    tasks = find_tasks(database, {**among([campaign["_id"]]), "spec.probworks.keep": True})
    if not tasks:
        raise ProbworksError(f"{campaign['_id']} ran no reference whose results could be kept.")
    if unfinished := [task.name for task in tasks if task.state != "COMPLETED"]:
        raise ProbworksError(
            f"A baseline needs the whole reference, but {unfinished[0]} has not completed."
        )
    members = {**among([campaign["_id"]]), "spec.probworks.alone": True}
    experiments: dict[str, dict[str, Any]] = {}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for entry, order in enumerate(Order.loads(task.order) for task in tasks):
            kept = experiments.setdefault(
                order.experiment, {"steps": {}, "members": [], "amplitude": 0}
            )
            kept["steps"][order.step.split("/", 2)[2]] = str(entry)
            _pack(archive, str(entry), order)
        for run in (
            Order.loads(task.order) for task in find_tasks(database, members, sort=[("fw_id", 1)])
        ):
            if run.member and run.experiment in experiments:
                experiments[run.experiment]["members"].append(run.member)
                experiments[run.experiment]["amplitude"] = run.params["amplitude"]
        source = next(b["source"] for b in campaign["builds"] if b["name"] == campaign["reference"])
        manifest = {"format": FORMAT, "name": name, "campaign": campaign["_id"], "source": source}
        manifest |= {"reference": campaign["reference"], "saved": datetime.now(UTC).isoformat()}
        archive.writestr("manifest.json", json.dumps({**manifest, "experiments": experiments}))
        archive.comment = b"0" * _SEAL
    seal = _digest(path)[0]
    with path.open("r+b") as file:
        file.seek(-_SEAL, 2)
        file.write(seal.encode())


def keep_baseline(database: Database, baseline: Baseline, *, overwrite: bool) -> None:
    """Add a baseline to the launchpad. Its file is named by its hash, so none is ever replaced."""
    known = database[BASELINES].find_one({"_id": baseline.name})
    if known and known["sha256"] != baseline.sha256 and not overwrite:
        raise ProbworksError(
            f"There is a baseline {baseline.name!r} already; --replace replaces it."
        )
    target = private_folder("baselines") / f"{baseline.sha256}.zip"
    with replacing(target) as scratch:
        shutil.copyfile(baseline.path, scratch)
    document = {"format": FORMAT, "path": str(target), **baseline.describe()}
    database[BASELINES].replace_one({"_id": baseline.name}, document, upsert=True)


def list_baselines(database: Database) -> list[dict[str, Any]]:
    return list(database[BASELINES].find({}, {"_id": 0}, sort=[("_id", 1)]))


def open_baseline(database: Database, name: str) -> Baseline:
    found = database[BASELINES].find_one({"_id": name})
    if found is None:
        raise ProbworksError(
            f"There is no baseline {name!r}. `probworks baseline list` shows them."
        )
    return Baseline(Path(found["path"]), found["sha256"], name)
