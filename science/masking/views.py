"""One moment of one sample as maps of source, target and prediction, to be drawn."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ProbworksError
from .folder import Leaf, Results, open_results
from .scores import OverlapRule
from .stitching import Arrays, Mosaic, apart


@dataclass(frozen=True)
class View:
    """The maps are (latitude, longitude), NaN where there is nothing to show."""

    field: str
    level: int
    units: str
    source_time: str
    time: str
    lat: NDArray[Any]
    lon: NDArray[Any]
    source: NDArray[Any]
    target: NDArray[Any]
    pred: NDArray[Any]


def views(results: Results, position: int, rule: OverlapRule) -> Iterator[View]:
    """Show each field and level of the sample, or global date, at a position counted from 0."""
    mosaic = Mosaic(results) if results.strategy == "global_forecast" else None
    count = len(mosaic.times if mosaic else results.samples)
    if position >= count:
        raise ProbworksError(f"{results.folder} has the samples or dates 0 to {count - 1}.")
    for field, leaves in results.leaves.items():
        if mosaic:
            yield from _globe(mosaic, field, position, rule)
            continue
        for leaf in (leaf for leaf in leaves if leaf.sample == results.samples[position]):
            yield from (_forecast if leaf.level is None else _tokens)(results, field, leaf)


def _view(
    results: Results, field: str, level: int, times: NDArray[np.datetime64], *arrays: Any
) -> View:
    before, shown = (str(time).replace("T", " ") for time in times.astype("datetime64[m]"))
    return View(field, level, results.own.units.get(field, ""), before, shown, *arrays)


def _ends(results: Results, field: str, leaf: Leaf) -> Arrays:
    """Give a forecast's last input and its last step."""
    values, source = results.values(field, leaf), results.store("source").read(leaf.group, "data")
    steps = values["pred"].shape[1]
    if source.ndim != 4 or source[:, -steps:].shape != values["pred"].shape:
        raise results.fault(f"the source of {leaf.group} does not fit its prediction")
    last = source[:, [max(source.shape[1] - steps - 1, 0)]]
    return {"source": last, "target": values["target"][:, -1:], "pred": values["pred"][:, -1:]}


def _span(results: Results, times: NDArray[np.datetime64]) -> NDArray[np.datetime64]:
    lead = np.timedelta64(round(results.lead_hours(times)[-1] * 3600), "s")
    return np.array([times[-1] - lead, times[-1]])


def _forecast(results: Results, field: str, leaf: Leaf) -> Iterator[View]:
    axes, ends = results.axes(leaf.group), _ends(results, field, leaf)
    for index, level in enumerate(results.levels(field)):
        maps = (array[index, 0] for array in ends.values())
        yield _view(results, field, level, _span(results, axes.datetime), axes.lat, axes.lon, *maps)


def _globe(mosaic: Mosaic, field: str, date: int, rule: OverlapRule) -> Iterator[View]:
    results, span = mosaic.results, _span(mosaic.results, mosaic.times[date])
    bands = list(mosaic.bands(field, date, rule, lambda *where: _ends(results, *where)))
    for index, level in enumerate(results.levels(field)):
        maps = (
            np.concatenate([b.values[store][0, index] for b in bands]) for store in bands[0].values
        )
        yield _view(results, field, level, span, mosaic.lat, mosaic.lon, *maps)


def _tokens(results: Results, field: str, leaf: Leaf) -> Iterator[View]:
    """Show the step at which most tokens are hidden."""
    group, store = leaf.group.rpartition("/")[0], results.store("source")
    cube, tokens, values = (
        results.axes(group, "source"),
        results.axes(leaf.group),
        results.values(field, leaf),
    )
    times, counts = np.unique(tokens.datetime, return_counts=True)
    if leaf.level is None or not times.size:
        return
    time = times[np.flatnonzero(counts == counts.max())[values["pred"].shape[1] // 2]]
    try:
        at = store.read(group, "ml").tolist().index(leaf.level), list(cube.datetime).index(time)
        source = store.read(group, "data")[at].copy()
        maps = np.full((2, *source.shape), np.nan, np.float32)
        for token, step in np.argwhere(tokens.datetime == time):
            rows = abs(cube.lat[:, None] - tokens.lat[token]).argmin(axis=0)
            # AtmoRep sorts the longitudes of a token that straddles 0 degrees, but not its values.
            columns = np.sort(apart(cube.lon[:, None], tokens.lon[token]).argmin(axis=0))
            maps[:, rows[:, None], columns] = [values[s][token, step] for s in ("target", "pred")]
            source[rows[:, None], columns] = np.nan
    except (ValueError, IndexError):
        raise results.fault(f"the source of {group} does not fit its tokens") from None
    yield _view(
        results, field, leaf.level, np.array([time, time]), cube.lat, cube.lon, source, *maps
    )


def thumbnails(folder: Path) -> dict[str, dict[str, Any]]:
    """Give the first view of each field as plain values, coarse enough to store with a score."""
    found: dict[str, dict[str, Any]] = {}
    with open_results(folder) as results:
        for view in views(results, 0, results.own.overlap_rule):
            rows, columns = (
                slice(None, None, -(-len(axis) // 96)) for axis in (view.lat, view.lon)
            )
            small = {"lat": view.lat[rows], "lon": view.lon[columns]}
            small |= {
                name: vars(view)[name][rows, columns] for name in ("source", "target", "pred")
            }
            plain = {
                name: np.where(np.isfinite(a), a, np.array(None)).tolist()
                for name, a in small.items()
            }
            found.setdefault(view.field, vars(view) | plain)
    return found
