"""The daemon and workers, and what happens when they or the database are killed."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from probworks.db import leases
from tests.cluster import until
from tests.project import HOLD, RIGHT, SIGN, attempts, history, is_running, outcomes


def daemon(project, *arguments):
    return project.spawn("daemon", "start", "--foreground", *arguments)


def ended(database, campaign):
    query = {"_id": campaign, "state": {"$ne": "running"}}
    return until(lambda: database.probworks_campaigns.find_one(query))["state"]


def test_there_is_one_daemon_and_it_serves_what_is_submitted(project, database):
    project.call("daemon", "start")
    try:
        first = project.json("daemon", "status")
        assert "already" in project.call("daemon", "start").stdout
        assert "has a daemon already" in project.finish(daemon(project), code=2).stderr

        assert ended(database, project.write().submit()) == "passed"
    finally:
        project.call("daemon", "stop")
    assert first["running"] and not is_running(first["pid"])
    assert not project.json("daemon", "status")["running"]


def test_a_new_daemon_adopts_the_runs_of_a_killed_one(project, database):
    first = daemon(project, "--workers", 2)
    name = project.write(cpu=f"{SIGN}; {RIGHT}", gpu=f"{HOLD}; {RIGHT}").submit()
    model = project.began("gpu-0-1")
    first.kill()
    first.wait()
    second = daemon(project)
    until(lambda: (leases.holder(database, name) or {}).get("pid") == second.pid)
    assert is_running(model)

    project.go()

    assert ended(database, name) == "passed"
    assert project.signs() == ["cpu-0-1", "cpu-1-1", "cpu-2-1", "gpu-0-1"]


def test_a_killed_worker_costs_no_retry_and_leaves_no_process(project):
    running = project.write(gpu=f"{HOLD}; {RIGHT}", retries=0).start()
    model = project.began("gpu-0-1")

    os.kill(int(Path(f"/proc/{model}/stat").read_text().split()[3]), signal.SIGKILL)

    project.began("gpu-0-2")
    assert not is_running(model)
    project.go()
    assert "worker was killed" in attempts(project.result(running), "gpu")[0]["cause"]


def test_equal_campaigns_take_turns_and_a_priority_goes_first(project, database):
    tell = f'echo "$PROBWORKS_EXPERIMENT" >> "$PROBWORKS_CAMPAIGN_DIR/order"; sleep 0.35; {RIGHT}'
    priorities = {"a": 0, "b": 0, "urgent": 1}
    names = [
        project.write(tell, tell, name=name, priority=priority).submit()
        for name, priority in priorities.items()
    ]

    daemon(project, "--workers", 1)

    assert [ended(database, name) for name in names] == ["passed"] * 3
    order = (project.folder / "order").read_text().split()
    assert order[:4] == ["urgent"] * 4
    assert set(order[4:7]) == {"a", "b"}


def test_a_killed_embedded_server_is_restarted_and_has_lost_nothing(project, database, home):
    running = project.write(cpu=f"{SIGN}; {RIGHT}", gpu=f"{HOLD}; {RIGHT}").start("--workers", 2)
    project.began("gpu-0-1")
    until(lambda: database.probworks_attempts.find_one({"step": "port/tolerance"}))
    for number in range(50):
        database.acknowledged.insert_one({"_id": number})

    os.kill(json.loads((home / "db/owner.json").read_text())["process"]["pid"], signal.SIGKILL)

    project.go()
    assert outcomes(project.result(running)) == {"gpu": "pass"}
    assert project.signs() == ["cpu-0-1", "cpu-1-1", "cpu-2-1", "gpu-0-1"]
    assert until(lambda: database.acknowledged.count_documents({})) == 50


def test_a_named_server_that_is_away_is_waited_for(project):
    launchpad = project.call("db", "config").stdout.strip()
    running = project.write(gpu=f"{HOLD}; {RIGHT}").start("-l", launchpad)
    model = project.began("gpu-0-1")
    project.call("db", "stop")
    project.go()
    until(lambda: "Cannot reach MongoDB" in running.err.read_text() and not is_running(model))

    project.call("db", "start")

    assert history(project.result(running), "gpu") == ["completed"]


def test_a_worker_runs_tasks_side_by_side(project):
    name = project.write(f"{HOLD}; {RIGHT}", f"{HOLD}; {RIGHT}").submit("--workers", 0)

    worker = project.spawn("worker", "--workers", 4)

    until(lambda: len(project.signs()) == 4)
    project.go()
    project.finish(worker)
    assert project.json("status", name)["state"] == "passed"


def test_a_worker_takes_no_task_that_would_outlast_it(project):
    long = {"command": f"{SIGN}; {RIGHT}", "resources": {"time": "2:00:00"}}
    project.write(gpu=long).submit("--workers", 0)

    done = project.call("worker", "--time", "1h")

    assert "port/gpu/run" in done.stderr and project.signs() == []
    view = project.json("status", "port")
    assert (view["state"], history(view, "cpu", 2)) == ("running", ["completed"])


def test_a_submission_that_was_cut_short_is_cleared_away(project, database):
    name = project.write().submit()
    database.probworks_campaigns.update_one({"_id": name}, {"$set": {"state": "submitting"}})

    daemon(project)

    until(lambda: not database.probworks_campaigns.find_one())
    assert not database.fireworks.find_one() and not database.workflows.find_one()


@pytest.mark.parametrize("file", ["probworks.service", "scrontab"])
def test_the_shipped_examples_call_commands_that_exist(project, file):
    text = (Path(__file__).parents[2] / "examples/operation" / file).read_text()
    commands = [line.partition("/bin/probworks ")[2] for line in text.splitlines()]
    assert any(commands)
    for command in filter(None, commands):
        subprocess.run(["probworks", *command.split(), "--help"], check=True, capture_output=True)
