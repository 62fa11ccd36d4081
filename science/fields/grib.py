"""GRIB editions 1 and 2 through ecCodes. The messages of one parameter make one variable."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO

import numpy as np

from ..errors import ProbworksError
from .tiles import assemble
from .variable import UNWRITTEN, Array, Box, Variable, Variables, reading

try:
    import eccodes
except ImportError:
    raise ProbworksError("Reading GRIB needs ecCodes: pip install 'probworks[grib]'.") from None

_LOCK = Lock()
_EPOCH = datetime(1970, 1, 1)
_TIME_UNITS = "seconds since 1970-01-01 00:00:00"
_PARAMETER = ("discipline", "parameterCategory", "parameterNumber", "indicatorOfParameter")
_KINDS = ("typeOfLevel", "stepType", "constituentType", "tileIndex", "tileAttribute")
"""Keys that tell apart variables of one name."""


@dataclass(frozen=True)
class _Message:
    start: int
    length: int
    place: tuple[float, ...]
    """Valid time, ensemble member, level."""
    grid: tuple[int, ...]
    resolution: float


def _key(handle: Any, name: str, kind: type = str, default: Any = "") -> Any:
    known = eccodes.codes_is_defined(handle, name) and not eccodes.codes_is_missing(handle, name)
    return eccodes.codes_get(handle, name, kind) if known else default


def _describe(handle: Any) -> tuple[tuple[str, ...], _Message]:
    key = partial(_key, handle)
    name = key("shortName")
    if name in ("", "unknown", "~"):
        name = ".".join(["param", *(str(n) for k in _PARAMETER if (n := key(k, int, -1)) >= 0)])
    valid = datetime.strptime(f"{key('validityDate', int):08}", "%Y%m%d")
    hours, minutes = divmod(key("validityTime", int), 100)
    seconds = key("second", int, 0)
    if key("indicatorOfUnitOfTimeRange", int, 0) == 13:  # steps in seconds
        seconds += key("forecastTime", int, 0)
    valid += timedelta(hours=hours, minutes=minutes, seconds=seconds % 60)
    level = key("level", float, 0.0)
    if key("typeOfLevel").startswith("depth") and key("scaledValueOfFirstFixedSurface"):
        scaled = key("scaledValueOfFirstFixedSurface", int)
        level = scaled / 10 ** key("scaleFactorOfFirstFixedSurface", int, 0)
    points, rows, columns = (key(k, int, 0) for k in ("numberOfDataPoints", "Nj", "Ni"))
    regular = rows * columns == points and not key("jPointsAreConsecutive", int, 0)
    step = 2.0 ** key("binaryScaleFactor", int, 0) / 10.0 ** key("decimalScaleFactor", int, 0)
    return (name, *map(key, _KINDS)), _Message(
        key("offset", int),
        eccodes.codes_get_message_size(handle),
        ((valid - _EPOCH).total_seconds(), key("number", int, 0), level),
        (rows, columns) if regular else (points,),
        step if key("bitsPerValue", int, 0) and key("packingType") != "grid_ieee" else 0.0,
    )


def _scan(file: BinaryIO) -> dict[tuple[str, ...], list[_Message]]:
    found: dict[tuple[str, ...], list[_Message]] = {}
    end = 0

    def require_padding(stop: int) -> None:
        """ecCodes passes over whatever does not start like a message."""
        gap = os.pread(file.fileno(), min(max(0, stop - end), 1 << 20), end)
        remains = b"7777" in gap or gap in (b"G", b"GR", b"GRI")  # a message's end or start
        if remains or len(gap.strip(b"\0")) > 256 or stop - end > 4096:
            raise ValueError(f"the bytes from {end:,} on are no GRIB message")

    while (handle := eccodes.codes_grib_new_from_file(file)) is not None:
        try:
            identity, message = _describe(handle)
        finally:
            eccodes.codes_release(handle)
        require_padding(message.start)
        end = message.start + message.length
        found.setdefault(identity, []).append(message)
    require_padding(os.fstat(file.fileno()).st_size)
    return found


def _decode(file: BinaryIO, message: _Message, key: str = "values") -> Array:
    with _LOCK:
        handle = eccodes.codes_new_from_message(
            os.pread(file.fileno(), message.length, message.start)
        )
        try:
            eccodes.codes_set(handle, "missingValue", UNWRITTEN)
            return np.asarray(eccodes.codes_get_double_array(handle, key)).reshape(message.grid)
        finally:
            eccodes.codes_release(handle)


class _Assembly:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path, self.file = path, file
        self.variables: Variables = {}
        self.axes: dict[str, list[float]] = {}

    def dimension(self, stem: str, values: list[float], attrs: dict[str, str]) -> str:
        """Name an axis, as `level`, `level_2`..., and give it its coordinate."""
        name, n = stem, 1
        while self.axes.setdefault(name, values) != values:
            name = f"{stem}_{(n := n + 1)}"
        array = np.array(values, np.float64)
        shape, fetch = array.shape, array.__getitem__
        self.variables[name] = Variable(
            self.path, name, (name,), shape, array.dtype, attrs, fetch, shape
        )
        return name

    def add(self, name: str, messages: list[_Message]) -> None:
        first = messages[0]
        by_place = {message.place: message for message in messages}
        if len(by_place) < len(messages) or any(m.grid != first.grid for m in messages):
            raise ProbworksError(
                f"{self.path} holds {name} twice at one time and level, or on several grids."
            )
        axes = [sorted(set(values)) for values in zip(*by_place, strict=True)]
        _, members, levels = axes
        kept = [0, *([1] if len(members) > 1 else []), 2]
        dims = ["time", *(["number"] if len(members) > 1 else [])]
        axes[0] = self.axes["time"]
        dims += [self.dimension("level", levels, {"axis": "Z"})]
        dims += ["lat", "lon"] if len(first.grid) == 2 else ["ncells"]

        def chunk(origin: tuple[int, ...], part: Box) -> Array:
            index = dict(zip(kept, origin, strict=False))
            message = by_place.get(tuple(axis[index.get(n, 0)] for n, axis in enumerate(axes)))
            values = _decode(self.file, message) if message else np.full(first.grid, UNWRITTEN)
            return values.reshape(chunks)[part]

        chunks = (*[1] * len(kept), *first.grid)
        shape, dtype = (*(len(axes[n]) for n in kept), *first.grid), np.dtype(np.float64)
        fetch = partial(assemble, chunk, chunks, dtype)
        resolution = max(message.resolution for message in messages) or None
        self.variables[name] = Variable(
            self.path, name, tuple(dims), shape, dtype, {}, fetch, chunks, True, resolution
        )


@contextmanager
def open_variables(path: Path) -> Iterator[Variables]:
    """Variables are named by shortName, with the level or step type where that is needed."""
    with path.open("rb") as file:
        with reading(path), _LOCK:
            found = _scan(file)
        assembly = _Assembly(path, file)
        times = sorted({message.place[0] for messages in found.values() for message in messages})
        assembly.dimension("time", times, {"units": _TIME_UNITS})
        for (name, *kinds), messages in found.items():
            namesakes = zip(*(other[1:] for other in found if other[0] == name), strict=True)
            telling = [
                kind for kind, all_ in zip(kinds, namesakes, strict=True) if len(set(all_)) > 1
            ]
            assembly.add("_".join([name, *filter(None, telling)]), messages)
        yield assembly.variables
