"""When each attempt ran, in at most `MAX_LANES` lanes however many attempts there are."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .cells import duration

MAX_LANES = 60
MAX_TRACKS = 8
WIDTH = 1000
KINDS = ("queued", "run", "analysis", "cancelled", "failed")
"""In the order in which they are painted: a failure is never hidden."""

_NARROWEST, _NARROWEST_FAILURE = 3, 8
SERIAL = re.compile(r"(?:(?<=/member-)|(?<=/part-)|(?<=/chunk-))\d+")
"""The number in the name of a step that has many alike."""


class Span(NamedTuple):
    experiment: str
    step: str
    """Without the experiment."""
    build: str
    kind: str
    start: float
    seconds: float
    note: str = ""


class Bar(NamedTuple):
    kind: str
    left: int
    right: int
    note: str


@dataclass(frozen=True)
class Lane:
    label: str
    attempts: int
    tracks: Sequence[Sequence[Bar]]
    """Attempts that ran at the same time lie on different tracks, as far as there are any."""


@dataclass(frozen=True)
class Timeline:
    lanes: Sequence[Lane]
    ticks: Sequence[tuple[float, str]]
    """Per cent of the width, and the time since the start."""
    kinds: Sequence[str]


def _labels(spans: Sequence[Span]) -> list[str]:
    """Name each span's lane, as finely as leaves the chart readable."""
    one = len({span.experiment for span in spans}) == 1
    ways: list[tuple[int, Callable[[Span], str]]] = [
        (24, lambda s: s.step if one else f"{s.experiment}/{s.step}"),
        (MAX_LANES, lambda s: SERIAL.sub("*", s.step if one else f"{s.experiment}/{s.step}")),
        (MAX_LANES, lambda s: s.build or "analysis" if one else s.experiment),
        (MAX_LANES, lambda s: s.build or "analysis"),
    ]
    for most, way in ways:
        if len(set(labels := list(map(way, spans)))) <= most:
            return labels
    return ["all"] * len(spans)


def _merged(bars: Iterable[Bar]) -> list[Bar]:
    """Join overlapping bars of one kind, so that the width bounds their number."""
    kept: list[Bar] = []
    for bar in sorted(bars, key=lambda bar: (KINDS.index(bar.kind), bar.left)):
        if kept and kept[-1].kind == bar.kind and bar.left < kept[-1].right:
            kept[-1] = Bar(bar.kind, kept[-1].left, max(bar.right, kept[-1].right), "")
        else:
            kept.append(bar)
    return kept


def _tracks(bars: Iterable[Bar], most: int) -> list[list[Bar]]:
    """Spread bars, given from left to right, over tracks. Queueing gets a track of its own."""
    queue: list[Bar] = []
    tracks: list[list[Bar]] = []
    for bar in bars:
        free = (track for track in tracks if track[-1].right <= bar.left)
        if bar.kind == "queued":
            queue.append(bar)
        elif (track := next(free, None)) or len(tracks) == most:
            (track or min(tracks, key=lambda track: track[-1].right)).append(bar)
        else:
            tracks.append([bar])
    return [_merged(track) for track in (queue, *tracks) if track]


def _ticks(total: float) -> list[tuple[float, str]]:
    units = ((86400, "d"), (3600, "h"), (60, "min"))
    unit, name = next((pair for pair in units if pair[0] < total / 3), (1, "s"))
    power = 10.0 ** math.floor(math.log10(total / unit / 8))
    step = next(power * n for n in (1, 2, 5, 10) if total / unit / (power * n) <= 8.001)
    count = math.ceil(0.97 * total / unit / step)
    return [(100 * i * step * unit / total, f"{i * step:g} {name}") for i in range(count)]


def timeline(spans: Sequence[Span]) -> Timeline:
    spans = sorted(spans, key=lambda span: span.start)
    begin = spans[0].start
    total = max(max(span.start + span.seconds for span in spans) - begin, 0.001)
    labels = _labels(spans)
    counts = Counter(label for label, s in zip(labels, spans, strict=True) if s.kind != "queued")
    bars: dict[str, dict[tuple[str, int, int], Span]] = {}
    for label, span in zip(labels, spans, strict=True):
        least = _NARROWEST_FAILURE if span.kind == "failed" else _NARROWEST
        left = min(int((span.start - begin) / total * WIDTH), WIDTH - least)
        right = max(int((span.start + span.seconds - begin) / total * WIDTH), left + least)
        bars.setdefault(label, {})[span.kind, left, right] = span

    def bar(place: tuple[str, int, int], span: Span) -> Bar:
        return Bar(*place, f"{span.step}: {span.note or span.kind}, {duration(span.seconds)}"[:200])

    most = MAX_TRACKS if len(spans) <= 400 else 1
    lanes = [
        Lane(label, counts[label], _tracks((bar(*pair) for pair in own.items()), most))
        for label, own in bars.items()
    ]
    kinds = sorted({span.kind for span in spans}, key=KINDS.index)
    return Timeline(lanes, _ticks(total), kinds)
