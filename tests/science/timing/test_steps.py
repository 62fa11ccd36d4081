from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.change_points import Scenario, detect, score
from probworks.science.timing.changes import find_changes
from probworks.science.timing.comparison import compare
from probworks.science.timing.runs import Run, Timings
from probworks.science.timing.steps import find_steps
from probworks.science.timing.tracks import tracks


def measured(scenario, count):
    random = np.random.default_rng(2025)
    series, truth = zip(*(scenario.draw(random) for _ in range(count)), strict=True)
    return score([detect("probworks", values) for values in series], truth)


def daily(**series):
    timings = Timings()
    for day, values in enumerate(zip(*series.values(), strict=True)):
        run = Run(datetime(2025, 1, 1) + timedelta(days=day), f"r{day}")
        timings.add(
            run, dict(zip((name.replace("_", "/") for name in series), values, strict=True))
        )
    return tracks(timings)


def noisy(seed, *levels, each=40):
    return np.repeat(levels, each) * np.random.default_rng(seed).normal(1, 0.01, each * len(levels))


def test_steps_of_six_percent_are_placed_among_noise_and_stray_runs():
    placed, others = measured(Scenario(""), 1000)

    assert placed >= 98 and others <= 2


@pytest.mark.parametrize(
    "scenario",
    [Scenario("", steps=0), Scenario("", steps=0, drift=0.15), Scenario("", 30, 0, margin=8)],
)
def test_noise_drift_and_stray_runs_raise_few_alarms(scenario):
    assert measured(scenario, 300)[1] <= 2


@pytest.mark.parametrize(
    "scenario",
    [Scenario("", steps=4), Scenario("", drift=0.15), Scenario("", 12, size=0.2, margin=4)],
)
def test_several_steps_drift_and_short_series_still_place_most(scenario):
    assert measured(scenario, 200)[0] >= 96


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([10.0] * 20 + [12.0] * 20, [(20, 1.2)]),
        ([10.0] * 20 + [5.0] * 3, [(20, 0.5)]),
        ([10.0] * 20 + [15.0] * 2, []),
        ([10.0] * 20 + [15.0] * 3 + [10.0] * 20, []),
        ([10.0] * 20 + [15.0] * 8 + [10.0] * 20, [(20, 1.5), (28, 1 / 1.5)]),
        ([0.0] * 10 + [4.0] * 10, [(10, float("inf"))]),
        ([0.001] * 20 + [0.002, 0.001] * 3, []),
        ([1000.0] * 20 + [1002.0] * 20, []),
        ([1.0, 1.0, 2.0, 2.0], []),
    ],
)
def test_a_step_must_last_and_matter(values, expected):
    found = [(step.index, step.ratio) for step in find_steps(values)]

    assert found == [(index, pytest.approx(ratio)) for index, ratio in expected]


@given(st.lists(st.floats(-1e9, 1e9) | st.sampled_from([0.0, 1.0, 2.0]), max_size=60))
def test_any_series_gives_ordered_steps_within_it(values):
    steps = find_steps(values)

    assert all(0 < s.earliest <= s.index <= s.latest < len(values) for s in steps)
    assert [s.index for s in steps] == sorted({s.index for s in steps})


def test_a_step_is_blamed_on_the_deepest_timer_that_explains_it():
    rad, cloud, dyn = noisy(1, 20, 40, 40), noisy(2, 10, 10, 10), noisy(3, 50, 50, 50)
    untimed = noisy(4, 1, 1, 21)
    phy = rad + cloud
    tree = daily(a=phy + dyn + untimed, a_phy=phy, a_phy_rad=rad, a_phy_cloud=cloud, a_dyn=dyn)

    found = [
        (change.track.timer, change.run.revision, [each.track.timer for each in change.explains])
        for change in find_changes(tree)
    ]

    assert found == [("a/phy/rad", "r40", ["a/phy", "a"]), ("a", "r80", [])]


def test_a_small_step_of_a_child_does_not_hide_a_large_one_of_its_parent():
    found = find_changes(daily(a=noisy(1, 100, 130), a_io=noisy(2, 1, 2)))

    assert [change.track.timer for change in found] == ["a", "a/io"]


def test_the_members_of_one_campaign_are_one_point():
    timings = Timings()
    for member, seconds in enumerate([10.0, 30.0, 11.0]):
        timings.add(Run(datetime(2025, 1, 1, member), campaign="c", member=member), {"t": seconds})

    assert tracks(timings)["t"].values == [11]


def test_the_interval_of_a_comparison_holds_the_true_ratio_95_times_in_100():
    held = 0
    for seed in range(400):
        track = daily(t=noisy(seed, 100, 110, each=10))["t"]
        found = compare(track, {track.runs[9]}, {track.runs[10]})
        held += found.low <= 1.1 <= found.high
        assert found.verdict == "slower"

    assert 0.92 <= held / 400 <= 0.98


def test_two_lone_runs_are_not_called_different():
    track = daily(t=[10.0, 20.0])["t"]

    found = compare(track, {track.runs[0]}, {track.runs[1]})

    assert (found.ratio, found.low, found.verdict) == (2, None, "unknown")
