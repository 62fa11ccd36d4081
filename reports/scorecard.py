"""A scorecard's cells as they read and are coloured, and its picture."""

import math
import textwrap
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from ..science.errors import ProbworksError
from ..science.scorecard.card import Card
from ..science.verification.field import Array
from .blocks import Plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BREAKS = (1, 2, 5, 10, 20, 50)
SHADES = (
    *("#17508f", "#2a71b2", "#5ba3cb", "#97c7df", "#c5dfec", "#e4eef4"),
    "#f7f7f7",
    *("#fbebe1", "#fcd5bf", "#f5ac8b", "#df765e", "#bf3338", "#8f0e26"),
    "#e3e6ea",
)
"""From 50% better to 50% worse, and last the grey of a score that is not compared."""
MARKS = {"": "", "better": "▲", "worse": "▼", "different": "●", "unlike": "≠"}
MAX_CELLS = 15_000

_WIDTH, _HEIGHT, _GAP, _LINE, _LETTER = 0.68, 0.26, 0.16, 0.17, 0.068  # inches


def shades(card: Card) -> Array:
    """[panel, row, region, column]: positions in `SHADES`."""
    loss = card.loss[..., card.columns]
    steps = len(BREAKS) + np.sign(loss) * np.digitize(abs(loss), BREAKS)
    return np.nan_to_num(steps, nan=len(SHADES) - 1).astype(int)


def is_dark(shade: int) -> bool:
    return shade < len(SHADES) - 1 and abs(shade - len(BREAKS)) > 4


def verdicts(card: Card) -> Array:
    """[panel, row, region, column]: keys of `MARKS`."""
    loss, found = card.loss[..., card.columns], card.q_value[..., card.columns] <= card.alpha
    unlike = card.unlike[..., None, None] & ~np.isnan(card.change[..., card.columns])
    cases = [unlike, found & (loss < 0), found & (loss > 0), found]
    return np.select(cases, ["unlike", "better", "worse", "different"], "")


def score_text(value: float) -> str:
    """Three figures, in at most seven characters if it can be."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    if value == 0 or 0.01 <= abs(value) < 99_999:
        return f"{value:.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"
    digits, _, exponent = f"{value:.2e}".partition("e")
    return f"{digits}e{int(exponent)}"


def lead_text(hours: float) -> str:
    return "all" if math.isinf(hours) else f"{hours:g} h" if hours % 24 else f"{hours / 24:g} d"


def legend_text(card: Card) -> str:
    if np.isnan(card.q_value).all():
        return "No difference was tested for significance."
    return (
        f"▲ better, ▼ worse, ● different: significant by the paired {card.method} test, at a "
        f"false-discovery rate of {100 * card.alpha:g}% over all cells of this region."
    )


@dataclass(frozen=True)
class _Layout:
    """In inches from the top left."""

    left: float
    top: float
    size: tuple[float, float]
    lines: list[tuple[str, str]]
    """The text below the title, with its colour."""
    bands: list[list[int]]
    """The panels that stand side by side."""
    panel_width: float
    band_height: float


def _layout(card: Card, region: int) -> _Layout:
    cells = card.value[:, :, region][..., card.columns]
    if cells.size > MAX_CELLS:
        raise ProbworksError(
            f"A picture holds at most {MAX_CELLS:,} cells, and this has {cells.size:,}. Choose "
            "fewer variables, levels or metrics, or write only HTML."
        )
    panel_width = max(len(card.columns), 4) * _WIDTH + _GAP
    across, bands = max(1, min(int(15 / panel_width), len(card.panels))), []
    filled = [n for n in range(len(card.panels)) if not np.isnan(cells[n]).all()]
    for _, group in groupby(filled, lambda n: card.panels[n].metric if len(filled) > across else 0):
        panels = list(group)
        bands += [panels[at : at + across] for at in range(0, len(panels), across)]
    left = 0.4 + _LETTER * 1.1 * max(len(_short(row.label)) for row in card.rows)
    width = max(left + max(map(len, bands), default=0) * panel_width, 8)
    texts = [(legend_text(card), "black"), *((note, "#8a5200") for note in card.notes[:12])]
    texts += [(f"{len(card.notes) - 12} more notes are in the HTML page.", "#8a5200")] * (
        len(card.notes) > 12
    )
    lines = [
        (line, ink)
        for text, ink in texts
        for line in textwrap.wrap(text, int((width - 0.4) / _LETTER))
    ]
    top, band_height = 1.15 + len(lines) * _LINE, 0.75 + len(card.rows) * _HEIGHT
    size = width, top + len(bands) * band_height
    return _Layout(left, top, size, lines, bands, panel_width, band_height)


def _short(text: str, width: int = 48) -> str:
    return text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}"


def scorecard_plot(card: Card, region: int = 0) -> Plot:
    layout = _layout(card, region)
    return Plot(card.regions[region], partial(_draw, card, region, layout), layout.size)


def _draw(card: Card, region: int, layout: _Layout, figure: "Figure") -> None:
    from matplotlib.collections import PolyCollection

    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, layout.size[0]), ylim=(layout.size[1], 0))
    axes.set_axis_off()
    write: Any = partial(axes.text, va="center", size=8.5)
    boxes, fills = [], []

    def box(x: float, y: float, width: float, shade: int) -> None:
        boxes.append([(x, y), (x + width, y), (x + width, y + _HEIGHT), (x, y + _HEIGHT)])
        fills.append(SHADES[shade])

    title = f"{card.regions[region]}: against {card.rows[0].entry.model}"
    write(0.2, 0.28, _short(title, 70), size=13, weight="bold")
    for shade in range(len(SHADES) - 1):
        box(0.8 + 0.34 * shade, 0.5, 0.34, shade)
    for at, percent in enumerate([*BREAKS[::-1], *BREAKS], 1):
        write(0.8 + 0.34 * at, 0.86, percent, ha="center", size=7.5)
    write(0.2, 0.63, "% better")
    write(5.3, 0.63, "% worse")
    for at, (line, ink) in enumerate(layout.lines):
        write(0.2, 1.1 + at * _LINE, line, color=ink)

    shaded, marked = shades(card)[:, :, region], verdicts(card)[:, :, region]
    for band, panels in enumerate(layout.bands):
        top = layout.top + band * layout.band_height + 0.6
        for number, row in enumerate(card.rows):
            style = "bold" if row.reference == number else "normal"
            middle = top + (number + 0.52) * _HEIGHT
            write(layout.left - 0.1, middle, _short(row.label), ha="right", weight=style)
        for place, index in enumerate(panels):
            panel, left = card.panels[index], layout.left + place * layout.panel_width
            units = f" [{panel.units}]" * (panel.units not in ("", "1"))
            write(left, top - 0.46, _short(panel.title, 34), weight="bold")
            write(left, top - 0.29, _short(panel.metric + units, 40))
            for column, lead in enumerate(card.columns):
                x = left + (column + 0.5) * _WIDTH
                write(x, top - 0.1, lead_text(card.hours[lead]), ha="center", color="0.35", size=8)
                for number, value in enumerate(card.value[index, :, region, lead]):
                    if text := score_text(value):
                        shade, y = shaded[index, number, column], top + number * _HEIGHT
                        text = f"{text} {MARKS[marked[index, number, column]]}".strip()
                        box(x - _WIDTH / 2, y, _WIDTH, shade)
                        ink = "white" if is_dark(shade) else "black"
                        write(x, y + 0.52 * _HEIGHT, text, ha="center", color=ink, size=8)
    axes.add_collection(PolyCollection(boxes, facecolors=fills, edgecolors="white"), autolim=False)
