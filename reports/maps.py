"""A reference, the current result and their difference, side by side."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .blocks import Plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PANELS = {"reference": "Reference", "current": "Current", "difference": "Current - reference"}


def _draw(figure: "Figure", thumbnail: Mapping[str, Any], title: str) -> None:
    import numpy as np
    from matplotlib import colormaps
    from matplotlib.colors import Normalize

    axes = thumbnail["axes"]
    grids = [np.array(thumbnail[k], float).reshape([a["size"] for a in axes]) for k in _PANELS]
    panels = figure.subplots(1, 3, sharex=True, sharey=len(axes) == 2)
    figure.suptitle(title)
    for panel, heading in zip(panels, _PANELS.values(), strict=True):
        panel.set(title=heading, xlabel=axes[-1]["name"])
    ends = [(axis["first"] or 0, axis["last"] or 0) for axis in axes]
    if len(axes) == 1:
        panels[1].sharey(panels[0])
        for panel, grid in zip(panels, grids, strict=True):
            panel.plot(np.linspace(*ends[0], len(grid)), grid, ".-", markersize=2, linewidth=0.7)
        return
    edges = []
    for (first, last), axis in zip(ends, axes, strict=True):
        half = (last - first) / max(axis["size"] - 1, 1) / 2 or 0.5
        edges.append((first - half, last + half))
    both = np.ma.masked_invalid(grids[:2]).compressed()
    shared = Normalize(*((both.min(), both.max()) if both.size else (0, 1)))
    reach = np.abs(np.nan_to_num(grids[2])).max() or 1
    styles = [("viridis", shared), ("viridis", shared), ("RdBu_r", Normalize(-reach, reach))]
    images = [
        panel.imshow(
            grid,
            cmap=colormaps[colours].with_extremes(bad="0.8"),
            norm=norm,
            origin="lower",
            extent=(*edges[1], *edges[0]),
            aspect="auto",
            interpolation="nearest",
        )
        for panel, grid, (colours, norm) in zip(panels, grids, styles, strict=True)
    ]
    panels[0].set_ylabel(axes[0]["name"])
    if axes[0]["name"].lower() in ("row", "line"):  # rasters count from the top
        panels[0].invert_yaxis()
    figure.colorbar(images[0], ax=panels[:2], location="bottom", aspect=50)
    figure.colorbar(images[2], ax=panels[2], location="bottom", aspect=24)


def side_by_side(thumbnail: Mapping[str, Any]) -> Plot:
    """Draw a comparison's thumbnail. Both sides share their colour limits; grey is no value."""
    title = ", ".join([thumbnail["name"], *(f"{k}={v}" for k, v in thumbnail["at"].items())])
    caption = "The reference, the current result and their difference"
    return Plot(caption, lambda figure: _draw(figure, thumbnail, title), size=(10.0, 4.0))
