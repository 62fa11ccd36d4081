"""Weights of the points in a mean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ProbworksError
from .field import LATITUDE, LONGITUDE, Array, Field, from_xarray

if TYPE_CHECKING:
    import xarray as xr

OCCASION = "occasion"
"""A coordinate of station reports: equal for those that verify the same start and lead."""


@dataclass(frozen=True)
class Factor:
    """Weights, or membership of bins along a new dimension, made from a field's coordinates."""

    function: Callable[[Field], Field]
    reads: tuple[str, ...] | None = None
    """The coordinates that decide it, so that it is made once for a grid. None: make it anew."""
    dim: str = ""
    """The coordinate after which the new dimension is named, if any."""
    _made: dict[Any, Field] = field(default_factory=dict, init=False, compare=False, repr=False)

    def __call__(self, points: Field) -> Field:
        if self.reads is None:
            return self.function(points)
        coords = [points.coords.get(name) for name in self.reads]
        key = tuple(c is not None and (c.dims, c.values.tobytes()) for c in coords)
        if (made := self._made.get(key)) is None:
            if len(self._made) > 8:
                self._made.clear()
            made = self._made.setdefault(key, self.function(points))
        return made


def custom_factor(function: "Callable[[xr.DataArray], xr.DataArray]") -> Factor:
    """Weights or bins from a function of the statistic. Bins are booleans with a new dimension."""
    return Factor(lambda points: from_xarray(function(points.to_xarray())))


def area_weights(latitudes: Any) -> Array:
    """The area of each row's cells, scaled to mean 1. Cell edges lie midway between latitudes."""
    degrees = np.asarray(latitudes, float)
    order = np.argsort(degrees)
    rows = np.deg2rad(degrees[order])
    if not (np.abs(degrees) <= 90.001).all() or (np.diff(rows) == 0).any():
        raise ProbworksError("area weights need distinct latitudes in degrees, from -90 to 90")
    if rows.size < 2:
        return np.ones(rows.size)
    padded = np.concatenate([[2 * rows[0] - rows[1]], rows, [2 * rows[-1] - rows[-2]]])
    areas = np.diff(np.sin(np.clip((padded[1:] + padded[:-1]) / 2, -np.pi / 2, np.pi / 2)))
    weights: Array = (areas / areas.mean())[np.argsort(order)]
    return weights


def area() -> Factor:
    """Weigh grid cells by their area. Data without a latitude dimension get weight 1."""

    def weigh(points: Field) -> Field:
        if LATITUDE not in points.dims:
            return Field(1.0)
        if LATITUDE not in points.coords:
            raise ProbworksError("area weights need values for the dimension latitude")
        return Field(area_weights(points.labels(LATITUDE)), [LATITUDE])

    return Factor(weigh, (LATITUDE,))


@lru_cache(maxsize=16)
def _inverse_density(places: bytes, alpha: float) -> Array:
    from scipy.spatial import KDTree

    latitude, longitude = np.deg2rad(np.frombuffer(places).reshape(2, -1))
    ring = np.cos(latitude)
    xyz = np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], 1)
    reach = 2 * np.sin(min(5 * alpha, np.pi) / 2) + 1e-9  # beyond it, a term is below 2e-11
    tree, density = KDTree(xyz), []
    for first in range(0, len(xyz), 1024):
        some = KDTree(xyz[first : first + 1024])
        near = some.sparse_distance_matrix(tree, reach, output_type="ndarray")
        angle = 2 * np.arcsin(np.minimum(near["v"] / 2, 1))
        density.append(np.bincount(near["i"], np.exp(-((angle / alpha) ** 2))))
    weights: Array = 1 / np.concatenate(density)
    return np.asarray(weights / weights.mean())


def station_density(
    alpha_degrees: float | Sequence[float] = 0.75, *, cap: float | None = None
) -> Factor:
    """Weigh reports by 1/Σ exp(-(angle/alpha)²), among those of the same start and lead.

    Rodwell et al. (2010). Several alphas add the dimension `weighting_alpha_0`.
    """
    alphas = np.atleast_1d(np.asarray(alpha_degrees, float))
    if not (alphas > 0).all() or (cap is not None and cap <= 0):
        raise ProbworksError("alpha_degrees and cap must be above 0")

    def weigh(points: Field) -> Field:
        latitude, longitude = points.coord(LATITUDE), points.coord(LONGITUDE)
        if len(latitude.dims) != 1 or latitude.dims != longitude.dims:
            raise ProbworksError("station_density weights are for stations, and this is a grid")
        places = np.stack([latitude.values, longitude.values]).astype(float)
        occasion = points.labels(OCCASION) if OCCASION in points.coords else 0 * places[0]
        weights = np.empty((alphas.size, occasion.size))
        for first, stop in pairwise([*np.flatnonzero(np.diff(occasion, prepend=-1)), None]):
            for row, alpha in zip(weights, np.deg2rad(alphas), strict=True):
                row[first:stop] = _inverse_density(places[:, first:stop].tobytes(), alpha)
        dim = "weighting_alpha_0"
        made = Field(np.minimum(weights, cap or np.inf), [dim, *latitude.dims])
        return made.labelled(**{dim: alphas}) if np.ndim(alpha_degrees) else made.take(dim, 0)

    return Factor(weigh, (LATITUDE, LONGITUDE, OCCASION))
