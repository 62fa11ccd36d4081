"""AtmoRep's stores: a Zarr 2 hierarchy in one ZIP file.

They hold thousands of small arrays, and the zarr package spends longer on opening each than this
does on reading it.
"""

import json
import math
import zipfile
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
from numpy.typing import NDArray

from ..errors import ProbworksError

MAX_ARRAY_BYTES = 8 << 30
MAX_CHUNKS = 100_000

_BLOSC = numcodecs.Blosc(cname="lz4", clevel=5, shuffle=numcodecs.Blosc.SHUFFLE)
_CHUNK_BYTES = 1 << 30  # Blosc takes less than 2 GiB at once
_COMPRESSORS = {"blosc", "zlib", "gzip", "zstd", "lz4"}
_GROUP = b'{"zarr_format": 2}'
_DAMAGE = (
    *(zipfile.BadZipFile, EOFError, RuntimeError),  # the ZIP file, the compressed chunks
    *(KeyError, TypeError, ValueError, ZeroDivisionError),  # the metadata
)


@lru_cache(maxsize=64)
def _describe(shape: tuple[int, ...], chunks: tuple[int, ...], dtype: str) -> str:
    compressor = _BLOSC.get_config() if shape else None
    layout = {"shape": shape, "chunks": chunks, "dtype": dtype, "order": "C", "filters": None}
    return json.dumps(layout | {"compressor": compressor, "fill_value": 0, "zarr_format": 2})


class StoreWriter:
    """Adds groups of arrays to a new store, in a thread of its own."""

    def __init__(self, path: Path) -> None:
        self._file = zipfile.ZipFile(path, "x")
        self._groups = {""}
        self._file.writestr(".zgroup", _GROUP)
        self._thread = ThreadPoolExecutor(1)
        self._waiting: deque[Future[None]] = deque()

    def close(self) -> None:
        with self._file, self._thread:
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
            flat = array.nbytes <= _CHUNK_BYTES
            chunks = array.shape if flat else (1, *array.shape[1:])
            self._file.writestr(
                f"{group}/{name}/.zarray", _describe(array.shape, chunks, array.dtype.str)
            )
            for index, chunk in enumerate([array] if flat else array):
                key = f"{group}/{name}/{index}" + ".0" * (array.ndim - 1)
                content = _BLOSC.encode(np.ascontiguousarray(chunk)) if chunks else chunk.tobytes()
                self._file.writestr(key, content)

    def _require(self, group: str) -> None:
        if group not in self._groups:
            self._require(group.rpartition("/")[0])
            self._groups.add(group)
            self._file.writestr(f"{group}/.zgroup", _GROUP)


class Store:
    """Reads a store, whether it is a ZIP file or a directory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._explained("its table of contents"):
            self._file = None if path.is_dir() else zipfile.ZipFile(path)
        inside = (file.relative_to(path).as_posix() for file in path.rglob("*"))
        self._names = set(self._file.namelist() if self._file else inside)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def leaves(self) -> set[str]:
        """Name the groups that hold an array `data`."""
        suffix = "/data/.zarray"
        return {name.removesuffix(suffix) for name in self._names if name.endswith(suffix)}

    def read(self, group: str, name: str) -> NDArray[Any]:
        with self._explained(f"{group}/{name}"):
            return self._array(f"{group}/{name}")

    @contextmanager
    def _explained(self, what: str) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            raise ProbworksError(f"{self.path} is damaged: cannot read {what} ({error}).") from None

    def _bytes(self, name: str) -> bytes:
        return self._file.read(name) if self._file else (self.path / name).read_bytes()

    def _array(self, name: str) -> NDArray[Any]:
        about = json.loads(self._bytes(f"{name}/.zarray"))
        shape, chunks, dtype = about["shape"], about["chunks"], np.dtype(about["dtype"])
        compressor = about["compressor"]
        if dtype.kind not in "fiuM" or about["filters"]:
            raise ValueError("it holds no plain numbers")
        if compressor and compressor["id"] not in _COMPRESSORS:
            raise ValueError(f"unknown compressor {compressor['id']!r}")
        counts = [-(-size // chunk) for size, chunk in zip(shape, chunks, strict=True)]
        if math.prod(shape) * dtype.itemsize > MAX_ARRAY_BYTES or math.prod(counts) > MAX_CHUNKS:
            raise ValueError(
                f"over the limit of {MAX_ARRAY_BYTES >> 30} GiB or {MAX_CHUNKS} chunks"
            )

        def chunk(position: tuple[int, ...]) -> NDArray[Any]:
            key = (about.get("dimension_separator") or ".").join(map(str, position or [0]))
            if f"{name}/{key}" not in self._names:  # Zarr leaves out chunks of fill values
                return np.full(chunks, about["fill_value"], dtype)
            stored = self._bytes(f"{name}/{key}")
            plain = numcodecs.get_codec(compressor).decode(stored) if compressor else stored
            return np.frombuffer(plain, dtype).reshape(chunks, order=about["order"])

        if shape == chunks:
            return chunk((0,) * len(shape))
        whole = np.empty(shape, dtype)
        for position in product(*map(range, counts)) if whole.size else ():
            spans = zip(position, chunks, strict=True)
            part = whole[tuple(slice(at * size, (at + 1) * size) for at, size in spans)]
            part[...] = chunk(position)[tuple(map(slice, part.shape))]
        return whole
