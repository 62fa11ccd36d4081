"""Tiles put together into one field for each date, a band of latitudes at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .folder import Axes, Leaf, Results
from .scores import OverlapRule

MAX_GRID_POINTS = 1 << 28

Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Tile:
    leaf: Leaf
    rows: range
    columns: list[tuple[slice, slice]]
    """Each run of columns: where it lies in the tile, and where on the grid."""


@dataclass(frozen=True)
class Band:
    rows: slice
    values: Arrays
    """By store: (time, level, [member], latitude, longitude), NaN where no tile reaches."""
    cover: NDArray[np.int32]
    """How many tiles reach each point."""


class Mosaic:
    """Where the tiles of a global forecast lie, by their stored coordinates."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.tiles: dict[tuple[str, int], list[Tile]] = defaultdict(list)
        """By field and the index of the date."""
        first = results.axes(next(iter(results.leaves.values()))[0].group)
        self.lat, self.lon = self._grid(first)
        self.leads = results.lead_hours(first.datetime)
        self._offsets = first.datetime - first.datetime[-1]
        placed = [
            (field, *self._place(leaf))
            for field, leaves in results.leaves.items()
            for leaf in leaves
        ]
        ends = {end: index for index, end in enumerate(sorted({end for _, end, _ in placed}))}
        for field, end, tile in placed:
            self.tiles[field, ends[end]].append(tile)
        self.times: NDArray[np.datetime64] = np.array(list(ends))[:, None] + self._offsets
        """Valid times: (date, lead)."""
        self._require_all_dates()

    def _grid(self, tile: Axes) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        own = self.results.own
        if not all(axis.ndim == 1 and axis.size for axis in vars(tile).values()):
            raise self.results.fault("a global forecast needs the cube layout")
        if own.latitude and own.longitude:
            return np.array(own.latitude), np.array(own.longitude)
        # AtmoRep tiles the whole globe, so points that its tiles leave out count as uncovered.
        down, across = -np.diff(tile.lat[:2]).sum(), (np.diff(tile.lon[:2]) % 360).sum()
        if min(down, across) <= 0 or MAX_GRID_POINTS * down * across < 180 * 360:
            raise self.results.fault("its tiles do not run south and east on a regular grid")
        down, across = 180 / max(round(180 / down), 1), 360 / round(360 / across)
        north, west = (
            0 if abs(gap) < 0.01 * step else gap % step
            for at, step in ((90 - float(tile.lat[0]), down), (float(tile.lon[0]), across))
            for gap in [at - round(at / step) * step]
        )
        lat = 90 - np.arange(north, 180 + down / 100, down)
        return lat, west + across * np.arange(round(360 / across))

    def _place(self, leaf: Leaf) -> tuple[np.datetime64, Tile]:
        axes = self.results.axes(leaf.group)
        if (
            np.array_equal(axes.datetime - axes.datetime.max(), self._offsets)
            and axes.lat.ndim == 1
        ):
            top = int(abs(self.lat - axes.lat[0]).argmin())
            west = int(apart(self.lon, axes.lon[0]).argmin())
            rows, width = range(top, top + len(axes.lat)), len(axes.lon)
            lat, lon = self.lat[top : rows.stop], np.roll(self.lon, -west)[:width]
            same = lat.shape == axes.lat.shape and lon.shape == axes.lon.shape
            if same and max(abs(lat - axes.lat).max(), apart(lon, axes.lon).max()) < 1e-3:
                seam = min(width, len(self.lon) - west)
                runs = [
                    (slice(seam), slice(west, west + seam)),
                    (slice(seam, None), slice(width - seam)),
                ]
                return axes.datetime[-1], Tile(leaf, rows, runs)
        raise self.results.fault(f"{leaf.group} is not on the grid and steps of the first tile")

    def _require_all_dates(self) -> None:
        dates = self.results.described.dates or []
        for date in np.setdiff1d(np.array(dates, "datetime64[s]"), self.times[:, -1])[:1]:
            raise self.results.fault(f"its JSON file lists {date}, but no tile ends then")
        if len(self.tiles) < len(self.results.leaves) * len(self.times):
            raise self.results.fault("its fields do not have the same dates")

    def bands(
        self,
        field: str,
        date: int,
        rule: OverlapRule,
        read: Callable[[str, Leaf], Arrays] | None = None,
    ) -> Iterator[Band]:
        """Stitch from north to south what `read` gives: by default target, pred and ens."""
        tiles, read = self.tiles[field, date], read or self.results.values
        shapes = {
            store: step_first(array).shape[:-2]
            for store, array in read(field, tiles[0].leaf).items()
        }
        for top, stop in pairwise(sorted({0, len(self.lat), *(t.rows.start for t in tiles)})):
            cover = np.zeros((stop - top, len(self.lon)), np.int32)
            sums = {
                store: np.zeros(shape + cover.shape, np.float64 if rule == "mean" else np.float32)
                for store, shape in shapes.items()
            }
            for tile in (tile for tile in tiles if top in tile.rows):
                rows = slice(top - tile.rows.start, stop - tile.rows.start)
                height = len(tile.rows[rows])
                for store, array in read(field, tile.leaf).items():
                    values = step_first(array)
                    if values.shape[:-2] != shapes[store]:
                        raise self.results.fault(f"{tile.leaf.group} differs in size from the rest")
                    for inside, outside in tile.columns:
                        if rule == "mean":
                            sums[store][..., :height, outside] += values[..., rows, inside]
                        else:
                            sums[store][..., :height, outside] = values[..., rows, inside]
                for _, outside in tile.columns:
                    cover[:height, outside] += 1
            for store, total in sums.items():
                if rule == "mean":
                    sums[store] = (total / np.maximum(cover, 1)).astype(np.float32)
                if not cover.all():
                    sums[store][..., cover == 0] = np.nan
            yield Band(slice(top, stop), sums, cover)


def step_first(stored: NDArray[Any]) -> NDArray[Any]:
    """View ([member], level, time, y, x) as (time, level, [member], y, x)."""
    return stored.swapaxes(0, -3)


def apart(east: NDArray[Any], other: Any) -> NDArray[Any]:
    """Degrees between longitudes, the short way round."""
    distance: NDArray[Any] = abs((east - other + 180) % 360 - 180)
    return distance
