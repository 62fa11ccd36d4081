"""Leases: who may act as the daemon, or supervise a campaign. They run on the server's clock."""

from collections.abc import Iterable

from pymongo.errors import DuplicateKeyError

from .identity import Process, identify, is_alive
from .records import FORMAT, Database

LEASES = "probworks_leases"
DAEMON = "daemon"
SECONDS = 180
"""How long a holder on another host may be silent. One on this host is seen to die at once."""

_UNTIL = {"$add": ["$$NOW", SECONDS * 1000]}


def holder(database: Database, name: str) -> Process | None:
    """Give the living holder of a lease, if it has one."""
    lease = database[LEASES].find_one({"_id": name, "$expr": {"$gt": ["$until", "$$NOW"]}})
    return lease["holder"] if lease and is_alive(lease["holder"]) is not False else None


def acquire(database: Database, name: str) -> bool:
    """Take or renew a lease, unless another process holds it."""
    me = identify()
    lease = database[LEASES].find_one({"_id": name}) or {}
    if holder(database, name) not in (None, me):
        return False
    unchanged = {"_id": name, "until": lease.get("until")}
    taken = [{"$set": {"format": FORMAT, "holder": {"$literal": me}, "until": _UNTIL}}]
    try:
        database[LEASES].update_one(unchanged, taken, upsert=True)
    except DuplicateKeyError:
        return False
    return True


def recall(database: Database, name: str, process: Process) -> None:
    """Ask a holder to step down, wherever it runs."""
    database[LEASES].update_one({"_id": name}, {"$set": {"recalled": process}})


def is_recalled(database: Database, name: str) -> bool:
    return database[LEASES].find_one({"_id": name, "recalled": identify()}) is not None


def release(database: Database, names: Iterable[str]) -> None:
    database[LEASES].delete_many({"_id": {"$in": list(names)}, "holder": identify()})
