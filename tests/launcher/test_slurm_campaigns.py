"""Campaigns through a real SLURM, when all goes well."""

import shlex
from collections import Counter
from pathlib import Path

from tests.cluster import until
from tests.project import BIN, HOLD, RIGHT, WRONG, at_first, attempts, history, outcomes


def test_resources_template_and_reruns_and_a_callers_environment_that_would_mislead(project, slurm):
    (project.folder / "job.j2").write_text("#!/bin/bash\nexport KIND={{ kind }}\n{{ command }}\n")
    seen = 'srun hostname > hosts; scontrol show job "$SLURM_JOB_ID" > job; env > env; '
    resources = {"nodes": 2, "tasks": 2, "time": "00:07:00", "memory": "1G", "account": "climate"}
    resources["options"] = ["--nice=5"]
    project.write(
        cpu=f'[ "$PROBWORKS_MEMBER/$PROBWORKS_ATTEMPT" != 2/1 ] && {RIGHT}',
        gpu={"command": seen + RIGHT, "resources": resources | {"partition": "compute"}},
        builds={"bad": WRONG},
        executor="slurm",
        analysis={"partition": "post"},
        slurm={"template": "job.j2"},
    )
    misleading = {"SQUEUE_PARTITION": "post", "SBATCH_PARTITION": "post", "SLURM_JOB_ID": "77"}
    misleading |= {"SLURM_ARRAY_TASK_ID": "9", "SLURM_MEM_PER_CPU": "1", "SLURM_NTASKS": "64"}

    view = project.run(code=1, env=misleading)

    assert outcomes(view) == {"gpu": "pass", "bad": "fail"}
    assert history(view, "cpu", 2) == ["failed", "completed"]
    assert attempts(view, "cpu", 2)[0]["cause"] == "exit code 1"
    (attempt,) = attempts(view, "gpu")
    folder = Path(attempt["directory"])
    job = (folder / "job").read_text().split()
    wanted = ["Partition=compute", "NumNodes=2", "TimeLimit=00:07:00", "MinMemoryNode=1G"]
    wanted += ["Account=climate", "Nice=5", "Requeue=0", f"JobId={attempt['slurm_job']}"]
    assert set(wanted) <= set(job)
    assert len((folder / "hosts").read_text().split()) == 2
    assert "KIND=run" in (folder / "env").read_text().split()


def test_members_go_out_as_split_arrays_under_a_cap_and_analysis_is_packed(
    project, database, new_cluster
):
    slurm = new_cluster(MaxArraySize=4)
    for program in ("sbatch", "squeue", "sacct", "scontrol", "sinfo"):
        project.shim(program, f'echo {program} >> calls; real "$@"')
    model = f"{HOLD}; {RIGHT}"
    project.write(model, model, members=10, executor="slurm", slurm={"max_queued": 9})
    running = project.start("--poll", 1)
    until(lambda: len(project.signs()) == 4 and len(slurm.jobs()) == 9)
    calls = project.folder / "calls"
    calls.write_text("")
    until(lambda: len(calls.read_text().split()) >= 3)
    assert set(calls.read_text().split()) == {"squeue"} and len(slurm.jobs()) == 9

    project.go()

    assert outcomes(project.result(running)) == {"gpu": "pass"}
    runs = database.probworks_attempts.distinct("slurm_job", {"kind": "run"})
    assert len(runs) == 12 and max(Counter(job.split("_")[0] for job in runs).values()) == 4
    assert len(database.probworks_attempts.distinct("slurm_job", {"kind": "analysis"})) <= 5


def test_cancel_cancels_the_jobs(project, slurm):
    model = f"{HOLD}; {RIGHT}"
    running = project.write(model, model, members=6, executor="slurm").start()
    until(project.signs)

    project.call("cancel", "port")

    assert project.result(running, code=3)["state"] == "cancelled"
    until(lambda: not slurm.jobs())
    assert set(slurm.jobs("all", "%T")) <= {"CANCELLED", "FAILED"}


def test_rlaunch_inside_an_allocation(project, database, slurm):
    project.write(gpu=at_first("exit 1")).submit("--workers", 0)
    launchpad = project.call("db", "config").stdout.strip()
    rocket = shlex.join([str(BIN / "rlaunch"), "-l", launchpad, "rapidfire"])

    job = slurm.ask("sbatch", "--parsable", f"--wrap={rocket}").strip()

    assert outcomes(project.json("wait", "port")) == {"gpu": "pass"}
    assert database.probworks_attempts.distinct("slurm_job") == [job]


def test_a_worker_learns_from_slurm_how_long_it_has(project, slurm):
    project.write(gpu={"command": RIGHT, "resources": {"time": "20min"}}).submit("--workers", 0)
    worker = f"--wrap={shlex.quote(str(BIN / 'probworks'))} worker"

    slurm.ask("sbatch", "--wait", "--time=10", "--cpus-per-task=2", worker)

    view = project.json("status", "port")
    assert (history(view, "cpu", 2), history(view, "gpu")) == (["completed"], [])


def test_qlaunch_with_a_reservation_that_is_cancelled_before_it_starts(project, database, slurm):
    running = project.write(members=1, executor="slurm").start("--workers", 0)
    until(database.workflows.find_one)
    launchpad = project.call("db", "config").stdout.strip()
    (project.folder / "queue.yaml").write_text(
        "_fw_name: CommonAdapter\n_fw_q_type: SLURM\nqueue: post\nlogdir: null\n"
        f"rocket_launch: {BIN / 'rlaunch'} -l {launchpad} singleshot\n"
    )
    (project.folder / "FW_config.yaml").write_text("QUEUE_UPDATE_INTERVAL: 0\n")
    qlaunch = ("qlaunch", "-q", "queue.yaml", "--reserve")
    slurm.ask("scontrol", "update", "partition=post", "state=down")
    project.finish(project.stock(*qlaunch, "singleshot"))
    slurm.ask("scancel", *until(slurm.jobs))
    slurm.ask("scontrol", "update", "partition=post", "state=up")

    project.stock(*qlaunch, "rapidfire", "--nlaunches", "infinite", "--sleep", "1")

    assert outcomes(project.result(running)) == {"gpu": "pass"}
    (failed,) = database.probworks_attempts.find({"outcome": "failed"})
    assert "was cancelled" in failed["cause"]


def test_doctor_asks_slurm_about_each_builds_resources(project, slurm):
    project.write(gpu={"command": RIGHT, "resources": {"partition": "gpu"}}, executor="slurm")

    findings = project.json("doctor", project.file, code=2)

    (problem,) = (finding["text"] for finding in findings if finding["level"] == "problem")
    assert problem.startswith("gpu: ") and "invalid partition" in problem.lower()
    assert not slurm.jobs("all")
