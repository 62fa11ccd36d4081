"""Reading what SLURM says. Scripts stand in for answers that a one-machine cluster cannot give."""

import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from probworks.launcher import slurm
from probworks.launcher.clock import clock_seconds, clock_text, duration_seconds
from probworks.launcher.fates import can_never_start, was_ended
from probworks.launcher.settle import retry_delay
from probworks.launcher.snapshot import Snapshot
from probworks.tasks.order import growth


@pytest.fixture
def says(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def script(program, out="", err="", code=0):
        for suffix, text in ((".out", out), (".err", err)):
            (tmp_path / program).with_suffix(suffix).write_text(text)
        body = f'echo "$@" > "$0.args"; cat "$0.out"; cat "$0.err" >&2; exit {code}'
        (tmp_path / program).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / program).chmod(0o755)
        return tmp_path / f"{program}.args"

    return script


def job(state, reason="None"):
    return slurm.parse_jobs(f"7|{state}|{reason}|n1|compute|10:00|x")[0]


@pytest.mark.parametrize(
    ("text", "seconds"),
    {
        "5": 300,
        "5:30": 330,
        "1:30:00": 5400,
        "2-12": 216000,
        "2-0:30": 174600,
        "1-0:0:1": 86401,
    }.items(),
)
def test_times_are_read_as_in_sbatchs_manual(text, seconds):
    assert clock_seconds(text) == duration_seconds(text) == seconds


@given(st.integers(0, 10**8), st.text())
def test_times_survive_writing_and_other_text_is_no_time(seconds, text):
    assert clock_seconds(clock_text(seconds)) == seconds
    assert duration_seconds(text) is None or text.strip()[0] in "0123456789"


@given(st.lists(st.text(st.characters(categories="LNPS"), min_size=1), max_size=5), st.text())
def test_a_job_of_any_name_is_read_and_any_text_is_survived(names, noise):
    lines = [f"{n}_1|RUNNING|None|n[1-2]|p|UNLIMITED|{name}" for n, name in enumerate(names)]

    found = slurm.parse_jobs("\n".join(["CLUSTER: other", *lines, noise]))

    assert [(j.id, j.name) for j in found[: len(names)]] == [
        (f"{n}_1", name) for n, name in enumerate(names)
    ]


@pytest.mark.parametrize(
    ("state", "fault"),
    [
        ("TIMEOUT", "time"),
        ("OUT_OF_MEMORY", "memory"),
        ("CANCELLED by 1000", "infrastructure"),
        ("CANCELLED+", "infrastructure"),
        ("PREEMPTED", "infrastructure"),
        ("BOOT_FAIL", "infrastructure"),
        ("DEADLINE", "refused"),
    ],
)
def test_final_states_give_their_fault(state, fault):
    assert job(state).state in slurm.FINAL and was_ended(job(state))[0] == fault


def test_other_states_are_alive_and_only_some_reasons_are_hopeless():
    for state in ("SUSPENDED", "COMPLETING", "REQUEUE_HOLD", "STAGE_OUT", "SOMETHING_NEW"):
        assert job(state).state not in slurm.FINAL
    for reason in ("PartitionConfig", "DependencyNeverSatisfied", "QOSMaxWallDurationPerJobLimit"):
        assert can_never_start(job("PENDING", reason))
    for reason in ("Priority", "QOSMaxJobsPerUserLimit", "ReqNodeNotAvail", "PartitionDown"):
        assert not can_never_start(job("PENDING", reason))


def test_a_job_on_another_cluster_is_followed_there(says):
    says("sbatch", "a site's banner\n123;far\n")
    asked = says("squeue", "CLUSTER: far\n123|PENDING|Priority||p|1:00|probworks-a\n")

    assert slurm.submit(Path("job.sh"), [], {}) == ("123", "far")
    assert Snapshot().jobs("far")["probworks-a"].id == "123"
    assert "--clusters=far" in asked.read_text()


@pytest.mark.parametrize(
    ("complaint", "error"),
    [
        ("Socket timed out on send/recv operation", slurm.NoAnswerError),
        ("AssocMaxSubmitJobLimit", slurm.QueueFullError),
        ("Slurm temporarily unable to accept job", slurm.QueueFullError),
        ("QOSMaxWallDurationPerJobLimit (job submit limit, user's size)", slurm.RefusedError),
        ("Invalid account or account/partition combination specified", slurm.RefusedError),
    ],
)
def test_refusals_are_told_apart(says, complaint, error):
    says("sbatch", err=f"sbatch: error: {complaint}", code=1)

    with pytest.raises(error):
        slurm.submit(Path("job.sh"), [], {})


@pytest.mark.parametrize("answer", [{"code": 1}, {"out": "12|RUNNING|None|n1|p|1:00|a\n13|RUN"}])
def test_a_failed_or_cut_query_is_no_empty_queue(says, answer):
    says("squeue", **answer)

    assert Snapshot().jobs("") is None


def test_the_accounting_is_asked_once_about_all_forgotten_jobs(says):
    asked = says("sacct", "5_1|TIMEOUT|None|n1|p|00:10:00|a\n6|CANCELLED by 0|None|n2|p|1:00|b\n")
    first = Snapshot()
    assert [first.fate(name, "") for name in ("5_1", "6")] == [None, None]

    second = Snapshot(first)

    assert [second.fate(name, "").state for name in ("5_1", "6")] == ["TIMEOUT", "CANCELLED"]
    assert "--jobs=5,6" in asked.read_text()


def test_retries_by_cause_with_backoff_and_a_cap():
    assert [retry_delay(2, {"model": n}, "model") for n in (1, 2, 3)] == [0.5, 1, None]
    assert retry_delay(2, {"model": 2, "time": 1}, "time") is None
    assert retry_delay(1, {"model": 1, "infrastructure": 9}, "model") == 0.5
    assert [retry_delay(0, {"infrastructure": n}, "infrastructure") for n in (20, 21)] == [
        600,
        None,
    ]
    assert retry_delay(5, {"refused": 1}, "refused") is None
    assert [growth({"time": n}, "time") for n in range(5)] == [1, 2, 4, 4, 4]
