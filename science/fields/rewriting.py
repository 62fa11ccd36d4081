"""Copies of NetCDF and HDF5 files with some variables stored anew."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ProbworksError
from .blocks import BLOCK, boxes, c_order_boxes
from .reader import field_format
from .variable import NETCDF_LOCK, Variable, Variables, extents, reading

_IN_THE_VARIABLES_TYPE = ("_FillValue", "missing_value", "valid_min", "valid_max", "valid_range")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, OSError) as error:  # a full disk, as the libraries report it
        raise ProbworksError(f"Cannot write in {path.parent}: {str(error)[:200]}.") from None


def is_netcdf(path: Path) -> bool:
    if field_format(path) == "classic":
        return True
    import h5py

    with reading(path), h5py.File(path) as file:
        marks = ("_NCProperties", "_nc3_strict", "_Netcdf4Dimid")
        return any(mark in node.attrs for node in (file, *file.values()) for mark in marks)


def _widened(attributes: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value.astype(np.float64)
        if isinstance(value, np.ndarray | np.generic)
        and (
            value.dtype == np.float32
            or (key in _IN_THE_VARIABLES_TYPE and value.dtype.kind in "iu")
        )
        else value
        for key, value in attributes.items()
    }


def _chunks(variable: Variable) -> tuple[int, ...]:
    """Choose chunks whose cells follow each other in C order, as the noise does."""
    return tuple(max(1, n) for n in extents(next(c_order_boxes(variable.shape, BLOCK // 4))))


def _copy_values(variable: Variable, target: Any) -> None:
    for box in boxes(variable):
        target[box or ...] = variable.read(box).astype(target.dtype, copy=False)


def _copy_group(
    old: Any, new: Any, variables: Variables, wide: Collection[str], types: dict[str, Any]
) -> None:
    new.setncatts(old.__dict__)
    for name, dimension in old.dimensions.items():
        new.createDimension(name, None if dimension.isunlimited() else dimension.size)
    types = types | {
        n: new.createEnumType(t.dtype, n, t.enum_dict) for n, t in old.enumtypes.items()
    }
    types |= {name: new.createVLType(kind.dtype, name) for name, kind in old.vltypes.items()}
    types |= {name: new.createCompoundType(kind.dtype, name) for name, kind in old.cmptypes.items()}
    for name, original in old.variables.items():
        variable = variables[f"{old.path}/{name}".lstrip("/")]
        attributes = original.__dict__
        kind = types.get(
            original.datatype.name, variable.dtype if variable.numeric else original.dtype
        )
        if variable.name in wide:
            kind, attributes = np.float64, _widened(attributes)
        growing = any(dimension.isunlimited() for dimension in original.get_dims())
        chunks = _chunks(variable) if growing else None
        fill = attributes.pop("_FillValue", None)
        copy = new.createVariable(
            name, kind, original.dimensions, chunksizes=chunks, fill_value=fill
        )
        copy.set_var_chunk_cache(size=1)
        copy.setncatts(attributes)
        for side in (original, copy):
            side.set_auto_maskandscale(False)
            side.set_auto_chartostring(False)
        if variable.numeric:
            _copy_values(variable, copy)
        elif original.size:
            copy[...] = original[...]
    for name, group in old.groups.items():
        _copy_group(group, new.createGroup(name), variables, wide, types)


def _store_anew(file: Any, variable: Variable, *, wide: bool) -> None:
    """Replace one dataset of a plain HDF5 file, keeping its attributes and dimension scales."""
    old = file.get(variable.name)
    if not old or old.id.fileno != file.id.fileno or old.is_virtual or old.external:
        raise ProbworksError(
            f"{variable.path}: {variable.name} is a link to another file; perturb that one."
        )
    growing = old.maxshape != old.shape
    shapes = {"maxshape": old.maxshape, "chunks": _chunks(variable)} if growing else {}
    new = file.create_dataset(None, old.shape, np.float64 if wide else old.dtype, **shapes)
    attributes = {key: old.attrs[key] for key in old.attrs if key != "DIMENSION_LIST"}
    del file[variable.name]
    file[variable.name] = new
    new.attrs.update(_widened(attributes) if wide else attributes)
    for before, after in zip(old.dims, new.dims, strict=True):
        for scale in before.values():
            before.detach_scale(scale)
            after.attach_scale(scale)
    _copy_values(variable, new)


def rewrite(
    source: Path,
    target: Path,
    variables: Variables,
    *,
    anew: Collection[str],
    wide: Collection[str],
) -> None:
    """Copy a file so that the variables `anew` are uncompressed, and those `wide` float64.

    NetCDF becomes NetCDF-4, uncompressed throughout.
    """
    if is_netcdf(source):
        import netCDF4

        with NETCDF_LOCK:
            with reading(source):
                old = netCDF4.Dataset(source)
            with old, writing(target), netCDF4.Dataset(target, "w") as new:
                new.set_fill_off()
                _copy_group(old, new, variables, wide, {})
    else:
        import h5py

        shutil.copyfile(source, target)
        with writing(target), h5py.File(target, "r+") as file:
            for name in sorted(anew):
                _store_anew(file, variables[name], wide=name in wide)
