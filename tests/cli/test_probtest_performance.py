import json

import pandas as pd
import pytest

from benchmarks.timing_inputs import icon_log, timer_table

TIMERS = {"total": 100, "total/physics": 40, "total/physics/rad2": 20, "total/dyn": 50}
TIMERS |= {"total/dyn/exch": 5, "init": 4000}
CHECK = ("performance-check", "--timing-current", "new", "--timing-reference", "ref")


@pytest.fixture
def store(probworks, tmp_path):
    def add(database, timers=TIMERS, day=0, code=0, more=""):
        (tmp_path / "LOG.1.o").write_text(icon_log(timers, day=day, revision=f"r{day}") + more)
        flags = ("--timing-database", database, "--append-time", "true")
        return probworks("performance", "--log_file", "LOG.*.o", *flags, code=code).stdout

    return add


def files(folder):
    return {path.name: path.read_text() for path in folder.glob("db*")}


def test_a_database_has_probtests_three_files(store, tmp_path):
    store("db")

    meta, tree = (json.loads(files(tmp_path)[f"db_{part}.json"]) for part in ("meta", "0_tree"))
    data = pd.read_json(tmp_path / "db_0_data.json", orient="table")

    assert meta == {
        "start_time": "2025-01-06T03:00:00",
        "finish_time": "2025-01-06T04:00:00",
        "revision": "r0",
        "branch": "main",
        "n_tables": 1,
        "entries": [6],
    }
    rad = {"name": "rad2", "ancestry": ["root", "total", "physics"], "children": []}
    assert tree["children"][0]["children"][0]["children"] == [rad]
    assert data["total max (s)"].tolist() == list(TIMERS.values())


def test_appending_keeps_every_run_once_and_a_tree_that_lost_timers(store, tmp_path):
    store("db", TIMERS | {"gone": 1})
    store("db", day=1)
    before = files(tmp_path)

    assert "already present" in store("db", day=1)
    assert "has 2 timer table(s)" in store("db", day=2, more=timer_table(TIMERS), code=1)
    assert files(tmp_path) == before
    assert json.loads(before["db_meta.json"])["revision"] == ["r0", "r1"]
    assert "gone" in before["db_2025-01-06T04:00:00_0_tree.json"]


def test_exactly_one_log_must_match(store, tmp_path):
    (tmp_path / "LOG.2.o").touch()

    assert "matches LOG.1.o, LOG.2.o" in store("db", code=1)
    assert not files(tmp_path)


def test_the_newest_run_is_held_against_reference_plus_uncertainty_times_factor(store, probworks):
    store("ref")
    store("new", TIMERS | {"total": 112.1, "total/dyn": 40}, day=1)
    passed = probworks(*CHECK, "--timer-sections", "total,dyn").stdout
    store("new", TIMERS | {"total": 112.3}, day=3)
    store("new", day=2)

    failed = probworks(*CHECK, "--timer-sections", "total,dyn", code=1).stdout

    assert "RESULT: performance_check PASSED!" in passed and "faster than reference: dyn" in passed
    assert "RESULT: performance_check FAILED (regions: total)" in failed


def test_nothing_passes_unchecked(store, probworks):
    store("ref")
    store("new", {name.replace("dyn", "core"): seconds for name, seconds in TIMERS.items()})

    assert "FAILED (regions: dyn)" in probworks(*CHECK, "--timer-sections", "dyn", code=1).stdout
    assert "no table 3" in probworks(*CHECK, "--i-table", "3", code=1).stdout
    probworks(*CHECK, "--timer-sections", ",", code=2)
    probworks(*CHECK, "--tolerance-factor", "nan", code=2)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("performance-plot", "perf_e_physics.png"),
        ("performance-meta-data", "perf_meta_e_physics.png"),
    ],
)
def test_a_database_of_one_run_is_plotted_into_a_new_folder(
    store, probworks, tmp_path, command, name
):
    store("db")
    flags = ("--timing-database", "db", "--savedir", "a/b", "--experiment-name", "e")

    probworks(command, *flags, "--timing-names", "physics")

    assert (tmp_path / "a/b" / name).read_bytes().startswith(b"\x89PNG")
    assert "no timer 'x'" in probworks(command, *flags, "--timing-names", "x", code=1).stdout
