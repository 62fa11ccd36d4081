"""A campaign's view as text for a terminal."""

import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import click

from ..suites.record import GRAVITY, Outcome, worst
from .progress import count_text

_COLOURS = {
    "pass": "green",
    "passed": "green",
    "fail": "red",
    "failed": "red",
    "error": "yellow",
    "broken": "yellow",
}
_MOST_PASSES = 12
_MOST_PLACES = 3


def _marked(word: str) -> str:
    return click.style(word.upper(), fg=_COLOURS.get(word), bold=word in _COLOURS)


def columns(rows: Sequence[Sequence[str]]) -> str:
    widths = [
        max(len(click.unstyle(cell)) for cell in column) for column in zip(*rows, strict=True)
    ]
    return "\n".join(
        "  ".join(
            cell + " " * (width - len(click.unstyle(cell)))
            for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in rows
    )


def _matrix(scores: Sequence[Mapping[str, Any]]) -> str:
    cells: dict[tuple[str, str], dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for score in scores:
        cells[score["experiment"], score["build"]][score["check"]].append(score["outcome"])
    checks = list(dict.fromkeys(score["check"] for score in scores))
    rows = [
        [*place, *(_marked(worst(row[c])) if c in row else "-" for c in checks)]
        for place, row in cells.items()
    ]
    return columns([["experiment", "build", *checks], *rows])


def _explanations(scores: Sequence[Mapping[str, Any]]) -> list[str]:
    """Give a line for each distinct thing that was said; the gravest last, nearest the prompt."""
    few = sum(score["outcome"] == "pass" for score in scores) <= _MOST_PASSES
    several = len({score["experiment"] for score in scores}) > 1
    places: dict[tuple[Outcome, str, str], list[str]] = defaultdict(list)
    for score in scores:
        if few or score["outcome"] != "pass":
            parts = (score["experiment"] * several, score["build"], score["check"], score["name"])
            said = score["outcome"], score["summary"], score.get("log_tail", "")
            places[said].append(" / ".join(filter(None, parts)))
    lines = []
    for outcome, summary, tail in sorted(places, key=lambda said: GRAVITY.index(said[0])):
        where = places[outcome, summary, tail]
        more = f" and {len(where) - _MOST_PLACES} more" * (len(where) > _MOST_PLACES)
        lines.append(f"{_marked(outcome)} {', '.join(where[:_MOST_PLACES])}{more}: {summary}")
        lines += [textwrap.indent(tail, "    | ", lambda _: True)] * bool(tail)
    return lines


def campaign_text(view: Mapping[str, Any]) -> str:
    parts = (
        [_matrix(view["scores"]), "\n".join(_explanations(view["scores"]))]
        if view["scores"]
        else []
    )
    tasks = f" ({count_text(view['tasks'])})" if view["tasks"] else ""
    lines = [f"Campaign {view['id']}: {_marked(view['state'])}{tasks}", view["notice"]]
    if view["state"] in ("broken", "cancelled") and view["tasks"].keys() & {"FIZZLED", "DEFUSED"}:
        lines.append(
            f"To go on once the cause is mended: probworks rerun {view['id']} --failed --wait"
        )
    return "\n\n".join(filter(None, [*parts, "\n".join(filter(None, lines))]))
