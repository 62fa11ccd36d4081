"""What a timer's past lets one expect of its next run."""

import math
from statistics import NormalDist, fmean

from .judging import Expectation
from .tracks import Noise, Track, noise_within, typical

RECENT = 20
"""How many of the latest points set the level."""
CONFIDENCE = 0.9995


def _expectation(values: list[float], noises: list[tuple[Noise, float]]) -> Expectation:
    """Add up independent noises, each with the weight of its variance."""
    margin = math.hypot(*(noise.reach(CONFIDENCE) * weight**0.5 for noise, weight in noises))
    spread = math.hypot(*(noise.share * weight**0.5 for noise, weight in noises))
    return Expectation(typical(values), margin, NormalDist().inv_cdf(CONFIDENCE) * spread)


def expect(track: Track, *, runs: int = 1) -> Expectation:
    """Predict the median of `runs` new runs from the points since the last step."""
    levels = track.levels()
    recent = levels[-1][-RECENT:]
    between = noise_within(levels)
    if between.freedom < 2:
        return Expectation(typical(recent), None)
    # Points that are medians of many runs are calmer than the few runs that will be judged.
    fewer = max(1 / runs - fmean(1 / len(group) for group in track.groups), 0)
    within = noise_within(track.groups)
    own = [(within, fewer)] if within.freedom >= 2 else []
    return _expectation(recent, [(between, 1 + 1 / len(recent)), *own])


def expect_like(values: list[float]) -> Expectation:
    """Predict a run from the runs of one campaign. Fewer than five tell too little of the noise."""
    if len(values) < 5:
        return Expectation(typical(values), None)
    return _expectation(values, [(noise_within([values]), 1 + 1 / len(values))])
