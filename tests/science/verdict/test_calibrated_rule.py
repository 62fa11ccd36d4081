import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from probworks.science.errors import NoVerdictError
from probworks.science.verdict import calibrated, members
from probworks.science.verdict.calibrated import student_quantile
from tests.science.verdict.made import (
    CELLS,
    LEVELS,
    STEPS,
    Ensemble,
    as_float32,
    fields,
    members_of,
    scaled,
    shaken,
)

BASE = fields()
PORT = shaken(BASE, 99, 1e-15)


@pytest.fixture(scope="module")
def ensemble():
    return Ensemble(BASE, members_of(BASE))


def test_a_port_that_differs_by_rounding_passes_and_says_how_much_was_compared(ensemble):
    judgement = ensemble.judge(PORT)

    assert (judgement.outcome, ensemble.findings) == ("pass", {})
    assert 0 < judgement.ratio < 1
    assert "3 variables, 12 levels, 6 steps within the limits of 20 members" in judgement.summary
    assert "identical to the reference" in ensemble.judge(BASE).summary


@given(
    st.sampled_from(list(BASE)),
    st.integers(0, LEVELS - 1),
    st.integers(0, STEPS - 1),
    st.floats(-11, 250),
    st.sampled_from([-1, 1]),
)
def test_an_error_on_one_level_at_one_step_is_found_there(ensemble, name, level, step, size, sign):
    judgement = ensemble.judge(scaled(PORT, name, sign * 10**size, (level, step)))

    first = judgement.first
    assert judgement.outcome == "fail"
    assert (first.variable, first.level, first.step) == (name, 10 * level, step)
    assert f"step {step}, {name} at level {10 * level}" in judgement.summary


def test_a_failure_gives_the_first_step_and_its_size_though_a_later_one_is_worse(ensemble):
    wrong = scaled(BASE, "u", 1e-3, (0, 5))
    wrong["T"] = BASE["T"].copy()
    wrong["T"][1, 2:, BASE["T"][1, 2].argmax()] += 2e-8

    judgement = ensemble.judge(wrong)

    assert (judgement.first.step, judgement.first.statistic) == (2, "max")
    assert judgement.first.difference == pytest.approx(2e-8, rel=1e-4)
    assert (judgement.worst.variable, judgement.worst.step) == ("u", 5)
    assert "2 of 3 variables failed" in judgement.summary


@pytest.mark.parametrize("order", [np.roll(range(CELLS), 1), [1, 0, *range(2, CELLS)]])
def test_only_projections_see_values_that_change_places(ensemble, order):
    moved = BASE | {"T": BASE["T"][..., order]}

    blind = Ensemble(BASE, members_of(BASE), projections=False).judge(moved)

    assert ensemble.judge(moved).first.statistic == "projections"
    assert blind.outcome == "pass"
    assert "without projections" in blind.summary


@pytest.mark.parametrize("name", BASE)
def test_the_stated_sizes_of_error_are_where_a_pass_turns_into_a_failure(name):
    ensemble = Ensemble(BASE, members_of(BASE, spread=1e-10), amplitude=1e-10)

    def outcomes(key, places):
        size = ensemble.visible[name][key]
        return [
            {ensemble.judge(scaled(BASE, name, share * size, at)).outcome for at in places}
            for share in (0.95, 1.05)
        ]

    assert outcomes("whole_field", [...]) == [{"pass"}, {"fail"}]
    below, above = outcomes("any_one_level", range(LEVELS))
    assert ("pass" in below, above) == (True, {"fail"})


@pytest.mark.parametrize(
    ("count", "ensembles", "alpha", "least", "most"),
    [(20, 15, 0.01, 0, 0.025), (20, 15, 0.3, 0.03, 0.35), (399, 1, 0.01, 0, 0.025)],
)
def test_members_are_rejected_at_no_more_than_about_alpha(count, ensembles, alpha, least, most):
    rng, failures = np.random.default_rng(3), []

    def member():
        return shaken(BASE, rng, 1e-11 * rng.lognormal(0, 0.5))

    for _ in range(ensembles):
        ensemble = Ensemble(BASE, [member() for _ in range(count)], alpha=alpha)
        for _ in range(600 // ensembles):
            failures.append(ensemble.judge(member()).outcome != "pass")

    assert least <= np.mean(failures) <= most


@given(st.integers(4, 40_000), st.floats(-10, -0.4))
def test_the_student_quantile_is_scipys(freedom, exponent):
    expected = stats.t.isf(10**exponent, freedom)

    assert student_quantile(freedom, 10**exponent) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("broken", "words"),
    [
        ({"T": BASE["T"], "u": BASE["u"]}, "lacks q"),
        (BASE | {"u": BASE["u"][:3]}, "lacks u at level 30"),
        ({name: values[:, :5] for name, values in BASE.items()}, "only 5 of 6 steps"),
        (scaled(BASE, "T", np.nan, (2, 4)), "at step 4 the mean of T at level 20 is NaN"),
        (scaled(BASE, "T", np.inf, (2, 4, 0)), "at step 4 the mean of T at level 20 is inf"),
    ],
)
def test_a_run_that_lacks_data_fails_and_is_no_member(ensemble, broken, words):
    judgement = ensemble.judge(broken)

    assert (judgement.outcome, judgement.ratio) == ("fail", np.inf)
    assert words in judgement.summary
    with pytest.raises(NoVerdictError, match=f"m6 cannot serve as a member.*{words}"):
        Ensemble(BASE, [*members_of(BASE, 5), broken])


def test_the_order_of_variables_is_no_difference_and_an_extra_one_is_named(ensemble):
    judgement = ensemble.judge({"w": PORT["u"], **dict(reversed(PORT.items()))})

    assert judgement.ratio == ensemble.judge(PORT).ratio
    assert "not in the reference: w" in judgement.summary


def test_a_variable_that_is_zero_throughout_must_stay_so():
    base = fields(snow=np.zeros((1, STEPS, CELLS)))
    ensemble, trace = Ensemble(base, members_of(base)), np.zeros((1, STEPS, CELLS))
    trace[0, 3, 7] = 1e-40

    assert ensemble.findings == {"zero": ["snow"]}
    assert ensemble.judge(shaken(base, 99, 1e-15)).outcome == "pass"
    assert "step 3, snow" in ensemble.judge(base | {"snow": trace}).summary


def test_levels_of_mere_noise_neither_blind_the_others_nor_raise_alarms():
    def noisy(given, seed, size=1e-30):
        values = given["q"].copy()
        values[1:] = np.random.default_rng(seed).normal(0, size, values[1:].shape)
        return given | {"q": values}

    ensemble = Ensemble(noisy(BASE, 0), [noisy(m, n) for n, m in enumerate(members_of(BASE), 1)])

    assert ensemble.judge(noisy(PORT, 99, 1e-28)).outcome == "pass"
    assert ensemble.judge(scaled(noisy(PORT, 99), "q", 1e-3, 0)).outcome == "fail"


def test_fast_growth_does_not_blunt_the_first_step():
    growth = 3e-14 * 300.0 ** np.arange(STEPS)
    ensemble = Ensemble(BASE, members_of(BASE, spread=growth))

    assert ensemble.judge(shaken(BASE, 99, growth / 3)).outcome == "pass"
    assert ensemble.judge(scaled(BASE, "T", 4e-13, np.s_[:, 0])).outcome == "fail"


def test_float32_output_may_differ_in_its_last_digit_but_no_more():
    base = as_float32(BASE)
    last_digit = {name: np.nextafter(v, np.inf, dtype=np.float32) for name, v in base.items()}
    rounded = [as_float32(each) for each in members_of(BASE, spread=2e-11)]
    ensemble = Ensemble(base, rounded)

    port = ensemble.judge(as_float32(last_digit))

    assert any(all((each[name] == base[name]).all() for name in base) for each in rounded)
    assert port.outcome == "pass"
    assert "20 members" in port.summary
    assert "last stored digit" in port.summary
    assert ensemble.judge(as_float32(scaled(BASE, "T", 2e-6))).outcome == "fail"


def test_an_overstated_amplitude_does_not_let_errors_through():
    ensemble = Ensemble(BASE, members_of(BASE), amplitude=1e-4)

    assert "amplitude" in ensemble.findings
    assert ensemble.judge(scaled(BASE, "T", 1e-10)).outcome == "fail"


@pytest.mark.parametrize("scratch", ["kept", "/dev/full"])
def test_members_read_in_parallel_or_again_give_the_same_limits(
    ensemble, monkeypatch, tmp_path, scratch
):
    monkeypatch.setattr(members, "_WORTH_FORKING", 0)
    monkeypatch.setattr(calibrated, "TemporaryFile", lambda: (tmp_path / scratch).open("w+b"))

    streamed = Ensemble(BASE, members_of(BASE), processes=2)

    assert (streamed.calibration.threshold == ensemble.calibration.threshold).all()


@pytest.mark.filterwarnings("error")
@given(
    st.lists(st.sampled_from([0, 1e-300, 1e-30, 1, 1e30, 1e300, np.nan]), min_size=1, max_size=4),
    st.sampled_from([1, 2, STEPS]),
    st.sampled_from([1e-14, 1e-10, 1e-6]),
    st.booleans(),
)
def test_levels_of_any_size_admit_rounding_and_no_error_of_a_percent(sizes, steps, spread, both):
    odd = BASE["u"][: len(sizes), :steps] * np.array(sizes)[:, None, None]
    base = {"T": BASE["T"][:, :steps], "odd": odd}
    ensemble = Ensemble(base, members_of(base, 5, spread), projections=both)

    assert ensemble.judge(shaken(base, 99, spread / 30)).outcome == "pass"
    for level in np.flatnonzero(np.nan_to_num(sizes)):
        assert ensemble.judge(scaled(base, "odd", 0.01, level)).outcome == "fail"
