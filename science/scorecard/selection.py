"""Narrowing results down to what a scorecard is to show."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import ProbworksError
from ..settings import unknown_name
from ..verification.combining import region_name, titles
from ..verification.field import LEVEL, spelled
from .entries import REGION, Entry, Score


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def chosen(
    what: str, wanted: Sequence[str], known: Iterable[str], title: Callable[[str], str] = str
) -> list[str]:
    """Find names, given as stored or as shown, in any case. Without any, all are chosen."""
    names, found = list(dict.fromkeys(known)), []
    for name in wanted:
        spellings = _plain(name), _plain(title(name))
        alike = [name] if name in names else [n for n in names if _plain(n) in spellings]
        if not alike:
            raise ProbworksError(
                f"The results hold no such {what}: {unknown_name(what, name, names)}"
            )
        found += alike
    return list(dict.fromkeys(found)) or names


@dataclass(frozen=True)
class Selection:
    """Names to keep; where there are none, all are kept."""

    variables: Sequence[str] = ()
    metrics: Sequence[str] = ()
    levels: Sequence[str] = ()
    regions: Sequence[str] = ()
    resolutions: Sequence[str] = ()
    years: Sequence[str] = ()

    def __call__(self, entries: Sequence[Entry]) -> list[Entry]:
        resolutions = chosen("resolution", self.resolutions, (e.resolution for e in entries))
        years = chosen("year", self.years, (e.year for e in entries))
        entries = [e for e in entries if e.resolution in resolutions and e.year in years]
        keys = [key for entry in entries for key in entry.scores]
        variables = chosen(
            "variable", self.variables, (key[0] for key in keys), lambda v: titles(f"x.{v}")[0]
        )
        metrics = chosen(
            "metric", self.metrics, (key[1] for key in keys), lambda m: titles(f"{m}.x")[1]
        )
        fields = [score.values for entry in entries for score in entry.scores.values()]

        def known(dim: str) -> Iterable[str]:
            return (spelled(x) for field in fields if dim in field.dims for x in field.labels(dim))

        kept = {
            LEVEL: chosen("level", self.levels, known(LEVEL)),
            REGION: chosen("region", self.regions, known(REGION), region_name),
        }
        narrowed = []
        for entry in entries:
            wanted = (key for key in entry.scores if key[0] in variables and key[1] in metrics)
            scores = {key: _narrowed(entry.scores[key], kept) for key in wanted}
            scores = {key: score for key, score in scores.items() if score.values.values.size}
            narrowed.append(replace(entry, scores=scores))
        return narrowed


def _narrowed(score: Score, kept: dict[str, list[str]]) -> Score:
    fields = {name: getattr(score, name) for name in ("values", "influence", "counts")}
    for name, field in fields.items():
        for dim in () if field is None else kept.keys() & field.dims:
            keep = np.isin([spelled(label) for label in field.labels(dim)], kept[dim])
            fields[name] = field = field if keep.all() else field.take(dim, np.flatnonzero(keep))
    return replace(score, **fields)
