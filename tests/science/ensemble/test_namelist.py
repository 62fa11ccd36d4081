import pytest
from hypothesis import given
from hypothesis import strategies as st

from probworks.science.ensemble.namelist import Edit, edit_assignments, edit_script
from probworks.science.ensemble.seeds import member_seed
from probworks.science.errors import ProbworksError


@pytest.mark.parametrize(
    "line",
    [
        " x = @",
        " x = @,",
        " x = @ /",
        " x=@/",
        " X = @ ! was x = 1",
        " a = 1, x = @, b = 2",
        " a = 1 x = @ b = 2",
        " a = 'x = 1, !', x = @",
        " a(1:2) = 1, 2, x = @",
        " a = 1,\n 2, x = @",
        " x = @\n xx = 1\n a%x = 1\n ! x = 1\n# x = 1",
        " x = @\r\n x = @\r",
        " x = @ &END",
    ],
)
@pytest.mark.parametrize("old", ["0.", "'a, b/c'", "1, 2", "${X:-0}"])
def test_only_the_value_changes_in_a_namelist(line, old):
    text = f"cat <<EOF\n&run_nml\n{line}\n/\nEOF\n"
    assert edit_assignments(text.replace("@", old), {"x": "7"}) == text.replace("@", "7")


@pytest.mark.parametrize(
    "text",
    [
        "x=@",
        "export x=@  # the seed",
        "x=@ ./model --fast",
        "a=1; x=@; b=2",
        "X=1\nx=@\n[ x == 1 ]",
        "&nml x = @ /",
        "&nml\n a = 1,\n 2 /\nX=1\nx=@ ./model",
    ],
)
@pytest.mark.parametrize("old", ["0", '"a b"', "$(date +%s)"])
def test_only_the_value_changes_in_a_script(text, old):
    assert edit_assignments(text.replace("@", old), {"x": "7"}) == text.replace("@", "7")


def test_a_key_that_is_never_assigned_is_an_error():
    with pytest.raises(ProbworksError, match="No line assigns a value to amplitude"):
        edit_assignments("seed = 0\n! amplitude = 0\n", {"seed": "1", "amplitude": "2"})


def test_probtests_form_picks_by_old_value_and_renames_the_rest():
    text = "name=a.b\n  dir = /in/a.b ! input\n  dir = /out/a.b\naxb\n"

    edited = edit_script(text, [Edit("dir", "/a.b/1", "/in")], rename=("a.b", "m1"), terse=True)

    assert edited == "name=m1\ndir=/a.b/1\n  dir = /out/m1\naxb\n"


@given(st.text("x= ,/&!#;'\"(){}\n1", max_size=40))
def test_any_text_is_edited_line_for_line(text):
    edited = edit_assignments(f"x = 0\n{text}", {"x": "7"})
    assert edited.startswith("x = 7\n")
    assert edited.count("\n") == text.count("\n") + 1


@pytest.mark.parametrize("piece", ["(", "{", " ", "a ", "a=1,", "a(", "'", ", "])
def test_a_very_long_line_is_no_obstacle(piece):
    text = f"&nml\n x = 0\n y = 1{piece * 30_000}z\n"
    assert edit_assignments(text, {"x": "7"}) == text.replace("x = 0", "x = 7")


def test_seeds_are_probtests_and_go_on_without_repeats():
    seeds = [member_seed(member) for member in range(1, 20_001)]

    assert (seeds[0], seeds[1], seeds[119]) == (1747400895, 904170287, 736607237)
    assert len(set(seeds)) == len(seeds)
    assert 0 < min(seeds) < max(seeds) < 2**31
