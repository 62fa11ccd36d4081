"""The embedded server on a shared login node, and servers that are named."""

import json
import os
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import unquote

import pymongo
import pytest

from tests.cluster import free_ports
from tests.project import RIGHT, Project, at_first, outcomes

NOBODY = 65534


@pytest.fixture
def own(tmp_path):
    """A project whose home, unlike pytest's folders, lies where any user may look."""
    with tempfile.TemporaryDirectory() as shared:
        Path(shared).chmod(0o755)
        project = Project(tmp_path / "project")
        project.home = Path(shared, "My Home")
        project.env["PROBWORKS_HOME"] = str(project.home)
        yield project
        project.close()
        project.call("db", "stop")


def settings_of(project):
    return json.loads(Path(project.call("db", "config").stdout.strip()).read_text())


def as_nobody(action):
    """Give the name of the error that another local user gets."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.setgid(NOBODY)
            os.setuid(NOBODY)
            action()
        except OSError as error:
            os.write(writing, type(error).__name__.encode())
        finally:
            os._exit(0)
    os.close(writing)
    os.waitpid(child, 0)
    with os.fdopen(reading) as told:
        return told.read()


def test_by_default_no_port_is_open_and_nothing_is_readable_by_others(own):
    path = unquote(settings_of(own)["host"].removeprefix("mongodb://"))

    pid = json.loads((own.home / "db/owner.json").read_text())["process"]["pid"]
    sockets = {link.readlink().name for link in Path(f"/proc/{pid}/fd").iterdir()}
    tables = (Path("/proc/net", name) for name in ("tcp", "tcp6"))
    rows = [row for table in tables if table.exists() for row in table.read_text().splitlines()]
    assert not sockets & {f"socket:[{row.split()[9]}]" for row in rows}
    for private in (Path(path).parent, own.home / "db", own.home / "db/launchpad.yaml"):
        assert private.stat().st_mode & 0o077 == 0
    if os.geteuid() == 0:  # only root can become another user
        assert as_nobody(own.home.stat) == ""
        assert as_nobody(lambda: socket.socket(socket.AF_UNIX).connect(path)) == "PermissionError"
        assert as_nobody((own.home / "db/data/WiredTiger").read_bytes) == "PermissionError"


def test_a_second_login_node_is_told_and_touches_nothing(own):
    own.call("db", "start")
    file = own.home / "db/owner.json"
    mine = file.read_text()
    file.write_text(mine.replace(json.dumps(socket.gethostname()), '"login2"'))
    try:
        for command in (["status"], ["db", "start"], ["db", "stop"]):
            assert "runs on login2, not on this machine" in own.call(*command, code=2).stderr
    finally:
        file.write_text(mine)


def test_tcp_needs_the_password_and_tls_and_the_password_goes_nowhere(own, slurm):
    key, (port,) = own.folder / "server.pem", free_ports(1)
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    request += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", "authority.pem"]
    subprocess.run(request, cwd=own.folder, check=True, capture_output=True)
    key.write_text(key.read_text() + (own.folder / "authority.pem").read_text())
    tls = ("--tls-certificate", key, "--tls-ca", "authority.pem")

    own.call("db", "start", "--listen", f"127.0.0.1:{port}", *tls)

    settings = settings_of(own)
    options = {"serverSelectionTimeoutMS": 1000}
    with (
        pymongo.MongoClient("127.0.0.1", port, **options) as plain,
        pytest.raises(pymongo.errors.ConnectionFailure),
    ):
        plain.admin.command("ping")
    with pymongo.MongoClient("127.0.0.1", port, **settings["mongoclient_kwargs"]) as anonymous:
        for command in ({"find": "fireworks"}, {"createUser": "x", "pwd": "x", "roles": []}):
            with pytest.raises(pymongo.errors.OperationFailure, match="requires authentication"):
                anonymous.probworks.command(command)
    dump = "env > env.txt; "
    named = ("-l", own.home / "db/launchpad.yaml")
    own.write(gpu=dump + at_first("exit 1"), members=1, executor="slurm").run(*named)
    own.write(gpu=dump + RIGHT, members=1).submit()
    own.finish(own.stock("rlaunch", "rapidfire"))
    assert outcomes(own.json("wait", "port")) == {"gpu": "pass"}
    own.call("doctor")
    own.json("provenance", "port")
    login = {"username": settings["username"], "password": settings["password"]}
    options = {"authSource": settings["authsource"], **settings["mongoclient_kwargs"]}
    with pymongo.MongoClient("127.0.0.1", port, **login, **options) as client:
        names = client.probworks.list_collection_names()
        documents = repr([list(client.probworks[name].find()) for name in names])
    files = [path for path in own.folder.rglob("*") if path.is_file()]
    files += own.home.glob("*/*.log")
    assert {"job.sh", "report.html", "env.txt", "mongod.log"} <= {path.name for path in files}
    assert "port/gpu/run" in documents and settings["password"] not in documents
    assert not [path for path in files if settings["password"].encode() in path.read_bytes()]

    wrong = own.folder / "wrong.yaml"
    wrong.write_text(json.dumps(settings | {"password": "canary-4711"}))
    said = own.call("status", "-l", wrong, code=2).stderr
    assert "refuses the username and password" in said and "canary" not in said


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("host: mongodb://me:canary@127.0.0.1:{port}/x\nuri_mode: true", "Cannot reach MongoDB"),
        ("host: mongodb://me:can@ary@127.0.0.1:{port}\nuri_mode: true", "percent-encoded"),
        ("hots: 127.0.0.1\npassword: canary", "did you mean 'host'?"),
        ("password: canary\npassword: canary", "line 2"),
    ],
)
def test_a_bad_launchpad_file_gets_one_message_without_the_password(
    probworks, tmp_path, text, message
):
    with socket.socket() as deaf:  # ours, and not listening
        deaf.bind(("127.0.0.1", 0))
        (tmp_path / "pad.yaml").write_text(text.format(port=deaf.getsockname()[1]))

        said = probworks("status", "-l", "pad.yaml", code=2).stderr

    assert message in said and "ary" not in said and len(said.splitlines()) == 1


def test_a_failed_download_names_the_way_without_internet(probworks, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        env = dict.fromkeys(("https_proxy", "HTTPS_PROXY", "ALL_PROXY"), proxy)
        env |= {"no_proxy": "", "NO_PROXY": "", "PATH": "/nowhere"}
        env |= {"XDG_CACHE_HOME": str(tmp_path / "cache"), "PROBWORKS_HOME": str(tmp_path / "home")}

        said = probworks("db", "start", code=2, env=env).stderr

    assert "Could not download MongoDB" in said and "Without internet access" in said
    assert "Traceback" not in said
