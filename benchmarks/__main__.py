"""Run the benchmarks and print a Markdown table, worst gap first."""

import importlib
import math
import pkgutil
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import click

from . import areas
from .harness import Case, Setting, Timing, measure

AREAS = [module.name for module in pkgutil.iter_modules(areas.__path__)]
HEADER = (
    "| Case | Wall s | CPU s | MB | Peers: wall s, MB | Ratio | Target |\n" + "| --- " * 7 + "|"
)


def _row(label: str, case: Case, timings: dict[str, Timing]) -> tuple[float, str]:
    ours = timings.pop("ours")
    ratio = min((timing.wall / ours.wall for timing in timings.values()), default=math.inf)
    peers = [f"{name} {t.wall:.2f}, {t.megabytes:.0f}" for name, t in timings.items()]
    peers += [f"{name} not given" for name in case.peers if name not in timings]
    cells = [
        label,
        f"{ours.wall:.2f}",
        f"{ours.cpu:.2f}",
        f"{ours.megabytes:.0f}",
        "; ".join(peers),
    ]
    cells += [f"{ratio:.1f}", f"{case.target:g}"] if timings else ["", ""]
    return ratio / case.target, f"| {' | '.join(cells)} |"


@click.command()
@click.argument("chosen", nargs=-1, type=click.Choice(AREAS))
@click.option("--size", "sizes", type=click.Choice(["small", "large"]), multiple=True)
@click.option("--only", default="", help="Run the cases whose name holds this text.")
@click.option("--seed", default=1, help="Seeds the values and the shapes of the inputs.")
@click.option("--scale", default=1.0, help="Multiplies the size of the large inputs.")
@click.option("--alone", is_flag=True, help="Leave out the peers, to see how we grow.")
@click.option("--repeats", default=3)
@click.option("--patience", default=4.0, help="A command slower than this, in s, runs once.")
def main(
    chosen: tuple[str, ...],
    sizes: tuple[str, ...],
    only: str,
    seed: int,
    scale: float,
    alone: bool,
    repeats: int,
    patience: float,
) -> None:
    """Time the CHOSEN areas, or all."""
    rows = []
    for area, size in product(chosen or AREAS, sizes or ("small", "large")):
        with tempfile.TemporaryDirectory(prefix="probworks-bench-") as scratch:
            setting = Setting(Path(scratch), seed, size == "large", scale)
            for case in importlib.import_module(f"{areas.__name__}.{area}").cases(setting):
                if only in case.name:
                    case = replace(case, peers={}) if alone else case
                    timings = measure(case, setting.folder, repeats, patience)
                    rows.append(_row(f"{case.name} ({size})", case, timings))
                    click.echo(rows[-1][1], err=True)
    click.echo("\n".join([HEADER, *(text for _, text in sorted(rows))]))


main()
