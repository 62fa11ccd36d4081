"""rerun, cancel, extend, baselines, the command at the end, and deleting members' output."""

import os
import signal
from pathlib import Path

from tests.cluster import until
from tests.project import (
    HOLD,
    RIGHT,
    SIGN,
    WRONG,
    at_first,
    attempts,
    history,
    is_running,
    outcomes,
)

CHANGES = f'if [ -e "$PROBWORKS_CAMPAIGN_DIR/go" ]; then {WRONG}; else {RIGHT}; fi'


def test_a_rerun_redoes_what_depends_on_it_and_nothing_else(project, database):
    project.write(gpu=CHANGES, on_finish='echo "$PROBWORKS_STATE" >> ends').run()
    project.go()

    project.call("rerun", "port", "--build", "gpu", "--wait", code=1)

    redone = database.probworks_attempts.distinct("step", {"number": 2})
    assert redone == ["port/gpu/ensemble", "port/gpu/run", "port/gpu/stats"]
    assert (project.folder / "ends").read_text() == "passed\nfailed\n"


def test_a_zombie_attempt_that_ends_after_its_rerun_changes_nothing(project, database):
    zombie = at_first(f"{HOLD}; {RIGHT}; exit 0", then=WRONG)
    running = project.write(gpu=zombie).start("--workers", 2)
    shell = project.began("gpu-0-1")
    worker = int(Path(f"/proc/{shell}/stat").read_text().rpartition(")")[2].split()[1])
    os.kill(worker, signal.SIGSTOP)
    try:
        project.go()
        until(lambda: not is_running(shell))
        project.call("rerun", "port", "--build", "gpu")
        assert outcomes(project.result(running, code=1)) == {"gpu": "fail"}
    finally:
        os.kill(worker, signal.SIGCONT)
    until(lambda: not is_running(worker))

    view = project.json("status", "port")

    assert (view["state"], history(view, "gpu")) == ("failed", ["cancelled", "completed"])


def test_cancel_ends_local_runs_and_rerun_takes_the_campaign_up_again(project):
    running = project.write(gpu=f"{HOLD}; {RIGHT}").start()
    model = project.began("gpu-0-1")

    project.call("cancel", "port")

    assert project.result(running, code=3)["state"] == "cancelled"
    until(lambda: not is_running(model))
    project.go()
    project.call("rerun", "port", "--wait")
    assert history(project.json("status", "port"), "gpu") == ["cancelled", "completed"]


def test_added_members_enter_the_tolerance_and_no_run_is_repeated(project, database):
    project.write(cpu=f"{SIGN}; {RIGHT}").run()

    project.call("extend", "port", "--members", 4, "--wait")

    assert project.signs() == [f"cpu-{member}-1" for member in range(5)]
    tolerance = database.probworks_attempts.find_one({"step": "port/tolerance", "number": 2})
    assert len(tolerance["needs"]) == 5
    assert database.probworks_attempts.find_one({"step": "port/gpu/ensemble", "number": 2})
    assert "fewer than 3" in project.call("extend", "port", "--members", 3, code=2).stderr


def test_members_output_is_deleted_only_on_request_and_their_stats_stay(project):
    view = project.write(member_output="delete").run()

    assert not Path(attempts(view, "cpu", 1)[0]["directory"], "out.nc").exists()
    assert Path(attempts(view, "cpu", 0)[0]["directory"], "out.nc").exists()
    project.call("rerun", "port", "tolerance", "--wait")


def test_a_baseline_stands_in_for_the_reference_elsewhere_and_an_altered_one_is_refused(
    project, database, home
):
    project.write(members=3).run()
    project.call("baseline", "save", "port", "v1")
    project.call("baseline", "export", "v1", "v1.zip")
    database.probworks_baselines.delete_many({})
    project.call("baseline", "import", "v1.zip", "--name", "nightly")
    (project.folder / "runs").rename(project.folder / "gone")
    project.write(cpu=None, reference=None, builds={"bad": WRONG}, baseline="nightly")

    view = project.run(code=1)

    assert outcomes(view) == {"gpu": "pass", "bad": "fail"}
    assert [(run["build"], run["member"]) for run in view["runs"]] == [("gpu", 0), ("bad", 0)]
    (kept,) = project.json("baseline", "list")
    assert kept["name"] == "nightly" and Path(kept["path"]).is_relative_to(home)
    for path in (Path(kept["path"]), project.folder / "v1.zip"):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)
    assert "altered" in project.call("run", project.file, code=2).stderr
    assert "altered" in project.call("baseline", "import", "v1.zip", code=2).stderr


def test_stats_altered_on_disk_cannot_become_a_baseline(project):
    project.write().run()
    (stats,) = project.folder.glob("runs/*/port/cpu/member-1/stats/attempt-1/stats.csv")
    stats.write_text(stats.read_text() + "\n")

    assert "altered" in project.call("baseline", "save", "port", code=2).stderr
