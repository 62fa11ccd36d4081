"""One horizontal slice of one variable, for a map."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..ensemble.tables import Floats
from ..errors import ProbworksError
from .dimensions import LATITUDE, LONGITUDE, Field, find_fields
from .outputs import Given, Output
from .reader import open_fields
from .series import Part, levels_of, timeline
from .summary import is_text
from .variable import Variables


@dataclass(frozen=True)
class Slice:
    values: Floats
    """One axis for an unstructured grid, else two. NaN in missing cells."""
    lat: Floats | None
    lon: Floats | None
    """In degrees, shaped like the values; None if the file does not say."""


def _position(variables: Variables, field: Field, *, north: bool) -> Floats | None:
    dims = [field.variable.dims[n] for n in field.horizontal]
    shape = [field.variable.shape[n] for n in field.horizontal]
    names, direction = (LATITUDE, "north") if north else (LONGITUDE, "east")
    listed = field.variable.text("coordinates").split()
    for variable in sorted(variables.values(), key=lambda v: v.name not in listed):
        spread = [n if dim in variable.dims else 1 for dim, n in zip(dims, shape, strict=True)]
        on_grid = [(d, n) for d, n in zip(dims, shape, strict=True) if d in variable.dims]
        if not on_grid or on_grid != list(zip(variable.dims, variable.shape, strict=True)):
            continue
        units = variable.text("units").lower()
        named = names.fullmatch(variable.name.rpartition("/")[2])
        if variable.numeric and (named or (units.startswith("degree") and direction in units)):
            values = variable.decoded().reshape(spread)
            return np.broadcast_to(np.degrees(values) if "rad" in units else values, shape)
    return None


def _flat(values: Floats) -> Floats:
    return values.reshape(-1, values.shape[-1]) if values.ndim > 2 else np.atleast_1d(values)


def read_slice(
    folder: Path, outputs: Sequence[Given], file_id: str, variable: str, level: int, step: int
) -> Slice:
    """Read the cells behind one entry of the stats. `level` counts the variable's rows from 0."""
    absent = ProbworksError(f"{folder} has no field {variable} at level {level}, step {step}.")
    output = next((o for o in map(Output.of, outputs) if o.file_id == file_id), None)
    if output is None:
        raise absent
    parts = []
    for path in output.files(folder):
        if not is_text(path, output):
            with open_fields(path) as variables:
                fields = find_fields(variables, output)[0]
            parts += [Part.of(field, np.empty((0, field.size(field.time), 0))) for field in fields]
    heights = list(levels_of(parts).get(variable, ()))[level : level + 1]
    for part, steps in timeline(parts, output, folder).steps.items():
        if part.name == variable and step in steps and heights and heights[0] in part.heights:
            return _read(part, output, part.heights.index(heights[0]), steps.index(step))
    raise absent


def _read(part: Part, output: Output, level: int, step: int) -> Slice:
    with open_fields(part.path) as variables:
        field = next(f for f in find_fields(variables, output)[0] if f.variable.name == part.name)
        shape, kept = field.variable.shape, field.levels + field.time
        place = np.unravel_index(level * field.size(field.time) + step, [shape[n] for n in kept])
        fixed = {axis: slice(int(n), int(n) + 1) for axis, n in zip(kept, place, strict=True)}
        stored = field.variable.read(tuple(fixed.get(n, slice(None)) for n in range(len(shape))))
        values = _flat(field.coding.decode(stored).squeeze(kept))
        lat, lon = (_position(variables, field, north=north) for north in (True, False))
    if lat is None or lon is None:
        return Slice(values, None, None)
    return Slice(values, _flat(lat), _flat(lon))
