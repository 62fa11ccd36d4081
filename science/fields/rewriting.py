"""Copies of NetCDF and HDF5 files with some variables stored anew, and edits to such copies."""

import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ProbworksError
from .blocks import BLOCK, boxes, c_order_boxes
from .reader import field_format
from .variable import NETCDF_LOCK, Array, Box, Variable, Variables, extents, reading

Write = Callable[[str, Box, Array], None]

_IN_THE_VARIABLES_TYPE = ("_FillValue", "missing_value", "valid_min", "valid_max", "valid_range")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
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
        chunks = None
        if any(dimension.isunlimited() for dimension in original.get_dims()):
            chunks = [max(1, n) for n in extents(next(c_order_boxes(variable.shape, BLOCK // 4)))]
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
    old = _own_dataset(file, variable.name)
    growing = old.maxshape != old.shape
    shapes = {"maxshape": old.maxshape, "chunks": old.chunks} if growing else {}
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
            with old, _writing(target), netCDF4.Dataset(target, "w") as new:
                new.set_fill_off()
                _copy_group(old, new, variables, wide, {})
    else:
        import h5py

        shutil.copyfile(source, target)
        with _writing(target), h5py.File(target, "r+") as file:
            for name in sorted(anew):
                _store_anew(file, variables[name], wide=name in wide)


def _own_dataset(file: Any, name: str) -> Any:
    """Refuse a dataset that lives in another file: writing to it would change the original."""
    group, slash, last = name.rpartition("/")
    dataset = file.get(name) or file.get(f"{group}{slash}_nc4_non_coord_{last}")
    if not dataset or dataset.id.fileno != file.id.fileno or dataset.is_virtual or dataset.external:
        raise ProbworksError(f"{name} is a link to another file; perturb that file instead.")
    return dataset


@contextmanager
def editing(path: Path) -> Iterator[Write]:
    """Open a file to overwrite stored values."""
    if field_format(path) == "classic":
        import netCDF4

        with NETCDF_LOCK, _writing(path), netCDF4.Dataset(path, "r+") as dataset:
            dataset.set_auto_maskandscale(False)
            yield lambda name, box, values: dataset[name].__setitem__(box or ..., values)
        return
    import h5py

    def write(name: str, box: Box, values: Array) -> None:
        if name not in datasets:
            datasets[name] = _own_dataset(file, name)
        # A variable may end before its unlimited dimension does.
        sizes = zip(box, datasets[name].shape, strict=True)
        datasets[name][box] = values[tuple(slice(max(0, n - part.start)) for part, n in sizes)]

    datasets: dict[str, Any] = {}
    with _writing(path), h5py.File(path, "r+", rdcc_nbytes=0) as file:
        yield write
