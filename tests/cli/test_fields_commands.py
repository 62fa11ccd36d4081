"""`stats`, `perturb`, `cdo-table` and `cdo-table-reader`, and their page of the manual."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import netCDF4
import numpy as np
import pytest
from ruamel.yaml import YAML

from probworks.science.ensemble.tables import read_tolerances
from probworks.science.fields.settings import OutputSettings
from tests.field_files import netcdf

PAGE = (Path(__file__).parents[2] / "docs/outputs.md").read_text()
DEFAULTS = {
    "file_id": [["NetCDF", "*.nc"]],
    "file_specification": [
        {"NetCDF": {"format": "netcdf", "time_dim": "time", "horizontal_dims": ["ncells"]}}
    ],
    "member_ids": [1, 2],
    "model_output_dir": "ref",
    "perturbed_model_output_dir": "m_{member_id}",
    "stats_file_name": "stats_{member_id}.csv",
    "cdo_table_file": "cdo.csv",
    "model_input_dir": "ref",
    "perturbed_model_input_dir": "m_{member_id}",
    "files": ["a.nc"],
    "variable_names": ["t"],
    "perturb_amplitude": 1e-14,
}


def write(folder, cells, dtype="f8"):
    variables = {
        "time": ("time", [0.0]),
        "area": ("ncells", np.ones(len(cells), "f4")),
        "t": ("time ncells", np.array([cells], dtype)),
    }
    return netcdf(folder / "a.nc", variables)


@pytest.fixture
def configured(tmp_path):
    (tmp_path / "probtest.json").write_text(json.dumps({"default": DEFAULTS}))
    write(tmp_path / "ref", [1, 2, 4, 0])
    return tmp_path


def test_the_manual_runs_as_written(probworks, tmp_path):
    def block(language):
        return re.findall(rf"(?s)```{language}\n(.*?)```", PAGE)

    making, using = block("python")
    subprocess.run([sys.executable, "-c", making], cwd=tmp_path, check=True)
    for line in "".join(block("sh")).replace("\\\n", " ").splitlines():
        shown = probworks(*shlex.split(line)[1:]).stdout
    subprocess.run([sys.executable, "-c", using], cwd=tmp_path, check=True)

    stats, table = block("text")
    assert (tmp_path / "stats.csv").read_text() == (tmp_path / "again.csv").read_text() == stats
    assert (tmp_path / "stats.projections.csv").read_text().count("p7") == 2
    assert shown.endswith(table)
    for entry in YAML(typ="safe").load(*block("yaml"))["outputs"]:
        OutputSettings.model_validate(entry)
    assert all(f"| `{key}` |" in PAGE for key in OutputSettings.model_fields)


def test_stats_of_an_ensemble_are_written_as_probtest_does(probworks, configured):
    write(configured / "m_1", [1, 2, 4, 1])
    write(configured / "m_2", [1, 2, 4, np.nan])

    said = probworks("stats", "--ensemble").stdout

    head = "time,,,0,0,0\nstatistic,,,mean,max,min\nfile_ID,variable,height,,,\nNetCDF:*.nc,t,-1,"
    for member, row in {"ref": "1.75,4.0,0.0", "1": "2.0,4.0,1.0", "2": ",,"}.items():
        assert (configured / f"stats_{member}.csv").read_text() == f"{head}{row}\n"
    assert said.count("not compared in NetCDF:*.nc (no dimension time): area") == 1


def test_a_member_without_output_is_named_before_anything_is_written(probworks, configured):
    write(configured / "m_1", [1, 2, 4, 1])
    assert "No file in m_2" in probworks("stats", "--ensemble", code=2).stdout
    assert not list(configured.glob("*.csv"))


def test_a_truncated_file_gives_one_message_and_keeps_the_old_stats(probworks, configured):
    path = configured / "ref/a.nc"
    path.write_bytes(path.read_bytes()[:-1])
    (configured / "stats_ref.csv").write_text("old")

    done = probworks("stats", code=1)

    assert "ref/a.nc is truncated or damaged" in done.stdout
    assert (done.stderr, (configured / "stats_ref.csv").read_text()) == ("", "old")


def test_perturb_widens_float32_and_copies_the_rest(probworks, configured):
    write(configured / "ref", [1, 2, 4, 0], "f4")
    (configured / "ref/sub").mkdir()
    (configured / "ref/sub/model.nml").write_text("&run /")

    probworks("perturb", "--copy-all-files")

    found = []
    for member in ("m_1", "m_2"):
        assert (configured / member / "sub/model.nml").read_text() == "&run /"
        with netCDF4.Dataset(configured / member / "a.nc") as file:
            assert file["t"].dtype == file["area"].dtype == "f8"
            found.append(file["t"][0].tolist())
    np.testing.assert_allclose(found, [[1, 2, 4, 0]] * 2, rtol=1.1e-14)
    assert [1, 2, 4, 0] != found[0] != found[1]


@pytest.mark.parametrize("flags", [["shared"], ["ref", "--member-ids", "1"]])
def test_perturb_never_overwrites_the_input_or_another_member(probworks, configured, flags):
    before = (configured / "ref/a.nc").read_bytes()
    probworks("perturb", "--perturbed-model-input-dir", *flags, code=2)
    assert (configured / "ref/a.nc").read_bytes() == before
    assert not (configured / "shared").exists()


@pytest.mark.parametrize(
    ("cells", "largest", "shares"),
    [
        ([1, 2 + 2e-9, 0, 0], 1, {"1e-14": 0.5, "1e-08": 0.25, "1": 0.25}),
        ([1, 2, 4, 1], 999, {"1e-14": 0.75, "1": 0.25}),
        ([1, np.nan, 4, 0], np.inf, {"1e-14": 0.75, "1": 0.25}),
    ],
)
def test_the_cdo_table_counts_every_cell(probworks, configured, cells, largest, shares):
    write(configured / "m_1", cells)
    probworks("cdo-table")
    table = read_tolerances(configured / "cdo.csv")
    found = dict(zip(table.statistics, table.values[0, 0].tolist(), strict=True))
    assert {name: x for name, x in found.items() if x} == {"rel_diff": largest, **shares}


def test_the_cdo_table_needs_one_grid_and_its_reader_known_names(probworks, configured):
    write(configured / "m_1", [1, 2, 4])
    assert "'ncells': 3} in m_1/a.nc" in probworks("cdo-table", code=1).stdout
    write(configured / "m_1", [1, 2, 5, 0])
    probworks("cdo-table")
    assert "2.50e-01" in probworks("cdo-table-reader", "--file-id", "NetCDF", "*.nc").stdout
    assert "it has t" in probworks("cdo-table-reader", "--variables", "T", code=1).stdout
