"""How a value reads in a table, in any format."""

from ..suites.record import ScoreRecord

Cell = str | float | None


def cell_text(value: Cell) -> str:
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def score_title(score: ScoreRecord) -> str:
    return " / ".join(filter(None, (score.experiment, score.build, score.check, score.name)))
