"""Scores of events and their probabilities.

Yes/no scores use the weighted frequencies of hits a, false alarms b, misses c and correct
negatives d. Events come from a transform: `csi().after(exceeds([0.001]))`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import ProbworksError
from .deterministic import mse
from .ensemble import unbiased_squared_error
from .field import MEMBER, Field, along, apply, gaps, indicator, require_positions, where
from .grids import pick
from .members import Moments
from .metric import MASK, Metric, Pair, Parts, statistic, with_members
from .transforms import cdf, ensemble_mean, exceeds, in_bins
from .units import factors

_TENTHS = (-np.inf, *(i / 10 for i in range(1, 11)))


def _happened(field: Field) -> Field:
    yes = field.values == 1
    if np.count_nonzero(yes) != np.count_nonzero(abs(field.values) > 0):
        raise ProbworksError("it scores events of 0 and 1; put the transform `exceeds` before it")
    return field.like(yes)


def _table(pair: Pair) -> Parts:
    yes, seen = _happened(pair.forecast), _happened(pair.truth)
    no, unseen = ~yes, ~seen
    cells = {
        "TruePositives": yes & seen,
        "FalsePositives": yes & unseen,
        "FalseNegatives": no & seen,
        "TrueNegatives": no & unseen,
    }
    if gaps(pair.forecast) is None and gaps(pair.truth) is None:
        return cells
    hole = 0 * (pair.forecast + pair.truth)
    return {name: cell + hole for name, cell in cells.items()}


def _yes_no(formula: Callable[..., Any], best: float = 1) -> Callable[[], Metric]:
    def finish(means: Parts) -> Any:
        whole = sum(means.values())  # 1 but for rounding, which would turn 0/0 into a score
        return formula(*(mean / whole for mean in means.values()))

    def metric() -> Metric:
        return Metric(statistic(_table), finish, 0, best)

    return metric


def _ets(a: Field, b: Field, c: Field, d: Field) -> Any:
    chance = (a + b) * (a + c)
    return (a - chance) / (a + b + c - chance)


def _sedi(a: Field, b: Field, c: Field, d: Field) -> Any:
    hit, false = (apply(np.clip, rate, 1e-6, 1 - 1e-6) for rate in (a / (a + c), b / (b + d)))
    f, h, not_f, not_h = (apply(np.log, x) for x in (false, hit, 1 - false, 1 - hit))
    return (f - h + not_h - not_f) / (f + h + not_h + not_f)


hits = _yes_no(lambda a, b, c, d: a, np.inf)
false_alarms = _yes_no(lambda a, b, c, d: b, -np.inf)
misses = _yes_no(lambda a, b, c, d: c, -np.inf)
correct_negatives = _yes_no(lambda a, b, c, d: d, np.inf)
csi = _yes_no(lambda a, b, c, d: a / (a + b + c))
accuracy = _yes_no(lambda a, b, c, d: a + d)
recall = _yes_no(lambda a, b, c, d: a / (a + c))
precision = _yes_no(lambda a, b, c, d: a / (a + b))
false_alarm_ratio = _yes_no(lambda a, b, c, d: b / (a + b), -np.inf)
f1 = _yes_no(lambda a, b, c, d: 2 * a / (2 * a + b + c))
frequency_bias = _yes_no(lambda a, b, c, d: (a + b) / (a + c), 1)
hss = _yes_no(lambda a, b, c, d: 2 * (a * d - b * c) / ((a + c) * (c + d) + (a + b) * (b + d)))
ets = _yes_no(_ets)
sedi = _yes_no(_sedi)


def brier(thresholds: Any, *, dim: str = "threshold") -> Metric:
    """The mean squared error of the share of members above each threshold."""
    return mse().after(exceeds(thresholds, dim=dim), ensemble_mean())


def _probability(pair: Pair) -> Field:
    values = pair.forecast.values
    if MEMBER in pair.forecast.dims or ((values < 0) | (values > 1)).any():
        raise ProbworksError("it scores probabilities; put `exceeds` and `ensemble_mean` before it")
    return pair.forecast


def _reliability(pair: Pair, edges: list[float]) -> Parts:
    inside = in_bins(edges, dim="reliability_bin").function(_probability(pair), "")
    return _table(Pair(inside, pair.truth))


def reliability(edges: Sequence[float] = _TENTHS) -> Metric:
    """How often the event happened, in each bin (lower, upper] of its forecast probability."""
    parts = statistic(_reliability, list(map(float, edges)))
    return Metric(parts, precision().finish, power=0, best=None)


def _decisions(pair: Pair, thresholds: list[float]) -> Parts:
    if "threshold" in pair.forecast.dims + pair.truth.dims:
        raise ProbworksError("it adds the dimension 'threshold'; give `exceeds` another `dim`")
    chance = _probability(pair)
    limits = along("threshold", [0.0, *thresholds, 1.0])
    always_to_never = limits.like(np.array([-1, *thresholds, 2], chance.values.dtype))
    return _table(Pair(indicator(chance > always_to_never, chance), pair.truth))


def economic_value(
    *,
    ensemble_size: int | None = None,
    probability_thresholds: Sequence[float] | None = None,
    cost_loss_ratios: Sequence[float] | None = None,
    chosen_thresholds: Sequence[float] | None = None,
) -> Metric:
    """The value of acting above each probability, relative to climatology (Richardson 2000).

    With `chosen_thresholds`, one for each cost-loss ratio, only those are given.
    """
    if bool(ensemble_size) == (probability_thresholds is not None):
        raise ProbworksError("give either ensemble_size or probability_thresholds")
    size = ensemble_size or 0
    given = probability_thresholds if not size else (np.arange(size) + 0.5) / size
    thresholds = sorted({float(t) for t in np.ravel(np.asarray(given)) if 0 < t < 1})
    default = np.geomspace(0.005, 1, 51)[:-1]
    ratio = along("cost_loss_ratio", default if cost_loss_ratios is None else cost_loss_ratios)
    if chosen_thresholds is not None and len(chosen_thresholds) != ratio.values.size:
        raise ProbworksError("give one of chosen_thresholds for each cost-loss ratio")

    def finish(means: Parts) -> Field:
        if chosen_thresholds is not None:
            known = np.array([0, *thresholds, 1], float)
            index = ratio.like(require_positions(known, np.array(chosen_thresholds), "threshold"))
            means = {name: pick(mean, {"threshold": index}) for name, mean in means.items()}
        a, b, c, d = means.values()
        saved = apply(np.minimum, ratio, a + c) - ratio * (a + b) - c
        most = apply(np.minimum, ratio * (b + d), (1 - ratio) * (a + c))
        return where(most > 0, saved / most)

    return Metric(statistic(_decisions, thresholds), finish, power=0, best=1)


def _ranked(pair: Pair, dim: str) -> Parts:
    error = apply(np.square, pair.forecast - pair.truth)
    return {"RankedProbabilityScore": error.reduce(np.sum, dim)}


def rps(dim: str = "bin") -> Metric:
    """The sum along `dim` of the squared differences of two ready-made CDFs."""
    return Metric(statistic(_ranked, dim, across=dim), power=0)


def _event_moments(events: Field, fair: bool, skip: bool) -> Moments:
    if MEMBER not in events.dims:
        return Moments(events, Field(0.0), 1)
    size = (~apply(np.isnan, events)).reduce(np.sum, MEMBER) if skip else events.sizes[MEMBER]
    total = events.reduce(np.nansum if skip else np.sum, MEMBER)
    share = total.like(total.values.astype(float)) / size
    return Moments(share, share * (1 - share) * size / (size - 1) if fair else Field(0.0), size)


def _ensemble_ranked(pair: Pair, fair: bool, skip: bool) -> Parts:
    sides = (with_members(pair, 1 + fair).forecast, pair.truth)
    error = unbiased_squared_error(*(_event_moments(side, fair, skip) for side in sides))
    return {"EnsembleRankedProbabilityScore": error.reduce(np.sum, "bin")}


def ensemble_rps(
    thresholds: Any,
    *,
    truth_thresholds: Any = None,
    fair: bool = True,
    strict: bool = False,
    skip_missing_members: bool = False,
) -> Metric:
    """Σ (P(x ≤ t) - [o ≤ t])² over the thresholds, less P(1 - P)/(M - 1) if fair."""
    other = thresholds if truth_thresholds is None else truth_thresholds
    return Metric(statistic(_ensemble_ranked, fair, skip_missing_members)).after(
        cdf(thresholds, on="forecast", strict=strict), cdf(other, on="truth", strict=strict)
    )


def _seeps(pair: Pair, dry_mm: float, least: float, most: float) -> Parts:
    per_mm = {factors("m"): 1e-3, factors("mm"): 1.0, factors("kg m-2"): 1.0}
    if (scale := per_mm.get(factors(pair.units or "m"))) is None:
        raise ProbworksError(f"it scores precipitation in m, mm or kg m-2, not in {pair.units}")
    wet = pair.climatology("_seeps_threshold")
    p = pair.climatology("_seeps_dry_fraction", yearly_mean=True)
    forecast, truth = pair.forecast, pair.truth
    dry, was_dry = forecast <= dry_mm * scale, truth <= dry_mm * scale
    heavy, was_heavy = ~dry & (forecast >= wet), ~was_dry & (truth >= wet)
    # The matrix is the sum of two yes/no penalties: one at each boundary between categories.
    penalties = [
        (0.5 / (1 - p), dry & ~was_dry),
        (0.5 / p, ~dry & was_dry),
        (1.5 / (1 - p), ~heavy & was_heavy),
        (1.5 / (2 + p), heavy & ~was_heavy),
    ]
    score = sum(size * wrong for size, wrong in penalties) + 0 * (forecast + truth + wet)
    return {"SEEPS": score, MASK: (p >= least) & (p <= most)}


def seeps(*, dry_threshold_mm: float = 0.25, min_p1: float = 0.1, max_p1: float = 0.85) -> Metric:
    """Stable equitable error in probability space (Rodwell et al. 2010).

    The climatology gives `{variable}_seeps_threshold` and `{variable}_seeps_dry_fraction`.
    Points whose yearly dry fraction lies outside `min_p1` to `max_p1` never count.
    """
    return Metric(statistic(_seeps, dry_threshold_mm, min_p1, max_p1), power=0)
