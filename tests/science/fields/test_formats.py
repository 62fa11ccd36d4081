"""Each reader gives what the format's own library wrote, or says that the file is damaged."""

import json
import subprocess
import sys
import warnings
from contextlib import suppress

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from probworks.science.errors import ProbworksError
from probworks.science.fields.reader import open_fields
from probworks.science.fields.summary import summarise
from tests.field_files import by_row, grib, hdf5, netcdf

VALUES = np.random.default_rng(0).normal(280, 5, (2, 3, 5000)).astype("f4")
DIMS = ("time", "height", "ncells")
VARIABLES = {"time": ("time", [0.0, 1.0]), "t": (" ".join(DIMS), VALUES, {"units": "K"})}
LEVEL = (1, 1, 5000)
WRITERS = {
    "cdf1": lambda path: netcdf(path, VARIABLES, format="NETCDF3_CLASSIC"),
    "cdf2": lambda path: netcdf(path, VARIABLES, format="NETCDF3_64BIT_OFFSET", unlimited=None),
    "cdf5": lambda path: netcdf(path, VARIABLES, format="NETCDF3_64BIT_DATA"),
    "contiguous": lambda path: netcdf(path, VARIABLES, unlimited=None),
    "chunked": lambda path: netcdf(path, VARIABLES, chunksizes=LEVEL),
    "deflated": lambda path: netcdf(path, VARIABLES, chunksizes=LEVEL, zlib=True),
    "checksummed": lambda path: netcdf(path, VARIABLES, fletcher32=True),
    "plain hdf5": lambda path: hdf5(path, {"t": VALUES}, chunks=LEVEL),
    "lzf": lambda path: hdf5(path, {"t": VALUES}, compression="lzf"),
}
SURFACE = np.arange(12.0).reshape(3, 4)
MESSAGES = [
    ({"shortName": name, "level": level, "step": hours}, SURFACE + level + hours)
    for hours in (0, 6)
    for name, level in (("t", 850), ("t", 500), ("u", 300))
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    writers = WRITERS | {"grib": lambda path: grib(path, MESSAGES[:1])}
    return {name: write(folder / name) for name, write in writers.items()}


def spans(size):
    return st.tuples(st.integers(0, size), st.integers(0, size)).map(lambda s: slice(*sorted(s)))


@given(st.sampled_from(list(WRITERS)), st.tuples(*map(spans, VALUES.shape)))
def test_any_box_holds_what_was_written(files, name, box):
    with open_fields(files[name]) as variables:
        np.testing.assert_array_equal(variables["t"].read(box), VALUES[box], strict=True)


@given(st.sampled_from([*WRITERS, "grib"]), st.floats(0, 1, exclude_max=True), st.booleans())
def test_a_truncated_file_is_refused(files, name, share, barely):
    data, path = files[name].read_bytes(), files[name].with_name("cut")
    path.write_bytes(data[: -1 if barely else int(len(data) * share)])
    with pytest.raises(ProbworksError, match=r"cut (is truncated|is not NetCDF)"):
        summarise(path.parent, ["cut"])


@settings(max_examples=250)
@given(
    st.sampled_from(["cdf1", "cdf5", "chunked", "deflated", "plain hdf5"]),
    st.randoms(use_true_random=False),
)
def test_a_damaged_header_gives_a_result_or_a_message(files, name, random):
    data, path = np.fromfile(files[name], np.uint8), files[name].with_name("hit")
    zeros = np.convolve(data == 0, np.ones(32), "same")  # headers are neither noise nor padding
    data[random.choice(np.flatnonzero((zeros > 4) & (zeros < 32)))] = random.randrange(256)
    data.tofile(path)
    with suppress(ProbworksError):
        assert summarise(path.parent, ["hit"]).stats.values.size


def test_a_damaged_deflated_chunk_is_refused(files, tmp_path):
    with h5py.File(files["deflated"]) as file:
        chunk = file["t"].id.get_chunk_info(3)
    data = bytearray(files["deflated"].read_bytes())
    data[chunk.byte_offset + chunk.size // 2] ^= 1
    (tmp_path / "a.nc").write_bytes(data)
    with pytest.raises(ProbworksError, match=r"a\.nc is truncated or damaged"):
        summarise(tmp_path, ["a.nc"])


@pytest.mark.parametrize("shift", [-8, 1 << 30, 1 << 63])
def test_an_index_that_points_astray_is_refused(files, tmp_path, shift):
    with h5py.File(files["chunked"]) as file:
        start = file["t"].id.get_chunk_info(3).byte_offset
    old, new = (address.to_bytes(8, "little") for address in (start, start + shift))
    (tmp_path / "a.nc").write_bytes(files["chunked"].read_bytes().replace(old, new))
    with pytest.raises(ProbworksError, match="truncated or damaged"):
        summarise(tmp_path, ["a.nc"])


def test_a_shape_that_no_data_backs_is_refused_at_once(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("t", (1000, 10**9), "f4", chunks=(1, 1000))
    with pytest.raises(ProbworksError, match="t claims 1,000,000,000,000 cells"):
        summarise(tmp_path, ["a.h5"])


@pytest.mark.parametrize("fill", [True, False])
def test_a_step_that_was_never_written_is_empty(tmp_path, fill):
    netcdf(tmp_path / "a.nc", VARIABLES, chunksizes=LEVEL)
    with netCDF4.Dataset(tmp_path / "a.nc", "r+") as file:
        late = file.createVariable("late", "f4", DIMS, fill_value=None if fill else False)
        late[0] = 1
    rows = by_row(summarise(tmp_path, ["a.nc"]).stats)
    np.testing.assert_array_equal(rows["late", 0], [[1] * 3, [np.nan] * 3])


@pytest.mark.parametrize("shape", [(100, 1_000_000), (1, 100_000_000)])
def test_a_file_larger_than_the_memory_bound_stays_below_it(tmp_path, shape):
    with netCDF4.Dataset(tmp_path / "a.nc", "w", format="NETCDF3_64BIT_OFFSET") as file:
        file.set_fill_off()  # 400 MB of zeros that take no room
        dims = list(map(file.createDimension, ("height", "ncells"), shape))
        file.createVariable("t", "f4", dims)[-1, -1] = 5
    assert summarise(tmp_path, ["a.nc"]).stats.values[-1, 0].tolist() == [5 / shape[1], 5, 0]
    code = "from pathlib import Path; from probworks.science.fields.summary import summarise\n"
    code += "summarise(Path(), ['a.nc']); print(Path('/proc/self/status').read_text())"
    status = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert int(status.partition("VmHWM:")[2].split()[0]) < 300_000


def zarr(path, version, **encoding):
    dataset = xr.Dataset({"t": (DIMS, np.where(VALUES > 290, np.nan, VALUES))}, {"time": [0, 1]})
    with warnings.catch_warnings(action="ignore"):
        dataset.to_zarr(path, zarr_format=version, encoding={"t": encoding})
    return dataset


@pytest.mark.parametrize(
    ("version", "encoding"),
    [
        (2, {"chunks": (1, 2, 3000)}),
        (2, {"compressors": None, "_FillValue": -999.0}),
        (3, {"chunks": (1, 2, 3000)}),
        (3, {"chunks": (1, 1, 2500), "shards": (1, 3, 5000)}),
        (3, {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -32768}),
    ],
)
def test_zarr_gives_what_xarray_reads(tmp_path, version, encoding):
    zarr(tmp_path / "a.zarr", version, **encoding)
    field = xr.load_dataset(tmp_path / "a.zarr", engine="zarr").t.astype(float)
    expected = np.stack([getattr(field, name)("ncells").T for name in ("mean", "max", "min")], -1)
    np.testing.assert_allclose(summarise(tmp_path, ["*.zarr"]).stats.values, expected, rtol=1e-14)


@pytest.mark.parametrize(("version", "chunk"), [(2, "0.0.0"), (3, "c/0/0/0")])
def test_a_truncated_zarr_chunk_is_refused(tmp_path, version, chunk):
    zarr(tmp_path / "a.zarr", version)
    path = tmp_path / "a.zarr/t" / chunk
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ProbworksError, match=r"a\.zarr is truncated or damaged"):
        summarise(tmp_path, ["a.zarr"])


@pytest.mark.parametrize(
    ("shape", "message"),
    [([2, 3, 10**12], "cells on a level; the limit"), ([10**7, 3, 5000], "levels times steps")],
)
def test_sizes_beyond_the_limits_are_refused(tmp_path, shape, message):
    zarr(tmp_path / "a.zarr", 2)
    path = tmp_path / "a.zarr/t/.zarray"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"shape": shape}))
    with pytest.raises(ProbworksError, match=message):
        summarise(tmp_path, ["a.zarr"])


@pytest.mark.parametrize("edition", [1, 2])
def test_grib_messages_become_variables_with_levels_and_steps(tmp_path, edition):
    grib(tmp_path / "a.grb", MESSAGES[::-1], sample=f"regular_ll_pl_grib{edition}")
    assert by_row(summarise(tmp_path, ["a.grb"]).stats) == {
        (name, level): [[level + hours + part for part in (5.5, 11, 0)] for hours in (0, 6)]
        for name, level in (("t", 850), ("t", 500), ("u", 300))
    }


def test_cells_outside_a_grib_bitmap_are_missing(tmp_path):
    keys = {"bitmapPresent": 1, "missingValue": 9999, "level": 500}
    grib(tmp_path / "a.grb", [(keys, [[1, 9999], [3, 9999]])])
    assert by_row(summarise(tmp_path, ["a.grb"]).stats) == {("t", 500): [[2, 3, 1]]}


def test_a_grib_message_that_comes_twice_or_lost_its_start_is_refused(tmp_path):
    path = grib(tmp_path / "a.grb", MESSAGES[:1] * 2)
    with pytest.raises(ProbworksError, match="holds t twice"):
        summarise(tmp_path, ["a.grb"])
    data = grib(path, MESSAGES).read_bytes()
    path.write_bytes(data[:4] + data[4:].replace(b"GRIB", b"GRIP", 1))
    with pytest.raises(ProbworksError, match="are no GRIB message"):
        summarise(tmp_path, ["a.grb"])
