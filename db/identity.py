"""Naming a process so that a reused process id is never mistaken for it."""

import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import TypedDict


class Process(TypedDict):
    host: str
    pid: int
    birth: str


def _birth(pid: int) -> str:
    """The boot and the clock tick at which a living process began; empty if there is none."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return ""
    return "" if state == b"Z" else f"{_BOOT}/{fields[18].decode()}"


_BOOT = Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def identify(pid: int | None = None) -> Process:
    pid = pid or os.getpid()
    return {"host": socket.gethostname(), "pid": pid, "birth": _birth(pid)}


def is_alive(process: Process) -> bool | None:
    """Say whether a process still runs; None if it belongs to another host."""
    if process["host"] != socket.gethostname():
        return None
    return bool(process["birth"]) and _birth(process["pid"]) == process["birth"]


def signal_process(process: Process, number: int) -> None:
    if is_alive(process):
        with suppress(ProcessLookupError):
            os.kill(process["pid"], number)
