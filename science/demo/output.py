"""The bundled model's NetCDF files and its timer report."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import netCDF4
import numpy as np

from ..files import replacing
from .model import COLUMNS, PROGNOSTIC, ROWS, Field

_ABOUT = {
    "h": ("layer depth", "m"),
    "u": ("eastward wind", "m s-1"),
    "v": ("northward wind", "m s-1"),
    "gust": ("unresolved gusts", "1"),
    "q": ("specific humidity", "kg kg-1"),
    "rain": ("rain since the last output", "m"),
    "snow": ("snow since the last output", "m"),
}


def write_fields(path: Path, fields: Mapping[str, Field], seconds: Sequence[float]) -> None:
    """Write fields shaped `[time, lat, lon]` or `[time, level, lat, lon]`, in their own type."""
    axes = {
        "time": (np.array(seconds, float), "seconds since 2000-01-01 00:00:00"),
        "level": (np.array([1, 2], np.int32), "1"),
        "lat": (33.5 + np.arange(ROWS), "degrees_north"),
        "lon": (1.4 * np.arange(COLUMNS), "degrees_east"),
    }
    with (
        replacing(path) as scratch,
        netCDF4.Dataset(scratch, "w", format="NETCDF3_CLASSIC") as file,
    ):
        file.setncatts({"title": "probworks demo model", "Conventions": "CF-1.8"})
        for name, (values, units) in axes.items():
            file.createDimension(name, len(values))
            file.createVariable(name, values.dtype, (name,)).units = units
            file[name][:] = values
        for name, field in fields.items():
            dimensions = [axis for axis in axes if axis != "level" or field.ndim == 4]
            variable = file.createVariable(name, field.dtype, dimensions)
            variable.long_name, variable.units = _ABOUT[name]
            variable[:] = field


def write_state(path: Path, state: Field) -> None:
    write_fields(path, dict(zip(PROGNOSTIC, state[:, None], strict=True)), [0.0])


def read_state(path: Path) -> Field:
    with netCDF4.Dataset(path) as file:
        return np.array([file[name][-1] for name in PROGNOSTIC])


class Timers:
    """Nested stopwatches, reported in the layout of ICON's timer table."""

    def __init__(self) -> None:
        self._open: tuple[str, ...] = ()
        self._laps: dict[tuple[str, ...], list[float]] = {}

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        self._open += (name,)
        laps, start = self._laps.setdefault(self._open, []), time.perf_counter()
        yield
        laps.append(time.perf_counter() - start)
        self._open = self._open[:-1]

    def report(self) -> str:
        headings = ("# calls", "t_min", "t_avg", "t_max", "total min (s)", "total max (s)")
        header = f" {'name':24}" + "".join(f"{heading:>16}" for heading in headings)
        rule = " " + "-" * (len(header) - 1)
        lines = [" Timer report", rule, header, rule]
        for path, laps in self._laps.items():
            name = ("L " * (len(path) > 1)).rjust(3 * (len(path) - 1)) + path[-1]
            each = [f"{lap:.5f}s" for lap in (min(laps), sum(laps) / len(laps), max(laps))]
            cells = [str(len(laps)), *each, *[f"{sum(laps):.5f}"] * 2]
            lines.append(f" {name:24}" + "".join(f"{cell:>16}" for cell in cells))
        return "\n".join([*lines, rule])
