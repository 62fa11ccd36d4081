from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.timing_inputs import icon_log, timer_table, timer_tree
from probworks.science.errors import ProbworksError
from probworks.science.timing import icon

TABLE = """\
 ------------------   -------   --------   --------   -------------
 name                 # calls   t_max      max rank   total max (s)
 ------------------   -------   --------   --------   -------------

 total                1         1h01m40s   [5]           3700.250
  L physics           720       01m23s     [12]          1400.500
     L radiation 2    24        1.5s       [0]            900.000
     L cloud_cover    720       0.00003s   [1]              0.125
  L dynamics          720       2.5s       [3]           2100.000
 model_init           1         12.0s      [0]             12.000
 ----------------------------------------------------------------
"""
TIMERS = {
    "total": 3700.25,
    "total/physics": 1400.5,
    "total/physics/radiation 2": 900.0,
    "total/physics/cloud_cover": 0.125,
    "total/dynamics": 2100.0,
    "model_init": 12.0,
}


def test_a_table_gives_each_timer_its_path_and_its_slowest_process():
    assert icon.icon_timers(TABLE) == TIMERS


def test_durations_and_ranks_become_numbers():
    (table,) = icon.timer_tables(TABLE)

    assert table.rows[:2] == [[1, 3700, 5, 3700.25], [720, 83, 12, 1400.5]]


def test_lines_of_other_processes_within_a_labelled_table_are_passed_over():
    intruder = "  7:  total                1         1.0s   [5]           1.000\n"
    lines = [f"  0: {line}\n{intruder}" for line in TABLE.splitlines()]

    assert icon.icon_timers("".join(lines)) == TIMERS


def test_a_number_too_wide_for_its_column_is_missing_and_not_zero():
    timers = icon.icon_timers(TABLE.replace("2100.000", "********"))

    assert timers.keys() == TIMERS.keys() - {"total/dynamics"}


def test_the_small_tables_of_output_processes_are_left_out():
    assert icon.icon_timers(TABLE + timer_table({"total": 1, "wrt_output": 2})) == TIMERS


def test_of_two_tables_the_later_counts_unless_one_is_chosen():
    log = TABLE + TABLE.replace("3700.250", "5.000")

    assert icon.icon_timers(log)["total"] == 5
    assert icon.icon_timers(log, 0)["total"] == 3700.25
    with pytest.raises(ProbworksError, match="no timer table 2: the log has 2"):
        icon.icon_timers(log, 2)


@pytest.mark.parametrize(
    "finish", ["Mon Mar  3 09:12:30 CET 2025", "Mon 03 Mar 2025 09:12:30 AM CET"]
)
def test_the_dates_are_the_first_and_last_lines_that_hold_nothing_else(finish):
    log = f"Mon Mar  3 08:00:00 CET 2025\n{finish}\n model time: 2020-12-10 06:00:10.000\n"

    assert icon.run_dates(log, Path()) == (datetime(2025, 3, 3, 8), datetime(2025, 3, 3, 9, 12, 30))


def test_a_log_that_was_cut_off_has_no_finish():
    with pytest.raises(ProbworksError, match="when the run started and finished"):
        icon.run_dates(f"Mon Mar  3 08:00:00 CET 2025\n{TABLE}", Path("LOG"))


def test_a_byte_order_mark_other_line_ends_and_stray_bytes_change_nothing(tmp_path):
    log = icon_log(TIMERS).replace("\n", "\r\n").encode().replace(b"MAXABS", b"\xff\x00\xfe")
    (path := tmp_path / "LOG").write_bytes(b"\xef\xbb\xbf" + log)

    text = icon.read_log(path)

    assert icon.icon_timers(text) == TIMERS
    assert icon.run_dates(text, path) == (datetime(2025, 1, 6, 3), datetime(2025, 1, 6, 4))


def test_nesting_has_a_limit():
    deep = {"/".join(["a"] * depth): 1.0 for depth in range(1, 103)}

    with pytest.raises(ProbworksError, match="over 100 levels"):
        icon.icon_timers(timer_table(deep))


@given(st.integers(7, 60), st.integers())
def test_any_printed_tree_is_read_back(count, seed):
    timers = timer_tree(count, seed)

    assert icon.icon_timers(icon_log(timers)) == pytest.approx(timers, abs=0.0005)


@given(st.integers(0, len(TABLE)), st.integers(0, 30), st.text("L -*[]:.019hmse\nnamecalls"))
def test_a_damaged_table_gives_times_or_a_message(at, length, noise):
    try:
        timers = icon.icon_timers(TABLE[:at] + noise + TABLE[at + length :])
    except ProbworksError as error:
        assert "total max (s)" in str(error)
    else:
        assert all(0 <= seconds < 1e130 for seconds in timers.values())
