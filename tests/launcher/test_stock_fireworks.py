"""Stock `lpad`, `rlaunch` and FireWorks' Python classes beside ours."""

import ast
import json
import signal
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.cluster import until
from tests.project import (
    HOLD,
    RIGHT,
    WRONG,
    at_first,
    attempts,
    history,
    is_running,
    outcomes,
)

FOREVER = ("rapidfire", "--nlaunches", "infinite", "--sleep", "1")


def lpad(project, *arguments):
    return project.finish(project.stock("lpad", *arguments)).stdout


def test_lpad_shows_one_workflow_of_readable_tasks_and_its_reruns_are_heeded(project, database):
    changes = f'if [ -e "$PROBWORKS_CAMPAIGN_DIR/go" ]; then {WRONG}; else {RIGHT}; fi'
    project.write(gpu=changes).run()

    workflow = json.loads(lpad(project, "get_wflows", "-d", "more"))

    assert workflow["state"] == "COMPLETED"
    ids = dict(name.rsplit("--", 1) for name in workflow["states"])
    runs = ("cpu", "cpu/member-1", "cpu/member-2", "gpu")
    steps = {f"port/{run}/{step}" for run in runs for step in ("run", "stats")}
    assert set(ids) == {*steps, "port/tolerance", "port/gpu/ensemble"}
    assert json.loads(lpad(project, "get_fws", "-i", ids["port/gpu/run"], "-d", "all"))["launches"]
    assert "COMPLETED" in lpad(project, "report")
    project.go()
    lpad(project, "rerun_fws", "-i", ids["port/gpu/run"])
    assert project.json("status", "port")["state"] == "running"
    assert outcomes(project.json("wait", "port", code=1)) == {"gpu": "fail"}


def test_rlaunch_alone_finishes_a_campaign_with_a_rerun_and_values_stay_as_typed(project):
    dated = '[ "$WHEN" = 2024-01-01T00 ] || exit 5; '
    project.write(
        gpu=dated + at_first("exit 1"),
        builds={"bad": WRONG},
        env={"WHEN": "2024-01-01T00"},
        name="2024-01-01",
    ).submit()

    project.finish(project.stock("rlaunch", "rapidfire"))

    view = project.json("status", "2024-01-01")
    assert (view["state"], outcomes(view)) == ("failed", {"gpu": "pass", "bad": "fail"})
    assert history(view, "gpu") == ["failed", "completed"]


def test_stock_launchers_and_our_worker_share_a_campaign_and_run_each_task_once(project, database):
    model = f"{HOLD}; sleep 0.2; {RIGHT}"
    running = project.write(model, model, members=12).start("--workers", 0)
    until(database.workflows.find_one)
    for _ in range(2):
        project.stock("rlaunch", *FOREVER)
    project.spawn("worker", "--workers", 2)
    until(lambda: len(project.signs()) == 4)

    project.go()

    assert outcomes(project.result(running)) == {"gpu": "pass"}
    assert Counter(database.launches.distinct("fw_id")) == Counter(
        launch["fw_id"] for launch in database.launches.find()
    )
    assert database.probworks_attempts.distinct("number") == [1]
    assert len(database.launches.distinct("fworker.name")) == 2


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_the_task_of_a_killed_rlaunch_is_redone_and_its_model_is_ended(project, database, number):
    running = project.write(gpu=at_first(HOLD), retries=0).start("--workers", 0)
    until(database.workflows.find_one)
    rocket = project.stock("rlaunch", *FOREVER)
    model = project.began("gpu-0-1")

    rocket.send_signal(number)

    rocket.wait()
    project.stock("rlaunch", *FOREVER)
    view = project.result(running)
    assert history(view, "gpu") == ["failed", "completed"]
    cause = attempts(view, "gpu")[0]["cause"]
    assert ("was killed" if number == signal.SIGKILL else "SIGTERM") in cause
    assert not is_running(model)


def test_a_lock_stranded_by_a_killed_launcher_is_freed(project, database):
    project.write().submit()
    launchpad = project.call("db", "config").stdout.strip()
    script = (
        "import os, sys; from fireworks.core.launchpad import LaunchPad, WFLock\n"
        "with WFLock(LaunchPad.from_file(sys.argv[1]), int(sys.argv[2])): os.kill(os.getpid(), 9)"
    )
    task = database.fireworks.find_one()["fw_id"]
    project.call("-c", script, launchpad, task, program=sys.executable, code=-9)
    assert database.workflows.find_one()["locked"]

    assert outcomes(project.json("wait", "port")) == {"gpu": "pass"}


def test_lpad_takes_no_healthy_run_for_lost_and_defusing_ends_the_model(project, database):
    running = project.write(gpu=f"{HOLD}; {RIGHT}").start()
    model = project.began("gpu-0-1")
    task = database.fireworks.find_one({"name": "port/gpu/run"})["fw_id"]
    lpad(project, "detect_lostruns", "--fizzle")
    assert database.fireworks.find_one({"fw_id": task})["state"] == "RUNNING"

    lpad(project, "defuse_fws", "-i", task)

    assert outcomes(project.result(running, code=3)) == {"gpu": "error"}
    until(lambda: not is_running(model))


def test_our_tasks_run_between_a_users_own(project):
    (project.folder / "Makefile").write_text("all:\n\tcp wrong.nc built.nc\n")
    project.write(builds={"bad": 'cp "$PROBWORKS_CAMPAIGN_DIR/built.nc" out.nc'})
    example = Path(__file__).parents[2] / "examples/operation/own_workflow.py"
    launchpad = project.call("db", "config").stdout.strip()
    project.call(example, project.file, launchpad, program=sys.executable)

    said = project.finish(project.stock("rlaunch", "-s", "rapidfire")).stdout

    (verdict,) = (ast.literal_eval(line) for line in said.splitlines() if line.startswith("{"))
    assert (verdict["state"], outcomes(verdict)) == ("failed", {"gpu": "pass", "bad": "fail"})
