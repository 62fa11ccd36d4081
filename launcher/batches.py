"""Handing READY tasks to SLURM: runs as job arrays, analysis steps packed into few jobs."""

import json
import logging
import math
import secrets
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..db import moves
from ..db.identity import identify
from ..db.records import Campaign, Database
from ..db.task import FLYING, Claim, Task, among, ready_tasks, seconds_of
from ..science.errors import ProbworksError
from ..tasks.attempt import give_up
from ..tasks.ledger import Ledger, next_number
from ..tasks.order import Order, backoff
from . import slurm
from .breaker import Suspect
from .placement import Placement
from .pool import inherited
from .script import TEMPLATE, job_script
from .settle import settle
from .snapshot import Snapshot
from .watch import job_folder

MAX_SUBMISSIONS = 8
"""`sbatch` calls for one campaign in one poll."""

_PACK = range(4, 500)
_GATHER_SECONDS = 120
_ALONE = "spec.probworks.alone"

Pack = list[tuple[Task, Ledger]]
"""The attempts of one job, in order."""


@dataclass
class Throttle:
    """What refusals have taught us. A new supervisor learns it again."""

    largest: float = math.inf
    refusals: int = 0
    until: float = 0.0
    notice: str = ""

    def wait(self, notice: str) -> None:
        self.refusals += 1
        self.until, self.notice = time.monotonic() + min(backoff(self.refusals), 60), notice


def _due(database: Database, campaign: Campaign, held: Sequence[Suspect]) -> tuple[list[Task], int]:
    """Give the tasks to submit, and how many more jobs the campaign may queue."""
    name = campaign["_id"]
    flying = list(
        database.fireworks.find(among([name], FLYING), ["claim.token", "claim.index", _ALONE])
    )
    jobs = {tuple(f["claim"].values()) for f in flying if f.get("claim")}
    room = campaign["max_queued"] - len(jobs)
    if room <= 0:
        return [], 0
    runs = ready_tasks(database, name, room, but=[{_ALONE: False}, *(s.untried for s in held)])
    steps = ready_tasks(
        database, name, _PACK.stop * campaign["analysis_jobs"], but=[{_ALONE: True}]
    )
    if steps and (runs or flying) and len(steps) < _PACK.stop:
        oldest = min(seconds_of(task.updated_on) for task in steps)
        if time.time() - oldest < _GATHER_SECONDS:
            steps = []  # more are on their way
    return steps + runs, room


def _batches(
    tasks: Sequence[Task], placement: Placement, analysis_jobs: int
) -> Iterator[tuple[dict[str, Any], list[Pack]]]:
    """Group the tasks that can share one `sbatch`."""
    alike: dict[str, Pack] = defaultdict(list)
    for task in tasks:
        order = Order.loads(task.order)
        scope = [order.experiment, order.build] if order.alone else None
        key = json.dumps([placement.resources(task, order), scope])
        alike[key].append((task, Ledger(order, next_number(order.folder, task.counted))))
    for key, attempts in alike.items():
        resources, scope = json.loads(key)
        jobs = (
            len(attempts) if scope else min(analysis_jobs, math.ceil(len(attempts) / _PACK.start))
        )
        yield resources, [attempts[first::jobs] for first in range(jobs)]


def _claim(database: Database, packs: Sequence[Pack], token: str, cluster: str) -> list[Pack]:
    me, now, wanted = identify(), time.time(), []
    for index, pack in enumerate(packs):
        for position, (task, ledger) in enumerate(pack):
            claim = Claim(number=ledger.number, holder=me, time=now, token=token, cluster=cluster)
            if len(packs) > 1:
                claim["index"] = index
            if position:
                claim["lead"] = str(pack[0][1].start_file)
            wanted.append((task, claim, str(ledger.directory)))
    won = {task.fw_id: task for task in moves.claim(database, wanted, "RESERVED")}
    return [[(won[t.fw_id], ledger) for t, ledger in pack if t.fw_id in won] for pack in packs]


def _sbatch(
    campaign: Campaign, packs: Sequence[Pack], resources: dict[str, Any], token: str
) -> tuple[str, str]:
    folder, now = job_folder(campaign, token), time.time()
    folder.mkdir(parents=True)
    tickets = (
        [{"order": t.order, "number": ledger.number, "queued": now} for t, ledger in pack]
        for pack in packs
    )
    (folder / "manifest").write_text("".join(json.dumps(line) + "\n" for line in tickets))
    template = Path(campaign["directory"], TEMPLATE)
    order = next(ledger.order for pack in packs for _, ledger in pack)
    script = job_script(
        template if template.exists() else None, order, resources, folder / "manifest"
    )
    (folder / "job.sh").write_text(script)
    output = f"{str(folder).replace('%', '%%')}/{'%a' if len(packs) > 1 else 0}.out"
    options = [*slurm.resource_options(resources), f"--job-name={token}", f"--chdir={folder}"]
    options += [f"--output={output}", f"--error={output}", f"--comment={campaign['_id']}"]
    if len(packs) > 1:
        options.append(f"--array=0-{len(packs) - 1}")
    return slurm.submit(folder / "job.sh", options, inherited(campaign))


def _submit(
    database: Database,
    campaign: Campaign,
    packs: Sequence[Pack],
    resources: dict[str, Any],
    throttle: Throttle,
) -> None:
    token = f"probworks-{secrets.token_hex(6)}"
    packs = _claim(database, packs, token, resources.get("cluster", ""))
    tasks = [task for pack in packs for task, _ in pack]
    if not tasks:
        return
    try:
        job, cluster = _sbatch(campaign, packs, resources, token)
    except slurm.NoAnswerError as error:  # the next polls look for the job by its name
        throttle.wait(f"waiting for SLURM: {error}")
    except (slurm.QueueFullError, OSError) as error:
        moves.release(database, tasks)
        shutil.rmtree(job_folder(campaign, token), ignore_errors=True)
        throttle.largest = max(1, len(packs) // 2)
        throttle.wait(f"waiting to submit: {error}")
        if len(packs) > 1 and isinstance(error, slurm.QueueFullError):
            throttle.until, throttle.refusals = 0, 0  # a smaller array may fit at once
    except ProbworksError as error:
        ended = [(t, give_up(ledger, "launch", str(error))) for pack in packs for t, ledger in pack]
        settle(database, {campaign["_id"]: campaign}, ended)
    else:
        moves.note_job(database, tasks, job, cluster)
        throttle.largest, throttle.refusals, throttle.notice = throttle.largest + 1, 0, ""
        logging.getLogger(__name__).debug(
            "%s: SLURM job %s takes %d tasks", campaign["_id"], job, len(tasks)
        )


def submit_ready(
    database: Database,
    campaign: Campaign,
    snapshot: Snapshot,
    held: Sequence[Suspect],
    throttle: Throttle,
) -> None:
    tasks, room = _due(database, campaign, held)
    placement, calls = Placement(database, campaign["_id"], snapshot), 0
    for resources, packs in _batches(tasks, placement, campaign["analysis_jobs"]):
        largest = snapshot.largest_array(resources.get("cluster", ""))
        while packs and largest is not None and room > 0 and calls < MAX_SUBMISSIONS:
            if snapshot.trouble or time.monotonic() < throttle.until:
                return
            size = int(max(1, min(largest, room, throttle.largest)))
            batch, packs = packs[:size], packs[size:]
            _submit(database, campaign, batch, resources, throttle)
            room, calls = room - len(batch), calls + 1
            if throttle.notice:
                return
