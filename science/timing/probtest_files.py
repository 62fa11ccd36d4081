"""probtest's timing database: `NAME_meta.json`, and a tree and a data file per table."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from ..delimited import read_text
from ..errors import ProbworksError
from ..files import replacing
from . import icon
from .runs import Run, Timings

_PER_RUN = ("start_time", "finish_time", "revision", "branch", "entries")
_KEYS = ("level_0", "level_1")  # timer and finish time

Row = dict[str, Any]


def fixed_limit(reference: float, uncertainty: float, factor: float) -> float:
    """Give the seconds that probtest's rule allows."""
    return (reference + uncertainty) * factor


@dataclass(frozen=True)
class StoredTable:
    paths: Sequence[tuple[str, ...]]
    """The tree of the run that was added last, parents first."""
    columns: Sequence[str]
    rows: Sequence[Row]

    def seconds(self, name: str, time: str) -> list[float]:
        """Give the times of every timer of that name in the run that finished at `time`."""
        column = self.columns[icon.total_column(self.columns)]
        rows = (row for row in self.rows if (row["level_0"], row["level_1"]) == (name, time))
        return [row[column] for row in rows if row[column] is not None]

    def totals(self) -> dict[str, dict[tuple[str, ...], float]]:
        """Give the seconds by finish time and path. A timer that left the tree is its own root."""
        column = self.columns[icon.total_column(self.columns)]
        places: dict[str, list[tuple[str, ...]]] = {}
        for path in self.paths:
            places.setdefault(path[-1], []).append(path)
        found: dict[str, dict[tuple[str, ...], float]] = {}
        seen: dict[tuple[str, str], int] = {}
        for row in self.rows:
            name, time = key = row["level_0"], row["level_1"]
            seen[key] = seen.get(key, -1) + 1  # rows of one name are in the order of the tree
            paths = places.get(name, [(name,)])
            if row.get(column) is not None:
                totals, path = found.setdefault(time, {}), paths[min(seen[key], len(paths) - 1)]
                totals[path] = totals.get(path, 0.0) + row[column]
        return found


@dataclass(frozen=True)
class TimingDatabase:
    name: str
    runs: Sequence[Row]
    """In the order in which they were added."""
    tables: Sequence[StoredTable]

    @property
    def finish_times(self) -> list[str]:
        return [run["finish_time"] for run in self.runs]

    def table(self, index: int) -> StoredTable:
        if not -len(self.tables) <= index < len(self.tables):
            raise ProbworksError(f"{self.name} has no table {index}: it has {len(self.tables)}.")
        return self.tables[index]

    def timings(self, index: int | None = None) -> Timings:
        """Give the runs, oldest first, with the timers of one table or of all."""
        tables = [t.totals() for t in (self.tables if index is None else [self.table(index)])]
        timings = Timings()
        for time, run in sorted({run["finish_time"]: run for run in self.runs}.items()):
            facts = Run(datetime.fromisoformat(time), run["revision"] or "", run["branch"] or "")
            timings.add(facts, icon.merged(table.get(time, {}) for table in tables))
        return timings


def from_log(path: Path) -> TimingDatabase:
    text = icon.read_log(path)
    tables = icon.model_tables(icon.timer_tables(text))
    if not tables:
        raise ProbworksError(f"{path} holds no timer table of more than {icon.SMALL_TABLE} rows.")
    start, finish = (time.isoformat(timespec="seconds") for time in icon.run_dates(text, path))
    facts = (start, finish, icon.stated(text, "revision"), icon.stated(text, "branch"))
    run = dict(zip(_PER_RUN, (*facts, [len(table.rows) for table in tables]), strict=True))
    stored = []
    for table in tables:
        rows = [
            {"level_0": path[-1], "level_1": finish}
            | {
                name: cell and round(cell, 10)
                for name, cell in zip(table.columns, row, strict=True)
            }
            for path, row in zip(table.paths, table.rows, strict=True)
        ]
        stored.append(StoredTable(table.paths, table.columns, rows))
    return TimingDatabase(str(path), [run], stored)


def appended(base: TimingDatabase, new: TimingDatabase) -> TimingDatabase:
    """Add a run, whose tree replaces the stored one."""
    if len(base.tables) != len(new.tables):
        raise ProbworksError(
            f"{new.name} has {len(new.tables)} timer table(s), but the runs in {base.name} have "
            f"{len(base.tables)}. Start another database for it."
        )
    time = new.runs[0]["finish_time"]
    if time in base.finish_times:
        raise ProbworksError(f"{base.name} has a run of another revision that ended at {time}.")
    tables = []
    for old, own in zip(base.tables, new.tables, strict=True):
        same = list(old.columns) == list(own.columns)
        columns = old.columns if same else sorted({*old.columns, *own.columns})
        rows = sorted([*old.rows, *own.rows], key=lambda row: (row["level_0"], row["level_1"]))
        if not same:
            rows = [{key: row.get(key) for key in (*_KEYS, *columns)} for row in rows]
        tables.append(StoredTable(own.paths, columns, rows))
    return TimingDatabase(base.name, [*base.runs, *new.runs], tables)


def meta_path(name: str) -> Path:
    return Path(f"{name}_meta.json")


def tree_text(paths: Sequence[tuple[str, ...]]) -> str:
    above: list[Row] = [{"name": "root", "ancestry": [], "children": []}]
    for path in paths:
        node = {"name": path[-1], "ancestry": ["root", *path[:-1]], "children": []}
        above[len(path) - 1]["children"].append(node)
        above[len(path) :] = [node]
    return json.dumps(above[0], indent=2)


def _data_text(table: StoredTable) -> str:
    """Lay the table out as pandas does, so that a file under version control changes little."""
    fields = [{"name": key, "type": "string"} for key in _KEYS]
    fields += [{"name": column, "type": "number"} for column in table.columns]
    schema = {"fields": fields, "primaryKey": _KEYS, "pandas_version": "1.4.0"}
    head = json.dumps({"schema": schema}, indent=2, separators=(",", ":")).removesuffix("\n}")
    # With `indent`, json would use its slow encoder. No string holds a bare line break.
    rows = json.dumps(table.rows, separators=(",\n      ", ":"))[2:-2]
    rows = rows.replace("},\n      {", "\n    },\n    {\n      ")
    return f'{head},\n  "data":[\n    {{\n      {rows}\n    }}\n  ]\n}}'


def write_database(name: str, database: TimingDatabase) -> None:
    """Write every file in full before the first takes the place of an old one."""
    meta = {key: [run[key] for run in database.runs] for key in _PER_RUN}
    flat: Row = dict(database.runs[0]) if len(database.runs) == 1 else meta
    entries = flat.pop("entries")
    flat |= {"n_tables": len(database.tables), "entries": entries}
    texts = {meta_path(name): json.dumps(flat, indent=2)}
    for index, table in enumerate(database.tables):
        texts[Path(f"{name}_{index}_tree.json")] = tree_text(table.paths)
        texts[Path(f"{name}_{index}_data.json")] = _data_text(table)
    with ExitStack() as stack:
        for path, text in texts.items():
            stack.enter_context(replacing(path)).write_text(text, encoding="utf-8")


def _paths(node: Row, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for child in node["children"]:
        yield (path := (*above, str(child["name"])))
        yield from _paths(child, path)


def _runs(meta: Row) -> list[Row]:
    if not isinstance(meta["finish_time"], list):
        meta = {key: [value] for key, value in meta.items()}
    columns = [meta[key] for key in _PER_RUN]
    runs = [dict(zip(_PER_RUN, run, strict=True)) for run in zip(*columns, strict=True)]
    for run in runs:
        zoned = datetime.fromisoformat(run["finish_time"]).tzinfo
        if zoned or not all(isinstance(run[key], str | None) for key in ("revision", "branch")):
            raise ValueError(f"the run {run}")
    if not runs:
        raise ValueError("no run")
    return runs


def _rows(data: Row, times: set[str]) -> tuple[list[str], list[Row]]:
    columns = [str(each["name"]) for each in data["schema"]["fields"] if each["name"] not in _KEYS]
    total = columns[icon.total_column(columns)]
    for row in data["data"]:
        if not isinstance(row["level_0"], str) or not 0 <= (row[total] or 0) < math.inf:
            raise ValueError(f"the row {row}")
    # The meta file is replaced last, so rows that it does not know are of an interrupted call.
    return columns, [row for row in data["data"] if row["level_1"] in times]


def read_database(name: str) -> TimingDatabase:
    path = meta_path(name)
    try:
        meta = json.loads(read_text(path))
        runs, tables = _runs(meta), []
        for index in range(meta["n_tables"]):
            path = Path(f"{name}_{index}_tree.json")
            paths = list(_paths(json.loads(read_text(path))))
            path = Path(f"{name}_{index}_data.json")
            times = {run["finish_time"] for run in runs}
            tables.append(StoredTable(paths, *_rows(json.loads(read_text(path)), times)))
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else f"{error!s:.200}"
        raise ProbworksError(f"{path} is not part of a timing database: {problem}.") from None
    return TimingDatabase(name, runs, tables)
