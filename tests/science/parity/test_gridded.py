import tracemalloc

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from probworks.science.errors import NoVerdictError, ProbworksError
from probworks.science.parity import gridded, sums
from probworks.science.parity.comparison import compare_files
from probworks.science.parity.differences import Limits

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
LOOSE = Limits(max_abs_error=1e9)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("datasets")


@pytest.fixture(params=["numpy", "compiled"])
def either_loop(request, monkeypatch):
    """Cut small files into many blocks, and sum them as small or as large files are summed."""
    monkeypatch.setattr(gridded, "_WORTH_COMPILING", 0 if request.param == "compiled" else 10**9)
    monkeypatch.setattr(gridded, "BLOCK", 32)
    monkeypatch.setattr(sums, "_TILE", 7)


def dataset(seed=0, dtype="f8"):
    values = np.random.default_rng(seed).normal(280, 5, (3, 4, 5)).astype(dtype)
    times = pd.date_range("2020-01-01", periods=3, freq="6h")
    axes = {"time": times, "lat": [0.1, 0.2, 0.3, 0.4], "lon": np.arange(5) * 10}
    return xr.Dataset({"T": (tuple(axes), values)}, axes)


def compared(folder, current, reference=None, **options):
    (dataset() if reference is None else reference).to_netcdf(folder / "a.nc")
    current.to_netcdf(folder / "b.nc", **options)
    return compare_files(folder / "a.nc", folder / "b.nc")


def failures(result, limits=None):
    return result.problems + result.misses(limits or Limits())


CODINGS = [
    {},
    {"_FillValue": -9e33},
    {"_FillValue": None, "zlib": True, "chunksizes": (2, 2, 2)},
    {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -32768},
]
ORDERS = st.permutations(["time", "lat", "lon"])


@settings(max_examples=20)
@given(st.integers(1, 99), ORDERS, ORDERS, st.sampled_from(CODINGS), st.sampled_from(CODINGS))
def test_the_figures_are_those_of_xarray(folder, either_loop, seed, ours, theirs, first, second):
    random = np.random.default_rng(seed)
    sea = random.random((3, 4, 5)) > [[[0.3]], [[0]], [[0]]]
    reference = dataset().where(sea).transpose(*ours)
    current = dataset(seed).where(sea).transpose(*theirs)
    reference["T"].encoding, current["T"].encoding = first, second
    current = current.isel(lat=slice(None, None, -1), lon=random.permutation(5))

    result = compared(folder, current, reference)

    error = abs(xr.load_dataset(folder / "a.nc") - xr.load_dataset(folder / "b.nc"))["T"]
    (column,) = result.columns
    assert (result.problems, column.cells, column.absent) == ([], sea.sum(), (~sea).sum())
    assert column.mae == pytest.approx(float(error.mean()))
    by_step = [error.max(["lat", "lon"]), error.mean(["lat", "lon"])]
    np.testing.assert_allclose([row[1:] for row in column.steps.rows()], np.transpose(by_step))
    at = column.worst.at
    worst = error.sel(lat=at["lat"], lon=at["lon"]).isel(time=at["time"] // 6)
    assert float(worst) == pytest.approx(float(error.max()))
    assert abs(column.worst.current - column.worst.reference) == pytest.approx(float(worst))


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.nan, "NaN on one side only in 1 cell, as at time=12, lat=0.4, lon=30"),
        (-np.inf, "largest error inf"),
        (None, "T must be equal"),
    ],
)
@pytest.mark.parametrize("fill", [None, -999.0])
def test_one_wrong_cell_is_found(folder, either_loop, value, cause, fill):
    reference, current = dataset(), dataset()
    reference["T"][0, 0, 0] = current["T"][0, 0, 0] = np.inf
    current["T"][2, 3, 3] = value or np.nextafter(current["T"].values[2, 3, 3], 0)
    current["T"].encoding = {"_FillValue": fill}

    for sides in ((current, reference), (reference, current)):
        (failure,) = failures(compared(folder, *sides), LOOSE if value else None)
        assert cause in failure
        assert "lat=0.4, lon=30" in failure


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d.isel(time=[0, 1]), "1 value of time only in the reference, such as 12"),
        (lambda d: d.isel(time=[]), "3 values of time only in the reference"),
        (lambda d: d.isel(lon=[0, 1, 2, 3, 4, 4]), "1 value of lon repeated in the current file"),
        (lambda d: d.assign_coords(lon=d.lon + 1), "5 values of lon only in the current file"),
        (lambda d: d.assign_coords(time=d.time + pd.Timedelta("1D")), "3 values of time only in"),
        (lambda d: d.rename(T="U"), "T is missing"),
        (lambda d: d.drop_vars("lat"), "lat is missing"),
        (lambda d: d.isel(lat=0), "T had the dimensions"),
        (lambda d: d.astype(str), "numbers on one side and text on the other"),
    ],
)
def test_what_does_not_align_fails_under_any_limit(folder, change, cause):
    assert cause in "\n".join(failures(compared(folder, change(dataset())), LOOSE))


def test_a_dimension_with_no_coordinate_must_keep_its_length(folder):
    bare = dataset().drop_vars("lon")
    for sides in ((bare.isel(lon=slice(4)), bare), (bare, bare.isel(lon=slice(4)))):
        assert "lon has length" in failures(compared(folder, *sides), LOOSE)[0]


def test_another_epoch_and_float32_coordinates_are_the_same_grid(folder):
    coding = {"time": {"units": "minutes since 1990-01-01"}, "lat": {"dtype": "f4"}}
    result = compared(folder, dataset(), encoding=coding, format="NETCDF3_64BIT")
    assert (failures(result), result.cells) == ([], 60)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_zarr_is_compared_with_netcdf(tmp_path, zarr_format):
    current = dataset()
    current["T"][1, 2, 3] += 0.5
    dataset().to_netcdf(tmp_path / "a.nc")
    coding = {"T": {"chunks": (2, 3, 2)}}
    current.to_zarr(tmp_path / "b.zarr", zarr_format=zarr_format, encoding=coding)

    result = compare_files(tmp_path / "a.nc", tmp_path / "b.zarr")

    (failure,) = failures(result, Limits(0.1))
    assert "T: largest error 0.5 > 0.1 at time=6, lat=0.3, lon=30" in failure
    drawn = result.thumbnail()
    assert (drawn["at"], drawn["difference"]) == ({"time": 6}, [0] * 13 + [0.5] + [0] * 6)


def test_scalars_text_and_auxiliary_coordinates_are_compared(folder, either_loop):
    def made(mass, name, height):
        extras = dataset().assign(mass=mass, name=("lat", ["a", "b", "c", name]))
        return extras.assign_coords(height=("lat", [1, 2, 3, height]))

    result = compared(folder, made(3.0, "e", 4.001), made(1.0, "d", 4.0))

    assert [failure.split()[0] for failure in failures(result, Limits(1))] == [
        "mass:",
        "name",
        "height",
    ]


def test_fields_that_are_all_nan_give_no_verdict(folder):
    empty = (dataset() * np.nan).assign_coords(height=("lat", [1, 2, 3, 4.0]))
    with pytest.raises(NoVerdictError):
        failures(compared(folder, empty, empty))


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_64BIT"])
def test_a_truncated_file_is_refused(folder, kind):
    compared(folder, dataset(), format=kind)
    (folder / "b.nc").write_bytes((folder / "b.nc").read_bytes()[:-200])
    with pytest.raises(ProbworksError, match="truncated"):
        compare_files(folder / "a.nc", folder / "b.nc")


def test_a_large_file_is_streamed(tmp_path):
    for name, last in (("a.nc", 1), ("b.nc", 3)):
        with netCDF4.Dataset(tmp_path / name, "w") as file:
            file.createDimension("time"), file.createDimension("cell", 100_003)
            field = file.createVariable("T", "f4", ("time", "cell"), chunksizes=(1, 100_003))
            field[:150] = np.ones((150, 100_003), "f4")
            field[149, 100_002] = last
    compare_files(tmp_path / "a.nc", tmp_path / "b.nc")  # compiles

    tracemalloc.start()
    (column,) = compare_files(tmp_path / "a.nc", tmp_path / "b.nc").columns
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert (column.max_abs_error, column.worst.at) == (2, {"time": 149, "cell": 100_002})
    assert peak < (tmp_path / "a.nc").stat().st_size / 3
