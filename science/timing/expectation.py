"""What a timer's past lets one expect of its next run."""

import math
from statistics import fmean

from .judging import Expectation
from .tracks import Track, noise_within, typical

RECENT = 20
"""How many of the latest points set the level."""
CONFIDENCE = 0.9995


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
    own = within.reach(CONFIDENCE) * math.sqrt(fewer) if within.freedom >= 2 else 0.0
    margin = math.hypot(between.reach(CONFIDENCE) * math.sqrt(1 + 1 / len(recent)), own)
    return Expectation(typical(recent), margin)


def expect_like(values: list[float]) -> Expectation:
    """Predict a run from the runs of one campaign. Fewer than five tell too little of the noise."""
    noise = noise_within([values])
    margin = noise.reach(CONFIDENCE) * math.sqrt(1 + 1 / len(values)) if len(values) > 4 else None
    return Expectation(typical(values), margin)
