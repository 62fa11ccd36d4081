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

    from ..science.timing.changes import Change
    from ..science.timing.runs import Run
    from ..science.timing.tracks import Track

MAX_LINES = 14
MAX_MARKS = 6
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


def _mark_steps(axes: "Axes", changes: Sequence["Change"]) -> list[tuple[Any, str]]:
    """Number the largest steps above the panel, and give their entries for the legend."""
    by_run: dict[Run, list[Change]] = {}
    for change in changes:
        by_run.setdefault(change.run, []).append(change)
    entries = []
    for number, run in enumerate(sorted(list(by_run)[:MAX_MARKS]), 1):
        time: Any = run.finish_time
        largest, *others = by_run[run]
        line = axes.axvline(time, color="0.5", linestyle=":", linewidth=1)
        axes.text(time, 1, str(number), transform=axes.get_xaxis_transform(), ha="center", size=8)
        leaf = _short(largest.track.timer.rpartition("/")[2], 18)
        more = f" and {len(others)} more" if others else ""
        label = f"{number}: {run.revision[:8]} {leaf} {largest.step.ratio - 1:+.0%}{more}"
        entries.append((line, label))
    return entries


def _draw_tracks(axes: "Axes", title: str, tracks: Sequence["Track"]) -> None:
    from ..science.timing.changes import find_changes

    changes = find_changes({track.timer: track for track in tracks})
    changes.sort(key=lambda change: -abs(change.size))
    stepped = {change.track.timer for change in changes[:MAX_MARKS]}
    shown = sorted(tracks, key=lambda track: (track.timer not in stepped, -abs(track.values[-1])))
    shown = sorted(shown[:MAX_LINES], key=lambda track: -abs(track.values[-1]))
    entries = []
    for number, track in enumerate(shown):
        style = ("-" if number < 7 else "--") + "o" * (len(track.runs) < 60)
        (line,) = axes.plot(_times(track), track.values, style, ms=3, linewidth=1)
        entries.append((line, _short(track.timer)))
    lowest = min(min(track.values) for track in shown)
    if 0 < 30 * lowest < max(max(track.values) for track in shown):
        axes.set_yscale("log")
        axes.minorticks_off()
    entries += _mark_steps(axes, changes)
    _date_axis(axes)
    axes.set_ylabel({"s": "seconds", "B": "bytes"}.get(shown[0].unit, shown[0].unit))
    axes.set_title(_short(title, 110), loc="left", y=1.04)
    cut = f"{len(shown)} of {len(tracks)} timers" if len(shown) < len(tracks) else None
    lines, names = zip(*entries, strict=True)
    place: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1.04), "alignment": "left"}
    axes.legend(lines, names, title=cut, fontsize=8, labelspacing=0.3, **place)


def _with_margins(figure: "Figure", rows: int, *, right: float, bottom: float) -> Any:
    """Give a column of panels. Margins in inches spare the layout engine's trial drawing."""
    figure.set_layout_engine(None)
    width, height = figure.get_size_inches()
    edges = {"left": 0.9 / width, "right": 1 - right / width}
    edges |= {"bottom": bottom / height, "top": 1 - 0.5 / height, "hspace": 0.3}
    return figure.subplots(rows, squeeze=False, gridspec_kw=edges)[:, 0]


def _draw_panels(panels: Mapping[str, Sequence["Track"]], figure: "Figure") -> None:
    grid = _with_margins(figure, len(panels), right=3.4, bottom=0.5)
    for axes, (title, tracks) in zip(grid, panels.items(), strict=True):
        _draw_tracks(axes, title, tracks)


def tracks_plot(panels: Mapping[str, Sequence["Track"]]) -> Plot:
    """Draw a panel for each title, with a line for each timer and a mark at each lasting step."""
    return Plot("Timers over time", partial(_draw_panels, panels), (11, 4.4 * len(panels)))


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
        (axes,) = _with_margins(figure, 1, right=0.3, bottom=1.1)
        colours = ["C1" if change > 0 else "C0" for change in changes]
        width = min(450 / len(changes), 30)  # in points; one collection draws faster than bars
        axes.vlines(range(len(changes)), 0, changes, colours, linewidth=width)
        axes.set_xlim(-1, len(changes))
        axes.axhline(0, color="0.3", linewidth=0.8)
        axes.set(title=title, ylabel="change of run time in seconds")
        _label_revisions(axes, list(seconds))

    return Plot(title, draw, (10, 5))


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
