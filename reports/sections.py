"""Each score's section, filled by its check, within limits that keep a report small and quick."""

import base64
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..suites.record import ScoreRecord
from .blocks import Block, Listing, Paragraph, Plot, Table
from .cells import cell_text, gravest_first

MAX_SCORES = 2_000
MAX_ROWS = 200
MAX_TEXT = 20_000
MAX_BYTES = 12_000_000
"""Of all sections together. Those that no longer fit keep only their summary."""

# What fits half of the page. A plot is drawn that narrow, as scaling would shrink its text.
_HALF_LETTERS, _HALF_INCHES, _USUAL_INCHES = 68, 5.7, 8.0
_FIGURE = re.compile(r"[-+]?([\d.,]+(e[-+]?\d+)? ?%?|inf|nan)?")

Part = dict[str, Any]
Explain = Callable[[ScoreRecord], Sequence[Block]]


@dataclass(frozen=True)
class Section:
    index: int
    score: ScoreRecord
    parts: list[Part] = field(default_factory=list)
    undrawn: int = 0
    """How many of its plots were left out."""


def _note(text: str) -> Part:
    return {"kind": "note", "text": text}


def fault_text(what: str, error: Exception) -> str:
    return f"{what} could not be shown: {type(error).__name__}: {error}"[:500]


def _part(block: Block) -> Part:
    if isinstance(block, Paragraph):
        return {"kind": "paragraph", "text": block.text[:MAX_TEXT]}
    if isinstance(block, Listing):
        return {"kind": "listing", "text": block.text[-MAX_TEXT:]}
    if isinstance(block, Table):
        shown = block.rows[:MAX_ROWS]
        rows = [[cell_text(cell)[:1000] for cell in row] for row in shown]
        words = [max(heading.split() or [""], key=len) for heading in block.header]
        columns = list(zip(words, *rows, strict=False))
        letters = sum(max(map(len, column)) + 3 for column in columns)
        return {
            "kind": "table",
            "caption": block.caption,
            "header": list(block.header),
            "rows": rows,
            "half": letters <= _HALF_LETTERS,
            "numeric": {n for n, own in enumerate(columns) if all(map(_FIGURE.fullmatch, own[1:]))},
            "more": len(block.rows) - len(shown),
        }
    from .figures import picture

    width, height = block.size
    half = width <= _USUAL_INCHES
    size = (min(width, _HALF_INCHES) if half else width, height)
    png = base64.b64encode(picture(replace(block, size=size))).decode()
    return {"kind": "plot", "caption": block.caption, "png": png, "inches": size, "half": half}


def _section(index: int, score: ScoreRecord, explain: Explain, plots: int) -> Section:
    try:
        blocks = list(explain(score))
    except Exception as error:  # a check's fault must not cost the verdict its report
        return Section(index, score, [_note(fault_text("The details", error))])
    parts, undrawn = [], 0
    for block in blocks:
        plots -= isinstance(block, Plot)
        if isinstance(block, Plot) and plots < 0:
            undrawn += 1
            continue
        try:
            parts.append(_part(block))
        except Exception as error:
            parts.append(_note(fault_text(getattr(block, "caption", "A part"), error)))
    return Section(index, score, parts, undrawn)


def sections(
    scores: Sequence[ScoreRecord], explain: Explain, plots: Callable[[ScoreRecord], int]
) -> Iterator[Section]:
    """Explain the scores, failures first. `plots` caps the total drawn up to and with a score."""
    order = sorted(range(len(scores)), key=lambda index: gravest_first(scores[index].outcome))
    room, drawn = MAX_BYTES, 0
    for index in order[:MAX_SCORES]:
        score = scores[index]
        if room < 0:
            yield Section(
                index, score, [_note("The details are left out to keep this file small.")]
            )
            continue
        section = _section(index, score, explain, plots(score) - drawn)
        drawn += sum(part["kind"] == "plot" for part in section.parts)
        room -= len(str(section.parts)) + 12 * sum(
            len(row) for part in section.parts for row in part.get("rows", ())
        )
        yield section
