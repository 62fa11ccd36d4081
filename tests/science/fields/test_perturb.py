"""A member's input is the source with probtest's noise, and nothing else changed."""

import h5py
import netCDF4
import numpy as np
import pytest

from probworks.science.errors import ProbworksError
from probworks.science.fields.perturb import perturb_file
from tests.field_files import hdf5, netcdf

VALUES = np.random.default_rng(0).normal(280, 5, (2, 3, 110, 120))
DIMS = "time height lat lon"


def noisy(values, seed=7, amplitude=1e-14):
    noise = np.random.RandomState(seed).rand(*np.shape(values))
    return values * ((noise * 2 - 1) * amplitude + 1)


def perturbed(source, names, seed=7, amplitude=1e-14):
    target = source.parent / "member" / source.name
    perturb_file(source, target, names, seed=seed, amplitude=amplitude)
    assert list(target.parent.iterdir()) == [target]
    return target


@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"unlimited": None},
        {"format": "NETCDF3_CLASSIC"},
        {"format": "NETCDF3_64BIT_DATA", "unlimited": None},
        {"zlib": True},
        {"endian": "big"},
        {"chunksizes": (1, 2, 50, 120)},
        {"chunksizes": (2, 2, 50, 7)},
    ],
)
def test_every_layout_gets_the_same_noise(tmp_path, storage):
    variables = {
        "t": (DIMS, VALUES, {"units": "K"}),
        "kept": (DIMS, VALUES.astype("i4")),
        "q": (DIMS, -VALUES),
        "profile": ("height", [1.0, 2.0, 3.0]),
        "scalar": ("", 4.0),
    }
    source = netcdf(tmp_path / "in.nc", variables, attrs={"uuidOfHGrid": "abc"}, **storage)
    before, names = source.read_bytes(), ["t", "q", "profile", "scalar"]

    with netCDF4.Dataset(perturbed(source, names)) as file:
        for name, (_, values, *_) in variables.items():
            np.testing.assert_array_equal(file[name][:], noisy(values) if name in names else values)
        assert (file.uuidOfHGrid, file["t"].units, file["kept"].dtype.kind) == ("abc", "K", "i")
        assert file.data_model == storage.get("format", "NETCDF4")
    assert source.read_bytes() == before


@pytest.mark.parametrize(("amplitude", "dtype"), [(1e-14, "f8"), (1e-5, "f4")])
def test_float32_is_widened_only_if_it_cannot_hold_the_amplitude(tmp_path, amplitude, dtype):
    values = np.array([280, -999, 290], "f4")
    source = netcdf(tmp_path / "in.nc", {"t": ("ncells", values, {"_FillValue": values[1]})})
    with netCDF4.Dataset(perturbed(source, ["t"], amplitude=amplitude)) as file:
        expected = noisy(values, amplitude=amplitude).astype(dtype).tolist()
        assert file["t"][:].tolist() == [expected[0], None, expected[2]]
        assert file["t"].dtype == dtype


def test_packed_values_are_perturbed_as_what_they_stand_for(tmp_path):
    attrs = {"scale_factor": 0.5, "add_offset": 100.0}
    source = netcdf(tmp_path / "in.nc", {"t": ("ncells", np.array([0, 2], "i2"), attrs)})
    with netCDF4.Dataset(perturbed(source, ["t"], amplitude=1e-6)) as file:
        expected = noisy(np.array([100.0, 101.0]), amplitude=1e-6)
        np.testing.assert_allclose(file["t"][:], expected, rtol=1e-15)


@pytest.mark.parametrize("storage", [{}, {"compression": "gzip", "maxshape": (None, 3, 110, 120)}])
def test_plain_hdf5_stays_plain_and_groups_are_searched(tmp_path, storage):
    source = hdf5(tmp_path / "in.h5", {"core/temp": VALUES, "core/salt": VALUES}, **storage)
    with h5py.File(perturbed(source, ["temp"])) as file:
        np.testing.assert_array_equal(file["core/temp"], noisy(VALUES))
        np.testing.assert_array_equal(file["core/salt"], VALUES)
        assert not file.attrs


def test_members_that_bring_their_own_copy_get_their_own_values(tmp_path):
    for seed, values in enumerate([[1.0, 2.0], [1.0, 2.0], [3.0, 4.0]]):
        path = netcdf(tmp_path / "in.nc", {"t": ("ncells", values)}, format="NETCDF3_CLASSIC")
        perturb_file(path, path, ["t"], seed=seed, amplitude=1e-3)
        with netCDF4.Dataset(path) as file:
            assert file["t"][:].tolist() == noisy(np.array(values), seed, 1e-3).tolist()


def test_a_link_to_another_file_is_not_written_through(tmp_path):
    other = hdf5(tmp_path / "other.h5", {"t": [1.0, 2.0]})
    before = other.read_bytes()
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["t"] = h5py.ExternalLink(str(other), "t")
    with pytest.raises(ProbworksError, match="t is a link to another file"):
        perturbed(tmp_path / "in.h5", ["t"])
    assert other.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("TEMP", "'temp'"),
        ("twin", "could be a/twin or b/twin"),
        ("count", "count holds int64"),
        ("zero", "changes no value of zero"),
    ],
)
def test_what_cannot_be_perturbed_is_named(tmp_path, name, message):
    variables = {"temp": [1.0], "a/twin": [1.0], "b/twin": [1.0], "count": [1], "zero": [0.0]}
    with pytest.raises(ProbworksError, match=message):
        perturbed(hdf5(tmp_path / "in.h5", variables), [name])


def test_a_truncated_input_leaves_no_member(tmp_path):
    source = netcdf(tmp_path / "in.nc", {"t": (DIMS, VALUES)}, format="NETCDF3_CLASSIC")
    source.write_bytes(source.read_bytes()[:-8])
    with pytest.raises(ProbworksError, match="truncated"):
        perturbed(source, ["t"])
    assert not (tmp_path / "member").exists()
