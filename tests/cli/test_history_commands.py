import csv
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.timing_inputs import icon_log, timer_tree, write_history

PAGE = (Path(__file__).parents[2] / "docs/history.md").read_text()
PNG = b"\x89PNG"


@pytest.fixture
def history(probworks, database, tmp_path):
    """Import 60 nightly runs; from r0040 on, radiation takes 30 s instead of 20 s."""
    random, runs = np.random.default_rng(2), []
    for day in range(60):
        rad, cloud, dynamics = random.normal(1, 0.01, 3) * (20 + 10 * (day >= 40), 10, 70)
        physics = {"total/physics": rad + cloud, "total/physics/radiation": rad}
        runs.append({"total": rad + cloud + dynamics, "total/dynamics": dynamics, **physics})
    write_history(tmp_path / "timings.csv", runs)

    def call(*arguments, **options):
        return probworks("history", *arguments, **options)

    assert "Added 240 records" in call(*IMPORT).stdout
    return call


IMPORT = ("import", "timings.csv", "--experiment", "nightly", "--build", "gpu")


def test_importing_twice_adds_nothing(history):
    counts = json.loads(history(*IMPORT, "--json").stdout)

    assert (counts["added"], counts["known"]) == (0, 240)
    assert len(json.loads(history("show", "--json").stdout)) == 240


def test_a_bad_file_among_good_ones_imports_nothing(history, tmp_path):
    (tmp_path / "bad.csv").write_text("finish_time,revision,timer,seconds\nsoon,a,total,1\n")

    error = history("import", "timings.csv", "bad.csv", "--experiment", "other", code=2).stderr

    assert "bad.csv, line 2: 'soon' is not a date" in error
    assert len(json.loads(history("show", "--json").stdout)) == 240


def test_changes_names_the_first_revision_and_the_deepest_timer(history):
    (change,) = json.loads(history("changes", "--experiment", "nightly", "--json").stdout)

    assert (change["timer"], change["revision"]) == ("total/physics/radiation", "r0040")
    assert change["previous_revision"] == "r0039"
    assert change["ratio"] == pytest.approx(1.5, rel=0.01)
    assert [each["timer"] for each in change["explains"]] == ["total/physics", "total"]


@pytest.mark.parametrize("direction", [1, -1])
def test_runs_of_one_date_keep_the_order_of_their_file(probworks, database, tmp_path, direction):
    rows = [f"2025-01-0{1 + n // 10},{99 - n},total,{10 + 5 * (n >= 13)}" for n in range(30)]
    text = "\n".join(["finish_time,revision,timer,seconds", *rows[::direction]])
    (tmp_path / "timings.csv").write_text(text)
    probworks("history", *IMPORT)

    (change,) = json.loads(probworks("history", "changes", "--json").stdout)

    assert change["revision"] == "86"


def test_a_short_history_is_not_called_steady(history):
    done = history("changes", "--since", "2025-03-04", "--json")

    assert done.stdout == "[]\n" and "Too few points" in done.stderr


def test_compare_goes_down_the_tree(history):
    lines = history("compare", "r0039", "r0040").stdout.splitlines()

    assert [re.sub(r"(?<=\w) .* (slower|within noise) .*", r" \1", line) for line in lines[2:]] == [
        "total slower",
        "  dynamics within noise",
        "  physics slower",
        "    radiation slower",
    ]


def test_mistaken_names_are_errors_and_not_empty_answers(history):
    for arguments, message in (
        (("show", "--experiment", "nigthly"), "did you mean 'nightly'"),
        (("changes", "--timer", "total/phisics"), "did you mean 'total/physics'"),
        (("compare", "r0001", "f00"), "'f00' has no run"),
        (("compare", "r000", "r0040"), "begins several revisions"),
        (("show", "--since", "yesterday"), "is not a date"),
    ):
        assert message in history(*arguments, code=2).stderr


def test_names_stay_text_in_spreadsheets_terminals_queries_and_plots(probworks, database, tmp_path):
    rows = ["finish_time,revision,timer,seconds", "2025-01-01,\x1b[2J,=cmd|$^{.*,1"]
    (tmp_path / "h.csv").write_text("\n".join([*rows, "2025-01-01,\x1b[2J,other,2"]))
    probworks("history", "import", "h.csv", "--experiment", "$where")
    chosen = ("--experiment", "$where", "--timer", "=cmd|$^{.*")

    (row,) = csv.DictReader(probworks("history", "plot", *chosen, "--csv").stdout.splitlines())

    assert (row["timer"], row["value"]) == ("'=cmd|$^{.*", "1.0")
    assert (tmp_path / "history.png").read_bytes().startswith(PNG)
    assert "\x1b" not in probworks("history", "show", *chosen).stdout


def test_the_commands_of_the_manual_work(history, probworks, tmp_path):
    for day in range(2):
        log = icon_log(timer_tree(8, 1), day=day, revision=f"a{day}")
        (tmp_path / f"LOG.r2b4.{day}.o").write_text(log)
    shell = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).replace("\\\n", "")
    commands = [shlex.split(line, comments=True) for line in shell.splitlines()]

    for _, *arguments in commands:
        probworks(*arguments)
    (python,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    printed = subprocess.check_output([sys.executable, "-c", python], text=True)

    assert len(commands) >= 9 and "total/physics/radiation" in printed
    for name in ("physics.png", "plots/perf_r2b4_total.png", "plots/perf_meta_r2b4_total.png"):
        assert (tmp_path / name).read_bytes().startswith(PNG)
