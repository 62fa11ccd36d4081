"""The sums behind scores. States add, so work splits freely into chunks of starts and leads."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ProbworksError
from .aggregation import PART, means
from .field import LEAD, START, Array, Field, listed, require_positions
from .metric import Metric
from .units import common

if TYPE_CHECKING:
    import xarray as xr

Key = tuple[str, str]
"""The definition of a statistic, and a variable."""


def joint_labels(fields: Sequence[Field]) -> dict[str, Array]:
    """Each dimension's labels in all the fields: numbers rising if they differ, text as met."""
    labels = {}
    for dim in dict.fromkeys(dim for field in fields for dim in field.dims):
        sets = list(
            {(own := f.labels(dim)).tobytes(): own for f in fields if dim in f.dims}.values()
        )
        if len({"f" if s.dtype.kind in "iu" else s.dtype.kind for s in sets}) > 1:
            raise ProbworksError(f"The dimension {dim} has labels of different kinds; rename one.")
        unique, first = np.unique(np.concatenate(sets), return_index=True)
        ordered = unique[np.argsort(first)] if unique.dtype.kind == "U" else unique
        labels[dim] = sets[0] if unique.size == sets[0].size else ordered
    return labels


def places(field: Field, labels: Mapping[str, Array], known: dict[Any, Any]) -> tuple[Any, ...]:
    """The index that puts a field's values among these labels."""
    index = []
    for dim, joint in labels.items():
        own = field.labels(dim)
        if (key := (dim, own.tobytes())) not in known:
            same = np.array_equal(own, joint, equal_nan=own.dtype.kind == "f")
            at = np.arange(own.size) if same else require_positions(joint, own, dim)
            run = at.size and (np.diff(at) == 1).all()
            known[key] = (at, slice(at[0], at[-1] + 1) if run else None)
        index.append(known[key])
    runs = tuple(run for _, run in index)
    return np.ix_(*(at for at, _ in index)) if None in runs else runs


def total(fields: Sequence[Field], labels: Mapping[str, Array] | None = None) -> Field:
    """Add fields by label; an absent label counts as zero."""
    dims = fields[0].dims
    if any(set(field.dims) != set(dims) for field in fields):
        raise ProbworksError("These states were averaged over different dimensions.")
    joint = joint_labels(fields) | {d: x for d, x in (labels or {}).items() if d in dims}
    values, known = np.zeros([x.size for x in joint.values()]), dict[Any, Any]()
    for field in fields:
        values[places(field, joint, known)] += field.laid_out(dims)
    return Field(values, dims).labelled(**joint)


def widened(field: Field, labels: Mapping[str, Array]) -> Field:
    """Put a field on more labels, with NaN at those it lacks."""
    joint = {dim: labels[dim] for dim in field.dims}
    values = np.full([x.size for x in joint.values()], np.nan)
    values[places(field, joint, {})] = field.values
    return Field(values, field.dims).labelled(**joint)


def as_dataset(fields: Mapping[str, Field], attrs: Mapping[str, Any] | None = None) -> "xr.Dataset":
    """`attrs` holds the attributes of each variable, and under the empty name the Dataset's."""
    import xarray as xr

    labels, attrs = joint_labels(list(fields.values())), attrs or {}
    data = {k: (f.dims, widened(f, labels).values, attrs.get(k)) for k, f in fields.items()}
    return xr.Dataset(data, labels, attrs.get(""))


@dataclass(frozen=True)
class State:
    metrics: Mapping[str, Metric]
    sums: Mapping[Key, Field]
    units: Mapping[str, str]
    starts: Array
    leads: Array
    about: Mapping[str, str]
    """The grid, the policy for missing values, the inputs."""
    by_start: bool = False
    """Whether the sums are kept for each start only so that uncertainty can be estimated."""
    covered: Array | None = None
    """[start, lead]: which pairs were scored, if not all."""

    @property
    def coverage(self) -> Field:
        pairs = (
            np.ones((self.starts.size, self.leads.size)) if self.covered is None else self.covered
        )
        return Field(pairs, [START, LEAD]).labelled(init_time=self.starts, lead_time=self.leads)

    def require_whole(self, starts: Array, leads: Array) -> None:
        """Refuse a state that does not hold exactly these times."""
        wanted = replace(self, starts=starts, leads=leads, covered=None).coverage
        gap = total([wanted, -self.coverage])
        for wrong, fault in (gap.values > 0, "lack"), (gap.values < 0, "hold, unasked,"):
            if wrong.any():
                at = listed(gap.labels(START)[wrong.any(1)])
                raise ProbworksError(f"The states {fault} scores that start at {at}.")

    def __add__(self, other: "State") -> "State":
        return add_states([self, other])

    def pooled(self) -> "State":
        if not self.by_start:
            return self
        sums = {k: s.reduce(np.sum, START) if START in s.dims else s for k, s in self.sums.items()}
        return replace(self, sums=sums, by_start=False)

    def scored(self) -> Iterator[tuple[str, Metric, str, Field]]:
        """Each result's name `{metric}.{variable}`, with its metric, variable and sums."""
        for name, metric in self.metrics.items():
            wanted = (metric.vector[0],) if metric.vector else metric.variables
            for (definition, variable), sums in self.sums.items():
                if definition == metric.definition and (wanted is None or variable in wanted):
                    yield f"{name}.{variable}", metric, variable, sums

    def values(self) -> dict[str, Field]:
        with np.errstate(all="ignore"):
            return {name: m.finish(means(sums)) for name, m, _, sums in self.pooled().scored()}

    def counts(self) -> dict[str, Field]:
        return {name: sums.take(PART, -1) for name, _, _, sums in self.pooled().scored()}

    def scores(self) -> "xr.Dataset":
        """The scores as `{metric}.{variable}`, with units, sample counts and provenance."""
        from .results import attributes

        return as_dataset(self.values(), attributes(self))

    def samples(self) -> "xr.Dataset":
        """How many points each score rests on."""
        return as_dataset(self.counts())


def add_states(states: Iterable[State]) -> State:
    """Add the states of disjoint starts, leads or variables."""
    if not (every := list(states)):
        raise ProbworksError("There is no state to add.")
    if not all(state.by_start for state in every):
        every = [state.pooled() for state in every]
    first, pieces, units = every[0], dict[Key, list[Field]](), dict[str, str]()
    for state in every:
        for name in ("grid", "missing", "averaging"):
            if state.about.get(name) != first.about.get(name):
                found = f"{first.about.get(name)} and {state.about.get(name)}"
                raise ProbworksError(f"These states differ in `{name}`: {found}.")
        definitions = [{k: m.definition for k, m in s.metrics.items()} for s in (first, state)]
        if definitions[0] != definitions[1]:
            raise ProbworksError("These states belong to different metrics.")
        for variable, stated in state.units.items():
            units[variable] = common(first=units.get(variable, ""), second=stated)
        for key, sums in state.sums.items():
            pieces.setdefault(key, []).append(sums)
    for variable in units:
        times = total([state.coverage for state in every if variable in state.units])
        if (twice := (times.values > 1).any(1)).any():
            at = listed(times.labels(START)[twice])
            raise ProbworksError(f"Several states hold {variable} from {at}; it would count twice.")
    times = total([state.coverage for state in every])
    starts, leads, covered = times.labels(START), times.labels(LEAD), np.minimum(times.values, 1)
    totals = {key: total(fields) for key, fields in pieces.items()}
    return replace(first, sums=totals, units=units, starts=starts, leads=leads, covered=covered)
