from datetime import UTC, datetime, timedelta

import pytest

from probworks.db import history, history_frames
from probworks.db.history import HISTORY, Selection, add_attempts, add_timings, load
from probworks.science.errors import ProbworksError
from probworks.science.timing.runs import Origin, Run, Timings

HERE = Origin("e", "gpu", "alps")
START = datetime(2025, 1, 1, 12)


def days(numbers, timers=("total", "total/io")):
    timings = Timings()
    for day in numbers:
        run = Run(START + timedelta(days=day), f"r{day}", ("main", "dev")[day % 2], f"n{day % 3}")
        timings.add(run, {timer: 100.0 * n + day for n, timer in enumerate(timers, 1)})
    return timings


def values(database, timer="total"):
    return sorted(load(database, Selection(*HERE))[HERE].values[timer].values())


def test_overlapping_imports_add_each_record_once(database):
    first = add_timings(database, {HERE: days(range(1500))})
    second = add_timings(database, {HERE: days(range(1000, 2500))})

    assert (first.added, second.added, second.known) == (3000, 2000, 1000)
    assert values(database) == list(range(100, 2600))


def test_a_stored_value_is_kept_and_the_difference_is_counted(database):
    add_timings(database, {HERE: days([0])})

    counts = add_timings(database, {HERE: days([0], ["new", "total"])})

    assert (counts.added, counts.differing) == (1, 1)
    assert values(database) == [100]


@pytest.mark.parametrize("lost", [None, "total"])
def test_an_import_that_was_cut_short_is_completed_by_repeating_it(database, lost):
    add_timings(database, {HERE: days(range(5))})
    database[HISTORY].delete_one({"timer": lost})

    add_timings(database, {HERE: days(range(5))})

    assert values(database) == [100, 101, 102, 103, 104]


def test_only_completed_attempts_count_and_each_counts_once(database):
    campaign = {"builds": [{"name": "gpu", "source": {"revision": "abc", "branch": "main"}}]}
    run = {"campaign": "c", "experiment": "e", "build": "gpu", "machine": {"cpu": "alps"}}
    run |= {"kind": "run", "outcome": "completed", "start": START.replace(tzinfo=UTC)}
    first, second = (run | {"member": n, "wall_seconds": 10.0 + n} for n in range(2))
    crashed = run | {"member": 2, "wall_seconds": 0.5, "outcome": "failed"}

    add_attempts(database, campaign, [first])
    add_attempts(database, campaign, [first, second, crashed])

    assert values(database, "wall_time") == [10, 11]


def test_history_of_a_newer_format_is_refused(database):
    add_timings(database, {HERE: days([0])})
    database[HISTORY].update_many({}, {"$inc": {"format": 1}})

    with pytest.raises(ProbworksError, match="newer probworks"):
        load(database, Selection())


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"revision": "r2"}, [102, 202]),
        ({"timer": "io", "branch": "dev"}, [201, 203]),
        ({"timer": "total", "host": "n0"}, [100, 103]),
        ({"timer": ["tot*"], "since": "2025-01-02", "until": "2025-01-02"}, [101, 201]),
        ({"timer": "total", "until": datetime(2025, 1, 2, 11)}, [100]),
        ({"since": "2030-01-01"}, []),
    ],
)
def test_frames_take_every_filter(database, filters, expected):
    add_timings(database, {HERE: days(range(4)), HERE._replace(build="cpu"): days([9])})

    assert history_frames.show(experiment="e", build="gpu", **filters).value.tolist() == expected


def test_frames_of_changes_and_comparisons_keep_machines_apart(database):
    stepped, level = days(range(20), ["t"]), days(range(20), ["t"])
    stepped.values["t"] = {day: 10.0 + 5 * (day >= 12) for day in range(20)}
    level.values["t"] = dict.fromkeys(range(20), 99.0)
    add_timings(database, {HERE: stepped, HERE._replace(machine="levante"): level})

    changes, compared = history_frames.changes(), history_frames.compare("r11", "r12")

    assert changes[["machine", "revision"]].values.tolist() == [["alps", "r12"]]
    assert changes.ratio[0] == pytest.approx(1.5)
    assert compared[["machine", "ratio"]].values.tolist() == [["alps", 1.5], ["levante", 1]]


def examined(database, selection):
    """Count the index keys and documents that the server reads for a query."""
    database.command("profile", 2)
    try:
        assert len(load(database, selection)[HERE].values) == 1
    finally:
        database.command("profile", 0)
    reads = list(database.system.profile.find({"ns": f"{database.name}.{HISTORY}"}))
    database.system.profile.drop()
    return sum(each["keysExamined"] + each["docsExamined"] for each in reads)


@pytest.mark.parametrize(
    "selection",
    [
        Selection("e", timers=["total/io"]),
        Selection("e", "gpu", timers=["io"], since=START),
        Selection(timers=["total/io"], build="gpu", experiment="e", machine="alps"),
    ],
)
def test_reading_one_timer_does_not_grow_with_the_rest_of_the_history(database, selection):
    for day in range(20):
        add_timings(database, {HERE: days([day])})
    among_few = examined(database, selection)
    others = [
        document
        for day in range(20, 520)
        for origin, timers in (
            (HERE, ["a", "b", "c"]),
            (HERE._replace(experiment="f"), ["total/io"]),
        )
        for document in history._documents(origin, days([day], timers))
    ]
    database[HISTORY].insert_many(others)

    assert 40 <= examined(database, selection) <= 1.5 * among_few
