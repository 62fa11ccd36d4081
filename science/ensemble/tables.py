"""probtest's stats and tolerance tables, read exactly and written byte for byte as it does."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, product, zip_longest
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import orjson
from numpy.typing import NDArray

from ..delimited import parse_delimited, read_text
from ..errors import ProbworksError
from ..files import write_text

Floats = NDArray[np.float64]
Height = int | float | str
Variable = tuple[str, str]
"""A file ID and a variable's name."""
Level = tuple[str, str, Height]
"""A file ID, a variable's name and a height."""
R = TypeVar("R", Variable, Level)

STATISTICS = ("mean", "max", "min")
_BATCH_CHARACTERS = 20_000
_LABELS = ("file_ID", "variable", "height")


@dataclass(frozen=True, eq=False)
class Table(Generic[R]):
    """`values[row, step, statistic]`. An empty cell is NaN."""

    rows: Sequence[R]
    statistics: Sequence[str]
    values: Floats
    source: str = ""
    """Names the table in messages: the path it was read from."""

    @property
    def steps(self) -> int:
        return int(self.values.shape[1])


Stats = Table[Level]
Tolerances = Table[Variable]
"""Also the layout of a cdo table."""


def write_table(path: Path, table: Table[Any]) -> None:
    """Write stats or tolerances, in the order given. Heights are all floats if one is."""
    rows: Sequence[Sequence[Any]] = table.rows
    labels = _LABELS[: len(rows[0])] if rows else _LABELS
    if any(isinstance(row[-1], float) for row in rows):
        rows = [(*row[:2], row[2] if isinstance(row[2], str) else float(row[2])) for row in rows]
    gap = [""] * (len(labels) - 1)
    columns = [(step, name) for step in range(table.steps) for name in table.statistics]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [
            ["time", *gap, *(step for step, _ in columns)],
            ["statistic", *gap, *(name for _, name in columns)],
            [*labels, *[""] * len(columns)],
        ]
    )
    label_writer = csv.writer(text, lineterminator="\n")
    for row, numbers in zip(rows, table.values.reshape(len(rows), len(columns)), strict=True):
        label_writer.writerow(row)
        text.seek(text.tell() - 1)
        text.write(f",{','.join(map(repr, numbers.tolist())).replace('nan', '')}\n")
    write_text(path, text.getvalue())


@lru_cache(maxsize=4096)
def _height(cell: str) -> Height:
    for kind in (int, float):
        try:
            return kind(cell) if cell.lower() != "nan" else ""
        except ValueError:
            pass
    return cell


_Parsed = tuple[list[list[str]], list[list[str]], Floats]
"""The two header rows without their labels, each row's labels, and the numbers."""


def parse_numbers(lines: Sequence[str]) -> Floats | None:
    """Parse lines of equally many plain numbers, or give None. An empty cell is NaN.

    A JSON parser is exact, and far faster than `float`; small batches keep it in the cache.
    """
    batches, size = [], 1 + _BATCH_CHARACTERS // (1 + len(lines[0])) if lines else 1
    try:
        for start in range(0, len(lines), size):
            text = "[[" + "],[".join(lines[start : start + size]) + "]]"
            if any(mark in text for mark in 'tf{"'):
                return None
            try:
                rows = orjson.loads(text)
            except ValueError:
                for gap in (",,", ",,", "[,", ",]"):
                    text = text.replace(gap, f"{gap[0]}null{gap[1]}")
                rows = orjson.loads(text)
            batches.append(np.array(rows, dtype=np.float64))
        values = np.concatenate(batches)
    except ValueError:
        return None
    return values if values.ndim == 2 and len(values) == len(lines) else None


def _as_written(text: str, labels: int) -> _Parsed | None:
    """Parse a file that nobody has edited."""
    lines = text.split("\n")
    if len(lines) < 4 or lines[2].rstrip(",") != ",".join(_LABELS[:labels]) or '"' in text:
        return None
    head = [[cell.strip().lower() for cell in line.split(",")[labels:]] for line in lines[:2]]
    rows = [line.split(",", labels) for line in lines[3:] if line]
    values = parse_numbers([row.pop() for row in rows])
    if values is None or values.shape[1] != len(head[0]) or set(map(len, rows)) != {labels}:
        return None
    names = {*(row[0] for row in rows), *(row[1] for row in rows), *head[0], *head[1]}
    plain = all(name and name == name.strip() and name[0] != "#" for name in names)
    return (head, rows, values) if plain else None


def _as_saved(text: str, path: Path, labels: int) -> _Parsed:
    """Parse whatever an editor or a spreadsheet made of the file."""
    table = parse_delimited(text, path, header={"time"})
    lines = list(table.rows())
    first = lines[0][1] if lines else []
    blank = {
        n
        for n, cell in enumerate(first)
        if not cell and not any(any(cells[n : n + 1]) for _, cells in lines)
    }
    lines = [(line, [c for n, c in enumerate(cells) if n not in blank]) for line, cells in lines]
    top = [[cell.lower() for cell in cells] for _, cells in lines[:3]]
    wanted = [["time"], ["statistic"], [name.lower() for name in _LABELS[:labels]]]
    if len(top) < 3 or [top[0][:1], top[1][:1], list(filter(None, top[2]))] != wanted:
        raise ProbworksError(
            f"{path} is not a {'stats' if labels == 3 else 'tolerance'} file: its first rows "
            f"should start with 'time', 'statistic' and '{','.join(_LABELS[:labels])}'."
        )
    width = max(n for n, cell in enumerate(top[0], 1) if cell)
    rows, numbers = [], []
    for line, cells in lines[3:]:
        if cells[0].startswith("#"):
            continue
        if len(cells) < width or any(cells[width:]):
            raise ProbworksError(
                f"{path}, line {line}: {len(cells)} cells, but the header has {width}. "
                "Was the file cut short or edited?"
            )
        if not all(cells[:2]):
            raise ProbworksError(f"{path}, line {line}: the file ID or the variable is empty.")
        rows.append([*cells[:2], *(cell.replace(table.decimal, ".") for cell in cells[2:labels])])
        numbers.append([table.number(cell, line) for cell in cells[labels:width]])
    if not rows:
        raise ProbworksError(f"{path} has a header but no rows.")
    return [cells[labels:width] for cells in top[:2]], rows, np.array(numbers, dtype=np.float64)


def _check_header(path: Path, steps: Sequence[Height], names: Sequence[str]) -> None:
    columns = Counter(zip_longest(steps, names, fillvalue=""))
    count, statistics = len(set(steps)), dict.fromkeys(names)
    faults = chain(
        (f"{step!r:.40} is no such step" for step, _ in columns if step not in range(count)),
        (f"step {step} has {name!r:.40} {n} times" for (step, name), n in columns.items() if n > 1),
        (
            f"step {step} lacks {name!r:.40}"
            for step, name in product(range(count), statistics)
            if (step, name) not in columns
        ),
        ["there are no steps"] * (not count),
        ["a statistic has no name"] * (len(names) < len(steps) or "" in statistics),
    )
    if fault := next(faults, None):
        raise ProbworksError(
            f"{path}: the header should hold each statistic once for each of the steps 0, 1, 2 "
            f"and so on, but {fault}."
        )


def _read(path: Path, labels: int) -> tuple[list[list[str]], tuple[str, ...], Floats]:
    text = read_text(path)
    (times, names), rows, cells = _as_written(text, labels) or _as_saved(text, path, labels)
    steps = [_height(time.replace(",", ".")) for time in times]
    _check_header(path, steps, names)
    statistics = {name: n for n, name in enumerate(dict.fromkeys(names))}
    order = np.lexsort(([statistics[name] for name in names], steps))
    values = cells.take(order, axis=1).reshape(len(rows), -1, len(statistics))
    return rows, tuple(statistics), values


def read_stats(path: Path) -> Stats:
    rows, statistics, values = _read(path, 3)
    levels = [(file_id, name, _height(height)) for file_id, name, height in rows]
    return Table(levels, statistics, values, str(path))


def read_tolerances(path: Path) -> Tolerances:
    rows, statistics, values = _read(path, 2)
    return Table([(file_id, name) for file_id, name in rows], statistics, values, str(path))
