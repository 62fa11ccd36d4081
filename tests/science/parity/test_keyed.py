import gzip
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from probworks.science.errors import NoVerdictError, ProbworksError
from probworks.science.parity import tables
from probworks.science.parity.comparison import compare_files
from probworks.science.parity.differences import Limits

CLEAN = "year,cell,h,q\n2001,1,0.5,10\n2001,2,1.5,20\n2002,1,0.25,30\n2002,2,2.5e-07,40\n"
KEYS = ["year", "cell"]
LOOSE = Limits(max_abs_error=1e9)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


def compared(folder, current, reference=CLEAN, keys=KEYS, step=None, ignore=()):
    for name, text in (("a.csv", reference), ("b.csv", current)):
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return compare_files(folder / "a.csv", folder / "b.csv", keys=keys, step=step, ignore=ignore)


def failures(result, limits=None):
    return result.problems + result.misses(limits or Limits())


def test_errors_are_given_by_column_and_step_with_the_worst_cell(folder):
    result = compared(folder, CLEAN.replace("1.5", "1.75").replace("0.25", "1.25"))

    h, q = result.as_json()["columns"].values()

    assert (h["cells"], h["max_abs_error"], h["mae"], h["worst_step"]) == (4, 1, 0.3125, 2002)
    assert h["worst"] == {"at": {"year": 2002, "cell": 1}, "reference": 0.25, "current": 1.25}
    assert [tuple(step.values()) for step in h["steps"]] == [(2001, 0.25, 0.125), (2002, 1, 0.5)]
    assert (q["max_abs_error"], q["worst"]) == (0, None)


@pytest.mark.parametrize(
    ("limits", "passes"),
    [
        (Limits(), False),
        (Limits(max_abs_error=1), True),
        (Limits(max_abs_error=0.99), False),
        (Limits(mae=0.25), True),
        (Limits(mae=0.24), False),
        (Limits(max_abs_error=1, mae=0.24), False),
        (Limits(max_abs_error=1, exact=["h"]), True),
        (Limits(max_abs_error=1, exact=["Q"]), False),
    ],
)
def test_each_limit_is_applied(folder, limits, passes):
    assert (not failures(compared(folder, CLEAN.replace(",30", ",31")), limits)) == passes


@pytest.mark.parametrize(
    ("current", "cause"),
    [
        (CLEAN.replace("2002,1,0.25,30\n", ""), "only in the reference, such as year=2002, cell=1"),
        (CLEAN + "2003,1,0,0\n", "1 row whose key is only in the current file"),
        (CLEAN + "2001,1,0.5,10\n", "duplicate key in the current file, such as year=2001, cell=1"),
        (CLEAN.replace("2002,1,", "2002,,"), "with no cell in the current file"),
        (CLEAN.replace(",q", ",r"), "q is missing"),
        (CLEAN.replace("cell", "place"), "cell is missing"),
        (CLEAN.replace("1.5", "nan"), "NaN on one side only in 1 cell, as at year=2001, cell=2"),
        (CLEAN.replace("1.5", ""), "NaN on one side only"),
        (CLEAN.replace("1.5", "inf"), "largest error inf"),
        ("year,cell,h,q\n", "4 rows whose key is only in the reference"),
        ("", "h is missing"),
    ],
)
def test_what_does_not_align_fails_under_any_limit(folder, current, cause):
    assert cause in "\n".join(failures(compared(folder, current), LOOSE))


def test_a_duplicate_key_fails_even_if_both_sides_have_it(folder):
    twice = CLEAN + "2001,1,0.5,10\n"
    assert "duplicate key in the reference" in failures(compared(folder, twice, twice))[0]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.upper(),
        CLEAN.replace("e-07", "D-07"),
        CLEAN.replace("2001", "2001.0").replace("0.25", '"0.25"'),
        "Run of 3 May,,,\n\n" + CLEAN.replace("10\n", "10\n\n,,,\n"),
        CLEAN.replace("\n", ",\n"),
        gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode()),
    ],
)
def test_a_table_as_people_save_it_equals_the_clean_one(folder, saved):
    for result in (compared(folder, saved), compared(folder, CLEAN, saved, keys=())):
        assert (failures(result), result.cells) == ([], 8)


@pytest.mark.parametrize(
    ("spelt", "equal"),
    [
        (("2008/03/04", "2008/03/15"), True),
        (("04.03.2008", "15.03.2008"), True),
        (("04/03/2008", "15/03/2008"), True),
        (("3/4/2008 00:00", "3/15/2008 00:00"), True),
        (("4 Mar 2008", "15 Mar 2008"), True),
        (("2008-03-04T01:00+01:00", "2008-03-15 00:00:00"), True),
        (("03.04.2008", "15.03.2008"), False),
    ],
)
def test_dates_agree_across_spellings(folder, spelt, equal):
    table = "date,h\n{},1.5\n{},2.5\n".format
    result = compared(folder, table(*spelt), table("2008-03-04", "2008-03-15"), keys=["date"])
    assert (not failures(result)) == equal


@pytest.mark.parametrize("iso", ["2008-03-04", "2008-04-03"])
def test_an_ambiguous_date_is_not_guessed(folder, iso):
    result = compared(folder, "n,date\n1,03/04/2008\n", f"n,date\n1,{iso}\n", keys=["n"])
    assert "'03/04/2008'" in failures(result, LOOSE)[0]


@pytest.mark.parametrize(
    ("current", "cause"),
    [
        (CLEAN.replace("1.5", "*****"), r"line 3: '\*+' is not a number"),
        (CLEAN[:-10], "line 5: 3 cells, but the header has 4"),
        (CLEAN.replace(",q", ",h"), "two columns named 'h'"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-5], "Cannot read"),
        (b"PAR1 and no more", "Parquet"),
    ],
)
def test_a_damaged_table_gets_a_message(folder, current, cause):
    with pytest.raises(ProbworksError, match=cause):
        compared(folder, current)


def test_a_mistyped_name_is_refused(folder):
    for options in ({"keys": ["yaer"]}, {"step": "yaer"}, {"ignore": ["yaer"]}):
        with pytest.raises(ProbworksError, match="'yaer'; found: year"):
            compared(folder, CLEAN, **options)
    with pytest.raises(ProbworksError, match="'yaer'"):
        compared(folder, CLEAN).misses(Limits(1, exact=["yaer"]))


@pytest.mark.parametrize("table", ["year,cell\n1,1\n", "year,cell,h\n1,1,nan\n"])
def test_tables_with_no_value_give_no_verdict(folder, table):
    with pytest.raises(NoVerdictError):
        failures(compared(folder, table, table))


def test_whole_numbers_beyond_float64_keep_their_last_digit(folder):
    table = "n,checksum\n1,{}\n".format
    result = compared(folder, table(2**60 + 1), table(2**60), keys=["n"])
    assert result.columns[0].max_abs_error == 1


@pytest.mark.parametrize("second", [CLEAN, CLEAN.replace("0.5", "0.6")])
def test_every_member_of_a_large_gzip_file_is_read(folder, monkeypatch, second):
    monkeypatch.setattr(tables, "_WORTH_ARROW", 0)
    with pytest.raises(ProbworksError, match="line 6"):
        compared(folder, gzip.compress(CLEAN.encode()) + gzip.compress(second.encode()))


def test_a_table_beyond_the_limit_is_refused(folder, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 1000)
    with pytest.raises(ProbworksError, match="use Parquet"):
        compared(folder, gzip.compress(CLEAN.encode() * 100))


def test_parquet_meets_csv_on_dates_truth_values_and_float32_keys(folder):
    frame = pd.DataFrame({"time": pd.to_datetime(["2020-01-01"] * 2), "lat": [0.1, 0.2]})
    frame = frame.assign(wet=[True, False], site=pd.Categorical(["a", "b"]), h=[1.5, None])
    frame.to_csv(folder / "a.csv", index=False)
    frame.astype({"lat": "f4"})[::-1].to_parquet(folder / "b.parquet", index=False)

    result = compare_files(folder / "a.csv", folder / "b.parquet", keys=["time", "lat"])

    assert (failures(result), result.cells) == ([], 5)


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet"])
@pytest.mark.parametrize("by_arrow", [False, True])
def test_shuffled_tables_give_the_figures_of_pandas(folder, monkeypatch, suffix, by_arrow):
    monkeypatch.setattr(tables, "_WORTH_ARROW", 0 if by_arrow else math.inf)
    random = np.random.default_rng(3)
    index = pd.MultiIndex.from_product([range(2001, 2005), range(9), range(-5, 6)])
    index.names = ["year", "row", "col"]
    first, second = (pd.DataFrame({"h": random.normal(size=396)}, index) for _ in "ab")
    paths = folder / f"a.{suffix}", folder / f"b.{suffix}"
    for frame, path in zip((first, second), paths, strict=True):
        rows = frame.sample(frac=1, random_state=random).reset_index()
        (rows.to_parquet if suffix == "parquet" else rows.to_csv)(path, index=False)
    error = (first["h"] - second["h"]).abs()

    result = compare_files(*paths)

    (column,) = result.columns
    assert (result.problems, column.max_abs_error) == ([], error.max())
    assert tuple(column.worst.at.values()) == error.idxmax()
    expected = error.groupby("year").agg(["max", "mean"]).reset_index()
    np.testing.assert_allclose(column.steps.rows(), expected)
    assert max(map(abs, result.thumbnail()["difference"])) == pytest.approx(error.max(), rel=1e-5)


CELLS = st.sampled_from([0.0, 1.0, -2.5, 1e300, math.inf, math.nan])
ROWS = st.lists(
    st.tuples(st.sampled_from([0, 1, -7, 10**12]), st.sampled_from("ab"), CELLS), max_size=4
)


@given(ROWS.filter(len), ROWS, st.booleans())
def test_only_the_same_rows_pass(folder, first, second, same):
    second = first[::-1] if same else second
    texts = [[f"{n},{word},{value}\n" for n, word, value in rows] for rows in (first, second)]
    texts = [["n,word,h\n", "5,z,1.0\n", *lines] for lines in texts]
    unique = len({row[:2] for row in first}) == len(first)

    result = compared(folder, "".join(texts[1]), "".join(texts[0]), keys=["n", "word"])

    assert (not failures(result)) == (unique and sorted(texts[0]) == sorted(texts[1]))


PIECES = st.sampled_from([*',;"\n\r\t\0 #-.e', "", "1", "nan", "year", "9" * 30, "2008-13-01"])


@given(st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 9), PIECES), max_size=4))
def test_an_edited_table_gives_a_result_or_a_message(folder, edits):
    text = CLEAN
    for at, cut, piece in edits:
        text = text[:at] + piece + text[at + cut :]
    for sides, keys in (((text, CLEAN), KEYS), ((CLEAN, text), ()), ((text, text), ())):
        try:
            result = compared(folder, *sides, keys=keys)
            assert failures(result) or result.cells
            result.as_json(), result.thumbnail()
        except ProbworksError as error:
            assert str(error)
