"""probtest's tolerances: how far the members of a perturbed ensemble stray from the reference."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import ProbworksError
from .coverage import Variables, align, deviation
from .tables import Floats, Stats, Table, Tolerances


@dataclass(frozen=True)
class Spread:
    tolerances: Tolerances
    members: int
    unperturbed: Sequence[str]
    """The members whose stats equal the reference's."""


def member_deviation(reference: Stats, variables: Variables, member: Stats) -> Floats:
    """Give a member's deviation by variable, step and statistic, or refuse a broken member."""
    aligned = align(reference, member)
    measure = variables.largest(deviation(aligned.reference, aligned.current))
    if aligned.gaps or np.isinf(measure).any():
        raise ProbworksError(
            f"{member.source or 'A member'} cannot give tolerances beside "
            f"{reference.source or 'the reference'}: "
            f"{'; '.join(aligned.gaps) or 'their difference overflows'}. "
            "Run that member again, or leave it out."
        )
    return measure


def never_shrinking(measure: Floats) -> Floats:
    """Take the running maximum over steps, the last axis but one. Empty cells stay empty."""
    return np.where(np.isnan(measure), np.nan, np.fmax.accumulate(measure, axis=-2))


def as_tolerances(reference: Stats, variables: Variables, largest: Floats) -> Tolerances:
    """Lay out the members' largest deviations as probtest does, with statistics sorted by name."""
    order = np.argsort(reference.statistics)
    return Table(
        variables.names, sorted(reference.statistics), never_shrinking(largest)[..., order]
    )


def derive_tolerances(reference: Stats, members: Iterable[Stats], *, minimum: float = 0) -> Spread:
    """Take the largest deviation over heights, members and earlier steps, at least `minimum`.

    Members are used one at a time, so a generator keeps memory flat.
    """
    variables = Variables(reference)
    largest = np.full((len(variables.names), *reference.values.shape[1:]), np.nan)
    count, unperturbed = 0, []
    for count, member in enumerate(members, 1):
        measure = member_deviation(reference, variables, member)
        largest = np.fmax(largest, measure)
        if not (measure > 0).any():
            unperturbed.append(member.source or f"member {count}")
    if not count:
        raise ProbworksError("Tolerances need at least one member.")
    tolerances = as_tolerances(reference, variables, np.maximum(largest, minimum))
    return Spread(tolerances, count, unperturbed)
