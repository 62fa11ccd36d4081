"""Made-up ICON logs and timing histories, for benchmarks and tests."""

import random
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from pathlib import Path

START = datetime(2025, 1, 6, 3)
_HEADINGS = ("# calls", "t_min", "min rank", "t_avg", "t_max", "max rank", "total min (s)")
_TOTALS = ("total min rank", "total max (s)", "total max rank", "total avg (s)")


def timer_table(timers: Mapping[str, float]) -> str:
    """Print timers, given by path with parents first, as ICON does."""
    rule = " " + "-" * 200
    lines = [
        rule,
        " " + "name".ljust(44) + "".join(h.ljust(17) for h in _HEADINGS + _TOTALS),
        rule,
        "",
    ]
    for path, seconds in timers.items():
        depth, name = path.count("/"), path.rpartition("/")[2]
        label = f"{' ' * (3 * depth - 1)}L {name}" if depth else f" {name}"
        each = f"{seconds / 100:.5f}s"
        totals = (f"{share * seconds:.3f}" for share in (0.9, 1, 0.95))
        cells = (
            "100",
            each,
            "[1]",
            each,
            each,
            "[0]",
            next(totals),
            "[1]",
            next(totals),
            "[0]",
            next(totals),
        )
        lines.append(label.ljust(44) + " " + "".join(cell.ljust(17) for cell in cells))
    return "\n".join([*lines, rule, ""])


def icon_log(
    timers: Mapping[str, float], *, day: int = 0, revision: str = "a1", steps: int = 3
) -> str:
    start, finish = (START + timedelta(days=day, hours=hour) for hour in (0, 1))
    chatter = (
        f" Time step: {step:8d}, model time: 2020-12-10 06:{step % 60:02d}:10.000 forecast time\n"
        f" MAXABS VN, W in domain 1: 0.41943702E+02 at level 17, 0.77138548E+01 at level  81,\n"
        " integrate_nh: call advection  DOM: 1\n"
        for step in range(steps)
    )
    return (
        f"{start:%a %b %d %H:%M:%S UTC %Y}\n Branch    : main\n Revision  : {revision}\n"
        f"{''.join(chatter)}{timer_table(timers)}{timer_table({'wrt_output': 9, 'model_init': 3})}"
        f"{finish:%a %b %d %H:%M:%S UTC %Y}\n"
    )


def timer_tree(count: int, seed: int) -> dict[str, float]:
    """Give about `count` timers below `total`. Their names have no digits, which probtest drops."""
    draw, timers = random.Random(seed), {"total": 1000.0}
    while len(timers) < count:
        parent = "total/" + "".join(draw.choices("abcdefghij", k=8))
        timers[parent] = draw.uniform(10, 100)
        for _ in range(draw.randint(2, 9)):
            timers[f"{parent}/{''.join(draw.choices('klmnopqrst', k=9))}"] = draw.uniform(1, 10)
    return timers


def write_history(path: Path, runs: Iterable[Mapping[str, float]]) -> None:
    """Write one run a day as CSV; the revisions are r0000, r0001 and so on."""
    with path.open("w") as file:
        file.write("finish_time,revision,timer,seconds\n")
        for day, timers in enumerate(runs):
            run = f"{(START + timedelta(days=day)).isoformat()},r{day:04d}"
            file.writelines(f"{run},{timer},{seconds:.6g}\n" for timer, seconds in timers.items())
