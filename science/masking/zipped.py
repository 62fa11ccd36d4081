"""ZIP files of very many entries (PKWARE's APPNOTE 4.3 and 4.5.3).

A month of global forecasts makes millions of entries, and `zipfile` keeps half a kilobyte for
each. Here a writer keeps nothing, and a reader 32 bytes.
"""

import shutil
import struct
import tempfile
import zlib
from array import array
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np
from deflate import crc32

_LOCAL = struct.Struct("<4s5H3L2H")
_CENTRAL = struct.Struct("<4s6H3L5H2L")
_END = struct.Struct("<4s4H2LH")
_END64 = struct.Struct("<4sQ2H2L4Q")
_LOCATOR = struct.Struct("<4sLQL")
_ELSEWHERE = 0xFFFFFFFF
_VERSION, _UTF8, _STORED, _DEFLATED, _FIRST_DAY = 45, 0x800, 0, 8, 0x21


class ZipWriter:
    """Stores entries of under 4 GiB as they are, in a new ZIP64 file."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("xb")
        self._directory = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115
        self._count = self._offset = 0

    def write(self, name: str, content: bytes) -> None:
        key, size = name.encode(), len(content)
        about = _VERSION, _UTF8, _STORED, 0, _FIRST_DAY, crc32(content), size, size, len(key)
        listed = _CENTRAL.pack(b"PK\1\2", _VERSION, *about, 12, 0, 0, 0, 0, _ELSEWHERE)
        self._directory.write(listed + key + struct.pack("<2HQ", 1, 8, self._offset))
        self._offset += self._file.write(_LOCAL.pack(b"PK\3\4", *about, 0) + key)
        self._offset += self._file.write(content)
        self._count += 1

    def close(self) -> None:
        with self._file as file, self._directory as directory:
            count, size, start = self._count, directory.tell(), self._offset
            directory.seek(0)
            shutil.copyfileobj(directory, file)
            file.write(_END64.pack(b"PK\6\6", 44, *[_VERSION] * 2, 0, 0, count, count, size, start))
            file.write(_LOCATOR.pack(b"PK\6\7", 0, start + size, 1))
            file.write(_END.pack(b"PK\5\6", 0, 0, 0xFFFF, 0xFFFF, _ELSEWHERE, _ELSEWHERE, 0))


class ZipReader:
    """Raises ValueError, `struct.error` or `zlib.error` where the file is damaged."""

    def __init__(self, file: BinaryIO, found: Callable[[str], object]) -> None:
        """`found` is told each name."""
        self._file, self._size = file, file.seek(0, 2)
        count, start = self._directory()
        self._seek(start)
        rows = array("q")
        for _ in range(count):
            mark, *_, crc, size, full, named, extra, noted, _, _, _, at = _CENTRAL.unpack(
                file.read(_CENTRAL.size)
            )
            if mark != b"PK\1\2":
                raise ValueError("an entry is out of place")
            rest = file.read(named + extra + noted)
            if _ELSEWHERE in (full, size, at):
                _, size, at = _widened(rest[named:], full, size, at)
            name = rest[:named].decode()
            rows.extend((hash(name), min(at, self._size), min(size, self._size), crc))
            found(name)
        table = np.frombuffer(rows, np.int64).reshape(-1, 4)
        table = table[np.argsort(table[:, 0], kind="stable")]
        self._hashes, self._entries = table[:, 0].copy(), table[:, 1:].copy()

    def _seek(self, offset: int) -> None:
        self._file.seek(min(offset, self._size))

    def _directory(self) -> tuple[int, int]:
        self._file.seek(max(self._size - (1 << 17), 0))
        tail = self._file.read()
        if (end := tail.rfind(b"PK\5\6")) < 0:
            raise ValueError("it is no ZIP file, or was cut short")
        if tail.endswith(b"PK\6\7", 0, max(end - _LOCATOR.size + 4, 0)):
            self._seek(_LOCATOR.unpack_from(tail, end - _LOCATOR.size)[2])
            *_, count, _, start = _END64.unpack(self._file.read(_END64.size))
        else:
            *_, count, _, start, _ = _END.unpack_from(tail, end)
        return count, start

    def get(self, name: str, limit: int) -> bytes | None:
        """Give the last entry of this name, if it holds at most `limit` bytes."""
        row = int(self._hashes.searchsorted(hash(name), "right")) - 1
        if row < 0 or self._hashes[row] != hash(name):
            return None
        at, size, crc = self._entries[row].tolist()
        self._seek(at)
        _, _, _, method, *_, named, extra = _LOCAL.unpack(self._file.read(_LOCAL.size))
        stored_name = self._file.read(named + extra)[:named]
        content = self._file.read(min(size, limit))
        if method == _DEFLATED:
            content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(content, limit)
        if stored_name != name.encode() or crc32(content) != crc:
            raise ValueError("it does not match its checksum")
        return content


def _widened(extra: bytes, *values: int) -> list[int]:
    """Replace the values that did not fit in 32 bits by those of the ZIP64 record."""
    kind, length = struct.unpack_from("<2H", extra)
    while kind != 1:
        extra = extra[4 + length :]
        kind, length = struct.unpack_from("<2H", extra)
    wide = iter(struct.unpack_from(f"<{values.count(_ELSEWHERE)}Q", extra, 4))
    return [next(wide) if value == _ELSEWHERE else value for value in values]
