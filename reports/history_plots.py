"""Plots of timers over time."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from statistics import fmean
from typing import TYPE_CHECKING, Any

from .blocks import Plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from ..science.timing.tracks import Track

MAX_LINES = 14
MAX_LABELS = 40


def _short(name: str, length: int = 44) -> str:
    return name if len(name) <= length else f"…{name[1 - length :]}"


def _times(track: "Track") -> Any:
    return [run.finish_time for run in track.runs]


def _date_axis(axes: "Axes") -> None:
    from matplotlib import dates

    untyped: Any = dates
    locator = untyped.AutoDateLocator()
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(untyped.ConciseDateFormatter(locator))


def _mark_steps(axes: "Axes", tracks: Sequence["Track"]) -> None:
    from ..science.timing.changes import find_changes

    changes = find_changes({track.timer: track for track in tracks})
    for change in sorted(changes, key=lambda change: -abs(change.size))[:12]:
        time: Any = change.run.finish_time
        leaf = _short(change.track.timer.rpartition("/")[2], 20)
        axes.axvline(time, color="0.5", linestyle=":", linewidth=1)
        axes.annotate(
            f"{change.run.revision[:8]} {leaf} {change.step.ratio - 1:+.0%}",
            (time, 1),
            xycoords=("data", "axes fraction"),
            rotation=90,
            ha="right",
            va="top",
            fontsize=7.5,
            bbox={"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1},
        )


def _draw_tracks(axes: "Axes", title: str, tracks: Sequence["Track"]) -> None:
    shown = sorted(tracks, key=lambda track: -abs(track.values[-1]))[:MAX_LINES]
    lines = []
    for number, track in enumerate(shown):
        marker = "o" if len(track.runs) < 60 else ""
        style = "-" if number < 7 else "--"
        lines += axes.plot(_times(track), track.values, style, marker=marker, ms=3, linewidth=1)
    lowest = min(min(track.values) for track in shown)
    if 0 < 30 * lowest < max(max(track.values) for track in shown):
        axes.set_yscale("log")
    _mark_steps(axes, tracks)
    _date_axis(axes)
    axes.set_ylabel({"s": "seconds", "B": "bytes"}.get(shown[0].unit, shown[0].unit))
    axes.set_title(title, loc="left", wrap=True)
    cut = f"the largest {len(shown)} of {len(tracks)}" if len(shown) < len(tracks) else None
    names = [_short(track.timer) for track in shown]
    axes.legend(lines, names, title=cut, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)


def _draw_panels(panels: Mapping[str, Sequence["Track"]], figure: "Figure") -> None:
    grid = figure.subplots(len(panels), squeeze=False)
    for axes, (title, tracks) in zip(grid[:, 0], panels.items(), strict=True):
        _draw_tracks(axes, title, tracks)


def tracks_plot(panels: Mapping[str, Sequence["Track"]]) -> Plot:
    """Draw a panel for each title, with a line for each timer and a mark at each lasting step."""
    return Plot("Timers over time", partial(_draw_panels, panels), (11, 0.8 + 3.4 * len(panels)))


def _label_revisions(axes: "Axes", revisions: Sequence[str]) -> None:
    ticks = range(len(revisions) - 1, -1, -(len(revisions) // MAX_LABELS + 1))
    axes.set_xticks(ticks, [revisions[i][:8] or "none" for i in ticks], rotation=90, fontsize=8)
    axes.set_xlabel("revision")


def revision_plot(title: str, track: "Track") -> Plot:
    """Draw by how much each revision's mean differs from that of the revision before."""
    seconds: dict[str, list[float]] = {}
    for run, group in zip(track.runs, track.groups, strict=True):
        seconds.setdefault(run.revision, []).extend(group)
    changes = [0.0, *(new - old for old, new in pairwise(map(fmean, seconds.values())))]

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        axes.bar(range(len(changes)), changes, color=["C1" if c > 0 else "C0" for c in changes])
        axes.axhline(0, color="0.3", linewidth=0.8)
        axes.set(title=title, ylabel="change of run time in seconds")
        _label_revisions(axes, list(seconds))

    return Plot(title, draw, (10, 6))


def limit_plot(chart: Mapping[str, Any]) -> Plot:
    """Draw a judged run after its `past` values, with their `steps` and the `limit`."""

    def draw(figure: "Figure") -> None:
        axes, past = figure.subplots(), chart["past"]
        axes.plot(past, "o-", ms=3, linewidth=1, label="history")
        colour = "C1" if chart["value"] > chart["limit"] else "C2"
        axes.plot([len(past)], [chart["value"]], "D", color=colour, label="this campaign")
        axes.axhline(chart["limit"], color="C1", linestyle="--", linewidth=1, label="limit")
        for number, index in enumerate(chart["steps"]):
            axes.axvline(index - 0.5, color="0.5", linestyle=":", label="" if number else "step")
        axes.set(title=_short(chart["timer"], 80), ylabel="seconds")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
        _label_revisions(axes, [*chart["revisions"], "now"])

    return Plot(f"{chart['timer']} after its history", draw, (8, 3.4))
