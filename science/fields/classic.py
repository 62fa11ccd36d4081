"""NetCDF's classic formats (CDF-1, 2 and 5), after Unidata's file format specification.

The netCDF library reads a truncated file of these formats without complaint, as zeros.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .runs import Placement
from .tiles import Storage, assemble, c_strides
from .variable import Array, Box, Variable, Variables, reading

SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05")

_CODES = ("i1", "S1", ">i2", ">i4", ">f4", ">f8", "u1", ">u2", ">u4", ">i8", ">u8")
_TYPES = {number: np.dtype(code) for number, code in enumerate(_CODES, 1)}
_DIMENSIONS, _VARIABLES, _ATTRIBUTES = 10, 11, 12
_RECORDS_AT_ONCE = 8 << 20
"""Bytes. The records of all variables are interleaved, so a window holds the others' too."""


def _padded(length: int) -> int:
    return length + -length % 4


@dataclass(frozen=True)
class _Entry:
    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    """It starts with 0 if the variable has records."""
    attrs: dict[str, Any]
    dtype: np.dtype[Any]
    begin: int

    @property
    def has_records(self) -> bool:
        return self.shape[:1] == (0,)

    @property
    def size(self) -> int:
        """Bytes of one record, or of the whole if it has none."""
        return prod(self.shape[self.has_records :]) * self.dtype.itemsize


class _Header:
    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.file_size = os.fstat(file.fileno()).st_size
        self.version = self.take(4)[3]
        self.width = 8 if self.version == 5 else 4
        self.records = self.number()
        dimensions = [(self.name(), self.number()) for _ in self.items(_DIMENSIONS)]
        self.attributes()
        self.entries = [self.entry(dimensions) for _ in self.items(_VARIABLES)]
        self.end = file.tell()

    def take(self, length: int) -> bytes:
        if length > self.file_size or len(data := self.file.read(_padded(length))) < length:
            raise ValueError("it ends within its header")
        return data[:length]

    def number(self, width: int = 0) -> int:
        return int.from_bytes(self.take(width or self.width), "big")

    def name(self) -> str:
        name = self.take(self.number()).decode()
        if not name or not name.isprintable():
            raise ValueError(f"its header has the name {name[:20]!r}")
        return name

    def items(self, tag: int) -> range:
        found, count = self.number(4), self.number()
        if found != tag and (found or count):
            raise ValueError("its header is out of order")
        return range(count)

    def dtype(self) -> np.dtype[Any]:
        if (number := self.number(4)) not in _TYPES:
            raise ValueError(f"its header names the unknown type {number}")
        return _TYPES[number]

    def attributes(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for _ in self.items(_ATTRIBUTES):
            name, dtype = self.name(), self.dtype()
            data = self.take(self.number() * dtype.itemsize)
            if dtype.kind == "S":
                found[name] = data.rstrip(b"\0").decode(errors="replace")
            else:
                values = np.frombuffer(data, dtype).astype(dtype.newbyteorder("="))
                found[name] = values[0] if values.size == 1 else values
        return found

    def entry(self, dimensions: list[tuple[str, int]]) -> _Entry:
        name = self.name()
        used = [dimensions[self.number()] for _ in range(self.number())]
        dims, shape = tuple(dim for dim, _ in used), tuple(size for _, size in used)
        attrs, dtype, stated = self.attributes(), self.dtype(), self.number()
        entry = _Entry(name, dims, shape, attrs, dtype, self.number(4 if self.version == 1 else 8))
        # The stated size overflows for large variables, and is 0 in some files without records.
        if not entry.size or (
            entry.size < 1 << 31 and _padded(stated) not in (0, _padded(entry.size))
        ):
            raise ValueError(f"the size of {name} does not fit its dimensions")
        return entry


def _count_records(header: _Header, record_size: int) -> int:
    """Give the number of records, having checked that all data lie in the file without overlap."""
    records, end, first = header.records, header.end, None
    for entry in sorted(header.entries, key=lambda entry: (entry.has_records, entry.begin)):
        if entry.has_records and first is None:
            first = entry.begin
            if records == 256**header.width - 1:  # written as a stream
                records = -(-(header.file_size - first) // record_size)
        if entry.has_records and not records:
            return 0
        if entry.begin < end or (first is not None and entry.begin > _padded(end) > first):
            raise ValueError(f"the data of {entry.name} are out of place")
        end = entry.begin + entry.size
        needed = end + (records - 1) * record_size * entry.has_records
        if needed > header.file_size or records < 0:
            raise ValueError(
                f"it has {header.file_size:,} bytes, but {entry.name} ends at byte {needed:,}"
            )
    return records


def _variable(
    path: Path, storage: Storage, entry: _Entry, records: int, record_size: int
) -> Variable:
    shape = chunks = entry.shape
    strides = c_strides(shape, entry.dtype.itemsize)
    if entry.has_records:
        shape, strides[0] = (records, *shape[1:]), record_size
        chunks = (max(1, min(records, _RECORDS_AT_ONCE // record_size)), *shape[1:])

    def chunk(origin: tuple[int, ...], part: Box) -> Array:
        start = entry.begin + (origin[0] * record_size if entry.has_records else 0)
        return storage.view(start, entry.dtype, strides, part)

    def locate() -> Placement:
        pieces = (1, *shape[1:]) if entry.has_records else shape
        starts = entry.begin + record_size * np.arange(records if entry.has_records else 1)
        return Placement(storage, entry.dtype, shape, pieces, starts)

    dtype = entry.dtype.newbyteorder("=")
    fetch = partial(assemble, chunk, chunks, dtype)
    return Variable(
        path, entry.name, entry.dims, shape, dtype, entry.attrs, fetch, chunks, locate=locate
    )


@contextmanager
def open_variables(path: Path) -> Iterator[Variables]:
    with path.open("rb") as file:
        with reading(path):
            header = _Header(file)
            sizes = [entry.size for entry in header.entries if entry.has_records]
            record_size = sizes[0] if len(sizes) == 1 else sum(map(_padded, sizes))
            records = _count_records(header, record_size)
        storage = Storage(file.fileno())
        yield {e.name: _variable(path, storage, e, records, record_size) for e in header.entries}
