import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.project import write_field

START = """
import probworks.suites as su
from probworks.suites.scores import *

class Two(su.Model, su.ProducesNumber):
    def produce_number(self):
        return 2

class Right(su.Test):
    def generate_prediction(self, model):
        return True

two = Two()
"""

TUTORIAL = """
import json
import PACKAGE as sciunit
from PACKAGE.capabilities import ProducesNumber
from PACKAGE.converters import RangeToBoolean
from PACKAGE.scores import BooleanScore, CohenDScore, RatioScore, ZScore

class Level(sciunit.Model, ProducesNumber):
    def __init__(self, level, name=None):
        self.level = level
        super().__init__(name=name, level=level)
    def produce_number(self):
        return self.level

class Same(sciunit.Test):
    required_capabilities = (ProducesNumber,)
    score_type = BooleanScore
    def generate_prediction(self, model):
        return model.produce_number()
    def compute_score(self, observation, prediction):
        score = self.score_type(observation["value"] == prediction)
        score.description = "The same level"
        return score

def scored(formula, predict=lambda level: level, **more):
    return type("Scored", (Same,), {
        "compute_score": lambda self, seen, level: formula.compute(seen, predict(level)), **more
    })

spread = {"mean": 3.0, "std": 1.5}
suite = sciunit.TestSuite([
    Same({"value": 2.0}, name="same"),
    scored(ZScore, converter=RangeToBoolean(-1, 1))(spread, name="near"),
    scored(CohenDScore, lambda level: {"mean": level, "std": 2.0}, score_type=CohenDScore,
           observation_schema={}, validate_observation=lambda self, seen: None)(spread, name="d"),
    scored(RatioScore, score_type=RatioScore,
           validate_observation=lambda self, seen: None)({"value": 4.0}, name="ratio"),
], name="levels", weights=[1, 1, 2, 4])
models = [Level(2.0, "low"), Level(5.0, "high")]
matrix = suite.judge(models)
cells = [matrix[model][test] for model in models for test in suite.tests]
print(json.dumps([[str(s), round(s.norm_score, 12), s.summary] for s in cells]
                 + [cells[0].describe(), round(matrix[models[1]].mean(), 12)]))
"""

MIXED = """
import sciunit
import probworks.suites as su
from sciunit.converters import AtMostToBoolean
from sciunit.models.examples import ConstModel

class Theirs(sciunit.Test):
    required_capabilities = (sciunit.capabilities.ProducesNumber,)
    converter = AtMostToBoolean(3)
    def generate_prediction(self, model):
        return 6 / model.produce_number()
    def compute_score(self, observation, prediction):
        return sciunit.scores.FloatScore(prediction)

class Ours(su.Test):
    required_capabilities = (sciunit.capabilities.ProducesNumber,)
    def generate_prediction(self, model):
        return model.produce_number() > 0

class Native(su.Model, sciunit.capabilities.ProducesNumber):
    def produce_number(self):
        return 1

suite = sciunit.TestSuite([Theirs({})], "theirs", skip_models=["old*"])
ours = Ours()
models = [ConstModel(3, "three"), ConstModel(0, "zero"), ConstModel(1, "older")]
models += [Native(), su.Model()]
"""


@pytest.fixture
def judge(probworks, tmp_path):
    def call(text, *arguments, code):
        (tmp_path / "tests.py").write_text(text)
        done = probworks("suite", "tests.py", "--json", *arguments, code=code)
        return json.loads(done.stdout)["scores"] if done.stdout else done.stderr

    return call


def subclass(body, name="Other"):
    return f"class {name}(Right):\n    def generate_prediction(self, model):\n        {body}\n"


@pytest.mark.parametrize(
    ("more", "code", "outcomes"),
    [
        (subclass("import os; os.system('echo noise'); return True"), 0, ["pass", "pass"]),
        (subclass("return False"), 1, ["pass", "fail"]),
        (subclass("raise SystemExit(0)"), 3, ["pass", "error"]),
        (subclass("pass"), 3, ["pass", "error"]),
        (subclass("return float('nan')") + "    score_type = FloatScore", 3, ["pass", "error"]),
        ("Right.required_capabilities = (su.ProducesFields,)", 3, ["n/a"]),
        ("Right.score_type = FloatScore", 3, ["n/a"]),
        ("cases = {'a': [Right(True), [Right(False)]]}", 1, ["pass", "fail"]),
        (subclass("pass") + "suite = su.TestSuite([Right()])", 0, ["pass", "n/a"]),
        (subclass("pass", "_Base"), 0, ["pass"]),
    ],
)
def test_only_a_pass_counts_as_one(judge, more, code, outcomes):
    assert [score["outcome"] for score in judge(START + more, code=code)] == outcomes


def test_a_model_that_stops_the_process_gives_no_verdict(judge):
    stop = subclass("import ctypes; ctypes.CDLL(None).exit(0)")
    assert "ended with exit code 0 before all was judged" in judge(START + stop, code=3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x = 1", "defines no test"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(0)", "Cannot load tests.py"),
        (START.replace("two = Two()", ""), "makes no model"),
    ],
)
def test_a_file_that_cannot_be_used_is_bad_input(judge, text, cause):
    assert cause in judge(text, code=2)


def test_an_exception_is_shown_with_its_traceback_and_reaches_junit(probworks, tmp_path):
    (tmp_path / "tests.py").write_text(START + subclass("return 1 / 0"))

    printed = probworks("suite", "tests.py", "--junit", "junit.xml", code=3).stdout

    assert "return 1 / 0" in printed
    assert printed.endswith("BROKEN: 1 pass, 1 error\n")
    assert len(ElementTree.parse(tmp_path / "junit.xml").findall(".//error")) == 1


def test_run_directories_become_builds_with_the_files_own_capabilities(judge, tmp_path):
    for run, seconds in (("cpu", 9), ("gpu", 2)):
        (tmp_path / run).mkdir()
        write_field(tmp_path / run / "out.nc", np.ones((1, 2, 3)))
        (tmp_path / run / "run.log").write_text(f"total took {seconds}\n")
    build = "class Run(su.Build):\n    def cost(self): return self.timers()['total']\n"
    options = ("--timers", r"(\w+) took (\d+)", "--log", "run.log")

    scores = judge(
        START + build + subclass("return model.cost() < 5"), "cpu", "gpu", *options, code=1
    )

    assert [(s["build"], s["outcome"]) for s in scores[1::2]] == [("cpu", "fail"), ("gpu", "pass")]


def test_tutorial_code_gives_sciunits_answers_with_only_the_import_changed(tmp_path):
    def answer(package):
        command = [sys.executable, "-c", TUTORIAL.replace("PACKAGE", package)]
        env = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin", "GIT_PYTHON_REFRESH": "quiet"}
        printed = subprocess.check_output(command, cwd=tmp_path, env=env, text=True)
        return json.loads(printed.splitlines()[-1])

    assert answer("probworks.suites") == answer("sciunit")


def test_sciunits_tests_suites_and_models_mix_with_ours(judge, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # SciUnit writes there

    scores = judge(MIXED, code=3)

    assert [s["outcome"] for s in scores[::2]] == ["pass", "error", "n/a", "fail", "n/a"]
    assert [s["outcome"] for s in scores[1::2]] == ["pass", "fail", "pass", "pass", "n/a"]
    assert scores[0]["value"] == 2
    assert "6 / model.produce_number()" in scores[2]["details"]["traceback"]
