"""What a report shows of a verdict, cut down to a size that a score can carry."""

from typing import Any

import numpy as np

from ..ensemble.tables import Floats
from .calibrated import Calibration
from .distances import Reference
from .judgement import Judgement

VARIABLES, CURVES, STEPS, PIXELS = 40, 4, 240, 96


def _plain(values: Floats) -> list[Any]:
    """Keep four digits, and turn NaN into None."""
    if values.ndim > 1:
        return [_plain(row) for row in values]
    return [float(f"{value:.4g}") if np.isfinite(value) else None for value in values.tolist()]


def curves(reference: Reference, calibration: Calibration, judgement: Judgement) -> dict[str, Any]:
    """Give the worst variables against time. Of a long run, each point is the worst of a span."""
    steps = np.arange(0, reference.steps, -(-reference.steps // STEPS))
    order = np.argsort(-judgement.ratios.max(axis=1), kind="stable")[:VARIABLES].tolist()

    def thinned(values: Floats) -> list[Any]:
        return _plain(np.maximum.reduceat(values, steps, axis=-1))

    return {
        "steps": steps.tolist(),
        "variables": [reference.name(n) for n in order],
        "ratios": thinned(judgement.ratios[order]),
        "departure": thinned(judgement.departure[order[:CURVES]]),
        "envelope": thinned(calibration.envelope[:, order[:CURVES]]),
    }


def _bins(position: Floats, most: int) -> tuple[Any, int]:
    distinct, rank = np.unique(position, return_inverse=True)
    if len(distinct) <= most:
        return rank, len(distinct)
    share = (position - distinct[0]) / (distinct[-1] - distinct[0])
    return np.minimum(share * most, most - 1).astype(int), most


def difference_map(difference: Floats, lat: Floats | None, lon: Floats | None) -> dict[str, Any]:
    """Bin one level's differences. A pixel keeps its largest, so one wrong cell stays in sight."""
    if lat is not None and lon is not None and np.isfinite(lat).all() and np.isfinite(lon).all():
        labels = ["longitude", "latitude"]
        y, x = lat.ravel(), lon.ravel()
        most = PIXELS if difference.ndim == 2 else min(PIXELS, int(np.sqrt(y.size / 3)) + 1)
    else:
        width = difference.shape[-1] if difference.ndim > 1 else int(np.sqrt(difference.size)) + 1
        labels = ["column", "row"] if difference.ndim > 1 else [f"cell mod {width}", "row of cells"]
        y, x = np.divmod(np.arange(difference.size, dtype=np.float64), width)
        most = PIXELS
    values = difference.ravel()
    (rows, height), (columns, width) = _bins(y, most), _bins(x, most)
    high, low = np.full(height * width, np.nan), np.full(height * width, np.nan)
    np.fmax.at(high, rows * width + columns, values)
    np.fmin.at(low, rows * width + columns, values)
    return {
        "values": _plain(np.where(high >= -low, high, low).reshape(height, width)),
        "extent": [float(edge) for edge in (x.min(), x.max(), y.min(), y.max())],
        "labels": labels,
    }
