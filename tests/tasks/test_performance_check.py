"""Real campaigns of a model that prints its timers, so that no verdict rests on a clock."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from benchmarks.timing_inputs import icon_log, timer_tree, write_history
from probworks.db.history import add_timings
from probworks.db.history_queries import Selection, show
from probworks.science.timing.imports import read_past_runs
from probworks.science.timing.runs import Origin
from probworks.tasks.provenance import machine

OWN = {"timers": ["total*"]}  # leaves out the wall time, which other load could stretch


def model(rad=20):
    return f"echo total={80 + rad} total/physics={20 + rad} total/physics/rad={rad}"


@pytest.fixture
def run(project):
    def campaign(check, gpu=None, cpu=None, code=0, **keys):
        keys = {"timers": r"(\S+)=(\S+)", "reference": cpu and "cpu", "outputs": None} | keys
        project.write(cpu, gpu or model(), checks={"performance": OWN | check}, **keys)
        if code == 2:
            return project.call("run", project.file, code=2).stderr
        view = project.run(code=code)
        return view["scores"][-1] | {"campaign": view["id"]}

    return campaign


@pytest.fixture
def past(database, tmp_path):
    def add(points=8, build="gpu", on=None, noise=0.002):
        levels = {"total": 100, "total/physics": 40, "total/physics/rad": 20}
        shares = [1 + noise * (day % 3 - 1) for day in range(points)]
        write_history(tmp_path / "h.csv", [{t: s * x for t, s in levels.items()} for x in shares])
        origin = Origin("port", build, machine()["cpu"] if on is None else on)
        add_timings(database, read_past_runs([tmp_path / "h.csv"], origin)[0])

    return add


def test_too_little_history_is_no_pass_and_each_campaign_adds_to_it(run, past):
    past(points=4)
    past(build="cpu")
    past(on="another machine")

    first, second = run({}, code=3), run({})

    assert first["outcome"] == "n/a" and "4 of 5 earlier points" in first["summary"]
    assert "another machine is not used" in first["summary"]
    assert second["outcome"] == "pass" and "5 earlier points" in second["summary"]


def test_a_slow_build_keeps_failing_until_it_is_accepted(run, past, project):
    past(points=3)
    check = {"min_history": 3}
    scores = [run(check, model(24), code=1) for _ in range(4)]

    accepted = run(check | {"accept": scores[0]["campaign"]}, model(24), code=3)

    assert all("total/physics/rad took 24 s (expected 20 s" in s["summary"] for s in scores)
    assert "too little history" in accepted["summary"]
    report = next(project.folder.glob(f"runs/{scores[-1]['campaign']}/report.html")).read_text()
    assert "too slow" in report and "3 campaign(s) that were too slow" in report
    assert "total/physics/rad after its history" in report


def test_a_suspect_run_does_not_become_the_excuse_for_the_next(run, past):
    past(points=5, noise=0.02)

    first, second = (run({"timers": ["total"]}, model(29), code=3) for _ in range(2))

    assert "slower, but too little is known of the noise" in first["summary"]
    assert second["summary"] == first["summary"]


def test_history_of_an_unnamed_machine_gives_no_pass_if_it_does_not_fit(run, past):
    past(on="")

    summary = run({}, model(5), code=3)["summary"]

    assert "too fast for 8 earlier points imported from an unnamed machine" in summary


def test_the_fixed_rule_allows_what_probtest_allows(run):
    check = {"against": "reference", "rule": "fixed", "timers": ["total"]}

    assert "limit 112.2 s" in run(check, model(32.25), model(), code=1)["summary"]


def test_a_baseline_keeps_the_timers_of_its_reference(run, project):
    run({"against": "reference"}, cpu=model())
    project.call("baseline", "save", "port", "kept")

    score = run({"against": "baseline"}, model(30), "exit 1", code=1, baseline="kept")

    assert "rad took 30 s (expected 20 s" in score["summary"]
    assert "baseline kept" in score["summary"]


def test_the_median_of_several_runs_forgives_one_stray(run, past):
    past(on="")
    stray = f'if [ "$PROBWORKS_MEMBER" = 0 ]; then {model(90)}; else {model()}; fi'

    assert run({"runs": 3}, stray)["outcome"] == "pass"


def test_the_wall_time_is_judged_when_the_model_has_no_timers(run, database, tmp_path):
    write_history(tmp_path / "h.csv", [{"wall_time": 0.01}] * 5)
    origin = Origin("port", "gpu", machine()["cpu"])
    add_timings(database, read_past_runs([tmp_path / "h.csv"], origin)[0])

    assert "wall_time took" in run({"timers": []}, "sleep 0.3", code=1, timers=None)["summary"]


def test_a_run_that_prints_no_timers_is_an_error(run, past):
    past()

    score = run({}, "echo done", code=3)

    assert score["outcome"] == "error" and "holds no timer" in score["summary"]


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"against": "reference"}, "needs a `reference:`"),
        ({"builds": ["gpuu"]}, "did you mean 'gpu'"),
        ({"factor": 1.2}, "go with `rule: fixed`"),
        ({"accept": "f00"}, "is no revision or campaign in the history"),
    ],
)
def test_a_mistake_is_refused_at_submission(run, check, message):
    assert message in run(check, code=2)


def test_a_run_in_slurm_files_its_figures_and_icons_timers(run, project, database, slurm):
    timers = {name: round(seconds) for name, seconds in timer_tree(8, 1).items()}
    (project.folder / "LOG").write_text(icon_log(timers))
    git = ["git", "-C", project.folder, "-c", "user.name=a", "-c", "user.email=a@example.org"]
    subprocess.run([*git, "init", "-q", "-b", "trunk"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
    revision = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    build = {"command": 'cat "$PROBWORKS_CAMPAIGN_DIR/LOG"', "source": "."}

    run({}, build, code=3, timers="icon", executor="slurm")

    rows = show(database, Selection("port"))
    found = dict(zip(rows["timer"], rows["value"], strict=True))
    assert found.keys() - timers.keys() == {"wall_time", "cpu_time", "peak_memory", "queue_wait"}
    assert timers.items() <= found.items()
    assert set(zip(rows["revision"], rows["branch"], strict=True)) == {(revision, "trunk")}


def test_the_campaign_of_the_manual_runs(project):
    page = (Path(__file__).parents[2] / "docs/history.md").read_text()
    project.file.write_text(re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)[0])

    (score,) = project.run(code=3)["scores"]

    shown = json.loads(project.call("history", "show", "--timer", "radiation", "--json").stdout)
    assert score["outcome"] == "n/a"
    assert [(row["timer"], row["value"]) for row in shown] == [("total/radiation", 20.5)]
