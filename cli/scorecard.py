"""`scorecard`: the results of several models against those of a reference."""

from pathlib import Path

import click

from .options import json_option, print_json

_PICTURES = (".png", ".pdf", ".svg")


def _outputs(_: click.Context, __: click.Parameter, paths: tuple[Path, ...]) -> tuple[Path, ...]:
    for path in paths:
        if path.suffix.lower() not in (".html", *_PICTURES):
            raise click.BadParameter(f"{path} must end in .html, .png, .pdf or .svg")
    return paths


def _hours(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[float]:
    from ..science.verification.times import HOUR, duration

    return [duration(text) / HOUR for each in given for text in each.split(",")]


def _named(text: str) -> tuple[Path, str]:
    label, _, path = text.partition("=")
    return (Path(path), label) if path and not Path(text).exists() else (Path(text), "")


@click.command()
@click.argument("results", nargs=-1, required=True, metavar="[NAME=]RESULT...")
@click.option("--reference", metavar="NAME", help="The model to compare with; else the first.")
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_outputs,
    help="A file to write, by its ending; else scorecard.html and scorecard.png.",
)
@click.option("--lead", "hours", multiple=True, callback=_hours, help="Columns, such as 12h,3d.")
@click.option("--variable", "variables", multiple=True, help="Show only this; may be repeated.")
@click.option("--metric", "metrics", multiple=True, help="Likewise.")
@click.option("--level", "levels", multiple=True, help="Likewise.")
@click.option("--region", "regions", multiple=True, help="Likewise. A picture shows one region.")
@click.option("--resolution", "resolutions", multiple=True, help="Likewise, such as 240x121.")
@click.option("--year", "years", multiple=True, help="Likewise.")
@click.option(
    "--method",
    type=click.Choice(["t_hac", "t_ar2", "t_iid"]),
    default="t_hac",
    help="The paired test; the default keeps its level best on correlated start times.",
)
@click.option(
    "--alpha",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.05,
    help="The false-discovery rate (default: 0.05).",
)
@json_option
def scorecard(
    results: tuple[str, ...],
    reference: str | None,
    outputs: tuple[Path, ...],
    hours: list[float],
    method: str,
    alpha: float,
    as_json: bool,
    **selection: tuple[str, ...],
) -> None:
    """Draw the RESULTs of `verify` or WeatherBench-X against those of a reference.

    A RESULT is a file, a folder of them, or the store of `verify combine`.

    Example: probworks scorecard cpu=cpu.nc gpu=gpu.nc --reference cpu
    """
    from ..reports.scorecard import scorecard_plot, verdicts
    from ..reports.scorecard_page import scorecard_document, scorecard_page
    from ..science.files import write_text
    from ..science.scorecard.card import scorecard as compare
    from ..science.scorecard.entries import read_entries
    from ..science.scorecard.selection import Selection
    from ..science.verification import inference

    entries = Selection(**selection)([e for text in results for e in read_entries(*_named(text))])
    card = compare(
        entries, getattr(inference, method)(), reference=reference, hours=hours, alpha=alpha
    )
    outputs = outputs or (() if as_json else (Path("scorecard.html"), Path("scorecard.png")))
    for path in outputs:
        if path.suffix.lower() in _PICTURES:
            from ..reports.figures import save_plot

            save_plot(scorecard_plot(card), path)
        else:
            write_text(path, scorecard_page(card))
    if as_json:
        print_json(scorecard_document(card) | {"files": outputs})
        return
    marked = verdicts(card)[:, :, 0]
    for number, row in enumerate(card.rows):
        if tested := (card.q_value[:, number, 0] >= 0).sum():
            better, worse = ((marked[:, number] == mark).sum() for mark in ("better", "worse"))
            click.echo(
                f"{row.label} against {card.rows[row.reference].label}, {card.regions[0]}: "
                f"significantly better in {better} and worse in {worse} of {tested} cells"
            )
    for note in card.notes:
        click.echo(note)
    click.echo(f"Wrote {', '.join(map(str, outputs))}")
