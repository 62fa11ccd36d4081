"""`verify` as users call it, and the examples of its manual."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from probworks.cli.main import program
from tests.science.verification import weather as w

ROOT = Path(__file__).parents[2]
TRUTH = w.analysis(12)
FORECAST = w.forecast(TRUTH)
RMSE = np.sqrt(((FORECAST - w.at_valid_times(TRUTH)) ** 2).mean(w.POOLED))
JOB = "forecast: f.nc\ntruth: o.nc\nmetrics: [rmse]\naggregation: {weights: []}\n"


def call(*arguments, code=0):
    done = CliRunner().invoke(program, ["verify", *map(str, arguments)], catch_exceptions=False)
    assert code is None or done.exit_code == code, done.output
    return done


@pytest.fixture
def verify(tmp_path, monkeypatch):
    FORECAST.to_netcdf(tmp_path / "f.nc")
    TRUTH.to_netcdf(tmp_path / "o.nc")
    monkeypatch.chdir(tmp_path)

    def run(text, *arguments, code=0):
        (tmp_path / "job.yaml").write_text(text)
        return call("job.yaml", *arguments, code=code)

    return run


def test_a_result_says_what_it_rests_on(verify):
    done = verify(JOB + "output: out/scores.nc\nname: gpu", "--json")

    found = xr.load_dataset("out/scores.nc")
    w.assert_same(found["rmse.t"], RMSE)
    assert found["rmse.t"].attrs["units"] == "K"
    assert found["rmse.t"].attrs["fewest_samples"] == 12 * 48
    assert found.attrs["grid"] == "8x6, latitude -75 to 75"
    assert json.loads(found.attrs["configuration"])["truth"]["path"].endswith("o.nc")
    np.testing.assert_allclose(json.loads(done.stdout)[0]["scores"]["rmse.t"]["values"], RMSE)


def test_the_example_evaluations_flags_need_no_file(verify, probworks):
    done = probworks(
        "verify", "--prediction_path=f.nc", "--target_path=o.nc", "--variables=t",
        "--time_stop=2020-01-03", "--lead_time_start=12", "--lead_time_stop=25",
        "--lead_time_frequency=12", "--time_chunk_size=2", "--runner=DirectRunner",
        "--output_path=r.nc", "--", "--direct_num_workers", "1",
    )  # fmt: skip

    squares = ((FORECAST - w.at_valid_times(TRUTH)) ** 2)[:4, :, 4:]
    expected = squares.weighted(np.cos(np.radians(squares.latitude))).mean(w.POOLED)
    w.assert_same(xr.load_dataset("r.nc")["mse.t"].sel(region="northern-hemisphere"), expected)
    assert "1 of 1 chunks" in done.stderr


def test_shares_add_up_and_a_missing_one_is_noticed(verify):
    for share in (1, 2):
        verify(JOB, "--share", f"{share}/3", "--state", f"part-{share}.nc")
    short = verify(JOB, "--add", "part-*.nc", "-o", "all.nc", code=2)
    verify(JOB, "--share", "3/3", "--state", "part-3.nc")
    verify(JOB, "--add", "part-*.nc", "-o", "all.nc")

    other = verify(JOB.replace("[]", "[area]"), "--add", "part-*.nc", code=2)

    assert "part-1.nc was scored with another `aggregation`" in other.stderr
    assert "lack scores that start at 2020-01-05T00:00" in short.stderr
    w.assert_same(xr.load_dataset("all.nc")["rmse.t"], RMSE)


def test_named_aggregations_each_get_a_file(verify):
    job = JOB.replace(
        "aggregation: {weights: []}",
        "aggregations: {all: {weights: []}, map: {reduce: [init_time]}}",
    )
    for share in (1, 2):
        verify(job, "--share", f"{share}/2", "--state", f"part-{share}.nc")
    verify(job, "--add", "part-*.nc", "-o", "r.nc")

    w.assert_same(xr.load_dataset("r_all.nc")["rmse.t"], RMSE)
    assert xr.load_dataset("r_map.nc")["rmse.t"].shape == (2, 6, 8)


@pytest.mark.parametrize(
    ("forecast", "code"), [(FORECAST, 0), (w.forecast(TRUTH, 1.2), 1), (FORECAST[:9], 1)]
)
def test_a_margin_makes_it_a_verdict(verify, forecast, code):
    forecast.to_netcdf("new.nc")

    done = verify(JOB + "baseline: f.nc\nmargin: 0.01", "--forecast", "new.nc", code=code)

    assert ("FAIL" if code else "PASS") in done.stdout


def test_users_functions_are_named_by_file(verify):
    Path("mine.py").write_text(
        "from probworks.science.verification import api as pv\n"
        "def power(p): return pv.custom_metric(lambda f, o: abs(f - o) ** p, power=p)\n"
        "def warmer(dataset): return dataset + 1\n"
    )
    job = JOB.replace("[rmse]", "{cubes: {metric: 'mine.py:power', p: 3}}")
    job = job.replace("f.nc", "{path: f.nc, prepare: 'mine.py:warmer'}")
    verify(job, "--share", "1/1", "--state", "s.nc")
    verify(job, "--add", "s.nc", "-o", "r.nc")

    expected = (abs(FORECAST + 1 - w.at_valid_times(TRUTH)) ** 3).mean(w.POOLED)
    w.assert_same(xr.load_dataset("r.nc")["cubes.t"], expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            JOB.replace("[rmse]", "[rsme]"),
            "line 3: metrics: unknown metric 'rsme'; did you mean 'rmse'?",
        ),
        (
            JOB.replace("[rmse]", "\n  crps:\n    fare: true"),
            "line 5: metrics.crps.fare: unknown option",
        ),
        (
            JOB.replace("[rmse]", "{crps: {fair: 3}}"),
            "metrics.crps.fair: input should be a valid boolean",
        ),
        (JOB.replace("[rmse]", "[fss]"), "fss needs the option 'windows'"),
        (JOB.replace("weights: []", "bins: [land_sea]"), "name a file that holds one as `static`"),
        (JOB.replace("f.nc", "g.nc"), "g.nc: there is no such file"),
        (JOB.replace("f.nc", "job.yaml"), "is not NetCDF"),
        (JOB + "init_times: [01/02/2020]", "line 5: init_times: '01/02/2020' is no time"),
        (JOB + "levels: [500]", "no variable has levels"),
        (JOB + "margin: 0.1", "needs a `baseline`"),
        (JOB + "output: o.nc", "is an input"),
        ("", "the key 'forecast' is missing"),
    ],
)
def test_a_mistake_gets_one_line(verify, text, message):
    said = verify(text, code=2).stderr

    assert message in said
    assert said.count("\n") == 1


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-3, 30)
    | st.floats()
    | st.sampled_from(["t", "o.nc", "", "latitude", "rmse"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["t", "start", "latitude"]), inner)
    ),
    max_leaves=4,
)
PLACES = re.findall(
    r"\S+",
    """forecast truth variables levels init_times lead_times metrics inference baseline
    forecast.select forecast.rename forecast.units forecast.latency forecast.interpolation
    forecast.kind metrics.m.windows metrics.m.transforms metrics.m.variables metrics.m.metric
    metrics.m.transforms.0.thresholds metrics.m.transforms.0.dim metrics.m.transforms.0.on
    aggregation.reduce aggregation.bins.0.regions aggregation.bins.0.dim aggregation.bins.1.sets
    aggregation.bins.1.of inference.alpha inference.v0""",
)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    FORECAST.to_netcdf(folder / "f.nc")
    TRUTH.to_netcdf(folder / "o.nc")
    return folder


@settings(max_examples=150)
@given(st.sampled_from(PLACES), VALUES)
def test_any_value_in_any_place_gives_scores_or_a_message(files, place, value):
    metric = {
        "metric": "fss",
        "windows": [3],
        "transforms": [{"transform": "exceeds", "thresholds": 0}],
    }
    bins = [{"by": "regions"}, {"by": "sets", "of": "latitude", "sets": {"edge": [75]}}]
    job = {"forecast": {"path": "f.nc"}, "truth": "o.nc", "metrics": {"m": metric}}
    node = job = job | {"aggregation": {"bins": bins}, "inference": {}}
    *path, last = (int(key) if key.isdigit() else key for key in place.split("."))
    for key in path:
        node = node[key]
    node[last] = value
    (files / "job.yaml").write_text(
        json.dumps(job).replace("NaN", ".nan").replace("Infinity", ".inf")
    )

    assert call(files / "job.yaml", "-o", files / "r.nc", code=None).exit_code in (0, 2)


def test_combine_names_and_places_each_result(verify):
    job = JOB.replace("weights: []", "weights: [], bins: [{by: regions, regions: [global]}]")
    verify(job, "-o", "r/hres_vs_era5_8x6_2020.nc")
    verify(job + "name: mine\nlead_times: [24]", "-o", "r/other.nc")

    call("combine", "--input_dir", "r", "--mode", "deterministic")

    found = xr.load_dataset("deterministic.zarr").t.sel(metric="RMSE", region="Global", year="2020")
    w.assert_same(found.sel(model="IFS HRES vs ERA5").squeeze(), RMSE)
    np.testing.assert_allclose(found.sel(model="mine").squeeze(), [np.nan, RMSE[1]])
    Path("r/torn_8x6_2020.nc").write_bytes(Path("r/other.nc").read_bytes()[:500])
    assert "torn_8x6_2020.nc is truncated" in call("combine", "--input_dir", "r", code=2).stderr


def test_the_conformance_runner_tells_a_wrong_result_from_a_right_one(tmp_path):
    case = {
        "forecast": {"kind": "forecast", "path": "../../f.nc"},
        "truth": {"kind": "analysis", "path": "../../o.nc"},
        "lead_hours": [12, 24],
        "metrics": {"rmse": {"metric": "rmse"}},
        "aggregation": {"reduce": ["init_time", "latitude", "longitude"]},
        "expected": "expected.nc",
        "tolerance": {"rtol": 1e-4, "atol": 0},
    }
    FORECAST.to_netcdf(tmp_path / "f.nc")
    TRUTH.to_netcdf(tmp_path / "o.nc")
    for name, factor in ("right", 1), ("wrong", 1.001):
        (folder := tmp_path / "cases" / name).mkdir(parents=True)
        (folder / "case.json").write_text(json.dumps(case))
        expected = (factor * RMSE).rename(prediction_timedelta="lead_time").rename("rmse.t")
        expected.to_netcdf(folder / "expected.nc")

    command = [sys.executable, ROOT / "tests/conformance/verification.py", tmp_path / "cases"]
    done = subprocess.run(command, capture_output=True, text=True)

    assert (done.returncode, done.stdout[:10]) == (1, "FAIL wrong"), done.stderr
    assert done.stdout.endswith("1 passed, 1 failed\n")


def test_the_manuals_examples_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/verification.md").read_text(), re.S)
    names, commands = {}, 0
    for language, text in blocks:
        if file := re.match(r"# (\S+\.(yaml|py))\n", text):
            Path(file[1]).write_text(text)
        elif language == "python":
            exec(text, names)
        for line in text.splitlines() if language == "sh" else ():
            if line.startswith("probworks verify"):
                call(*shlex.split(line, comments=True)[2:])
                commands += 1

    assert commands >= 5
    assert "discovery.rmse.temperature" in xr.load_dataset("scores.nc", group="inference")
