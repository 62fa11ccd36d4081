import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from probworks.science.ensemble.tables import (
    STATISTICS,
    Table,
    read_stats,
    read_tolerances,
    write_table,
)
from probworks.science.errors import ProbworksError
from tests.science.ensemble.made import INF, NAN

TEXT = """\
time,,,0,0,0,1,1,1
statistic,,,mean,max,min,mean,max,min
file_ID,variable,height,,,,,,
NetCDF:*.nc,temp,1.5,20.0,1e-05,0.1,-3.25,1e+16,7.0
NetCDF:*.nc,NA,-1.0,0.30000000000000004,2.0,3.0,,,
"""
ROWS = [("NetCDF:*.nc", "temp", 1.5), ("NetCDF:*.nc", "NA", -1)]
VALUES = [[[20, 1e-5, 0.1], [-3.25, 1e16, 7]], [[0.1 + 0.2, 2, 3], [NAN] * 3]]


def each_line(change):
    return "".join(change(line.split(",")) + "\n" for line in TEXT.splitlines())


SAVED = {
    "as written": TEXT,
    "Windows": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "tabs": TEXT.replace(",", "\t"),
    "decimal commas": re.sub(r"(?<=\d)\.", ",", TEXT.replace(",", ";")),
    "title and empty rows": "GPU run,,,\n\n" + TEXT.replace("7.0\n", "7.0\n,,,,,,,,\n") + "\n",
    "capitals": TEXT.replace("time", "Time").replace("mean", "MEAN").replace("e-05", "E-05"),
    "quoted": each_line(lambda cells: ",".join(f'"{cell}"' for cell in cells)),
    "padded": each_line(lambda cells: ", ".join(cells)),
    "blank in a name": TEXT.replace(",temp,", ", temp ,"),
    "empty columns": each_line(lambda cells: ",".join(["", *cells[:6], "", *cells[6:], ""])),
    "steps swapped": each_line(lambda cells: ",".join(cells[:3] + cells[6:] + cells[3:6])),
    "NaN spelt out": TEXT.replace("3.0,,,", "3.0,nan,NaN,#N/A"),
    "no last line end": TEXT.rstrip("\n"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    (tmp_path / "s.csv").write_bytes(SAVED[form].encode())

    table = read_stats(tmp_path / "s.csv")

    assert (table.rows, table.statistics) == (ROWS, STATISTICS)
    np.testing.assert_array_equal(table.values, VALUES)


def test_a_table_is_written_as_probtest_writes_it(tmp_path):
    write_table(tmp_path / "s.csv", Table(ROWS, STATISTICS, np.array(VALUES)))
    assert (tmp_path / "s.csv").read_text() == TEXT


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is not a stats file"),
        (TEXT[:-20], "line 5: 4 cells.*cut short"),
        (TEXT.replace("-3.25", "true"), "line 4: 'true' is not a number"),
        (TEXT.replace("-3.25", "[3]"), r"line 4: '\[3\]' is not a number"),
        (TEXT.replace("1,1,1", "2,2,2"), "2 is no such step"),
        (TEXT.replace("mean,max", "max,max", 1), "step 0 has 'max' 2 times"),
        (TEXT.replace("mean", "sum", 1), "step 0 lacks 'mean'"),
        (TEXT[: TEXT.index("NetCDF")], "no rows"),
    ],
)
def test_a_damaged_table_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "s.csv").write_text(text)
    with pytest.raises(ProbworksError, match=cause):
        read_stats(tmp_path / "s.csv")


def test_stats_are_not_taken_for_tolerances(tmp_path):
    (tmp_path / "s.csv").write_text(TEXT)
    with pytest.raises(ProbworksError, match="is not a tolerance file"):
        read_tolerances(tmp_path / "s.csv")


def test_a_long_table_keeps_every_bit(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(900, 4, 3)) * 10.0 ** rng.integers(-300, 300, (900, 4, 3))
    values[700, 2:] = NAN
    write_table(tmp_path / "s.csv", Table([("a", "b", n) for n in range(900)], STATISTICS, values))
    np.testing.assert_array_equal(read_stats(tmp_path / "s.csv").values, values)


@given(
    values=arrays(float, (2, 2, 3), elements=st.floats() | st.sampled_from([NAN, INF])),
    name=st.from_regex(r'[a-z][a-z,;" é]{0,5}[a-z]', fullmatch=True),
)
def test_any_numbers_and_names_come_back(tmp_path, values, name):
    rows = [("csv:*", name, 0), ("csv:*", name, 1)]
    write_table(tmp_path / "s.csv", Table(rows, STATISTICS, values))

    table = read_stats(tmp_path / "s.csv")

    assert table.rows == rows
    np.testing.assert_array_equal(table.values, values)


@given(st.integers(0, len(TEXT)), st.integers(0, 9), st.text(',;\n"[]{}\0e.-1n#', max_size=4))
def test_any_edit_gives_a_table_or_a_message(tmp_path, at, dropped, added):
    (tmp_path / "s.csv").write_text(TEXT[:at] + added + TEXT[at + dropped :])
    try:
        table = read_stats(tmp_path / "s.csv")
    except ProbworksError as error:
        assert "s.csv" in str(error)
    else:
        assert table.values.shape == (len(table.rows), table.steps, len(table.statistics))
