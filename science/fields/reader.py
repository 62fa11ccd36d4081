"""Opening a file of fields, whose format is told by its content."""

from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from typing import Literal

from ..errors import ProbworksError
from .classic import SIGNATURES
from .variable import Variables, reading

Format = Literal["classic", "hdf5", "zarr_store", "grib"]
"""Named after the module that reads it."""

_HDF5 = b"\x89HDF\r\n\x1a\n"
_ZARR = ("zarr.json", ".zgroup", ".zarray")


def field_format(path: Path) -> Format | None:
    """Tell the format of a file or folder, or None if it holds no fields."""
    if path.is_dir():
        return "zarr_store" if any((path / name).is_file() for name in _ZARR) else None
    if path.exists() and not path.is_file():
        return None
    with reading(path), path.open("rb") as file:
        head = file.read(4096 + len(_HDF5))
    if head[:4] in SIGNATURES:
        return "classic"
    if any(head.startswith(_HDF5, start) for start in (0, 512, 1024, 2048, 4096)):
        return "hdf5"
    grib = head.find(b"GRIB", 0, 256)  # a bulletin header or record length may come first
    return "grib" if grib >= 0 and head[grib + 7 : grib + 8] in (b"\1", b"\2") else None


def open_fields(path: Path) -> AbstractContextManager[Variables]:
    """Open NetCDF, HDF5, Zarr or GRIB. Its variables can be read until the block ends."""
    found = field_format(path)
    if found is None:
        if path.is_file() and not path.stat().st_size:
            raise ProbworksError(f"{path} is truncated: it is empty.")
        raise ProbworksError(f"{path} is not NetCDF, HDF5, Zarr or GRIB, or its start is damaged.")
    reader = import_module(f".{found}", __package__)
    opened: AbstractContextManager[Variables] = reader.open_variables(path)
    return opened
