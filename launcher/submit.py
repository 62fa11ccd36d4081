"""Adding a campaign to the launchpad, whole or not at all."""

import getpass
import hashlib
import os
import secrets
import shutil
import string
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import bson
from pymongo.errors import PyMongoError

from ..db import leases
from ..db.records import CAMPAIGNS, FORMAT, Build, Campaign, Database
from ..db.sweep import sweep
from ..db.workflow import add_workflow
from ..science.errors import ProbworksError
from ..science.files import write_text
from ..tasks import provenance
from .baseline import open_baseline
from .conclude import discard
from .definition import Definition
from .freezer import Freezer
from .plan import Plan, folder_name
from .script import TEMPLATE, job_script
from .slurm import require_slurm

_MAX_DOCUMENT = 15 << 20


def new_plan(definition: Definition) -> Plan:
    # The id must never read as a date, which FireWorks would turn it into.
    suffix = "".join(secrets.choice(string.ascii_lowercase) for _ in range(6))
    campaign = f"{folder_name(definition.name)}-{suffix}"
    return Plan(campaign, definition.workdir / campaign, definition)


def describe_builds(definition: Definition) -> list[Build]:
    return [
        Build(
            name=name,
            command=build.command,
            source=provenance.source_state(build.source) if build.source else None,
        )
        for name, build in definition.builds.items()
    ]


def fill(plan: Plan, folder: Path, builds: list[Build], connect: Callable[[], Database]) -> Freezer:
    """Plan every step, freezing what they read."""
    if plan.definition.baseline:
        plan.baseline = open_baseline(connect(), plan.definition.baseline)
    freezer = Freezer(plan.directory)
    revisions = {build["name"]: build["source"]["revision"] for build in builds if build["source"]}
    plan.add_experiments(folder, freezer, revisions, connect)
    return freezer


def _freeze_template(plan: Plan, template: Path) -> None:
    copy = plan.directory / TEMPLATE
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(template, copy)
    try:
        for order in {order.group: order for order in plan.orders.values()}.values():
            job_script(copy, order, order.resources, Path("manifest"))
    except ProbworksError as error:
        raise ProbworksError(str(error).replace(str(copy), str(template))) from None


def _prepare(database: Database, plan: Plan, path: Path, workers: int | None) -> Campaign:
    definition, folder = plan.definition, path.absolute().parent
    builds = describe_builds(definition)
    freezer = fill(plan, folder, builds, lambda: database)
    if definition.slurm.template:
        _freeze_template(plan, definition.slurm.template)
    frozen = definition.frozen()
    write_text(freezer.folder / "definition.json", frozen)
    return Campaign(
        _id=plan.campaign,
        format=FORMAT,
        name=definition.name,
        state="submitting",
        round=1,
        created=datetime.now(UTC),
        finished=None,
        user=getpass.getuser(),
        file=str(path.absolute()),
        folder=str(folder),
        directory=str(plan.directory),
        definition=frozen,
        definition_sha256=hashlib.sha256(frozen.encode()).hexdigest(),
        experiments=list(definition.resolved()),
        builds=builds,
        reference=plan.reference,
        baseline=plan.baseline.describe() if plan.baseline else None,
        frozen=freezer.pins(),
        runs=plan.runs(),
        cells=plan.cells,
        machine=provenance.machine(),
        environment=provenance.environment(os.environ),
        packages=provenance.packages(),
        executor=definition.executor,
        workers=workers,
        priority=definition.priority,
        max_queued=definition.slurm.max_queued,
        analysis_jobs=definition.slurm.analysis_jobs,
        on_finish=definition.on_finish,
        notice="",
        announced=False,
    )


def submit(
    database: Database, definition: Definition, path: Path, workers: int | None = None
) -> Campaign:
    """Add the campaign defined in `path`. The caller holds its lease, and releases it."""
    if definition.executor == "slurm" and workers != 0:
        require_slurm()
    plan = new_plan(definition)
    had_workdir = definition.workdir.exists()
    try:
        plan.directory.mkdir(parents=True)
        campaign = _prepare(database, plan, path, workers)
        drafts = plan.drafts()
        sizes = {d.name: len(d.spec["probworks_step"]) for d in drafts}
        for name, size in {**sizes, "The campaign's record": len(bson.encode(campaign))}.items():
            if size > _MAX_DOCUMENT:
                raise ProbworksError(f"{name} takes over 15 MB, the limit. Split the campaign.")
        leases.acquire(database, plan.campaign)
        database[CAMPAIGNS].insert_one(dict(campaign))
        add_workflow(database, plan.campaign, definition.name, drafts)
        database[CAMPAIGNS].update_one({"_id": plan.campaign}, {"$set": {"state": "running"}})
    except BaseException:
        with suppress(PyMongoError):
            discard(database, plan.campaign)
        shutil.rmtree(plan.directory, ignore_errors=True)
        if not had_workdir:
            with suppress(OSError):
                definition.workdir.rmdir()
        raise
    sweep(database, plan.campaign)
    campaign["state"] = "running"
    return campaign
