"""Which variables, levels and steps become rows of stats."""

import numpy as np
import pytest

from probworks.science.errors import ProbworksError
from probworks.science.fields.slices import read_slice
from probworks.science.fields.summary import summarise
from tests.field_files import by_row, netcdf


def step(folder, name, time, value, units="hours since 2020-01-01"):
    clock = ("time", [float(time)], {"units": units})
    netcdf(folder / name, {"time": clock, "x": ("time ncells", [[float(value)] * 2])})


def means(folder, *outputs):
    rows = by_row(summarise(folder, outputs).stats)
    return {row: [statistics[0] for statistics in steps] for row, steps in rows.items()}


@pytest.mark.parametrize(
    "dims",
    [
        "time height ncells",
        "time height_2 ncells_2",
        "time lev lat lon",
        "Time zt yu xt",
        "Time bottom_top_stag south_north west_east_stag",
        "time_counter deptht y x",
        "time level1 srlat rlon",
        "Time nVertLevels nCells",
    ],
)
def test_dimensions_are_found_by_name_in_any_order(tmp_path, dims):
    names = dims.split()
    values = np.arange(6.0).reshape(2, 3, *[1] * (len(names) - 2)) + np.zeros([3] * len(names[2:]))
    variables = {"x": (dims, values), "turned": (" ".join(names[::-1]), values.T)}
    netcdf(tmp_path / "a.nc", {f"v_{key}": v for key, v in variables.items()}, unlimited=None)

    assert means(tmp_path, "a.nc") == {
        (name, level): [level, level + 3] for name in ("v_x", "v_turned") for level in range(3)
    }


def test_cf_attributes_outrank_names(tmp_path):
    variables = {
        "a": ("a", [5.0, 6.0], {"units": "days since 2000-01-01"}),
        "x": ("x", [850.0, 500.0], {"positive": "down"}),
        "v": ("a x c", np.arange(8.0).reshape(2, 2, 2)),
    }
    netcdf(tmp_path / "a.nc", variables)
    assert means(tmp_path, "a.nc") == {("v", 850): [0.5, 4.5], ("v", 500): [2.5, 6.5]}


def test_what_is_not_compared_is_listed_with_its_reason(tmp_path):
    cells = ("time ncells", [[1.0, 2.0]])
    variables = {
        "clon": ("ncells", [0.0, 1.0]),
        "label": ("ncells", np.array([b"a", b"b"])),
        "kept": cells,
        "land/kept": cells,
        "debug_1": cells,
    }
    netcdf(tmp_path / "a.nc", variables)

    outputs = [{"pattern": "a.nc", "exclude": ["debug_*"]}, {"pattern": "b.nc", "optional": True}]
    summary = summarise(tmp_path, outputs)

    assert [row[1] for row in summary.stats.rows] == ["kept", "land/kept"]
    assert {entry["variable"]: entry["reason"] for entry in summary.skipped} == {
        "clon": "a coordinate",
        "label": "not real numbers",
        "debug_1": "listed under exclude",
        "": "no file matches",
    }
    assert [variable["cells"] for variable in summary.variables] == [[2], [2]]


def test_steps_follow_the_times_and_not_the_file_names(tmp_path):
    step(tmp_path, "a.nc", 0, 30, "hours since 2020-01-02")
    step(tmp_path, "b.nc", 0, 10)
    step(tmp_path, "c.nc", 6, 20)
    assert means(tmp_path, "*.nc") == {("x", -1): [10, 20, 30]}


def test_files_without_times_follow_the_numbers_in_their_names(tmp_path):
    for number in (2, 10):
        netcdf(tmp_path / f"out_{number}.nc", {"x": ("ncells", [float(number)])})
    assert means(tmp_path, "*.nc") == {("x", -1): [2, 10]}


def test_a_variable_that_one_file_lacks_has_an_empty_step(tmp_path):
    step(tmp_path, "a.nc", 0, 1)
    netcdf(tmp_path / "b.nc", {"time": ("time", [1.0]), "y": ("time ncells", [[2.0]])})
    np.testing.assert_equal(
        means(tmp_path, "*.nc"), {("x", -1): [1, np.nan], ("y", -1): [np.nan, 2]}
    )


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("*.nc", "a.nc and .*b.nc both hold x at time 0"),
        ("*.grb", r"No file in .* matches '\*.grb'"),
        ("/etc/*", "no pattern below the output folder"),
        ({"pattern": "a.nc", "variables": ["t"]}, "t cannot be compared: no such variable"),
        ({"pattern": "a.nc", "horizontal_dims": ["nedges"]}, "x: none of the horizontal"),
        ({"pattern": "a.nc", "exclude": ["x"]}, "holds no variable to compare"),
        ({"pattern": "a.nc", "format": "hdf4"}, "the format 'hdf4' is none of"),
    ],
)
def test_bad_outputs_name_their_cause(tmp_path, output, message):
    step(tmp_path, "a.nc", 0, 1)
    step(tmp_path, "b.nc", 0, 2)
    with pytest.raises(ProbworksError, match=message):
        summarise(tmp_path, [output])


def test_new_stats_remove_the_projections_of_the_old(tmp_path):
    step(tmp_path, "a.nc", 0, 1)
    summarise(tmp_path, ["a.nc"], projections=True).write(tmp_path / "s.csv")
    assert (tmp_path / "s.projections.csv").exists()
    summarise(tmp_path, ["a.nc"]).write(tmp_path / "s.csv")
    assert not (tmp_path / "s.projections.csv").exists()


def test_a_slice_holds_the_cells_behind_one_entry(tmp_path):
    values = np.arange(24.0).reshape(2, 2, 2, 3)
    variables = {
        "lat": ("lat", [10.0, 20.0]),
        "lon": ("lon", [1.0, 2.0, 3.0]),
        "x": ("time lev lat lon", values, {"_FillValue": 12.0}),
    }
    netcdf(tmp_path / "a.nc", variables)

    found = read_slice(tmp_path, ["a.nc"], "NetCDF:a.nc", "x", level=0, step=1)

    np.testing.assert_array_equal(found.values, [[np.nan, 13, 14], [15, 16, 17]])
    assert found.lat.tolist() == [[10] * 3, [20] * 3]
