"""Reading past runs from an ICON log, a probtest database or CSV."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import ProbworksError
from . import icon
from .probtest_files import meta_path, read_database
from .runs import Origin, Run, Timings
from .spreadsheets import read_history

DEFAULT_BUILD = "default"

_DATABASE_FILE = re.compile(r"(.*?)(?:_[\d:T-]{19})?(?:_meta|_\d+_tree|_\d+_data)\.json")


class _NoTimersError(ProbworksError):
    """A log without a timer table, as a run that crashed leaves it."""


def _sources(paths: Sequence[Path]) -> list[Path]:
    """Give the files to read: those in a folder, and one for each probtest database."""
    found: dict[Path, None] = {}
    for path in paths:
        files = [file for file in sorted(path.glob("[!.]*")) if file.is_file()] or [path]
        for file in files:
            if match := _DATABASE_FILE.fullmatch(str(file)):
                file = meta_path(match[1])
            elif not file.is_file() and meta_path(str(file)).exists():
                file = meta_path(str(file))
            if not file.is_file():
                raise ProbworksError(f"{file} is no file, probtest database or folder with files.")
            found[file] = None
    return list(found)


def _is_table(path: Path) -> bool:
    if path.suffix.lower() in (".csv", ".tsv"):
        return True
    with path.open("rb") as file:
        return bool(re.search(rb"(?i)finish.time", file.read(1000)))


def _from_log(path: Path) -> Timings:
    text = icon.read_log(path)
    if not (timers := icon.icon_timers(text)):
        raise _NoTimersError(
            f"{path} holds neither an ICON timer table nor the CSV header "
            "finish_time,revision,timer,seconds."
        )
    revision, branch = (icon.stated(text, key) or "" for key in ("revision", "branch"))
    timings = Timings()
    timings.add(Run(icon.run_dates(text, path)[1], revision, branch, icon.host(text)), timers)
    return timings


def _read(path: Path, given: Origin, host: str, branch: str) -> dict[Origin, Timings]:
    if path.suffix != ".json" and _is_table(path):
        found = read_history(path, given, host=host, branch=branch)
    else:
        name = str(path).removesuffix("_meta.json")
        timings = _from_log(path) if name == str(path) else read_database(name).timings()
        # The nodes of one cluster differ in their numbers only.
        machine = given.machine or host or re.sub(r"\d+", "#", timings.runs[0].host)
        timings.runs = [
            run._replace(host=run.host or host, branch=run.branch or branch) for run in timings.runs
        ]
        found = {given._replace(machine=machine): timings}
    if not all(origin.experiment for origin in found):
        raise ProbworksError(f"{path} does not name its experiment: give --experiment.")
    return found


def read_past_runs(
    paths: Sequence[Path], given: Origin, *, host: str = "", branch: str = ""
) -> tuple[dict[Origin, Timings], list[str]]:
    """Read files and folders. `given`, `host` and `branch` say what a file does not.

    Also says which files were passed over because, unlike others, they hold no timers.
    """
    found: dict[Origin, Timings] = {}
    skipped = []
    for path in _sources(paths):
        try:
            read = _read(path, given, host, branch)
        except _NoTimersError as error:
            skipped.append(str(error))
            continue
        for origin, timings in read.items():
            first = found.setdefault(origin._replace(build=origin.build or DEFAULT_BUILD), timings)
            if first is not timings:
                first.extend(timings)
    if not found:
        raise ProbworksError(skipped[0])
    return found, skipped
