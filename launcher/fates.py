"""What the state of a SLURM job means for the attempt it was to make."""

import re

from ..tasks.order import Fault
from .clock import clock_text
from .slurm import Job

_NEVER = re.compile(
    r"Partition(TimeLimit|Config|NodeLimit)|DependencyNeverSatisfied|BadConstraints"
    r"|Invalid(Account|QOS)|(QOS|Account)NotAllowed|QOSMin\w+|(QOS|Assoc)Max\w*(PerJob|PerNode)\w*"
)
_FROM_OUTSIDE = {
    "CANCELLED": "was cancelled",
    "NODE_FAIL": "lost its node",
    "BOOT_FAIL": "lost its node",
    "PREEMPTED": "was preempted",
}
_KILLED_FOR_MEMORY = re.compile(
    r"oom[-_]kill|Out Of Memory|exceeded (job |step )?memory limit", re.I
)


def can_never_start(job: Job) -> bool:
    return job.state == "PENDING" and bool(_NEVER.fullmatch(job.reason))


def was_ended(job: Job, log_tail: str = "") -> tuple[Fault, str] | None:
    """Give the fault and cause if SLURM ended the job, whatever the attempt itself made of that."""
    if job.state == "TIMEOUT":
        limit = f" of {clock_text(job.time_limit)}" if job.time_limit else ""
        return "time", f"SLURM job {job.id} hit its time limit{limit} (TIMEOUT)"
    if job.state == "OUT_OF_MEMORY" or _KILLED_FOR_MEMORY.search(log_tail):
        return "memory", f"SLURM job {job.id} ran out of memory (OUT_OF_MEMORY)"
    if job.state == "DEADLINE":
        return "refused", f"SLURM job {job.id} missed its deadline (DEADLINE)"
    if job.state in _FROM_OUTSIDE:
        return "infrastructure", f"SLURM job {job.id} {_FROM_OUTSIDE[job.state]} ({job.state})"
    return None
