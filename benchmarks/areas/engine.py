"""What a task costs, beside stock FireWorks on the same server."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import netCDF4
import numpy as np

from ..harness import PROBWORKS, Case, Setting

CAMPAIGN = """\
name: copy
builds: {{cpu: {{command: cp init.nc out.nc}}, gpu: {{command: cp init.nc out.nc}}}}
reference: cpu
inputs: [init.nc]
outputs: [out.nc]
ensemble: {{members: {members}, perturb: {{file: init.nc, variables: [T]}}}}
"""


def _write_campaign(setting: Setting, members: int) -> None:
    random = np.random.default_rng(setting.seed)
    shape = {"time": 2, "height": int(random.integers(3, 6)), "ncells": 200}
    with netCDF4.Dataset(setting.folder / "init.nc", "w") as file:
        for name, size in shape.items():
            file.createDimension(name, size)
        file.createVariable("time", "f8", ["time"])[:] = [0, 1]
        file.createVariable("T", "f8", list(shape))[:] = random.uniform(250, 300, [*shape.values()])
    (setting.folder / "copy.yaml").write_text(CAMPAIGN.format(members=members))
    (setting.folder / "my_launchpad.yaml").write_text("host: null\n")


def cases(setting: Setting) -> Iterator[Case]:
    members = round(1000 * setting.scale) if setting.large else 100
    _write_campaign(setting, members)
    at_home = ["env", "-u", "PROBWORKS_LAUNCHPAD", f"PROBWORKS_HOME={setting.folder / 'home'}"]
    probworks = [*at_home, *PROBWORKS]
    idle = [*at_home, sys.executable, Path(__file__).parents[1] / "idle_tasks.py"]
    launchpad = subprocess.check_output([*probworks, "db", "config"], cwd=setting.folder, text=True)
    try:
        settings = json.loads(Path(launchpad.strip()).read_text())
        # Stock FireWorks gets a database of its own, and its default of unjournaled writes.
        apart = settings | {"name": "stock", "mongoclient_kwargs": {}, "strm_lvl": "ERROR"}
        (setting.folder / "stock.yaml").write_text(json.dumps(apart))
        stock = {"FireWorks": [*idle, "stock", str(members), "2", "stock.yaml"]}
        if members > 2000:  # its cost grows with the square: hours
            stock = {}
        target = 10 if setting.large else 4
        ours = [*idle, "ours", str(members)]
        yield Case(f"no-op tasks, {members:,} members", ours, stock, target=target)
        name = f"run, {members:,} members that `cp`, beside no-op tasks"
        yield Case(name, [*probworks, "run", "copy.yaml"], stock, target=5 if setting.large else 2)
        lpad = [Path(sys.executable).with_name("lpad"), "-l", launchpad.strip(), "get_wflows"]
        if subprocess.run([*probworks, "status", "copy"], capture_output=True).returncode == 0:
            peers = {"lpad": [*lpad, "-n", "copy", "-m", "1"]}
            for words in ["status"], ["status", "--json"]:
                name = f"{' '.join(words)}, {members:,} members"
                yield Case(name, [*probworks, *words, "copy"], peers)
    finally:
        subprocess.run([*probworks, "db", "stop"], cwd=setting.folder, capture_output=True)
