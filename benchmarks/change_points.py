"""How well steps in timing series are found, beside ruptures and asv, and how often the
`performance` check passes a run. Prints Markdown tables.

    python -m benchmarks.change_points [SERIES [SEED]]

CHANGES_PYTHON names an interpreter that has both peers. It runs this file as a script:

    change_points.py PEER SERIES.json FOUND.json
"""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Scenario:
    """Runs with 2 % noise, of which 2 % are 1.5 times slower by chance."""

    name: str
    length: int = 200
    steps: int = 1
    size: float = 0.06
    drift: float = 0.0
    """Over the whole series."""
    memory: float = 0.0
    """The correlation of one run's noise with the next one's."""
    margin: int = 20
    """The least distance of a step from an end, or from another."""

    def draw(self, random: np.random.Generator) -> tuple[list[float], list[int]]:
        room = self.length - (self.steps + 1) * self.margin + 1
        places = np.sort(random.integers(room, size=self.steps))
        places += self.margin * np.arange(1, self.steps + 1)
        noise = random.normal(0, 0.02, self.length)
        for i in range(1, self.length):
            noise[i] = self.memory * noise[i - 1] + (1 - self.memory**2) ** 0.5 * noise[i]
        values = random.uniform(1, 500) * (1 + noise) * np.linspace(1, 1 + self.drift, self.length)
        for place in places:
            values[place:] *= (1 + self.size) ** (random.choice([-1, 1]) if self.steps > 1 else 1)
        values[random.random(self.length) < 0.02] *= 1.5
        return values.tolist(), places.tolist()


SCENARIOS = (
    Scenario("One step of 6 %"),
    Scenario("No step", steps=0),
    Scenario("One step of 3 %", size=0.03),
    Scenario("Four steps of 6 %, up or down", steps=4),
    Scenario("Drift of 15 %, no step", steps=0, drift=0.15),
    Scenario("Drift of 15 %, one step of 6 %", drift=0.15),
    Scenario("Correlated noise (0.5), one step of 6 %", memory=0.5),
    Scenario("30 runs, one step of 6 %", length=30, margin=8),
    Scenario("30 runs, no step", length=30, steps=0, margin=8),
    Scenario("12 runs, one step of 20 %", length=12, size=0.2, margin=4),
)


def detect(detector: str, values: list[float]) -> list[int]:
    """Give the index of the first point after each step."""
    if detector == "probworks":
        from probworks.science.timing.steps import find_steps

        return [step.index for step in find_steps(values)]
    if detector == "asv":
        from asv.step_detect import detect_steps

        return [level[0] for level in detect_steps(values)[1:]]
    import ruptures

    logs = np.log(values)
    noise = 1.4826 * np.median(np.abs(np.diff(logs))) / 2**0.5
    search = ruptures.Pelt(model="l1", min_size=3, jump=1).fit(logs / noise)
    return [int(end) for end in search.predict(pen=2.5 * np.log(len(logs)))[:-1]]


def score(found: list[list[int]], truth: list[list[int]]) -> tuple[float | None, float]:
    """Give the percentage of steps placed within two runs, and other alarms per 100 series."""
    pairs = list(zip(found, truth, strict=True))
    hits = sum(any(abs(f - t) <= 2 for f in mine) for mine, true in pairs for t in true)
    steps = sum(map(len, truth))
    return 100 * hits / steps if steps else None, 100 * (sum(map(len, found)) - hits) / len(truth)


def _by_peer(python: str, detector: str, series: list[list[float]]) -> list[list[int]]:
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "series.json"), Path(folder, "found.json")
        given.write_text(json.dumps(series))
        subprocess.run([python, __file__, detector, given, found], check=True)
        return json.loads(found.read_text())


def table(count: int = 1000, seed: int = 1) -> None:
    python = os.environ.get("CHANGES_PYTHON")
    peers = ["ruptures", "asv"] if python else []
    print(f"| Series | {' | '.join(['probworks', *peers])} |\n{'| --- ' * (2 + len(peers))}|")
    for number, scenario in enumerate(SCENARIOS):
        random = np.random.default_rng([seed, number])
        series, truth = zip(*(scenario.draw(random) for _ in range(count)), strict=True)
        answers = [[detect("probworks", values) for values in series]]
        answers += [_by_peer(python, peer, series[: count // 10]) for peer in peers]
        cells = [
            f"{'' if placed is None else f'{placed:.1f} %, '}{others:.1f}"
            for placed, others in (score(found, truth[: len(found)]) for found in answers)
        ]
        print(f"| {scenario.name} | {' | '.join(cells)} |", flush=True)


def outcomes(*, points: int, slowdown: float, count: int, seed: int = 1) -> tuple[float, float]:
    """Give the percentages of runs with 2 % noise that pass and that fail after a history."""
    from probworks.science.timing.expectation import expect
    from probworks.science.timing.judging import TOLERANCE, Rule, judge
    from probworks.science.timing.runs import Run
    from probworks.science.timing.tracks import Track

    random, rule = np.random.default_rng(seed), Rule("noise", TOLERANCE, 0, 0)
    runs, passed, failed = [Run(datetime.min)] * points, 0, 0
    for _ in range(count):
        past = random.normal(100, 2, (points, 1))
        past[random.random(points) < 0.02] *= 1.5
        expected = {"total": expect(Track("total", "s", runs, past.tolist()))}
        measured = {"total": random.normal(100, 2) * (1 + slowdown)}
        (reading,), obstacle = judge(measured, expected, rule, ())
        failed += reading.too_slow
        passed += not (reading.too_slow or obstacle)
    return 100 * passed / count, 100 * failed / count


def check_table(count: int = 1000, seed: int = 1) -> None:
    slowdowns = (0, 0.05, 0.1, 0.2, 0.5)
    print(f"| Earlier points | {' | '.join(f'{s:+.0%}' for s in slowdowns)} |\n{'| --- ' * 6}|")
    for points in (5, 10, 20, 60):
        rates = (outcomes(points=points, slowdown=s, count=count, seed=seed) for s in slowdowns)
        print(f"| {points} | {' | '.join(f'{good:.1f} / {bad:.1f}' for good, bad in rates)} |")


if __name__ == "__main__":
    if len(sys.argv) == 4:
        every = json.loads(Path(sys.argv[2]).read_text())
        Path(sys.argv[3]).write_text(json.dumps([detect(sys.argv[1], one) for one in every]))
    else:
        table(*map(int, sys.argv[1:]))
        print()
        check_table(*map(int, sys.argv[1:]))
