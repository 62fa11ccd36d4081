"""The scores of an evaluation, as sums that add up over its parts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

Sums = Mapping[str, float]
Row = dict[str, Any]

OverlapRule = Literal["last", "mean"]
RULES: Mapping[OverlapRule, str] = {
    "last": "where tiles overlap, the last one counts",
    "mean": "where tiles overlap, their mean counts",
}
METRICS = ("rmse", "bias", "mae", "crps", "spread")


def add_sums(one: Sums, other: Sums) -> dict[str, float]:
    return {key: one.get(key, 0.0) + other.get(key, 0.0) for key in {**one, **other}}


def pooled(cells: Iterable[Row], by: Sequence[str]) -> list[Row]:
    """Add up the sums of cells that agree in the labels `by`."""
    totals: dict[tuple[Any, ...], Sums] = {}
    for cell in cells:
        labels = tuple(cell[name] for name in by)
        totals[labels] = add_sums(totals.get(labels, {}), cell["sums"])
    return [dict(zip(by, labels, strict=True), sums=sums) for labels, sums in totals.items()]


def scored(cells: Iterable[Row]) -> list[Row]:
    """Replace each cell's sums by its scores."""
    from ..verification.arrays import point_scores

    return [
        {label: value for label, value in cell.items() if label != "sums"}
        | point_scores(cell["sums"])
        for cell in cells
    ]


CELL = ("field", "level", "lead_hours")


@dataclass(frozen=True)
class Scores:
    """Holds plain JSON values only."""

    id: str
    folder: str
    mode: str
    samples: int
    cells: list[Row]
    """The sums of each field, level and lead time. The token layout has the lead time None."""
    by_sample: list[Row] = field(default_factory=list)
    """The scores of each field, level and sample; in a global forecast, of each date."""
    weights: str = "none"
    overlap_rule: OverlapRule | None = None
    uncovered: int = 0
    """The most points that no tile reaches on any one date."""

    @property
    def description(self) -> str:
        """Say in a line what was scored, and how."""
        parts = [f"{self.mode}, {self.samples:,} {'tiles' if self.overlap_rule else 'samples'}"]
        parts += [RULES[self.overlap_rule]] if self.overlap_rule else []
        parts += ["weighted by area" if self.weights == "area" else "unweighted"]
        parts += [f"no tile covers {self.uncovered:,} points"] if self.uncovered else []
        return "; ".join(parts)

    def by(self, *labels: str) -> list[Row]:
        """Score the points pooled by any of `field`, `level` and `lead_hours`."""
        return scored(pooled(self.cells, labels))

    def __add__(self, other: "Scores") -> "Scores":
        return replace(
            self,
            samples=self.samples + other.samples,
            cells=pooled([*self.cells, *other.cells], CELL),
            by_sample=self.by_sample + other.by_sample,
            uncovered=max(self.uncovered, other.uncovered),
        )

    def to_json(self) -> dict[str, Any]:
        about = {key: value for key, value in vars(self).items() if key != "cells"}
        return {
            "scores": self.by("field", "level"),
            "by_field": self.by("field"),
            "by_lead": [row for row in self.by(*CELL) if row["lead_hours"] is not None],
            **about,
        }
