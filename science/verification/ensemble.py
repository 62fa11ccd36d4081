"""Scores of an ensemble. x₁..x_M are the members, s² their variance with divisor M - 1."""

from collections.abc import Sequence

import numpy as np

from ..errors import ProbworksError
from .deterministic import error_exceedance, root
from .field import MEMBER, Field, along, apply, gaps, indicator, where
from .members import Moments, distances, moments, quantiles
from .metric import Metric, Pair, Parts, statistic, with_members

Interval = tuple[float, float]


def _single_truth(pair: Pair) -> Field:
    if MEMBER in pair.truth.dims:
        raise ProbworksError("the truth is an ensemble, which crps_distance and wasserstein take")
    return pair.truth


def _crps(pair: Pair, fair: bool, skip: bool) -> Parts:
    members, truth = with_members(pair, 2).forecast, _single_truth(pair)
    skill, between = distances(members, truth, fair=fair, skip_missing=skip)
    return {"CRPSSkill": skill, "CRPSSpread": between}


def skill_less_half_spread(means: Parts) -> Field:
    skill, *spreads = means.values()
    return apply(np.subtract, skill, sum(spreads) / 2)


def crps(*, fair: bool = True, skip_missing_members: bool = False) -> Metric:
    """⟨mean|xᵢ - o|⟩ - ½⟨ΣΣ|xᵢ - xⱼ|/D⟩, with D = M(M - 1) if fair (Ferro 2014), else M²."""
    return Metric(statistic(_crps, fair, skip_missing_members), skill_less_half_spread)


def _ensembles(pair: Pair, least: int) -> tuple[Field, Field]:
    if pair.truth.sizes.get(MEMBER, 0) < least:
        raise ProbworksError(f"it needs a truth with at least {least} members along {MEMBER!r}")
    return with_members(pair, least).forecast, pair.truth


def _crps_distance(pair: Pair, fair: bool, skip: bool) -> Parts:
    sides = _ensembles(pair, 2)
    both = dict.fromkeys(pair.forecast.dims + pair.truth.dims)
    sizes = {dim: (pair.truth.sizes | pair.forecast.sizes)[dim] for dim in both if dim != MEMBER}
    pooled = np.concatenate([s.spread_over({MEMBER: s.sizes[MEMBER]} | sizes) for s in sides])
    # The distances within the pooled ensemble are those within each side and those between them.
    counts, totals = [], []
    for side in (*sides, Field(pooled, [MEMBER, *sizes])):
        size = (~apply(np.isnan, side)).reduce(np.sum, MEMBER) if skip else side.sizes[MEMBER]
        mean = distances(side, Field(np.float32(0)), fair=False, skip_missing=skip)[1]
        counts.append(size)
        totals.append(mean.like(mean.values.astype(float)) * size**2)
    return {
        "CRPSSkill": (totals[2] - totals[0] - totals[1]) / (2 * counts[0] * counts[1]),
        "CRPSSpread": totals[0] / (counts[0] * (counts[0] - int(fair))),
        "CRPSTargetSpread": totals[1] / (counts[1] * (counts[1] - int(fair))),
    }


def crps_distance(*, fair: bool = True, skip_missing_members: bool = False) -> Metric:
    """For an ensemble truth: the mean distance of all pairs, less half of each side's spread."""
    return Metric(statistic(_crps_distance, fair, skip_missing_members), skill_less_half_spread)


def _wasserstein(pair: Pair) -> Parts:
    sides = _ensembles(pair, 1)
    m, n = (side.sizes[MEMBER] for side in sides)
    # Both quantile functions are constant between these steps, counted in 1/(mn).
    steps = np.union1d(np.arange(m + 1) * n, np.arange(n + 1) * m)
    forecast, truth = (
        Field(np.sort(side.values, side.axis(MEMBER)), side.dims, side.coords).take(MEMBER, index)
        for side, index in zip(sides, (steps[:-1] // n, steps[:-1] // m), strict=True)
    )
    widths = Field(np.diff(steps) / (m * n), [MEMBER])
    return {"WassersteinDistance": (abs(forecast - truth) * widths).reduce(np.sum, MEMBER)}


def wasserstein() -> Metric:
    """The 1-Wasserstein distance between the forecast's members and the truth's."""
    return Metric(statistic(_wasserstein))


def _moments(pair: Pair, skip: bool) -> Moments:
    return moments(with_members(pair, 2).forecast, skip)


def _variance(pair: Pair, skip: bool) -> Parts:
    return {"EnsembleVariance": pair.shared(_moments, skip).variance}


def spread(*, skip_missing_members: bool = False) -> Metric:
    """√⟨s²⟩."""
    return Metric(statistic(_variance, skip_missing_members), root, best=None)


def unbiased_squared_error(forecast: Moments, truth: Moments) -> Field:
    """(x̄ - o)² - s²/M: what the mean of an endless ensemble would score."""
    error = apply(np.square, forecast.mean - truth.mean) - forecast.variance / forecast.size
    return apply(np.subtract, error, truth.variance / truth.size)


def _unbiased_error(pair: Pair, skip: bool) -> Parts:
    error = unbiased_squared_error(pair.shared(_moments, skip), moments(pair.truth, skip))
    return {"UnbiasedEnsembleMeanSquaredError": error}


def unbiased_mean_rmse(*, skip_missing_members: bool = False) -> Metric:
    """√⟨(x̄ - o)² - s²/M⟩. An ensemble truth subtracts its own s²/M too."""
    return Metric(statistic(_unbiased_error, skip_missing_members), root)


def _spread_and_error(pair: Pair, skip: bool) -> Parts:
    return {**_variance(pair, skip), **pair.shared(_unbiased_error, skip)}


def unbiased_spread_skill(*, skip_missing_members: bool = False) -> Metric:
    """√(⟨s²⟩ / ⟨(x̄ - o)² - s²/M⟩), which is 1 for a calibrated ensemble of any size."""

    def finish(means: Parts) -> Field:
        return apply(np.sqrt, means["EnsembleVariance"] / means["UnbiasedEnsembleMeanSquaredError"])

    return Metric(statistic(_spread_and_error, skip_missing_members), finish, power=0, best=1)


def _rank_histogram(pair: Pair) -> Parts:
    members, truth = with_members(pair).forecast, _single_truth(pair)
    rank = apply(np.less, members, truth).reduce(np.sum, MEMBER, dtype=np.int16)
    hit = apply(np.equal, rank, along("rank", np.arange(members.sizes[MEMBER] + 1, dtype=np.int16)))
    inputs = (truth, members.reduce(np.min, MEMBER))
    whole = all(gaps(side) is None for side in inputs)
    return {"RankHistogram": hit if whole else indicator(hit, *inputs)}


def rank_histogram() -> Metric:
    """How often 0, 1, ... M members lie strictly below the truth."""
    return Metric(statistic(_rank_histogram), power=0, best=None)


def ensemble_error_exceedance(thresholds: Sequence[float]) -> Metric:
    """How often a member's error exceeds each threshold."""
    return error_exceedance(thresholds).per_member()


def _member_interval(pair: Pair, interval: Interval) -> list[Field]:
    return quantiles(with_members(pair, 2).forecast, interval)


def _intervals(pair: Pair, interval: Interval) -> list[Field]:
    normal = pair.climatology()
    ends = [normal.select("quantile", level) for level in interval]
    return [*pair.shared(_member_interval, interval), *ends]


def _covered(pair: Pair, interval: Interval) -> Parts:
    (low, high), truth = pair.shared(_member_interval, interval), _single_truth(pair)
    return {"Covered": indicator((low <= truth) & (truth <= high), low, truth)}


def _confident(pair: Pair, interval: Interval, ratio: float) -> Parts:
    low, high, normal_low, normal_high = pair.shared(_intervals, interval)
    normal = normal_high - normal_low
    return {"Confident": indicator(high - low < ratio * normal, low, normal)}


def _jaccard_distant(pair: Pair, interval: Interval, distance: float) -> Parts:
    low, high, normal_low, normal_high = pair.shared(_intervals, interval)
    overlap = apply(np.minimum, high, normal_high) - apply(np.maximum, low, normal_low)
    overlap = apply(np.maximum, overlap, 0)
    union = (high - low) + (normal_high - normal_low) - overlap
    return {"JaccardDistant": indicator(1 - where(union > 0, overlap / union, 1) > distance, union)}


def _checked(interval: Interval) -> Interval:
    if not 0 <= interval[0] < interval[1] <= 1:
        raise ProbworksError(f"an interval is two rising quantiles from 0 to 1, not {interval}")
    return interval[0], interval[1]


def covered(*, interval: Interval = (0.1, 0.9)) -> Metric:
    """How often the truth lies between two quantiles of the members."""
    return Metric(statistic(_covered, _checked(interval)), power=0, best=interval[1] - interval[0])


def confident(*, interval: Interval = (0.1, 0.9), ratio: float = 0.7) -> Metric:
    """How often the members' interval is narrower than `ratio` times the climatology's."""
    return Metric(statistic(_confident, _checked(interval), ratio), power=0, best=None)


def jaccard_distant(*, interval: Interval = (0.1, 0.9), distance: float = 0.75) -> Metric:
    """How often 1 - intersection/union of those two intervals exceeds `distance`."""
    return Metric(statistic(_jaccard_distant, _checked(interval), distance), power=0, best=None)


def _opportunity(pair: Pair, interval: Interval, ratio: float, distance: float) -> Parts:
    return {
        **_covered(pair, interval),
        **_confident(pair, interval, ratio),
        **_jaccard_distant(pair, interval, distance),
    }


def opportunism(
    *,
    confident: bool = True,
    covered: bool | None = None,
    jaccard_distant: bool | None = None,
    interval: Interval = (0.1, 0.9),
    ratio: float = 0.7,
    distance: float = 0.75,
) -> Metric:
    """The product of those three frequencies: False takes the complement, None leaves one out."""
    wanted = {"Confident": confident, "Covered": covered, "JaccardDistant": jaccard_distant}

    def finish(means: Parts) -> Field:
        product = Field(1.0)
        for name, sense in wanted.items():
            if sense is not None:
                product = product * (means[name] if sense else 1 - means[name])
        return product

    parts = statistic(_opportunity, _checked(interval), ratio, distance)
    return Metric(parts, finish, power=0, best=None)
