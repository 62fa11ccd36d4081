"""NetCDF-4 and plain HDF5. h5py says where the chunks lie; they are then read and inflated here."""

import operator
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise, product
from math import prod
from pathlib import Path
from typing import Any

import deflate
import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5o, h5s, h5z

from ..native import exact_kernel
from .runs import Placement
from .tiles import Storage, assemble, c_strides, require_plausible
from .variable import NETCDF_LOCK, UNWRITTEN, Array, Box, Variable, Variables, extents, reading

_SHUFFLE, _DEFLATE = h5z.FILTER_SHUFFLE, h5z.FILTER_DEFLATE
_OUR_FILTERS: tuple[list[int], ...] = ([], [_DEFLATE], [_SHUFFLE], [_SHUFFLE, _DEFLATE])
_H5PY_FILTERS = {*range(1, 7), h5z.FILTER_LZF}
_SMALL = 1 << 14
"""Bytes of a chunk below which the library's loop over chunks beats ours."""
_NOT_A_VARIABLE = "This is a netCDF dimension but not a netCDF variable"
_BOOKKEEPING = {
    *("CLASS", "NAME", "DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST"),
    *("_Netcdf4Dimid", "_Netcdf4Coordinates"),
}

_unshuffle = exact_kernel(f"{__package__}.loops", "unshuffle")


def _attribute(node: Any, name: str) -> Any:
    attribute = h5a.open(node, name.encode(errors="surrogateescape"))
    if (shape := attribute.shape) is None:
        return ""
    values = np.zeros(shape, attribute.dtype)
    attribute.read(values)
    value = values.flat[0] if values.size == 1 else values
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _integers(node: Any, name: bytes, shape: tuple[int, ...]) -> Any:
    """Read an attribute of known shape and type, for half of what finding them out costs."""
    values = np.zeros(shape, np.int32)
    h5a.open(node, name).read(values, h5py.h5t.NATIVE_INT32)
    return values.tolist()


class _Attributes(Mapping[str, Any]):
    """Read when asked for: most are never needed, and all together cost more than small data."""

    def __init__(self, path: Path, node: Any, names: list[str]) -> None:
        self.path, self.node = path, node
        self.known: dict[str, Any] = dict.fromkeys(n for n in names if n not in _BOOKKEEPING)

    def __getitem__(self, name: str) -> Any:
        if self.known[name] is None:
            with reading(self.path):
                self.known[name] = _attribute(self.node, name)
        return self.known[name]

    def __contains__(self, name: object) -> bool:
        return name in self.known

    def __iter__(self) -> Iterator[str]:
        return iter(self.known)

    def __len__(self) -> int:
        return len(self.known)


@dataclass
class _File:
    path: Path
    handle: Any
    stack: ExitStack
    size: int

    @cached_property
    def storage(self) -> Storage:
        return Storage(self.stack.enter_context(self.path.open("rb")).fileno())

    @cached_property
    def has_user_block(self) -> bool:
        """Versions of HDF5 disagree on whether it counts in the addresses of chunks."""
        return bool(self.handle.userblock_size)

    @cached_property
    def netcdf(self) -> Any:
        """The netCDF library brings filters that h5py lacks: Zstandard, bzip2, Blosc."""
        import netCDF4

        dataset = netCDF4.Dataset(self.path)
        self.stack.callback(dataset.close)
        dataset.set_auto_maskandscale(False)
        return dataset


class _Dataset:
    def __init__(self, file: _File, name: str, node: Any) -> None:
        self.file, self.name, self.node = file, name, node
        self.shape, self.kind = node.shape, node.get_type()
        self.dtype = self.kind.dtype
        self.native = np.dtype(self.dtype.type) if self.dtype.kind in "iuf" else self.dtype
        self.names: list[str] = []
        h5a.iterate(node, lambda key: self.names.append(key.decode(errors="surrogateescape")))
        self.attrs = _Attributes(file.path, node, self.names)
        self.is_scale = "CLASS" in self.names and (
            "_Netcdf4Dimid" in self.names or _attribute(node, "CLASS") == "DIMENSION_SCALE"
        )
        self.options = node.get_create_plist()
        self.chunked = self.options.get_layout() == h5d.CHUNKED
        self.chunks = self.options.get_chunk() if self.chunked else self.shape
        self.filters = [self.options.get_filter(n)[0] for n in range(self.options.get_nfilters())]

    @cached_property
    def chunk_bytes(self) -> int:
        return int(prod(self.chunks) * self.dtype.itemsize)

    @cached_property
    def plain(self) -> bool:
        """Whether the stored bytes are laid out as NumPy's, so that we can fetch them."""
        return bool(
            self.dtype.kind in "iuf"
            and self.dtype.itemsize <= 8
            and self.filters in _OUR_FILTERS
            and self.kind == h5py.h5t.py_create(self.dtype)
            and not (self.chunked and self.file.has_user_block)
            and self.node.fileno == self.file.handle.id.fileno
            and (self.chunked or self.node.get_offset() is not None)
        )

    @cached_property
    def places(self) -> dict[tuple[int, ...], tuple[int, int, int]]:
        """For each written chunk's origin: its first byte, its length, the filters it skipped."""
        if not self.chunked:
            return {(0,) * len(self.shape): (self.node.get_offset(), self.chunk_bytes, 0)}
        listed: list[Any] = []
        self.node.chunk_iter(listed.append)
        places = {c.chunk_offset: (c.byte_offset, c.size, c.filter_mask) for c in listed}
        furthest = map(max, zip(*places, strict=True))
        spans = sorted(places.values())
        if (
            len(places) < len(listed)
            or any(map(operator.ge, furthest, self.shape))
            or any(start + length > after[0] for (start, length, _), after in pairwise(spans))
        ):
            raise ValueError(f"the index of {self.name} lists chunks that cannot be")
        return places

    def locate(self, shape: tuple[int, ...]) -> Placement | None:
        if self.filters or shape != self.shape or not self.plain:
            return None
        grid = [range(0, size, chunk) for size, chunk in zip(shape, self.chunks, strict=True)]
        if len(self.places) != prod(map(len, grid)):
            return None
        starts, lengths, _ = zip(*(self.places[origin] for origin in product(*grid)), strict=True)
        if set(lengths) != {self.chunk_bytes}:
            raise ValueError(f"a chunk of {self.name} has the wrong size")
        # Beyond the end, a start might not even fit the integers that offsets are counted in.
        self.file.storage.window(max(starts), 1)
        return Placement(self.file.storage, self.dtype, shape, self.chunks, np.array(starts))

    @cached_property
    def unwritten(self) -> Any:
        if (
            "_FillValue" in self.attrs
            or self.dtype.kind != "f"
            or "DIMENSION_LIST" not in self.names
        ):
            return self.attrs.get("_FillValue", h5py.Dataset(self.node).fillvalue)
        return UNWRITTEN

    def decode(self, origin: tuple[int, ...], place: Array) -> None:
        """Write a whole chunk into `place`, undoing its filters."""
        if origin not in self.places:
            place[...] = self.unwritten
            return
        start, length, skipped = self.places[origin]
        applied = [code for n, code in enumerate(self.filters) if not skipped >> n & 1]
        data = self.file.storage.window(start, length)
        if _DEFLATE in applied:
            data = deflate.zlib_decompress(data, self.chunk_bytes)
        if len(data) != self.chunk_bytes:
            raise ValueError(f"a chunk of {self.name} has the wrong size")
        if _SHUFFLE in applied:
            _unshuffle(np.frombuffer(data, np.uint8), place.view(f"u{place.itemsize}"), place.size)
            if not self.dtype.isnative:
                place.byteswap(inplace=True)
        else:
            place.reshape(-1)[:] = np.frombuffer(data, self.dtype)

    def chunk(self, origin: tuple[int, ...], part: Box) -> Array:
        if origin not in self.places:
            return np.full(extents(part), self.unwritten, self.native)
        start, length, _ = self.places[origin]
        if not self.filters and length == self.chunk_bytes:
            strides = c_strides(self.chunks, self.dtype.itemsize)
            return self.file.storage.view(start, self.dtype, strides, part)
        values = np.empty(self.chunks, self.native)
        self.decode(origin, values)
        return values[part]

    def stored(self, box: Box) -> Array:
        if self.chunk_bytes >= _SMALL and self.plain:
            return assemble(self.chunk, self.chunks, self.native, box, self.decode)
        if not _H5PY_FILTERS.issuperset(self.filters):
            with NETCDF_LOCK:
                return np.asarray(self.file.netcdf[self.name][box])
        # Where nothing was written and filling is off, the library leaves these cells alone.
        values = np.zeros(extents(box), self.dtype)
        if self.dtype.kind in "iuf":
            values[...] = self.unwritten
        memory = selection = h5s.ALL
        if values.shape != self.shape:
            memory, selection = h5s.create_simple(values.shape), self.node.get_space()
            selection.select_hyperslab(tuple(part.start for part in box), values.shape)
        self.node.read(memory, selection, values)
        return values

    def fetch(self, box: Box) -> Array:
        """A variable may end before its unlimited dimension does; the rest is unwritten."""
        within = tuple(
            slice(min(part.start, size), min(part.stop, size))
            for part, size in zip(box, self.shape, strict=True)
        )
        if within == box:
            return self.stored(box)
        values = np.full(extents(box), self.unwritten, self.dtype)
        if 0 not in extents(within):
            values[tuple(map(slice, extents(within)))] = self.stored(within)
        return values


def _datasets(file: _File) -> Iterator[_Dataset]:
    """Go through the groups from the root down, each in the order it was written."""
    groups = [("", h5g.open(file.handle.id, b"/"))]
    seen = {groups[0][1]}
    for prefix, group in groups:
        for name in h5py.Group(group):
            node = h5o.open(group, name.encode(errors="surrogateescape"))
            if isinstance(node, h5g.GroupID) and node not in seen:
                seen.add(node)
                groups.append((f"{prefix}{name}/", node))
            elif isinstance(node, h5d.DatasetID) and node.shape is not None:
                yield _Dataset(file, prefix + name, node)


def _scales(dataset: _Dataset, numbered: Mapping[int, str], named: Mapping[Any, str]) -> list[str]:
    """Name the dimension scale of each axis; the name is empty where there is none."""
    if "_Netcdf4Coordinates" in dataset.names:
        with suppress(KeyError, TypeError):
            numbers = _integers(dataset.node, b"_Netcdf4Coordinates", (len(dataset.shape),))
            return [numbered[n] for n in numbers]
    if dataset.is_scale:
        return [dataset.name if axis == 0 else "" for axis in range(len(dataset.shape))]
    if "DIMENSION_LIST" in dataset.names:
        links = h5py.Dataset(dataset.node).attrs["DIMENSION_LIST"]
        found = [h5py.h5r.dereference(link[0], dataset.node) if len(link) else 0 for link in links]
        return [named.get(node, "") for node in found]
    return [""] * len(dataset.shape)


def _variables(file: _File) -> Variables:
    datasets = list(_datasets(file))
    scales = [dataset for dataset in datasets if dataset.is_scale]
    named = {scale.node: scale.name for scale in scales}
    numbers = [
        (s, _attribute(s.node, "_Netcdf4Dimid")) for s in scales if "_Netcdf4Dimid" in s.names
    ]
    numbered = {int(number): scale.name for scale, number in numbers}
    if len(numbered) < len(numbers):
        numbered = {}
    axes = {
        dataset: _scales(dataset, numbered, named)
        for dataset in datasets
        if not (dataset.is_scale and "NAME" in dataset.names)
        or not str(_attribute(dataset.node, "NAME")).startswith(_NOT_A_VARIABLE)
    }
    lengths = {s.name: 0 for s in scales if s.chunked and s.shape}
    for dataset, names in axes.items():
        for scale, size in zip(names, dataset.shape, strict=True):
            if scale in lengths:
                lengths[scale] = max(lengths[scale], size)
    variables = {}
    for dataset, names in axes.items():
        name = dataset.name.replace("_nc4_non_coord_", "")
        shape = tuple(lengths.get(scale, n) for scale, n in zip(names, dataset.shape, strict=True))
        require_plausible(name, shape, file.size)
        variables[name] = Variable(
            file.path,
            name,
            tuple(scale.rpartition("/")[2] or f"dim_{n}" for n, scale in enumerate(names)),
            shape,
            dataset.native,
            dataset.attrs,
            dataset.fetch,
            dataset.chunks,
            compressed=bool(dataset.filters),
            locate=partial(dataset.locate, shape),
        )
    return variables


@contextmanager
def open_variables(path: Path) -> Iterator[Variables]:
    with ExitStack() as stack:
        with reading(path):
            # Each dataset would keep its own chunk cache until the file is closed.
            handle = stack.enter_context(h5py.File(path, "r", rdcc_nbytes=0))
            variables = _variables(_File(path, handle, stack, path.stat().st_size))
        yield variables
