"""One attempt at one step, the same under a local worker, in a SLURM job and under `rlaunch`."""

import errno
import os
import resource
import shutil
import time
import traceback
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from ..db.identity import identify
from ..science.errors import ProbworksError
from . import provenance
from .call import call, call_isolated, current_result, gather
from .ledger import Ledger, Record, tail
from .live import LiveJob
from .order import AttemptError, Fault
from .process import end_session
from .watchdog import Interrupted, Watchdog

_DISK_FULL = tuple(map(os.strerror, (errno.ENOSPC, errno.EDQUOT)))

_packages = cache(provenance.packages)


@lru_cache(maxsize=32)
def _surroundings(extra: tuple[tuple[str, str], ...]) -> tuple[dict[str, str], dict[str, str]]:
    """Give the environment of a step, and the part of it that is recorded."""
    environ = {**os.environ, **dict(extra)}
    return environ, provenance.environment(environ)


def slurm_job() -> str | None:
    array, index = os.environ.get("SLURM_ARRAY_JOB_ID"), os.environ.get("SLURM_ARRAY_TASK_ID")
    return f"{array}_{index}" if array and index else os.environ.get("SLURM_JOB_ID")


def give_up(ledger: Ledger, fault: Fault, cause: str, **facts: object) -> Record:
    """End an attempt from outside. If it has finished after all, its own result is given."""
    if fault == "launch" and _disk_is_full(ledger, str(facts.get("log_tail"))):
        fault, cause = "infrastructure", f"the disk is full ({cause})"
    record = ledger.failure(fault, cause, **facts)
    with suppress(OSError):  # on a full disk the next attempt's higher number is the fence
        ledger.directory.parent.mkdir(parents=True, exist_ok=True)
        record = ledger.decide(record)
    if session := (ledger.started() or {}).get("session"):
        end_session(session, grace=0.2)
    return record


def _disk_is_full(ledger: Ledger, said: str) -> bool:
    with suppress(OSError):
        if shutil.disk_usage(next(filter(Path.exists, ledger.directory.parents))).free == 0:
            return True
    return any(message in said for message in _DISK_FULL)


def _ending(ledger: Ledger, error: BaseException) -> Record:
    trace = ""
    if not isinstance(error, AttemptError):
        if isinstance(error, ProbworksError):
            error = AttemptError("refused", str(error))
        else:
            trace = "".join(traceback.format_exception(error))
            fault: Fault = "memory" if isinstance(error, MemoryError) else "model"
            error = AttemptError(fault, f"{type(error).__name__}: {error}")
            with suppress(OSError), ledger.log.open("a") as log:
                log.write(trace)
    said = tail(ledger.log) or trace[-4000:]
    if _disk_is_full(ledger, f"{error}\n{said}"):
        error = AttemptError("infrastructure", f"the disk is full ({error})")
    return {"outcome": "failed", "fault": error.fault, "cause": str(error)[:4000], "log_tail": said}


def _work(ledger: Ledger, environ: Mapping[str, str], facts: Record) -> Record:
    order = ledger.order
    if ledger.number > 1:  # the one before may have been rerun by hand while it ran
        before = Ledger(order, ledger.number - 1)
        if before.started() is not None and before.result() is None:
            give_up(before, "infrastructure", "a later attempt took its place")
    ledger.directory.mkdir()
    needs, facts["needs"] = gather(order)
    job = LiveJob(
        ledger.directory, order.params, needs, ledger=ledger, environ=environ, facts=facts
    )
    result = call_isolated(job) if order.isolated else call(order, job)
    if _disk_is_full(ledger, ""):
        raise AttemptError("infrastructure", "what it wrote may be cut short")
    return result


def _prune(ledger: Ledger, record: Record) -> None:
    """Delete members' output, once what was made of it has reached the disk."""
    made = [ledger.directory / file["path"] for file in record.get("files", ())]
    for path in (*made, ledger.result_file, ledger.directory, ledger.directory.parent):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    for folder in ledger.order.prune:
        if (run := current_result(folder)) and run["_id"] in record["needs"]:
            shutil.rmtree(Path(folder, f"attempt-{run['number']}"), ignore_errors=True)


def perform(
    ledger: Ledger,
    *,
    time_limit: float | None = None,
    queued: float | None = None,
    env: Mapping[str, str] | None = None,
) -> Record | None:
    """Make the attempt and publish its record; give None if it is somebody else's.

    `queued` is when it was handed to SLURM; `env` lies between ours and the step's own.
    """
    order = ledger.order
    own = {name: value for name, value in order.env.items() if name.startswith("PROBWORKS_")}
    shared = {name: value for name, value in order.env.items() if name not in own}
    base, recorded = _surroundings(tuple({**(env or {}), **shared}.items()))
    environ = base | own | {"PROBWORKS_ATTEMPT": str(ledger.number), "PWD": str(ledger.directory)}
    process = identify()
    place: Record = {"start": time.time(), "host": process["host"]}
    if job := slurm_job():
        place |= {"slurm_job": job, "node": os.environ.get("SLURMD_NODENAME", process["host"])}
    if queued:
        place["queue_seconds"] = max(0.0, place["start"] - queued)
    record = ledger.label() | place
    record |= {"machine": provenance.machine(), "environment": recorded, "packages": _packages()}
    facts: Record = {}
    with Watchdog(ledger, time_limit) as watchdog:
        wall, cpu = time.perf_counter(), time.process_time()
        try:
            if not ledger.begin(place | {"process": process}):
                return None
            try:
                watchdog.arm()
                ending = _work(ledger, environ, facts) | {"outcome": "completed"}
            finally:
                watchdog.armed = False
        except (Exception, SystemExit, Interrupted) as error:
            ending = _ending(ledger, watchdog.reason or error)
        record["wall_seconds"] = time.perf_counter() - wall
        if order.member is None:
            record["cpu_seconds"] = time.process_time() - cpu
            record["peak_memory_bytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        record |= facts
        try:
            record = ledger.decide(record | ending)
            if order.prune and record["outcome"] == "completed":
                with suppress(OSError):
                    _prune(ledger, record)
        except OSError as error:
            record |= ending if "fault" in ending else _ending(ledger, error)
    return record
