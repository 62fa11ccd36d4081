"""Feedback (fof, ekf) files of data assimilation: reports, their observations, model values."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import netCDF4
import numpy as np
from numpy.typing import NDArray

from ..errors import ProbworksError
from .tables import Floats

Column = NDArray[Any]
Part = Literal["report", "observation"]

MODEL_VALUES = "veri_data"
REPORT_KEYS = ("lat", "lon", "statid", "time_nomi", "codetype")
OBSERVATION_KEYS = ("lat", "lon", "statid", "varno", "level", "time_nomi")
_REQUIRED = (*REPORT_KEYS, "varno", "level", "l_body", MODEL_VALUES)


def differing(a: Column, b: Column) -> NDArray[np.bool_]:
    """Compare two columns of one shape. NaN equals NaN."""
    unequal: NDArray[np.bool_] = (a != b) & ((a == a) | (b == b))
    return unequal


class Feedback:
    """An open file. Columns are read one at a time, in an order that no parallel run changes."""

    def __init__(self, path: Path, dataset: netCDF4.Dataset) -> None:
        self.path, self._variables = path, dataset.variables
        dataset.set_auto_maskandscale(False)
        dataset.set_auto_chartostring(False)
        missing = [name for name in ("n_hdr", "n_body") if name not in dataset.ncattrs()]
        if missing := missing or [name for name in _REQUIRED if name not in self._variables]:
            raise ProbworksError(f"{path} is not a feedback file: it lacks {', '.join(missing)}.")
        self.reports, self.observations = int(dataset.n_hdr), int(dataset.n_body)
        # Going by dimension settles a file with one observation to each report.
        tables: dict[tuple[str, ...], Part] = {
            self._variables["varno"].dimensions[:1]: "observation",
            self._variables["l_body"].dimensions[:1]: "report",
        }
        sizes: dict[tuple[int, ...], Part] = {
            (self.observations,): "observation",
            (self.reports,): "report",
        }
        runs = self._variables[MODEL_VALUES].dimensions[:-1]
        self.parts: dict[str, Part] = {
            name: part
            for name, variable in self._variables.items()
            if name != MODEL_VALUES
            and variable.dimensions[:1] != runs
            and (part := tables.get(variable.dimensions[:1]) or sizes.get(variable.shape[:1]))
        }
        lengths = self._stored("l_body") if "l_body" in self.parts else np.array([-1])
        if (
            any(self.parts.get(name) != "report" for name in REPORT_KEYS)
            or any(self.parts.get(name) != "observation" for name in ("varno", "level"))
            or (len(lengths), lengths.sum()) != (self.reports, self.observations)
            or (lengths < 0).any()
            or self._variables["varno"].shape[0] < self.observations
            or self._variables[MODEL_VALUES].shape[-1:] != self._variables["varno"].shape
        ):
            raise ProbworksError(
                f"{path} is damaged: n_hdr, n_body, l_body and the variables' lengths disagree."
            )
        self._report_of = np.repeat(np.arange(self.reports), lengths.astype(int))

    def _decoded(self, name: str, index: Any) -> Column:
        variable = self._variables[name]
        try:
            values: Column = np.asarray(variable[index])
        except (RuntimeError, OSError) as error:
            raise ProbworksError(f"Cannot read {name} in {self.path}: {error}.") from None
        if values.dtype == "S1" and values.ndim > 1:
            return np.ascontiguousarray(values).view(f"S{values.shape[-1]}")[..., 0]
        if values.dtype.kind not in "iuf":
            return values
        given = variable.__dict__
        fills = [x for key in ("_FillValue", "missing_value") for x in np.ravel(given.get(key, ()))]
        if fills and (filled := np.isin(values, fills)).any():
            values = np.where(filled, np.nan, values)
        if "scale_factor" in given or "add_offset" in given:
            values = values * float(given.get("scale_factor", 1)) + given.get("add_offset", 0)
        return values

    def _stored(self, name: str) -> Column:
        count = self.reports if self.parts[name] == "report" else self.observations
        return self._decoded(name, slice(count))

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
        keys = [self._stored("time_nomi")[self._report_of], *map(self._stored, ("level", "varno"))]
        return np.lexsort([*keys, self._station_rank[self._report_of]])

    def column(self, name: str, part: Part) -> Column:
        """Give a variable's sorted values. A report's value repeats for its observations."""
        if part == "report":
            return self._stored(name)[self._report_order]
        order = self._observation_order
        return self._stored(name)[self._report_of[order] if self.parts[name] == "report" else order]

    def model_values(self) -> Floats:
        """Give `veri_data` by sorted observation and model run."""
        stored = self._decoded(MODEL_VALUES, (..., slice(self.observations)))
        return np.atleast_2d(stored).T[self._observation_order].astype(np.float64, copy=False)


@contextmanager
def open_feedback(path: Path) -> Iterator[Feedback]:
    try:
        dataset = netCDF4.Dataset(path.absolute())
    except OSError as error:
        raise ProbworksError(f"Cannot read {path}: {error.strerror}.") from None
    with dataset:
        yield Feedback(path, dataset)
