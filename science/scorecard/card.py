"""Each model's scores as a change from the reference's, tested on paired start times."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ..errors import ProbworksError
from ..verification.field import (
    LATITUDE,
    LEAD,
    LONGITUDE,
    REPORT,
    START,
    Array,
    along,
)
from ..verification.inference import Method, q_values
from ..verification.state import joint_labels
from .entries import REGION, Entry, Key, Score
from .panels import AXES, Comparison, Panel, on_axes
from .rows import Row, rows_of

MAX_VALUES = 10_000_000
USUAL_HOURS = (24, 72, 120, 168, 240)

_NOT_AVERAGED = {START, LATITUDE, LONGITUDE, REPORT}
_QUANTITIES = ("value", "change", "lower", "upper", "p_value", "q_value")


@dataclass(frozen=True)
class Card:
    """The arrays are [panel, row, region, lead], with NaN where there is nothing to say."""

    rows: Sequence[Row]
    panels: Sequence[Panel]
    regions: Sequence[str]
    hours: Array
    """Each lead time; infinity stands for scores that have none."""
    columns: Array
    """The positions among them that have cells on the card."""
    value: Array
    change: Array
    """In percent. Where the best score is a number, it is that of the distance from it."""
    lower: Array
    upper: Array
    """The interval of the change, for each value by itself."""
    p_value: Array
    q_value: Array
    """Only in the columns. The cells of one region are one family of tests."""
    unlike: Array
    """[panel, row]: whether the score and the reference's are not like for like."""
    method: str
    alpha: float
    notes: Sequence[str]

    @property
    def loss(self) -> Array:
        """The change, positive where worse."""
        best = np.array([panel.best for panel in self.panels])[:, None, None, None]
        return np.asarray(
            np.where(np.isnan(best), np.nan, np.where(best == np.inf, -1, 1)) * self.change
        )


def _columns(hours: Array, wanted: Sequence[float]) -> Array:
    """Choose the leads asked for, or days 1, 3, 5, 7 and 10, or else up to five spread evenly."""
    for absent in sorted(set(wanted).difference(hours))[:1]:
        known = ", ".join(f"{hour:g}" for hour in hours if math.isfinite(hour)) or "none"
        raise ProbworksError(f"No result has a lead of {absent:g} h; they have {known:.300}.")
    usual = np.flatnonzero(np.isin(hours, wanted or USUAL_HOURS))
    if wanted:
        return usual
    later = np.flatnonzero(np.isfinite(hours) & (hours > 0 if len(hours) > 5 else True))
    if usual.size < 3:
        usual = later[
            np.unique(np.linspace(0, later.size - 1, min(later.size, 5)).round().astype(int))
        ]
    return np.union1d(usual, np.flatnonzero(np.isinf(hours)))


def _some(names: Iterable[str]) -> str:
    unique = list(dict.fromkeys(names))
    return ", ".join(unique[:6]) + (f" and {len(unique) - 6} more" if len(unique) > 6 else "")


def _shown(entries: Sequence[Entry], notes: list[str]) -> list[Key]:
    scores = [item for entry in entries for item in entry.scores.items()]
    left = dict.fromkeys(key for key, s in scores if _NOT_AVERAGED.intersection(s.values.dims))
    if left:
        named = _some(f"{metric} of {variable}" for variable, metric in left)
        notes.append(f"Left out, as not averaged over start times and space: {named}.")
    keys = list(dict.fromkeys(key for key, _ in scores if key not in left))
    if not keys:
        raise ProbworksError(f"There is no score to show. {notes[-1] if left else ''}".strip())
    metrics = list(dict.fromkeys(metric for _, metric in keys))
    return sorted(keys, key=lambda key: metrics.index(key[1]))


def _axes(scores: Sequence[Score]) -> dict[str, Array]:
    """Gather all regions, the globe first, and all lead times."""
    pairs = product([on_axes(score.values) for score in scores], AXES)
    labels = joint_labels([along(dim, field.labels(dim)) for field, dim in pairs])
    regions = sorted(labels[REGION], key=lambda region: region != "Global")
    return {REGION: np.array(regions), LEAD: np.sort(labels[LEAD])}


def scorecard(
    entries: Sequence[Entry],
    method: Method,
    *,
    reference: str | None = None,
    hours: Sequence[float] = (),
    alpha: float = 0.05,
) -> Card:
    """Hold every entry against the model `reference`, or the first. `method` is a t-test."""
    rows, notes = rows_of(entries, reference)
    keys = _shown(entries, notes)
    axes = _axes([entry.scores[key] for entry in entries for key in keys if key in entry.scores])
    comparisons = []
    for key in keys:
        try:
            comparisons.append(Comparison(key, rows, axes))
        except ProbworksError as error:
            raise ProbworksError(f"{key[1]} of {key[0]}: {error}.") from None
    panels = [panel for comparison in comparisons for panel in comparison.panels]
    shape = len(panels), len(rows), len(axes[REGION]), len(axes[LEAD])
    if math.prod(shape) > MAX_VALUES:
        raise ProbworksError(
            f"The scorecard would hold over {MAX_VALUES:,} scores, the limit. Choose fewer "
            "variables, levels, metrics or regions."
        )
    arrays = {name: np.full(shape, np.nan) for name in _QUANTITIES}
    arrays["unlike"], columns = np.zeros(shape[:2], bool), _columns(axes[LEAD], hours)
    remarks: dict[str, list[str]] = defaultdict(list)
    first = 0
    for comparison in comparisons:
        these = slice(first, first := first + len(comparison.panels))
        for number, row in enumerate(rows):
            found, said = comparison.row(number, method, alpha)
            for name, values in found.items():
                arrays[name][these, number] = values
            for remark in said:
                remarks[remark].append(row.label)
    for region in range(shape[2]):
        family = arrays["p_value"][:, :, region][..., columns]
        arrays["q_value"][:, :, region][..., columns] = q_values(family)
    notes += [f"{remark}: {_some(labels)}." for remark, labels in remarks.items()]
    return Card(
        rows, panels, axes[REGION].tolist(), axes[LEAD], columns, **arrays,
        method=method.name, alpha=alpha, notes=notes,
    )  # fmt: skip
