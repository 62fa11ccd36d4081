"""Made-up forecasts, truths and station reports for timing verification."""

import numpy as np
import pandas as pd
import xarray as xr
from numcodecs import Blosc

STEP = np.timedelta64(12, "h").astype("m8[ns]")
FIRST = np.datetime64("2020-01-01", "ns")


class Weather:
    """Writes NAME-forecast.zarr, NAME-truth.zarr and NAME-climatology.zarr."""

    def __init__(self, folder, rng, rows=121):
        self.folder, self.rng = folder, rng
        self.grid = {
            "latitude": np.linspace(-90, 90, rows),
            "longitude": np.linspace(0, 360, 2 * rows - 2, endpoint=False),
        }

    def _noise(self, coords, variable):
        coords = coords | self.grid
        values = self.rng.random([len(labels) for labels in coords.values()], np.float32)
        if "precipitation" in variable:
            values = np.maximum(values - np.float32(0.4), 0) * np.float32(0.02)
        else:
            values *= 8
            values += 250 + 40 * np.cos(np.radians(self.grid["latitude"]), dtype="f4")[:, None]
        if variable == "temperature":  # below the ground
            values[..., 70:80, 50:70] = np.nan
        return xr.DataArray(values, coords)

    def write(self, name, arrays, **chunks):
        dataset = xr.Dataset(arrays)
        sizes = {"time": 1, "prediction_timedelta": 1, "hour": 1, "dayofyear": 1} | chunks
        encoding = {
            key: {
                "chunks": [sizes.get(dim, size) for dim, size in array.sizes.items()],
                "compressors": [Blosc("lz4", 5)],
            }
            for key, array in dataset.items()
        }
        dataset.to_zarr(self.folder / f"{name}.zarr", encoding=encoding, zarr_format=2)

    def make(self, name, variables, starts, leads, extra=None, truth=None, normal=None, **chunks):
        """`extra` are the forecast's further dimensions; `truth` and `normal` the others'."""
        extra, truth = extra or {}, truth or {}
        times = {
            "time": FIRST + STEP * np.arange(starts),
            "prediction_timedelta": STEP * np.arange(1, leads + 1),
        }
        valid = {"time": FIRST + STEP * np.arange(starts + leads)}
        days = {"hour": [0, 12], "dayofyear": np.arange(1, (starts + leads) // 2 + 2)}
        self.write(
            f"{name}-forecast", {v: self._noise(times | extra, v) for v in variables}, **chunks
        )
        self.write(f"{name}-truth", {v: self._noise(valid | truth, v) for v in variables})
        arrays = {v: self._noise(days | truth | (normal or {}), v) for v in variables}
        for variable, array in list(arrays.items()):
            if "precipitation" in variable:
                arrays[f"{variable}_seeps_threshold"] = 0.004 + array / 4
                arrays[f"{variable}_seeps_dry_fraction"] = 0.3 + array * 40
            if normal:
                array.values.sort(array.get_axis_num("quantile"))
        self.write(f"{name}-climatology", arrays)
        sides = ("forecast", "truth", "climatology")
        return {side: f"{name}-{side}.zarr" for side in sides}

    def reports(self, name, variable, times, stations):
        """Reports every 12 hours in January, in one monthly partition."""
        rng, size = self.rng, times * stations
        table = pd.DataFrame(
            {
                "time": np.repeat(FIRST + STEP * np.arange(times), stations),
                "stationName": np.tile([f"S{n:05}" for n in range(stations)], times),
                "latitude": np.tile(rng.uniform(-80, 80, stations), times),
                "longitude": np.tile(rng.uniform(0, 360, stations), times),
                variable: np.where(rng.random(size) < 0.05, np.nan, rng.normal(280, 9, size)),
            }
        )
        folder = self.folder / name / "year=2020" / "month=1"
        folder.mkdir(parents=True)
        table.to_parquet(folder / "2020-01.parquet")
