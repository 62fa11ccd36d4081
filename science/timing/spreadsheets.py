"""Timers in CSV: the list that one run writes, and a whole history."""

import math
import re
from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import Path

from ..delimited import Delimited, read_delimited
from ..errors import ProbworksError
from .dates import read_dates
from .runs import MAX_NAME, Origin, Run, Timings, seconds_in, timer_path

_ALIASES = {"name": "timer", "commit": "revision", "date": "finish_time", "time": "seconds"}
_RUN_COLUMNS = ("finish_time", "revision", "branch", "host", "experiment", "build", "machine")

Rows = Iterator[tuple[int, list[str]]]


def _open(path: Path, needed: Sequence[str]) -> tuple[Delimited, dict[str, int], Rows, list[str]]:
    """Give the table, its columns by name, the rows below the header, and the header."""
    table = read_delimited(path, header={"timer", "seconds", "name"})
    rows = table.rows()
    _, header = next(rows, (0, []))
    names = [re.sub(r"[\s-]+", "_", cell.lower()) for cell in header]
    names = [name if _ALIASES.get(name) in names else _ALIASES.get(name, name) for name in names]
    for name in (*needed, *_RUN_COLUMNS):
        if names.count(name) > 1 or (name in needed and name not in names):
            raise ProbworksError(
                f"{path} has {'more than one' if name in names else 'no'} column {name!r}. It "
                f"needs {','.join(needed)}, and begins with {','.join(header)!r:.200}."
            )
    return table, {name: index for index, name in enumerate(names)}, rows, header


def _seconds(table: Delimited, cell: str, line: int) -> float:
    """Read a time. An empty cell is NaN."""
    where = f"{table.path}, line {line}"
    if ":" in cell or cell.endswith("s"):
        return seconds_in(cell.replace(table.decimal, "."), where)
    seconds = table.number(cell, line)
    return seconds if math.isnan(seconds) or 0 <= seconds < math.inf else seconds_in(cell, where)


def _fitted(cells: list[str], header: list[str], where: str) -> list[str]:
    if any(cells[len(header) :]):
        raise ProbworksError(
            f"{where} has {len(cells)} cells, but the header has {len(header)}. Quote a cell "
            "that holds the separator."
        )
    return cells + [""] * (len(header) - len(cells))


def read_timer_list(path: Path) -> list[tuple[str, float]]:
    """Read the columns `timer` and `seconds`."""
    table, columns, rows, header = _open(path, ("timer", "seconds"))
    found = []
    for line, given in rows:
        cells = _fitted(given, header, f"{path}, line {line}")
        if not math.isnan(seconds := _seconds(table, cells[columns["seconds"]], line)):
            found.append((cells[columns["timer"]], seconds))
    return found


def _gather(path: Path) -> tuple[list[dict[str, str]], list[int], dict[str, dict[int, float]]]:
    """Give each run's cells and first line, and the values by timer and run."""
    table, columns, rows, header = _open(path, ("finish_time", "revision", "timer", "seconds"))
    known = [name for name in _RUN_COLUMNS if name in columns]
    run_of = itemgetter(*(columns[name] for name in known))
    timer_at, seconds_at, width = columns["timer"], columns["seconds"], len(header)
    plain = table.decimal == "."
    runs: dict[tuple[str, ...], int] = {}
    repeats: dict[tuple[int, str], int] = {}
    lines: list[int] = []
    spelt: dict[str, dict[int, float]] = {}
    values: dict[str, dict[int, float]] = {}
    for line, cells in rows:
        if len(cells) != width:
            cells = _fitted(cells, header, f"{path}, line {line}")
        try:
            seconds = float(cells[seconds_at]) if plain else math.nan
        except ValueError:
            seconds = math.nan
        if not 0 <= seconds < math.inf and (
            cells == header or math.isnan(seconds := _seconds(table, cells[seconds_at], line))
        ):
            continue
        name, key = cells[timer_at], run_of(cells)
        if (series := spelt.get(name)) is None:
            try:
                series = spelt[name] = values.setdefault(timer_path(name), {})
            except ProbworksError as error:
                raise ProbworksError(f"{path}, line {line}: {error}") from None
        run = runs.setdefault(key, len(runs))
        if run in series:
            # The same timer again is another run with the same date, unless the row is a copy.
            if series[run] == seconds:
                continue
            repeats[run, name] = repeats.get((run, name), 0) + 1
            run = runs.setdefault((*key, str(repeats[run, name])), len(runs))
        series[run] = seconds
        if run == len(lines):
            lines.append(line)
    return [dict(zip([*known, "repeat"], key, strict=False)) for key in runs], lines, values


def read_history(path: Path, given: Origin, *, host: str, branch: str) -> dict[Origin, Timings]:
    """Read `finish_time,revision,timer,seconds`. Optional columns fill what is not `given`."""
    runs, lines, values = _gather(path)
    if not runs:
        raise ProbworksError(f"{path} has no row with a time.")
    first_lines = {
        run["finish_time"]: line for run, line in zip(runs[::-1], lines[::-1], strict=True)
    }
    dates = read_dates(dict(reversed(first_lines.items())), f"{path}, line")
    found: dict[Origin, Timings] = {}
    places = []
    times = [dates[run["finish_time"]] for run in runs]
    onwards, turns = -1 if times[0] > times[-1] else 1, dict.fromkeys(times, 0)
    for cells, line, time in zip(runs, lines, times, strict=True):
        if max(map(len, cells.values())) > MAX_NAME:
            raise ProbworksError(f"{path}, line {line}: a cell has over {MAX_NAME:,} characters.")
        own = Origin(*(cells.get(key, "") for key in Origin._fields))
        for key, stated, asked in zip(Origin._fields, own, given, strict=True):
            if stated and asked and stated != asked:
                raise ProbworksError(
                    f"{path}, line {line}: its {key} is {stated!r}, not {asked!r}. Leave out "
                    f"--{key} to file each row under its own."
                )
        node = cells.get("host") or host
        machine = own.machine or given.machine or node
        origin = Origin(own.experiment or given.experiment, own.build or given.build, machine)
        timings = found.setdefault(origin, Timings())
        places.append((timings.values, len(timings.runs)))
        facts = time, cells["revision"], cells.get("branch") or branch, node
        timings.runs.append(Run(*facts, member=int(cells.get("repeat", 0)), turn=turns[time]))
        turns[time] += onwards
    if len(found) == 1:
        timings.values = values
        return found
    for timer, series in values.items():
        for run, seconds in series.items():
            own_values, index = places[run]
            own_values.setdefault(timer, {})[index] = seconds
    return found
