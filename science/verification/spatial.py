"""Scores of patterns: over neighbourhoods, and of several values taken as one vector."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ..errors import ProbworksError
from .ensemble import skill_less_half_spread
from .field import LATITUDE, LEAD, LONGITUDE, MEMBER, START, Array, Field, apply, stack
from .grids import HORIZONTAL
from .metric import Metric, Pair, Parts, Transform, statistic, with_members
from .transforms import padded, tiles


def _window_sums(values: Array, window: int, axis: int) -> Array:
    """Sum every window that fits, by doubling. A NaN reaches only the windows that hold it."""
    values = np.moveaxis(values, axis, 0)
    count, offset, pieces = len(values) - window + 1, 0, []
    for bit in range(window.bit_length()):
        if bit:
            values = values[: -(1 << bit - 1)] + values[1 << bit - 1 :]
        if window >> bit & 1:
            pieces.append(values[offset : offset + count])
            offset += 1 << bit
    return np.moveaxis(sum(pieces[1:], pieces[0]), 0, axis)


def fractions(field: Field, window: int, wrap_longitude: bool) -> Field:
    """The mean of the square window round each point, and 0 where that crosses an edge."""
    if window % 2 == 0:
        raise ProbworksError(f"a window has an odd number of points, not {window}")
    wide, centres = padded(field, window, wrap_longitude)
    sums = _window_sums(wide.values, window, field.axis(LATITUDE))
    sums = _window_sums(sums, window, field.axis(LONGITUDE))
    shares = np.zeros(field.values.shape, sums.dtype)
    np.divide(sums, window**2, out=shares[tuple(centres.get(d, slice(None)) for d in field.dims)])
    return field.like(shares)


def _squared_fractions(pair: Pair) -> Parts:
    return {
        "SquaredFractionsError": apply(np.square, pair.forecast - pair.truth),
        "SquaredPredictionFraction": apply(np.square, pair.forecast),
        "SquaredTargetFraction": apply(np.square, pair.truth),
    }


def fss(windows: Sequence[int], *, wrap_longitude: bool = False) -> Metric:
    """The fractions skill score of events: 1 - ⟨(F - O)²⟩/(⟨F²⟩ + ⟨O²⟩) (Roberts and Lean 2008)."""
    sizes = [int(size) for size in np.atleast_1d(windows)]
    if not sizes:
        raise ProbworksError("fss needs at least one window")

    def smooth(field: Field, _: str) -> Field:
        if ((field.values < 0) | (field.values > 1)).any():
            raise ProbworksError("it scores events or probabilities; put `exceeds` before it")
        return stack("neighborhood_size", {n: fractions(field, n, wrap_longitude) for n in sizes})

    def finish(means: Parts) -> Field:
        error, forecast, truth = means.values()
        return apply(np.subtract, 1, error / (forecast + truth))

    smoothing = Transform(f"fractions({sizes}, {wrap_longitude})", smooth, across=HORIZONTAL)
    return Metric(statistic(_squared_fractions), finish, power=0, best=1).after(smoothing)


def _vectors(pair: Pair, dim: str) -> tuple[Array, Array, Field]:
    """The members as [member, dim, ...], the truth as [dim, ...], and a field of the rest."""
    forecast = with_members(pair, 2).forecast
    if dim in (START, LEAD, MEMBER) or MEMBER in pair.truth.dims:
        raise ProbworksError(f"it needs a single truth, and cannot take vectors along {dim}")
    rest = forecast.take(MEMBER, slice(1)).take(dim, 0).take(MEMBER, 0)
    members = np.ascontiguousarray(forecast.laid_out([MEMBER, dim, *rest.dims]))
    return members, pair.truth.spread_over({dim: forecast.sizes[dim]} | rest.sizes), rest


def _total_distance(members: Array, point: Array) -> Array:
    total = np.zeros(point.shape[1:])
    for member in members:
        step = member - point
        total += np.sqrt(np.einsum("i...,i...->...", step, step))
    return total


def _energy(pair: Pair, dim: str, fair: bool) -> Parts:
    members, truth, rest = _vectors(pair, dim)
    size = len(members)
    between = sum(_total_distance(members[:i], members[i]) for i in range(1, size))
    return {
        "EnergyScoreSkill": rest.like(_total_distance(members, truth) / size),
        "EnergyScoreSpread": rest.like(2 * between / (size * (size - fair))),
    }


def energy(dim: str, *, fair: bool = True) -> Metric:
    """The CRPS with the Euclidean norm along `dim` (Gneiting and Raftery 2007)."""
    return Metric(statistic(_energy, dim, fair, across=dim), skill_less_half_spread)


def _variogram(pair: Pair, dim: str, p: float) -> Parts:
    members, truth, rest = _vectors(pair, dim)
    total = np.zeros(rest.values.shape) + 0 * (truth[0] + members[0, 0])
    for i, j in combinations(range(len(truth)), 2):
        steps = np.abs(members[:, i] - members[:, j])
        steps **= p
        total += 2 * np.square(np.abs(truth[i] - truth[j]) ** p - steps.mean(0))
    return {"VariogramScore": rest.like(total)}


def variogram(dim: str, *, p: float = 0.5) -> Metric:
    """Σ(|oᵢ - oⱼ|ᵖ - mean|xᵢ - xⱼ|ᵖ)² over ordered pairs along `dim` (Scheuerer, Hamill 2015)."""
    if p <= 0:
        raise ProbworksError(f"the order p must be above 0, not {p}")
    return Metric(statistic(_variogram, dim, p, across=dim), power=2 * p)


def tiled_energy(
    window: int = 3, *, fair: bool = True, wrap_longitude: bool | None = None
) -> Metric:
    """The energy score of the square window round each point."""
    return energy("window", fair=fair).after(tiles(window, wrap_longitude=wrap_longitude))


def tiled_variogram(
    window: int = 3, *, p: float = 0.5, wrap_longitude: bool | None = None
) -> Metric:
    """The variogram score of the square window round each point."""
    return variogram("window", p=p).after(tiles(window, wrap_longitude=wrap_longitude))
