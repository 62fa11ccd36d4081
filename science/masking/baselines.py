"""Models that have learned nothing, for others to beat."""

from collections.abc import Callable

import numpy as np

from .capability import Batch, Cubes
from .pieces import Values


def persistence(batch: Batch) -> dict[str, Values]:
    """Repeat the last visible value at each point or, where there is none, the next."""
    return _fill(batch, _repeat)


def interpolation(batch: Batch) -> dict[str, Values]:
    """Join the visible values at each point linearly in time. In a forecast it is persistence."""
    return _fill(batch, _join)


def _fill(batch: Batch, in_time: Callable[[Cubes], Values]) -> dict[str, Values]:
    filled = {name: in_time(batch.fields[name]) for name in batch.predicted}
    for values in filled.values():
        _fill_from_neighbours(values)
    return filled


def _carry(values: Values, backwards: bool = False) -> Values:
    """Carry values along the time axis into the gaps that follow them, in place."""
    steps = np.moveaxis(values, 2, 0)[:: -1 if backwards else 1]
    for step in np.flatnonzero(np.isnan(steps.max(axis=(1, 2, 3, 4))[1:])):
        np.copyto(steps[step + 1], steps[step], where=np.isnan(steps[step + 1]))
    return values


def _repeat(cubes: Cubes) -> Values:
    values = _carry(cubes.source)
    return _carry(values, backwards=True) if np.isnan(values[:, :, 0]).any() else values


def _join(cubes: Cubes) -> Values:
    values = cubes.source
    steps = np.arange(values.shape[2], dtype=np.float32)[:, None, None]
    seen = np.where(np.isnan(values), np.float32("nan"), steps)
    before, start = _carry(values.copy()), _carry(seen.copy())
    after, end = _carry(values, backwards=True), _carry(seen, backwards=True)
    joined = before + (after - before) * (steps - start) / np.maximum(end - start, 1)
    return np.where(np.isnan(joined), np.fmax(before, after), joined)


def _fill_from_neighbours(values: Values) -> None:
    """Give a point that is hidden at all times the values of the nearest one that is not."""
    blank = np.isnan(values[:, :, 0])
    for sample, level in np.argwhere(blank.any(axis=(2, 3))):
        from scipy.ndimage import distance_transform_edt

        rows, columns = distance_transform_edt(
            blank[sample, level], return_distances=False, return_indices=True
        )
        values[sample, level] = values[sample, level][:, rows, columns]
