"""Where a launchpad is: FireWorks' launchpad file, found as FireWorks finds it."""

import atexit
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pymongo
from pymongo.synchronous import monitor

from ..science.errors import ProbworksError

_FILE = "my_launchpad.yaml"
_KEYS = {
    *("host", "port", "name", "username", "password", "authsource", "uri_mode"),
    *("mongoclient_kwargs", "logdir", "strm_lvl", "user_indices", "wf_user_indices"),
}

# At exit, pymongo would wait half a second for the sleeping threads of clients that are closed.
atexit.unregister(getattr(monitor, "_shutdown_resources", print))


@dataclass(frozen=True)
class Address:
    file: Path
    settings: dict[str, Any] = field(repr=False)  # holds the password

    @property
    def database(self) -> str:
        return str(self.settings.get("name") or "fireworks")

    @property
    def has_password(self) -> bool:
        return bool(self.settings.get("password")) or "@" in str(self.settings["host"])

    def __str__(self) -> str:
        host = str(self.settings["host"])
        if self.settings.get("uri_mode"):
            return re.sub(r"(?<=//).*@|\?.*", "", host)
        return f"{host.rpartition('@')[2]}:{self.settings.get('port') or 27017}"

    def client(self, *, wait: float) -> pymongo.MongoClient[dict[str, Any]]:
        """Make a client whose writes survive a crash of the server."""
        given = self.settings
        options = {"socketTimeoutMS": 300_000, **(given.get("mongoclient_kwargs") or {})}
        options |= {"serverSelectionTimeoutMS": int(wait * 1000), "journal": True, "tz_aware": True}
        try:
            if not given.get("uri_mode"):
                options["port"] = int(given.get("port") or 27017)
                if given.get("username"):
                    options["username"] = str(given["username"])
                    options["password"] = str(given.get("password"))
                    options["authSource"] = given.get("authsource") or self.database
            return pymongo.MongoClient(given["host"], **options)
        except (pymongo.errors.PyMongoError, ValueError, TypeError, OSError) as error:
            # The library's own message can quote the URI, password and all.
            raise ProbworksError(
                f"{self.file}: MongoDB's client refuses the host, port or mongoclient_kwargs "
                f"({type(error).__name__}). Special characters in a URI must be percent-encoded."
            ) from None


def _read(path: Path) -> dict[str, Any]:
    from ..science.yamlfile import read_yaml

    content = read_yaml(path) or {}
    if not isinstance(content, dict):
        raise ProbworksError(f"{path}: expected keys with values.")
    return content


def _fireworks_file() -> Path | None:
    """FireWorks' search, without the half second that importing it takes."""
    folders = [Path.cwd(), Path.home() / ".fireworks"]
    configs = [folder / "FW_config.yaml" for folder in folders]
    configs.append(Path(os.environ.get("FW_CONFIG_FILE", "")))
    config = next((_read(path) for path in configs if path.is_file()), {})
    first = Path(config.get("CONFIG_FILE_DIR") or ".") / _FILE
    if not first.is_file() and config.get("LAUNCHPAD_LOC"):
        return Path(config["LAUNCHPAD_LOC"])
    candidates = [first, *(folder / _FILE for folder in folders)]
    return next((path for path in candidates if path.is_file()), None)


def configured_address(given: Path | None) -> Address | None:
    """Give the server that the user has named, or None for the embedded one."""
    path = given or os.environ.get("PROBWORKS_LAUNCHPAD") or _fireworks_file()
    if path is None:
        return None
    settings = _read(Path(path))
    for key in settings.keys() - _KEYS:
        if "host" not in settings:  # a misspelt host must not quietly mean the embedded server
            from ..science.settings import unknown_name

            raise ProbworksError(f"{path}: {unknown_name('key', key, _KEYS)}")
    return Address(Path(path).absolute(), settings) if settings.get("host") else None
