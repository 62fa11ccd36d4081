"""The supervisor: the daemon when it serves every campaign, and `run` or `wait` for one."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pymongo
from pymongo.errors import PyMongoError

from ..db import leases
from ..db.connection import connected
from ..db.records import CAMPAIGNS, Campaign, Database, list_campaigns
from ..science.errors import ProbworksError
from .conclude import announce, discard, reopen_rerun, unannounced
from .pool import Pool
from .snapshot import Snapshot
from .tending import Tending

TICK = 0.5
MAX_POLL = 30.0
_RENEW_SECONDS = 10
_log = logging.getLogger(__name__)


def persist(launchpad: Path | None, step: Callable[[Database], bool]) -> None:
    """Call `step` until it says it is done, waiting out a database that is away or restarting."""
    said = ""
    while True:
        try:
            with connected(launchpad) as database:
                while not step(database):
                    said = ""
                return
        except (PyMongoError, ProbworksError, OSError) as error:
            if isinstance(error, BrokenPipeError | StopError):
                raise
            if str(error) != said:
                _log.warning("%s Trying again.", said := str(error))
            time.sleep(1)


class StopError(ProbworksError):
    """Something that waiting will not mend."""


class Supervisor:
    """Serves the campaigns whose lease it can get: the one named `only`, or all."""

    def __init__(self, *, only: str | None, workers: int | None, poll: float | None) -> None:
        self._only, self._poll = only, poll
        self.pool = Pool(workers or None, inherit=True)
        self._runs_tasks = workers != 0
        self._tending: dict[str, Tending] = {}
        self._snapshot = Snapshot()
        self._polled = self._renewed = -float("inf")

    def _poll_interval(self) -> float:
        """Poll each second at first, and ever more rarely as campaigns wear on."""
        youngest = max((tending.since for tending in self._tending.values()), default=0.0)
        return self._poll or min(MAX_POLL, max(1.0, (time.monotonic() - youngest) / 30))

    def _adopt(self, database: Database) -> dict[str, Campaign]:
        query = {"state": "running", **({"_id": self._only} if self._only else {})}
        running = {campaign["_id"]: campaign for campaign in list_campaigns(database, query)}
        renewing = time.monotonic() - self._renewed > _RENEW_SECONDS
        for name in running:
            if name in self._tending:
                if renewing and not leases.acquire(database, name):
                    del self._tending[name]
            elif self._may_take(database, name) and leases.acquire(database, name):
                self._tending[name], self._polled = Tending(), -float("inf")
        if renewing:
            self._renewed = time.monotonic()
        if over := self._tending.keys() - running.keys():
            leases.release(database, over)
            self._tending = {name: t for name, t in self._tending.items() if name in running}
        return {name: running[name] for name in self._tending}

    def _may_take(self, database: Database, name: str) -> bool:
        """`wait` leaves a campaign to the daemon; `run` holds its lease from the start."""
        return (
            not self._only
            or bool(leases.holder(database, name))
            or not leases.holder(database, leases.DAEMON)
        )

    @contextmanager
    def _shielding_the_others(self, database: Database, campaign: Campaign) -> Iterator[None]:
        try:
            yield
        except (OSError, ProbworksError) as error:
            Tending.tell(database, campaign, f"waiting: {error}")

    def _poll_all(self, database: Database, campaigns: dict[str, Campaign]) -> None:
        self._polled, self._snapshot = time.monotonic(), Snapshot(self._snapshot)

        def turn(campaign: Campaign) -> tuple[int, int]:
            return -campaign["priority"], len(self._tending[campaign["_id"]].sighting.launches)

        for campaign in sorted(campaigns.values(), key=turn):
            with self._shielding_the_others(database, campaign):
                self._tending[campaign["_id"]].poll(
                    database, campaign, self._snapshot, self.pool.launches()
                )
        self._snapshot.cancel_now()
        self.pool.adopted = sum(tending.sighting.adopted for tending in self._tending.values())

    def _keep_house(self, database: Database, running: list[str]) -> None:
        reopen_rerun(database, running)
        for campaign in unannounced(database):
            announce(database, campaign["_id"])
        for name in database[CAMPAIGNS].distinct("_id", {"state": "submitting"}):
            still = {"_id": name, "state": "submitting"}
            if not leases.holder(database, name) and database[CAMPAIGNS].find_one(still):
                discard(database, name)

    def step(self, database: Database) -> None:
        """Do about half a second's worth of supervision and local work."""
        campaigns = self._adopt(database)
        if not self._only:
            self._keep_house(database, list(campaigns))
        for name, campaign in list(campaigns.items()):
            with self._shielding_the_others(database, campaign):
                if self._tending[name].tend(database, campaign):
                    del campaigns[name]
                    if self._only:
                        return
        if time.monotonic() - self._polled >= self._poll_interval():
            self._poll_all(database, campaigns)
        local = {
            name: campaign
            for name, campaign in campaigns.items()
            if self._runs_tasks and campaign["executor"] == "local" and campaign["workers"] != 0
        }
        self.pool.work(database, local, min(TICK, self._poll_interval()))

    def leave(self, database: Database) -> None:
        """Step down. Attempts under way go on, and the next supervisor finds them."""
        with suppress(PyMongoError), pymongo.timeout(10):
            self.pool.hand_back(database)
            leases.release(database, [*self._tending, *filter(None, [self._only])])
        self.pool.close()
