"""Writing a member's input: each cell times 1 + amplitude * U(-1, 1), with probtest's noise."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import numpy as np

from ..errors import ProbworksError
from ..files import replacing
from .reader import field_format, open_fields
from .rewriting import is_netcdf, rewrite, writing
from .runs import Integers, clipped
from .tiles import Storage
from .variable import Array, Coding, Variable, Variables, reading

_CELLS = 1 << 16
_COPIED_AT_ONCE = 8 << 20
_SHORTEST_RUN = 1024
"""Cells. A large variable that lies in shorter pieces is stored anew."""
_SMALL_FILE = 1 << 20
"""Bytes up to which `perturb_file` remembers a source, as parsing it costs more than the rest."""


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
        if 0 in variable.shape:
            raise ProbworksError(f"{source}: {name} holds no values.")
        chosen[variable.name] = variable
    if not chosen:
        raise ProbworksError(f"{source}: no variable to perturb is named.")
    return list(chosen.values())


def require_variables(source: Path, variables: Sequence[str]) -> None:
    """Check, without reading the data, that the file is whole and these can be perturbed."""
    with open_fields(source) as found:
        _chosen(source, found, variables)


def _perturbed(stored: Array, coding: Coding, factor: Array) -> Array:
    values = (coding.unpack(stored) if coding.packed else stored) * factor
    if coding.packed:
        values = (values - coding.offset) / coding.scale
    if (missing := coding.missing(stored)) is not None and missing.any():
        np.copyto(values, stored, where=missing)
    return values.astype(stored.dtype, copy=False)


@dataclass(frozen=True)
class _Target:
    """A variable to perturb. Its cells from edges[run] on lie at byte offsets[run]."""

    name: str
    coding: Coding
    dtype: np.dtype[Any]
    offsets: Integers
    edges: Integers

    @classmethod
    def of(cls, variable: Variable) -> "_Target":
        with reading(variable.path):
            placement = variable.locate()
        if placement is None:
            raise ProbworksError(f"The way {variable.name} is stored cannot be perturbed.")
        offsets, edges = placement.locate()
        return cls(variable.name, variable.coding, placement.dtype, offsets[0], edges)

    def spans(self, cells: range) -> list[tuple[int, int]]:
        """Give the first byte and the length of each run of these cells."""
        starts, edges = clipped(self.offsets, self.edges, cells, self.dtype.itemsize)
        lengths = (edges[1:] - edges[:-1]) * self.dtype.itemsize
        return list(zip(starts.tolist(), lengths.tolist(), strict=True))


def _put(file: BinaryIO, start: int, data: Any) -> None:
    file.seek(start)
    file.write(data)


@dataclass(frozen=True)
class Template:
    """The bytes that every member's input shares, and the variables to perturb in them."""

    window: Callable[[int, int], bytes | memoryview]
    size: int
    targets: Sequence[_Target]
    amplitude: float
    scratch: Path | None = None
    """The file that holds those bytes, if it was made for this."""

    def write(self, target: Path, seed: int) -> list[str]:
        """Write one member's input. Gives the variables in which no value changed."""
        with replacing(target) as copy, writing(target), copy.open("wb") as file:
            taken = sorted(span for t in self.targets for span in t.spans(range(t.edges[-1])))
            for (start, length), (stop, _) in pairwise([(0, 0), *taken, (self.size, 0)]):
                for first in range(start + length, stop, _COPIED_AT_ONCE):
                    _put(file, first, self.window(first, min(_COPIED_AT_ONCE, stop - first)))
            return self._perturb(file, seed)

    def write_last(self, target: Path, seed: int) -> list[str]:
        """As `write`, for the member it was made beside. The scratch file is used up."""
        if self.scratch is None:
            return self.write(target, seed)
        with writing(target), self.scratch.open("r+b") as file:
            unchanged = self._perturb(file, seed)
        self.scratch.replace(target)
        return unchanged

    def _perturb(self, file: BinaryIO, seed: int) -> list[str]:
        unchanged = dict.fromkeys(variable.name for variable in self.targets)
        for variable, cells, factor in self._factors(seed):
            spans = variable.spans(cells)
            stored = np.frombuffer(b"".join(self.window(*span) for span in spans), variable.dtype)
            with np.errstate(all="ignore"):
                values = _perturbed(stored, variable.coding, factor)
                if variable.name in unchanged and (np.abs(values - stored) > 0).any():
                    del unchanged[variable.name]
            data = values.view(np.uint8)
            for start, length in spans:
                _put(file, start, data[:length])
                data = data[length:]
        return list(unchanged)

    def _factors(self, seed: int) -> Iterator[tuple[_Target, range, Array]]:
        """Each variable starts the generator afresh, so all share the start of one stream."""
        generator = np.random.RandomState(seed)
        longest = max(variable.edges[-1] for variable in self.targets)
        for start in range(0, longest, _CELLS):
            factor = generator.random_sample(min(_CELLS, longest - start))
            factor *= 2
            factor -= 1
            factor *= self.amplitude
            factor += 1
            for variable in self.targets:
                if cells := range(start, min(start + _CELLS, variable.edges[-1])):
                    yield variable, cells, factor[: len(cells)]


def _in_place(variable: Variable) -> bool:
    """Whether its cells can be overwritten where they lie."""
    with reading(variable.path):
        placement = variable.locate()
    small = prod(variable.shape) <= _CELLS or field_format(variable.path) == "classic"
    return placement is not None and (small or placement.has_runs_of(_SHORTEST_RUN))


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
        anew = wide | {variable.name for variable in chosen if not _in_place(variable)}
        base = source
        if anew or (as_probtest and field_format(source) == "classic"):
            beside.parent.mkdir(parents=True, exist_ok=True)
            base = Path(stack.enter_context(TemporaryDirectory(".part", ".", beside.parent)))
            base /= source.name
            rewrite(source, base, found, anew=anew, wide=wide)
            found = stack.enter_context(open_fields(base))
        storage = Storage(stack.enter_context(base.open("rb")).fileno())

        def window(start: int, length: int) -> bytes | memoryview:
            with reading(source):
                return storage.window(start, length)

        targets = [_Target.of(found[variable.name]) for variable in chosen]
        size = base.stat().st_size
        yield Template(window, size, targets, amplitude, None if base is source else base)


_remembered: dict[tuple[Any, ...], Template] = {}


@contextmanager
def _template_for(
    source: Path, names: Sequence[str], amplitude: float, beside: Path
) -> Iterator[Template]:
    """The members of a campaign each bring their own copy of one file."""
    with reading(source):
        small = source.is_file() and source.stat().st_size <= _SMALL_FILE
        key = (source.read_bytes() if small else None, tuple(names), amplitude)
    if known := _remembered.get(key):
        yield known
        return
    with template(source, names, amplitude=amplitude, beside=beside) as made:
        if small and made.size <= 4 * _SMALL_FILE:
            data = bytes(made.window(0, made.size))
            if len(_remembered) >= 16:
                _remembered.clear()
            _remembered[key] = replace(made, window=lambda at, n: data[at : at + n], scratch=None)
        yield made


def perturb_file(
    source: Path, target: Path, variables: Sequence[str], *, seed: int, amplitude: float
) -> list[str]:
    """Write a perturbed copy; `target` may be `source`. Missing cells and all else stay.

    Gives the variables in which no value changed, and raises if that is all of them.
    """
    with _template_for(source, variables, amplitude, target) as start:
        unchanged = start.write_last(target, seed)
    if len(unchanged) == len(start.targets):
        raise ProbworksError(
            f"{source}: an amplitude of {amplitude:g} changes no value of {', '.join(unchanged)}. "
            "The noise is a factor: it needs values other than zero and an amplitude above 1e-16."
        )
    return unchanged
