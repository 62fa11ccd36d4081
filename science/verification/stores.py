"""Zarr stores, NetCDF files and xarray Datasets, opened under the names that scoring uses."""

import glob
import math
import re
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ProbworksError
from ..fields.reader import open_fields
from ..fields.variable import Box, Variable, Variables
from .field import LATITUDE, LEAD, LEVEL, LONGITUDE, MEMBER, START, VALID, Array, Field, plain
from .times import instant, seconds_in

_USUAL = {
    "lat": LATITUDE,
    "lon": LONGITUDE,
    "prediction_timedelta": LEAD,
    "step": LEAD,
    "forecast_period": LEAD,
    "forecast_reference_time": START,
    "pressure_level": LEVEL,
    "isobaricInhPa": LEVEL,
    "realization": MEMBER,
    "member": MEMBER,
}
_CALENDARS = ("", "standard", "gregorian", "proleptic_gregorian")
_KEPT_OPEN = 8
CACHE_BYTES = 64 << 20


def _epoch(text: str) -> np.datetime64:
    """CF allows `1900-1-1 0:0:0.0 UTC`, and years long before those that nanoseconds reach."""
    pattern = (
        r"(\d+)-(\d+)-(\d+)(?:[ T]+(\d+)(?::(\d+))?(?::([\d.]+))?)? *(?:Z|UTC|([-+]\d\d):?(\d\d)?)?"
    )
    if not (match := re.fullmatch(pattern, text.strip())):
        return instant(text).astype("M8[us]")  # type: ignore[no-any-return]
    year, month, day, hour, minute, second, ahead, more = (float(x or 0) for x in match.groups())
    seconds = (hour - ahead) * 3600 + (minute - math.copysign(more, ahead)) * 60 + second
    date = np.datetime64(f"{year:04.0f}-{month:02.0f}-{day:02.0f}", "us")
    return date + np.timedelta64(round(seconds * 1e6), "us")


def _values(variable: Variable, box: Box = ()) -> Array:
    """Unpacked, with NaN in missing cells. Single precision stays single."""
    stored, coding = variable.read(box), variable.coding
    if coding.packed or stored.dtype not in (np.float32, np.float64):
        return coding.decode(stored)
    for marker in coding.markers:
        if marker == marker and (missing := stored == marker).any():
            stored = np.where(missing, np.nan, stored)
    return stored


def _labels(variable: Variable, name: str) -> Array:
    values = variable.read()
    if not variable.numeric:
        return plain(values)
    unit, since, epoch = variable.text("units").partition(" since ")
    if not since and name not in (LEAD, START, VALID):
        return variable.decoded() if variable.coding.packed else values
    seconds, calendar = seconds_in(unit), variable.text("calendar").lower()
    try:
        if not seconds or calendar not in _CALENDARS or (name != LEAD and not since):
            raise ValueError
        # Floats rarely hold a time exactly, so they are taken to the nearest millisecond.
        exact = values.dtype.kind != "f" and seconds < 1e-6
        micro = values // 1000 if exact else np.round(values.astype(float) * seconds, 3) * 1e6
        offsets = np.asarray(np.round(micro)).astype("m8[us]")
        if not since:
            return plain(offsets)
        origin = _epoch(epoch)
        if origin < np.datetime64("1582-10-15") and calendar != "proleptic_gregorian":
            import cftime

            dates = cftime.num2date(values, variable.text("units"), "standard")
            return np.array([d.isoformat() for d in np.ravel(dates)], "M8[ns]").reshape(
                values.shape
            )
        return plain(np.asarray(origin + offsets))
    except ValueError:
        raise ProbworksError(
            f"{variable.path}: cannot read the times of {variable.name!r}, whose units are "
            f"{variable.text('units')!r} and calendar {calendar or 'standard'!r}. Times need units "
            "like 'hours since 2020-01-01' in the Gregorian calendar, and leads like 'hours'."
        ) from None


class _Cache:
    """Decoded pieces that several forecasts are scored against; the least recent goes first."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, list[Any]] = OrderedDict()
        self._lock, self._bytes = threading.Lock(), 0

    def get(self, key: Hashable, size: int, read: Callable[[], Array]) -> Array:
        with self._lock:
            if key not in self._entries:
                self._entries[key] = [threading.Lock(), size, None]
                self._bytes += size
            self._entries.move_to_end(key)
            entry = self._entries[key]
            while self._bytes > CACHE_BYTES and len(self._entries) > 3:
                self._bytes -= self._entries.popitem(last=False)[1][1]
        with entry[0]:
            if entry[2] is None:
                entry[2] = read()
        values: Array = entry[2]
        return values


def _as_slice(index: list[int]) -> Any:
    run = range(index[0], index[0] + len(index))
    return slice(run.start, run.stop) if index == list(run) else np.array(index)


@dataclass(frozen=True, eq=False)
class Stored:
    """One variable of one file."""

    variable: Variable
    frame: Field
    """Its dimensions and coordinates, with no values."""
    cache: _Cache

    @property
    def units(self) -> str:
        return self.variable.text("units")

    def extent(self, dim: str) -> int:
        """How many steps along `dim` must be decompressed together."""
        together = self.variable.compressed and dim in self.frame.dims
        return self.variable.chunks[self.frame.axis(dim)] if together else 1

    def _pieces(self, dim: str, index: Array, reused: bool) -> list[tuple[slice, Any, Any]]:
        """Group positions by stored chunk: what to read, what to take of it and where that goes."""
        positions = index.tolist()
        if not reused and isinstance(run := _as_slice(positions), slice):
            return [(run, slice(None), slice(None))]
        extent, pieces, groups = self.extent(dim), [], dict[int, list[int]]()
        for place, position in enumerate(positions):
            groups.setdefault(position // extent, []).append(place)
        for chunk, places in groups.items():
            wanted = [positions[place] for place in places]
            first, stop = min(wanted), max(wanted) + 1
            if reused:
                first, stop = chunk * extent, min((chunk + 1) * extent, self.frame.sizes[dim])
            taken = _as_slice([position - first for position in wanted])
            pieces.append((slice(first, stop), taken, _as_slice(places)))
        return pieces

    def read(self, index: Mapping[str, Array], *, reused: bool = False) -> Field:
        """Read these positions of each dimension, and the others whole."""
        frame, together = self.frame, self.variable.dtype.itemsize
        for dim, size in frame.sizes.items():
            together *= self.extent(dim) if dim in index else size
        reused &= self.variable.compressed and together <= max(
            CACHE_BYTES // 2, math.prod(self.variable.chunks) * self.variable.dtype.itemsize
        )
        axes = [
            self._pieces(dim, index[dim], reused)
            if dim in index
            else [(slice(0, size), slice(None), slice(None))]
            for dim, size in frame.sizes.items()
        ]
        coords = dict(frame.coords)
        for dim, wanted in index.items():
            coords = {k: c.take(dim, wanted) if dim in c.dims else c for k, c in coords.items()}
        shape = [index[dim].size if dim in index else size for dim, size in frame.sizes.items()]
        out: Any = None
        for pieces in product(*axes):
            box, taken, places = ([piece[n] for piece in pieces] for n in range(3))
            read = partial(_values, self.variable, tuple(box))
            key = (self.variable, *(part.start for part in box))
            values = self.cache.get(key, together, read) if reused else read()
            for axis, part in enumerate(taken):
                values = values[(*[slice(None)] * axis, part)]
            if list(values.shape) == shape:
                return Field(values, frame.dims, coords)
            out = np.empty(shape, values.dtype) if out is None else out
            if not all(isinstance(part, slice) for part in places):
                places = [*np.ix_(*(np.arange(n)[p] for n, p in zip(shape, places, strict=True)))]
            out[tuple(places)] = values
        return Field(out, frame.dims, coords)


def _from_dataset(dataset: Any) -> Variables:
    lock = threading.Lock()  # lazy arrays may rest on libraries that are not thread-safe

    def fetch(array: Any, box: Box) -> Array:
        with lock:
            return np.asarray(array[box].values)

    if not hasattr(dataset, "data_vars"):
        dataset = dataset.to_dataset(name="" if dataset.name is None else dataset.name)
    source = Path(dataset.encoding.get("source", "the Dataset"))
    found = {}
    for name, array in dataset.variables.items():
        attrs = dict(array.attrs)
        if name in dataset.data_vars:
            attrs["coordinates"] = " ".join(map(str, dataset.coords))
        chunks = array.encoding.get("preferred_chunks", {})
        found[str(name)] = Variable(
            source, str(name), array.dims, array.shape, array.dtype, attrs, partial(fetch, array),
            tuple(chunks.get(dim, size) for dim, size in array.sizes.items()), bool(chunks),
        )  # fmt: skip
    return found


def _detached(variable: Variable) -> Variable:
    """The same variable, which opens its file for each read."""

    def fetch(box: Box) -> Array:
        with open_fields(variable.path) as variables:
            return np.array(variables[variable.name].read(box))

    return replace(variable, attrs=dict(variable.attrs), fetch=fetch)


def _named(variables: Variables, rename: Mapping[str, str], cache: _Cache) -> dict[str, Stored]:
    dims = {dim for variable in variables.values() for dim in variable.dims}
    present, names = {rename.get(name, name) for name in dims | variables.keys()}, dict(rename)
    for name in sorted(dims | variables.keys() - rename.keys(), key=lambda name: name not in dims):
        if name in _USUAL and _USUAL[name] not in present and name not in names:
            names[name] = _USUAL[name]
            present.add(names[name])
    time = START if LEAD in present and START not in present else VALID
    if time not in present:
        names.setdefault("time", time)
    attached = {name for v in variables.values() for name in v.text("coordinates").split()}
    attached |= {k for k in variables if names.get(k, k) in (START, LEAD, LATITUDE, LONGITUDE)}
    coords = {}
    for name in (dims | attached) & variables.keys():
        new, variable = names.get(name, name), variables[name]
        coords[new] = Field(_labels(variable, new), [names.get(d, d) for d in variable.dims])
    for dim in (START, LEAD, VALID, LEVEL, LATITUDE, LONGITUDE):
        if dim in coords and coords[dim].dims == (dim,):
            labels = np.sort(coords[dim].values)
            if (labels[1:] == labels[:-1]).any():
                raise ProbworksError(f"{variable.path} holds the same {dim} more than once.")
    return {
        names.get(name, name): Stored(
            v, Field(np.broadcast_to(0, v.shape), [names.get(d, d) for d in v.dims], coords), cache
        )
        for name, v in variables.items()
        if v.numeric and name not in dims | attached
    }


class Store:
    """A file, a pattern or list of files, a remote Zarr store, or an xarray object."""

    def __init__(
        self,
        source: Any,
        rename: Mapping[str, str] | None = None,
        prepare: Callable[[Any], Any] | None = None,
    ) -> None:
        stack, cache = ExitStack(), _Cache()
        weakref.finalize(self, stack.close)
        several = isinstance(source, list | tuple)
        is_path = several or isinstance(source, str | Path)
        self.name = str(source) if is_path else "the Dataset"
        self.variables: dict[str, list[Stored]] = {}
        self.paths = matching(source) if is_path and not several and "://" not in self.name else []
        if several:
            self.paths = [path for pattern in source for path in matching(pattern)]
            if not self.paths:
                raise ProbworksError("The list of files is empty.")
            more = len(self.paths) - 1
            self.name = str(self.paths[0]) + f" and {more} more" * bool(more)
        unknown = set(rename or ())
        for path in self.paths or [source]:
            with ExitStack() as brief:
                closing = len(self.paths) > _KEPT_OPEN and not prepare
                if not self.paths or prepare:
                    dataset = stack.enter_context(_with_xarray(path)) if is_path else source
                    found = _from_dataset(prepare(dataset) if prepare else dataset)
                else:
                    found = (brief if closing else stack).enter_context(open_fields(path))
                unknown -= {name for key, v in found.items() for name in (key, *v.dims)}
                for name, stored in _named(found, rename or {}, cache).items():
                    if closing:
                        stored = replace(stored, variable=_detached(stored.variable))
                    self.variables.setdefault(name, []).append(stored)
        if unknown:
            raise ProbworksError(f"{self.name} has no {min(unknown)!r} to rename.")


def matching(pattern: str | Path) -> list[Path]:
    path = Path(pattern)
    found = [path] if path.exists() else sorted(map(Path, glob.glob(str(path))))  # noqa: PTH207
    if not found:
        raise ProbworksError(f"Cannot read {pattern}: there is no such file.")
    return found


def _with_xarray(path: Any) -> Any:
    import xarray as xr

    engine = "zarr" if "://" in str(path) or Path(path).is_dir() else None
    try:
        return xr.open_dataset(path, engine=engine, decode_timedelta=True)
    except (OSError, ValueError, ImportError) as error:
        raise ProbworksError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None


def fixed_fields(source: Any) -> dict[str, Field]:
    """Read a file or an xarray object whole. A DataArray is filed under the empty name."""
    if hasattr(source, "dims") and not hasattr(source, "data_vars"):
        source = source.rename("")
    elif not isinstance(source, str | Path) and not hasattr(source, "data_vars"):
        raise ProbworksError(f"expected a file or an xarray object, not {source!r:.60}")
    store = Store(source)
    fields = {name: stored[0].read({}) for name, stored in store.variables.items()}
    return {name: field.like(field.values.copy()) for name, field in fields.items()}


def fixed_field(source: Any, name: str) -> Field:
    """A DataArray, or the variable `name` of a file or Dataset, without dimensions of length 1."""
    if source is None:
        raise ProbworksError(f"it needs a {name}; name a file that holds one as `static`")
    fields = fixed_fields(source)
    if (field := fields.get(name, fields.get(""))) is None:
        raise ProbworksError(f"no variable {name!r} among {', '.join(fields)}")
    for dim in (
        d for d, size in field.sizes.items() if size == 1 and d not in (LATITUDE, LONGITUDE)
    ):
        field = field.take(dim, 0)
    return field
