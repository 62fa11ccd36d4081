"""Make labelled runs, and tabulate how often each rule errs on them."""

from pathlib import Path

import click

from probworks.reports.markdown import table as markdown

from . import rates, runs

FOLDER = click.Path(file_okay=False, path_type=Path)


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("folder", type=FOLDER)
@click.option("--members", default=80)
@click.option("--seed", default=2, help="Chooses the start state and the perturbations.")
@click.option("--regime", "chosen", type=click.Choice(runs.REGIMES), multiple=True)
def demo(folder: Path, members: int, seed: int, chosen: tuple[str, ...]) -> None:
    """Run the bundled model, in a subfolder of FOLDER for each regime."""
    for name in chosen or runs.REGIMES:
        runs.record(runs.demo_plan(folder / name, runs.REGIMES[name], members, seed), folder / name)


@main.command()
@click.argument("folder", type=FOLDER)
@click.option("--members", default=50)
def veros(folder: Path, members: int) -> None:
    """Run Veros, in a subfolder of FOLDER for each precision. `veros` on PATH needs JAX too."""
    for precision in ("float64", "float32"):
        place = folder / f"veros-{precision}"
        runs.record(runs.veros_plan(place, members, precision), place)


@main.command()
@click.argument("folders", nargs=-1, required=True, type=FOLDER)
@click.option("--members", default=20, help="The size of each ensemble.")
@click.option("--draws", default=50, help="The number of random ensembles.")
def table(folders: tuple[Path, ...], members: int, draws: int) -> None:
    """Print one Markdown table for the labelled runs in FOLDERS: calibrated / probtest."""
    columns = {}
    for folder in (folder for folder in folders if (folder / "labels.csv").exists()):
        labelled = rates.read_runs(folder)
        pools = sorted({label.kind for label in labelled if label.kind.startswith("member")})
        for pool in pools:
            found, stated = rates.outcomes(labelled, pool, members, draws)
            ours, theirs = map(rates.column, found.values())
            title = folder.name + f", {pool.removeprefix('member_')}" * (len(pools) > 1)
            columns[title] = {"stated false alarms, %": f"{100 * stated:.1f} / -"}
            columns[title] |= {row: f"{ours[row]} / {theirs[row]}" for row in ours}
    titles = dict.fromkeys(row for column in columns.values() for row in column)
    rows = [[row, *(column.get(row, "") for column in columns.values())] for row in titles]
    click.echo(markdown(["", *columns], rows))


main()
