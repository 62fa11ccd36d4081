"""Tables of numbers as models write them and as people save them."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from probworks.science.errors import ProbworksError
from probworks.science.fields.summary import summarise
from tests.field_files import by_row


def columns(folder, text, **arguments):
    (folder / "a.csv").write_bytes(text.encode())
    rows = by_row(summarise(folder, [{"pattern": "a.csv", "parser_args": arguments}]).stats)
    return {row: [statistics[0] for statistics in steps] for row, steps in rows.items()}


@pytest.mark.parametrize(
    "text",
    [
        "time,mass,flux\n0,1.5,-2\n1,2.5,1e-100\n",
        "\ufefftime;mass;flux\r\n\r\n0;1,5;-2\r\n1;2,5;1e-100\r\n;;\r\n",
        "Global budget\n\nTime\tmass\tflux\n0\t1.5\t-2\n1\t2.5\t1e-100",
        "# step mass flux\n  0  0.15D+01  -2.\n  1  0.25D+01  0.1-099\n",
        "time mass flux\n0 1,5 -2\n1 2,5 1e-100\n",
        "time,mass,flux\ns,kg,W\n0,1.5,-2\n1,2.5,1e-100\n",
        "time,mass,flux\n1,2.5,1e-100\ntime,mass,flux\n0,1.5,-2\n",
        "mass,flux,time\n1.5,-2,0\n2.5,1e-100,1\n",
        "date,mass,flux\n30 Jan 2024,1.5,-2\n1 Feb 2024,2.5,1e-100\n",
        "date,site,kind,mass,flux\n30.01.2024,a,x,1.5,-2\n01.02.2024,b,y,2.5,1e-100\n",
    ],
)
def test_all_spellings_give_one_result(tmp_path, text):
    assert columns(tmp_path, text) == {("mass", -1): [1.5, 2.5], ("flux", -1): [-2, 1e-100]}


def test_a_second_index_column_gives_levels(tmp_path):
    text = "title\n1 1 10\n1 2 20\n2 1 11\n2 2 21\n"
    arguments = {"delimiter": r"\s+", "skiprows": 1, "index_col": [0, 1], "names": ["t", "n", "q"]}
    assert columns(tmp_path, text, **arguments) == {("q", 0): [10, 11], ("q", 1): [20, 21]}


def test_other_arguments_are_those_of_pandas(tmp_path):
    found = columns(tmp_path, "t,a,b\n0,1,2\n1,3,4\n", index_col=0, usecols=["t", "b"])
    assert found == {("b", -1): [2, 4]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,a,b\n0,1,2\n1,3", "line 3: 2 cells, but 3 columns"),
        ("time a b\n0 1 ******\n1 2 ******\n", r"line 2: '\*+' is not a number"),
        ('time,a,b\n0,"1,200.5",1\n1,"1,300.5",2\n', "line 2: '1,200.5' is not a number"),
        ("time,a\n#DIV/0!,1\n1,2\n", "line 2: '#DIV/0!' is not a number"),
        ("date,a,b\nJan,ca. 1,2\nFeb,3,4\n", "line 2: 'ca. 1' is not a number"),
        ("time,a\n0,1\n0,2\n", "line 3: time 0.0 comes twice"),
        ("time,a\nnan,1\n0,2\n", "line 2: the time is nan"),
        ("time,a,a\n0,1,2\n", "two columns are named a"),
        ("time,a\n", "holds no row of numbers"),
    ],
)
def test_no_row_or_column_is_dropped_in_silence(tmp_path, text, message):
    with pytest.raises(ProbworksError, match=message):
        columns(tmp_path, text)


@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False)] * 2), min_size=1, max_size=4),
    st.sampled_from([",", ";", "\t", "   ", ", "]),
)
def test_numbers_are_read_exactly(tmp_path_factory, rows, separator):
    lines = [("step", "a", "b"), *((n, *row) for n, row in enumerate(rows))]
    text = "".join(separator.join(map(str, line)) + "\n" for line in lines)
    a, b = map(list, zip(*rows, strict=True))
    assert columns(tmp_path_factory.getbasetemp(), text) == {("a", -1): a, ("b", -1): b}


PIECES = ["time", "a", "1", "2.5", "1,5", "nan", "#", '"', ",", ",", ";", " ", "\t", "\n", "\n"]
ARGUMENTS = {
    "delimiter": st.sampled_from([",", r"\s+", '"', "\n", "", 3, "(("]),
    "index_col": st.sampled_from([0, [0, 1], "a", 9, False, [], -1, 0.0, {}]),
    "names": st.sampled_from([["t", "a"], [], "a", None]),
    "skiprows": st.sampled_from([1, 99, -1, [0], "x"]),
}


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from(PIECES), max_size=25).map("".join),
    st.fixed_dictionaries({}, optional=ARGUMENTS),
)
def test_any_text_gives_a_table_or_a_message(tmp_path_factory, text, arguments):
    with suppress(ProbworksError):
        assert columns(tmp_path_factory.getbasetemp(), text, **arguments)
