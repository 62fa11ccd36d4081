"""One metric of one variable in every row, and its change from the reference's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from ..errors import ProbworksError
from ..verification.field import (
    LEAD,
    LEVEL,
    START,
    Array,
    Field,
    spelled,
)
from ..verification.inference import Method, TTest
from ..verification.state import joint_labels, widened
from ..verification.times import HOUR
from ..verification.units import common
from .entries import REGION, Key, Score
from .rows import Row

AXES: Mapping[str, Any] = {REGION: "All points", LEAD: math.inf}
"""The dimensions of every panel, and the label of a score that lacks one."""


@dataclass(frozen=True)
class Panel:
    variable: str
    metric: str
    where: str
    """Its level, and its label along any further dimension."""
    units: str
    best: float

    @property
    def title(self) -> str:
        return f"{self.variable} {self.where}".strip()


def on_axes(field: Field) -> Field:
    """Give a field the dimensions region and lead time, the latter in hours."""
    if LEAD in field.dims:
        leads = field.labels(LEAD)
        if leads.dtype.kind != "m":
            raise ProbworksError(f"{LEAD} needs units of time, such as hours")
        field = field.labelled(**{LEAD: leads / HOUR})
    absent = {dim: [label] for dim, label in AXES.items() if dim not in field.dims}
    values = field.values.reshape(*[1] * len(absent), *field.values.shape)
    return Field(values, [*absent, *field.dims], field.coords).labelled(**absent)


class Comparison:
    """One metric of one variable, in all rows."""

    def __init__(self, key: Key, rows: Sequence[Row], axes: Mapping[str, Array]) -> None:
        self._rows, self._scores = rows, [row.entry.scores.get(key) for row in rows]
        stated = {row.label: s for row, s in zip(rows, self._scores, strict=True) if s}
        units = common(**{f"result {label}": score.units for label, score in stated.items()})
        fields = [on_axes(score.values) for score in stated.values()]
        if any(set(field.dims) != set(fields[0].dims) for field in fields):
            raise ProbworksError("the results give it over different dimensions")
        further = {dim: x for dim, x in joint_labels(fields).items() if dim not in axes}
        self._labels = further | dict(axes)
        self._best = min(stated.values(), key=lambda score: not score.statistic).best
        if key[1] == "ACC":  # it cannot exceed its best, and is compared as it stands
            self._best = math.inf
        names = ([_named(dim, label) for label in x] for dim, x in further.items())
        self.panels = [
            Panel(*key, ", ".join(where), units, self._best) for where in product(*names)
        ]

    def _arranged(self, field: Field) -> Array:
        """[[start], panel, region, lead]"""
        starts = {START: field.labels(START)} if START in field.dims else {}
        labels = starts | self._labels
        values = widened(on_axes(field), labels).laid_out(list(labels))
        return values.reshape(*map(len, starts.values()), -1, *values.shape[-2:])

    def row(self, number: int, method: Method, alpha: float) -> tuple[dict[str, Any], list[str]]:
        """Give what is known of a row, by the names of a card's arrays, and remarks on it."""
        row = self._rows[number]
        own, other = self._scores[number], self._scores[row.reference]
        if own is None:
            return {}, []
        found: dict[str, Any] = {"value": self._arranged(own.values)}
        if other is None or row.reference == number:
            return found, []
        blank = self._arranged(own.values.like(np.isnan(own.values.values))) == 1
        lost = (blank & np.isfinite(self._arranged(other.values))).any()
        remarks = (
            ["Some cells are blank as the score is NaN, unlike the reference's"] if lost else []
        )
        odd = "" if row.differs else self._oddity(own, other)
        found["unlike"] = unlike = bool(odd or row.differs)
        if why := odd if unlike else _untestable(own, other, method):
            remarks.append(f"Not tested{' (≠)' * unlike}, as {why}")
        with np.errstate(all="ignore"):
            found |= self._against(own, other, None if unlike or why else method, alpha)
        return found, remarks

    def _distance(self, score: Score) -> tuple[Array, Any]:
        """Give what is compared, and its derivative with respect to the score."""
        values = self._arranged(score.values)
        if math.isfinite(self._best):
            return abs(values - self._best), np.where(values < self._best, -1, 1)
        return values, 1

    def _against(
        self, own: Score, other: Score, method: Method | None, alpha: float
    ) -> dict[str, Array]:
        (mine, slope), (theirs, their_slope) = self._distance(own), self._distance(other)
        found, amounts = {}, {"change": mine - theirs}
        if method and own.influence is not None and other.influence is not None:
            assert isinstance(method.function, TTest)
            paired = slope * self._arranged(own.influence)
            paired -= their_slope * self._arranged(other.influence)
            tested = method.function.test(amounts["change"], paired, alpha, 0)
            amounts |= {end: tested[end] for end in ("lower", "upper")}
            found["p_value"] = tested["p_value"]
        return found | {k: np.where(x == 0, 0, 100 * x / abs(theirs)) for k, x in amounts.items()}

    def _oddity(self, own: Score, other: Score) -> str:
        if own.statistic and other.statistic and own.statistic != other.statistic:
            return "a score is defined otherwise than the reference's"
        counts = [self._arranged(side.counts) for side in (own, other) if side.counts is not None]
        if len(counts) == 2 and np.nan_to_num(counts[0] - counts[1]).any():
            return "a score rests on other numbers of points than the reference's"
        return ""


def _named(dim: str, label: Any) -> str:
    return spelled(label) if dim == LEVEL else f"{dim} {spelled(label)}"


def _untestable(own: Score, other: Score, method: Method) -> str:
    if own.influence is None or other.influence is None:
        return "a result does not hold the sums of each start time"
    starts = own.influence.labels(START)
    if not np.array_equal(starts, other.influence.labels(START)):
        return "the start times are not those of the reference"
    try:
        method.require(starts)
    except ProbworksError as error:
        return str(error).partition(". ")[0].rstrip(".")
    return ""
