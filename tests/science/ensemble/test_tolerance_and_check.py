import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from probworks.science.ensemble.check import check_stats
from probworks.science.ensemble.tables import Table
from probworks.science.ensemble.tolerance import derive_tolerances
from probworks.science.errors import ProbworksError
from tests.science.ensemble.made import INF, NAN, stats, tolerances

REFERENCE = {"t": [[1, 1, 1], [3, 3, 3]], "p": [7, 7, 7]}
LIMITS = {"t": [0.125] * 3, "p": [0.125] * 3}


def check(reference=None, current=None, limits=None, **options):
    """Check REFERENCE against itself, with some variables replaced or, given as None, removed."""

    def changed(base, changes):
        return {name: v for name, v in (base | (changes or {})).items() if v is not None}

    return check_stats(
        stats(**changed(REFERENCE, reference)),
        stats(**changed(REFERENCE, current)),
        tolerances(**changed(LIMITS, limits)),
        **{"factor": 2, **options},
    )


def test_tolerance_is_the_largest_deviation_over_levels_members_and_earlier_steps():
    members = [
        stats(t=[[1, 2, 1], [3.5, 3, 3]], p=[7, 7, 7]),
        stats(t=[[1, 1, 1], [3, 3, 4]], p=[7, 7, 9]),
    ]

    table = derive_tolerances(stats(**REFERENCE), members, minimum=0.01).tolerances

    assert [name for _, name in table.rows] == ["p", "t"]
    assert table.statistics == ["max", "mean", "min"]
    assert table.values[..., 0].tolist() == [[0.01, 0.01, 0.25], [0.125, 0.5, 0.5]]


@pytest.mark.parametrize(
    ("member", "cause"),
    [([1, INF], "is inf"), ([1, NAN], "NaN or missing"), ([1], "only 1 of 2 steps")],
)
def test_a_broken_member_gives_no_tolerance(member, cause):
    with pytest.raises(ProbworksError, match=cause):
        derive_tolerances(stats(t=[1, 1]), [stats(t=[1, 2]), stats(t=member)])


def test_a_pass_says_how_much_was_compared():
    result = check(current={"p": [7, 8, 7]})

    assert result.passed
    assert result.summary == (
        "27 numbers within tolerance (2 variables, 3 levels, 3 steps); "
        "the closest uses 50% of what is allowed"
    )


def test_a_failure_names_the_first_step_the_variable_the_level_and_the_size():
    result = check(current={"t": [[1, 1, 1], [3, 5, 3]], "p": [7, 7, 700]})

    assert not result.passed
    assert "step 1, the mean of t at level 1: 5.0 against 3.0" in result.summary
    assert "2 times the 2.50e-01 allowed" in result.summary
    assert [result.variables[n][1] for n in result.failing] == ["p", "t"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"current": {"t": [[1], [3]], "p": [7]}}, "only 1 of 3 steps"),
        ({"current": {"p": None}}, "lacks p"),
        ({"current": {"t": [[1, 1, 1]]}}, "lacks t at level 1"),
        ({"current": {"p": [7, NAN, 7]}}, "at step 1 the mean of p is NaN"),
        ({"reference": {"p": [7, NAN, 7]}}, "but nan in the reference"),
        ({"reference": {"p": [7, INF, 7]}}, "but inf in the reference"),
        ({"reference": {"p": [7, INF, 7]}, "current": {"p": [7, -INF, 7]}}, "is -inf"),
        ({"limits": {"p": None}}, "no finite tolerance for p"),
        ({"limits": {"p": [1, NAN, 1]}}, "no finite tolerance for p, first at step 1"),
        ({"limits": {"p": [1, 1, INF]}}, "no finite tolerance for p, first at step 2"),
        ({"limits": {"t": [1], "p": [1]}}, "no finite tolerance for p, t, first at step 1"),
        (dict.fromkeys(["reference", "current"], {"t": None, "p": [NAN] * 3}), "no number"),  # noqa: RUF024
    ],
)
def test_what_cannot_be_compared_never_passes(changes, cause):
    result = check(**changes)

    assert not result.passed
    assert cause in result.summary


def test_what_is_not_checked_is_named():
    same = {"p": [NAN] * 3, "t": [[1, INF, 1], [3, 3, 3]]}

    result = check(same, same | {"new": [1, 2, 3]})

    assert result.passed
    assert result.warnings == [
        "not in the reference, so not checked: new of NetCDF:*.nc",
        "no number in either run, so not checked: p",
    ]


@pytest.mark.parametrize(("current", "passed"), [(1 + 2e-15, True), (1 + 3e-15, False)])
def test_the_slack_is_1e_15(current, passed):
    assert check({"p": [1] * 3}, {"p": [current] * 3}, {"p": [0] * 3}).passed is passed


def test_the_slack_does_not_swallow_a_tiny_field():
    assert not check({"p": [1e-18] * 3}, {"p": [1e-16] * 3}, {"p": [1e-30] * 3}).passed


def test_a_deliberately_short_run_is_checked_on_its_steps_and_says_so():
    short = check(current={"t": [[1, 1], [3, 3]], "p": [7, 7]}, allow_short=True)
    assert short.passed
    assert "left out the last 1 of 3 steps" in short.summary

    assert not check(current={"t": [[1, 1], [3, 9]], "p": [7, 7]}, allow_short=True).passed
    assert not check(current={"t": [[1, NAN], [3, NAN]], "p": [7, NAN]}, allow_short=True).passed
    assert not check(current={"t": [[1, 1], [3, 3]], "p": None}, allow_short=True).passed


def test_a_reference_that_holds_fill_values_is_recognised():
    (warning,) = check({"p": [1e20] * 3}).warnings
    assert "fill values in p" in warning


_RUN = arrays(float, (2, 3), elements=st.floats(-1e6, 1e6).map(lambda x: round(x, 3)))


@given(_RUN, _RUN, _RUN, st.sampled_from([0.5, 1, 5]))
def test_the_verdict_is_that_of_the_formula_whatever_the_order_of_rows(ref, member, run, factor):
    def largest(x, step):
        return max(abs(ref[h, step] - x[h, step]) / (1 + abs(ref[h, step])) for h in range(2))

    expected = all(
        largest(run, step) - factor * max(largest(member, s) for s in range(step + 1)) <= 1e-15
        for step in range(3)
    )
    limits = derive_tolerances(stats(t=ref), [stats(t=member)]).tolerances
    current = stats(t=run)
    reversed_ = Table(current.rows[::-1], current.statistics, np.flip(current.values, 0))

    assert check_stats(stats(t=ref), reversed_, limits, factor=factor).passed is expected
