"""How sure a score is, or a difference between two models on the same starts.

Each method gives an estimate, a standard error, an interval and a two-sided p-value.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ProbworksError
from .aggregation import PART, means
from .field import START, Array, Field, apply, listed, positions
from .metric import Parts
from .state import State, as_dataset
from .units import common

if TYPE_CHECKING:
    import xarray as xr

Estimate = dict[str, Field]
_STEP = 1e-5


def _difference(*scores: Field) -> Field:
    return scores[0] - scores[1] if len(scores) > 1 else scores[0]


@dataclass(frozen=True)
class Sample:
    """One score's sums for each unit, of one model or of several on the same units."""

    sums: Sequence[Field]
    finish: Callable[[Parts], Field]
    unit: str = START
    combine: Callable[..., Field] = _difference
    """From each model's score to the quantity of interest."""

    @property
    def labels(self) -> Array:
        return self.sums[0].labels(self.unit)

    def of(self, sums: Sequence[Field]) -> Field:
        return self.combine(*(self.finish(means(side)) for side in sums))

    @cached_property
    def estimate(self) -> Field:
        return self.of([side.reduce(np.sum, self.unit) for side in self.sums])

    @cached_property
    def influence(self) -> Array:
        """[unit, ...]: the first-order change when the mean sums are replaced by each unit's."""
        centres = [side.reduce(np.mean, self.unit) for side in self.sums]
        up, down = (
            self.of([c + step * (s - c) for s, c in zip(self.sums, centres, strict=True)])
            for step in (_STEP, -_STEP)
        )
        return np.asarray((up - down).laid_out([self.unit, *self.estimate.dims]) / (2 * _STEP))


@dataclass(frozen=True)
class Method:
    name: str
    function: Callable[[Sample, float, float], dict[str, Any]]
    """Given a sample, alpha and the null value."""
    least: int = 2
    """The fewest units it can work with."""
    evenly_spaced: bool = False

    def require(self, units: Array) -> None:
        if units.size < self.least:
            raise ProbworksError(
                f"{self.name} needs at least {self.least} start times, and there are {units.size}."
            )
        if self.evenly_spaced and units.dtype.kind in "mMiuf":
            steps = np.diff(units)
            if (uneven := ~np.isclose(steps / np.abs(steps).min(), steps[0] / abs(steps[0]))).any():
                raise ProbworksError(
                    f"{self.name} needs evenly spaced start times, and there is a gap after "
                    f"{listed(units[:-1][uneven])}. Choose a stretch without gaps, or the method "
                    "bootstrap_cluster."
                )

    def __call__(self, sample: Sample, alpha: float = 0.05, null_value: float = 0.0) -> Estimate:
        if not 0 < alpha < 1:
            raise ProbworksError(f"alpha lies between 0 and 1, unlike {alpha}.")
        self.require(sample.labels)
        with np.errstate(all="ignore"):
            found = self.function(sample, alpha, null_value)
            estimate = sample.estimate
        shape = estimate.values.shape
        return {"estimate": estimate} | {
            k: estimate.like(v.reshape(shape)) for k, v in found.items()
        }


@dataclass(frozen=True)
class TTest:
    """The delta method: from each unit's influence to a standard error and degrees of freedom."""

    error: Callable[[Array], tuple[Array, int]]

    def test(self, estimate: Array, influence: Array, alpha: float, null: float) -> dict[str, Any]:
        from scipy.special import stdtr, stdtrit

        error, degrees = self.error(influence)
        reach = error * stdtrit(degrees, 1 - alpha / 2)
        t = np.where((estimate == null) & (error == 0), 0, np.abs(estimate - null) / error)
        return {
            "standard_error": np.asarray(error),
            "lower": np.asarray(estimate - reach),
            "upper": np.asarray(estimate + reach),
            "p_value": np.asarray(2 * stdtr(degrees, -t)),
        }

    def __call__(self, sample: Sample, alpha: float, null: float) -> dict[str, Any]:
        return self.test(sample.estimate.values, sample.influence, alpha, null)


def _iid_error(u: Array) -> tuple[Array, int]:
    return np.sqrt((u**2).sum(0) / (len(u) - 1) / len(u)), len(u) - 1


def t_iid() -> Method:
    """Student's t, for units that are independent."""
    return Method("t_iid", TTest(_iid_error))


def _ar2_error(u: Array) -> tuple[Array, int]:
    error, degrees = _iid_error(u)
    variance = error**2 * len(u)
    r1, r2 = (np.where(variance != 0, (u[k:] * u[:-k]).mean(0) / variance, 0) for k in (1, 2))
    phi1, phi2 = r1 * (1 - r2) / (1 - r1**2), (r2 - r1**2) / (1 - r1**2)
    return error * np.sqrt((1 - r1 * phi1 - r2 * phi2) / (1 - phi1 - phi2) ** 2), degrees


def t_ar2() -> Method:
    """Student's t, with the error inflated as for a fitted AR(2) process (Geer 2016)."""
    return Method("t_ar2", TTest(_ar2_error), least=3, evenly_spaced=True)


def t_hac(*, v0: float = 0.4) -> Method:
    """The equal-weighted cosine estimate on v0·n^(2/3) terms (Lazarus et al. 2018)."""

    def error(u: Array) -> tuple[Array, int]:
        n = len(u)
        terms = min(max(int(v0 * n ** (2 / 3)), 1), n - 1)
        angles = np.outer(np.arange(1, terms + 1), np.arange(n) + 0.5) * np.pi / n
        projections = np.tensordot(math.sqrt(2 / n) * np.cos(angles), u, 1)
        return np.sqrt((projections**2).mean(0) / n), terms

    return Method("t_hac", TTest(error), evenly_spaced=True)


def q_values(p_values: Array) -> Array:
    """The least false-discovery rate at which each is significant (Benjamini and Hochberg 1995).

    NaN is no test, and stays NaN.
    """
    flat = np.ravel(p_values)
    order = np.argsort(flat)[: np.count_nonzero(~np.isnan(flat))]
    scaled = flat[order] * order.size / np.arange(1, order.size + 1)
    q = np.full(flat.size, np.nan)
    q[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return q.reshape(np.shape(p_values))


def with_q_values(estimates: Mapping[str, Estimate]) -> dict[str, Estimate]:
    """Add `q_value`, taking every cell of every estimate as one family of tests."""
    p_values = [estimate["p_value"] for estimate in estimates.values()]
    q = q_values(np.concatenate([p.values.ravel() for p in p_values]))
    pieces = np.split(q, np.cumsum([p.values.size for p in p_values])[:-1])
    return {
        name: estimate | {"q_value": p.like(piece.reshape(p.values.shape))}
        for (name, estimate), p, piece in zip(estimates.items(), p_values, pieces, strict=True)
    }


def _paired(name: str, sums: Field, other: Field | None) -> Field:
    if other is None or set(other.dims) != set(sums.dims):
        raise ProbworksError(f"The baseline has no {name} over the same dimensions.")
    for dim in sums.dims:
        ours, theirs = sums.labels(dim), other.labels(dim)
        if ours.size != theirs.size or (positions(theirs, ours) < 0).any():
            raise ProbworksError(
                f"{name} cannot be paired: the forecast has {dim} {listed(ours)} and the baseline "
                f"{listed(theirs)}."
            )
        other = other if np.array_equal(ours, theirs) else other.select(dim, ours)
    return Field(other.laid_out(sums.dims), sums.dims, sums.coords)


def samples(state: State, baseline: State | None = None, unit: str = START) -> dict[str, Sample]:
    """Each score's sample. With a baseline the quantity is forecast minus baseline."""
    if unit != START:
        state, baseline = state.pooled(), baseline and baseline.pooled()
    if baseline and baseline.about.get("grid") != state.about.get("grid"):
        grids = f"{state.about.get('grid')} and the baseline on {baseline.about.get('grid')}"
        raise ProbworksError(f"The forecast was scored on {grids}.")
    others = {(n, m.definition): sums for n, m, _, sums in baseline.scored()} if baseline else {}
    found = {}
    for name, metric, variable, sums in state.scored():
        if unit not in sums.dims or unit == PART:
            raise ProbworksError(
                f"{name} has no sums for each {unit}; score it with by_start=True."
            )
        found[name] = Sample([sums], metric.finish, unit)
        if baseline:
            other = _paired(name, sums, others.get((name, metric.definition)))
            common(forecast=state.units[variable], baseline=baseline.units[variable])
            found[name] = replace(found[name], sums=[sums, other])
    return found


def estimates(
    state: State,
    method: Method,
    baseline: State | None = None,
    *,
    unit: str = START,
    alpha: float = 0.05,
    null_value: float = 0.0,
) -> dict[str, Field]:
    """Give `{quantity}.{metric}.{variable}`, where `significant` is p ≤ alpha, `discovery` q."""
    each = {k: method(s, alpha, null_value) for k, s in samples(state, baseline, unit).items()}
    found: dict[str, Field] = {}
    for name, estimate in with_q_values(each).items():
        estimate["significant"] = apply(np.less_equal, estimate["p_value"], alpha)
        estimate["discovery"] = apply(np.less_equal, estimate["q_value"], alpha)
        found |= {f"{quantity}.{name}": field for quantity, field in estimate.items()}
    return found


def infer(
    state: State, method: Method, baseline: State | None = None, **options: Any
) -> "xr.Dataset":
    """`estimates` as a Dataset. With a baseline they are those of forecast minus baseline."""
    return as_dataset(estimates(state, method, baseline, **options))
