"""Data whose values spell out where they lie, and stores read by the zarr package."""

import numpy as np
import xarray as xr
import zarr

START = np.datetime64("2021-02-09T00")
LAT, LON = np.linspace(90, -90, 25), np.arange(48) * 7.5
DATE = [2021, 2, 10, 12]


def field(name="temperature", levels=(123, 137), tokens=(4, 3, 6), size=(3, 3, 3), rate=0.5):
    return [name, [1, 1024, [], 0], list(levels), list(tokens), list(size), [rate, 0.9, 0.2, 0.05]]


def spelled(time, level, lat, lon):
    """A whole number for each place, exact in float32, which rises by 5000 an hour."""
    hours = (time - START) / np.timedelta64(1, "h")
    return 5000 * hours + 2500 * (level == 137) + 50 * (90 - lat) / 7.5 + lon % 360 / 7.5


def weather(hours=60):
    time = START + np.arange(hours).astype("m8[h]")
    coords = {"time": time.astype("M8[ns]"), "level": [123, 137], "lat": LAT, "lon": LON}
    data = xr.Dataset(coords=coords)
    values = spelled(data.time, data.level, data.lat, data.lon).astype("f4")
    return data.assign(temperature=values.assign_attrs(units="K"))


def noise(seed=0):
    data = weather()
    values = np.random.default_rng(seed).standard_normal(data.temperature.shape, np.float32)
    return data.copy(data={"temperature": values})


def store_file(scores, name):
    return f"{scores.folder}/results_id{scores.id}_epoch00000_{name}.zarr"


def stored(scores, name, group):
    """Give the arrays of one group."""
    with zarr.storage.ZipStore(store_file(scores, name), mode="r") as store:
        return {key: array[...] for key, array in zarr.open_group(store, mode="r")[group].arrays()}


class Spy:
    """Keeps what it is shown, and predicts 0."""

    def __init__(self):
        self.batches = []

    def predict(self, batch):
        self.batches.append(batch)
        return {name: np.zeros_like(batch.fields[name].source) for name in batch.predicted}

    def each(self, attribute):
        return np.concatenate([getattr(batch, attribute) for batch in self.batches])

    def cubes(self, attribute, name="temperature"):
        return np.concatenate([getattr(batch.fields[name], attribute) for batch in self.batches])
