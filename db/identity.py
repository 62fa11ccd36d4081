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


_BOOT = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
_GONE = f"{_BOOT}/"
_SESSION, _START = 3, 19


def _status(pid: int | str) -> list[bytes]:
    """The fields of /proc/PID/stat after the name; none for a process that has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return []
    # A process whose first thread has ended shows as a zombie while its others finish.
    return [] if fields[:1] == [b"Z"] and fields[17] == b"1" else fields


def _birth(pid: int) -> str:
    fields = _status(pid)
    return f"{_BOOT}/{fields[_START].decode() if fields else ''}"


def identify(pid: int | None = None) -> Process:
    pid = pid or os.getpid()
    return {"host": socket.gethostname(), "pid": pid, "birth": _birth(pid)}


def is_alive(process: Process) -> bool | None:
    """Say whether a process still runs; None if it belongs to another host."""
    if process["host"] != socket.gethostname():
        return None
    return _birth(process["pid"]) == process["birth"] != _GONE


def signal_process(process: Process, number: int) -> None:
    if is_alive(process):
        with suppress(ProcessLookupError):
            os.kill(process["pid"], number)


def session_of(leader: Process) -> list[Process]:
    """Give the living processes of the session that `leader` began on this host."""
    pid = leader["pid"]
    ours = leader["host"] == socket.gethostname() and leader["birth"].startswith(_BOOT)
    # A session keeps its leader's id from being reused, so another holder means it is over.
    if not ours or _birth(pid) not in (_GONE, leader["birth"]):
        return []
    names = (path.name for path in Path("/proc").iterdir() if path.name.isdecimal())
    session = [str(pid).encode()]
    return [identify(int(name)) for name in names if _status(name)[_SESSION:][:1] == session]
