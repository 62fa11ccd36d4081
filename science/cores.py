"""How many threads a computation may use."""

import os

_LIMITS = ("PROBWORKS_THREADS", "SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS")


def usable_cores() -> int:
    """Count the cores this process was given: its affinity, capped by what the caller allows."""
    stated = (os.environ.get(name, "") for name in _LIMITS)
    limits = [int(text) for text in stated if text.isdecimal() and int(text) > 0]
    return min([len(os.sched_getaffinity(0)), *limits])
