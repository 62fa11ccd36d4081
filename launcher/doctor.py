"""Looking the set-up over, and a campaign file, without running anything."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ..db import leases
from ..db.address import configured_address
from ..db.connection import connected
from ..db.home import home
from ..db.records import CAMPAIGNS
from ..science.errors import ProbworksError
from . import slurm
from .definition import read_definition
from .submit import describe_builds, fill, new_plan

_LITTLE_SPACE = 1 << 30


@dataclass(frozen=True)
class Finding:
    subject: str
    level: Literal["ok", "note", "problem"]
    text: str


def _space(subject: str, folder: Path) -> Finding:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    with tempfile.TemporaryFile(dir=existing):
        free = shutil.disk_usage(existing).free
    text = f"{folder} can be written; {free / 2**30:,.1f} GiB are free"
    return Finding(subject, "ok" if free > _LITTLE_SPACE else "problem", text)


def _launchpad(file: Path | None) -> Iterator[Finding]:
    address = configured_address(file)
    with connected(file) as database:
        version = database.command("buildInfo")["version"]
        where = f"at {address}, named in {address.file}" if address else "embedded"
        yield Finding("launchpad", "ok", f"MongoDB {version}, {where}")
        running = database[CAMPAIGNS].distinct("_id", {"state": "running"})
        if daemon := leases.holder(database, leases.DAEMON):
            yield Finding("daemon", "ok", f"process {daemon['pid']} on {daemon['host']}")
        elif alone := [name for name in running if not leases.holder(database, name)]:
            text = f"nobody supervises {', '.join(alone[:5])}: `probworks daemon start`"
            yield Finding("daemon", "problem", text)
        else:
            yield Finding("daemon", "note", "not running; `run` and `wait` need none")
    if address and address.has_password and address.file.stat().st_mode & 0o044:
        text = f"other users can read the password in {address.file}: chmod 600 it"
        yield Finding("launchpad", "problem", text)


def _cluster() -> Iterator[Finding]:
    if not shutil.which("sbatch"):
        yield Finding("slurm", "note", "no sbatch on PATH, so only `executor: local` works")
        return
    try:
        nodes = slurm.nodes()
        arrays = slurm.largest_array()
    except slurm.NoAnswerError as error:  # a problem only for a campaign that needs it
        yield Finding("slurm", "note", f"no answer, so only `executor: local` works: {error}")
        return
    usable = {node.name for node in nodes if node.usable}
    partitions = ", ".join(dict.fromkeys(node.partition for node in nodes))
    text = f"{len(usable)} usable nodes in {partitions}; arrays of up to {arrays:,} jobs"
    yield Finding("slurm", "ok" if usable else "problem", text)


def _campaign(file: Path, launchpad: Path | None) -> Iterator[Finding]:
    definition = read_definition(file)
    yield _space("workdir", definition.workdir)
    with connected(launchpad) as database, tempfile.TemporaryDirectory() as scratch:
        plan = replace(new_plan(definition), directory=Path(scratch, "campaign"))
        fill(plan, file.absolute().parent, describe_builds(definition), lambda: database)
    yield Finding("campaign", "ok", f"{file} is valid; it has {len(plan.orders):,} tasks")
    if definition.executor == "slurm":
        slurm.require_slurm()
        kinds = {o.build if o.alone else "analysis steps": o for o in plan.orders.values()}
        for name, order in kinds.items():
            objection = slurm.try_out(slurm.resource_options(order.resources))
            text = f"{name}: {objection or 'SLURM would accept the job'}"
            yield Finding("resources", "problem" if objection else "ok", text)


def examine(launchpad: Path | None, campaign: Path | None) -> Iterator[Finding]:
    """Give every finding; one problem does not hide the next."""
    parts: dict[str, Callable[[], Iterator[Finding]]] = {
        "home": lambda: iter([_space("home", home())]),
        "launchpad": lambda: _launchpad(launchpad),
        "slurm": _cluster,
    }
    if campaign:
        parts["campaign"] = lambda: _campaign(campaign, launchpad)
    for subject, findings in parts.items():
        try:
            yield from findings()
        except (ProbworksError, OSError) as error:
            yield Finding(subject, "problem", str(error))
