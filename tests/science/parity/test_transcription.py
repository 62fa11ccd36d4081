import pytest
from hypothesis import given
from hypothesis import strategies as st

from probworks.science.parity.series import gap, logged, miss, stated
from probworks.science.parity.transcription import transcription_problems

LUA = """
-- slope = 9 was tried first
forest = {isLog = false, const = 0.75, betas = {road = -0.0000002388, slope = 0.125}}
pasture = {isLog = true, const = 0.25, betas = {road = 0.5}} --[[ const = 7 ]]
demand = {
  {100.5, 20}, -- 2008
  {90, 30.5}   -- 2009
}
classes = {"forest", "pasture"}
seconds = 5 * 60
"""


def problems(parameters, numbers=None, text=LUA, suffix=".lua"):
    return transcription_problems(text, suffix, parameters, numbers or {})


def test_a_faithful_copy_has_no_problem():
    forest = {"isLog": False, "const": 0.75, "betas": {"road": -2.388e-7, "slope": 0.125}}
    pasture = {"isLog": True, "const": 0.25, "betas": {"road": 0.5}}
    others = {"demand": [[100.5, 20], [90, 30.5]], "classes": ["forest", "pasture"]}
    assert problems({"potential": [forest, pasture], **others}, {"any": [60, -2.388e-7]}) == []


@pytest.mark.parametrize(
    "parameters",
    [
        {"slope": 0.152},
        {"road": 2.388e-7},
        {"slope": "0,125"},
        {"slope": None},
        {"slope": 9},
        {"const": 7},
        {"slop": 0.125},
        {"const": 0.125, "slope": 0.75},
        {"forest": {"const": 0.25}, "pasture": {"const": 0.75}},
        {"forest": {"const": 0.75}, "pasture": {"const": 0.75}},
        {"forest": {"isLog": True}, "pasture": {"isLog": False}},
        {"demand": [[100.5, 20], [30.5, 90]]},
        {"demand": [[100.5, 20]]},
        {"classes": ["pasture", "forest"]},
        {"classes": ["for"]},
        {"classes": ["forest"]},
        {"seconds": 5},
    ],
)
def test_a_mistyped_swapped_or_commented_value_is_found(parameters):
    assert problems(parameters)


def test_the_message_names_both_values():
    assert problems({"forest": {"const": 0.57}}) == [
        "forest.const is 0.57, but the script has 0.75 then 0.25"
    ]


@pytest.mark.parametrize("number", [0.152, 2008, "0,125", True])
def test_a_loose_number_must_be_one_of_the_script(number):
    assert problems({}, {"n": number})


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".nml", "&run\n DT = 1.5D2, ! dt = 3\n z = -1, 2.\n wet = .TRUE.\n mode = 'a!b' /"),
        (".f90", "dt = 150._wp\nz = (/ -1.0_wp, &\n 2.0_wp /)\nwet = .true.; mode = 'a!b'"),
        (".json", '{"dt": 150, "2008": 1, "z": [-1, 2], "wet": true, "mode": "a!b"}'),
        (".R", 'dt <- 150 # dt <- 3\nz <- c(-1, 2)\nwet <- TRUE\nmode <- "a!b"'),
        (".c", 'float dt = 150.f; /* dt = 3 */ int z[] = {-1, 2}; wet = true; mode = "a!b";'),
    ],
)
def test_other_languages_are_read(suffix, text):
    right = {"dt": 150, "z": [-1, 2], "wet": True, "mode": "a!b"}
    assert problems(right, text=text, suffix=suffix) == []
    assert len(problems({"dt": 3, "z": [1, 2], "wet": False, "mode": "a"}, {}, text, suffix)) == 4


FINITE = st.floats(allow_nan=False, allow_infinity=False)


@given(FINITE, FINITE, st.sampled_from(["{!r}", "{:.17e}", "{:+.17E}"]))
def test_a_number_is_found_if_and_only_if_it_is_equal(written, other, layout):
    text = f"x = {layout.format(written)},\ny = 1"
    assert problems({"x": written}, text=text) == []
    assert bool(problems({"x": other}, text=text)) == (other != written)


@given(st.text("x=1.e-[]{}\"'\n ,/*d", max_size=40), st.sampled_from([".lua", ".c", ".f90", ""]))
def test_no_script_has_a_value_that_is_not_in_it(text, suffix):
    assert len(problems({"x": 7, "a": {"x": ["y", True]}}, {"n": 7}, text, suffix)) == 3


def test_series_are_parsed_from_a_log():
    log = "done in 2008.\titerations: 0\terror: 2.5e-05\ndone in 2009.\titerations: 8\terror: 1.5D2"
    pattern = r"in (?P<step>\S+)\s+iterations: (?P<n>\d+)\s+error: (?P<error>\S+)"
    assert logged(log, pattern) == {
        "n": {"2008": 0, "2009": 8},
        "error": {"2008": 2.5e-5, "2009": 150},
    }


def test_a_series_is_compared_relatively_and_at_every_step():
    reference = stated({2008: 0, "2009": 100, 2010: None})
    assert miss("e", reference, {"2008": 0, "2009": 101}, 0.01) is None
    assert miss("e", reference, {"2008": 0, "2009": 102}, 0.01) == "e at 2009: 100 became 102"
    assert gap("e", reference, {}) == "the run gives no series e"
    assert gap("e", reference, {"2008": 0}) == "the run gives no e at 2009"
    assert "no finite number at 2009" in gap("e", reference, stated({2008: 0, 2009: "NaN"}))
