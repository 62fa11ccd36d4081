"""How far a run lies from the reference, for each variable, level and step."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..ensemble.coverage import Variables, align
from ..ensemble.tables import STATISTICS, Floats, Stats, Table
from ..errors import ProbworksError

DISTANCES = (*STATISTICS, "projections")
MEAN, MAX, MIN, PROJECTIONS = range(4)
HUGE = 1e100
"""Distances and ratios stop here, so that their squares stay finite."""


@dataclass(frozen=True, eq=False)
class Run:
    stats: Stats
    projections: Stats | None = None


@dataclass(frozen=True, eq=False)
class Measured:
    signed: Floats
    """`[row, step, distance]` in units of the level's size; 0 where there is nothing to compare."""
    gaps: Sequence[str]
    """What the reference has and this run lacks."""
    untested: Sequence[str]
    """What only this run has."""


class Reference:
    """The unperturbed run, and the layout in which all others are compared with it."""

    def __init__(self, run: Run) -> None:
        stats = run.stats
        if not set(STATISTICS) <= set(stats.statistics):
            raise ProbworksError(
                f"{stats.source} holds {', '.join(stats.statistics)}, not mean, max and min."
            )
        self.run = run
        self.rows = stats.rows
        self.steps = stats.steps
        self._columns = [list(stats.statistics).index(name) for name in STATISTICS]
        variables = Variables(stats)
        self.variables, self.owner = variables.names, variables.of_row
        self.largest = variables.largest
        self._names = Counter(name for _, name in self.variables)

        values = stats.values[..., self._columns]
        self.present = np.asarray(np.isfinite(values).any(axis=2))
        self.values = np.where(np.isfinite(values), values, 0.0)
        self.nonzero = np.asarray(self.values.any(axis=2))
        own = np.abs(self.values).max(axis=(1, 2))
        largest = self.largest(own)
        self.all_zero = largest == 0
        self.variable_size = np.where(self.all_zero, 1.0, largest)
        self.size = np.where(own > 0, own, self.variable_size[self.owner])
        """The largest magnitude of each level, or of its variable if that is 0, or else 1."""

        self.projections = run.projections and self._in_order(run.projections)

    def _in_order(self, projections: Stats) -> Stats:
        if projections.steps != self.steps or set(projections.rows) != set(self.rows):
            raise ProbworksError(
                f"{projections.source} has other levels or steps than {self.run.stats.source}. "
                "Write both anew with `probworks stats --projections`."
            )
        shape = (len(self.rows), self.steps, len(projections.statistics))
        layout = Table(self.rows, projections.statistics, np.zeros(shape))
        return replace(layout, values=align(layout, projections).current)

    def anywhere(self, by_row: ArrayLike) -> NDArray[np.bool_]:
        """Tell for each variable whether any of its levels, along the first axis, is true."""
        return self.largest(np.asarray(by_row, float)) > 0

    def name(self, variable: int) -> str:
        """Name a variable, with its file ID if another one shares the name."""
        file_id, name = self.variables[variable]
        return f"{name} ({file_id})" if self._names[name] > 1 else name

    def _relative(self, values: Floats, reference: Floats | float) -> Floats:
        with np.errstate(invalid="ignore", over="ignore"):
            difference = (values - reference) / self.size[:, None, None]
        difference[~(np.isfinite(values) & np.isfinite(reference))] = 0
        return np.clip(difference, -HUGE, HUGE, out=difference)

    def measure(self, run: Run) -> Measured:
        """Give the differences of mean, max and min, and the RMS difference of the projections.

        The last is an estimate of the RMS difference per cell.
        """
        stats = align(self.run.stats, run.stats)
        signed = self._relative(stats.current, stats.reference)[..., self._columns]
        gaps = list(stats.gaps)
        if self.projections and run.projections:
            projections = align(self.projections, run.projections)
            parts = self._relative(projections.current, projections.reference)
            signed = np.dstack([signed, root_mean_square(parts)])
            gaps = gaps or [f"projections: {gap}" for gap in projections.gaps]
        return Measured(signed, gaps, stats.untested)

    def departure(self, distances: Floats) -> Floats:
        """Give `[variable, step]`: the largest distance on any level, relative to the variable."""
        absolute = self.largest(distances.max(axis=2) * self.size[:, None])
        return absolute / self.variable_size[:, None]

    def magnitudes(self) -> Floats:
        """Give the distances of a run whose every value is off by 100 %."""
        own = np.abs(self.values) / self.size[:, None, None]
        if not self.projections:
            return own
        return np.dstack([own, root_mean_square(self._relative(self.projections.values, 0.0))])


def root_mean_square(values: Floats) -> Floats:
    """Reduce the last axis."""
    return np.asarray(np.sqrt(np.einsum("...k,...k", values, values) / values.shape[-1]))
