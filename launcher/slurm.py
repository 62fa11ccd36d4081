"""SLURM's commands, and what their answers mean."""

import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..science.errors import ProbworksError
from .clock import clock_seconds, clock_text

FINAL = {
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PREEMPTED", "BOOT_FAIL", "DEADLINE"),
}
"""Any other state, known to us or not, counts as alive."""

_TIMEOUT = 90
_FILTERS = ("SQUEUE_", "SACCT_", "SCANCEL_", "SINFO_", "SBATCH_ARRAY", "SBATCH_WAIT")
_SITE = ("SLURM_CONF", "SLURM_JWT", "SLURM_CLUSTERS")
_FLAGS = {
    "partition": "partition",
    "account": "account",
    "qos": "qos",
    "cluster": "clusters",
    "nodes": "nodes",
    "tasks": "ntasks",
    "cpus": "cpus-per-task",
    "gpus": "gpus",
    "memory": "mem",
}
_NO_ANSWER = re.compile(
    "timed out|unable to contact|zero bytes|transport endpoint|connection re|standby mode"
    "|communication|authentication error|munge",
    re.IGNORECASE,
)
_QUEUE_FULL = re.compile(
    r"(Max|Grp)SubmitJob|job limit|temporarily un|queue (is )?full"
    "|Required partition not available",
    re.IGNORECASE,
)
_SOME_POLICY = "job submit limit"
_THIS_JOB = re.compile(r"PerJob|PerNode|QOSMin|MaxWall|NotAllowed")


class NoAnswerError(ProbworksError):
    """A command gave no usable answer. That says nothing about any job."""


class QueueFullError(ProbworksError):
    """`sbatch` refused for now."""


class RefusedError(ProbworksError):
    """`sbatch` refused, and no job was made."""


@dataclass(frozen=True)
class Job:
    id: str
    """`123`, or `123_4` for an element of an array."""
    name: str
    state: str
    reason: str
    nodes: str
    partition: str
    time_limit: int | None


@dataclass(frozen=True)
class Node:
    name: str
    partition: str
    is_default: bool
    usable: bool
    memory: int
    time_limit: int | None


def require_slurm() -> None:
    for program in ("sbatch", "squeue", "scancel"):
        if not shutil.which(program):
            raise ProbworksError(
                f"`executor: slurm` needs {program}, which is not on PATH. Submit from a login "
                "node, or use `executor: local`."
            )


def clean_environment(environ: Mapping[str, str]) -> dict[str, str]:
    """Drop what would hide jobs from a query, or leak the caller's own job into a new one."""
    inside_job = "SLURM_JOB_ID" in environ or "SLURM_JOBID" in environ
    unwanted = (*_FILTERS, *(("SLURM_", "SLURMD_", "SRUN_") if inside_job else ()))
    return {
        name: value
        for name, value in environ.items()
        if name.startswith(_SITE) or not name.startswith(unwanted)
    }


def _call(
    program: str, *arguments: str, env: Mapping[str, str] | None = None
) -> tuple[int, str, str]:
    try:
        done = subprocess.run(
            [shutil.which(program) or program, *arguments],
            env=clean_environment({**os.environ, **(env or {})}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        problem = "it timed out" if isinstance(error, subprocess.TimeoutExpired) else error
        raise NoAnswerError(f"{program} gave no answer: {problem}") from None
    return done.returncode, done.stdout, " ".join(done.stderr.split())[:1000]


def _ask(program: str, *arguments: str, cluster: str = "") -> str:
    code, answer, complaint = _call(
        program, *arguments, *([f"--clusters={cluster}"] if cluster else [])
    )
    if code:
        raise NoAnswerError(complaint or f"{program} exited with {code}")
    return answer


def _rows(text: str, width: int) -> Iterator[list[str]]:
    for line in text.splitlines():
        if len(cells := line.strip().split("|", width - 1)) == width:
            yield cells


def parse_jobs(text: str) -> list[Job]:
    """Read lines of id|state|reason|nodes|partition|limit|name, from `squeue` or `sacct`."""
    return [
        Job(
            id_,
            name,
            state.partition(" ")[0].rstrip("+"),
            reason,
            nodes,
            partition,
            clock_seconds(limit),
        )
        for id_, state, reason, nodes, partition, limit, name in _rows(text, 7)
    ]


def queue(cluster: str = "") -> list[Job]:
    """Give all of this user's jobs that the controller remembers, array elements singly."""
    options = ("--noheader", "--array", "--all", "--states=all", f"--user={os.getuid()}")
    answer = _ask("squeue", *options, "--format=%i|%T|%r|%N|%P|%l|%j", cluster=cluster)
    if any(line.count("|") < 6 and re.match(r"\d", line) for line in answer.splitlines()):
        raise NoAnswerError("squeue's answer is cut short")
    return parse_jobs(answer)


def fates(jobs: Collection[str], cluster: str = "") -> list[Job]:
    """Ask the accounting about jobs that the controller has forgotten. There may be none."""
    fields = "--format=JobID,State,Reason,NodeList,Partition,Timelimit,JobName"
    try:
        options = ("--noheader", "--parsable2", "--allocations", f"--jobs={','.join(sorted(jobs))}")
        return parse_jobs(_ask("sacct", *options, fields, cluster=cluster))
    except NoAnswerError:
        return []


def nodes(cluster: str = "") -> list[Node]:
    answer = _ask(
        "sinfo", "--noheader", "--Node", "--all", "--format=%N|%P|%t|%m|%l", cluster=cluster
    )
    return [
        Node(
            name,
            partition.rstrip("*"),
            is_default=partition.endswith("*"),
            usable=state.startswith(("idle", "alloc", "mix", "comp", "plnd")) and "*" not in state,
            memory=int(memory) if memory.isdecimal() else 0,
            time_limit=clock_seconds(limit),
        )
        for name, partition, state, memory, limit in _rows(answer, 5)
    ]


def largest_array(cluster: str = "") -> int:
    """Give the most elements an array may have; 0 where arrays are switched off."""
    config = _ask("scontrol", "show", "config", cluster=cluster)
    sizes = re.findall(r"(?:MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", config)
    return min(map(int, sizes), default=1001)


def cancel(jobs: Collection[str], cluster: str = "") -> None:
    """Cancel jobs. Those that are already over are no error."""
    code, _, complaint = _call(
        "scancel", "--quiet", *([f"--clusters={cluster}"] if cluster else []), *jobs
    )
    if code and _NO_ANSWER.search(complaint):
        raise NoAnswerError(complaint)


def seconds_left(job: str) -> int | None:
    """Give the time that an allocation has left; None if it has no limit."""
    return clock_seconds(
        _ask("squeue", "--noheader", f"--jobs={job}", "--format=%L").strip().partition("\n")[0]
    )


def resource_options(resources: Mapping[str, Any]) -> list[str]:
    options = list(resources.get("options", ()))
    if avoid := resources.get("exclude"):
        stated = [o.partition("=")[2] for o in options if o.startswith("--exclude=")]
        options.append(f"--exclude={','.join([*stated, *avoid])}")
    if "time" in resources:
        options.append(f"--time={clock_text(resources['time'])}")
    return options + [
        f"--{flag}={resources[key]}" for key, flag in _FLAGS.items() if key in resources
    ]


def submit(script: Path, options: Sequence[str], env: Mapping[str, str]) -> tuple[str, str]:
    """Give the new job's id and cluster. After `NoAnswerError` the job may exist all the same."""
    code, answer, complaint = _call(
        "sbatch", *options, "--parsable", "--no-requeue", str(script), env=env
    )
    if accepted := re.search(r"^(\d+)(?:;(\S+))?\s*\Z", answer, re.MULTILINE):
        return accepted[1], accepted[2] or ""
    complaint = complaint or f"sbatch exited with {code} and no job id"
    if code <= 0 or _NO_ANSWER.search(complaint):
        raise NoAnswerError(complaint)
    if _QUEUE_FULL.search(complaint) or (
        _SOME_POLICY in complaint and not _THIS_JOB.search(complaint)
    ):
        raise QueueFullError(complaint)
    raise RefusedError(complaint)


def try_out(options: Sequence[str]) -> str:
    """Give SLURM's objection to a job with these options, if it has one. Nothing is submitted."""
    code, _, complaint = _call("sbatch", *options, "--test-only", "--wrap=true")
    return complaint if code else ""
