"""Timings: probtest's four commands, and the history beside bare MongoDB, ruptures and asv.

Peers: PROBTEST, a command; CHANGES_PYTHON, an interpreter that has ruptures and asv.
"""

import csv
import json
import os
import pickle
import random
import shutil
import subprocess
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import numpy as np

from probworks.db import history, server
from probworks.db.connection import connected
from probworks.science.timing.runs import Origin, Run, Timings

from .. import change_points
from ..harness import PROBWORKS, Case, Command, Setting, peer
from ..timing_inputs import START, icon_log, timer_tree, write_history

_BARE_INSERT = """
import pickle
from probworks.db.connection import connected
with connected() as database, open("records.pickle", "rb") as file:
    database.bare.insert_many(pickle.load(file))
"""
_FRAME = """
from probworks.db import history_frames
assert len(history_frames.show(experiment="e0", timer="total")) == {runs}
"""


def _probtest_cases(setting: Setting) -> Iterator[Case]:
    folder, draw = setting.folder, random.Random(setting.seed)
    timers = timer_tree(
        draw.randint(150, 250) if setting.large else draw.randint(40, 60), setting.seed
    )
    steps = int(30_000 * setting.scale) if setting.large else 1500
    (folder / "probtest.json").write_text('{"default": {}}')
    (folder / "LOG.o").write_text(icon_log(timers, day=100, revision="new", steps=steps))
    for day in range(30 if setting.large else 2):
        noisy = {name: seconds * draw.gauss(1, 0.01) for name, seconds in timers.items()}
        (folder / "old.o").write_text(icon_log(noisy, day=day, revision=f"r{day}"))
        add = ["--log_file", "old.o", "--timing-database", "base/db", "--append-time", "true"]
        subprocess.run(
            [*PROBWORKS, "performance", *add], cwd=folder, check=True, capture_output=True
        )

    def restore() -> None:
        """Put back the database from before the append, and keep what the last call made."""
        for side in ("ours", "probtest"):
            meta = folder / side / "db_meta.json"
            if meta.exists() and "new" in meta.read_text():
                shutil.copytree(folder / side, folder / f"last-{side}", dirs_exist_ok=True)
            shutil.copytree(folder / "base", folder / side, dirs_exist_ok=True)

    def same_database(_: str) -> None:
        restore()
        for name in ("db_meta.json", "db_0_tree.json", "db_0_data.json"):
            ours, theirs = (folder / f"last-{side}" / name for side in ("ours", "probtest"))
            assert json.loads(ours.read_text()) == json.loads(theirs.read_text()), name

    add = ["performance", "--log_file", "LOG.o", "--append-time", "true", "--timing-database"]
    theirs = {"probtest": peer("PROBTEST", *add, "probtest/db")}
    yield Case("performance", [*PROBWORKS, *add, "ours/db"], theirs, same_database, 3, restore)
    plot = ["--timing-database", "base/db", "--savedir", ".", "--experiment-name", "e"]
    for arguments in (
        ["performance-check", "--timing-current", "base/db", "--timing-reference", "base/db"],
        ["performance-plot", *plot, "--timing-names", list(timers)[1].removeprefix("total/")],
        ["performance-meta-data", *plot, "--timing-names", "total"],
    ):
        yield Case(
            arguments[0], [*PROBWORKS, *arguments], {"probtest": peer("PROBTEST", *arguments)}
        )


def _import_case(setting: Setting) -> Case:
    folder, draw = setting.folder, random.Random(setting.seed)
    timers = timer_tree(draw.randint(80, 120), setting.seed)
    runs = int(3000 * setting.scale) if setting.large else 50
    noisy = ({name: s * draw.gauss(1, 0.02) for name, s in timers.items()} for _ in range(runs))
    write_history(folder / "import.csv", noisy)
    with (folder / "import.csv").open() as file:
        records = [
            row
            | {
                "finish_time": datetime.fromisoformat(row["finish_time"]),
                "seconds": float(row["seconds"]),
            }
            for row in csv.DictReader(file)
        ]
    (folder / "records.pickle").write_bytes(pickle.dumps(records))
    count, command = (
        len(records),
        [*PROBWORKS, "history", "import", "import.csv", "--experiment", "in"],
    )

    def empty() -> None:
        with connected() as database:
            database.bare.drop()
            database[history.HISTORY].delete_many({"experiment": "in"})

    def same_count(name: str) -> None:
        empty()
        subprocess.run(peers[name], cwd=folder, check=True)
        done = subprocess.run([*command, "--json"], cwd=folder, capture_output=True, check=True)
        with connected() as database:
            assert database.bare.count_documents({}) == json.loads(done.stdout)["added"] == count

    peers = {"bare insert_many": [sys.executable, "-c", _BARE_INSERT]}
    return Case(f"history import, {count:,} records", command, peers, same_count, 0.5, empty)


def _changes_cases(setting: Setting) -> Iterator[Case]:
    """The peers read a JSON file and no database. ruptures takes minutes on the large input."""
    folder, generator = setting.folder, np.random.default_rng(setting.seed)
    count, length = (int(150 * setting.scale) + 1, 1000) if setting.large else (8, 200)
    scenario = change_points.Scenario("", length)
    series, truth = map(list, zip(*(scenario.draw(generator) for _ in range(count)), strict=True))
    runs = ({f"t{n}": value for n, value in enumerate(run)} for run in zip(*series, strict=True))
    write_history(folder / "steps.csv", runs)
    (folder / "steps.json").write_text(json.dumps(series))
    add = [*PROBWORKS, "history", "import", "steps.csv", "--experiment", "steps"]
    subprocess.run(add, cwd=folder, check=True, capture_output=True)
    command = [*PROBWORKS, "history", "changes", "--experiment", "steps", "--json"]

    def both_place_most(name: str) -> None:
        rows = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        ours = [
            [int(r["revision"][1:]) for r in rows if r["timer"] == f"t{n}"] for n in range(count)
        ]
        for found in (ours, json.loads((folder / f"{name}.json").read_text())):
            assert (change_points.score(found, truth)[0] or 0) > 60, (found, truth)

    def detector(name: str) -> list[str]:
        return [change_points.__file__, name, "steps.json", f"{name}.json"]

    names = ["asv"] if setting.large else ["ruptures", "asv"]
    peers = {name: peer("CHANGES_PYTHON", *detector(name)) for name in names}
    size = f"{count} timers of {length:,} runs"
    yield Case(f"history changes, {size}", command, peers, both_place_most)
    yield Case(f"find_steps, {size}", [sys.executable, *detector("probworks")], peers)
    compare = [*PROBWORKS, "history", "compare", "r0010", "r0190", "--experiment", "steps"]
    yield Case(f"history compare, {size}", compare)


def _fill(experiments: range, runs: int, seed: int) -> None:
    """Add 50,000 records for each experiment."""
    generator = np.random.default_rng(seed)
    timers = ["total", *(f"total/part{n}" for n in range(50_000 // runs - 1))]
    every = [Run(START + timedelta(days=day), f"{day:040x}", "main") for day in range(runs)]
    with connected() as database:
        for number in experiments:
            values = {t: dict(enumerate(generator.normal(100, 2, runs).tolist())) for t in timers}
            history.add_timings(database, {Origin(f"e{number}", "gpu", ""): Timings(every, values)})


def _scale_cases(setting: Setting, small_home: Path) -> Iterator[Case]:
    """The peer is the same query on a launchpad that holds only its experiment."""
    runs = random.Random(setting.seed).choice([250, 500, 1000])
    experiments = max(int(100 * setting.scale), 2)
    _fill(range(experiments), runs, setting.seed)
    with patch.dict(os.environ, PROBWORKS_HOME=str(small_home)):
        _fill(range(1), runs, setting.seed)
    show = [*PROBWORKS, "history", "show", "--experiment", "e0", "--timer", "total", "--csv"]

    def on_small(command: Command) -> Command:
        return ["env", f"PROBWORKS_HOME={small_home}", *command]

    def same_rows(_: str) -> None:
        large, small = map(subprocess.check_output, (show, on_small(show)))
        assert large == small and large.count(b"\n") == runs + 1

    size = f"among {50_000 * experiments:,} records"
    yield Case(f"history show {size}", show, {"among 50,000": on_small(show)}, same_rows, 0.5)
    frame = [sys.executable, "-c", _FRAME.format(runs=runs)]
    yield Case(f"history frame {size}", frame, {"among 50,000": on_small(frame)}, target=0.5)


def cases(setting: Setting) -> Iterator[Case]:
    yield from _probtest_cases(setting)
    home, small_home, launchpad = (setting.folder / name for name in ("home", "few", "pad.yaml"))
    launchpad.write_text("host: null\n")
    with patch.dict(os.environ, PROBWORKS_HOME=str(home), PROBWORKS_LAUNCHPAD=str(launchpad)):
        try:
            yield _import_case(setting)
            yield from _changes_cases(setting)
            if setting.large:
                yield from _scale_cases(setting, small_home)
        finally:
            for each in (home, small_home):
                os.environ["PROBWORKS_HOME"] = str(each)
                server.stop()
