"""Finding the lasting steps in a series that also holds noise, stray runs and drift.

Stray values are set aside by a running median. Candidates come from splitting at the largest
contrast between neighbouring windows of any width. A candidate stays if, between its neighbours,
a step explains the series clearly better than a level or a slope does. Its place is then read
from a likelihood in which any one value may be a stray.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

LASTING = 5
"""How many points a level must hold between two steps."""
AT_THE_ENDS = 3
"""How many it must hold at the start or the end of a series."""
SMALLEST = 0.01

_STRAY = 4.0  # in standard deviations
_MAD = 1.4826  # from the median absolute deviation to the standard deviation of normal noise


@dataclass(frozen=True)
class Step:
    index: int
    """The first affected point."""
    before: float
    after: float
    earliest: int
    latest: int
    """With 95 % probability the first affected point lies from `earliest` to `latest`."""

    @property
    def ratio(self) -> float:
        return self.after / self.before if self.before else math.inf


def _rounding(values: Floats) -> float:
    """Give the noise that printing few decimals amounts to: half the last digit."""
    for digits in range(7):
        if np.array_equal(values.round(digits), values):
            return 0.5 * 10.0**-digits if digits else 0.0
    return 0.0


def _strays(y: Floats, floor: float) -> tuple[NDArray[np.bool_], float]:
    """Mark the values far from their neighbours' median, and estimate the noise."""
    jumps = np.abs(np.diff(y))
    rough = max(_MAD * float(np.median(jumps)), floor)
    noise = max(math.sqrt(np.mean(jumps[jumps <= 3.5 * rough] ** 2) / 2), floor)
    width = min(2 * LASTING - 1, len(y))
    middle = np.sort(np.lib.stride_tricks.sliding_window_view(y, width))[:, width // 2]
    usual = np.pad(middle, (width // 2, (width - 1) // 2), mode="edge")
    stray = np.abs(y - usual) > _STRAY * noise
    end = 2 * AT_THE_ENDS - 1
    for part in (slice(0, end), slice(-end, None)):
        stray[part] &= np.abs(y[part] - np.sort(y[part])[end // 2]) > _STRAY * noise
    return stray, noise


def _places(start: int, stop: int, size: int) -> NDArray[np.int_]:
    """Give the places for a step that leave both levels long enough."""
    first = start + (LASTING if start else AT_THE_ENDS)
    return np.arange(first, stop - (LASTING if stop < size else AT_THE_ENDS) + 1)


def _candidates(z: Floats) -> list[int]:
    sums = np.concatenate([[0.0], np.cumsum(z)])
    cuts, pending = [], [(0, len(z))]
    while pending:
        start, stop = pending.pop()
        at = _places(start, stop, len(z))
        if len(at):
            widths = LASTING * 2 ** np.arange(((stop - start) // LASTING).bit_length() + 1)
            left = np.minimum(widths[:, None], at - start)
            right = np.minimum(widths[:, None], stop - at)
            contrast = (sums[at + right] - sums[at]) / right - (sums[at] - sums[at - left]) / left
            gains = (contrast**2 / (1 / left + 1 / right)).max(axis=0)
            if gains.max() > 13:
                cuts.append(cut := int(at[gains.argmax()]))
                pending += [(start, cut), (cut, stop)]
    return sorted(cuts)


@dataclass(frozen=True)
class _Fit:
    """A step between two neighbouring ones, in units of the noise."""

    cut: int
    evidence: float
    """The squared error that the step saves."""
    slope: float
    before: float
    after: float
    """The two levels at the cut."""


def _fit(z: Floats, x: Floats, start: int, stop: int, cut: int | None = None) -> _Fit:
    """Fit a step to z[start:stop], at `cut` or at the best place, with a slope if there is one."""
    at = (_places(start, stop, len(z)) if cut is None else np.array([cut])) - start
    level, centre, size = z[start:stop].mean(), x[start:stop].mean(), stop - start
    y, t = z[start:stop] - level, x[start:stop] - centre
    # Products of the centred series and time with the indicator of the points after each place.
    ys, ts, ss = -np.cumsum(y)[at - 1], -np.cumsum(t)[at - 1], at * (size - at) / size
    tt, ty = t @ t, t @ y
    step_only, slope_only = ys**2 / ss, ty**2 / tt
    beyond_slope = (ys - ts * ty / tt) ** 2 / (ss - ts**2 / tt)
    if slope_only + beyond_slope.max() - step_only.max() > 12:
        best = int(beyond_slope.argmax())
        height = (ys[best] - ts[best] * ty / tt) / (ss[best] - ts[best] ** 2 / tt)
        slope, evidence = (ty - height * ts[best]) / tt, beyond_slope[best]
    else:
        best = int(step_only.argmax())
        height, slope = ys[best] / ss[best], 0.0
        # Any drift looks like a step beside a level, so the step must also beat a slope.
        # Few points can hardly tell the two apart; there the step has the benefit of the doubt.
        lead = step_only[best] - slope_only + 400 / size
        evidence = min(step_only[best], 1.5 * lead)
    place = int(at[best])
    offset = -height * (size - place) / size
    before = level + offset + slope * t[place]
    return _Fit(start + place, evidence, slope, before, before + height)


def _variance(z: Floats, x: Floats, cuts: Sequence[int], floor: float) -> float:
    """Give the noise left around the levels, raised where one point's noise carries to the next."""
    parts = []
    for start, stop in pairwise([0, *cuts, len(z)]):
        y, t = z[start:stop] - z[start:stop].mean(), x[start:stop] - x[start:stop].mean()
        parts.append(y - t * (t @ y) / (t @ t) if len(y) > 30 else y)
    left = np.concatenate(parts)
    squares = max(float(left @ left), 1e-300)
    carried = min(max(float(left[1:] @ left[:-1]) / squares, 0.0), 0.9)
    return max(squares / (len(z) - len(parts)) * (1 + carried) / (1 - carried), floor**2)


def _pruned(z: Floats, x: Floats, floor: float) -> list[_Fit]:
    """Drop the weakest candidate and fit its neighbours again, until all that remain are clear."""
    edges = [0, *_candidates(z), len(z)]
    fits: list[_Fit] = []
    for i in range(1, len(edges) - 1):
        fits.append(_fit(z, x, edges[i - 1], edges[i + 1]))
        edges[i] = fits[-1].cut
    while fits:
        # Student's t: a short series knows its noise badly, and needs more evidence.
        freedom = len(z) - len(fits) - 1
        threshold = freedom * math.expm1((4 + 3 * math.log(len(z))) / freedom)
        threshold *= _variance(z, x, edges[1:-1], floor)
        if min(fit.evidence for fit in fits) >= threshold:
            break
        while fits and min(fit.evidence for fit in fits) < threshold:
            weakest = min(range(len(fits)), key=lambda i: fits[i].evidence)
            del fits[weakest], edges[weakest + 1]
            for i in range(max(weakest - 1, 0), min(weakest + 1, len(fits))):
                fits[i] = _fit(z, x, edges[i], edges[i + 2])
                edges[i + 1] = fits[i].cut
    return [_fit(z, x, edges[i], edges[i + 2], edges[i + 1]) for i in range(len(fits))]


def _locate(z: Floats, fit: _Fit, cut: int, start: int, stop: int) -> tuple[int, int, int]:
    """Give the first affected point within z[start:stop], and the 95 % range around it."""
    level = z[start:stop] - fit.slope * (np.arange(start, stop) - cut)
    old, new = (
        np.logaddexp(-0.5 * (level - mean) ** 2, -0.5 * _STRAY**2)
        for mean in (fit.before, fit.after)
    )
    likelihood = np.cumsum(old - new)[:-1]
    chance = np.exp(likelihood - likelihood.max())
    chance /= chance.sum()
    # Naming a commit far from the cause costs more than naming its neighbour.
    near = np.convolve(chance, np.ones(5))[2:-2]
    best = int((chance + 10 * near).argmax())
    earliest, latest = np.searchsorted(np.cumsum(chance), [0.025, 0.975]).tolist()
    return start + 1 + best, start + 1 + min(earliest, best), start + 1 + max(latest, best)


def find_steps(values: Sequence[float], *, smallest: float = SMALLEST) -> list[Step]:
    """Find where a series moves to another level, by at least the share `smallest`, and stays."""
    given = np.asarray(values, dtype=np.float64)
    if len(given) < 2 * AT_THE_ENDS or given.min() == given.max():
        return []
    # Noise grows with the level, so positive series are judged by their logarithms.
    positive = bool(given.min() > 0)
    scale = float(np.median(given) if positive else np.abs(given).max())
    y = np.log(given) - math.log(scale) if positive else given / scale
    floor = max(_rounding(given) / scale if scale > 1e-7 else 0.0, 1e-4)
    stray, noise = _strays(y, floor)
    kept = np.flatnonzero(~stray)
    if len(kept) < 2 * AT_THE_ENDS:
        return []
    z = y / noise
    fits = _pruned(z[kept], kept.astype(np.float64), floor / noise)
    edges = [0, *(int(kept[fit.cut]) for fit in fits), len(z)]
    steps = []
    for i, fit in enumerate(fits, 1):
        before, after = (
            math.exp(level * noise + math.log(scale)) if positive else level * noise * scale
            for level in (float(fit.before), float(fit.after))
        )
        edges[i], earliest, latest = _locate(z, fit, edges[i], edges[i - 1], edges[i + 1])
        if abs(after - before) >= smallest * abs(before):
            steps.append(Step(edges[i], before, after, earliest, latest))
    return steps
