"""The data that cubes are cut from: files that between them hold the fields, on one grid."""

import glob
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..errors import ProbworksError
from ..fields.reader import open_fields
from ..fields.variable import Variables
from ..settings import unknown_name
from .options import TokenField
from .pieces import Indices, Piece, Values, as_variables, era5_layout, era5_pieces, find_piece

if TYPE_CHECKING:
    import xarray as xr

Data: TypeAlias = "xr.Dataset | Sequence[Path]"


class Archive:
    """Rows run from north to south; columns run eastwards, from 0 degrees if around the globe."""

    def __init__(self, name: str, pieces: Mapping[str, Sequence[Piece]]) -> None:
        self.name, self.pieces = name, pieces
        first = next(iter(pieces.values()))[0]
        self.units = {field: self._check(field, first) for field in pieces}
        self.times: NDArray[np.datetime64] = reduce(np.intersect1d, self._times())
        if len(self.times) < 2:
            raise ValueError("the fields share fewer than two times")
        gaps, counts = np.unique(np.diff(self.times), return_counts=True)
        self.step: np.timedelta64 = gaps[counts.argmax()]

        self._rows = np.argsort(-first.lat)
        east = np.unwrap(first.lon, period=360)
        columns = np.argsort(east)[: len(east) - int(abs(np.ptp(east) - 360) < 1e-4)]
        spacing, sweep = np.diff(east[columns]), np.ptp(east[columns])
        in_order = all((abs(np.diff(order)) == 1).all() for order in (self._rows, columns))
        if not (in_order and abs(first.lat).max() <= 90.001 and sweep < 360):
            raise ValueError("latitude and longitude must be in degrees and in order")
        self.wraps = bool(spacing.size and 360 - sweep < 1.5 * spacing.max())
        self._columns = np.roll(columns, -(east[columns] % 360).argmin() if self.wraps else 0)
        self.lat, self.lon = first.lat[self._rows], first.lon[self._columns] % 360
        self.stored_shape = len(first.lat), len(first.lon)

    def _check(self, field: str, first: Piece) -> str:
        """Require one grid throughout, and give the field's one unit."""
        for piece in self.pieces[field]:
            for mine, theirs in (piece.lat, first.lat), (piece.lon, first.lon):
                if mine.shape != theirs.shape or not np.allclose(mine, theirs, rtol=0, atol=1e-4):
                    raise ValueError(f"{field!r} is not on the grid of the first field and file")
        units = {piece.variable.text("units") for piece in self.pieces[field]}
        if len(units) > 1:
            raise ValueError(f"the files give {field!r} in different units: {sorted(units)}")
        return units.pop()

    def _times(self) -> Iterator[NDArray[np.datetime64]]:
        for field, pieces in self.pieces.items():
            if stated := [piece.times for piece in pieces if piece.times is not None]:
                times, counts = np.unique(np.concatenate(stated), return_counts=True)
                if (counts > 1).any():
                    raise ValueError(f"{field!r} is given twice at {times[counts.argmax()]}")
                yield times[~np.isnat(times)]

    @property
    def span(self) -> str:
        return f"{self.times[0]} to {self.times[-1]}"

    def stored_rows(self, rows: Indices) -> tuple[slice, int]:
        """Give the stored rows behind neighbouring ones, and -1 if they run the other way."""
        return _stretch(self._rows[rows])

    def stored_columns(self, columns: Indices) -> list[tuple[slice, int]]:
        """Likewise for columns: one stretch, or two across the seam."""
        stored = self._columns[columns]
        return list(map(_stretch, np.split(stored, np.flatnonzero(abs(np.diff(stored)) > 1) + 1)))

    def read(
        self,
        field: str,
        steps: Indices,
        *,
        levels: slice = slice(None),
        rows: slice = slice(None),
        columns: slice = slice(None),
    ) -> Values:
        """Read (level, time, latitude, longitude), with rows and columns as they are stored."""
        wanted, parts, found = self.times[steps], [], []
        for piece in self.pieces[field]:
            if piece.times is None:
                return piece.read(levels, steps[:1], rows, columns).repeat(len(steps), axis=1)
            if (stored := np.flatnonzero(np.isin(piece.times, wanted))).size:
                parts.append(piece.read(levels, stored, rows, columns))
                found.append(piece.times[stored])
        if len(parts) == 1 and (found[0] == wanted).all():
            return parts[0]
        return np.concatenate(parts, axis=1)[:, np.concatenate(found).argsort()]


def _stretch(indices: Indices) -> tuple[slice, int]:
    return slice(indices.min(), indices.max() + 1), 1 if indices[0] <= indices[-1] else -1


def _pieces(files: Mapping[Path, Variables], field: TokenField) -> list[Piece]:
    pieces: list[Piece] = []
    names: set[str] = set()
    for path, variables in files.items():
        if about := era5_layout(path, variables):
            pieces += era5_pieces(variables, about, field)
            names |= set(about.get("fields_sfc" if field.levels == (0,) else "fields", ()))
        else:
            pieces += [find_piece(variables, field)] if field.name in variables else []
            names |= set(variables)
    if not pieces:
        raise ValueError(unknown_name("variable", field.name, names))
    return pieces


def _matches(pattern: Path) -> list[Path]:
    matches = [pattern] if pattern.exists() else glob.glob(str(pattern))  # noqa: PTH207
    if not matches:
        raise ProbworksError(f"There is no data at {pattern}.")
    return sorted(map(Path, matches))


@contextmanager
def open_archive(data: Data, fields: Sequence[TokenField]) -> Iterator[Archive]:
    """Open a dataset, or files and patterns of NetCDF, Zarr or AtmoRep's ERA5 store."""
    with ExitStack() as stack:
        if isinstance(data, Sequence):
            name, paths = ", ".join(map(str, data)), [p for each in data for p in _matches(each)]
            files = {path: stack.enter_context(open_fields(path)) for path in paths}
        else:
            name, files = "the dataset", {Path(): as_variables(data)}
        try:
            archive = Archive(name, {field.name: _pieces(files, field) for field in fields})
        except (ValueError, KeyError, OverflowError) as error:
            raise ProbworksError(f"Cannot use {name}: {error}.") from None
        yield archive
