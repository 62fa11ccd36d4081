"""GitHub-flavoured Markdown in which users' text stays text."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..suites.record import ScoreRecord, verdict
from .cells import Cell, cell_text, gravest_first, score_title

MAX_SCORES = 500
# GitHub drops the whole summary of a step that writes more than 1 MiB.
MAX_SUMMARY_BYTES = 1_000_000

_MARKS = {"fail": "❌ fail", "error": "⚠️ error", "pass": "✅ pass", "n/a": "n/a"}
# Punctuation with a meaning inside a line, an underscore outside a word, and bare links.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def escape(value: Cell) -> str:
    """Make a value safe inside a line: in a heading, a table's cell or after other words."""
    text = "".join(letter if letter.isprintable() else " " for letter in cell_text(value))
    return _MARKUP.sub(r"\\\g<0>", text)


def table(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> str:
    """Give a table, with every cell escaped."""
    lines = [f"| {' | '.join(map(escape, row))} |\n" for row in (header, *rows)]
    lines.insert(1, "|" + " --- |" * len(header) + "\n")
    return "".join(lines)


def scores_markdown(title: str, scores: Sequence[ScoreRecord], state: str = "") -> str:
    """Give a heading with the verdict, or with `state`, and the scores with failures first."""
    ordered = sorted(scores, key=lambda score: gravest_first(score.outcome))
    rows = [(_MARKS[s.outcome], score_title(s), s.summary[:500]) for s in ordered[:MAX_SCORES]]
    text = f"## {escape(title)}: {state or verdict(score.outcome for score in scores)}\n\n"
    text += table(("Outcome", "Score", "Summary"), rows) if rows else "Nothing was judged.\n"
    if len(scores) > MAX_SCORES:
        text += f"\n{len(scores) - MAX_SCORES:,} more scores are not shown.\n"
    return text


def append_step_summary(text: str) -> None:
    """Add Markdown to the summary of the GitHub Actions step, if this is one."""
    if name := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(name).open("ab") as file:
            content, room = f"\n{text}\n".encode(), max(0, MAX_SUMMARY_BYTES - file.tell())
            if len(content) > room:
                content = content[:room].rpartition(b"\n")[0] + b"\n\nCut at GitHub's limit.\n"
            file.write(content)
