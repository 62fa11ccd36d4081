"""A check as a picture: the worst variables in detail, then every variable at every step.

Places are given in inches from the top left. Automatic layout would double the time it takes.
"""

import math
import textwrap
from collections import Counter
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ..science.ensemble.check import Comparison
from .blocks import Plot
from .figures import COLOURS

MAX_VARIABLES = 400
_PANELS, _PANELS_ACROSS = 8, 4
_MAP_ROWS, _MAPS_ACROSS = 30, 4
_WIDTH, _PANEL_HEIGHT, _ROW_HEIGHT, _KEYS_HEIGHT = 14, 2.1, 0.16, 1.2
_EDGES = (0, 0.01, 0.1, 1, 10, 1e3, 1e6)
_FAILED = "#b2182b"


def _labels(result: Comparison) -> list[str]:
    """Name variables, with the file ID only where it tells two apart."""
    uses = Counter(name for _, name in result.variables)
    labels = [name if uses[name] == 1 else f"{name} ({file})" for file, name in result.variables]
    return [text if len(text) <= 28 else f"{text[:14]}…{text[-13:]}" for text in labels]


def _axes(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    across, down = figure.get_size_inches()
    return figure.add_axes(
        (left / across, 1 - (top + height) / down, width / across, height / down)
    )


def _steps_below(axes: Axes, steps: int) -> None:
    axes.set(xlabel="step", xlim=(-0.5, steps - 0.5))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))


def _draw_variable(axes: Axes, result: Comparison, n: int, label: str) -> None:
    lines = np.stack([result.deviations[n], result.tolerances[n]])
    lines = np.where((lines > 0) & np.isfinite(lines), lines, np.nan)
    for k, colour in zip(range(len(result.statistics)), COLOURS, strict=False):
        axes.plot(lines[0, :, k], color=colour, marker="o", markersize=3)
        axes.plot(lines[1, :, k], color=colour, linestyle="--", marker="_", linewidth=1)
    spans = [(step - 0.5, 1) for step in np.flatnonzero(result.outside[n].any(axis=1))]
    axes.broken_barh(
        spans, (0, 1), transform=axes.get_xaxis_transform(), color=_FAILED, alpha=0.08, linewidth=0
    )
    if np.isnan(lines).all():
        axes.set_yticks([])
    else:
        axes.set_yscale("log")
        axes.minorticks_off()
    ratio = np.fmax.reduce(result.ratios[n], axis=None)
    verdict = f"{ratio:.3g} × allowed" if np.isfinite(ratio) else "not comparable"  # noqa: RUF001
    axes.set_title(f"{label}\n{verdict}", y=1, color=_FAILED if result.outside[n].any() else "k")
    _steps_below(axes, lines.shape[1])


def _draw_panels(figure: Figure, result: Comparison, shown: Sequence[int], top: float) -> None:
    labels, width = _labels(result), _WIDTH / _PANELS_ACROSS
    for place, n in enumerate(shown):
        row, column = divmod(place, _PANELS_ACROSS)
        corner = column * width + 0.65, top + row * _PANEL_HEIGHT + 0.45
        axes = _axes(figure, *corner, width - 0.8, _PANEL_HEIGHT - 0.9)
        _draw_variable(axes, result, n, labels[n])


def _draw_legend(figure: Figure, result: Comparison, top: float) -> None:
    keys = {
        f"deviation of {name}": Line2D([], [], color=colour, marker="o", markersize=3)
        for name, colour in zip(result.statistics, COLOURS, strict=False)
    } | {"factor times tolerance": Line2D([], [], color="grey", linestyle="--")}
    anchor = 0.5, 1 - top / figure.get_figheight()
    figure.legend(keys.values(), keys, loc="upper center", bbox_to_anchor=anchor, ncols=len(keys))


def _draw_maps(
    figure: Figure, result: Comparison, shown: Sequence[int], across: int, top: float
) -> None:
    labels, rows = _labels(result), math.ceil(len(shown) / across)
    shades = colormaps["RdBu_r"]([0.1, 0.25, 0.38, 0.68, 0.8, 0.93])
    colours = ListedColormap(shades).with_extremes(over="black", bad="lightgrey")
    ratios = np.fmax.reduce(result.ratios, axis=2)
    ratios = np.where(np.isinf(ratios), 2 * _EDGES[-1], ratios.clip(max=_EDGES[-1] / 2))
    margin, width = 0.3 + 0.07 * max(len(labels[n]) for n in shown), _WIDTH / across
    for column in range(across):
        part = list(shown[column * rows : (column + 1) * rows])
        size = width - margin - 0.1, rows * _ROW_HEIGHT
        axes = _axes(figure, column * width + margin, top + _KEYS_HEIGHT, *size)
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
        axes.set_ylim(rows - 0.5, -0.5)
        _steps_below(axes, ratios.shape[1])
    figure.colorbar(
        image,
        cax=_axes(figure, _WIDTH / 4, top + _KEYS_HEIGHT - 0.3, _WIDTH / 2, 0.15),
        location="top",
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
    top = 0.15 + 0.18 * len(lines)
    middle = top + _PANEL_HEIGHT * math.ceil(len(shown[:_PANELS]) / _PANELS_ACROSS)
    height = middle + _KEYS_HEIGHT + _ROW_HEIGHT * math.ceil(len(shown) / across) + 0.55

    def draw(figure: Figure) -> None:
        figure.set_layout_engine(None)
        figure.suptitle("\n".join(lines), y=1 - 0.1 / height, fontsize=10)
        _draw_panels(figure, result, shown[:_PANELS], top)
        _draw_legend(figure, result, middle)
        _draw_maps(figure, result, shown, across, middle)

    return Plot(title, draw, (_WIDTH, height))
