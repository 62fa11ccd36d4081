"""A check as a picture: the worst variables in detail, then every variable at every step."""

import math
import textwrap
from collections import Counter
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ..science.ensemble.check import Comparison
from .blocks import Plot
from .figures import COLOURS

MAX_VARIABLES = 400
_PANELS, _PANELS_ACROSS = 8, 4
_MAP_ROWS, _MAPS_ACROSS = 30, 4
_EDGES = (0, 0.01, 0.1, 1, 10, 1e3, 1e6)
_FAILED = "#b2182b"


def _labels(result: Comparison) -> list[str]:
    """Name variables, with the file ID only where it tells two apart."""
    uses = Counter(name for _, name in result.variables)
    labels = [name if uses[name] == 1 else f"{name} ({file})" for file, name in result.variables]
    return [text if len(text) <= 36 else f"{text[:18]}…{text[-17:]}" for text in labels]


def _draw_variable(axes: Axes, result: Comparison, n: int, label: str) -> None:
    lines = np.stack([result.deviations[n], result.tolerances[n]])
    lines = np.where((lines > 0) & np.isfinite(lines), lines, np.nan)
    for k, colour in zip(range(len(result.statistics)), COLOURS, strict=False):
        axes.plot(lines[0, :, k], color=colour, marker="o", markersize=3)
        axes.plot(lines[1, :, k], color=colour, linestyle="--", marker="_", linewidth=1)
    for step in np.flatnonzero(result.outside[n].any(axis=1)):
        axes.axvspan(step - 0.5, step + 0.5, color=_FAILED, alpha=0.08, linewidth=0)
    if np.isnan(lines).all():
        axes.set_yticks([])
    else:
        axes.set_yscale("log")
        axes.minorticks_off()
    ratio = np.fmax.reduce(result.ratios[n], axis=None)
    verdict = f"{ratio:.2g} × allowed" if np.isfinite(ratio) else "not comparable"  # noqa: RUF001
    axes.set_title(f"{label}\n{verdict}", color=_FAILED if result.outside[n].any() else "black")
    axes.set(xlabel="step", xlim=(-0.5, lines.shape[1] - 0.5))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))


def _draw_panels(figure: SubFigure, result: Comparison, shown: Sequence[int]) -> None:
    labels = _labels(result)
    down = math.ceil(len(shown) / _PANELS_ACROSS)
    for place, n in enumerate(shown, 1):
        _draw_variable(figure.add_subplot(down, _PANELS_ACROSS, place), result, n, labels[n])
    keys = {
        f"deviation of {name}": Line2D([], [], color=colour, marker="o", markersize=3)
        for name, colour in zip(result.statistics, COLOURS, strict=False)
    } | {"factor times tolerance": Line2D([], [], color="grey", linestyle="--")}
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=len(keys))


def _draw_maps(figure: SubFigure, result: Comparison, shown: Sequence[int], across: int) -> None:
    labels, rows = _labels(result), math.ceil(len(shown) / across)
    shades = colormaps["RdBu_r"]([0.1, 0.25, 0.38, 0.68, 0.8, 0.93])
    colours = ListedColormap(shades).with_extremes(over="black", bad="lightgrey")
    ratios = np.fmax.reduce(result.ratios, axis=2)
    ratios = np.where(np.isinf(ratios), 2 * _EDGES[-1], ratios.clip(max=_EDGES[-1] / 2))
    for column, axes in enumerate(figure.subplots(1, across, squeeze=False)[0]):
        part = list(shown[column * rows : (column + 1) * rows])
        image = axes.imshow(
            ratios[part],
            cmap=colours,
            norm=BoundaryNorm(_EDGES, len(shades)),
            aspect="auto",
            interpolation="nearest",
        )
        axes.set_yticks(range(len(part)), [labels[n] for n in part], fontsize=8)
        for n, text in zip(part, axes.get_yticklabels(), strict=True):
            text.set_color(_FAILED if result.outside[n].any() else "black")
        axes.set(xlabel="step", ylim=(rows - 0.5, -0.5))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    figure.colorbar(
        image,
        ax=figure.axes,
        location="top",
        shrink=0.5,
        aspect=45,
        pad=0.01,
        ticks=_EDGES[:-1],
        format="{x:g}",
        label="deviation over what is allowed: red fails; black is missing on one side or has "
        "no tolerance; grey is empty in both runs",
    )


def comparison_plot(result: Comparison, title: str) -> Plot:
    shown = result.ranking[:MAX_VARIABLES]
    across = min(math.ceil(len(shown) / _MAP_ROWS), _MAPS_ACROSS)
    heading = [f"{'PASSED' if result.passed else 'FAILED'}: {title}", result.summary]
    if len(shown) < len(result.variables):
        heading.append(f"Shown are the worst {len(shown)} of {len(result.variables)} variables.")
    lines = [line for text in heading for line in textwrap.wrap(text, 160, max_lines=3)]
    heights = (
        0.4 + 2.1 * math.ceil(len(shown[:_PANELS]) / _PANELS_ACROSS),
        1.4 + 0.16 * math.ceil(len(shown) / across),
    )

    def draw(figure: Figure) -> None:
        figure.suptitle("\n".join(lines), fontsize=10)
        top, bottom = figure.subfigures(2, 1, height_ratios=heights, squeeze=False)[:, 0]
        _draw_panels(top, result, shown[:_PANELS])
        _draw_maps(bottom, result, shown, across)

    return Plot(title, draw, (14, sum(heights) + 0.2 * len(lines)))
