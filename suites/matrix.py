"""Scores by model and test."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from .record import Verdict, verdict
from .scores import Score

if TYPE_CHECKING:
    import pandas as pd

_COLOURS = {"pass": "#c8e6c9", "fail": "#ffcdd2", "error": "#ffe0b2", "n/a": "#eeeeee"}


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Lay rows of text out in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _position(key: Any, items: Sequence[Any]) -> int | None:
    """Find a test or a model, given itself or its name."""
    named = isinstance(key, str)
    found = [at for at, item in enumerate(items) if (str(item) == key if named else item is key)]
    if named and len(found) > 1:
        raise KeyError(f"{len(found)} are named {key!r}: index with the object itself.")
    return found[0] if found else None


def _merit(score: Score) -> float:
    """No result counts as 0, so that no model gains by lacking a capability."""
    norm = score.norm_score
    return 0.0 if norm is None or norm != norm else norm


class _Scores:
    """What a matrix and its rows and columns share."""

    def __iter__(self) -> Iterator[Score]:
        raise NotImplementedError

    def _grid(self) -> tuple[Sequence[Any], Sequence[Any], Sequence[Sequence[Score]]]:
        """The labels of the rows, those of the columns, and the rows."""
        raise NotImplementedError

    @property
    def verdict(self) -> Verdict:
        """`passed`, `failed`, or `broken` after an error or if nothing was judged."""
        return verdict(score.outcome for score in self)

    def __bool__(self) -> bool:
        return self.verdict == "passed"

    def summarize(self) -> None:
        """Print one line for each score."""
        for score in self:
            score.summarize()

    def describe(self) -> str:
        """Say what each score means."""
        return "\n".join(f"{s.model}, {s.test}: {s}. {s.describe()}" for s in self)

    def _frame(self, attribute: str | None) -> "pd.DataFrame":
        import pandas as pd

        index, columns, rows = self._grid()
        cells = [[getattr(s, attribute) if attribute else s for s in row] for row in rows]
        return pd.DataFrame(cells, index=[*map(str, index)], columns=[*map(str, columns)])

    def __repr__(self) -> str:
        index, columns, rows = self._grid()
        body = [[str(label), *map(str, row)] for label, row in zip(index, rows, strict=True)]
        return aligned([["", *map(str, columns)], *body])

    def _repr_html_(self) -> str:
        from html import escape

        def cell(score: Score) -> str:
            style = f"background:{_COLOURS[score.outcome]};color:#000;text-align:center"
            return f'<td style="{style}" title="{escape(score.describe())}">{escape(str(score))}'

        index, columns, rows = self._grid()
        lines = ["<tr><th>" + "".join(f"<th>{escape(str(label))}" for label in columns)]
        for label, row in zip(index, rows, strict=True):
            lines.append(f"<tr><th>{escape(str(label))}{''.join(map(cell, row))}")
        return f"<table>{''.join(lines)}</table>"


class ScoreArray(_Scores):
    """One model's scores by test, or one test's scores by model."""

    def __init__(
        self, name: str, index: Sequence[Any], scores: Sequence[Score], weights: Sequence[float]
    ) -> None:
        self.name, self.index, self.values, self.weights = name, index, scores, weights

    def __getitem__(self, key: Any) -> Score:
        at = key if isinstance(key, int) else _position(key, self.index)
        if at is None:
            raise KeyError(f"No test or model {key!r}.")
        return self.values[at]

    def __iter__(self) -> Iterator[Score]:
        return iter(self.values)

    def __len__(self) -> int:
        return len(self.values)

    def _grid(self) -> tuple[Sequence[Any], Sequence[Any], Sequence[Sequence[Score]]]:
        return self.index, [self.name], [[score] for score in self]

    def mean(self) -> float:
        """The weighted mean of the normalised scores."""
        pairs = zip(self.weights, self, strict=True)
        return sum(weight * _merit(score) for weight, score in pairs) / sum(self.weights)

    def stature(self, key: Any) -> float:
        """The rank of a test or model: 1 is best, and equals share the mean of their ranks."""
        own, merits = _merit(self[key]), [_merit(score) for score in self]
        return sum(merit > own for merit in merits) + (merits.count(own) + 1) / 2

    def to_pandas(self, attribute: str | None = None) -> "pd.Series[Any]":
        """The scores, or one attribute of each, indexed by name."""
        return self._frame(attribute)[self.name]

    scores = property(lambda self: self.to_pandas("score"))
    norm_scores = property(lambda self: self.to_pandas("norm_score"))


class ScoreMatrix(_Scores):
    """A row for each model and a column for each test. Index it by either, or by both."""

    def __init__(
        self,
        tests: Sequence[Any],
        models: Sequence[Any],
        scores: Sequence[Sequence[Score]],
        weights: Sequence[float] | None = None,
    ) -> None:
        self.tests, self.models, self.values = tests, models, scores
        self.weights = weights or [1 / len(tests) for _ in tests]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            first, second = key
            return self[first][second]
        if (at := _position(key, self.models)) is not None:
            return ScoreArray(str(key), self.tests, self.values[at], self.weights)
        if (at := _position(key, self.tests)) is not None:
            column = [row[at] for row in self.values]
            return ScoreArray(str(key), self.models, column, [1.0] * len(column))
        raise KeyError(f"No test or model {key!r}.")

    def __iter__(self) -> Iterator[Score]:
        return (score for row in self.values for score in row)

    def _grid(self) -> tuple[Sequence[Any], Sequence[Any], Sequence[Sequence[Score]]]:
        return self.models, self.tests, self.values

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.models), len(self.tests)

    def stature(self, test: Any, model: Any) -> float:
        """The rank of a model on a test: 1 is best."""
        return float(self[test].stature(model))

    def to_pandas(self, attribute: str | None = None) -> "pd.DataFrame":
        """The scores, or one attribute of each, with names as labels."""
        return self._frame(attribute)

    scores = property(lambda self: self.to_pandas("score"))
    norm_scores = property(lambda self: self.to_pandas("norm_score"))
