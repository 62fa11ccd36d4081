"""Whether a forecast is significantly worse than its reference by more than a margin."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..errors import NoVerdictError, ProbworksError
from ..settings import unknown_name
from .aggregation import PART
from .field import START, Array, Field, apply, listed, positions, spelled
from .inference import Method, Sample, q_values, samples
from .state import State

SCATTERS = 2
"""A loss beyond this many standard deviations of the reference's single starts cannot pass."""


@dataclass(frozen=True)
class Finding:
    outcome: str
    """pass, fail, or error where no verdict is possible."""
    summary: str
    cells: Mapping[str, Field] = field(default_factory=dict)
    """score, reference, excess (beyond the margin), q_value and failed."""


def cell_name(field: Field, flat: int) -> str:
    index = np.unravel_index(flat, field.values.shape)
    labels = (f"{d} {spelled(field.labels(d)[i])}" for d, i in zip(field.dims, index, strict=True))
    return ", ".join(labels)


def _beyond(sample: Sample, best: float, share: float, amount: float) -> Sample:
    def loss(score: Field) -> Any:
        return abs(score - best) if np.isfinite(best) else score * -np.sign(best)

    def excess(score: Field, reference: Field) -> Field:
        allowed = loss(reference) + share * abs(loss(reference)) + amount
        return apply(np.subtract, loss(score), allowed)

    return replace(sample, combine=excess)


def _one_sided(sample: Sample, method: Method) -> Array:
    """The p-value of each cell against the claim that it lies within the margin."""
    found = method(sample)
    half, worse = found["p_value"].values / 2, found["estimate"].values > 0
    return np.where(worse, half, 1 - half)


def _finding(sample: Sample, q: Array, alpha: float) -> Finding:
    own, theirs = (Sample([side], sample.finish) for side in sample.sums)
    score, reference, excess = own.estimate, theirs.estimate, sample.estimate.values
    known = np.isfinite(reference.values)
    broken = known & ~np.isfinite(score.values)
    failed = broken | (known & (excess > 0) & (q <= alpha))
    scatter = np.nan_to_num(theirs.influence.std(0))
    unsure = known & ~failed & (excess > np.where(np.isnan(q), 0, SCATTERS * scatter))
    counts = [side.take(PART, -1).reduce(np.sum, START).values for side in sample.sums]

    whole = [np.isfinite(side.values).all() for side in sample.sums]

    def worst(cells: Array) -> str:
        size = np.nan_to_num(excess / np.abs(reference.values), nan=np.inf)
        at = int(np.where(cells, size, -np.inf).argmax())
        place = f" at {name}" if (name := cell_name(score, at)) else ""
        return f"{score.values.flat[at]:.4g} against {reference.values.flat[at]:.4g}{place}"

    of = f"of {known.sum()} values"
    if broken.any():
        said = "fail", f"no number for {broken.sum()} {of}: {worst(broken)}"
    elif not whole[0] and whole[1]:
        said = "fail", "the forecast holds NaN or infinity"
    elif (lost := (counts[1] - counts[0]).max()) > 0:
        said = "fail", f"the forecast has gaps: up to {lost:.0f} fewer points than the reference"
    elif failed.any():
        said = "fail", f"{failed.sum()} {of} significantly beyond the margin: {worst(failed)}"
    elif not whole[1]:  # unlike an empty bin, this hides points
        said = "error", "the reference or the truth holds NaN; for gaps in the truth, mask them"
    elif not known.any():
        said = "error", "the reference's score is undefined everywhere"
    elif unsure.any():
        said = "error", f"far worse, but the starts are too few or erratic to tell: {worst(unsure)}"
    else:
        left = f"; {(~known).sum()} more are undefined" * (not known.all())
        starts = own.labels.size
        said = "pass", f"none {of} significantly beyond the margin, over {starts} starts{left}"
    cells = {"excess": excess, "q_value": q, "failed": failed}
    both = {"score": score, "reference": reference}
    return Finding(*said, both | {name: score.like(values) for name, values in cells.items()})


def _shortfalls(state: State, reference: State) -> dict[str, Finding]:
    """Fail each score for which the forecast lacks what the reference was scored on."""
    own, found = {name: sums for name, _, _, sums in state.scored()}, {}
    for name, _, variable, sums in reference.scored():
        lacks = [] if name in own else [variable]
        for dim in (dim for dim in sums.dims if name in own and dim in own[name].dims):
            wanted = sums.labels(dim)
            if (absent := positions(own[name].labels(dim), wanted) < 0).any():
                lacks.append(f"{dim} {listed(wanted[absent])}")
        if lacks:
            found[name] = Finding("fail", f"the forecast has no {lacks[0]}, unlike the reference")
    return found


def judge(
    state: State,
    reference: State,
    method: Method,
    *,
    alpha: float = 0.05,
    margin: float = 0.0,
    absolute_margins: Mapping[str, float] | None = None,
) -> dict[str, Finding]:
    """Test every cell of every score, one-sided, at the false-discovery rate `alpha` for all.

    `margin` is a share of the reference's distance from a perfect score. `absolute_margins`, by
    `{metric}.{variable}` or by metric, replace it and are in the score's units.
    """
    if short := _shortfalls(state, reference):
        return short
    amounts, paired, tests = dict(absolute_margins or {}), samples(state, reference), {}
    for key in amounts.keys() - paired.keys() - state.metrics.keys():
        raise ProbworksError(f"absolute_margins: {unknown_name('score', key, paired)}")
    for name, metric, variable, _ in state.scored():
        if metric.best is not None:
            amount = amounts.get(name, amounts.get(name.removesuffix(f".{variable}")))
            allowed = (margin, 0.0) if amount is None else (0.0, amount)
            tests[name] = _beyond(paired[name], metric.best, *allowed)
    if not tests:
        raise NoVerdictError("None of the metrics has a better and a worse; add one such as rmse.")
    with np.errstate(all="ignore"):
        p = [_one_sided(sample, method) for sample in tests.values()]
        q = np.split(q_values(np.concatenate(p, None)), np.cumsum([x.size for x in p])[:-1])
        return {
            name: _finding(sample, own.reshape(sample.estimate.values.shape), alpha)
            for (name, sample), own in zip(tests.items(), q, strict=True)
        }
