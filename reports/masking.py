"""Pictures and tables of a masked-token evaluation."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from ..science.masking.scores import METRICS, Row
from .blocks import Plot, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LABELS = ("field", "level", "lead_hours")


def score_table(caption: str, rows: Sequence[Row]) -> Table:
    """Lay out the labels and metrics that any row has."""
    header = [name for name in (*_LABELS, *METRICS) if any(name in row for row in rows)]
    body = [[*map(row.get, header), f"{int(row['count']):,}"] for row in rows]
    return Table(caption, [*header, "points"], body)


def maps_plot(view: Mapping[str, Any]) -> Plot:
    """Draw source, target, prediction and error, given the attributes of a `View`."""
    caption = f"{view['field']}, level {view['level']}"
    aspect = min(max(len(view["lat"]) / len(view["lon"]), 0.35), 1.0)
    return Plot(caption, partial(_draw_maps, view, caption), (10.0, 1.3 + 8.0 * aspect))


def _draw_maps(view: Mapping[str, Any], title: str, figure: "Figure") -> None:
    import numpy as np

    source, target, pred = (np.array(view[name], float) for name in ("source", "target", "pred"))
    lat, lon = np.array(view["lat"]), np.unwrap(view["lon"], period=360)
    lon -= 360 * (lon[-1] >= 360)
    known, error = np.stack([source, target]), pred - target
    low, high = (0, 1) if np.isnan(known).all() else (np.nanmin(known), np.nanmax(known))
    reach = np.abs(error[np.isfinite(error)]).max(initial=0) or 1
    panels = [
        (f"Source, {view['source_time']}", source, "viridis", low, high),
        (f"Target, {view['time']}", target, "viridis", low, high),
        ("Prediction", pred, "viridis", low, high),
        ("Error: prediction less target", error, "RdBu_r", -reach, reach),
    ]
    grid = figure.subplots(2, 2, sharex=True, sharey=True)
    for axes, (name, values, colours, least, most) in zip(grid.flat, panels, strict=True):
        image = axes.pcolorfast(
            _edges(lon), _edges(lat), values, cmap=colours, vmin=least, vmax=most
        )
        axes.set(title=name, facecolor="0.8", xlabel="degrees east", ylabel="degrees north")
        axes.set_ylim(sorted(axes.get_ylim()))
        axes.label_outer()
        figure.colorbar(image, ax=axes, label=view["units"])
    figure.suptitle(f"{title} (grey: no value)")


def _edges(centres: Any) -> tuple[float, float]:
    half = (centres[-1] - centres[0]) / (2 * len(centres) - 2) if len(centres) > 1 else 0.5
    return centres[0] - half, centres[-1] + half


def lead_plot(rows: Sequence[Row], units: str) -> Plot:
    """Draw the RMSE of each level against lead time."""

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        for level in dict.fromkeys(row["level"] for row in rows):
            points = [(row["lead_hours"], row["rmse"]) for row in rows if row["level"] == level]
            axes.plot(*zip(*points, strict=True), marker="o", label=f"level {level}")
        axes.set(xlabel="lead time in hours", ylabel=f"RMSE {units}".strip(), ylim=(0, None))
        axes.legend()

    return Plot("RMSE against lead time", draw, (8.0, 3.0))
