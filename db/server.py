"""The embedded server: a journaled `mongod` on a private socket, started on demand."""

import fcntl
import hashlib
import json
import os
import re
import secrets
import signal
import socket
import stat
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict
from urllib.parse import quote

from ..science.errors import ProbworksError
from ..science.files import write_text
from .address import Address
from .home import private_folder
from .identity import Process, identify, is_alive, signal_process
from .mongod import require_mongod

_DATABASE = "probworks"
_PATIENCE = 180


class Listen(TypedDict):
    host: str
    port: int
    certificate: str | None
    authority: str | None


class Owner(TypedDict):
    """Who serves the data folder. A clean stop removes this record."""

    process: Process
    ready: bool
    listen: Listen | None
    launchpad: dict[str, Any]


@contextmanager
def _exclusively() -> Iterator[Path]:
    folder = private_folder("db")
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder


def _owner(folder: Path) -> Owner | None:
    path = folder / "owner.json"
    return json.loads(path.read_bytes()) if path.exists() else None


def _elsewhere(owner: Owner, folder: Path) -> ProbworksError:
    host = owner["process"]["host"]
    return ProbworksError(
        f"The embedded server for {folder} runs on {host}, not on this machine. Work there, or "
        f"run `probworks db stop` or `probworks db start --listen ADDRESS` there. Only if {host} "
        "has crashed or is gone, run `probworks db start --take-over` here."
    )


def _socket_path(folder: Path) -> Path:
    # A socket's path has about 100 bytes, and mongod and its clients alter other characters.
    if re.fullmatch(r"[a-z0-9_./-]{1,75}", str(folder)):
        return folder / "m.sock"
    short = Path(f"/tmp/probworks-{os.getuid()}-{hashlib.sha256(bytes(folder)).hexdigest()[:16]}")
    short.mkdir(mode=0o700, exist_ok=True)
    found = short.lstat()
    if found.st_uid != os.getuid() or found.st_mode != stat.S_IFDIR | 0o700:
        raise ProbworksError(f"{short} is not your own private folder; it cannot hold the socket.")
    return short / "m.sock"


def _answers(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


def _password(folder: Path) -> str:
    path = folder / "password"
    if not path.exists():
        write_text(path, secrets.token_urlsafe(32), mode=0o600)
    return path.read_text()


def _launchpad(folder: Path, listen: Listen | None) -> dict[str, Any]:
    # Stock launchers give up on a server that is away for 30 s, and lose their task's result.
    options: dict[str, Any] = {"journal": True, "serverSelectionTimeoutMS": 600_000}
    settings = {"name": _DATABASE, "mongoclient_kwargs": options}
    if listen is None:
        uri = f"mongodb://{quote(str(_socket_path(folder)), safe='')}"
        return {"host": uri, "uri_mode": True, **settings}
    if listen["certificate"]:
        options |= {"tls": True, "tlsCAFile": listen["authority"]}
    host = socket.gethostname() if listen["host"] in ("0.0.0.0", "::") else listen["host"]
    login = {"username": _DATABASE, "password": _password(folder), "authsource": _DATABASE}
    return {"host": host, "port": listen["port"], **login, **settings}


def _arguments(folder: Path, listen: Listen | None) -> list[str | Path]:
    path = _socket_path(folder)
    arguments: list[str | Path] = [require_mongod(), "--dbpath", folder / "data", "--quiet"]
    arguments += ["--logpath", folder / "mongod.log", "--logappend", "--slowms", "10000"]
    arguments += ["--unixSocketPrefix", path.parent, "--wiredTigerCacheSizeGB", "0.5"]
    arguments += ["--setParameter", "diagnosticDataCollectionEnabled=false"]
    if listen is None:
        return [*arguments, "--bind_ip", path]
    arguments += ["--bind_ip", f"{listen['host']},{path}", "--port", str(listen["port"]), "--auth"]
    arguments += ["--setParameter", "enableLocalhostAuthBypass=false"]
    if listen["certificate"] and listen["authority"]:
        arguments += ["--tlsMode", "requireTLS", "--tlsCertificateKeyFile", listen["certificate"]]
        arguments += [
            "--tlsCAFile",
            listen["authority"],
            "--tlsAllowConnectionsWithoutCertificates",
        ]
    return arguments


def _complaint(folder: Path) -> str:
    """The server's last word on why it stopped."""
    said = (folder / "mongod.out").read_text(errors="replace").strip()
    log = folder / "mongod.log"
    lines = (
        log.read_text(errors="replace").rpartition("MongoDB starting")[2] if log.exists() else ""
    )
    errors = re.findall(r'"s":"[EF]".*?"msg":(.*)', lines)
    return (said or (errors[0] if errors else "no reason given"))[-400:]


def _spawn(folder: Path, listen: Listen | None) -> Owner:
    (folder / "data").mkdir(exist_ok=True)
    arguments = _arguments(folder, listen)
    with (folder / "mongod.out").open("w") as output:
        server = subprocess.Popen(
            arguments,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            umask=0o077,
        )
    server.returncode = 0  # it is meant to outlive us
    launchpad = _launchpad(folder, listen)
    owner = Owner(process=identify(server.pid), ready=False, listen=listen, launchpad=launchpad)
    write_text(folder / "owner.json", json.dumps(owner), mode=0o600)
    return owner


def _await(folder: Path, owner: Owner) -> None:
    deadline = time.monotonic() + _PATIENCE
    while not _answers(_socket_path(folder)):
        if not is_alive(owner["process"]):
            (folder / "owner.json").unlink()
            raise ProbworksError(
                f"The embedded MongoDB did not start: {_complaint(folder)}. "
                f"Its log is {folder / 'mongod.log'}."
            )
        if time.monotonic() > deadline:
            raise ProbworksError(
                f"The embedded MongoDB is still starting; see {folder}/mongod.log."
            )
        time.sleep(0.02)
    write_text(folder / "launchpad.yaml", json.dumps(owner["launchpad"], indent=2), mode=0o600)
    write_text(folder / "owner.json", json.dumps({**owner, "ready": True}), mode=0o600)


def _stop(folder: Path, owner: Owner) -> None:
    signal_process(owner["process"], signal.SIGTERM)
    deadline = time.monotonic() + _PATIENCE
    while is_alive(owner["process"]):
        if time.monotonic() > deadline:
            raise ProbworksError(
                f"The embedded MongoDB is still stopping; see {folder}/mongod.log."
            )
        time.sleep(0.02)
    (folder / "owner.json").unlink()


def _ensure(folder: Path) -> Address:
    owner = _owner(folder)
    alive = owner is not None and is_alive(owner["process"])
    if owner and alive is None and not owner["listen"]:
        raise _elsewhere(owner, folder)
    if owner and alive and owner["ready"] and not _socket_path(folder).exists():
        _stop(folder, owner)  # a cleaner of temporary files took the socket
        alive = False
    if owner is None or alive is False:
        owner = _spawn(folder, owner["listen"] if owner else None)
    if not owner["ready"] and alive is not None:
        _await(folder, owner)
    return Address(folder / "launchpad.yaml", owner["launchpad"])


def ensure_running(*, take_over: bool = False) -> Address:
    """Give the server's address, starting it if need be. After a crash it listens as before."""
    with _exclusively() as folder:
        owner = _owner(folder)
        if take_over and owner and is_alive(owner["process"]) is None:
            (folder / "owner.json").unlink()
        return _ensure(folder)


def listen_on(listen: Listen) -> Address:
    """Restart with TCP open. The user is made first, over the private socket."""
    with _exclusively() as folder:
        owner = _owner(folder)
        if owner and is_alive(owner["process"]) is None:
            raise _elsewhere(owner, folder)
        if owner and owner["listen"] == listen:
            return _ensure(folder)
        if owner and owner["listen"]:
            _stop(folder, owner)
        with _ensure(folder).client(wait=30) as client:
            database = client[_DATABASE]
            verb = "updateUser" if database.command("usersInfo")["users"] else "createUser"
            database.command(verb, _DATABASE, pwd=_password(folder), roles=["dbOwner"])
        if private := _owner(folder):
            _stop(folder, private)
        _await(folder, _spawn(folder, listen))
        return _ensure(folder)


def stop() -> bool:
    """Stop the server; say whether it was running."""
    with _exclusively() as folder:
        owner = _owner(folder)
        if owner is None:
            return False
        alive = is_alive(owner["process"])
        if alive is None:
            raise _elsewhere(owner, folder)
        _stop(folder, owner)
        return alive
