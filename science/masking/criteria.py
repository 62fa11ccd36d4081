"""Holding scores against stated limits, and against the scores of a reference."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from ..errors import ProbworksError
from ..settings import unknown_name
from .scores import Row, Scores

Limits = float | Mapping[str, float] | None


@dataclass(frozen=True)
class Finding:
    """What the scores of one field say."""

    field: str
    outcome: Literal["pass", "fail", "error", "n/a"]
    summary: str


def limits_by_field(limits: Limits, fields: Iterable[str]) -> dict[str, float]:
    """Spell out `max_rmse`, which is one number for all fields or a number for some."""
    names = list(fields)
    if not isinstance(limits, Mapping):
        return {} if limits is None else dict.fromkeys(names, limits)
    for name in sorted(set(limits).difference(names))[:1]:
        raise ProbworksError(f"max_rmse: {unknown_name('predicted field', name, names)}")
    return dict(limits)


def judge(
    scores: Scores, limits: Limits = None, reference: Scores | None = None, margin: float = 0.0
) -> list[Finding]:
    """Hold the RMSE of every level to its limit, and to (1 + margin) times the reference's."""
    fields: dict[str, list[Row]] = {}
    for row in scores.by("field", "level"):
        fields.setdefault(row["field"], []).append(row)
    stated = limits_by_field(limits, fields)
    others = (
        {(r["field"], r["level"]): r for r in reference.by("field", "level")} if reference else None
    )
    return [
        _judge_field(field, rows, scores.uncovered, stated.get(field), others, margin)
        for field, rows in fields.items()
    ]


def _judge_field(
    field: str,
    rows: list[Row],
    uncovered: int,
    limit: float | None,
    others: Mapping[tuple[str, int], Row] | None,
    margin: float,
) -> Finding:
    bounds = []
    for row in rows:
        where = f"level {row['level']}"
        if not row["count"]:
            return Finding(field, "error", f"{where}: no hidden point has a target")
        if not math.isfinite(row["rmse"] + row.get("crps", 0)):
            return Finding(field, "fail", f"{where}: the prediction holds NaN or infinite values")
        if limit is not None:
            bounds.append((where, row["rmse"], limit, "the limit"))
        if others is not None:
            other = others.get((field, row["level"]))
            if not other or other["count"] != row["count"] or not math.isfinite(other["rmse"]):
                cause = "the reference has no finite score on the same points"
                return Finding(field, "error", f"{where}: {cause}")
            allowed = (1 + margin) * other["rmse"]
            beside = f"{abs(margin) * 100:g}% {'below' if margin < 0 else 'above'} " * bool(margin)
            bounds.append((where, row["rmse"], allowed, f"{beside}the reference's"))
    points = f"{int(sum(row['count'] for row in rows)):,} points"
    if not bounds:
        return Finding(field, "n/a", f"{points} scored, but no criterion is stated")
    where, rmse, bound, source = max(
        bounds, key=lambda b: b[1] / b[2] if b[2] else math.inf if b[1] else 1.0
    )
    if rmse > bound:
        return Finding(field, "fail", f"{where}: RMSE {rmse:.4g} is over {bound:.4g} ({source})")
    if uncovered:
        return Finding(field, "error", f"no tile covers {uncovered:,} points of the globe")
    closest = f"RMSE {rmse:.4g} is within {bound:.4g} ({source})"
    return Finding(field, "pass", f"{where}: {closest}, as are all levels; {points}")
