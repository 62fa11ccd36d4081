import subprocess
import sys
from pathlib import Path

import numpy as np
import xarray as xr

from probworks.science.demo.model import Model, Parameters, initial_state, integrate
from probworks.science.timing.icon import icon_timers


def python(*arguments, cwd):
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout


def test_each_layer_keeps_its_mass_while_it_rains():
    state = initial_state()
    mass = state[0].sum(axis=(1, 2))

    output = integrate(Model(Parameters()), state, 1, 60)

    np.testing.assert_allclose(state[0].sum(axis=(1, 2)), mass, rtol=1e-13)
    assert 0 < (output["rain"] > 0).mean() < 1
    assert not output["snow"].any()


def test_the_rounding_of_a_port_grows_chaotically():
    ours, theirs = (
        integrate(Model(Parameters(), regrouped=regrouped), initial_state(), 10, 30)["u"]
        for regrouped in (False, True)
    )

    difference = np.abs(ours - theirs).max(axis=(1, 2, 3))

    assert 0 < difference[0] < 1e-13
    assert difference[-1] > 1e4 * difference[0]


def test_the_program_writes_netcdf_and_a_timer_table_as_icon_does(tmp_path):
    log = python("probworks.science.demo", "--outputs", 2, "--write", "float32", cwd=tmp_path)

    wind, timers = xr.load_dataset(tmp_path / "out.nc")["u"], icon_timers(log)

    assert (wind.dims, wind.dtype, len(wind)) == (("time", "level", "lat", "lon"), "float32", 2)
    assert timers["total"] >= timers["total/integrate/dynamics/momentum"] > 0


def test_the_accuracy_table_shows_what_only_the_calibrated_rule_catches(tmp_path):
    root = Path(__file__).parents[3]
    python("benchmarks.accuracy", "demo", tmp_path, "--regime", "short", "--members", 25, cwd=root)

    table = python("benchmarks.accuracy", "table", tmp_path / "short", "--draws", 2, cwd=root)

    rows = dict(line.strip("| ").split(" | ") for line in table.strip().splitlines()[2:])
    assert rows["benign builds rejected, %"] == "0.0 / 0.0"
    assert rows["shifted field, % caught"] == rows["two cells swapped, % caught"] == "100 / 0"
    assert float(rows["viscosity"].split(" / ")[0]) <= 1e-11
