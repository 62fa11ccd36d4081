"""The `skill` check in real campaigns."""

import json

import pytest
import xarray as xr

from probworks.science.errors import ProbworksError
from probworks.science.settings import validate
from probworks.science.verification import api as pv
from probworks.tasks.checks.skill import SkillCheck
from tests.project import at_first
from tests.science.verification import weather as w

TRUTH = w.analysis(16)
SKILL = {"truth": "truth.nc", "metrics": ["rmse"], "margin": 0.02, "chunks": 2}


def copy(name):
    return f'cp -r "$PROBWORKS_CAMPAIGN_DIR/{name}.zarr" forecast.zarr'


@pytest.fixture
def campaign(project):
    TRUTH.to_netcdf(project.folder / "truth.nc")
    for name, error in ("good", 1), ("close", 1.005), ("bad", 1.1):
        w.forecast(TRUTH, error).to_zarr(project.folder / f"{name}.zarr", zarr_format=2)

    def write(skill=SKILL, cpu="good", gpu="close", **keys):
        commands = [name and copy(name) for name in (cpu, gpu)]
        keys = {"outputs": ["forecast.zarr"], "ensemble": None, **keys}
        return project.write(*commands, checks={"skill": skill}, **keys)

    return write


def outcomes(view):
    return {score["build"]: score["outcome"] for score in view["scores"]}


def test_a_worse_build_fails_and_scores_reach_files_history_and_report(campaign):
    project = campaign(builds={"worse": at_first("exit 1", copy("bad"))})

    view = project.run(code=1)

    assert outcomes(view) == {"cpu": "n/a", "gpu": "pass", "worse": "fail"}
    (file,) = project.folder.glob("runs/**/worse/skill/sums/*/scores.nc")
    whole = pv.Evaluation(project.folder / "bad.zarr", TRUTH, {"rmse": pv.rmse()}).state().scores()
    xr.testing.assert_allclose(xr.load_dataset(file), whole, rtol=1e-12)
    assert "skill/rmse.t/lead_time 24 h" in json.dumps(project.json("history", "show"))
    project.call("report", "port", "-o", "report.html", code=None)
    page = (project.folder / "report.html").read_text()
    assert "2 of 2 values significantly beyond the margin" in page
    assert "rmse.t by lead time" in page


def test_slurm_spreads_the_chunks_and_one_that_fails_is_run_again(campaign, slurm):
    skill = SKILL | {
        "forecast": {"path": "*.zarr", "prepare": "flaky.py:once"},
        "baseline": "bad.zarr",
    }
    project = campaign(skill, cpu=None, reference=None, executor="slurm")
    (project.folder / "flaky.py").write_text(
        "import os\n"
        "def once(dataset):\n"
        "    if 'chunk-2/attempt-1' in os.getcwd(): os._exit(9)\n"
        "    return dataset\n"
    )

    view = project.run()

    assert outcomes(view) == {"gpu": "pass"}
    assert list(project.folder.glob("runs/**/gpu/skill/chunk-2/attempt-2/state.nc"))


def test_a_saved_baseline_stands_in_for_the_reference(campaign):
    recorded = {key: value for key, value in SKILL.items() if key != "margin"}
    project = campaign(recorded | {"forecasts": {"cpu": "good.zarr"}}, gpu=None)
    project.run(code=3)
    project.call("baseline", "save", "port", "v1")

    view = campaign(cpu=None, gpu="bad", reference=None, baseline="v1").run(code=1)

    assert outcomes(view) == {"gpu": "fail"}


@pytest.mark.parametrize(
    ("change", "message"),
    [({"margin": None}, "state the `margin`"), ({"truth": "absent.nc"}, "no such file")],
)
def test_mistakes_are_refused_before_the_model_runs(campaign, change, message):
    project = campaign(SKILL | change)

    assert message in project.call("submit", project.file, code=2).stderr


@pytest.mark.parametrize("path", ["/data/forecast.zarr", "../forecast.zarr"])
def test_builds_cannot_share_one_forecast_by_mistake(tmp_path, path):
    with pytest.raises(ProbworksError, match="in each run's directory"):
        validate(SkillCheck, SKILL | {"forecast": path}, source="skill", folder=tmp_path)
