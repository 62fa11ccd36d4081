"""Writing a member's input: each cell times 1 + amplitude * U(-1, 1), with probtest's noise."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ..errors import ProbworksError
from ..files import replacing
from .blocks import BLOCK, c_order_boxes
from .reader import field_format, open_fields
from .rewriting import editing, is_netcdf, rewrite
from .variable import Array, Box, Coding, Variable, Variables, extents

_CELLS = BLOCK // 4


def _chosen(source: Path, variables: Variables, names: Sequence[str]) -> list[Variable]:
    if field_format(source) not in ("classic", "hdf5"):
        raise ProbworksError(f"{source} cannot be perturbed: only NetCDF and HDF5 files can.")
    chosen = {}
    for name in names:
        variable = variables.get(name.removeprefix("/"))
        below = [v for v in variables.values() if v.name.endswith(f"/{name}")]
        if variable is None and len(below) == 1:
            variable = below[0]
        if variable is None:
            from ..settings import unknown_name

            problem = f"{name!r} could be {' or '.join(v.name for v in below)}"
            if not below:
                alike = [known for known in variables if known.lower() == name.lower()]
                problem = unknown_name("variable", name, alike or variables)
            raise ProbworksError(f"{source}: {problem}")
        packed = variable.numeric and variable.coding.packed and not variable.coding.unsigned
        if variable.dtype.kind != "f" and not packed:
            raise ProbworksError(
                f"{source}: {name} holds {variable.dtype.name}; only floating-point and packed "
                "values can be perturbed."
            )
        chosen[variable.name] = variable
    if not chosen:
        raise ProbworksError(f"{source}: no variable to perturb is named.")
    return list(chosen.values())


def require_variables(source: Path, variables: Sequence[str]) -> None:
    """Check, without reading the data, that the file is whole and these can be perturbed."""
    with open_fields(source) as found:
        _chosen(source, found, variables)


def _perturbed(stored: Array, coding: Coding, factor: Array) -> Array:
    values = coding.unpack(stored) if coding.packed else stored
    values = np.asarray(values * factor)
    if coding.packed:
        values = np.asarray((values - coding.offset) / coding.scale)
    if (missing := coding.missing(stored)) is not None and missing.any():
        np.copyto(values, stored, where=missing)
    return values.astype(stored.dtype, copy=False)


@dataclass(frozen=True)
class Template:
    """The file that every member's input starts as, and the variables to perturb in it."""

    path: Path
    chosen: Sequence[Variable]
    amplitude: float

    def write(self, target: Path, seed: int) -> list[str]:
        """Write one member's input. Gives the variables in which no value changed."""
        unchanged = dict.fromkeys(variable.name for variable in self.chosen)
        with replacing(target) as scratch, np.errstate(all="ignore"):
            shutil.copyfile(self.path, scratch)
            with editing(scratch) as write:
                for variable, box, factor in self._factors(seed):
                    stored = variable.read(box)
                    values = _perturbed(stored, variable.coding, factor)
                    write(variable.name, box, values)
                    if variable.name in unchanged and (np.abs(values - stored) > 0).any():
                        del unchanged[variable.name]
        return list(unchanged)

    def _factors(self, seed: int) -> Iterator[tuple[Variable, Box, Array]]:
        """Each variable starts the generator afresh, so those of one shape share their noise."""
        for shape in dict.fromkeys(variable.shape for variable in self.chosen):
            generator = np.random.RandomState(seed)
            for box in c_order_boxes(shape, _CELLS):
                factor = np.asarray(generator.random_sample(extents(box)))
                factor *= 2
                factor -= 1
                factor *= self.amplitude
                factor += 1
                yield from ((v, box, factor) for v in self.chosen if v.shape == shape)


@contextmanager
def template(
    source: Path, names: Sequence[str], *, amplitude: float, beside: Path, as_probtest: bool = False
) -> Iterator[Template]:
    """Make `source` ready for any number of members, if need be in a scratch file `beside` one.

    A variable too narrow to hold the amplitude becomes float64. As in probtest, on request, all
    float32 variables do and the format becomes NetCDF-4. Plain HDF5 stays what it is.
    """
    with ExitStack() as stack:
        found = stack.enter_context(open_fields(source))
        chosen = _chosen(source, found, names)
        wide = {
            v.name
            for v in chosen
            if v.dtype.kind != "f" or (v.dtype.itemsize < 8 and amplitude < np.finfo(v.dtype).eps)
        }
        if as_probtest:
            among = found.values() if is_netcdf(source) else chosen
            wide |= {variable.name for variable in among if variable.dtype == np.float32}
        # The noise comes in storage order, in which compressed chunks would be redone many times.
        anew = wide | {v.name for v in chosen if v.compressed and prod(v.shape) > _CELLS}
        base = source
        if anew or (as_probtest and field_format(source) == "classic"):
            beside.parent.mkdir(parents=True, exist_ok=True)
            base = Path(stack.enter_context(TemporaryDirectory(".part", ".", beside.parent)))
            base /= source.name
            rewrite(source, base, found, anew=anew, wide=wide)
            found = stack.enter_context(open_fields(base))
        yield Template(base, [found[variable.name] for variable in chosen], amplitude)


def perturb_file(
    source: Path, target: Path, variables: Sequence[str], *, seed: int, amplitude: float
) -> list[str]:
    """Write a perturbed copy; `target` may be `source`. Missing cells and all else stay.

    Gives the variables in which no value changed, and raises if that is all of them.
    """
    with template(source, variables, amplitude=amplitude, beside=target) as start:
        unchanged = start.write(target, seed)
    if len(unchanged) == len(start.chosen):
        raise ProbworksError(
            f"{source}: an amplitude of {amplitude:g} changes no value of {', '.join(unchanged)}. "
            "The noise is a factor, so it needs values other than zero and an amplitude above 1e-16."
        )
    return unchanged
