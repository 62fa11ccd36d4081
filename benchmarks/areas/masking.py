"""Masked-token evaluation, against the floor: reading the same input and writing the same output.

AtmoRep's evaluator needs a GPU and its own network, so it is no peer. The target of 0.5 means at
most twice the floor's time.
"""

import json
import shutil
import sys

import netCDF4
import numpy as np
import xarray as xr

from ..harness import PROBWORKS, Case, Setting

# No masks, model, coordinates, metadata or scores: only the libraries' reads and writes.
FLOOR = """
import os, sys, zipfile
import netCDF4, numcodecs, numpy as np
path, hidden, height, width = sys.argv[1], *map(int, sys.argv[2:])
if path.endswith(".zarr"):
    import zarr
    data = zarr.open_array(path + "/temperature", mode="r")[:]
else:
    with netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        data = file["temperature"][:]
os.makedirs("floor")
target = data[-hidden:].copy()
pred = np.broadcast_to(data[-hidden - 1], target.shape)
data[-hidden:] = np.nan
codec, (rows, columns) = numcodecs.Blosc("lz4", 5), data.shape[2:]
for name, array in ("source", data), ("target", target), ("pred", pred):
    with zipfile.ZipFile(f"floor/{name}.zarr", "w") as store:
        for row in range(0, rows, height):
            for column in range(0, columns, width):
                top, west = min(row, rows - height), min(column, columns - width)
                tile = array[..., top : top + height, west : west + width].swapaxes(0, 1)
                store.writestr(f"{row}.{column}", codec.encode(np.ascontiguousarray(tile)))
for name, array in ("truth", target), ("forecast", pred):
    with netCDF4.Dataset(f"floor/{name}.nc", "w") as file:
        file.set_fill_off()
        dims = [file.createDimension(f"d{n}", size) for n, size in enumerate(array.shape)]
        file.createVariable("temperature", "f4", dims)[:] = array
"""

API = """
import json, sys
from probworks.science.masking.api import evaluate
evaluate(**json.load(open(sys.argv[1])))
"""


def _weather(rng, steps, levels, rows):
    lat, lon = np.linspace(90, -90, rows), np.linspace(0, 360, 2 * rows - 2, endpoint=False)
    values = rng.standard_normal((steps, len(levels), rows, len(lon)), np.float32)
    values *= 0.05
    for step, planes in enumerate(values):
        planes += 250 + np.cos(np.radians(lat))[:, None] * (40 + np.sin(lon / 9 + step / 7))
    time = np.datetime64("2021-02-10T12") + np.arange(1 - steps, 1).astype("timedelta64[h]")
    coords = {"time": time, "level": levels, "latitude": lat, "longitude": lon}
    return xr.DataArray(values, coords, name="temperature")


def cases(setting: Setting):
    rng, folder = np.random.default_rng(setting.seed), setting.folder
    count = max(1, round(rng.integers(3, 6) * setting.scale)) if setting.large else 1
    levels, hidden = list(range(138 - count, 138)), int(rng.integers(1, 3))
    weather = _weather(rng, 36, levels, 721)
    weather.to_netcdf(folder / "data.nc")
    chunks = {"temperature": {"chunks": (int(rng.integers(1, 9)), 1, 721, 1440)}}
    weather.to_zarr(folder / "data.zarr", encoding=chunks, zarr_format=2, consolidated=False)
    del weather

    def clear():
        for name in ("results", "floor"):
            # Each side leaves its last output for the comparison.
            if (folder / name).exists():
                shutil.rmtree(folder / f"last-{name}", ignore_errors=True)
                (folder / name).rename(folder / f"last-{name}")

    def agree(_):
        clear()
        for name in ("truth.nc", "forecast.nc"):
            with netCDF4.Dataset(folder / "last-floor" / name) as floor:
                theirs = floor["temperature"][:]
            ours = xr.load_dataarray(folder / "last-results" / "idbench" / name).values
            np.testing.assert_array_equal(ours.reshape(theirs.shape), theirs)

    for label, data in ("NetCDF", "data.nc"), ("Zarr", "data.zarr"):
        config = {
            "model": "persistence",
            "data": data,
            "mode": "global_forecast",
            "fields": [["temperature", [1], levels, [12, 6, 12], [3, 9, 9], [0.5]]],
            "options": {"dates": [[2021, 2, 10, 12]], "forecast_num_tokens": hidden},
            "id": "bench",
        }
        (folder / f"{label}.json").write_text(json.dumps(config))
        floor = {
            "read and write": [sys.executable, "-c", FLOOR, data, f"{3 * hidden}", "54", "108"]
        }
        ours = {"evaluate run": [*PROBWORKS, "evaluate", "run", f"{label}.json"]}
        if label == "NetCDF":
            ours["evaluate()"] = [sys.executable, "-c", API, f"{label}.json"]
        for name, command in ours.items():
            yield Case(f"{name}, 0.25 degrees, {label}", command, floor, agree, 0.5, clear)
    yield Case(
        "evaluate score, 0.25 degrees",
        [*PROBWORKS, "evaluate", "score", "last-results", "--no-files"],
    )
