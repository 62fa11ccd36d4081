"""Scoring a folder of results with the verification metrics."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..verification.arrays import point_sums
from ..verification.weights import area_weights
from .folder import Results
from .scores import CELL, OverlapRule, Row, Scores, pooled, scored
from .stitched import stitched_files
from .stitching import Arrays, Mosaic


def _sums(values: Arrays, weights: NDArray[Any] | None = None) -> dict[str, float]:
    return point_sums(values["pred"], values["target"], values.get("ens"), weights)


def _cube_cells(
    field: str, levels: list[int], leads: list[float], values: Arrays, weights: Any = None
) -> Iterator[Row]:
    """Sum up (time, [member], level, latitude, longitude) for each level and lead time."""
    for index, level in enumerate(levels):
        for step, lead in enumerate(leads):
            plane = {store: array[step, ..., index, :, :] for store, array in values.items()}
            yield {
                "field": field,
                "level": level,
                "lead_hours": lead,
                "sums": _sums(plane, weights),
            }


def _score_samples(results: Results) -> dict[str, Any]:
    cells: list[Row] = []
    by_sample = []
    for field, leaves in results.leaves.items():
        for leaf in leaves:
            values, labels = results.values(field, leaf), {"sample": leaf.sample}
            if leaf.level is None:
                leads = results.lead_hours(results.axes(leaf.group).datetime)
                by_step = {store: np.moveaxis(array, -3, 0) for store, array in values.items()}
                new = list(_cube_cells(field, results.levels(field), leads, by_step))
            else:
                new = [dict(zip(CELL, (field, leaf.level, None), strict=True), sums=_sums(values))]
                labels["tokens"] = len(values["pred"])
            by_sample += [labels | row for row in scored(pooled(new, CELL[:2]))]
            cells = pooled(cells + new, CELL)
    return {"cells": cells, "by_sample": by_sample}


def _score_globe(
    results: Results, rule: OverlapRule, weighted: bool, stitch_to: Path | None
) -> dict[str, Any]:
    mosaic = Mosaic(results)
    weights = area_weights(mosaic.lat) if weighted else np.ones(len(mosaic.lat))
    cells: list[Row] = []
    by_date, uncovered = [], 0
    with ExitStack() as stack:
        write = stitch_to and stack.enter_context(stitched_files(mosaic, stitch_to, rule))
        for field, date in mosaic.tiles:
            new: list[Row] = []
            levels, missed = results.levels(field), 0
            for band in mosaic.bands(field, date, rule):
                new += _cube_cells(
                    field, levels, mosaic.leads, band.values, weights[band.rows, None]
                )
                missed += int((band.cover == 0).sum())
                if write:
                    write(field, date, band)
            labels = {"date": str(mosaic.times[date, -1].astype("datetime64[m]"))}
            by_date += [labels | row for row in scored(pooled(new, CELL[:2]))]
            cells, uncovered = pooled(cells + new, CELL), max(uncovered, missed)
    about = {"weights": "area" if weighted else "none", "overlap_rule": rule}
    return {"cells": cells, "by_sample": by_date, "uncovered": uncovered, **about}


def score_results(
    results: Results,
    *,
    overlap_rule: OverlapRule | None = None,
    weighted: bool = True,
    stitch_to: Path | None = None,
) -> Scores:
    """Score every hidden point that has a target. A NaN prediction makes its scores NaN.

    A global forecast is stitched first, so that each point counts once, and is weighted by area;
    the stitched files go to the folder `stitch_to`. Other modes pool their samples unweighted.
    """
    if results.strategy == "global_forecast":
        parts = _score_globe(results, overlap_rule or results.overlap_rule, weighted, stitch_to)
    else:
        parts = _score_samples(results)
    mode = results.own.get("mode", results.strategy)
    return Scores(results.run, str(results.folder), mode, len(results.samples), **parts)
