"""The kinds of gridded source: which stored time each takes for a start and lead."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ProbworksError
from .field import (
    LEAD,
    LEVEL,
    MEMBER,
    START,
    VALID,
    Array,
    Field,
    along,
    from_xarray,
    listed,
)
from .gridded import Gridded, Keys
from .grids import conform
from .loader import Layout, Loader
from .times import HOUR, duration, in_unit
from .units import common

if TYPE_CHECKING:
    import xarray as xr

    from .interpolation import Step


def forecast(source: Any, *, latency: Any = None, **options: Any) -> Gridded:
    """Forecasts by start and lead.

    With a `latency`, each start takes the newest run that was ready by then, at a longer lead.
    """

    def keys(loader: Gridded, frame: Field, start: Field, lead: Field) -> Keys:
        if START not in loader.held or LEAD not in loader.held:
            raise ProbworksError(
                f"a forecast has {START} and {LEAD} (or time and prediction_timedelta), and this "
                f"has {', '.join(frame.dims)}; use `rename`"
            )
        run = start if latency is None else start.like(_ready(loader, start.values))
        if np.isnat(run.values).any():
            raise ProbworksError(f"no run is ready at {listed(start.values[np.isnat(run.values)])}")
        valid = start.values + lead.values
        if LEAD not in frame.coords or VALID in frame.dims:
            return {START: run, VALID: start.like(valid)}
        return {START: run, LEAD: start.like(valid - run.values)}

    loader = Gridded(source, keys, reused=False, **options)
    loader.latency = None if latency is None else duration(latency)
    return loader


def _ready(loader: Gridded, starts: Array) -> Array:
    """The newest run that is ready at each start, or NaT."""
    runs = loader.held.get(START, np.empty(0, "M8[ns]"))
    ready = np.searchsorted(runs + (loader.latency or 0 * HOUR), starts, side="right")
    return np.asarray(np.r_[np.array(["NaT"], runs.dtype), runs][ready])


def _valid(start: Field, lead: Field) -> Field:
    return start.like(start.values + lead.values)


def analysis(source: Any, **options: Any) -> Gridded:
    """The field at start + lead. A store by start and lead is taken as it is."""

    def keys(_: Gridded, frame: Field, start: Field, lead: Field) -> Keys:
        if START in frame.dims and LEAD in frame.dims:
            return {START: start, LEAD: lead}
        return {START if START in frame.dims else VALID: _valid(start, lead)}

    return Gridded(source, keys, **options)


def persistence(source: Any, **options: Any) -> Gridded:
    """The analysis at the start, for every lead."""
    return Gridded(source, lambda _, __, start, lead: {VALID: start}, **options)


def climatology(source: Any, **options: Any) -> Gridded:
    """The field at the `dayofyear` and `hour` of the valid time, as far as it has them."""

    def keys(_: Gridded, frame: Field, start: Field, lead: Field) -> Keys:
        valid = _valid(start, lead)
        units = [unit for unit in ("hour", "dayofyear") if unit in frame.dims]
        return {unit: valid.like(in_unit(valid.values, unit)) for unit in units}

    return Gridded(source, keys, **options)


def climatological_ensemble(source: Any, years: tuple[int, int], **options: Any) -> Gridded:
    """One member for each year, both ends included: its analysis at the same day and hour."""
    if not 1700 < years[0] <= years[1] < 2250:
        raise ProbworksError(f"years are a first and a last one, not {list(years)}")
    new_year = along(MEMBER, np.arange(years[0] - 1970, years[1] - 1969).astype("M8[Y]"))

    def keys(_: Gridded, __: Field, start: Field, lead: Field) -> Keys:
        valid = _valid(start, lead).values
        into_year = (valid - valid.astype("M8[Y]")).astype("m8[h]")[..., None]
        return {VALID: Field((new_year.values + into_year).astype("M8[ns]"), [START, LEAD, MEMBER])}

    return Gridded(source, keys, **options)


def constant(source: Any, **options: Any) -> Gridded:
    """One field for all times."""
    return Gridded(source, lambda *_: {}, **options)


class Newest(Loader):
    """For each start, the source whose newest ready run is newest; on a tie, the later to come."""

    def __init__(self, sources: Sequence[Gridded], interpolation: Sequence["Step"] = ()) -> None:
        if not sources or any(source.interpolation for source in sources):
            raise ProbworksError("give at least one source, and one `interpolation` for them all")
        self._sources = sorted(sources, key=lambda source: -(source.latency or 0 * HOUR))
        self.name, self.interpolation = ", ".join(s.name for s in sources), interpolation

    @property
    def variables(self) -> Sequence[str]:
        return [
            v for v in self._sources[0].variables if all(v in s.variables for s in self._sources)
        ]

    @property
    def paths(self) -> Sequence[Path]:
        return [path for source in self._sources for path in source.paths]

    def layout(self, variable: str) -> Layout:
        layouts = [source.layout(variable) for source in self._sources]
        common(**{f"source {n + 1}": layout.units for n, layout in enumerate(layouts)})
        return layouts[0]

    def _choice(self, starts: Array) -> Array:
        runs = np.array([_ready(source, starts) for source in self._sources])
        return np.asarray(runs.astype(np.int64).argmax(0))  # NaT is the least

    def check(self, variable: str, starts: Array, leads: Array) -> None:
        choice = self._choice(starts)
        for n in np.unique(choice):
            self._sources[n].check(variable, starts[choice == n], leads)

    def load(self, variable: str, starts: Array, leads: Array, levels: Array | None) -> Field:
        parts = [
            self._sources[n].load(variable, starts[i : i + 1], leads, levels)
            for i, n in enumerate(self._choice(starts))
        ]
        dims = parts[0].dims
        values = np.concatenate([conform(p, parts[0], self.name).laid_out(dims) for p in parts])
        return Field(values, dims, parts[0].coords).labelled(init_time=starts)


class CustomLoader(Loader):
    """`function(variable, init_times, lead_times)` gives a DataArray over those times."""

    def __init__(
        self,
        function: "Callable[[str, Array, Array], xr.DataArray]",
        units: Mapping[str, str],
        interpolation: Sequence["Step"] = (),
    ) -> None:
        """`units` names the variables, each with its units or an empty text."""
        self._function, self._units, self.interpolation = function, units, interpolation

    @property
    def variables(self) -> Sequence[str]:
        return list(self._units)

    def layout(self, variable: str) -> Layout:
        return Layout(self._units[variable], values=1 << 18)

    def load(self, variable: str, starts: Array, leads: Array, levels: Array | None) -> Field:
        field = from_xarray(self._function(variable, starts, leads))
        field = field.select(START, starts).select(LEAD, leads)
        return field if levels is None or LEVEL not in field.dims else field.select(LEVEL, levels)
