"""Finding a `mongod`: the one on PATH, else conda-forge's build, fetched once by pinned hash."""

import fcntl
import logging
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from ..science.errors import ProbworksError
from ..science.files import sha256
from .home import cache

_PINS = Path(__file__).with_name("mongodb_packages.txt")
_WITHOUT_DOWNLOAD = (
    "Put a mongod on PATH, name a server in my_launchpad.yaml, or copy {folder} from a machine "
    'with internet access (docs/install.md, "Without internet access").'
)


def _prefix() -> Path:
    return cache() / f"mongodb-{sha256(_PINS)[:12]}"


def installed_mongod() -> Path | None:
    if found := shutil.which("mongod"):
        return Path(found)
    prefix = _prefix()
    return prefix / "bin/mongod" if (prefix / "complete").exists() else None


def require_mongod() -> Path:
    """Give the program, downloading it if there is none."""
    if found := installed_mongod():
        return found
    prefix = _prefix()
    advice = _WITHOUT_DOWNLOAD.format(folder=prefix)
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise ProbworksError(f"MongoDB can be downloaded for x86-64 Linux only. {advice}")
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            logging.getLogger(__name__).info("Downloading MongoDB (110 MB, once) to %s", prefix)
            # In a process of its own: the installer's threads can crash an interpreter at exit.
            done = subprocess.run(
                [sys.executable, "-P", "-m", __name__, prefix], capture_output=True, text=True
            )
            if not (prefix / "complete").exists():
                reason = done.stderr.strip().rpartition("Error: ")[2].partition("\n")[0]
                raise ProbworksError(f"Could not download MongoDB ({reason}). {advice}")
    return prefix / "bin/mongod"


def _install(prefix: Path) -> None:
    import asyncio

    import rattler

    channel = rattler.Channel("conda-forge").base_url.rstrip("/")
    records = []
    for line in _PINS.read_text().splitlines():
        digest, path = line.split()
        subdir, file = path.split("/")
        name, version, build = file.removesuffix(".conda").rsplit("-", 2)
        package = rattler.PackageRecord(
            name, version, rattler.BuildString(build), 0, subdir, sha256=bytes.fromhex(digest)
        )
        records.append(rattler.RepoDataRecord(package, file, f"{channel}/{path}", channel))
    downloads = prefix / "downloads"
    asyncio.run(rattler.install(records, prefix, cache_dir=downloads, show_progress=False))
    shutil.rmtree(downloads)
    (prefix / "bin/mongos").unlink(missing_ok=True)
    (prefix / "complete").touch()


if __name__ == "__main__":
    _install(Path(sys.argv[1]))
