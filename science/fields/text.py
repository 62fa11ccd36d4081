"""Text tables such as ICON's total integrals: each column is a variable, each row a step."""

import math
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ..delimited import Delimited, parse_delimited, read_text
from ..errors import ProbworksError
from .outputs import Output
from .projections import signed_sums
from .series import Part

_OUR_ARGUMENTS = {"delimiter", "sep", "skiprows", "index_col", "names"}
_TIME = re.compile(r"(t|date|(time[ _]?)?step|.*time)s?\b.*", re.IGNORECASE)
_FORTRAN = re.compile(r"([-+]?\d*\.\d*)(?:[dD]([-+]?\d+)|([-+]\d{3}))")
"""1.5D+03, and 1.5-100 where the exponent has pushed its letter out."""
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eEdD][-+]?\d+)?")
_SPOILT = re.compile(r"[-+]?\d{1,3}([.,'\s]\d{3})+([.,]\d*)?|\*{3,}|#(DIV/0!|NUM!|VALUE!|REF!|N/A)")
"""Meant as a number: with thousands separators, too wide for its format, a spreadsheet's error."""

Row = tuple[int, list[str]]
"""A line's number and cells."""


@dataclass(frozen=True)
class _Table:
    layout: Delimited
    names: list[str]
    rows: list[Row]

    def number(self, cell: str, line: int) -> float:
        if fortran := _FORTRAN.fullmatch(cell):
            cell = f"{fortran[1]}e{fortran[2] or fortran[3]}"
        return self.layout.number(cell, line)

    def is_number(self, cell: str) -> bool:
        with suppress(ProbworksError):
            self.number(cell, 0)
            return bool(cell)
        return False

    def meant_as_number(self, cell: str) -> bool:
        return self.is_number(cell) or bool(_SPOILT.fullmatch(cell))

    def column(self, position: int) -> list[float]:
        return [self.number(cells[position], line) for line, cells in self.rows]


def _by_pandas(path: Path, arguments: Mapping[str, Any]) -> tuple[_Table, list[int]]:
    import pandas as pd

    try:
        # pandas only warns where it drops cells.
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            warnings.filterwarnings("ignore", "Falling back to the 'python' engine")
            frame = pd.read_csv(path, **arguments)
    except (ValueError, TypeError, LookupError, re.error, pd.errors.ParserWarning) as error:
        raise ProbworksError(f"Cannot read {path} with its parser_args: {error}") from None
    index = list(range(frame.index.nlevels))
    frame = frame.reset_index(allow_duplicates=True)
    rows = [(n, list(map(str, row))) for n, row in enumerate(frame.to_numpy(object).tolist(), 1)]
    return _Table(Delimited(path, "", 0, ",", "."), list(map(str, frame.columns)), rows), index


def _split(path: Path, arguments: Mapping[str, Any]) -> _Table:
    """Split into cells: on blanks if asked to, or if no other separator is in use."""
    skipped = arguments.get("skiprows", 0)
    lines = read_text(path).split("\n")[skipped:]
    separator = arguments.get("delimiter") or arguments.get("sep")
    layout = parse_delimited("\n".join(lines), path)
    numbered = (line for line in reversed(lines) if re.match(r"(?!\s*#).*\d", line))
    last = next(numbered, "")
    words = last.split()
    with_commas = [word for word in words if "," in word]
    commas = bool(with_commas) and all(map(_DECIMAL_COMMA.fullmatch, with_commas))
    aligned = layout.separator not in last or (layout.separator == "," and commas and words[1:])
    if separator == r"\s+" or (separator is None and aligned):
        rows = [(n, line.split()) for n, line in enumerate(lines, skipped + 1) if line.strip()]
        return _Table(Delimited(path, "", 0, " ", "," if commas else "."), [], rows)
    layout = replace(layout, skipped=layout.skipped + skipped)
    if separator and separator != layout.separator and separator in last:
        layout = Delimited(path, "\n".join(lines), skipped, separator, ".")
    return _Table(layout, [], list(layout.rows()))


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not _SPOILT.fullmatch(cells[0])


def _first_values(table: _Table) -> int:
    """Find the first row that is mostly numbers, and go up while the rows still hold some."""
    rows = [cells for _, cells in table.rows]

    def numbers(cells: list[str]) -> float:
        if _is_comment(cells) or _TIME.fullmatch(cells[0]):
            return 0
        filled = list(filter(None, cells))
        return sum(map(table.meant_as_number, filled)) / len(filled)

    mostly = (n for n, cells in enumerate(rows) if numbers(cells) >= 0.5)
    some = (n for n, cells in enumerate(rows) if numbers(cells))
    if (start := next(chain(mostly, some), None)) is None:
        raise ProbworksError(f"{table.layout.path} holds no row of numbers.")
    while start > 1 and len(rows[start - 1]) == len(rows[start]) and numbers(rows[start - 1]):
        start -= 1
    return start


def _with_header(table: _Table, names: list[str] | None) -> _Table:
    """The line above the values names them, unless it gives their units."""
    path, rows, start = table.layout.path, table.rows, _first_values(table)
    above = [cells for _, cells in rows[max(0, start - 2) : start]]
    header = above[-1] if above else []
    if len(above) == 2 and len(above[0]) == len(header) and all(above[0]):
        timed = [bool(_TIME.fullmatch(cells[0].lstrip("# "))) for cells in above]
        if timed == [True, False] or all(cell[:1] in "[(-" for cell in header):
            header = above[0]
    body = [row for row in rows[start:] if not _is_comment(row[1]) and row[1] not in above]
    used = [n for n in range(len(body[0][1])) if any(any(cells[n : n + 1]) for _, cells in rows)]
    first, width = used[0], used[-1] + 1
    if names is None:
        names = [cell.lstrip("# ") for cell in header[first:] if cell != "#"]
        names = names or [f"column_{n + 1}" for n in range(width - first)]
        while len(names) > width - first and not names[-1]:
            names.pop()
    for line, cells in body:
        if len(cells) < width or any(cells[width:]) or width - first - len(names) not in (0, 1):
            raise ProbworksError(
                f"{path}, line {line}: {len(cells) - first} cells, but {len(names)} columns are "
                f"named ({', '.join(names)[:80]}). Was the file cut short?"
            )
    names = [""] * (width - first - len(names)) + names
    return _Table(table.layout, names, [(line, cells[first:width]) for line, cells in body])


def _time_column(names: list[str]) -> list[int]:
    if not names[0] or _TIME.fullmatch(names[0]):
        return [0]
    return [n for n, name in enumerate(names) if name.lower() in ("time", "date", "step")][:1]


def _read(path: Path, arguments: Mapping[str, Any]) -> tuple[_Table, list[int]]:
    """Give the table and the positions of its time column and, if any, its level column."""
    separator = arguments.get("delimiter") or arguments.get("sep") or ","
    if (
        not _OUR_ARGUMENTS.issuperset(arguments)
        or not isinstance(arguments.get("skiprows", 0), int)
        or not isinstance(arguments.get("names", []), list)
        or not (separator == r"\s+" or (isinstance(separator, str) and len(separator) == 1))
    ):
        return _by_pandas(path, arguments)
    names = [str(name) for name in arguments["names"]] if "names" in arguments else None
    table = _with_header(_split(path, arguments), names)
    given = arguments.get("index_col")
    if given is None or given is False:
        return table, [] if arguments else _time_column(table.names)
    index = [
        table.names.index(column) if column in table.names else column
        for column in (given if isinstance(given, list) else [given])
    ]
    if any(column not in range(len(table.names)) for column in index):
        raise ProbworksError(f"{path}: index_col {given} is not among {', '.join(table.names)}.")
    return table, index


def _places(table: _Table, index: list[int]) -> tuple[list[float] | None, list[int], list[int]]:
    """Give the times, if they are numbers, and each row's step and level."""
    labels: list[Any] = [cells[index[0]] if index else line for line, cells in table.rows]
    if timed := bool(index) and all(map(table.meant_as_number, labels)):
        labels = table.column(index[0])
    keys = [tuple(cells[n] for n in index[1:]) for _, cells in table.rows]
    steps = {label: n for n, label in enumerate(dict.fromkeys(labels))}
    levels = {key: n for n, key in enumerate(dict.fromkeys(keys))}
    seen: dict[Any, int] = {}
    for (line, _), label, key in zip(table.rows, labels, keys, strict=True):
        if timed and not math.isfinite(label):
            raise ProbworksError(f"{table.layout.path}, line {line}: the time is {label}.")
        if seen.setdefault((label, key), line) != line:
            raise ProbworksError(
                f"{table.layout.path}, line {line}: time {label} comes twice. If a step has "
                "several rows, name the column that tells them apart in parser_args: index_col."
            )
    return list(steps) if timed else None, [steps[x] for x in labels], [levels[x] for x in keys]


def read_parts(
    path: Path, output: Output, *, projections: bool
) -> tuple[list[Part], dict[str, str]]:
    """Give the columns of numbers, each value as its own mean, max and min, and those left out."""
    table, index = _read(path, output.parser_args or {})
    if not table.rows:
        raise ProbworksError(f"{path} holds no row of numbers.")
    times, steps, levels = _places(table, index)
    heights = range(max(levels) + 1) if len(index) > 1 else [-1]
    parts, reasons = [], {}
    for position, name in enumerate(table.names):
        if position in index:
            continue
        name = name or f"column_{position + 1}"
        if table.names.count(name) > 1:
            raise ProbworksError(f"{path}: two columns are named {name}.")
        if reason := output.leaves_out(name):
            reasons[name] = reason
        elif not any(table.meant_as_number(cells[position]) for _, cells in table.rows):
            reasons[name] = "not real numbers"
        else:
            column = np.array(table.column(position))[:, None]
            plain = [column, column, column, np.ones_like(column)]
            found = np.hstack([*plain, signed_sums(column, 0, 1)] if projections else plain)
            values = np.full((len(heights), max(steps) + 1, found.shape[1]), np.nan)
            values[levels, steps] = found
            parts.append(Part(path, name, heights, values, times))
    return parts, reasons
