"""Scoring loaders chunk by chunk, in threads and in bounded memory."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..errors import ProbworksError
from ..fields.blocks import in_threads
from ..settings import unknown_name
from . import loaders
from .aggregation import Aggregation
from .bins import by_value
from .blocks import blaming, block_sums, require_reduced
from .field import LEAD, LEVEL, REPORT, START, Array, Field, stack
from .gridded import Gridded
from .grids import HORIZONTAL, conform, describe, same_points
from .loader import Loader
from .metric import COMPONENT, Climate, Metric, Pair
from .state import Key, State, total
from .times import duration, instant, series
from .units import common

T = TypeVar("T")
Progress = Callable[[int, int], None]

BLOCK = 1 << 20
"""Values scored together: enough to hide the cost of a NumPy call, few enough to stay in cache."""
SLAB = 1 << 24
"""Values beyond which stored chunks are rather decompressed again than held together."""
BY_START_BYTES = 32 << 20
"""Up to this size, sums are kept for each start unless the caller says otherwise."""


@dataclass(frozen=True, eq=False)
class _Subject:
    """A variable, or a vector of them, and the metrics that score it."""

    name: str
    components: tuple[str, ...]
    metrics: Mapping[str, Metric]
    units: str
    levels: Array | None


@dataclass(frozen=True)
class _Slab:
    """What one thread reads at once."""

    subject: _Subject
    starts: Array
    leads: Array
    levels: Array | None


def _cuts(size: int, step: int) -> list[slice]:
    return [slice(first, first + step) for first in range(0, size, step)]


def _groups(loader: Loader, dim: str, times: Array, step: int) -> list[Array]:
    """Cut times into groups of `step`, in line with the chunks they are stored in."""
    held = loader.times(dim)
    place = np.arange(times.size) if held is None else np.searchsorted(held, times)
    return np.split(times, np.flatnonzero(np.diff(place // step)) + 1)


class _Sums:
    """Adds the sums of blocks as they come. Those with the same labels take no more room."""

    def __init__(self, by_start: bool | None) -> None:
        self.pieces: dict[Key, dict[Any, Field]] = {}
        self.by_start, self._may_pool, self._bytes = by_start is not False, by_start is None, 0

    def add(self, key: Key, sums: Field) -> None:
        pieces = self.pieces.setdefault(key, {})
        if self._may_pool and not self.by_start and START in sums.dims:
            sums = sums.reduce(np.sum, START)
        labels = tuple((dim, sums.labels(dim).tobytes()) for dim in sums.dims)
        pieces[labels] = pieces[labels] + sums if labels in pieces else sums
        if len(pieces) > 1000 and (START not in sums.dims or sums.values.size < 4096):
            self.pieces[key] = {None: total(list(pieces.values()))}
        self._bytes += sums.values.nbytes
        if self._may_pool and self.by_start and self._bytes > BY_START_BYTES:
            held, self.pieces, self.by_start = self.pieces, {}, False
            for old, pieces in held.items():
                for piece in pieces.values():
                    self.add(old, piece)


class Evaluation:
    """A forecast, a truth and what to make of them, checked before any field is read.

    Sources that are no loaders are opened as a forecast, an analysis and a climatology. By default
    every start, lead and level of the forecast is scored, for the variables on both sides.
    """

    def __init__(
        self,
        forecast: Any,
        truth: Any,
        metrics: Mapping[str, Metric],
        *,
        aggregation: Aggregation | None = None,
        climatology: Any = None,
        variables: Sequence[str] | None = None,
        levels: Sequence[float] | None = None,
        init_times: Any = None,
        lead_times: Any = None,
    ) -> None:
        self.forecast = forecast if isinstance(forecast, Loader) else loaders.forecast(forecast)
        self.truth = truth if isinstance(truth, Loader) else loaders.analysis(truth)
        opened = climatology is None or isinstance(climatology, Loader)
        self.climatology: Any = climatology if opened else loaders.climatology(climatology)
        self.metrics, self.aggregation = dict(metrics), aggregation or Aggregation()
        self.starts = self._times(START, init_times, instant)
        self.leads = self._times(LEAD, lead_times, duration)
        if self.truth.sparse and REPORT not in self.aggregation.dims:
            raise ProbworksError(
                f"Station reports are averaged over {REPORT!r}: add it to `reduce`, and keep "
                "stations apart with a bin by the value of stationName."
            )
        shared = [name for name in self.forecast.weather if self.truth.has(name)]
        self.left_out = [] if variables else [v for v in self.forecast.weather if v not in shared]
        self.variables, self.levels = variables or shared, levels
        self.subjects = self._subjects(self.variables, levels)
        flat = (self.forecast.layout(s.components[0]).levels is None for s in self.subjects)
        if levels is not None and isinstance(self.forecast, Gridded) and all(flat):
            raise ProbworksError("`levels` are given, but no variable has levels; use `rename`.")
        self._lock, self._yearly_mean = threading.Lock(), cache(self._read_yearly_mean)

    @property
    def paths(self) -> list[Path]:
        sides = filter(None, (self.forecast, self.truth, self.climatology))
        return [path for side in sides for path in side.paths]

    def _times(self, dim: str, given: Any, parse: Callable[[Any], Any]) -> Array:
        with blaming(f"{dim}s"):
            if given is not None:
                return series(given, parse)
            if (held := self.forecast.times(dim)) is None or not held.size:
                raise ProbworksError(
                    f"{self.forecast.name} has no {dim} to go by; list the {dim}s, or `rename` "
                    "the dimension that holds them"
                )
        return held

    def _subjects(self, variables: Sequence[str], levels: Sequence[float] | None) -> list[_Subject]:
        if not self.metrics:
            raise ProbworksError("Name at least one metric.")
        if not variables:
            raise ProbworksError(
                f"The forecast has {', '.join(self.forecast.variables) or 'no variable'} and the "
                f"truth {', '.join(self.truth.variables) or 'none'}: no variable is on both "
                "sides. Use `rename`."
            )
        wanted: dict[tuple[str, tuple[str, ...]], dict[str, Metric]] = {}
        for name, metric in self.metrics.items():
            own = variables if metric.variables is None else metric.variables
            if not own:
                raise ProbworksError(f"The metric {name} is limited to no variable.")
            for subject in [metric.vector] if metric.vector else [(v, (v,)) for v in own]:
                wanted.setdefault(subject, {})[name] = metric
        subjects = []
        for (name, components), metrics in wanted.items():
            units = ""
            for variable in components:
                for side, loader in (("forecast", self.forecast), ("truth", self.truth)):
                    with blaming(f"The {side} {loader.name}, for {variable}"):
                        loader.check(variable, self.starts, self.leads)
                        layout = loader.layout(variable)
                with blaming(variable):
                    own_layout = self.forecast.layout(variable)
                    units = common(forecast=own_layout.units, truth=layout.units, vector=units)
            chosen = own_layout.levels if levels is None else np.array(list(dict.fromkeys(levels)))
            subjects.append(_Subject(name, components, metrics, units, chosen))
        return subjects

    def _slabs(self, subject: _Subject, starts: Array, leads: Array) -> list[_Slab]:
        own, other = (side.layout(subject.components[0]) for side in (self.forecast, self.truth))
        size, levels = max(own.values, other.values) * len(subject.components), [subject.levels]
        if subject.levels is not None and own.levels is not None:
            statistics: list[Any] = [metric.statistic for metric in subject.metrics.values()]
            whole = any(LEVEL in step.across for s in statistics for step in (s, *s.transforms))
            whole |= bool(self.forecast.interpolation or self.truth.interpolation)
            count = subject.levels.size
            step = count if whole else min(count, max(own.together[2], 4 * BLOCK // size))
            levels, size = [subject.levels[cut] for cut in _cuts(count, step)], size * step
        steps = []
        for times, stored in ((leads, own.together[1]), (starts, own.together[0])):
            step = stored * max(1, BLOCK // (size * stored))
            step = max(1, min(step, SLAB // size))
            steps.append(10**9 if self.truth.all_leads and times is leads else step)
            size *= min(steps[-1], times.size)
        slabs = [
            _Slab(subject, *selection)
            for selection in product(
                _groups(self.forecast, START, starts, steps[1]),
                _groups(self.forecast, LEAD, leads, steps[0]),
                levels,
            )
        ]
        # Slabs that are valid at the same time follow each other, and share the truth in the cache.
        return sorted(slabs, key=lambda slab: slab.starts[0] + slab.leads[0])

    def _load(self, side: str, variable: str, slab: _Slab, truth: Field | None = None) -> Field:
        loader: Loader = getattr(self, side)
        with blaming(f"The {side} {loader.name}, for {variable}"):
            field = loader.load(variable, slab.starts, slab.leads, slab.levels)
            for step in loader.interpolation:
                field = step(field, variable, truth)
        return field

    def _read_yearly_mean(self, variable: str) -> Field:
        with blaming(f"the climatology {self.climatology.name}"):
            mean: Field = self.climatology.yearly_mean(variable)
        return mean

    def _normal(self, slab: _Slab, truth: Field, variable: str, *, yearly: bool = False) -> Field:
        if variable not in self.climatology.variables:
            known = self.climatology.variables
            raise ProbworksError(f"in the climatology, {unknown_name('variable', variable, known)}")
        if yearly:
            with self._lock:
                field = self._yearly_mean(variable)
            for step in self.climatology.interpolation:
                field = step(field, variable, truth)
        else:
            common(forecast=slab.subject.units, climatology=self.climatology.layout(variable).units)
            field = self._load("climatology", variable, slab, truth)
        if lone := {*HORIZONTAL, LEVEL} & set(field.dims) - set(truth.dims):
            raise ProbworksError(
                f"the climatology has the dimension {min(lone)} and the truth not; give it an "
                "`interpolation`, or `select`"
            )
        if LEVEL in truth.dims and LEVEL not in field.dims:
            raise ProbworksError("the climatology has no levels")
        return conform(field, truth, "the climatology")

    def _pairs(self, slab: _Slab) -> Iterator[Pair]:
        subject, sides = slab.subject, {}
        for variable in subject.components:
            truth = self._load("truth", variable, slab)
            forecast = self._load("forecast", variable, slab, truth)
            with blaming(variable):
                sides[variable] = same_points(forecast, truth)
        forecast, truth = sides[variable]
        if subject.components != (subject.name,):
            forecast, truth = (
                stack(COMPONENT, {v: s[n] for v, s in sides.items()}) for n in (0, 1)
            )
        cuts = [(slice(None), slice(None))]
        if not self.truth.sparse:
            fits = max(1, BLOCK * slab.starts.size * slab.leads.size // forecast.values.size)
            by_start = _cuts(slab.starts.size, max(1, fits // slab.leads.size))
            cuts = list(product(by_start, _cuts(slab.leads.size, fits)))
        for i, j in cuts:
            f, o = (
                x if len(cuts) == 1 else x.take(START, i).take(LEAD, j) for x in (forecast, truth)
            )
            normal = partial(
                self._normal, replace(slab, starts=slab.starts[i], leads=slab.leads[j]), o
            )
            climate = Climate(normal, partial(normal, yearly=True)) if self.climatology else None
            yield Pair(f, o, subject.name, subject.units, self.aggregation.missing, climate)

    def map(
        self,
        function: Callable[[Pair, Mapping[str, Metric]], T],
        starts: slice = slice(None),
        leads: slice = slice(None),
        progress: Progress | None = None,
    ) -> Iterator[list[T]]:
        """Call a function on every block and its metrics. Gives the answers slab by slab."""

        def answers(slab: _Slab) -> list[T]:
            with np.errstate(all="ignore"):
                return [function(pair, slab.subject.metrics) for pair in self._pairs(slab)]

        # Once glibc has seen so large a block freed, it reuses memory instead of mapping each
        # array anew, which costs more than the arithmetic.
        np.empty(31 << 20, np.uint8)
        times = self.starts[starts], self.leads[leads]
        if not (times[0].size and times[1].size):
            raise ProbworksError(f"This share of the {self.starts.size} starts is empty.")
        each = [self._slabs(subject, *times) for subject in self.subjects]
        # The first slab of every variable goes first, so that a mistake shows at once.
        slabs = [own[0] for own in each] + [slab for own in each for slab in own[1:]]
        for done, found in enumerate(in_threads(answers, slabs), 1):
            yield found
            if progress:
                progress(done, len(slabs))

    def state(
        self,
        *,
        by_start: bool | None = None,
        starts: slice = slice(None),
        leads: slice = slice(None),
        progress: Progress | None = None,
    ) -> State:
        """Score all, or a slice of the starts and leads. `progress` gets chunks done and due.

        `by_start` keeps the sums of each start, which uncertainty is estimated from, beside the
        scores that pool them. By default they are kept while they are small.
        """
        aggregation, dims = self.aggregation, self.aggregation.dims
        sparse, bins = self.truth.sparse, list(aggregation.bins)
        kept = any(factor.dim == START for factor in bins)
        if kept or not (sparse or START in dims):
            by_start = False
        if by_start is not False:
            dims = tuple(dim for dim in dims if dim != START)
            bins += [by_value(START)] * sparse
        if sparse and aggregation.reduce is None and all(f.dim != LEAD for f in bins):
            bins.append(by_value(LEAD))
        aggregation = replace(aggregation, bins=bins)

        def score(pair: Pair, metrics: Mapping[str, Metric]) -> tuple[Any, ...]:
            return (
                pair.variable,
                describe(pair.truth),
                *block_sums(pair, metrics, aggregation, dims),
            )

        times = self.starts[starts], self.leads[leads]
        sums, seen, grids = _Sums(by_start), set[str](), dict[str, None]()
        for done, blocks in enumerate(self.map(score, starts, leads, progress), 1):
            for variable, grid, found, met in blocks:
                seen |= met
                grids[grid] = None
                for definition, field in found.items():
                    sums.add((definition, variable), field)
            if done == len(self.subjects):
                require_reduced(aggregation, seen)
        about = {"grid": "; ".join(grids), "missing": aggregation.missing}
        about |= {"averaging": ", ".join(sorted(aggregation.dims))}
        about |= {"forecast": self.forecast.name, "truth": self.truth.name}
        about |= {"climatology": self.climatology.name} if self.climatology else {}
        about |= {"not_in_truth": ", ".join(self.left_out)} if self.left_out else {}
        totals = {}
        for subject in self.subjects:
            for key in ((metric.definition, subject.name) for metric in subject.metrics.values()):
                if key not in sums.pieces:
                    raise ProbworksError(f"{self.truth.name} has no {subject.name} at these times.")
                if key not in totals:
                    totals[key] = total(list(sums.pieces.pop(key).values()), {START: times[0]})
                    sums.pieces[key] = {}
        units = {subject.name: subject.units for subject in self.subjects}
        return State(self.metrics, totals, units, *times, about, sums.by_start)
