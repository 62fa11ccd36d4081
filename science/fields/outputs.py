"""Which files of a run are looked at, and how."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ..errors import ProbworksError
from .variable import AUTO

if TYPE_CHECKING:
    from .settings import OutputSettings

FORMATS = (AUTO, "netcdf", "hdf5", "zarr", "grib", "csv")

Given: TypeAlias = "Output | OutputSettings | Mapping[str, Any] | str"


class NoOutputError(ProbworksError):
    """A pattern matches nothing."""


def _natural(path: Path) -> list[Any]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", str(path)))]


def check_pattern(pattern: str) -> str:
    parts = Path(pattern).parts
    if not parts or Path(pattern).is_absolute() or any("**" in p and p != "**" for p in parts):
        raise ValueError(f"{pattern!r} is no pattern below the output folder, such as 'out_*.nc'")
    return pattern


@dataclass(frozen=True, eq=False)
class Output:
    """A pattern with its specification. `OutputSettings` explains the keys.

    It is apart from that class because the commands cannot afford to import a validator.
    """

    pattern: str
    type: str = "NetCDF"
    format: str = AUTO
    time_dim: str | None = AUTO
    horizontal_dims: Sequence[str] | None = None
    fill_value_key: str | None = AUTO
    parser_args: Mapping[str, Any] | None = None
    variables: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    optional: bool = False

    @classmethod
    def of(cls, given: Given) -> "Output":
        """Take the keys that are known, as probtest does."""
        if isinstance(given, Output):
            return given
        keys: dict[str, Any] = {"pattern": given} if isinstance(given, str) else dict(given)
        return cls(**{field.name: keys[field.name] for field in fields(cls) if field.name in keys})

    def __post_init__(self) -> None:
        lists = (self.horizontal_dims or (), self.variables or (), self.exclude)
        try:
            check_pattern(self.pattern)
            if str(self.format).lower() not in FORMATS:
                raise ValueError(f"the format {self.format!r} is none of {', '.join(FORMATS)}")
            if not all(
                isinstance(name, str | None) for name in (self.time_dim, self.fill_value_key)
            ):
                raise ValueError("time_dim and fill_value_key each take a name or null")
            if not all(isinstance(names, list | tuple) for names in lists) or not all(
                isinstance(name, str) for names in lists for name in names
            ):
                raise ValueError("horizontal_dims, variables and exclude each take a list of names")
            if not isinstance(self.parser_args, Mapping | None):
                raise ValueError("parser_args takes keys with values")
        except ValueError as error:
            raise ProbworksError(f"File type {self.type}: {error}.") from None

    @property
    def file_id(self) -> str:
        return f"{self.type}:{self.pattern}"

    def files(self, folder: Path) -> list[Path]:
        """List what the pattern matches, with numbers in names in numeric order."""
        return sorted(folder.glob(self.pattern), key=_natural)

    def leaves_out(self, name: str) -> str | None:
        """Say why the user does not want this variable, if so."""
        if any(name == entry or fnmatchcase(name, entry) for entry in self.exclude):
            return "listed under exclude"
        if self.variables and not any(name == e or fnmatchcase(name, e) for e in self.variables):
            return "not listed under variables"
        return None
