"""How a value reads in a table, in any format."""

from ..suites.record import Outcome, ScoreRecord

Cell = str | float | None


def cell_text(value: Cell) -> str:
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def score_title(score: ScoreRecord, *, experiment: bool = True) -> str:
    parts = (score.experiment * experiment, score.build, score.check, score.name)
    return " / ".join(filter(None, parts))


def gravest_first(outcome: Outcome) -> int:
    """A sorting key that puts what needs attention on top."""
    return ("fail", "error", "pass", "n/a").index(outcome)


def duration(seconds: float) -> str:
    if seconds < 999:
        return f"{seconds * 1000:.3g} ms" if 0 < seconds < 0.1 else f"{seconds:.3g} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def quantity(value: float, unit: str) -> str:
    if unit == "B":
        return f"{value / 1e6:,.0f} MB"
    return duration(value) if unit == "s" else f"{value:.4g} {unit}".strip()
