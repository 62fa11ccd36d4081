"""A campaign's view as text for a terminal."""

import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import click

from ..suites.record import worst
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
    few = sum(score["outcome"] == "pass" for score in scores) <= _MOST_PASSES
    several = len({score["experiment"] for score in scores}) > 1
    lines, shown = [], set()
    for score in scores:
        if few or score["outcome"] != "pass":
            parts = (score["experiment"] * several, score["build"], score["check"], score["name"])
            lines.append(
                f"{_marked(score['outcome'])} {' / '.join(filter(None, parts))}: {score['summary']}"
            )
            if (tail := score.get("log_tail")) and (score["summary"], tail) not in shown:
                shown.add((score["summary"], tail))
                lines.append(textwrap.indent(tail, "    | ", lambda _: True))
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
