"""CSV as people save it: any separator, title lines, empty rows, decimal commas."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from .errors import ProbworksError

MAX_BYTES = 2 << 30

_SAMPLE_LINES = 200
_SEPARATORS = "\t;|,"  # of two that fit equally the earlier wins: commas may be decimal marks
_MISSING = frozenset({"", "na", "n/a", "#n/a", "null", "none"})
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Delimited:
    """A table whose layout has been found. Its rows are split only when asked for."""

    path: Path
    text: str
    """From the header on."""
    skipped: int
    """How many lines stand above the header."""
    separator: str
    decimal: str

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Give each row's line number and stripped cells, the header first, empty rows never."""
        reader = csv.reader(io.StringIO(self.text), delimiter=self.separator, skipinitialspace=True)
        try:
            for row in reader:
                cells = [cell.strip() for cell in row]
                if any(cells):
                    yield self.skipped + reader.line_num, cells
        except csv.Error as error:
            line = self.skipped + reader.line_num
            raise ProbworksError(f"{self.path}, line {line}: not a CSV row: {error}.") from None

    def number(self, cell: str, line: int) -> float:
        """Read a cell exactly. An empty one, or `NA`, is NaN."""
        if self.decimal == "," and _THOUSANDS.fullmatch(cell) and "." in cell:
            problem = "is ambiguous among decimal commas; save it without thousands separators"
        else:
            try:
                return float(cell.replace(self.decimal, ".").replace("\N{MINUS SIGN}", "-"))
            except ValueError:
                if cell.lower() in _MISSING:
                    return math.nan
                problem = "is not a number"
        raise ProbworksError(f"{self.path}, line {line}: {cell[:60]!r} {problem}.")


def read_text(path: Path, *, limit: int = MAX_BYTES) -> str:
    """Read UTF-8, with or without a byte order mark and with any kind of line end."""
    try:
        if path.stat().st_size > limit:
            raise ProbworksError(f"{path} is larger than {limit >> 20:,} MiB, the limit.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ProbworksError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise ProbworksError(f"{path} is not UTF-8 text; save it as UTF-8.") from None


def _split(line: str, separator: str) -> list[str]:
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]
    return [cell.strip() for cell in row]


def _usual_width(lines: list[str], separator: str) -> tuple[int, int]:
    """How many lines have the commonest number of cells above one, and that number."""
    widths = Counter(len(_split(line, separator)) for line in lines if separator in line)
    return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 1))


def parse_delimited(text: str, path: Path, *, header: Collection[str] = ()) -> Delimited:
    """Find the layout of `text`, which was read from `path`. See `read_delimited`."""
    lines = [match[0] for match in islice(re.finditer(r".*\n|.+", text), _SAMPLE_LINES)]
    separator = max(_SEPARATORS, key=lambda mark: _usual_width(lines, mark)[0])
    count, width = _usual_width(lines, separator)
    if not count:
        separator = ","
    rows = [_split(line, separator) for line in lines]
    named = (n for n, row in enumerate(rows) if any(cell.lower() in header for cell in row))
    # A title fills one cell at most, though a spreadsheet pads it to the table's width.
    full = (n for n, row in enumerate(rows) if len(row) >= width - 1 and any(row[width > 1 :]))
    skipped = next((n for n in named if width == 1 or any(rows[n][1:])), next(full, 0))
    cells = [] if separator == "," else [cell for row in rows[skipped:] for cell in row]
    commas = [cell for cell in cells if _COMMA_NUMBER.fullmatch(cell)]
    if commas and separator != ";" and all(map(_THOUSANDS.fullmatch, commas)):
        commas = []  # 1,234 may be either, so it is refused where a number is needed
    start = sum(map(len, lines[:skipped]))
    return Delimited(path, text[start:], skipped, separator, "," if commas else ".")


def read_delimited(path: Path, *, header: Collection[str] = ()) -> Delimited:
    """Open a table. Its header is the first row with one of the lower-case names in `header`,
    else the first that is no title line.
    """
    return parse_delimited(read_text(path), path, header=header)
