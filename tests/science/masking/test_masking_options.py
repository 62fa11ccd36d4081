"""Options as AtmoRep's users write them."""

import json
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from probworks.science.errors import ProbworksError
from probworks.science.masking.evaluation import Evaluation, EvaluationFile
from probworks.science.masking.options import Mode, Options
from probworks.science.settings import read_settings, validate
from tests.science.masking.made import DATE, field


def design(mode, options, **more):
    given = {"mode": mode, "options": options, "fields": [field()]} | more
    return validate(Evaluation, given, source="test", folder=Path.cwd()).design


def test_an_index_of_two_digits_is_read_whole():
    fields = [field(f"f{n}") for n in range(11)]
    found = design("BERT", {"fields[10][2]": [96], "fields[0][5][0]": 0.25}, fields=fields).fields

    assert [found[n].levels for n in (1, 10)] == [(123, 137), (96,)]
    assert (found[0].rate, fields[0][5][0]) == (0.25, 0.5)


def test_options_lie_over_the_mode_s_defaults_and_those_over_a_saved_configuration(tmp_path):
    saved = {"fields": [field()], "years_test": [2018], "num_samples_validate": 7, "lr_max": 1e-4}
    (path := tmp_path / "model_idabc.json").write_text(json.dumps(saved | {"attention": True}))
    more = {"fields": None, "configuration": path}

    plain, changed = design("BERT", {}, **more), design("BERT", {"years_test": 2021}, **more)

    assert (plain.options.years_val, plain.size, plain.options.attention) == ([2018], 10, False)
    assert changed.options.years_val == [2021]


def test_the_default_range_is_atmorep_s():
    dates = design("global_forecast_range", {}).dates

    assert (len(dates), dates[0], dates[-1]) == (
        62,
        datetime(2018, 1, 1, 18),
        datetime(2018, 2, 1, 6),
    )


@pytest.mark.parametrize(
    "dates",
    [
        [DATE],
        DATE,
        [["2021", 2.0, 10, 12]],
        "2021-02-10 12:00",
        ["2021-02-10T13:00+01:00"],
        [(*DATE, 0)],
    ],
)
def test_dates_may_be_spelled_in_several_ways(dates):
    assert design("Global_Forecast", {"dates": dates}).dates == [datetime(*DATE)]


@pytest.mark.parametrize(
    ("mode", "options", "message"),
    [
        ("BERT", {"year_test": [2021]}, "unknown option 'year_test'; did you mean 'years_test'"),
        ("BERT", {"dates": [DATE]}, "has no effect in mode BERT; it is for global_forecast"),
        ("BERT", {"years_test": [1], "years_val": [2]}, "sets the same option as 'years_test'"),
        ("BERT", {"fields[1][2]": [1]}, r"fields has 1 element\(s\), so there is no \[1\]"),
        ("BERT", {"fields[0][0][0]": "t"}, r"fields\[0\]\[0\] is not a list"),
        ("BERT", {"fields[0][2]": []}, r"fields\[0\]\[2\] must be a list of whole levels"),
        ("BERT", {"fields[0][0]": "../t"}, "must be a name"),
        ("BERT", {"fields[0][5][0]": 1}, "can hide the whole cube"),
        ("BERT", {"fields[0][5][0]": 0}, "nothing to score"),
        ("BERT", {"fields[0][3]": [1000] * 3}, "the limit"),
        ("BERT", {"fields_prediction": [["wind", 1]]}, "unknown field 'wind'"),
        ("BERT", {"batch_size": True}, "expected a number, not true"),
        ("BERT", {"attention": "no"}, "valid boolean"),
        ("forecast", {"forecast_num_tokens": 4}, "hides the whole cube"),
        ("forecast", {"forecast_num_tokens": 5}, "hides the whole cube"),
        ("forecast", {"forecast_num_tokens": 0}, "greater than or equal to 1"),
        ("temporal_interpolation", {"idx_time_mask": [0, 1, 2, 3]}, "hides the whole cube"),
        ("temporal_interpolation", {"idx_time_mask": [4]}, "time tokens 0 to 3"),
        ("global_forecast", {}, "needs the option dates"),
        ("global_forecast", {"dates": [DATE, DATE]}, "a date twice"),
        ("global_forecast", {"dates": [[2021, 2, 30, 0]]}, "is no date"),
        ("global_forecast", {"dates": ["10/02/2021"]}, "is no date"),
        ("global_forecast", {"dates": DATE, "token_overlap": [2, 6]}, "more than half"),
        ("global_forecast_range", {"cur_date": [9999, 12, 31, 0]}, "out of range"),
    ],
)
def test_a_mistake_is_named(mode, options, message):
    with pytest.raises(ProbworksError, match=message):
        design(mode, options)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("options:\n  seed: 1\n  atention: true", "line 7: options.atention: unknown option"),
        ("years_test: [2021]", "line 5: years_test: this is an option"),
        ("max_rmse: {wind: 1}", "unknown predicted field 'wind'"),
    ],
)
def test_a_mistake_in_a_file_is_located(tmp_path, last, message):
    text = f"model: persistence\ndata: a.nc\nmode: BERT\nfields: [{field()}]\n{last}\n"
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(ProbworksError, match=message):
        read_settings(tmp_path / "a.yaml", EvaluationFile)


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 5)
    | st.integers()
    | st.floats()
    | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=5),
    max_leaves=8,
)
KEYS = st.builds(
    lambda name, indices: name + "".join(f"[{index}]" for index in indices),
    st.sampled_from([*Options.model_fields, *["fields"] * 10]),
    st.lists(st.integers(-1, 5) | st.just(0), max_size=3),
)


@settings(max_examples=200)
@given(st.sampled_from(Mode.__args__), st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_options_give_a_message_or_hide_a_part_of_the_cube(mode, options):
    with suppress(ProbworksError):
        found = design(mode, options)
        assert all(len(found.hidden_times(each)) < each.tokens[0] for each in found.masked)
        assert found.size > 0
