"""One field as one file stores it: which axis is which, its coordinates, and reading from it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cftime
import numpy as np
from numpy.typing import NDArray

from ..fields.dimensions import LATITUDE, LONGITUDE
from ..fields.variable import Variable, Variables
from ..verification.times import seconds_in
from .options import TokenField

if TYPE_CHECKING:
    import xarray as xr

Indices = NDArray[np.intp]
Values = NDArray[np.float32]

AXES = ("level", "time", "latitude", "longitude")


def _spans(indices: Indices, chunk: int) -> list[tuple[slice, Indices | slice]]:
    """Cover indices, in their order, with slices to read and what to take from each."""
    gaps = np.diff(indices)
    joined = (gaps == 1) | ((gaps > 0) & (np.diff(indices // chunk) == 0))
    return [
        (slice(run[0], run[-1] + 1), slice(None) if np.ptp(run) < len(run) else run - run[0])
        for run in np.split(indices, np.flatnonzero(~joined) + 1)
    ]


@dataclass(frozen=True)
class Piece:
    variable: Variable
    roles: tuple[str | int, ...]
    """For each dimension: which of `AXES` it is, or the one position to take."""
    levels: Indices
    times: NDArray[np.datetime64] | None
    lat: NDArray[np.float64]
    lon: NDArray[np.float64]

    def chunk(self, axis: str) -> int:
        """How much of an axis has to be unpacked at once."""
        packed = self.variable.compressed and axis in self.roles
        return self.variable.chunks[self.roles.index(axis)] if packed else 1

    def read(self, levels: slice, steps: Indices, rows: slice, columns: slice) -> Values:
        """Read (level, time, latitude, longitude), with NaN where missing. It may be read-only."""
        wanted = self.levels[levels]
        spans = _spans(wanted, self.chunk("level")), _spans(steps, self.chunk("time"))
        parts = [
            self._box(up, during, rows, columns)[taken][:, moments]
            for (up, taken), (during, moments) in product(*spans)
        ]
        blocks = [
            [[[part]] for part in parts[at:][: len(spans[1])]]
            for at in range(0, len(parts), len(spans[1]))
        ]
        return parts[0] if len(parts) == 1 else np.block(blocks)

    def _box(self, *slices: slice) -> Values:
        box = (
            slice(role, role + 1) if isinstance(role, int) else slices[AXES.index(role)]
            for role in self.roles
        )
        stored, coding = self.variable.read(tuple(box)), self.variable.coding
        coding = replace(coding, markers=tuple(m for m in coding.markers if not np.isnan(m)))
        missing = coding.missing(stored)
        values = coding.decode(stored) if coding.packed or np.any(missing) else stored
        order = [self.roles.index(axis) for axis in AXES if axis in self.roles]
        shape = [values.shape[self.roles.index(axis)] if axis in self.roles else 1 for axis in AXES]
        ordered = np.moveaxis(values, order, range(len(order))).reshape(shape)
        return ordered.astype(np.float32, copy=False)


def _dates(time: Variable) -> NDArray[np.datetime64]:
    """Read a time coordinate, to the nearest second."""
    if time.dtype.kind == "M":
        return np.array(time.read().astype("datetime64[ms]") + 500, "datetime64[s]")
    unit, _, origin = time.text("units").partition(" since ")
    if (
        not time.numeric
        or not (length := seconds_in(unit))
        or np.isnan(counts := time.decoded()).any()
    ):
        raise ValueError(f"{time.name!r} needs numbers with units like 'hours since 2021-01-01'")
    seconds, calendar = np.round(counts * length).astype(np.int64), time.text("calendar").lower()
    regular = calendar in ("", "standard", "gregorian", "proleptic_gregorian")
    stated = seconds[:1] if regular else seconds
    dates = cftime.num2date(stated, f"seconds since {origin}", calendar or "standard")
    times = np.array([date.isoformat() for date in dates], "datetime64[s]")
    return times + (seconds - seconds[:1]) if regular else times


def _role(coordinate: Variable | None) -> str:
    if coordinate is None or len(coordinate.shape) != 1:
        return "level"
    units, name = coordinate.text("units").lower(), coordinate.name
    if coordinate.dtype.kind == "M" or " since " in units or name == "time":
        return "time"
    if LATITUDE.fullmatch(name) or units.endswith("north"):
        return "latitude"
    return "longitude" if LONGITUDE.fullmatch(name) or units.endswith("east") else "level"


def _level_indices(field: TokenField, known: Sequence[float]) -> Indices:
    for absent in [level for level in field.levels if level not in known][:1]:
        listed = ", ".join(f"{level:g}" for level in known)
        raise ValueError(f"{field.name!r} has no level {absent}; it has {listed:.200}")
    return np.array([known.index(level) for level in field.levels])


def find_piece(variables: Variables, field: TokenField) -> Piece:
    """Tell the axes of a variable by its coordinates. Raises ValueError if they will not do."""
    variable = variables[field.name]
    roles: list[str | int] = [_role(variables.get(dim)) for dim in variable.dims]
    deep = [n for n, size in enumerate(variable.shape) if roles[n] == "level" and size > 1]
    keep = (
        deep or [n for n, role in enumerate(roles) if role == "level" and field.levels != (0,)][-1:]
    )
    roles = [0 if role == "level" and n not in keep else role for n, role in enumerate(roles)]
    needed = AXES[1:] if field.rate else AXES[2:]
    if any(not (axis in needed) <= roles.count(axis) <= 1 for axis in AXES):
        raise ValueError(
            f"{field.name!r} has the dimensions {', '.join(variable.dims)}; it needs time, "
            "latitude and longitude with coordinates, and at most one more for levels"
        )
    axes = {role: variables.get(dim) for role, dim in zip(roles, variable.dims, strict=True)}
    time, level = axes.get("time"), axes.get("level")
    known = level.decoded().tolist() if level else range(variable.shape[keep[0]] if keep else 1)
    lat, lon = (variables[variable.dims[roles.index(axis)]].decoded() for axis in AXES[2:])
    return Piece(
        variable,
        tuple(roles),
        _level_indices(field, known),
        _dates(time) if time else None,
        lat,
        lon,
    )


def era5_layout(path: Path, variables: Variables) -> Mapping[str, Any] | None:
    """Give the attributes of a store in AtmoRep's layout, or None for any other."""
    if not {"data", "lats", "lons", "time"} <= set(variables) or not (path / ".zattrs").is_file():
        return None
    attributes: dict[str, Any] = json.loads((path / ".zattrs").read_bytes())
    return attributes if "fields" in attributes else None


def era5_pieces(
    variables: Variables, about: Mapping[str, Any], field: TokenField
) -> Iterator[Piece]:
    """Find a field in data[time, field, level, lat, lon] or data_sfc[time, field, lat, lon]."""
    surface = field.levels == (0,)
    names = about.get("fields_sfc" if surface else "fields", [])
    if field.name in names:
        roles = ("time", names.index(field.name), *(() if surface else ["level"]), *AXES[2:])
        yield Piece(
            variables["data_sfc" if surface else "data"],
            roles,
            _level_indices(field, [0] if surface else about["levels"]),
            _dates(variables["time"]),
            90 - variables["lats"].decoded(),  # stored as degrees from the north pole
            variables["lons"].decoded(),
        )


def as_variables(dataset: "xr.Dataset") -> Variables:
    """Present a dataset, which may be lazy, as a file's variables."""

    def present(name: str, array: "xr.Variable") -> Variable:
        dims, preferred = tuple(map(str, array.dims)), array.encoding.get("preferred_chunks", {})
        chunks = tuple(preferred.get(dim, 1) for dim in dims)
        layout = dims, array.shape, array.dtype, array.attrs
        return Variable(Path(name), name, *layout, lambda box: array[box].values, chunks, True)

    return {str(name): present(str(name), array) for name, array in dataset.variables.items()}
