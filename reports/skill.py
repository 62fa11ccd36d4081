"""The report's section on one score of the `skill` check."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from .blocks import Block, Paragraph, Plot, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = {
    "score": "Score",
    "reference": "Reference",
    "excess": "Worse than the margin by",
    "q_value": "q",
}


def _draw(details: Mapping[str, Any], figure: "Figure") -> None:
    import numpy as np

    curves, hours = details["curves"], np.array(details["hours"])
    grid = figure.subplots(-(-len(curves) // 3), min(len(curves), 3), squeeze=False)
    for axes, curve in zip(grid.flat, curves, strict=False):
        score = np.array(curve["score"], float)
        axes.plot(hours, score, marker=".", label="this build")
        if "reference" in curve:
            failed = np.array(curve["failed"], bool)
            reference = np.array(curve["reference"], float)
            axes.plot(hours, reference, "--", color="0.35", label="reference")
            axes.plot(hours[failed], score[failed], "x", color="C1", ms=8, mew=2, label="failed")
        axes.set(title=curve["label"].replace(", ", "\n", 1), xlabel="lead time (h)")
    for axes in grid.flat[len(curves) :]:
        axes.remove()
    units = details["units"] not in ("", "1") and f" ({details['units']})"
    figure.supylabel(details["name"] + (units or ""), fontsize=9)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)


def skill_section(details: Mapping[str, Any]) -> list[Block]:
    if "period" not in details:
        return []
    text = (
        f"{details['start_count']} starts, {details['period']}, on {details['grid']}, against "
        f"{details['truth']}. All scores are in {details['file']}."
    )
    if "method" in details:
        amounts = "".join(f", {k} {v:g}" for k, v in details["absolute_margins"].items())
        text += (
            f" Margin {100 * details['margin']:g}%{amounts}; {details['method']} on paired starts, "
            f"at a false-discovery rate of {details['alpha']:g}."
        )
    blocks: list[Block] = [Paragraph(text)]
    if curves := details.get("curves"):
        size = (8.0, 0.5 + 2.4 * -(-len(curves) // 3))
        blocks.append(Plot(f"{details['name']} by lead time", partial(_draw, details), size))
    if cells := details.get("cells"):
        columns = [name for name in _COLUMNS if name in details]
        rows = [[cell or "all", *(details[c][n] for c in columns)] for n, cell in enumerate(cells)]
        which = "worst" if "excess" in details else "first"
        caption = f"The {which} {len(cells)} of {details['size']} values"
        caption = "All values" if len(cells) == details["size"] else caption
        blocks.append(Table(caption, ["Where", *map(_COLUMNS.__getitem__, columns)], rows))
    return blocks
