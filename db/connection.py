"""Opening the launchpad."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pymongo.errors import ConnectionFailure, OperationFailure

from ..science.errors import ProbworksError
from . import server
from .address import Address, configured_address
from .records import Database
from .schema import prepare

_UNAUTHORISED = (13, 18)


class DatabaseAwayError(ProbworksError):
    """The server cannot be reached now. It may come back."""


def find_address(file: Path | None = None) -> Address:
    """Give the configured server, else the embedded one, started if need be."""
    return configured_address(file) or server.ensure_running()


@contextmanager
def connected(file: Path | None = None) -> Iterator[Database]:
    """Open the launchpad in `file`, or the default one, and turn its faults into messages."""
    address = find_address(file)
    with address.client(wait=5) as client:
        try:
            database = client[address.database]
            prepare(database)
            yield database
        except ConnectionFailure as error:
            reason = str(error).partition(" (configured")[0].partition(", Timeout")[0]
            raise DatabaseAwayError(
                f"Cannot reach MongoDB at {address}, named in {address.file}: {reason}."
            ) from None
        except OperationFailure as error:
            if error.code not in _UNAUTHORISED:
                raise
            raise ProbworksError(
                f"MongoDB at {address} refuses the username and password in {address.file}."
            ) from None
