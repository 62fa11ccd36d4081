"""The common scores on bare arrays, as sums that add key by key and store as JSON."""

from collections.abc import Mapping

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
    forecast: Array, truth: Array, members: Array | None = None, weights: Array | None = None
) -> list[dict[str, float]]:
    """Sum each row of [row, point]. Members are [row, member, point], and weights [point].

    A point whose truth is missing leaves the sums; a NaN in the forecast makes them NaN.
    """
    flat = None if weights is None else Field(weights, ["at"])
    aggregation = Aggregation(weights=[] if flat is None else [Factor(lambda _: flat)])
    observed = Field(truth, ["row", "at"])
    jobs = [(observed.like(forecast), _SINGLE)]
    if members is not None and members.shape[1] > 1:
        jobs.append((Field(members, ["row", MEMBER, "at"]), _ENSEMBLE))
    found = dict.fromkeys((WEIGHTS, COUNT), np.zeros(len(truth)))
    for predicted, metrics in jobs if truth.size else ():
        pair = Pair(predicted, observed, missing="mask")
        for name, metric in metrics.items():
            with np.errstate(all="ignore"):
                sums = aggregate(pair, metric.statistic.function(pair), aggregation, ["at"])
            if sums is not None:
                keys = [*(f"{name}:{part}" for part in sums.labels(PART)[:-2]), WEIGHTS, COUNT]
                found |= zip(keys, sums.laid_out([PART, "row"]), strict=True)
    return [dict(zip(found, row, strict=True)) for row in np.array([*found.values()]).T.tolist()]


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
