"""`evaluate` as a command, and as a check in real campaigns."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from probworks.cli.main import program
from probworks.science.masking.api import evaluate
from tests.science.masking.made import field, noise

MODELS = """
import os
from pathlib import Path

import numpy as np

def constant(batch, value=0.0):
    print("chatter")
    return {"temperature": np.full(batch.fields["temperature"].source.shape, value, float)}

def stops(batch):
    os._exit(0)

def flaky(batch):
    Path(__file__).with_name(f"seen-{os.environ['SLURM_JOB_PARTITION']}").touch()
    late = batch.datetime.max() > np.datetime64("2021-02-10T00")
    if late and os.environ["PROBWORKS_ATTEMPT"] == "1":
        raise MemoryError("out of device memory")
    return constant(batch, float(os.environ["LEVEL"]))
"""
RANGE = {"cur_date": [2021, 2, 9, 12], "num_steps": 2}


@pytest.fixture
def settings(project):
    noise().to_netcdf(project.folder / "data.nc")
    (project.folder / "models.py").write_text(MODELS)
    return {"data": "data.nc", "mode": "BERT", "fields": [field()]}


@pytest.mark.parametrize(
    ("more", "code", "said"),
    [
        ({"max_rmse": 1.1}, 0, '"outcome": "pass"'),
        ({"max_rmse": {"temperature": 0.9}}, 1, "is over 0.9 (the limit)"),
        ({"options": {"with_pytest": True}, "arguments": {"value": 4}}, 1, "is over 3 (the limit)"),
        ({"arguments": {"value": "nan"}}, 1, "holds NaN"),
        ({"model": "models:stops"}, 3, ""),
    ],
)
def test_the_command_s_exit_code_is_its_verdict(project, settings, more, code, said):
    (project.folder / "a.yaml").write_text(
        json.dumps({"model": "models:constant"} | settings | more)
    )

    done = project.call("evaluate", "run", "a.yaml", "--json", code=code)

    assert said in done.stdout and "chatter" not in done.stdout


def campaign(project, check, builds=("old", "new"), **keys):
    content = {"name": "ml", "builds": dict.fromkeys(builds), "reference": "old"}
    project.file.write_text(json.dumps(content | {"checks": {"evaluate": check}} | keys))


def test_the_tasks_add_up_to_one_process_and_a_worse_build_fails(project, settings, tmp_path):
    models = {"old": "models:constant", "new": "persistence"}
    campaign(project, settings | {"model": models, "per_task": 6, "margin": 0.1, "max_rmse": 2})
    name = project.submit()
    (project.folder / "models.py").write_text("raise SystemExit('edited after submission')")

    view = project.json("wait", name, code=1)

    assert {s["build"]: s["outcome"] for s in view["scores"]} == {"old": "pass", "new": "fail"}
    alone = evaluate("persistence", noise(), "BERT", fields=[field()], results=tmp_path).by("level")
    rows = project.json("history", "show", "--build", "new", "--timer", "evaluate/*/rmse")
    assert {row["timer"]: row["value"] for row in rows} == pytest.approx(
        {f"evaluate/BERT/temperature/{row['level']}/rmse": row["rmse"] for row in alone}
    )
    assert len(list(project.folder.rglob("*_pred.zarr"))) == 2 * 2
    report = next(project.folder.rglob("report.html")).read_text()
    assert (
        "10% above the reference" in report
        and "Scores of the reference" in report
        and "temperature, level 123" in report
    )


def test_dates_run_under_slurm_with_the_build_s_resources_and_are_retried(project, settings, slurm):
    check = {"model": "models:flaky", "mode": "global_forecast_range", "options": RANGE}
    builds = {"old": {"resources": {"partition": "post"}, "env": {"LEVEL": 0}}}
    campaign(project, settings | check | {"max_rmse": 1.1}, executor="slurm")
    project.file.write_text(json.dumps(json.loads(project.file.read_text()) | {"builds": builds}))

    view = project.run()

    assert [score["outcome"] for score in view["scores"]] == ["pass"]
    assert [path.name for path in project.folder.glob("seen-*")] == ["seen-post"]
    assert len(list(project.folder.rglob("forecast.nc"))) == 2
    logs = [path.read_text() for path in project.folder.rglob("*.log")]
    assert any("out of device memory" in log for log in logs)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"model": {"old": "persistence"}}, "names none for the build 'new'"),
        ({"arguments": {"nwe": {}}}, "unknown build 'nwe'; did you mean 'new'"),
        ({"options": {"years_test": [1999]}}, "no times in 1999"),
        ({"options": {"year_test": [2021]}}, "unknown option 'year_test'"),
        ({"data": "none.nc"}, "There is no data at"),
    ],
)
def test_what_cannot_work_is_refused_at_submission(project, settings, more, message):
    campaign(project, settings | {"model": "persistence"} | more)

    done = CliRunner().invoke(program, ["submit", str(project.file)], catch_exceptions=False)

    assert (done.exit_code, message in done.output) == (2, True), done.output
    assert not list(Path(project.folder).glob("runs/*"))
