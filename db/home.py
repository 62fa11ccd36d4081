"""The user's own folders."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """Where the embedded server's data, the baselines and the daemon's log live."""
    given = os.environ.get("PROBWORKS_HOME")
    return (
        Path(given).expanduser().absolute() if given else platformdirs.user_data_path("probworks")
    )


def private_folder(name: str) -> Path:
    """Give a folder below the home that no other user can enter."""
    folder = home() / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    return folder


def cache() -> Path:
    return platformdirs.user_cache_path("probworks")
