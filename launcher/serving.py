"""The three ways of staying at work: for one campaign, as the daemon, and as a worker."""

import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pymongo.errors import PyMongoError

from ..db import leases, moves
from ..db.connection import connected
from ..db.records import CAMPAIGNS, Campaign, Database, find_campaign, list_campaigns
from ..science.errors import ProbworksError
from . import slurm
from .conclude import announce, has_work
from .current import current_campaign
from .pool import Pool
from .supervisor import TICK, StopError, Supervisor, persist

_SAFETY_SECONDS = 10


def _then(launchpad: Path | None, last: Callable[[Database], object]) -> None:
    with suppress(ProbworksError, PyMongoError), connected(launchpad) as database:
        last(database)


def see_out(
    launchpad: Path | None,
    campaign: Campaign,
    *,
    poll: float | None,
    report: Callable[[Database, Campaign], None],
) -> None:
    """Return when the campaign has ended, supervising it whenever nobody else does."""
    name = campaign["_id"]
    supervisor = Supervisor(only=name, workers=campaign["workers"], poll=poll)

    def step(database: Database) -> bool:
        supervisor.step(database)
        if not database[CAMPAIGNS].find_one({"_id": name}, ["_id"]):
            raise StopError(f"The campaign {name} is no longer in the launchpad.")
        now = find_campaign(database, name)
        report(database, now)
        return now["state"] != "running"

    try:
        persist(launchpad, step)
    finally:
        _then(launchpad, supervisor.leave)


def serve_all(launchpad: Path | None, *, workers: int | None, poll: float | None) -> None:
    """Be the launchpad's daemon until interrupted, or asked to stop through the lease."""
    supervisor = Supervisor(only=None, workers=workers, poll=poll)
    renewed = -math.inf

    def step(database: Database) -> bool:
        nonlocal renewed
        if time.monotonic() - renewed > 5:
            if not leases.acquire(database, leases.DAEMON):
                other = leases.holder(database, leases.DAEMON)
                where = f" on {other['host']}, as process {other['pid']}" if other else ""
                raise StopError(f"This launchpad has a daemon already{where}.")
            if leases.is_recalled(database, leases.DAEMON):
                return True
            renewed = time.monotonic()
        supervisor.step(database)
        return False

    def leave(database: Database) -> None:
        supervisor.leave(database)
        leases.release(database, [leases.DAEMON])

    try:
        persist(launchpad, step)
    finally:
        _then(launchpad, leave)


def allocation_deadline(seconds: float | None) -> float:
    """Give the time, on the monotonic clock, by which a worker's tasks must have ended."""
    if seconds is None and (job := os.environ.get("SLURM_JOB_ID")):
        try:
            left = slurm.seconds_left(job)
        except slurm.NoAnswerError as error:
            raise ProbworksError(
                f"Cannot tell how long job {job} has left ({error}); give --time."
            ) from None
        seconds = None if left is None else left - _SAFETY_SECONDS
    return math.inf if seconds is None else time.monotonic() + seconds


def work(
    launchpad: Path | None, only: str | None, *, workers: int | None, deadline: float, idle: float
) -> set[str]:
    """Run tasks until none is left, or none has come for `idle` seconds.

    Give the groups of tasks that were left because they would not have finished in time.
    """
    pool = Pool(workers, inherit=False, deadline=deadline)
    active = time.monotonic()

    def step(database: Database) -> bool:
        nonlocal active
        query = {"state": "running", **({"_id": only} if only else {})}
        campaigns = {campaign["_id"]: campaign for campaign in list_campaigns(database, query)}
        moves.retry_due(database, campaigns)
        if pool.work(database, campaigns, TICK) or pool.launches():
            active = time.monotonic()
            return False
        for name in campaigns:  # does the supervisor's bookkeeping if there is none
            current_campaign(database, name)
            announce(database, name)
        expecting = not pool.too_long and any(has_work(database, name) for name in campaigns)
        return not expecting or time.monotonic() > min(deadline, active + idle)

    try:
        persist(launchpad, step)
    finally:
        pool.interrupt()
        _then(launchpad, pool.hand_back)
        pool.close()
    return pool.too_long
