"""A stored array, whatever its format, and what its stored numbers mean."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ProbworksError

if TYPE_CHECKING:
    from .runs import Placement

Array = NDArray[Any]
Box = tuple[slice, ...]
"""One slice per axis, without a step."""

AUTO = "auto"
"""The value of a setting that is to be found from the file."""

NETCDF_LOCK = RLock()
"""Held around every call to the netCDF library, which is not safe in threads."""

UNWRITTEN = 9.969209968386869e36
"""What NetCDF holds in floats that were never written, unless a _FillValue is given."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blame the file for what its library raises, which on damaged input can be anything."""
    try:
        yield
    except ProbworksError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise ProbworksError(f"Cannot read {path}: {error.strerror}.") from None
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise ProbworksError(f"{path} is truncated or damaged: {cause}.") from None


def extents(box: Box) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)


@dataclass(frozen=True)
class Coding:
    """Which stored numbers mark a missing cell, and how the others are unpacked."""

    markers: tuple[Any, ...] = ()
    """In the stored type. NaN marks a missing cell only if it is among them."""
    scale: float = 1.0
    offset: float = 0.0
    unsigned: bool = False

    @property
    def packed(self) -> bool:
        return self.scale != 1 or self.offset != 0 or self.unsigned

    def missing(self, stored: Array) -> NDArray[np.bool_] | None:
        found = None
        for marker in self.markers:
            here = stored == marker if marker == marker else np.isnan(stored)
            found = here if found is None else found | here
        return found

    def unpack(self, stored: Array) -> NDArray[np.float64]:
        """Give a new array, in which missing cells still hold a number."""
        values = (stored.view(f"u{stored.itemsize}") if self.unsigned else stored).astype(float)
        if self.packed:
            values *= self.scale
            values += self.offset
        return values

    def decode(self, stored: Array) -> NDArray[np.float64]:
        values = self.unpack(stored)
        if (missing := self.missing(stored)) is not None:
            values[missing] = np.nan
        return values


@dataclass(frozen=True, eq=False)
class Variable:
    path: Path
    name: str
    """With its groups, as `land/t_so`."""
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    """The stored type, in this machine's byte order."""
    attrs: Mapping[str, Any]
    fetch: Callable[[Box], Array]
    chunks: tuple[int, ...]
    """The pieces it is stored in; its shape if it is in one piece."""
    compressed: bool = False
    """Whether reading any cell of a chunk costs the whole chunk."""
    resolution: float | None = None
    """The step between the values it can hold, if its format rather than its attributes say."""
    locate: Callable[[], "Placement | None"] = lambda: None
    """Says where the cells lie, if they are all in the file as NumPy would hold them."""

    @property
    def numeric(self) -> bool:
        return self.dtype.kind in "biuf"

    def read(self, box: Box = ()) -> Array:
        """Give stored values, possibly read-only. Several threads may read at once."""
        whole = (*box, *[slice(None)] * (len(self.shape) - len(box)))
        box = tuple(slice(*part.indices(n)[:2]) for part, n in zip(whole, self.shape, strict=True))
        if 0 in extents(box):
            return np.empty(extents(box), self.dtype)
        with reading(self.path):
            values = np.asarray(self.fetch(box))
        if self.numeric and not (values.dtype.isnative and values.flags.aligned):
            return values.astype(self.dtype)
        return values

    def decoded(self, box: Box = ()) -> NDArray[np.float64]:
        """Give unpacked values, with NaN in missing cells."""
        return self.coding.decode(self.read(box))

    def text(self, key: str) -> str:
        """Give an attribute if it is text, else nothing."""
        value = self.attrs.get(key)
        return value.strip() if isinstance(value, str) else ""

    def _numbers(self, key: str) -> list[Any]:
        if key not in self.attrs:
            return []
        try:
            values = np.ravel(self.attrs[key])
            return list((values if values.dtype.kind in "iuf" else values.astype(float)).tolist())
        except (TypeError, ValueError):
            return []

    def _storable(self, numbers: list[Any]) -> tuple[Any, ...]:
        if self.dtype.kind in "iu":
            limits = np.iinfo(self.dtype)
            numbers = [n for n in numbers if limits.min <= n <= limits.max and n == int(n)]
        elif self.dtype.kind != "f":
            return ()
        else:
            largest = float(np.finfo(self.dtype).max)
            numbers = [n for n in numbers if not largest < abs(n) < np.inf]
        return tuple({str(marker): marker for marker in map(self.dtype.type, numbers)}.values())

    def coding_by(self, fill_key: str | None) -> Coding:
        """Take missing cells by NetCDF's conventions (AUTO), by one attribute, or not at all.

        With a named attribute NaN is missing too, as in probtest. Otherwise it stays a NaN that
        spoils the statistics: a model that produced it has failed.
        """
        if fill_key == AUTO:
            unwritten = [UNWRITTEN] if self.dtype.kind == "f" else []
            markers = (self._numbers("_FillValue") or unwritten) + self._numbers("missing_value")
        elif fill_key and fill_key in self.attrs:
            markers = [*self._numbers(fill_key), np.nan]
        else:
            markers = []
        return Coding(
            self._storable(markers),
            float(next(iter(self._numbers("scale_factor")), 1)),
            float(next(iter(self._numbers("add_offset")), 0)),
            self.dtype.kind == "i" and self.text("_Unsigned").lower() == "true",
        )

    @cached_property
    def coding(self) -> Coding:
        return self.coding_by(AUTO)


Variables = dict[str, Variable]
"""A file's variables by name, in file order."""
