from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from probworks.science.errors import ProbworksError
from probworks.science.settings import validate
from probworks.science.timing.runs import seconds_in
from probworks.science.timing.sources import TimerSettings, read_timers

TREE = r"^(?P<indent>\s*)(?P<name>\w+): (?P<seconds>\S+)"


@pytest.fixture
def read(tmp_path):
    def timers(given, log="", **files):
        for name, text in {"log": log, **{f"{k}.csv": v for k, v in files.items()}}.items():
            (tmp_path / name).write_text(text)
        settings = validate(TimerSettings, given, source="timers", folder=Path())
        return dict(read_timers(settings.model_dump(), tmp_path, tmp_path / "log"))

    return timers


def test_indentation_makes_the_tree(read):
    log = "total: 9\n  physics: 5\n\trad: 1.5D+00\nstep 3 done\n  dynamics: 0:01:03\nio: 1m2s\n"

    assert read(TREE, log) == {
        "total": 9,
        "total/physics": 5,
        "total/physics/rad": 1.5,
        "total/dynamics": 63,
        "io": 62,
    }


@pytest.mark.parametrize(("repeated", "seconds"), [("sum", 6), ("last", 2), ("max", 3)])
def test_a_repeated_timer_is_combined_as_asked(read, repeated, seconds):
    given = {"pattern": r"(\w+)=(\d+)", "repeated": repeated, "unit": "ms"}

    assert read(given, "step=1000\nstep=3000 step=2000") == {"step": seconds}


def test_a_csv_file_may_come_from_a_spreadsheet(read):
    text = "\ufeffTimers of the run;\r\n\r\nName;Seconds\r\ntotal;12,5\r\ntotal / io;0,25\r\n"

    assert read("t*.csv", timers=text) == {"total": 12.5, "total/io": 0.25}


@pytest.mark.parametrize(
    ("given", "log", "message"),
    [
        ("icon", "nothing", "holds no timer"),
        (TREE, "total: 1\nphysics: NaN", "line 2: 'NaN' is not a time"),
        (TREE, "total: -3", "'-3' is not a time"),
        ("missing.csv", "", "must match one file"),
        ("(unclosed", "", "not a regular expression"),
        (r"(\d+)", "", "needs the groups"),
        ({"file": "../other.csv"}, "", "below the run's directory"),
        ({"format": "csv"}, "", "needs the `file`"),
        ({"patern": "x"}, "", "did you mean 'pattern'"),
    ],
)
def test_a_mistake_is_named(read, given, log, message):
    with pytest.raises(ProbworksError, match=message):
        read(given, log)


@given(st.text("0123456789.:dhmsDe+- nif", max_size=12))
def test_any_text_is_a_finite_time_or_refused(text):
    try:
        assert 0 <= seconds_in(text, "here") < float("inf")
    except ProbworksError as error:
        assert "is not a time" in str(error)


@given(st.integers(0, 99), st.integers(0, 59), st.integers(0, 59))
def test_clock_and_unit_spellings_agree(hours, minutes, seconds):
    spellings = (f"{hours}:{minutes:02}:{seconds:02}", f"{hours}h{minutes:02}m{seconds:02}s")

    assert {seconds_in(text, "") for text in spellings} == {3600 * hours + 60 * minutes + seconds}
