"""Scores of a single forecast. f is the forecast, o the truth, c the climatology, ⟨·⟩ the mean."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .field import LATITUDE, LONGITUDE, Field, Product, along, apply, indicator, where
from .metric import COMPONENT, Metric, Pair, Parts, statistic


def _difference(pair: Pair) -> Field:
    return apply(np.subtract, pair.forecast, pair.truth)


def _error(pair: Pair) -> Parts:
    return {"Error": pair.shared(_difference)}


def _absolute_error(pair: Pair) -> Parts:
    return {"AbsoluteError": abs(pair.shared(_difference))}


def _squared_error(pair: Pair) -> Parts:
    return {"SquaredError": Product(pair.forecast, pair.truth, pair.forecast, pair.truth)}


def root(means: Parts) -> Field:
    (mean,) = means.values()
    return apply(np.sqrt, mean)


def bias() -> Metric:
    """⟨f - o⟩."""
    return Metric(statistic(_error), best=0)


def mae() -> Metric:
    """⟨|f - o|⟩."""
    return Metric(statistic(_absolute_error))


def mse() -> Metric:
    """⟨(f - o)²⟩."""
    return Metric(statistic(_squared_error), power=2)


def rmse() -> Metric:
    """√⟨(f - o)²⟩: the root of the pooled mean, not a mean of roots."""
    return Metric(statistic(_squared_error), root)


def _passed_through(pair: Pair, name: str, with_other_gaps: bool) -> Parts:
    sides = (pair.forecast, pair.truth)
    own, other = sides if name == "Prediction" else sides[::-1]
    return {f"{name}Passthrough": own + 0 * other if with_other_gaps else own}


def forecast_mean(*, with_truth_gaps: bool = False) -> Metric:
    """⟨f⟩."""
    return Metric(statistic(_passed_through, "Prediction", with_truth_gaps), best=None)


def truth_mean(*, with_forecast_gaps: bool = False) -> Metric:
    """⟨o⟩."""
    return Metric(statistic(_passed_through, "Target", with_forecast_gaps), best=None)


def _vector_squared_error(pair: Pair) -> Parts:
    squares = apply(np.square, pair.shared(_difference))
    return {"WindVectorSquaredError": squares.reduce(np.sum, COMPONENT)}


def vector_rmse(
    *, u: str = "u_component_of_wind", v: str = "v_component_of_wind", name: str = "wind"
) -> Metric:
    """√⟨Δu² + Δv²⟩, filed under the variable `name`."""
    return replace(Metric(statistic(_vector_squared_error), root), vector=(name, (u, v)))


def _anomalies(pair: Pair) -> tuple[tuple[Field, Field], ...]:
    normal = pair.climatology()
    return (pair.forecast, normal), (pair.truth, normal)


def _anomaly_products(pair: Pair) -> Parts:
    forecast, truth = pair.shared(_anomalies)
    return {
        "AnomalyCovariance": Product(*forecast, *truth),
        "SquaredPredictionAnomaly": Product(*forecast, *forecast),
        "SquaredTargetAnomaly": Product(*truth, *truth),
    }


def acc() -> Metric:
    """⟨(f - c)(o - c)⟩ / √(⟨(f - c)²⟩⟨(o - c)²⟩): uncentred, and pooled over start times."""

    def finish(means: Parts) -> Field:
        product = means["SquaredPredictionAnomaly"] * means["SquaredTargetAnomaly"]
        return apply(np.divide, means["AnomalyCovariance"], apply(np.sqrt, product))

    return Metric(statistic(_anomaly_products), finish, power=0, best=1)


def _squared_anomaly(pair: Pair) -> Parts:
    return {"SquaredPredictionAnomaly": _anomaly_products(pair)["SquaredPredictionAnomaly"]}


def activity() -> Metric:
    """√⟨(f - c)²⟩."""
    return Metric(statistic(_squared_anomaly), root, best=None)


def _error_exceedance(pair: Pair, thresholds: list[float]) -> Parts:
    size = abs(pair.shared(_difference))
    limits = along("error_exceedance_thresholds", thresholds)
    return {"ErrorExceedance": indicator(apply(np.greater, size, limits), size)}


def error_exceedance(thresholds: Sequence[float]) -> Metric:
    """How often |f - o| exceeds each threshold."""
    return Metric(statistic(_error_exceedance, list(map(float, thresholds))), power=0)


def _relative_intensity(pair: Pair) -> Parts:
    sides, mean = [pair.forecast, pair.truth], np.mean
    if pair.missing != "propagate":
        absent = apply(np.isnan, pair.truth if pair.missing == "mask" else sides[0] + sides[1])
        share = (~absent).reduce(mean, LATITUDE, LONGITUDE)
        sides = [where(absent, 0, side) / share for side in sides]
    forecast, truth = (side.reduce(mean, LATITUDE, LONGITUDE, dtype=float) for side in sides)
    return {"RelativeIntensity": abs((forecast + 1e-6) / (truth + 1e-6) - 1)}


def relative_intensity() -> Metric:
    """⟨|(f̄ + ε)/(ō + ε) - 1|⟩ of the unweighted field means, with ε = 1e-6."""
    return Metric(statistic(_relative_intensity), power=0)
