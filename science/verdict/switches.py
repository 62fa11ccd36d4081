"""Members that jump together are the model's own on/off physics, and no outliers."""

from collections.abc import Sequence

import numpy as np

from ..ensemble.tables import Floats
from .diagnosis import Census
from .distances import Reference
from .members import Members
from .scales import Scales, scores

FEWEST = 3
ACCOMPANIED = 6.0
"""The largest score of a member whose jump others make too."""


def left_out_scores(
    reference: Reference, scales: Scales, signed: Floats, squares: Floats, count: int
) -> Floats:
    """Score one of the `count` members that make up `squares` against all the others."""
    others = np.sqrt(np.maximum(squares - signed**2, 0) / (count - 1))
    return scores(reference, np.abs(signed), scales.widen(others))


def jumping_together(
    members: Members, census: Census, scales: Scales, late: Sequence[str]
) -> Sequence[str]:
    """Give those of the `late` outliers that lie within the spread once all of them count."""
    while len(late) >= FEWEST:
        squares = census.squares + sum(members.signed(name) ** 2 for name in late)
        pool = squares, len(census.used) + len(late)
        kept = [
            name
            for name in late
            if left_out_scores(census.reference, scales, members.signed(name), *pool).max()
            < ACCOMPANIED
        ]
        if len(kept) == len(late):
            return kept
        late = kept
    return []
