import pytest

from benchmarks.change_points import outcomes
from probworks.science.errors import ProbworksError
from probworks.science.timing.expectation import expect_like
from probworks.science.timing.judging import Expectation, Rule, culprit, judge

NOISE = Rule("noise", tolerance=0.05, factor=1.1, uncertainty=2)
CALM = {
    "total": Expectation(100, 0.01),
    "total/physics": Expectation(40, 0.01),
    "total/physics/rad": Expectation(20, 0.01),
    "total/log": Expectation(0.1, 0.01),
}
SAME = {timer: each.level for timer, each in CALM.items()}


def slow(measured, expected=CALM, rule=NOISE, names=()):
    readings, obstacle = judge(measured, expected, rule, names)
    return [reading.timer for reading in readings if reading.too_slow], obstacle


@pytest.mark.parametrize(
    ("rule", "margin", "limit"),
    [
        (NOISE, 0.01, 105),
        (NOISE, 0.2, 120),
        (NOISE, None, 110),
        (Rule("fixed", 0.05, 1.1, 2), 0.5, 112.2),
    ],
)
def test_the_limit_follows_the_rule(rule, margin, limit):
    assert rule.limit(Expectation(100, margin), 0) == pytest.approx(limit)


def test_a_slow_part_is_found_although_the_total_stays_within_its_limit():
    measured = SAME | {"total": 104, "total/physics": 44, "total/physics/rad": 24}

    assert slow(measured) == (["total/physics", "total/physics/rad"], "")
    assert culprit(judge(measured, CALM, NOISE, ())[0]).timer == "total/physics/rad"


def test_a_tiny_timer_fails_only_when_it_is_named():
    assert slow(SAME | {"total/log": 0.3}) == ([], "")
    assert slow(SAME | {"total/log": 0.3}, names=["log"]) == (["total/log"], "")


@pytest.mark.parametrize(
    ("measured", "expected", "obstacle"),
    [
        ({"total/log": 0.1}, CALM, "lacks the timer total"),
        (SAME | {"run": 500}, CALM, "too little is known of run"),
        (SAME, CALM | {"total": Expectation(100, 1.5)}, "scatters too much"),
        ({}, {}, "no timers"),
    ],
)
def test_what_was_not_compared_stands_in_the_way_of_a_pass(measured, expected, obstacle):
    assert obstacle in slow(measured, expected)[1]


def test_a_named_timer_that_the_run_lacks_is_an_error():
    with pytest.raises(ProbworksError, match="no timer 'dynamics'"):
        slow(SAME, names=["dynamics"])


def test_the_margin_is_students_prediction_interval():
    # The standard deviation is 1.5811, and t(0.9995) with four degrees of freedom is 8.610.
    expected = expect_like([98, 99, 100, 101, 102])

    assert expected.level == 100
    assert expected.margin == pytest.approx(0.015811 * 8.610 * (1 + 1 / 5) ** 0.5, rel=1e-3)


def test_a_run_that_only_a_short_history_would_let_through_does_not_pass():
    expected = {"total": expect_like([98, 99, 100, 101, 102])}  # limit 114.9; exact noise: 105.7

    assert slow({"total": 105.5}, expected) == ([], "")
    assert "slower, but too little is known" in slow({"total": 106}, expected)[1]
    assert slow({"total": 115}, expected)[0] == ["total"]


@pytest.mark.parametrize("points", [5, 20])
def test_a_history_with_noise_passes_equal_runs_and_not_slow_ones(points):
    passed, failed = outcomes(points=points, slowdown=0, count=400)

    assert passed >= 96 and failed <= 1
    assert outcomes(points=points, slowdown=0.2, count=400)[0] <= 2
