"""Users' tests and goldens in real campaigns."""

import json
import shutil

import pytest

from tests.project import RIGHT, WRONG

TESTS = """
import os
from pathlib import Path
from limits import LIMIT
from probworks import suites
from probworks.suites.converters import AtMostToBoolean
from probworks.suites.scores import FloatScore

class Cheap(suites.Test):
    required_capabilities = (suites.ProducesTimers,)
    score_type, converter = FloatScore, AtMostToBoolean(LIMIT)
    def generate_prediction(self, model):
        return model.timers()["total"]

class Broken(suites.Test):
    def generate_prediction(self, model):
        return model.name == "cpu" or 1 / 0

tests = [Cheap(name="total < 5 $/h"), Broken(), suites.RangeTest((0, 1))]
"""
TIMERS = r"(\w+) took (\d+)"


def scores(view):
    return {(s["build"], s["name"]): s["outcome"] for s in view["scores"]}


def with_goldens(project, **changes):
    (project.folder / "goldens").mkdir()
    shutil.copy(project.folder / "m0.nc", project.folder / "goldens")
    scenario = {"golden": "m0.nc", "output": "out.nc", "max_abs_error": 1e-9, **changes}
    settings = {"source": {"folder": "goldens"}, "scenarios": {"field": scenario}}
    (project.folder / "parity.yaml").write_text(json.dumps(settings))
    project.call("parity", "pin", "parity.yaml")
    return project


def test_each_test_and_build_is_a_task_on_the_frozen_code(project, database):
    (project.folder / "tests.py").write_text(TESTS)
    (project.folder / "limits.py").write_text("LIMIT = 5")
    builds = {"cpu": f"echo total took 9; {RIGHT}", "gpu": f"echo total took 2; {RIGHT}"}
    campaign = project.write(**builds, timers=TIMERS, checks={"suite": "tests.py"}).submit()
    (project.folder / "limits.py").write_text("LIMIT = 50")
    (project.folder / "tests.py").unlink()

    view = project.json("wait", campaign, code=3)

    assert scores(view) == {
        ("cpu", "total < 5 $/h"): "fail",
        ("gpu", "total < 5 $/h"): "pass",
        ("cpu", "Broken"): "pass",
        ("gpu", "Broken"): "error",
        ("cpu", "RangeTest"): "n/a",
        ("gpu", "RangeTest"): "n/a",
    }
    assert database.fireworks.count_documents({"name": {"$regex": "/suite/"}}) == 6
    project.call("report", campaign, "-o", "report.html", code=None)
    page = (project.folder / "report.html").read_text()
    assert "ZeroDivisionError" in page
    assert "total &lt; 5" in page
    assert "suite/total" in project.call("history", "show", "--json").stdout


def test_a_campaign_in_which_nothing_was_judged_does_not_pass(project):
    (project.folder / "tests.py").write_text("from probworks import suites\nt = suites.RangeTest()")
    view = project.write(gpu=None, checks={"suite": "tests.py"}).run(code=3)
    assert scores(view) == {("cpu", "RangeTest"): "n/a"}


def test_goldens_and_tests_are_judged_on_slurm(project, slurm):
    text = TESTS.replace("from limits import LIMIT", "LIMIT = 5").partition("class Broken")[0]
    (project.folder / "tests.py").write_text(text)
    checks = {"golden": "parity.yaml", "suite": {"file": "tests.py", "builds": ["cpu"]}}
    builds = {"cpu": f"echo total took 2; {RIGHT}", "gpu": f"echo total took 2; {WRONG}"}
    with_goldens(project).write(**builds, checks=checks, timers=TIMERS, executor="slurm")

    view = project.run(code=1)

    expected = {("cpu", "field"): "pass", ("gpu", "field"): "fail", ("cpu", "Cheap"): "pass"}
    assert scores(view) == expected
    project.call("report", view["id"], "-o", "report.html", code=None)
    page = (project.folder / "report.html").read_text()
    assert "Errors by step" in page
    assert "data:image/png" in page


def test_a_changed_golden_fails_a_waiting_campaign_and_refuses_the_next(project):
    campaign = with_goldens(project).write(gpu=None, checks={"golden": "parity.yaml"}).submit()
    with (project.folder / "goldens/m0.nc").open("ab") as golden:
        golden.write(b"\0")

    (score,) = project.json("wait", campaign, code=1)["scores"]

    assert score["summary"].startswith("provenance failed: m0.nc has changed")
    assert "m0.nc has changed" in project.call("run", project.file, code=2).stderr


@pytest.mark.parametrize(
    ("check", "cause"),
    [("absent.py", "There is no file"), ({"file": "tests.py", "builds": ["gpo"]}, "mean 'gpu'")],
)
def test_a_suite_that_cannot_run_is_refused_at_submission(project, check, cause):
    (project.folder / "tests.py").write_text("from probworks import suites\nt = suites.RangeTest()")
    project.write(checks={"suite": check})
    assert cause in project.call("submit", project.file, code=2).stderr
