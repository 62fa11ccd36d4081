"""The records of made-up campaigns, of sizes that would take too long to run."""

import hashlib
import json
import random
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from probworks.db import history
from probworks.db.records import ATTEMPTS, CAMPAIGNS, FORMAT, Database
from probworks.tasks import provenance

TIMERS = {
    "total": 100.0,
    "total/dynamics": 60.0,
    "total/dynamics/advection": 35.0,
    "total/dynamics/diffusion": 20.0,
    "total/physics": 30.0,
    "total/physics/radiation": 22.0,
    "total/output": 6.0,
}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def add_campaign(
    database: Database,
    folder: Path,
    *,
    name: str = "nightly",
    experiments: Sequence[str] = ("global",),
    builds: Sequence[str] = ("cpu", "gpu", "mixed"),
    members: int = 20,
    day: int = 0,
    failing: Sequence[str] = (),
    radiation: float = 1.0,
    seed: int = 1,
) -> dict[str, Any]:
    """Record a finished campaign whose first build is the reference.

    The last build fails in the `failing` experiments, member 3 crashes once, and the radiation
    takes `radiation` times as long as usual. No file is written.
    """
    draw = random.Random(f"{seed} {day}")
    created = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day)
    campaign_id, revision = f"campaign-{day}-{_digest(name)[:6]}", _digest(str(day))[:40]
    machine, packages = provenance.machine(), provenance.packages()
    environment = {"LOADEDMODULES": "gcc/13.2:netcdf/4.9", "OMP_NUM_THREADS": "4"}
    attempts: list[dict[str, Any]] = []
    cells = []
    free = [created] * max(8, members // 20)

    def attempt(experiment: str, build: str, step: str, seconds: float, **more: Any) -> str:
        worker = min(range(len(free)), key=free.__getitem__)
        start, step = free[worker], f"{experiment}/{step}"
        free[worker] += timedelta(seconds=seconds + 1)
        record = {"number": 1, "kind": "analysis", "member": None, "outcome": "completed", **more}
        record["_id"] = f"{campaign_id}/{step}#{record['number']}"
        directory = str(folder / campaign_id / str(len(attempts)))
        record |= {"format": FORMAT, "campaign": campaign_id, "step": step, "build": build}
        record |= {"experiment": experiment, "directory": directory, "log": f"{directory}.log"}
        record |= {"start": start, "wall_seconds": seconds, "host": machine["host"]}
        record |= {"machine": machine, "environment": environment}
        attempts.append(record)
        return str(record["_id"])

    def stats(experiment: str, build: str, member: int) -> str:
        stem = f"{build}/member-{member}" if member else build
        extra = TIMERS["total/physics/radiation"] * (radiation - 1)
        timers = {
            timer: (usual + extra * "total/physics/radiation".startswith(timer))
            * draw.gauss(1, 0.01)
            / (1 + builds.index(build))
            for timer, usual in TIMERS.items()
        }
        run = {"kind": "run", "member": member, "seed": member * 7919, "revision": revision}
        run |= {"command": "srun model", "cpu_seconds": 4 * timers["total"]}
        run |= {"executables": [{"path": str(folder / build), "sha256": _digest(revision + build)}]}
        if member == 3:
            crash = {"outcome": "failed", "cause": "exit code 139", "log_tail": f"{name}: crashed"}
            attempt(experiment, build, f"{stem}/run", 40, **run, **crash)
            run["number"] = 2
        run["samples"] = [{"name": k, "value": value, "unit": "s"} for k, value in timers.items()]
        run["files"] = [{"path": "out.nc", "sha256": _digest(stem)}]
        ran = attempt(experiment, build, f"{stem}/run", timers["total"] + 2, **run)
        files = [{"path": "stats.csv", "sha256": _digest(ran)}]
        return attempt(experiment, build, f"{stem}/stats", 4, needs=[ran], files=files)

    for experiment in experiments:
        ensemble = [stats(experiment, builds[0], member) for member in range(members + 1)]
        tolerance = attempt(experiment, "", "tolerance", 3, needs=ensemble)
        for build in builds[1:]:
            failed = experiment in failing and build == builds[-1]
            value = draw.uniform(5, 50) if failed else draw.uniform(0.2, 0.6)
            score = {"outcome": "fail" if failed else "pass", "name": "", "value": value}
            score["summary"] = f"{experiment} reaches {value:.2f} times its limit"
            score["details"] = json.dumps({"description": name, "score": build})
            needs = [tolerance, stats(experiment, build, 0)]
            scored = attempt(experiment, build, f"{build}/suite", 2, needs=needs, scores=[score])
            place = {"experiment": experiment, "build": build, "check": "suite"}
            cells.append({**place, "step": attempts[-1]["step"], "attempt": scored})

    source = {"revision": revision, "branch": "main", "dirty": False, "diff_sha256": ""}
    definition = json.dumps(
        {"name": name, "builds": {b: {"command": "srun model"} for b in builds}}
    )
    campaign: Any = {
        "_id": campaign_id,
        "format": FORMAT,
        "name": name,
        "round": 0,
        "user": "ci",
        "state": "failed" if failing else "passed",
        "created": created,
        "finished": max(free),
        "file": str(folder / "campaign.yaml"),
        "folder": str(folder),
        "executor": "slurm",
        "directory": str(folder / campaign_id),
        "frozen": [],
        "cells": cells,
        "notice": "",
        "definition": definition,
        "definition_sha256": _digest(definition),
        "baseline": None,
        "machine": machine,
        "environment": environment,
        "packages": packages,
        "experiments": list(experiments),
        "reference": builds[0],
        "announced": True,
        "builds": [{"name": build, "command": "srun model", "source": source} for build in builds],
        "runs": [
            {"experiment": e, "build": b, "first": 0, "last": members * (b == builds[0])}
            for e in experiments
            for b in builds
        ],
    }
    database[CAMPAIGNS].insert_one(campaign)
    database[ATTEMPTS].insert_many(attempts)
    history.add_attempts(database, campaign, attempts)
    return dict(campaign)
