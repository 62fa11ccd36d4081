"""Zarr stores in a folder, of format 2 or 3, with xarray's conventions for dimensions and fill.

Numbers in plain chunks go straight through numcodecs, since importing zarr takes longer than most
jobs. Shards, text and rarer codecs are left to zarr.
"""

import base64
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..cores import usable_cores
from .tiles import Storage, assemble, c_strides
from .variable import Array, Box, Variable, Variables, extents, reading

_NUMBERS = {"bool", "float16", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_COMPRESSORS = {"blosc", "zstd", "gzip", "zlib", "lz4", "bz2"}


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _decompress(codec: str, data: Any) -> Any:
    import numcodecs

    # Blosc trusts the length in its header, and would read beyond a truncated chunk.
    if codec == "blosc" and int.from_bytes(data[12:16], "little") != len(data):
        raise ValueError("a chunk is not as long as its header says")
    numcodecs.blosc.use_threads = False
    return numcodecs.get_codec({"id": codec}).decode(data)


class _Array:
    def __init__(self, folder: Path, metadata: dict[str, Any]) -> None:
        self.folder, self.shape = folder, tuple(map(int, metadata["shape"]))
        self.fill = metadata.get("fill_value")
        if metadata["zarr_format"] == 2:
            self._format_2(metadata)
        else:
            self._format_3(metadata)
        self.plain &= self.dtype.kind in "biuf" and _COMPRESSORS.issuperset(self.codecs)
        if self.dtype.kind == "f" and isinstance(self.attrs.get("_FillValue"), str):
            packed = base64.b64decode(self.attrs["_FillValue"])
            self.attrs["_FillValue"] = np.frombuffer(packed, "<f8")[0]
        if len(self.chunks) != len(self.shape) or min(self.chunks + self.shape, default=0) < 0:
            raise ValueError(f"the chunks of {folder.name} do not fit its shape")

    def _format_2(self, metadata: dict[str, Any]) -> None:
        self.attrs: dict[str, Any] = _json(self.folder / ".zattrs")
        self.dims = self.attrs.pop("_ARRAY_DIMENSIONS", None)
        self.chunks = tuple(max(1, int(size)) for size in metadata["chunks"])
        self.dtype = np.dtype(metadata["dtype"] if isinstance(metadata["dtype"], str) else "O")
        self.codecs = [metadata["compressor"]["id"]] if metadata.get("compressor") else []
        self.plain = metadata.get("order") == "C" and not metadata.get("filters")
        self.prefix: list[str] = []
        self.separator = metadata.get("dimension_separator") or "."
        # One value stands for missing cells and absent chunks. Zarr's own default, 0, is data.
        if self.dtype.kind in "iuf" and self.fill:
            self.attrs.setdefault("_FillValue", self.dtype.type(self.fill))

    def _format_3(self, metadata: dict[str, Any]) -> None:
        self.attrs, self.dims = metadata.get("attributes", {}), metadata.get("dimension_names")
        sizes = metadata["chunk_grid"]["configuration"]["chunk_shape"]
        first, *self.codecs = (codec["name"] for codec in metadata["codecs"])
        options = metadata["codecs"][0].get("configuration", {})
        self.chunks = tuple(max(1, int(size)) for size in options.get("chunk_shape", sizes))
        number = str(metadata["data_type"])
        self.dtype = np.dtype(number) if number in _NUMBERS else self.library.dtype
        self.plain = first == "bytes" and options.get("endian", "little") == "little"
        self.plain &= not str(self.fill).startswith("0x")
        encoding = metadata["chunk_key_encoding"]
        self.prefix, usual = (["c"], "/") if encoding["name"] == "default" else ([], ".")
        self.separator = encoding.get("configuration", {}).get("separator", usual)

    @cached_property
    def library(self) -> Any:
        import zarr

        zarr.config.set({"threading.max_workers": usable_cores()})
        return zarr.open_array(self.folder, mode="r")

    def chunk(self, origin: tuple[int, ...], part: Box) -> Array:
        numbers = (str(start // size) for start, size in zip(origin, self.chunks, strict=True))
        path = self.folder / (self.separator.join([*self.prefix, *numbers]) or "0")
        if not path.exists():
            return np.full(extents(part), self.dtype.type(self.fill or 0))
        with path.open("rb") as file:
            storage, size = Storage(file.fileno()), file.seek(0, 2)
            if not self.codecs and size == np.prod(self.chunks) * self.dtype.itemsize:
                return storage.view(
                    0, self.dtype, c_strides(self.chunks, self.dtype.itemsize), part
                )
            data = storage.window(0, size)
        for codec in reversed(self.codecs):
            data = _decompress(codec, data)
        return np.asarray(np.frombuffer(data, self.dtype).reshape(self.chunks)[part])

    def fetch(self, box: Box) -> Array:
        if self.plain:
            return assemble(self.chunk, self.chunks, self.dtype, box)
        return np.asarray(self.library[box])

    def variable(self, store: Path, name: str) -> Variable:
        dims = tuple((self.dims and self.dims[n]) or f"dim_{n}" for n in range(len(self.shape)))
        dtype = self.dtype if self.dtype.isnative else self.dtype.newbyteorder("=")
        compressed = bool(self.codecs) or not self.plain
        return Variable(
            store, name, dims, self.shape, dtype, self.attrs, self.fetch, self.chunks, compressed
        )


@contextmanager
def open_variables(path: Path) -> Iterator[Variables]:
    """Consolidated metadata is not read: it can be stale, and would then hide steps."""
    variables = {}
    folders, seen = [path], {path.resolve()}
    with reading(path):
        for folder in folders:
            metadata = _json(folder / "zarr.json") or _json(folder / ".zarray")
            if "shape" in metadata:
                name = path.stem if folder == path else folder.relative_to(path).as_posix()
                variables[name] = _Array(folder, metadata).variable(path, name)
            elif metadata or (folder / ".zgroup").is_file():
                below = [p for p in sorted(folder.iterdir()) if p.is_dir()]
                folders += [p for p in below if p.resolve() not in seen]
                seen.update(p.resolve() for p in below)
    yield variables
