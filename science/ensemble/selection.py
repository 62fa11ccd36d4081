"""Choosing few members whose tolerances let all the others pass."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..errors import ProbworksError
from .check import variable_slack
from .coverage import Variables, some
from .tables import Floats, Stats
from .tolerance import Spread, as_tolerances, member_deviation, never_shrinking

FACTOR_STEP = 5


@dataclass(frozen=True)
class Selection:
    members: Sequence[int]
    """Numbered from 1, in the order they were chosen."""
    passing: Sequence[int]
    """How many members passed at the lowest factor after each choice."""
    factor: float
    spread: Spread


def _covering(
    needs: Floats,
    slack: Floats,
    offers: Floats,
    open_cells: NDArray[np.intp],
    candidates: NDArray[np.intp],
) -> NDArray[np.intp]:
    """Keep the candidates that allow what a member needs in all its open cells."""
    start, size = 0, 16  # most candidates drop out in the first few cells
    while start < len(open_cells) and len(candidates):
        cells = open_cells[start : start + size]
        short = needs[cells] - offers[np.ix_(candidates, cells)] > slack[cells]
        candidates, start, size = candidates[~short.any(axis=1)], start + size, 4 * size
    return candidates


def select_members(
    reference: Stats, members: Iterable[Stats], *, most: int, min_factor: float, max_factor: float
) -> Selection:
    """Add, up to `most` times, the failing member that leaves the fewest others failing.

    If some still fail, raise the factor in steps of 5. A selection's tolerance is the maximum of
    its members' own, so each member is reduced once and no tolerance is derived twice.
    """
    variables = Variables(reference)
    sources, reduced = [], []
    for member in members:
        sources.append(member.source)
        reduced.append(member_deviation(reference, variables, member))
    deviations = np.array(reduced)
    needs = deviations.reshape(len(reduced), -1)
    own = never_shrinking(deviations).reshape(needs.shape)
    offers = min_factor * own
    slack = np.broadcast_to(variable_slack(reference, variables), deviations.shape[1:]).ravel()

    chosen: list[int] = []
    passing = []
    failing, still_open = np.arange(len(needs)), ~np.isnan(needs)
    while len(failing) and len(chosen) < most:
        settles = np.zeros(len(needs), dtype=int)
        for n in failing:
            cells = np.flatnonzero(still_open[n])
            settles[_covering(needs[n], slack, offers, cells, failing[failing != n])] += 1
        best = int(failing[settles[failing].argmax()])
        still_open &= needs - offers[best] > slack
        failing = failing[still_open[failing].any(axis=1) & (failing != best)]
        chosen.append(best)
        passing.append(len(needs) - len(failing))

    tolerance = own[chosen].max(axis=0)

    def outside(raises: int) -> NDArray[np.bool_]:
        excess: Floats = needs[failing] - (min_factor + FACTOR_STEP * raises) * tolerance
        return excess > slack

    tries = range(int(min((max_factor - min_factor) // FACTOR_STEP, 2**53)) + 1)
    raises = bisect_left(tries, True, key=lambda raises: not outside(raises).any())
    if raises not in tries:
        blamed = outside(tries[-1]).reshape(len(failing), len(variables.names), -1).any(axis=2)
        order = np.argsort(-blamed.sum(axis=0), kind="stable")[: blamed.any(axis=0).sum()]
        raise ProbworksError(
            f"Could not find {most} members whose tolerances pass all the others, even with the "
            f"factor {min_factor + FACTOR_STEP * tries[-1]:g}. The most sensitive variables are "
            f"{some(variables.names[n][1] for n in order)}. Allow more members or a larger factor."
        )
    spread = Spread(
        as_tolerances(reference, variables, deviations[chosen].max(axis=0)),
        len(needs),
        [source for source, row in zip(sources, needs, strict=True) if not (row > 0).any()],
    )
    return Selection([n + 1 for n in chosen], passing, min_factor + FACTOR_STEP * raises, spread)
