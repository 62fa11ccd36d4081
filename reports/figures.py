"""Drawing a `Plot`: no pyplot, no global state, and no text read as a formula."""

import warnings
from io import BytesIO
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogFormatterMathtext, LogFormatterSciNotation

from ..science.files import replacing
from .blocks import Plot

DPI = 144
# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")


class _PlainLog(LogFormatterSciNotation):
    """Labels the ticks that matplotlib would, as `1e-12` instead of as a formula."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}" if super().__call__(x, pos) else ""


def _label_logarithms_plainly(figure: Figure) -> None:
    for axes in (each for outer in figure.axes for each in (outer, *outer.child_axes)):
        for axis in (axes.xaxis, axes.yaxis):
            if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
                axis.set_major_formatter(_PlainLog())
            if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
                axis.set_minor_formatter(_PlainLog())


def picture(plot: Plot, file_format: str = "png") -> bytes:
    """Draw a plot. The figure's layout is constrained, so `draw` need not arrange it."""
    style = rc_context(
        {
            "text.parse_math": False,
            "text.usetex": False,
            "axes.formatter.use_mathtext": False,
            "axes.prop_cycle": cycler(color=COLOURS),
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.titlesize": 10,
            "font.size": 9,
            "legend.frameon": False,
        }
    )
    content = BytesIO()
    with style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        figure = Figure(figsize=plot.size, dpi=DPI, layout="constrained")
        plot.draw(figure)
        _label_logarithms_plainly(figure)
        figure.savefig(content, format=file_format, dpi=DPI)
    return content.getvalue()


def save_plot(plot: Plot, path: Path) -> None:
    """Write a plot atomically: as PDF or SVG if the name ends so, else as PNG."""
    suffix = path.suffix.lower()
    content = picture(plot, suffix[1:] if suffix in (".pdf", ".svg") else "png")
    with replacing(path) as scratch:
        scratch.write_bytes(content)
