"""The common scores on bare arrays, as sums that add key by key and store as JSON."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .aggregation import COUNT, PART, WEIGHTS, Aggregation, aggregate
from .deterministic import bias, mae, rmse
from .ensemble import crps, spread
from .field import MEMBER, Array, Field
from .metric import Pair
from .weights import Factor

_SINGLE = {"rmse": rmse(), "bias": bias(), "mae": mae()}
_ENSEMBLE = {"crps": crps(), "spread": spread()}


def point_sums(
    forecast: Array, truth: Array, members: Array | None = None, weights: Any = None
) -> dict[str, float]:
    """Sum over all points. Members lie along a first axis, and weights broadcast.

    A point whose truth is missing leaves the sums; a NaN in the forecast makes them NaN.
    """
    flat = Field(np.broadcast_to(1.0 if weights is None else weights, truth.shape).ravel(), ["at"])
    aggregation = Aggregation(weights=[Factor(lambda _: flat)])
    observed = Field(truth.ravel(), ["at"])
    jobs = [(Field(forecast.ravel(), ["at"]), _SINGLE)]
    if members is not None and len(members) > 1:
        jobs.append((Field(members.reshape(len(members), truth.size), [MEMBER, "at"]), _ENSEMBLE))
    found = {WEIGHTS: 0.0, COUNT: 0.0}
    for predicted, metrics in jobs:
        pair = Pair(predicted, observed, missing="mask")
        for name, metric in metrics.items():
            with np.errstate(all="ignore"):
                parts = metric.statistic.function(pair)
                sums = aggregate(pair, parts, aggregation, ["at"])
            if sums is not None:
                keys = [*(f"{name}:{part}" for part in sums.labels(PART)[:-2]), WEIGHTS, COUNT]
                found |= zip(keys, sums.values.tolist(), strict=True)
    return found


def point_scores(sums: Mapping[str, float]) -> dict[str, float]:
    """Give rmse, bias and mae, crps and spread if there were members, and the count of points."""
    scores = dict.fromkeys(_SINGLE, np.nan)
    for name, metric in (_SINGLE | _ENSEMBLE).items():
        with np.errstate(all="ignore"):
            means = {
                key.partition(":")[2]: Field(np.float64(total) / sums[WEIGHTS])
                for key, total in sorted(sums.items())
                if key.startswith(f"{name}:")
            }
            if means:
                scores[name] = float(metric.finish(means).values)
    return scores | {COUNT: sums.get(COUNT, 0.0)}
