"""Feedback (fof, ekf) files of data assimilation: reports, their observations, model values."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..errors import ProbworksError
from ..fields.reader import open_fields
from ..fields.variable import Variable, Variables
from .tables import Floats

Column = NDArray[Any]
Part = Literal["report", "observation"]

MODEL_VALUES = "veri_data"
REPORT_KEYS = ("lat", "lon", "statid", "time_nomi", "codetype")
OBSERVATION_KEYS = ("lat", "lon", "statid", "varno", "level", "time_nomi")
_SORTED_AT_ONCE = 512
_REQUIRED = (*REPORT_KEYS, "varno", "level", "l_body", MODEL_VALUES)


def differing(a: Column, b: Column) -> NDArray[np.bool_]:
    """Compare two columns of one shape. NaN equals NaN."""
    unequal: NDArray[np.bool_] = (a != b) & ((a == a) | (b == b))
    return unequal


def _station_starts(stations: NDArray[np.intp]) -> NDArray[np.intp]:
    """Find cuts in sorted station numbers, about `_SORTED_AT_ONCE` apart, that split no station."""
    return np.searchsorted(stations, stations[_SORTED_AT_ONCE::_SORTED_AT_ONCE])


class Feedback:
    """An open file. Columns are read one at a time, in an order that no parallel run changes."""

    def __init__(self, path: Path, variables: Variables) -> None:
        self.path, self._variables = path, variables
        if missing := [name for name in _REQUIRED if name not in variables]:
            raise ProbworksError(f"{path} is not a feedback file: it lacks {', '.join(missing)}.")
        # Going by dimension first settles a file with one observation to each report.
        leaders: dict[Part, Variable] = {
            "observation": variables["varno"],
            "report": variables["l_body"],
        }
        by_name = {leader.dims[:1]: part for part, leader in leaders.items()}
        by_size = {leader.shape[:1]: part for part, leader in leaders.items()}
        self.parts = {
            name: part
            for name, variable in variables.items()
            if name != MODEL_VALUES
            and variable.dims[:1] != variables[MODEL_VALUES].dims[:-1]
            and (part := by_name.get(variable.dims[:1]) or by_size.get(variable.shape[:1]))
        }
        lengths = self._stored("l_body")
        if (
            any(self.parts.get(name) != "report" for name in REPORT_KEYS)
            or any(self.parts.get(name) != "observation" for name in ("varno", "level"))
            or lengths.dtype.kind not in "iuf"
            or not (lengths >= 0).all()
            or not (lengths.sum(),)
            == variables["varno"].shape
            == variables[MODEL_VALUES].shape[-1:]
        ):
            raise ProbworksError(f"{path} is damaged: l_body and the variables' lengths disagree.")
        self.reports, self.observations = len(lengths), int(lengths.sum())
        self._report_of = np.repeat(np.arange(self.reports), lengths.astype(int))

    def _stored(self, name: str) -> Column:
        """Read a variable in file order. It keeps its type unless there is something to decode."""
        variable = self._variables[name]
        values = variable.read()
        if values.dtype == "S1" and values.ndim > 1:
            return np.ascontiguousarray(values).view(f"S{values.shape[-1]}")[..., 0]
        if variable.numeric and (variable.coding.packed or np.any(variable.coding.missing(values))):
            return variable.coding.decode(values)
        return values

    @cached_property
    def _report_order(self) -> NDArray[np.intp]:
        return np.lexsort([self._stored(name) for name in reversed(REPORT_KEYS)])

    @cached_property
    def _station_rank(self) -> NDArray[np.intp]:
        """Number the reports by position and station, which observations are sorted by first."""
        new = np.zeros(self.reports, dtype=bool)
        for name in OBSERVATION_KEYS[:3]:
            column = self.column(name, "report")
            new[1:] |= differing(column[1:], column[:-1])
        rank = np.empty(self.reports, dtype=np.intp)
        rank[self._report_order] = np.cumsum(new)
        return rank

    @cached_property
    def _observation_order(self) -> NDArray[np.intp]:
        station = self._station_rank[self._report_of]
        order = np.argsort(station, kind="stable")
        keys = [self._stored("time_nomi")[self._report_of], *map(self._stored, ("level", "varno"))]
        # Sorting a few stations at a time stays in the cache, and is several times faster.
        for rows in np.split(order, _station_starts(station[order])):
            rows[:] = rows[np.lexsort([key[rows] for key in (*keys, station)])]
        return order

    def column(self, name: str, part: Part) -> Column:
        """Give a variable's sorted values. A report's value repeats for its observations."""
        if part == "report":
            return self._stored(name)[self._report_order]
        order = self._observation_order
        return self._stored(name)[self._report_of[order] if self.parts[name] == "report" else order]

    def model_values(self) -> Floats:
        """Give `veri_data` by sorted observation and model run."""
        stored = self._stored(MODEL_VALUES)
        return np.atleast_2d(stored).T[self._observation_order].astype(np.float64, copy=False)


@contextmanager
def open_feedback(path: Path) -> Iterator[Feedback]:
    with open_fields(path) as variables:
        yield Feedback(path, variables)
