"""Zarr stores in a folder, of format 2 or 3, with xarray's conventions for dimensions and fill."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ..cores import usable_cores
from .variable import Variable, Variables, reading


def _variable(path: Path, name: str, array: Any) -> Variable:
    attrs = dict(array.attrs)
    names = attrs.pop("_ARRAY_DIMENSIONS", None) or getattr(array.metadata, "dimension_names", None)
    dims = tuple((names and names[n]) or f"dim_{n}" for n in range(array.ndim))
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    if dtype.kind == "f" and isinstance(attrs.get("_FillValue"), str):
        attrs["_FillValue"] = np.frombuffer(base64.b64decode(attrs["_FillValue"]), "<f8")[0]
    # Format 2 has one value for both missing cells and absent chunks. Zarr's default, 0, is data.
    elif array.metadata.zarr_format == 2 and dtype.kind in "iuf" and array.metadata.fill_value:
        attrs.setdefault("_FillValue", array.metadata.fill_value)
    return Variable(
        path,
        name,
        dims,
        array.shape,
        dtype,
        attrs,
        array.__getitem__,
        array.chunks,
        compressed=True,
    )


@contextmanager
def open_variables(path: Path) -> Iterator[Variables]:
    zarr.config.set({"threading.max_workers": usable_cores()})
    with reading(path):
        # Consolidated metadata can be stale, and would then hide steps and variables.
        if (path / ".zarray").is_file() or not isinstance(
            root := zarr.open(path, mode="r"), zarr.Group
        ):
            arrays = {path.stem: zarr.open_array(path, mode="r")}
        else:
            root = zarr.open_group(path, mode="r", use_consolidated=False)
            members = root.members(max_depth=None)
            arrays = {name: node for name, node in members if isinstance(node, zarr.Array)}
        order = sorted(arrays, key=lambda name: (name.count("/"), name))
        variables = {name: _variable(path, name, arrays[name]) for name in order}
    yield variables
