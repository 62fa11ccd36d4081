"""The history as pandas frames.

    from probworks.db import history_frames as history

    history.show(experiment="nightly", timer="total", since="2025-01-01")

Every function takes the filters experiment, build, machine, timer (one or a list), revision,
branch, host, since and until, and `launchpad`, the path of a launchpad file.
"""

from pathlib import Path
from typing import Any

import pandas as pd

from . import history_queries
from .connection import connected
from .history import selection_of

Launchpad = str | Path | None


def _file(launchpad: Launchpad) -> Path | None:
    return Path(launchpad) if launchpad else None


def show(*, launchpad: Launchpad = None, **filters: Any) -> pd.DataFrame:
    """Give one row per run and timer."""
    with connected(_file(launchpad)) as database:
        return pd.DataFrame(history_queries.show(database, selection_of(**filters)))


def changes(*, launchpad: Launchpad = None, **filters: Any) -> pd.DataFrame:
    """Give one row per lasting step, under the deepest timer that explains it."""
    with connected(_file(launchpad)) as database:
        return pd.DataFrame(history_queries.changes(database, selection_of(**filters))[0])


def compare(
    before: str, after: str, *, launchpad: Launchpad = None, **filters: Any
) -> pd.DataFrame:
    """Give one row per timer at two revisions or campaigns, with the ratio's 95 % interval."""
    with connected(_file(launchpad)) as database:
        selection = selection_of(**filters)
        return pd.DataFrame(history_queries.compare(database, selection, before, after))
