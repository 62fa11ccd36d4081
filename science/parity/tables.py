"""Reading a table of named columns: CSV, gzipped CSV or Parquet."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import islice
from mmap import PROT_READ, mmap
from pathlib import Path
from typing import Any

import numpy as np

from ..cores import usable_cores
from ..delimited import MAX_BYTES, Delimited, parse_delimited
from ..errors import ProbworksError
from .differences import Array

_HEAD_BYTES = 1 << 18
_WORTH_ARROW = 2 << 20  # below this size, importing it costs more than it saves
_LINE_END = re.compile(rb"\r\n|\r|\n")
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[-+]\d+$)")


@dataclass(frozen=True)
class Words:
    """A column of text: each cell is the position of its word."""

    words: Sequence[str]
    codes: Array
    why: str = ""
    """Names the first cell that is no number."""

    def __len__(self) -> int:
        return len(self.codes)


Table = dict[str, Array | Words]
Content = bytes | bytearray | mmap


def _from_arrow(column: Any) -> Array | Words:
    """Convert by way of the buffers: pyarrow's own conversion imports pandas."""
    import pyarrow as pa

    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_decimal(column.type) or pa.types.is_null(column.type):
        column = column.cast(pa.string()).cast(pa.float64())
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if not pa.types.is_floating(array.type) and not pa.types.is_integer(array.type):
        coded = array.dictionary_encode(null_encoding="encode")
        words = ["" if word is None else str(word) for word in coded.dictionary.to_pylist()]
        return Words(words, np.from_dlpack(coded.indices), f"it holds {array.type}")
    valid, data = array.buffers()
    part = slice(array.offset, array.offset + len(array))
    dtype = np.dtype({"float": "f4", "halffloat": "f2"}.get(str(array.type), str(array.type)))
    values = np.frombuffer(data or b"", dtype, part.stop)[part]
    if not array.null_count:
        return values
    return np.where(
        np.unpackbits(np.frombuffer(valid, "u1"), bitorder="little")[part], values, np.nan
    )


def _read_parquet(path: Path) -> Table:
    if not find_spec("pyarrow"):
        raise ProbworksError(f"To read {path}, run: pip install 'probworks[parquet]'")
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(path).read()
        return _named(path, table.column_names, [_from_arrow(c) for c in table.columns])
    except (pa.ArrowException, OSError) as error:
        raise ProbworksError(f"Cannot read {path} as a flat Parquet table: {error}") from None


def _by_arrow(body: memoryview, separator: str, numeric: Sequence[bool]) -> list[Array | Words]:
    import pyarrow as pa
    from pyarrow import csv

    pa.set_cpu_count(usable_cores())
    types = {str(n): pa.float64() if number else pa.string() for n, number in enumerate(numeric)}
    columns = csv.read_csv(
        pa.py_buffer(body),
        csv.ReadOptions(column_names=list(types)),
        csv.ParseOptions(delimiter=separator, newlines_in_values=not all(numeric)),
        csv.ConvertOptions(column_types=types, null_values=["", "NA"]),
    ).columns
    return [_from_arrow(columns.pop(0)) for _ in types]  # each frees memory for the next


def _quickly(content: Content, head: Delimited, line: int, first: list[str]) -> list[Any] | None:
    """Parse a file that a program wrote, given its first row. None if it needs more care."""
    if head.decimal != ".":
        return None
    start = next(islice(_LINE_END.finditer(content), line - 1, None)).end()
    numeric = [not isinstance(_careful_column(head, [line], [cell]), Words) for cell in first]
    try:
        if len(content) > _WORTH_ARROW and find_spec("pyarrow"):
            columns = _by_arrow(memoryview(content)[start:], head.separator, numeric)
        elif all(numeric):
            body = io.BytesIO(content)
            body.seek(start)
            columns = list(np.loadtxt(body, delimiter=head.separator, comments=None, ndmin=2).T)
        else:
            return None
    except ValueError:
        return None
    lead = columns[0]
    empty_rows = "" in lead.words if isinstance(lead, Words) else np.isnan(lead).any()
    whole = (c for c, cell in zip(columns, first, strict=False) if cell.lstrip("+-").isdigit())
    rounded = any(np.fmax.reduce(np.abs(column)) >= 2**53 for column in whole)  # type: ignore[arg-type]
    return None if empty_rows or rounded or len(columns) != len(first) else columns


def _careful_column(table: Delimited, lines: Sequence[int], cells: Sequence[str]) -> Array | Words:
    for dtype in (np.int64, np.uint64):
        with suppress(ValueError, OverflowError):
            return np.array([int(cell) for cell in cells], dtype)
    try:
        spelt = (_FORTRAN_EXPONENT.sub("e", c) if "D" in c or "d" in c else c for c in cells)
        return np.array(list(map(table.number, spelt, lines)), np.float64)
    except ProbworksError as error:
        words = {word: code for code, word in enumerate(dict.fromkeys(cells))}
        return Words(list(words), np.array([words[cell] for cell in cells]), str(error).rstrip("."))


def _body(path: Path, rows: Iterator[tuple[int, list[str]]], header: list[str]) -> Iterator[Any]:
    width = len(header)
    named = max(n for n, name in enumerate(header, 1) if name)
    for line, cells in rows:
        if width > 1 and cells[0].startswith("#") and not any(cells[1:]):
            continue
        if len(cells) < named or any(cells[width:]):
            raise ProbworksError(
                f"{path}, line {line}: {len(cells)} cells, but the header has {width}. "
                "Was the file cut short or edited?"
            )
        yield line, *cells[:width], *[""] * (width - len(cells))


def _named(path: Path, names: Sequence[str], columns: Sequence[Array | Words]) -> Table:
    table: Table = {}
    for number, (name, column) in enumerate(zip(names, columns, strict=True), 1):
        if name in table:
            raise ProbworksError(f"{path} has two columns named {name!r}.")
        if name or isinstance(column, Words) or not np.isnan(column).all():
            table[name or f"column {number}"] = column
    return table


def _layout(content: Content, path: Path, keys: Sequence[str]) -> Delimited:
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeError:
        raise ProbworksError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    return parse_delimited(text, path, header={key.lower() for key in keys})


def _read_csv(content: Content, path: Path, keys: Sequence[str]) -> Table:
    cut = _LINE_END.search(content, _HEAD_BYTES)
    head = _layout(content[: cut.end()] if cut else content, path, keys)
    top = list(islice(head.rows(), 2))
    if len(top) == 2 and len(top[0][1]) == len(top[1][1]):
        (line, header), (_, first) = top
        if columns := _quickly(content, head, line, first):
            return _named(path, header, columns)
    table = _layout(content, path, keys) if cut else head
    rows = table.rows()
    _, header = next(rows, (0, []))
    if not header:
        return {}
    lines, *cells = list(zip(*_body(path, rows, header), strict=True)) or [()] * (len(header) + 1)
    return _named(path, header, [_careful_column(table, lines, column) for column in cells])


def _inflated(packed: Content) -> Content:
    """Decompress with libdeflate, which is fast but reads only the first member of a file."""
    trailer = packed[-8:]
    check, size = (int.from_bytes(trailer[at : at + 4], "little") for at in (0, 4))
    if _WORTH_ARROW < size <= MAX_BYTES and packed.find(trailer) == len(packed) - 8:
        import deflate

        with suppress(deflate.DeflateError, ValueError):
            content: bytearray = deflate.gzip_decompress(packed)
            if (len(content), deflate.crc32(content)) == (size, check):
                return content
    return _bounded(gzip.GzipFile(fileobj=io.BytesIO(packed)))


def _bounded(stream: io.BufferedIOBase) -> bytearray:
    content = bytearray()
    while len(content) <= MAX_BYTES and (piece := stream.read(1 << 20)):
        content += piece
    return content


def read_table(path: Path, keys: Sequence[str] = ()) -> Table:
    """Read a table, whose format its first bytes tell. `keys` help to find a CSV's header."""
    try:
        with path.open("rb") as file:
            if file.peek(4)[:4] == b"PAR1":
                return _read_parquet(path)
            large = path.stat().st_size > _WORTH_ARROW
            content: Content = mmap(file.fileno(), 0, prot=PROT_READ) if large else _bounded(file)
        if content[:2] == b"\x1f\x8b":
            content = _inflated(content)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise ProbworksError(f"Cannot read {path}: {reason}.") from None
    if len(content) > MAX_BYTES:
        raise ProbworksError(f"{path} holds over {MAX_BYTES >> 30} GiB of text; use Parquet.")
    return _read_csv(content, path, keys)
