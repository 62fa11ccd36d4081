import math
import os
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from scipy.stats import norm

from probworks import suites
from probworks.suites import converters, errors, scores
from tests.project import write_field


class Constant(suites.Model, suites.ProducesNumber):
    def produce_number(self):
        return self.params["value"]


class Equals(suites.Test):
    """The number is the observed one."""

    required_capabilities = (suites.ProducesNumber,)

    def generate_prediction(self, model):
        return model.produce_number()


class Small(Equals):
    score_type, converter = scores.FloatScore, converters.AtMostToBoolean(1)


SAMPLES = {"mean": 1, "std": 3, "n": 5}, {"mean": 4, "std": 4, "n": 10}


@pytest.mark.parametrize(
    ("kind", "observation", "prediction", "value", "normalised", "text"),
    [
        ("Boolean", 3, np.int8(3), True, 1, "Pass"),
        ("Z", {"mean": 10, "std": 2}, np.float32(7), -1.5, 2 * norm.sf(1.5), "Z = -1.50"),
        ("Z", {"mean": 10, "sem": 1, "n": 4}, {"mean": 12}, 1, 2 * norm.sf(1), "Z = 1.00"),
        ("CohenD", {"mean": 1, "std": 3}, {"mean": 6, "std": 4}, 1, 2 * norm.sf(1), "D = 1.00"),
        ("CohenD", *SAMPLES, 0.80623, 2 * norm.sf(0.80623), "D = 0.81"),
        ("Ratio", {"value": 2}, 20, 10, 2 * norm.sf(1), "Ratio = 10.00"),
        ("RelativeDifference", 5, 2, 3, 0.25, "Relative Difference = 3.00"),
        ("Percent", None, np.array([95]), 95, 0.95, "95.0%"),
        ("Float", None, xr.DataArray(1234.5), 1234.5, 1234.5, "1.23e+03"),
    ],
)
def test_the_formulas(kind, observation, prediction, value, normalised, text):
    score = getattr(scores, f"{kind}Score").compute(observation, prediction)
    assert (score.score, score.norm_score) == pytest.approx((value, normalised), rel=1e-5)
    assert str(score) == text


@pytest.mark.parametrize(
    ("spread", "prediction"), [({"std": 0}, 1), ({"std": -1}, 1), ({}, 1), ({"std": 1}, math.nan)]
)
def test_insufficient_data_is_no_pass_even_after_conversion(spread, prediction):
    score = scores.ZScore.compute({"mean": 1, **spread}, prediction)
    converted = converters.AtMostToBoolean(9).convert(score)
    assert (str(converted), converted.outcome, bool(converted)) == ("Insufficient Data", "error", 0)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (scores.BooleanScore, "False"),
        (scores.BooleanScore, math.nan),
        (scores.BooleanScore, np.array([True, False])),
        (scores.BooleanScore, np.ma.masked),
        (scores.RatioScore, -1),
        (scores.PercentScore, 101),
        (scores.FloatScore, None),
    ],
)
def test_a_value_that_does_not_suit_the_score_is_refused(kind, value):
    with pytest.raises(errors.InvalidScoreError):
        kind(value)


@pytest.mark.parametrize(
    ("converter", "passes"),
    [
        (converters.AtMostToBoolean(1), [True, True, False, False, False]),
        (converters.AtLeastToBoolean(1), [False, True, True, False, False]),
        (converters.RangeToBoolean(1, 1.5), [False, True, False, False, False]),
    ],
)
def test_limits_are_inclusive_and_nan_fails_them(converter, passes):
    values = (0, 1, 2, math.nan, np.ma.masked)
    assert [converter.convert(scores.FloatScore(value)).score for value in values] == passes


def test_a_failure_is_not_taken_for_the_number_zero():
    class Forgetful(Equals):
        converter = converters.AtMostToBoolean(1e-12)

    with pytest.raises(errors.InvalidScoreError, match="score_type"):
        Forgetful(0.0).judge(Constant(value=5.0))


def test_a_score_keeps_what_it_came_from(capsys):
    test, model = Equals(37, "=37"), Constant("m", value=np.int64(37))

    score = test.judge(model)
    score.summarize()

    assert (score.test, score.model, score.prediction, score.observation) == (test, model, 37, 37)
    assert capsys.readouterr().out == "=== Model m achieved score Pass on test '=37'. ===\n"
    assert Small().judge(model).get_raw() == 37


def test_a_capability_that_is_unclaimed_or_unimplemented_is_not_applicable():
    class Hollow(suites.Model, suites.ProducesNumber):
        pass

    models = [suites.Model(), Hollow(), Constant()]
    assert [*map(str, suites.TestSuite([Equals()]).check(models))] == ["N/A", "N/A", "TBD"]
    assert Equals(1).judge(models[:2]).verdict == "broken"


def test_an_exception_is_raised_or_kept_with_its_traceback():
    with pytest.raises(KeyError):
        Equals(1).judge(Constant())
    score = Equals(1).judge(Constant(), stop_on_error=False)
    assert (score.outcome, bool(score)) == ("error", False)
    assert "in produce_number" in score.traceback


def test_an_observation_is_held_to_its_schema():
    test = Equals({"std": -1})
    test.observation_schema = {"mean": {"required": True}, "std": {"min": 0}}
    with pytest.raises(errors.ObservationError, match="'mean' is missing and 'std' is below 0"):
        test.judge(Constant(value=1))


def test_the_matrix_is_indexed_weighted_and_shown():
    tests = [Equals(1, "one"), Equals(2, "<two>")]
    models = [Constant("a", value=1), Constant("b", value=2), Constant("old", value=1)]
    seen = []
    hooks = {tests[0]: {"f": lambda test, tests, score: seen.append(str(score))}}

    suite = suites.TestSuite(tests, weights=[3, 1], skip_models=["o*"], hooks=hooks)
    matrix = suite.judge(models)

    assert [*map(str, matrix[tests[0]])] == seen == ["Pass", "Fail", "None"]
    assert [matrix[model].mean() for model in models] == [0.75, 0.25, 0]
    assert matrix["b", "<two>"] is matrix[tests[1]][models[1]]
    assert (matrix.stature("one", "a"), matrix.verdict) == (1, "failed")
    assert matrix.norm_scores.loc["a"].to_dict() == {"one": 1, "<two>": 0}
    assert "a, one: Pass." in matrix.describe()
    assert "<th>&lt;two&gt;" in matrix._repr_html_()


@pytest.mark.parametrize("weights", [[1], [0, 0], [2, -1], [1, math.nan]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(errors.Error, match="one weight a test"):
        suites.TestSuite([Equals(), Equals()], weights=weights)


def test_a_build_gives_fields_stats_and_timers(tmp_path):
    values = np.arange(12.0).reshape(2, 2, 3)
    write_field(tmp_path / "whole.nc", values)
    for step in (0, 1):
        xr.load_dataset(tmp_path / "whole.nc").isel(time=[step]).to_netcdf(tmp_path / f"o{step}.nc")

    build = suites.Build(tmp_path, "o*.nc", timers={"total": 2.5})

    np.testing.assert_array_equal(build.fields()["T"], values)
    assert build.stats().loc["T"]["mean"].tolist() == [1, 7, 4, 10]
    assert build.timers() == {"total": 2.5}
    for capability in (suites.ProducesFields, suites.ProducesStats, suites.ProducesTimers):
        assert capability.check(build)
        assert not capability.check(suites.Build(tmp_path))


def test_fields_pass_over_tables_but_not_over_a_damaged_file(tmp_path):
    write_field(tmp_path / "out1", np.ones((1, 1, 2)))
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    build = suites.Build(tmp_path, ["out?", "*.csv", {"pattern": "*.nc", "optional": True}])
    assert build.fields()["T"].size == 2
    (tmp_path / "out2").write_text("cut short")
    with pytest.raises(OSError, match="out2"):
        build.fields()


def test_importing_loads_no_other_package_and_writes_nothing(tmp_path):
    code = (
        "import sys; before = set(sys.modules); import probworks.suites;"
        "print({m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    env = {**os.environ, "HOME": str(tmp_path), "PATH": ""}
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=env, text=True
    )
    assert (printed, list(tmp_path.iterdir())) == ("{'probworks'}\n", [])
