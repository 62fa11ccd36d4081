"""Scoring one block of a variable: every statistic, reduced to its sums."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from ..errors import ProbworksError
from ..settings import unknown_name
from .aggregation import Aggregation, aggregate
from .field import LATITUDE, Field, where
from .metric import MASK, Metric, Pair, Parts, transformed


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """Say what was being done before a message that gives only the cause."""
    try:
        yield
    except ProbworksError as error:
        raise type(error)(f"{what}: {str(error).rstrip('.')}.") from None


def _masked(pair: Pair) -> Pair:
    """Treat points whose `mask` coordinate is false as gaps in the truth."""
    truth = pair.truth
    for side in (pair.forecast, pair.truth):
        if MASK in side.coords:
            truth = where(side.coords[MASK] != 0, truth)
    return pair if truth is pair.truth else replace(pair, truth=truth)


def statistics(pair: Pair, metrics: Mapping[str, Metric]) -> Iterator[tuple[str, Pair, Parts]]:
    """Each distinct statistic: its first metric's name, the transformed pair, and its parts."""
    pair, done = pair if pair.missing == "propagate" else _masked(pair), set()
    for name, metric in metrics.items():
        if metric.definition not in done:
            done.add(metric.definition)
            with blaming(f"{name} of {pair.variable}"):
                changed = transformed(pair, metric.statistic.transforms)
                yield name, changed, metric.statistic.function(changed)


def block_sums(
    pair: Pair, metrics: Mapping[str, Metric], aggregation: Aggregation, dims: Sequence[str]
) -> tuple[dict[str, Field], set[str]]:
    """Give the sums by definition, and the dimensions that the data and statistics had."""
    sums, seen = {}, {*pair.forecast.dims, *pair.forecast.coords}
    if aggregation.reduce is None:  # the dimensions of an unstructured or curvilinear grid
        places = (side.coords.get(LATITUDE) for side in (pair.forecast, pair.truth))
        dims = [*dims, "ncells", "cell", *(dim for place in places if place for dim in place.dims)]
    for name, changed, parts in statistics(pair, metrics):
        seen.update(*(part.dims for part in parts.values()))
        with blaming(f"{name} of {pair.variable}"):
            if (found := aggregate(changed, parts, aggregation, dims)) is not None:
                sums[metrics[name].definition] = found
        del parts
    return sums, seen


def require_reduced(aggregation: Aggregation, seen: set[str]) -> None:
    """A dimension to average over may be absent from some variables, but not from all."""
    for dim in aggregation.reduce or ():
        if dim not in seen:
            raise ProbworksError(f"reduce: {unknown_name('dimension', dim, seen)}")
