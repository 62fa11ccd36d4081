"""ICON's log: its timer tables, its dates and the revision it was built from."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ..errors import ProbworksError

MAX_LOG_BYTES = 2 << 30
MAX_DEPTH = 100
SMALL_TABLE = 5
"""Tables of this many rows or fewer come from the output processes, not from the model."""

_TOTALS = ("total max (s)", "total (s)", "t_total")
_LABEL = r"(?: {0,8}\d{1,8}: )?"  # what `srun --label` puts before each line
_HEADER = re.compile(rf"({_LABEL}) *(name  .*calls.*)")
_NUMBER = r"(\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})"
_DURATION = re.compile(
    rf"(?:{_NUMBER}d)?(?:{_NUMBER}h)?(?:{_NUMBER}m)?(?:{_NUMBER}([eE][-+]?\d\d?)?s?)?"
)
_INDENT = re.compile(r" *(?:L )?")
_CLOCK = re.compile(r":\d\d:\d\d")
_WORDS = re.compile(r"[\w :,./+-]{12,60}")


@dataclass(frozen=True)
class TimerTable:
    """One table of a timer report. Rows are in the order of the log, parents first."""

    columns: Sequence[str]
    paths: Sequence[tuple[str, ...]]
    rows: Sequence[Sequence[float | None]]

    def totals(self) -> dict[tuple[str, ...], float]:
        """Give each timer's seconds on the slowest process. Rows of one path add up."""
        column = total_column(self.columns)
        totals: dict[tuple[str, ...], float] = {}
        for path, row in zip(self.paths, self.rows, strict=True):
            if (seconds := row[column]) is not None:
                totals[path] = totals.get(path, 0.0) + seconds
        return totals


def total_column(columns: Sequence[str]) -> int:
    for name in _TOTALS:
        if name in columns:
            return columns.index(name)
    raise ProbworksError(f"The timer table has no column {_TOTALS[0]!r}: {', '.join(columns)}.")


def read_log(path: Path) -> str:
    """Read a model's log, whatever stray bytes it holds."""
    if path.stat().st_size > MAX_LOG_BYTES:
        raise ProbworksError(f"{path} is larger than {MAX_LOG_BYTES >> 30} GiB, a log's limit.")
    return path.read_text(encoding="utf-8-sig", errors="replace")


def duration(text: str) -> float:
    """Read `1h01m40s`, `01m23s`, `1.5s` or a bare number as seconds, or raise ValueError."""
    match = _DURATION.fullmatch(text)
    if not text or not match:
        raise ValueError(f"{text!r} is no duration")
    *parts, seconds, exponent = match.groups("")
    days, hours, minutes = (float(part or 0) for part in parts)
    return days * 86400 + hours * 3600 + minutes * 60 + float((seconds or "0") + exponent)


def nest(names: Iterable[tuple[int, str]]) -> list[tuple[str, ...]]:
    """Turn (indentation, name) into paths: a parent is the last name that is indented less."""
    above: list[tuple[int, str]] = []
    paths = []
    for indent, name in names:
        while above and above[-1][0] >= indent:
            above.pop()
        above.append((indent, name))
        if len(above) > MAX_DEPTH:
            raise ProbworksError(f"The timer {name!r} is nested over {MAX_DEPTH} levels deep.")
        paths.append(tuple(name for _, name in above))
    return paths


def _line_around(text: str, position: int) -> tuple[int, int]:
    end = text.find("\n", position)
    return text.rfind("\n", 0, position) + 1, len(text) if end < 0 else end


def _cell(word: str) -> float | None:
    # Fortran prints stars for a number too wide for its column.
    return None if "*" in word or word == "NaN" else duration(word.strip("[]"))


def _table(header: re.Match[str], lines: Iterable[str]) -> TimerTable:
    label = header[1]
    columns = re.split(r"\s{2,}", header[2].strip())[1:]
    names: list[tuple[int, str]] = []
    rows = []
    for labelled in lines:
        if not labelled.startswith(label):
            continue
        line = labelled[len(label) :]
        if names and line.lstrip().startswith("-----"):
            break
        indent = len(_INDENT.findall(line)[0])
        name, *words = line[indent:].rsplit(None, len(columns)) or [""]
        try:
            cells = [_cell(word) for word in words]
        except ValueError:
            continue  # another process wrote into the table
        if len(cells) == len(columns):
            names.append((indent // 3, name.strip()))
            rows.append(cells)
    return TimerTable(columns, nest(names), rows)


def _lines(text: str, start: int, stop: int) -> Iterable[str]:
    while start < stop:
        end = _line_around(text, start)[1]
        yield text[start:end]
        start = end + 1


def timer_tables(text: str) -> list[TimerTable]:
    """Find every table of a log that has at least one row."""
    headers, end = [], 0
    while (found := text.find("calls", end)) >= 0:
        start, end = _line_around(text, found)
        if header := _HEADER.match(text, start, end):
            headers.append(header)
    stops = [*(header.start() for header in headers[1:]), len(text)]
    tables = (
        _table(header, _lines(text, header.end() + 1, stop))
        for header, stop in zip(headers, stops, strict=False)
    )
    return [table for table in tables if table.rows]


def model_tables(tables: Sequence[TimerTable]) -> list[TimerTable]:
    return [table for table in tables if len(table.rows) > SMALL_TABLE]


def merged(tables: Iterable[dict[tuple[str, ...], float]]) -> dict[str, float]:
    """Join the totals of a run's tables. A later table's tree replaces one of the same name."""
    trees: dict[str, dict[str, float]] = {}
    for totals in tables:
        own: dict[str, dict[str, float]] = {}
        for path, seconds in totals.items():
            own.setdefault(path[0], {})["/".join(path)] = seconds
        trees.update(own)
    return {name: seconds for tree in trees.values() for name, seconds in tree.items()}


def icon_timers(text: str, table: int | None = None) -> dict[str, float]:
    """Give a log's timers by path: of the table with that index, or of all."""
    tables = timer_tables(text)
    tables = model_tables(tables) or tables
    if tables and table is not None:
        if not -len(tables) <= table < len(tables):
            raise ProbworksError(f"There is no timer table {table}: the log has {len(tables)}.")
        tables = [tables[table]]
    return merged(each.totals() for each in tables)


def run_dates(text: str, path: Path) -> tuple[datetime, datetime]:
    """Read the first and the last line that are a date and nothing else, as written."""
    from dateutil.parser import parse

    lines, end = [], 0
    while clock := _CLOCK.search(text, end):
        start, end = _line_around(text, clock.start())
        if _WORDS.fullmatch(line := text[start:end].strip()) and re.search(r"\d{4}", line):
            lines.append(line)

    def first(order: Iterable[int]) -> tuple[int, datetime] | None:
        for index in order:
            try:
                return index, parse(lines[index], ignoretz=True)
            except (ValueError, OverflowError):
                continue
        return None

    begun = first(range(len(lines)))
    ended = begun and first(range(len(lines) - 1, begun[0], -1))
    if not begun or not ended:
        raise ProbworksError(
            f"{path} does not say when the run started and finished: it needs two lines that "
            "hold only a date, as `date` prints them before and after the model."
        )
    return begun[1], ended[1]


def stated(text: str, key: str) -> str | None:
    """Give the value of the first `Key : value` line."""
    pattern = re.compile(rf"\n{_LABEL}[ \t]{{0,80}}(?i:{key}) *:(.*)")
    match = pattern.match("\n" + text[:1000]) or pattern.search(text)
    return match[1].strip() if match else None


def host(text: str) -> str:
    """Give the node that ICON names in its banner."""
    match = re.search(r" on (\S+) \(", (stated(text, "user") or "")[:500])
    return match[1] if match else (stated(text, "host") or "").partition(" ")[0]
