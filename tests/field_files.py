"""Small files of fields in every format, written by the formats' own libraries."""

import h5py
import netCDF4
import numpy as np


def netcdf(path, variables, *, format="NETCDF4", unlimited="time", attrs=None, **storage):
    """`variables` maps a name to its dimensions, its stored values and perhaps its attributes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with netCDF4.Dataset(path, "w", format=format) as file:
        file.setncatts(attrs or {})
        for name, (text, values, *rest) in variables.items():
            dims, values, own = text.split(), np.asarray(values), dict(*rest)
            for dim, size in zip(dims, values.shape, strict=True):
                if dim not in file.dimensions:
                    file.createDimension(dim, None if dim == unlimited else size)
            kind, options = values.dtype, storage if len(dims) > 1 else {}
            if options.get("endian") == "big":
                kind = kind.newbyteorder(">")
            fill = own.pop("_FillValue", None)
            variable = file.createVariable(name, kind, dims, fill_value=fill, **options)
            variable.setncatts(own)
            variable.set_auto_maskandscale(False)
            variable[...] = values
    return path


def hdf5(path, variables, **storage):
    with h5py.File(path, "w") as file:
        for name, values in variables.items():
            file.create_dataset(name, data=values, **storage)
    return path


def grib(path, messages, *, sample="regular_ll_pl_grib2"):
    """Each message is its ecCodes keys and its values[lat, lon]."""
    import eccodes

    with path.open("wb") as file:
        for keys, values in messages:
            handle = eccodes.codes_grib_new_from_samples(sample)
            grid = dict(zip(("Nj", "Ni"), np.shape(values), strict=True))
            for key, value in {**grid, "bitsPerValue": 24, **keys}.items():
                eccodes.codes_set(handle, key, value)
            eccodes.codes_set_values(handle, np.ravel(values).astype(float))
            eccodes.codes_write(handle, file)
            eccodes.codes_release(handle)
    return path


def by_row(table):
    """Give {(variable, height): [[each statistic] for each step]}."""
    return dict(zip((tuple(row[1:]) for row in table.rows), table.values.tolist(), strict=True))
