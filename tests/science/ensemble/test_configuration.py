import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from probworks.science.ensemble.configuration import (
    as_members,
    file_types,
    for_member,
    parse_configuration,
    settings_for,
)
from probworks.science.errors import ProbworksError


def test_each_hyphen_prefix_outranks_the_one_before():
    sections = {
        "cdo-table-reader": {"d": 4},
        "cdo-table": {"c": 3, "d": 3},
        "cdo": {"b": 2, "c": 2},
        "default": {"a": 1, "b": 1},
        "check": {"a": 9},
    }
    assert settings_for(sections, "cdo-table-reader") == {"a": 1, "b": 2, "c": 3, "d": 4}


@pytest.mark.parametrize(
    ("sections", "members"),
    [
        ({"default": {"member_num": 3}}, [1, 2, 3]),
        ({"default": {"member_num": ["3"]}}, [1, 2, 3]),
        ({"default": {"member_num": "3,5,"}}, [3, 5]),
        ({"default": {"member_ids": [3], "member_num": 2}}, [3]),
        ({"default": {"member_ids": [3]}, "stats": {"member_num": 2}}, [1, 2]),
        ({"default": {"member_num": 2}, "stats": {"Member-IDs": [3]}}, [3]),
    ],
)
def test_old_and_current_keys_mix(sections, members):
    assert settings_for(sections, "stats")["member_ids"] == members


@pytest.mark.parametrize("value", ["", "0", "-1", "1.5", "1-10", [True], [[1]], "9" * 5000])
def test_members_are_whole_numbers_from_one(value):
    with pytest.raises(ProbworksError, match="whole numbers from 1"):
        as_members(value)


def test_grib_and_zarr_need_no_specification_but_may_have_one():
    given = {"GRIB": {"time_dim": None}}
    assert file_types({"file_specification": [given]}) == given | {"Zarr": {}}


def test_the_reference_has_no_type_and_other_braces_stay():
    names = [for_member("${HOME}/{member_id}", n, "mixed") for n in (0, 7)]
    assert names == ["${HOME}/ref", "${HOME}/mixed_7"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": {} 1}', "line 1 column 10"),
        ('{"check": {"factor": 1, "factor": 50}}', "'factor' is given twice"),
        ("[]", "should hold sections"),
        pytest.param("[" * 100_000, "not valid JSON", id="nested"),
    ],
)
def test_a_broken_configuration_is_refused(text, cause):
    with pytest.raises(ProbworksError, match=cause):
        parse_configuration(text, "probtest.json")


_KEYS = st.sampled_from(["default", "stats", "member_num", "member_id", "member_ids"])
_JSON = st.recursive(
    st.none() | st.integers(-2, 9) | st.text("1,a", max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(_KEYS, _JSON))
def test_any_document_gives_settings_or_a_message(document):
    try:
        settings = settings_for(parse_configuration(json.dumps(document), "file"), "stats")
    except ProbworksError as error:
        assert "section" in str(error) or "Members" in str(error)
    else:
        assert None not in settings.values()
