"""Stitched forecasts as NetCDF files, in the layout that `verify` and WeatherBench-X read."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from ..files import replacing
from .scores import RULES, OverlapRule
from .stitching import Band, Mosaic

FILES = {"target": "truth.nc", "pred": "forecast.nc", "ens": "ensemble.nc"}

_EPOCH = {"units": "seconds since 1970-01-01", "calendar": "proleptic_gregorian"}


def _axis(file: netCDF4.Dataset, name: str, values: Any, **attributes: str) -> str:
    if name not in file.dimensions:
        values = np.asarray(values)
        file.createDimension(name, len(values))
        variable = file.createVariable(name, values.dtype, (name,))
        variable.setncatts(attributes)
        variable[:] = values
    return name


@contextmanager
def stitched_files(
    mosaic: Mosaic, folder: Path, rule: OverlapRule
) -> Iterator[Callable[[str, int, Band], None]]:
    """Yield the function that writes a band of a field and date. The files appear at the end."""
    results, valid = mosaic.results, mosaic.times.astype("datetime64[s]").astype(np.int64)
    leads, times = np.round(np.multiply(mosaic.leads, 3600)).astype(np.int64), np.unique(valid)
    files: dict[str, netCDF4.Dataset] = {}

    def create(store: str) -> netCDF4.Dataset:
        scratch = stack.enter_context(replacing(folder / FILES[store]))
        file = stack.enter_context(netCDF4.Dataset(scratch, "w"))
        file.set_fill_off()
        file.setncatts({"evaluation_id": results.run, "overlap_rule": RULES[rule]})
        _axis(file, "time", times if store == "target" else valid[:, 0] - leads[0], **_EPOCH)
        if store != "target":
            _axis(file, "prediction_timedelta", leads, units="seconds", dtype="timedelta64[s]")
        _axis(file, "latitude", mosaic.lat, units="degrees_north")
        _axis(file, "longitude", mosaic.lon, units="degrees_east")
        return file

    def define(store: str, field: str, band: Band) -> None:
        file, levels = files[store], results.levels(field)
        dims = ["time"] if store == "target" else ["time", "prediction_timedelta"]
        if store == "ens":
            members = np.arange(band.values[store].shape[2])
            dims.append(_axis(file, _name(file, "number", members, field), members))
        if levels != [0]:
            dims.append(_axis(file, _name(file, "level", levels, field), levels))
        variable = file.createVariable(field, "f4", (*dims, "latitude", "longitude"))
        variable.set_auto_maskandscale(False)
        if units := results.own.units.get(field):
            variable.units = units

    def write(field: str, date: int, band: Band) -> None:
        for store, values in band.values.items():
            if store not in files:
                files[store] = create(store)
            if field not in files[store].variables:
                define(store, field, band)
            when = np.searchsorted(times, valid[date]) if store == "target" else date
            values = values[:, 0] if results.levels(field) == [0] else values.swapaxes(1, -3)
            files[store][field][when, ..., band.rows, :] = values

    with ExitStack() as stack:
        yield write


def _name(file: netCDF4.Dataset, axis: str, values: Any, field: str) -> str:
    """A field whose levels or members differ from the first one's gets an axis of its own."""
    shared = axis not in file.variables or np.array_equal(file[axis][:], values)
    return axis if shared else f"{axis}_{field}"
