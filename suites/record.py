"""The score that every kind of check gives, as it is stored, and the verdict of many."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Outcome = Literal["pass", "fail", "error", "n/a"]
Verdict = Literal["passed", "failed", "broken"]

EXIT_CODES: Mapping[Verdict, int] = {"passed": 0, "failed": 1, "broken": 3}
GRAVITY: tuple[Outcome, ...] = ("n/a", "pass", "fail", "error")


@dataclass(frozen=True)
class ScoreRecord:
    """What one check said of one build. A campaign fills in `experiment`, `build` and `check`."""

    outcome: Outcome
    summary: str
    """One line: how much a pass compared, or where and by how much a failure missed."""
    name: str = ""
    """Tells apart several scores of one check, such as the tests of a suite."""
    value: float | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    """Plain JSON values, under 2 MB: all that the check's report section needs."""
    experiment: str = ""
    build: str = ""
    check: str = ""


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    """Fold outcomes into one: an error outweighs a failure, a failure a pass, a pass n/a."""
    return max(outcomes, key=GRAVITY.index, default="n/a")


def verdict(outcomes: Iterable[Outcome]) -> Verdict:
    """Give the verdict of a matrix. One in which nothing was judged has not passed."""
    outcome = worst(outcomes)
    return "passed" if outcome == "pass" else "failed" if outcome == "fail" else "broken"
