import numpy as np
import pytest

from tests.science.verdict.made import STEPS, Ensemble, fields, members_of, scaled, shaken

BASE = fields()
PORT = shaken(BASE, 99, 1e-15)
MEMBERS = members_of(BASE)


def test_copies_are_named_and_leave_the_limits_as_they_were():
    ensemble = Ensemble(BASE, [*MEMBERS, BASE, MEMBERS[0]])

    assert ensemble.findings == {"identical": ["m21"], "repeated": ["m22"]}
    assert ensemble.judge(PORT).ratio == Ensemble(BASE, MEMBERS).judge(PORT).ratio


def test_an_outlier_is_named_and_hides_no_error_of_its_own_size():
    wrong = scaled(PORT, "u", 1e-9)
    ensemble = Ensemble(BASE, [*MEMBERS[:19], scaled(MEMBERS[19], "u", 1e-8)])

    assert ensemble.findings == {"outlier": ["m20"]}
    assert ensemble.judge(wrong).outcome == "fail"
    assert ensemble.calibration.false_alarm_rate == pytest.approx(0.01 + 1 / 20)


def flipped(given, size=1e-6, step=4, name="T"):
    return scaled(given, name, size, np.s_[1, step:, 5])


def test_a_switch_that_many_members_flip_widens_the_limits_only_there_and_says_so():
    ensemble = Ensemble(BASE, [*MEMBERS[:15], *map(flipped, MEMBERS[15:])])
    wrong = [flipped(PORT, 1e-3), flipped(PORT, step=0), flipped(PORT, name="u")]

    alike = ensemble.judge(flipped(PORT))

    assert ensemble.findings == {"switch": ["m16", "m17", "m18", "m19", "m20"]}
    assert alike.outcome == "pass" and "widen from: T at step 4" in alike.summary
    assert {ensemble.judge(r).outcome for r in [*wrong, scaled(PORT, "T", 1e-12)]} == {"fail"}


def test_members_that_jump_each_in_its_own_way_widen_nothing():
    odd = [flipped(MEMBERS[n], name=name) for n, name in enumerate(["T", "u", "q"])]

    ensemble = Ensemble(BASE, [*odd, *MEMBERS[3:]])

    assert ensemble.findings == {"outlier": ["m1", "m2", "m3"]}
    assert ensemble.judge(flipped(PORT, 1e-8)).outcome != "pass"


def test_where_many_members_are_far_out_at_once_a_like_run_gets_no_verdict_but_a_drift_fails():
    ensemble = Ensemble(BASE, [*MEMBERS[:15], *(flipped(m, step=0) for m in MEMBERS[15:])])
    drift = scaled(BASE, "T", 2 * ensemble.visible["T"]["whole_field"])
    alike = flipped(PORT, step=0)

    assert "5 members jump as far" in ensemble.judge(alike).summary
    outcomes = [ensemble.judge(r).outcome for r in (PORT, alike, flipped(PORT, 1), drift)]
    assert outcomes == ["pass", "error", "fail", "fail"]


def test_a_field_that_is_never_reached_is_held_to_rounding_and_excuses_no_other():
    ensemble = Ensemble(BASE, members_of(BASE, spread={"u": 0}))

    failure = ensemble.judge(scaled(BASE, "u", 1e-12))

    assert ensemble.findings == {"unreached": ["u"]}
    assert ensemble.judge(PORT).outcome == "pass"
    assert (failure.outcome, "never reached u" in failure.summary) == ("fail", True)
    assert ensemble.visible["T"]["whole_field"] < 5e-14


def test_a_field_that_is_hardly_reached_makes_a_small_excess_marginal():
    ensemble = Ensemble(BASE, members_of(BASE, spread={"u": 1e-15}))

    judgement = ensemble.judge(scaled(BASE, "T", 0.7 * ensemble.visible["T"]["whole_field"]))

    assert ensemble.findings == {"weak": ["u"]}
    assert (judgement.outcome, judgement.marginal) == ("pass", True)


def test_a_partial_perturbation_as_faint_as_rounding_cannot_condemn_a_small_excess():
    members = members_of(BASE, spread={"T": 4e-15, "q": 4e-15, "u": 3e-16})
    ensemble = Ensemble(BASE, members, amplitude=4e-15)
    size = ensemble.visible["T"]["whole_field"]

    assert "Perturb every prognostic" in ensemble.judge(scaled(BASE, "T", 2 * size)).summary
    assert ensemble.judge(scaled(BASE, "T", 2 * size)).outcome == "error"
    assert ensemble.judge(scaled(BASE, "T", 9 * size)).outcome == "fail"


def test_saturated_steps_are_named_in_a_pass_and_earlier_ones_still_judge():
    ensemble = Ensemble(BASE, members_of(BASE, spread=[1e-13, 1e-11, 1e-9, 1e-7, 0.3, 0.3]))

    assert ensemble.visible["T"]["saturated_steps"] == [4, 5]
    assert "T from step 4" in ensemble.judge(PORT).summary
    assert ensemble.judge(scaled(PORT, "T", 1e-9)).outcome == "fail"


def test_huge_values_that_the_members_move_are_no_fill_values():
    base = {"n": 1e20 * np.maximum(BASE["u"][:, :1], 0)}

    assert Ensemble(base, members_of(base)).judge(base).outcome == "pass"


_BLOWN_UP = {name: np.where(np.arange(STEPS)[:, None] < 4, v, np.nan) for name, v in BASE.items()}
_FILLED = [run | {"T": np.where(np.arange(60) < 5, -1e18, run["T"])} for run in (BASE, *MEMBERS)]


@pytest.mark.parametrize(
    ("base", "members", "words"),
    [
        (BASE, [BASE] * 20, "never reached the output"),
        (BASE, [MEMBERS[0]] * 20, "only 1 distinct"),
        (BASE, [*MEMBERS[:4], *[BASE] * 16], "only 4 distinct"),
        (BASE, members_of(BASE, spread=0.3), "saturated"),
        (BASE, members_of(BASE, spread=[1e-14, 0.3, 0.3, 0.3, 0.3, 0.3]), "saturated"),
        (shaken(BASE, 99, 1e-6), MEMBERS, "not with the reference"),
        (_BLOWN_UP, members_of(_BLOWN_UP), "no number from step 4"),
        (_FILLED[0], _FILLED[1:], "hold fill values"),
    ],
)
def test_an_ensemble_that_could_reject_nothing_passes_not_even_the_reference(base, members, words):
    judgement = Ensemble(base, members).judge(base)

    assert judgement.outcome == "error"
    assert words in judgement.summary
