"""Campaigns through a real SLURM, when jobs, nodes or the controller fail."""

import signal
from pathlib import Path

from probworks.db.records import find_campaign
from probworks.launcher.snapshot import Snapshot
from probworks.launcher.tending import Tending
from tests.cluster import until
from tests.project import HOLD, RIGHT, SIGN, at_first, attempts, history, outcomes

TELL = 'echo "$SLURM_JOB_ID $SLURMD_NODENAME" > "$PROBWORKS_CAMPAIGN_DIR/$PROBWORKS_BUILD.job"'
STUCK = at_first(f"{TELL}; {HOLD}")
LIMITS = f'scontrol show job "$SLURM_JOB_ID" > job; {RIGHT}'


def on_slurm(project, **keys):
    return project.write(**{"members": 1, "executor": "slurm", "retries": 0, **keys})


def job_of(project, build="gpu"):
    """Wait until a build's first attempt is stuck, and give its job and node."""
    project.began(f"{build}-0-1")
    return (project.folder / f"{build}.job").read_text().split()


def first_cause(view, build="gpu"):
    assert history(view, build) == ["failed", "completed"]
    return attempts(view, build)[0]["cause"]


def test_a_cancelled_job_and_a_requeued_one_cost_no_retry(project, slurm):
    running = on_slurm(project, builds={"requeued": STUCK}, gpu=STUCK).start()

    slurm.ask("scancel", job_of(project)[0])
    job = job_of(project, "requeued")[0]
    slurm.ask("scontrol", "update", f"jobid={job}", "requeue=1")
    slurm.ask("scontrol", "requeue", job)

    view = project.result(running)
    assert "was cancelled" in first_cause(view)
    assert "requeued" in first_cause(view, "requeued")
    assert not slurm.jobs("PENDING")


def test_a_failed_node_whose_job_goes_on_writing(project, slurm):
    zombie = at_first(
        f"{TELL}; {HOLD}; {RIGHT}; exit 0", 'cp "$PROBWORKS_CAMPAIGN_DIR/wrong.nc" out.nc'
    )
    running = on_slurm(project, gpu=zombie).start()
    node = job_of(project)[1]

    slurm.kill(node)
    slurm.set_node(node, "down")

    until(lambda: "lost its node" in running.err.read_text())
    project.go()
    view = project.result(running, code=1)
    assert outcomes(view) == {"gpu": "fail"} and "NODE_FAIL" in first_cause(view)


def test_a_time_limit_is_doubled_for_the_next_attempt(project, slurm):
    build = {"command": at_first(f"{TELL}; {HOLD}", LIMITS), "resources": {"time": "00:03:00"}}
    running = on_slurm(project, gpu=build, retries=1).start("--poll", 1)

    slurm.ask("scontrol", "update", f"jobid={job_of(project)[0]}", "endtime=now+5")

    view = project.result(running)
    assert "time limit" in first_cause(view)
    assert "TimeLimit=00:06:00" in Path(attempts(view, "gpu")[1]["directory"], "job").read_text()


def test_memory_is_doubled_for_the_next_attempt(project, new_cluster):
    new_cluster(
        SelectTypeParameters="CR_CPU_Memory",
        DefMemPerCPU=2000,
        JobAcctGatherType="jobacct_gather/linux",
        JobAcctGatherFrequency="task=1",
        JobAcctGatherParams="OverMemoryKill",
    )
    hungry = "python -c \"import time; held = b'x' * 400_000_000; time.sleep(100)\""
    build = {"command": at_first(hungry, LIMITS), "resources": {"memory": "200M"}}

    view = on_slurm(project, gpu=build, retries=1).run()

    assert "out of memory" in first_cause(view)
    assert "MinMemoryNode=400M" in Path(attempts(view, "gpu")[1]["directory"], "job").read_text()


def test_a_node_that_keeps_failing_is_left_out(project, database, slurm):
    picky = f'[ "$SLURMD_NODENAME" != n1 ] && {RIGHT}'

    on_slurm(project, cpu=picky, gpu=picky, members=2, retries=3).run()

    assert database.probworks_attempts.distinct("node", {"outcome": "failed"}) == ["n1"]
    assert "n1" in slurm.jobs("all", "%x")


def test_a_job_that_dies_before_its_step_begins_is_tried_again(project, slurm):
    (project.folder / "job.j2").write_text(
        "#!/bin/bash\n{% if build == 'gpu' %}"
        f"mkdir '{project.folder}/once' && {{ echo 'module: not found'; exit 1; }}"
        "{% endif %}\n{{ command }}\n"
    )

    view = on_slurm(project, slurm={"template": "job.j2"}).run()

    assert "before the step began" in first_cause(view)
    assert "module: not found" in project.call("logs", "port", "gpu/run").stdout


def test_a_job_that_slurm_has_forgotten_is_noticed_within_two_polls_without_sacct(
    project, database, new_cluster
):
    slurm = new_cluster(MinJobAge=2)
    running = on_slurm(project, gpu=STUCK).start()
    job = job_of(project)[0]
    running.kill()
    running.wait()
    slurm.ask("scancel", "--signal=KILL", "--full", job)
    until(lambda: job not in slurm.jobs("all"), step=0.5)
    assert slurm.ask("sacct") == ""
    tending, snapshot = Tending(), None

    for _ in range(2):
        tending.poll(database, find_campaign(database), snapshot := Snapshot(snapshot), ())

    assert database.probworks_attempts.find_one({"step": "port/gpu/run", "outcome": "failed"})
    assert history(project.json("wait", "port"), "gpu") == ["failed", "completed"]


def test_a_controller_that_is_away_loses_no_job(project, new_cluster):
    slurm = new_cluster(MessageTimeout=2)
    running = on_slurm(project, cpu=f"{SIGN}; {RIGHT}", gpu=f"{HOLD}; {RIGHT}").start()
    for name in ("gpu-0-1", "cpu-0-1", "cpu-1-1"):
        project.began(name)

    slurm.kill("controller", signal.SIGTERM)

    until(lambda: "waiting for SLURM" in running.err.read_text())
    slurm.start("controller")
    project.go()
    assert history(project.result(running), "gpu") == ["completed"]
    assert project.signs() == ["cpu-0-1", "cpu-1-1", "gpu-0-1"]


def test_a_job_that_sbatch_accepted_but_timed_out_on_is_not_sent_twice(project, new_cluster):
    slurm = new_cluster(MessageTimeout=3)
    controller = slurm.daemons["controller"].pid
    pause = f'kill -STOP {controller}; real "$@"; code=$?; kill -CONT {controller}; exit $code'
    project.shim("sbatch", f'if mkdir once 2>/dev/null; then {pause}; fi; real "$@"')
    model = f"{SIGN}; {RIGHT}"

    done = on_slurm(project, cpu=model, gpu=model).call("run", project.file)

    assert "timed out" in done.stderr
    assert project.signs() == ["cpu-0-1", "cpu-1-1", "gpu-0-1"]


def test_a_queue_limit_waits_and_costs_nothing(project, database, slurm):
    # Limits on submitted jobs need slurmdbd, so this refusal is a stand-in with SLURM's words.
    refusal = (
        "echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; echo 'sbatch: error: Batch job "
        "submission failed: Job violates accounting/QOS policy (job submit limit)' >&2; exit 1"
    )
    project.shim("sbatch", f'[ -e go ] || {{ echo >> refused; {refusal}; }}; real "$@"')
    running = on_slurm(project).start()
    refused = project.folder / "refused"
    until(lambda: refused.exists() and len(refused.read_text()) >= 4)
    assert "QOSMaxSubmitJob" in project.json("status", "port")["notice"]

    project.go()

    project.result(running)
    assert database.probworks_attempts.distinct("outcome") == ["completed"]


def test_jobs_that_are_refused_or_can_never_start_are_reported_with_slurms_reason(project, slurm):
    resources = {"nowhere": {"partition": "none"}, "endless": {"time": "2-00:00:00"}}
    resources["huge"] = {"memory": "9T"}
    builds = {name: {"command": RIGHT, "resources": asked} for name, asked in resources.items()}

    view = on_slurm(project, builds=builds).run(code=3)

    said = {score["build"]: score["summary"] for score in view["scores"]}
    assert outcomes(view)["gpu"] == "pass"
    assert "invalid partition" in said["nowhere"].lower()
    # SLURM gives the second reason until its scheduler has looked at the job.
    assert said["endless"].endswith(("PartitionTimeLimit", "PartitionConfig"))
    assert "Memory specification" in said["huge"]
    until(lambda: not slurm.jobs())


def test_jobs_finish_with_no_supervisor_and_no_database(project, slurm):
    running = on_slurm(project, cpu=f"{SIGN}; {RIGHT}", gpu=f"{HOLD}; {RIGHT}").start()
    project.began("gpu-0-1")
    running.kill()
    running.wait()
    project.call("db", "stop")
    project.go()
    until(lambda: not slurm.jobs())

    view = project.json("wait", "port")

    assert outcomes(view) == {"gpu": "pass"}
    assert project.signs() == ["cpu-0-1", "cpu-1-1", "gpu-0-1"]


def test_when_all_members_fail_alike_the_queued_ones_are_withdrawn(project, slurm):
    failing = f'[ "$PROBWORKS_MEMBER" = 0 ] || {{ {SIGN}; exit 9; }}; {RIGHT}'

    view = on_slurm(project, cpu=failing, members=300).run(code=3)

    assert "exit code 9" in view["scores"][0]["summary"]
    assert len(project.signs()) < 60
    until(lambda: not slurm.jobs())
