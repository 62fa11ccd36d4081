import numpy as np
import pytest

from probworks.science.ensemble.feedback import open_feedback
from probworks.science.ensemble.feedback_check import (
    check_feedback,
    feedback_tolerances,
    read_feedback_tolerances,
    write_feedback_tolerances,
)
from probworks.science.errors import ProbworksError
from tests.science.ensemble.made import NAN, reports, save_feedback


@pytest.fixture
def compare(tmp_path):
    def call(current, reference=None, rules=None, tolerance=1e-12, without=""):
        first = save_feedback(tmp_path / "a.nc", reference or reports())
        second = save_feedback(tmp_path / "b.nc", current, without)
        return check_feedback(first, second, tolerance, factor=1, rules=rules or {})

    return call


def changed(**values):
    made = reports()
    made[0] |= values
    return made


def test_observations_are_in_the_order_that_stored_tolerances_have(tmp_path):
    made = reports(700)[::-1]
    rows = [
        (r["lat"], r["lon"], r["statid"], varno, level, r["time_nomi"], value)
        for r in made
        for varno, level, value in zip(r["varno"], r["level"], *r["veri_data"], strict=True)
    ]
    with open_feedback(save_feedback(tmp_path / "a.nc", made)) as file:
        assert file.model_values()[:, 0].tolist() == [row[-1] for row in sorted(rows)]


def test_the_order_of_reports_does_not_matter(compare):
    result = compare(changed(veri_data=[[1 + 1e-13, 2, 3]])[::-1])
    assert (result.passed, result.summary) == (
        True,
        "4 reports, 12 observations, 11 variables agree",
    )


@pytest.mark.parametrize(
    ("current", "cause"),
    [
        (changed(veri_data=[[1 + 1e-11, 2, 3]]), "veri_data: 1 of 12"),
        (changed(veri_data=[[NAN, 2, 3]]), "veri_data: 1 of 12"),
        (changed(obs=[1, 2, 3]), "obs: 1 of 12"),
        (changed(state=[1, 7, 1]), "state: 1 of 12"),
        (changed(r_state=7), "r_state: 1 of 4"),
        (reports()[1:], "reports: 3, not 4"),
    ],
)
def test_a_difference_is_found_whatever_the_rules(compare, current, cause):
    result = compare(current, rules={"state": [1, 5], "r_state": [1, 5]})
    assert not result.passed
    assert cause in result.summary


def test_a_rule_lets_listed_values_stand_in_for_each_other(compare):
    assert compare(changed(state=[1, 5, 1]), rules={"state": [1, 5]}).passed
    assert not compare(changed(state=[1, 5, 1])).passed


def test_a_missing_variable_or_tolerance_fails(compare):
    assert "obs: missing from" in compare(reports(), without="obs").summary
    assert "11 tolerances for 12 values" in compare(reports(), tolerance=np.ones(11)).summary
    assert not compare(reports(), tolerance=np.array([NAN] + [1] * 11)).passed


def test_every_model_run_in_a_file_is_checked(compare):
    def two_runs(last):
        return [report | {"veri_data": [[1.0, 2, 3], [1, 2, last]]} for report in reports()]

    assert "4 of 24" in compare(two_runs(4), two_runs(3)).summary


def test_tolerances_are_each_values_largest_deviation(tmp_path):
    one = reports(1)[0] | {"varno": [2, 3, 4]}
    files = [
        save_feedback(tmp_path / f"{n}.nc", [one | {"veri_data": [values]}])
        for n, values in enumerate([[1, 3, NAN], [2, 3, NAN], [1.5, 4, NAN], [1, NAN, NAN]])
    ]

    write_feedback_tolerances(tmp_path / "t.csv", feedback_tolerances(files[0], files[1:3]))

    assert (tmp_path / "t.csv").read_text() == ",0\n0,0.5\n1,0.25\n2,\n"
    with pytest.raises(ProbworksError, match=r"3\.nc cannot give tolerances"):
        feedback_tolerances(files[0], files[1:])


@pytest.mark.parametrize(
    "text", [",0\n0,0.5\n1,\n2,1e-09\n", "\ufeffn;tolerance\r\n2;1E-09\r\n0;0,5\r\n1;\r\n\r\n"]
)
def test_tolerances_are_read_by_index(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    np.testing.assert_array_equal(read_feedback_tolerances(tmp_path / "t.csv"), [0.5, NAN, 1e-9])


@pytest.mark.parametrize("text", [",0\n0,1\n2,1\n", ",0\n0,1,2\n", ",0\n0\n1\n"])
def test_other_tables_are_not_taken_for_tolerances(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(ProbworksError, match="holds no tolerances"):
        read_feedback_tolerances(tmp_path / "t.csv")
