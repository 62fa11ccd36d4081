"""A modeller's folder with a model that only copies files, and the commands to drive it."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import netCDF4
import numpy as np

from tests.cluster import until

BIN = Path(sys.executable).parent

RIGHT = 'cp "$PROBWORKS_CAMPAIGN_DIR/m$PROBWORKS_MEMBER.nc" out.nc'
WRONG = 'cp "$PROBWORKS_CAMPAIGN_DIR/wrong.nc" out.nc'
_RUN = "$PROBWORKS_BUILD-$PROBWORKS_MEMBER-$PROBWORKS_ATTEMPT"
SIGN = f'echo $$ > "$PROBWORKS_CAMPAIGN_DIR/began/{_RUN}"'
HOLD = f'{SIGN}; until [ -e "$PROBWORKS_CAMPAIGN_DIR/go" ]; do sleep 0.1; done'


def at_first(text, then=RIGHT):
    """A command that does `text` on its first attempt only."""
    return f'if [ "$PROBWORKS_ATTEMPT" = 1 ]; then {text}; fi; {then}'


def write_field(path, values):
    with netCDF4.Dataset(path, "w") as file:
        for name, size in zip(("time", "height", "ncells"), values.shape, strict=True):
            file.createDimension(name, size)
        time = file.createVariable("time", "f8", ("time",))
        time.units, time[:] = "hours since 2020-01-01", np.arange(len(values))
        file.createVariable("T", "f8", ("time", "height", "ncells"))[:] = values


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def attempts(view, build, member=0):
    (run,) = (r for r in view["runs"] if (r["build"], r["member"]) == (build, member))
    return run["attempts"]


def history(view, build, member=0):
    return [attempt["outcome"] for attempt in attempts(view, build, member)]


def outcomes(view):
    return {score["build"]: score["outcome"] for score in view["scores"]}


class Project:
    """`m0.nc` is the reference's output and `mN.nc` a member's; `wrong.nc` is off by 1e-6."""

    def __init__(self, folder, members=12):
        self.folder, self.file = folder, folder / "campaign.yaml"
        self.env = {"PROBWORKS_POLL": "0.3"}
        self._children = []
        (folder / "began").mkdir(parents=True)
        random = np.random.default_rng(5)
        field = random.uniform(250, 300, (2, 3, 40))
        write_field(folder / "m0.nc", field)
        write_field(folder / "wrong.nc", field * (1 + 1e-6))
        for member in range(1, members + 1):
            noise = random.uniform(-1e-13, 1e-13, field.shape)
            write_field(folder / f"m{member}.nc", field * (1 + noise))

    def write(self, cpu=RIGHT, gpu=RIGHT, members=2, **keys):
        """Write the campaign file. A build is given as its command, its whole block or None."""
        given = {"cpu": cpu, "gpu": gpu, **keys.pop("builds", {})}
        builds = {n: {"command": b} if isinstance(b, str) else b for n, b in given.items() if b}
        content = {"name": "port", "builds": builds, "reference": "cpu", "outputs": ["out.nc"]}
        content |= {"ensemble": {"members": members}, "checks": {"ensemble": {"rule": "probtest"}}}
        content = {key: value for key, value in (content | keys).items() if value is not None}
        self.file.write_text(json.dumps(content, indent=1))
        return self

    def spawn(self, *arguments, program="probworks", env=None):
        """Start a command in the background; `finish` waits for it."""
        log = self.folder / f"process-{len(self._children)}"
        with log.with_suffix(".out").open("w") as out, log.with_suffix(".err").open("w") as err:
            child = subprocess.Popen(
                [BIN / program, *map(str, arguments)],
                cwd=self.folder,
                env={**os.environ, **self.env, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        child.out, child.err = log.with_suffix(".out"), log.with_suffix(".err")
        self._children.append(child)
        return child

    @staticmethod
    def finish(child, code=0):
        child.wait()
        out, err = child.out.read_text(), child.err.read_text()
        assert code is None or child.returncode == code, out + err
        assert "Traceback" not in err or "probworks" not in str(child.args[0].name), err
        return subprocess.CompletedProcess(child.args, child.returncode, out, err)

    def call(self, *arguments, code=0, **options):
        return self.finish(self.spawn(*arguments, **options), code)

    def json(self, *arguments, **options):
        return json.loads(self.call(*arguments, "--json", **options).stdout)

    def run(self, *arguments, **options):
        return self.json("run", self.file, *arguments, **options)

    def start(self, *arguments, **options):
        """Begin `run` in the background; `result` gives its JSON."""
        return self.spawn("run", self.file, "--json", *arguments, **options)

    def result(self, child, code=0):
        return json.loads(self.finish(child, code).stdout)

    def submit(self, *arguments):
        return self.json("submit", self.file, *arguments)["id"]

    def stock(self, program, *arguments):
        """Start `lpad`, `rlaunch` or `qlaunch` on the launchpad that probworks uses."""
        if not hasattr(self, "launchpad"):
            self.launchpad = self.call("db", "config").stdout.strip()
        return self.spawn("-l", self.launchpad, *arguments, program=program)

    def began(self, name):
        """Wait until the run `BUILD-MEMBER-ATTEMPT` has signed in, and give its shell's id."""
        sign = self.folder / "began" / name
        return int(until(lambda: sign.exists() and sign.read_text().strip()))

    def signs(self):
        return sorted(path.name for path in (self.folder / "began").iterdir())

    def go(self):
        (self.folder / "go").touch()

    def shim(self, program, text):
        """Put a shell script in front of a program; in it, `real` is the program itself."""
        folder = self.folder / "shims"
        folder.mkdir(exist_ok=True)
        real = f"real() {{ PATH='{os.environ['PATH']}' {program} \"$@\"; }}"
        (folder / program).write_text(f"#!/bin/bash\n{real}\ncd '{self.folder}'\n{text}\n")
        (folder / program).chmod(0o755)
        self.env["PATH"] = f"{folder}:{os.environ['PATH']}"

    def close(self):
        self.go()
        for child in self._children:
            child.kill()
            child.wait()
