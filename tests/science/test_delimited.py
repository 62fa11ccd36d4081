from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from probworks.science.delimited import parse_delimited, read_delimited, read_text
from probworks.science.errors import ProbworksError


def numbers(table):
    (_, header), *rows = table.rows()
    return header, [[table.number(cell, line) for cell in cells] for line, cells in rows]


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1.5,2\n3,-4\n",
        "\ufeffa;b\r\n1,5;2\r\n3;-4\r\n",
        "a\tb\n1,5\t2\n3\t\N{MINUS SIGN}4",
        'Results, final\n\n"a"|"b"\n1.5 | 2\n|\n3|-4\n',
        "Results,\na,b\n1.5,2\n3,-4\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert numbers(read_delimited(tmp_path / "t.csv")) == (["a", "b"], [[1.5, 2], [3, -4]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a;b\n1,5;2\n1.234;2\n", "line 3: '1.234' is ambiguous"),
        ("title\na\tb\n1,234\t2\n", "line 3: '1,234' is not a number"),
    ],
)
def test_an_ambiguous_number_is_refused_with_its_line(text, cause):
    with pytest.raises(ProbworksError, match=cause):
        numbers(parse_delimited(text, Path("t.csv")))


def test_unreadable_files_are_named(tmp_path):
    (tmp_path / "t.csv").write_bytes("é".encode("utf-16"))
    for name, limit, cause in (
        ("t.csv", 9, "not UTF-8"),
        ("t.csv", 3, "limit"),
        ("u", 9, "No such"),
    ):
        with pytest.raises(ProbworksError, match=cause):
            read_text(tmp_path / name, limit=limit)


@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False)] * 3).map(list), min_size=1, max_size=4),
    st.sampled_from([",.", ";.", ";,", "\t.", "|."]),
)
def test_any_numbers_come_back_exactly(rows, marks):
    lines = [marks[0].join(str(x).replace(".", marks[1]) for x in row) for row in ["abc", *rows]]
    assert numbers(parse_delimited("\n".join(lines), Path("t.csv"))) == (list("abc"), rows)


@given(st.text(',;\t"\n\0 1a', max_size=30))
def test_any_text_gives_rows_or_a_message(text):
    try:
        assert all(any(cells) for _, cells in parse_delimited(text, Path("t.csv")).rows())
    except ProbworksError as error:
        assert "t.csv, line" in str(error)
