"""A small learned model: kriging, with a space-time covariance estimated from training data."""

from functools import lru_cache
from pathlib import Path

import netCDF4
import numpy as np

from probworks.science.masking.api import Batch, Prediction


class Kriging:
    """Predicts the hidden points of a field as a Gaussian process, given the visible ones."""

    def __init__(self, training="train.nc", field="h", members=8):
        with netCDF4.Dataset(Path(__file__).parent / training) as file:
            levels = file["level"][:].tolist()
            values = np.asarray(file[field][:, :, ::-1], float)  # cubes run from north to south
        self.field, self.members = field, members
        self.mean, self.covariance = {}, {}
        for level, series in zip(levels, values.swapaxes(0, 1), strict=True):
            self.mean[level] = series.mean()
            # The demo model is periodic in space; time is padded so that it does not wrap.
            shape, axes = (2 * len(series), *series.shape[1:]), (0, 1, 2)
            power = abs(np.fft.rfftn(series - series.mean(), shape, axes)) ** 2
            self.covariance[level] = np.fft.irfftn(power, shape, axes) / series.size
        self.solve = lru_cache(maxsize=8)(self._solve)

    def _solve(self, level, shape, mask):
        """Give the weights of the visible points, and a root of the covariance that is left."""
        hidden, points = np.frombuffer(mask, bool), np.indices(shape).reshape(3, -1)
        joint = self.covariance[level][tuple(points[:, :, None] - points[:, None, :])]
        joint += 1e-6 * joint[0, 0] * np.eye(len(joint))
        across = joint[~hidden][:, hidden]
        weights = np.linalg.solve(joint[~hidden][:, ~hidden], across).T
        return weights, np.linalg.cholesky(joint[hidden][:, hidden] - weights @ across)

    def predict(self, batch: Batch) -> Prediction:
        cubes = batch.fields[self.field]
        values = cubes.source
        ensemble = np.repeat(values[:, None], self.members, axis=1)
        for sample, index in np.ndindex(values.shape[:2]):
            level, cube = cubes.levels[index], values[sample, index]
            hidden, mean = np.isnan(cube), self.mean[level]
            weights, root = self.solve(level, cube.shape, hidden.tobytes())
            cube[hidden] = mean + weights @ (cube[~hidden] - mean)
            noise = batch.rng.standard_normal((self.members, len(root))) @ root.T
            ensemble[sample, :, index][:, hidden] = cube[hidden] + noise
        # One layer with one head: what each hidden point of the last cube drew on.
        return Prediction({self.field: values}, {self.field: ensemble}, {self.field: [[weights]]})
