"""Preparing a launchpad: its indexes, its format version and the steps between versions."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from pymongo import IndexModel
from pymongo.errors import DuplicateKeyError

from ..science.errors import ProbworksError
from . import leases, records
from .records import ATTEMPTS, CAMPAIGNS, Database
from .task import CAMPAIGN

META = "probworks_meta"

MIGRATIONS: Mapping[int, Callable[[Database], None]] = {}
"""Version -> the step that brings its documents to the next. A step must be safe to repeat."""


def create_indexes(database: Database) -> None:
    """Make the indexes that our queries and stock FireWorks' claims and refreshes use."""
    from . import history

    tasks = [("state", 1), (CAMPAIGN, 1), ("spec._priority", -1), ("fw_id", 1)]
    stock_claims = [("state", -1), ("spec._priority", -1), ("created_on", 1)]
    database.fireworks.create_indexes(
        [IndexModel("fw_id", unique=True), IndexModel("launches")]
        + [IndexModel(keys) for keys in (tasks, stock_claims)]
    )
    database.fireworks.create_index([("state", 1), (CAMPAIGN, 1), ("recorded", 1)])
    database.fireworks.create_index("spec.probworks.cause", sparse=True)
    database.launches.create_indexes([IndexModel("launch_id", unique=True), IndexModel("state")])
    database.workflows.create_indexes([IndexModel("nodes")])
    database[CAMPAIGNS].create_indexes([IndexModel("created"), IndexModel("state")])
    database[ATTEMPTS].create_indexes(
        [IndexModel(["campaign", "step", "number"]), IndexModel(["campaign", "outcome", "group"])]
    )
    history.create_indexes(database)


def _migrate(database: Database, version: int) -> None:
    if not leases.acquire(database, leases.DAEMON):
        raise ProbworksError(
            f"The launchpad has format {version} and must be migrated to {records.FORMAT}, but "
            "a daemon or another migration is at work. Stop the older daemon, then try again."
        )
    try:
        for step in range(version, records.FORMAT):
            MIGRATIONS[step](database)
            database[META].update_one({"_id": "format"}, {"$max": {"format": step + 1}})
    finally:
        leases.release(database, [leases.DAEMON])


def prepare(database: Database) -> None:
    """Make a launchpad ready for this version. FireWorks' own documents are left as they are."""
    meta = database[META].find_one({"_id": "format"})
    if meta is None:
        create_indexes(database)
        with suppress(DuplicateKeyError):
            if not database.fw_id_assigner.find_one():
                ids = {"_id": -1, "next_fw_id": 1, "next_launch_id": 1}
                database.fw_id_assigner.insert_one(ids)
        with suppress(DuplicateKeyError):
            database[META].insert_one({"_id": "format", "format": records.FORMAT})
        return
    records.refuse_newer(meta["format"], "The launchpad")
    if meta["format"] < records.FORMAT:
        _migrate(database, meta["format"])
