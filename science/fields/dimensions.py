"""Which axis of a variable is time, which are levels and which are reduced."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from ..ensemble.tables import Height
from ..errors import ProbworksError
from .outputs import Output
from .variable import AUTO, Array, Coding, Variable, Variables

MAX_ROWS = 5_000_000
"""Levels times steps of one variable in one file."""
MAX_GRID = 2_000_000_000
"""Cells of one level."""

LATITUDE = re.compile(r"(.*_)?[cevrx]?lat(itude)?(_.*|\d+)?", re.IGNORECASE)
LONGITUDE = re.compile(r"(.*_)?[cevrx]?lon(g|gitude)?(_.*|\d+)?", re.IGNORECASE)
_NAMES = {
    "time": r"t|mt|(.*_)?times?(_counter|_?\d+)?|(time_?)?steps?|lead_?time|date|record",
    "level": r"n?z[twfhcl]?(_.*|\d*)|k(_.*|p1)?|.*(lev|height|depth|layer|soil|bottom_top|tile).*"
    r"|alt.*|pres.*|sigma.*|s_(rho|w)|(ensemble_)?members?|number|realization|tracers?",
    "cell": r"n?[xyij][tuvfhcgq]?(_.*|\d*|p1)|.*(cell|edge|vertices|node|point|station).*|ncol"
    rf"|values|rgrid|srlat|srlon|(south_north|west_east|xi_|eta_).*|grid_[xy]t?"
    rf"|{LATITUDE.pattern}|{LONGITUDE.pattern}",
}
_MANY = 1000
"""No model has this many levels."""


@dataclass(frozen=True, eq=False)
class Field:
    """A variable whose axes have their roles."""

    variable: Variable
    coding: Coding
    time: tuple[int, ...]
    """The time axis, if there is one."""
    levels: tuple[int, ...]
    horizontal: tuple[int, ...]
    heights: Sequence[Height]
    times: Array | None
    """The coordinate of the steps, if there is one."""
    time_units: str
    calendar: str
    axes: tuple[Variable, ...]
    """The coordinates of those horizontal dimensions that have one."""

    def size(self, axes: Sequence[int]) -> int:
        return prod(self.variable.shape[axis] for axis in axes)

    @property
    def cells(self) -> int:
        return self.size(self.horizontal)


class _Dimensions:
    """What one file says about its dimensions. Each coordinate is read once."""

    def __init__(self, variables: Variables, output: Output) -> None:
        self.variables, self.output = variables, output
        self.roles: dict[tuple[str, Variable | None], str] = {}
        self.values: dict[Variable, Array] = {}
        self.described = set()
        if not output.horizontal_dims:
            for variable in variables.values():
                for key in ("coordinates", "bounds", "climatology", "grid_mapping"):
                    self.described.update(variable.text(key).split())

    def coordinate(self, variable: Variable, dim: str, shape: tuple[int, ...]) -> Variable | None:
        """Find the numeric variable named `dim` in the variable's group or above."""
        groups = variable.name.split("/")[:-1]
        for depth in range(len(groups), -1, -1):
            found = self.variables.get("/".join([*groups[:depth], dim]))
            if found and found.shape == shape and found.numeric:
                return found
        return None

    def read(self, coordinate: Variable) -> Array:
        if coordinate not in self.values:
            stored = np.atleast_1d(coordinate.read())
            missing = coordinate.coding.missing(stored)
            plain = not coordinate.coding.packed and (missing is None or not missing.any())
            self.values[coordinate] = stored.copy() if plain else coordinate.coding.decode(stored)
        return self.values[coordinate]

    def role(self, variable: Variable, axis: int) -> str:
        """Tell "time", "level" or "cell" by CF's attributes, else by the name; "" if unknown."""
        dim = variable.dims[axis]
        coordinate = self.coordinate(variable, dim, variable.shape[axis : axis + 1])
        if (dim, coordinate) not in self.roles:
            named = (r for r, names in _NAMES.items() if re.fullmatch(names, dim, re.IGNORECASE))
            self.roles[dim, coordinate] = _stated_role(coordinate) or next(named, "")
        return self.roles[dim, coordinate]

    def time_axis(self, variable: Variable) -> tuple[int, ...]:
        axes = range(len(variable.dims))
        if self.output.time_dim != AUTO:
            return tuple(n for n in axes if variable.dims[n] == self.output.time_dim)[:1]
        found = [n for n in axes if self.role(variable, n) == "time"]
        return tuple(sorted(found, key=lambda n: variable.shape[n] == 1)[:1])

    def horizontal_axes(self, variable: Variable, axes: list[int]) -> tuple[int, ...]:
        if self.output.horizontal_dims:
            present = {variable.dims[n] for n in axes}
            groups = [set(entry.split(":")) for entry in self.output.horizontal_dims]
            chosen = next((g for g in groups if g <= present), set().union(*groups))
            return tuple(n for n in axes if variable.dims[n] in chosen)
        roles = {n: self.role(variable, n) for n in axes}
        cells = [n for n in axes if roles[n] == "cell" or variable.shape[n] > _MANY]
        unknown = sorted((n for n in axes if not roles[n]), key=lambda n: (variable.shape[n], n))
        return tuple(sorted(cells or unknown[-2:]))

    def heights(self, variable: Variable, levels: tuple[int, ...]) -> Sequence[Height]:
        if not levels:
            return [-1]
        count = prod(variable.shape[n] for n in levels)
        coordinate = self.coordinate(variable, variable.dims[levels[0]], (count,))
        if len(levels) == 1 and coordinate:
            values = self.read(coordinate)
            if np.isfinite(values).all() and len(set(heights := values.tolist())) == count:
                return list(heights)
        return range(count)

    def clock(self, variable: Variable, time: tuple[int, ...]) -> Variable | None:
        if time:
            return self.coordinate(variable, variable.dims[time[0]], (variable.shape[time[0]],))
        if self.output.time_dim != AUTO:
            return None
        alone = (self.coordinate(variable, name, ()) for name in ("valid_time", "time", "Time"))
        return next(filter(None, alone), None)

    def is_coordinate(self, variable: Variable) -> bool:
        name = variable.name.rpartition("/")[2]
        return (
            name in variable.dims
            or name in self.described
            or name.endswith(("_bnds", "_bounds"))
            or name.lower() in ("time", "valid_time")
            or (len(variable.dims) < 3 and variable.text("units").startswith("degrees_"))
            or name in ("clon", "clat", "elon", "elat", "vlon", "vlat")
        )

    def field(self, variable: Variable) -> Field | str:
        """Give the variable's roles, or the reason why it is not compared."""
        output = self.output
        if reason := output.leaves_out(variable.name):
            return reason
        if not variable.numeric:
            return "not real numbers"
        time = self.time_axis(variable)
        others = [n for n in range(len(variable.dims)) if n not in time]
        horizontal = self.horizontal_axes(variable, others)
        if output.time_dim not in (AUTO, None) and not time:
            reason = f"no dimension {output.time_dim}"
        elif output.horizontal_dims and not horizontal:
            reason = f"none of the horizontal dimensions {', '.join(output.horizontal_dims)}"
        wanted = variable.name in (output.variables or ())
        if (reason or not (output.horizontal_dims or wanted)) and self.is_coordinate(variable):
            return "a coordinate"
        if reason or 0 in variable.shape:
            return reason or "holds no values"
        levels = tuple(n for n in others if n not in horizontal)
        if (rows := prod(variable.shape[n] for n in time + levels)) > MAX_ROWS:
            raise ProbworksError(
                f"{variable.path}: {variable.name} has {rows:,} levels times steps; the limit is "
                f"{MAX_ROWS:,}. Which of {', '.join(variable.dims)} belong in horizontal_dims?"
            )
        if (cells := prod(variable.shape[n] for n in horizontal)) > MAX_GRID:
            raise ProbworksError(
                f"{variable.path}: {variable.name} has {cells:,} cells on a level; the limit is "
                f"{MAX_GRID:,}."
            )
        clock = self.clock(variable, time)
        times = self.read(clock) if clock else None
        if times is not None and np.isnan(times).any():
            if not np.isnan(times).all():
                raise ProbworksError(
                    f"{variable.path} is incomplete: step {np.isnan(times).argmax()} has no time."
                )
            times = None
        units = [clock.text(key) for key in ("units", "time_origin")] if clock else []
        axes = (
            self.coordinate(variable, variable.dims[n], (variable.shape[n],)) for n in horizontal
        )
        return Field(
            variable,
            variable.coding_by(output.fill_value_key),
            time,
            levels,
            horizontal,
            self.heights(variable, levels),
            times,
            " since ".join(filter(None, units)),
            (clock and clock.text("calendar")) or "standard",
            tuple(filter(None, axes)),
        )


def _stated_role(coordinate: Variable | None) -> str:
    if coordinate is None:
        return ""
    axis, units = coordinate.text("axis").upper(), coordinate.text("units").lower()
    if axis == "T" or " since " in units or coordinate.text("standard_name") == "time":
        return "time"
    if axis == "Z" or "positive" in coordinate.attrs or units in ("pa", "hpa", "mbar"):
        return "level"
    return "cell" if axis in ("X", "Y") or units.startswith("degree") else ""


def find_fields(variables: Variables, output: Output) -> tuple[list[Field], dict[str, str]]:
    """Give the fields of a file, and for each other variable the reason why it is none."""
    dimensions = _Dimensions(variables, output)
    found = {name: dimensions.field(variable) for name, variable in variables.items()}
    fields = [field for field in found.values() if isinstance(field, Field)]
    return fields, {name: reason for name, reason in found.items() if isinstance(reason, str)}
