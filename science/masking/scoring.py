"""Scoring a folder of results with the verification metrics."""

from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..verification.arrays import point_sums
from ..verification.weights import area_weights
from .folder import Results
from .scores import CELL, OverlapRule, Row, Scores, pooled, scored
from .stitched import stitched_files
from .stitching import Arrays, Mosaic, step_first


def _cube_cells(
    field: str,
    levels: list[int],
    leads: list[float],
    values: Arrays,
    weights: NDArray[Any] | None = None,
) -> list[Row]:
    """Sum up (time, level, [member], latitude, longitude) for each level and lead time."""
    labels = list(product(leads, levels))
    pred, target, ens = (
        array if array is None else array.reshape(len(labels), *array.shape[2:-2], -1)
        for array in map(values.get, ("pred", "target", "ens"))
    )
    assert pred is not None and target is not None
    return [
        {"field": field, "level": level, "lead_hours": lead, "sums": sums}
        for (lead, level), sums in zip(labels, point_sums(pred, target, ens, weights), strict=True)
    ]


def _token_cell(field: str, level: int, values: Arrays) -> Row:
    pred, target = values["pred"].reshape(1, -1), values["target"].reshape(1, -1)
    ens = values["ens"].reshape(1, len(values["ens"]), pred.size) if "ens" in values else None
    sums = point_sums(pred, target, ens)[0]
    return {"field": field, "level": level, "lead_hours": None, "sums": sums}


def _score_samples(results: Results) -> dict[str, Any]:
    cells: list[Row] = []
    by_sample = []
    for field, leaves in results.leaves.items():
        for leaf in leaves:
            values, labels = results.values(field, leaf), {"sample": leaf.sample}
            if leaf.level is None:
                leads = results.lead_hours(results.axes(leaf.group).datetime)
                by_step = {store: step_first(array) for store, array in values.items()}
                new = _cube_cells(field, results.levels(field), leads, by_step)
            else:
                new = [_token_cell(field, leaf.level, values)]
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
                areas = weights[band.rows].repeat(len(mosaic.lon))
                new += _cube_cells(field, levels, mosaic.leads, band.values, areas)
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
        parts = _score_globe(results, overlap_rule or results.own.overlap_rule, weighted, stitch_to)
    else:
        parts = _score_samples(results)
    mode = results.own.mode or results.strategy
    return Scores(results.run, str(results.folder), mode, len(results.samples), **parts)
