"""A seeded soak: campaigns on a private SLURM while everything that serves them is killed.

Every campaign must end with the scores of an undisturbed run, and no step may complete twice.
`make chaos` runs it; the seed fixes the order of the faults, not the moment they strike.
"""

import json
import os
import random
import shutil
import signal
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import click

from probworks.db import server
from probworks.db.connection import connected
from tests.cluster import NODES, Cluster, until
from tests.project import RIGHT, WRONG, Project

MODEL = f"sleep 1.5; {RIGHT}"
KINDS = {
    "slurm": ("slurm", ()),
    "local": ("local", ()),
    "left to rlaunch": ("local", ("--workers", 0)),
}


class Soak:
    """Each fault says whether it found something to strike."""

    def __init__(self, project, cluster, seed):
        self.project, self.cluster, self.random = project, cluster, random.Random(seed)
        self.project.env["SOAK"] = str(project.folder)
        self.services, self.campaigns, self.struck = {}, {}, Counter()

    def submit(self, kind):
        executor, options = KINDS[kind]
        builds = {"bad": f"sleep 1.5; {WRONG}"}
        self.project.write(MODEL, MODEL, members=4, builds=builds, executor=executor, retries=20)
        self.campaigns[self.project.submit(*options)] = kind

    def revive(self):
        """Do what systemd would."""
        starters = {
            "daemon": lambda: self.project.spawn("daemon", "start", "--foreground", "--workers", 2),
            "rlaunch": lambda: self.project.stock(
                "rlaunch", "rapidfire", "--nlaunches", "infinite", "--sleep", 1
            ),
        }
        for name, start in starters.items():
            if name not in self.services or self.services[name].poll() is not None:
                self.services[name] = start()

    def running(self):
        with connected() as database:
            return database.probworks_campaigns.distinct("_id", {"state": "running"})

    def _kill_one(self, word):
        """Kill one of the processes that this soak started, known by its environment."""
        ours, mark = [], f"SOAK={self.project.folder}".encode()
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                named = word.encode() in (folder / "cmdline").read_bytes().split(b"\0")
                if named and mark in (folder / "environ").read_bytes().split(b"\0"):
                    ours.append(int(folder.name))
        with suppress(ProcessLookupError, IndexError):
            os.kill(self.random.choice(ours), signal.SIGKILL)
            return True
        return False

    def _kill_service(self, name):
        self.services[name].kill()
        return self.services[name].wait() == -signal.SIGKILL

    def daemon(self):
        return self._kill_service("daemon")

    def rlaunch(self):
        return self._kill_service("rlaunch")

    def worker(self):
        return self._kill_one("probworks.tasks.serve")

    def model(self):
        return self._kill_one(MODEL)

    def job(self):
        if jobs := self.cluster.jobs("PENDING,RUNNING"):
            self.cluster.ask("scancel", self.random.choice(jobs))
        return bool(jobs)

    def node(self):
        if not (busy := sorted(set(self.cluster.jobs("RUNNING", "%N")) & set(NODES))):
            return False
        self.cluster.kill(node := self.random.choice(busy))
        self.cluster.set_node(node, "down")
        self.cluster.start(node)
        self.cluster.set_node(node, "resume")
        return True

    def controller(self):
        self.cluster.kill("controller", signal.SIGTERM)
        time.sleep(1)
        self.cluster.start("controller")
        return True

    def mongod(self):
        owner = json.loads(Path(os.environ["PROBWORKS_HOME"], "db/owner.json").read_text())
        os.kill(owner["process"]["pid"], signal.SIGKILL)
        until(lambda: not server.is_alive(owner["process"]))
        return True

    def scores(self, campaign):
        return self.project.json("status", campaign)["scores"]

    def finish(self):
        until(lambda: self.revive() or not self.running(), seconds=900, step=1)


FAULTS = {"daemon": 3, "rlaunch": 2, "worker": 4, "model": 3, "job": 4, "node": 2}
FAULTS |= {"controller": 1, "mongod": 1}


def soak(project, cluster, *, faults, seed, pause=3.0):
    """Give how often each fault struck, and how many campaigns and attempts it took."""
    run = Soak(project, cluster, seed)
    run.submit("local")
    run.finish()
    expected = run.scores(*run.campaigns)
    assert [score["outcome"] for score in expected] == ["pass", "fail"]
    run.campaigns.clear()
    deck = []
    while run.struck.total() < faults:
        run.revive()
        for kind in sorted(KINDS.keys() - {run.campaigns[name] for name in run.running()}):
            run.submit(kind)
        time.sleep(run.random.uniform(0, 2 * pause))
        deck = deck or run.random.sample(list(FAULTS), counts=FAULTS.values(), k=20)
        fault = deck.pop()
        run.struck[fault] += getattr(run, fault)()
    run.finish()
    for campaign in run.campaigns:
        assert run.scores(campaign) == expected, (campaign, run.scores(campaign))
    with connected() as database:
        attempts = list(database.probworks_attempts.find({"campaign": {"$in": [*run.campaigns]}}))
    completed = Counter((a["campaign"], a["step"]) for a in attempts if a["outcome"] == "completed")
    assert set(completed.values()) == {1}, completed.most_common(3)
    on_disk = (json.loads(path.read_text()) for path in project.folder.rglob("attempt-*.json"))
    finished = [
        r for r in on_disk if r["outcome"] == "completed" and r["campaign"] in run.campaigns
    ]
    assert len(finished) == len(completed)
    return {
        "faults": dict(run.struck.most_common()),
        "campaigns": dict(Counter(run.campaigns.values())),
        "tasks": len(completed),
        "attempts lost to faults": len(attempts) - len(completed),
    }


@click.command()
@click.option("--faults", default=200)
@click.option("--seed", default=1)
def main(faults, seed):
    """Run the soak in a temporary folder, which is kept if it fails."""
    scratch = Path(tempfile.mkdtemp(prefix="chaos-"))
    click.echo(f"Working in {scratch}", err=True)
    (scratch / "embedded.yaml").write_text("host: null\n")
    os.environ["PROBWORKS_HOME"] = str(scratch / "home")
    os.environ["PROBWORKS_LAUNCHPAD"] = str(scratch / "embedded.yaml")
    project = Project(scratch / "project")
    with Cluster(scratch / "slurm") as cluster:
        os.environ.update(cluster.env)
        try:
            click.echo(json.dumps(soak(project, cluster, faults=faults, seed=seed), indent=1))
        finally:
            project.close()
            server.stop()
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main()
