"""AtmoRep's stores: a Zarr 2 hierarchy in one ZIP file.

They hold thousands of small arrays, and the zarr package spends longer on opening each than this
does on reading it.
"""

import json
import math
import struct
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
from numpy.typing import NDArray

from ..errors import ProbworksError
from .zipped import ZipReader, ZipWriter

MAX_ARRAY_BYTES = 8 << 30
MAX_CHUNKS = 100_000

_BLOSC = numcodecs.Blosc(cname="lz4", clevel=5, shuffle=numcodecs.Blosc.SHUFFLE)
_CHUNK_BYTES = 1 << 30  # Blosc takes less than 2 GiB at once
_SMALL = 1 << 16
"""Bytes of metadata, and of coordinates, which recur and are worth remembering."""
_COMPRESSORS = {"blosc", "zlib", "gzip", "zstd", "lz4"}
_GROUP = b'{"zarr_format": 2}'
_LEAF = "/data/.zarray"
_DAMAGE = (
    *(struct.error, zlib.error, EOFError, RuntimeError),  # the ZIP file, the compressed chunks
    *(KeyError, TypeError, ValueError, OverflowError, SyntaxError),  # the metadata
)


@lru_cache(maxsize=64)
def _describe(shape: tuple[int, ...], chunks: tuple[int, ...], dtype: str) -> bytes:
    compressor = _BLOSC.get_config() if shape else None
    layout = {"shape": shape, "chunks": chunks, "dtype": dtype, "order": "C", "filters": None}
    rest = {"compressor": compressor, "fill_value": 0, "zarr_format": 2}
    return json.dumps(layout | rest).encode()


@lru_cache(maxsize=256)
def _encode_small(content: bytes, itemsize: int) -> bytes:
    return bytes(_BLOSC.encode(np.frombuffer(content, f"u{itemsize}")))


def _encode(chunk: NDArray[Any]) -> bytes:
    if chunk.nbytes < _SMALL // 8:
        return _encode_small(chunk.tobytes(), chunk.itemsize)
    return bytes(_BLOSC.encode(np.ascontiguousarray(chunk)))


class StoreWriter:
    """Adds groups of arrays to a new store, in a thread of its own."""

    def __init__(self, path: Path) -> None:
        self._file = ZipWriter(path)
        self._groups = {""}
        self._file.write(".zgroup", _GROUP)
        self._thread = ThreadPoolExecutor(1)
        self._waiting: deque[Future[None]] = deque()

    def close(self) -> None:
        with closing(self._file), self._thread:
            self._settle(0)

    def add(self, group: str, arrays: Mapping[str, NDArray[Any]]) -> None:
        """The arrays must not change afterwards."""
        self._settle(1)
        self._waiting.append(self._thread.submit(self._write, group, arrays))

    def _settle(self, left: int) -> None:
        while len(self._waiting) > left:
            self._waiting.popleft().result()

    def _write(self, group: str, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._require(group)
        for name, array in arrays.items():
            whole = array.nbytes <= _CHUNK_BYTES
            chunks = tuple(max(n, 1) for n in array.shape) if whole else (1, *array.shape[1:])
            about = _describe(array.shape, chunks, array.dtype.str)
            self._file.write(f"{group}/{name}/.zarray", about)
            for index, chunk in enumerate(([array] if whole else array) if array.size else ()):
                key = f"{group}/{name}/{index}" + ".0" * (array.ndim - 1)
                self._file.write(key, _encode(chunk) if chunks else chunk.tobytes())

    def _require(self, group: str) -> None:
        if group not in self._groups:
            self._require(group.rpartition("/")[0])
            self._groups.add(group)
            self._file.write(f"{group}/.zgroup", _GROUP)


@dataclass(frozen=True, eq=False)
class _Layout:
    """What a `.zarray` says."""

    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    counts: list[int]
    dtype: np.dtype[Any]
    order: Any
    fill: Any
    separator: str
    codec: Any

    def decode(self, stored: bytes) -> NDArray[Any]:
        chunk = np.empty(self.chunks, self.dtype, self.order)
        plain = chunk.reshape(-1, order=self.order).view(np.uint8)
        if isinstance(self.codec, numcodecs.Blosc):
            # Blosc trusts its header, and would read beyond the chunk or leave a part unfilled.
            if struct.unpack_from("<4xL4xL", stored) != (chunk.nbytes, len(stored)):
                raise ValueError("a chunk has the wrong size")
            self.codec.decode(stored, plain)
        else:
            unpacked = self.codec.decode(stored) if self.codec else stored
            plain[:] = np.frombuffer(unpacked, np.uint8).reshape(plain.shape)
        chunk.flags.writeable = False
        return chunk


@lru_cache(maxsize=256)
def _layout(text: bytes) -> _Layout:
    about = json.loads(text)
    shape, chunks = tuple(about["shape"]), tuple(about["chunks"])
    dtype, compressor = np.dtype(about["dtype"]), about["compressor"]
    if dtype.kind not in "fiuM" or about["filters"] or min(chunks, default=1) < 1:
        raise ValueError("it holds no plain numbers")
    if compressor and compressor["id"] not in _COMPRESSORS:
        raise ValueError(f"unknown compressor {compressor['id']!r}")
    counts = [-(-size // chunk) for size, chunk in zip(shape, chunks, strict=True)]
    largest = max(math.prod(shape), math.prod(chunks)) * dtype.itemsize
    if largest > MAX_ARRAY_BYTES or math.prod(counts) > MAX_CHUNKS:
        raise ValueError(f"over the limit of {MAX_ARRAY_BYTES >> 30} GiB or {MAX_CHUNKS} chunks")
    codec = compressor and numcodecs.get_codec(compressor)
    separator = str(about.get("dimension_separator") or ".")
    rest = about["order"], about["fill_value"], separator, codec
    return _Layout(shape, chunks, counts, dtype, *rest)


_decode_small = lru_cache(maxsize=256)(_Layout.decode)


class Store:
    """Reads a store, whether it is a ZIP file or a directory."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self.path, self._zip = path, None
        self.leaves: set[str] = set()
        """The groups that hold an array `data`."""
        if path.is_dir():
            for file in path.rglob(".zarray"):
                self._note(file.relative_to(path).as_posix())
        else:
            with self._explained("its table of contents"):
                self._zip = ZipReader(stack.enter_context(path.open("rb")), self._note)

    def _note(self, name: str) -> None:
        if name.endswith(_LEAF):
            self.leaves.add(name.removesuffix(_LEAF))

    def read(self, group: str, name: str) -> NDArray[Any]:
        """Give an array, which may be read-only."""
        with self._explained(f"{group}/{name}"):
            return self._array(f"{group}/{name}")

    @contextmanager
    def _explained(self, what: str) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            raise ProbworksError(f"{self.path} is damaged: cannot read {what} ({error}).") from None

    def _bytes(self, name: str, limit: int) -> bytes | None:
        if self._zip:
            return self._zip.get(name, limit)
        return (self.path / name).read_bytes() if (self.path / name).is_file() else None

    def _array(self, name: str) -> NDArray[Any]:
        if not (text := self._bytes(f"{name}/.zarray", _SMALL)):
            raise ValueError("it is absent")
        layout = _layout(text)
        size = math.prod(layout.chunks) * layout.dtype.itemsize

        def chunk(position: tuple[int, ...]) -> NDArray[Any]:
            key = layout.separator.join(map(str, position or [0]))
            if (stored := self._bytes(f"{name}/{key}", 2 * size + _SMALL)) is None:
                # Zarr leaves out chunks of fill values.
                return np.full(layout.chunks, layout.fill, layout.dtype)
            return _decode_small(layout, stored) if size < _SMALL else layout.decode(stored)

        if layout.shape == layout.chunks:
            return chunk((0,) * len(layout.shape))
        whole = np.empty(layout.shape, layout.dtype)
        for position in product(*map(range, layout.counts)) if whole.size else ():
            spans = zip(position, layout.chunks, strict=True)
            part = whole[tuple(slice(at * size, (at + 1) * size) for at, size in spans)]
            part[...] = chunk(position)[tuple(map(slice, part.shape))]
        return whole
