import json
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.timing_inputs import icon_log, timer_tree
from probworks.science.errors import ProbworksError
from probworks.science.timing import probtest_files
from probworks.science.timing.dates import read_dates
from probworks.science.timing.imports import read_past_runs
from probworks.science.timing.runs import Origin

CLEAN = """\
finish_time,revision,timer,seconds
2025-03-04T09:12:00,0012e45,total,12.5
2025-03-04T09:12:00,0012e45,total/io,0.25
2025-03-14T10:00:00,b2,total,13
"""
RECORDS = [
    (datetime(2025, 3, 4, 9, 12), "0012e45", "total", 12.5),
    (datetime(2025, 3, 4, 9, 12), "0012e45", "total/io", 0.25),
    (datetime(2025, 3, 14, 10), "b2", "total", 13),
]
GIVEN = Origin("e", "", "")


def records(timings):
    return sorted(
        (*timings.runs[index][:2], timer, value)
        for timer, values in timings.values.items()
        for index, value in values.items()
    )


@pytest.fixture
def read(tmp_path):
    def found(text, given=GIVEN, name="h.csv"):
        (tmp_path / name).write_text(text, newline="")
        runs = read_past_runs([tmp_path / name], given)[0]
        return {origin: records(timings) for origin, timings in runs.items()}

    return found


def dated(first, second):
    return CLEAN.replace("2025-03-04T09:12:00", first).replace("2025-03-14T10:00:00", second)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        "Nightly timings,,,\n\n" + CLEAN.replace("\n", "\n,,,\n"),
        CLEAN.replace("finish_time,revision,timer,seconds", "Finish Time, Commit, Name, SECONDS"),
        CLEAN + CLEAN,
        CLEAN + "2025-03-14T10:00:00,b2,total/io,\n",
        dated("04.03.2025 09:12", "14.03.2025 10:00"),
        dated("3/4/2025 9:12 AM", "3/14/2025 10:00 AM"),
        dated("2025-03-04 10:12+01:00", "2025-03-14T10:00Z"),
        dated("1741079520", "1741946400"),
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_result(read, text):
    assert read(text) == {Origin("e", "default", ""): RECORDS}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (dated("3/4/2025", "3/5/2025"), "line 2: '3/4/2025' may begin with the day or with the"),
        (dated("14/3/2025", "3/14/2025"), "line 4: .* another order"),
        (dated("March 2025", "2025-03-14"), "line 2: 'March 2025' is not a date"),
        (CLEAN.replace("12.5", "-1"), "line 2: '-1' is not a time"),
        (CLEAN.replace("12.5", "inf"), "line 2: 'inf' is not a time"),
        (CLEAN.replace("12.5", "12,5"), "line 2 has 5 cells"),
        (CLEAN.replace("total/io", ""), "line 3: '' is no timer name"),
        (CLEAN.replace("revision", "rev"), "no column 'revision'"),
        (CLEAN.splitlines()[0], "no row with a time"),
    ],
)
def test_an_unclear_table_is_refused_with_its_line(read, text, message):
    with pytest.raises(ProbworksError, match=message):
        read(text)


def test_columns_for_build_and_host_keep_series_apart(read):
    text = "finish_time,revision,timer,seconds,build,host\n" + "".join(
        f"2025-03-04,a,total,{row}\n" for row in ("1,cpu,alps", "2,gpu,alps", "3,gpu,levante")
    )

    found = {origin[1:]: rows[0][3] for origin, rows in read(text).items()}

    assert found == {("cpu", "alps"): 1, ("gpu", "alps"): 2, ("gpu", "levante"): 3}
    with pytest.raises(ProbworksError, match="its build is 'gpu', not 'cpu'"):
        read(text, Origin("e", "cpu", ""))


def test_two_runs_of_one_day_and_revision_are_both_kept(read):
    (rows,) = read(CLEAN + "2025-03-14T10:00:00,b2,total,14\n").values()

    assert [row[3] for row in rows] == [12.5, 0.25, 13, 14]


def test_the_experiment_must_be_named(read):
    with pytest.raises(ProbworksError, match="give --experiment"):
        read(CLEAN, Origin("", "", ""))


def test_a_folder_of_logs_is_read_and_a_crashed_run_is_named(tmp_path):
    for day, node in enumerate(("nid001", "nid207")):
        banner = f" User      : A Name (name) on {node} (Linux 5.3 x86_64)\n"
        (tmp_path / f"LOG.{day}").write_text(icon_log(timer_tree(8, 1), day=day) + banner)
    (tmp_path / "LOG.crashed").write_text("Segmentation fault\n")

    found, skipped = read_past_runs([tmp_path], GIVEN)

    assert [run.host for run in found[Origin("e", "default", "nid#")].runs] == ["nid001", "nid207"]
    assert len(skipped) == 1 and "LOG.crashed holds neither" in skipped[0]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    (folder / "LOG").write_text(icon_log(timer_tree(8, 1)))
    probtest_files.write_database(f"{folder}/db", probtest_files.from_log(folder / "LOG"))
    return folder


@pytest.mark.parametrize("name", ["db", "db_meta.json", "db_0_data.json"])
def test_a_probtest_database_gives_what_its_log_gave(stored, name):
    of_log, of_database = (read_past_runs([stored / each], GIVEN)[0] for each in ("LOG", name))

    assert list(map(records, of_database.values())) == list(map(records, of_log.values()))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.floats() | st.text("a2", max_size=2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("name"), inner),
    max_leaves=3,
)


@given(st.sampled_from(["meta", "0_tree", "0_data"]), st.data())
def test_a_damaged_probtest_database_gives_runs_or_a_message(stored, part, data):
    path = stored / f"db_{part}.json"
    whole = path.read_text()
    node = content = json.loads(whole)
    while True:
        key = data.draw(st.sampled_from(list(node if isinstance(node, dict) else range(len(node)))))
        if not (isinstance(node[key], dict | list) and node[key] and data.draw(st.booleans())):
            break
        node = node[key]
    node[key] = data.draw(JSON)
    path.write_text(json.dumps(content))
    try:
        (timings,) = read_past_runs([stored / "db"], GIVEN)[0].values()
        assert all(0 <= row[3] < float("inf") for row in records(timings))
    except ProbworksError as error:
        assert "db_" in str(error) or "no column" in str(error)
    finally:
        path.write_text(whole)


@given(st.integers(0, len(CLEAN)), st.integers(0, 9), st.text(',;"\n\t-:/.019eTZ\0é', max_size=9))
def test_a_damaged_table_gives_runs_or_a_message(stored, at, length, noise):
    (path := stored / "h.csv").write_text(CLEAN[:at] + noise + CLEAN[at + length :])
    try:
        (timings,) = read_past_runs([path], GIVEN)[0].values()
    except ProbworksError as error:
        assert "h.csv" in str(error)
    else:
        assert all(0 <= row[3] < float("inf") for row in records(timings))


@given(
    st.datetimes(datetime(1980, 1, 1), datetime(2060, 1, 1)),
    st.sampled_from(["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%a %b %d %H:%M:%S UTC %Y"]),
)
def test_any_date_is_read_back(date, layout):
    assert list(read_dates({date.strftime(layout): 1}, "").values()) == [
        date.replace(microsecond=0)
    ]
