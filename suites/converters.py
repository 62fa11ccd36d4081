"""Turning a number into Pass or Fail. NaN fails every limit; no result stays no result."""

import inspect
from collections.abc import Callable
from string import Template
from typing import Any

from .errors import InvalidScoreError
from .scores import BooleanScore, ErrorScore, NoneScore, Score


class Converter:
    """Another score."""

    @property
    def description(self) -> str:
        """The docstring, with each `$attribute` filled in."""
        return Template(inspect.getdoc(self) or "").safe_substitute(vars(self))

    def _convert(self, score: Score) -> Score:
        raise NotImplementedError(f"{type(self).__name__} must implement _convert.")

    def convert(self, score: Score) -> Score:
        if isinstance(score, NoneScore | ErrorScore):
            return score
        converted = self._convert(score)
        if converted is not score:
            converted.unconverted = score
            converted.description = score.description or self.description
            for name in ("related_data", "test", "model", "prediction", "observation"):
                setattr(converted, name, getattr(score, name))
        return converted


def _number(score: Score) -> Any:
    """As a number, Fail would be 0 and so lie within most limits."""
    if isinstance(score.score, bool):
        raise InvalidScoreError(
            f"A limit applies to a number, not to {score}. Set the test's score_type to one "
            "that is a number, such as FloatScore."
        )
    return score.score


class NoConversion(Converter):
    """The score as it is."""

    def _convert(self, score: Score) -> Score:
        return score


class LambdaConversion(Converter):
    """A function of the score, as a score of the same kind."""

    def __init__(self, f: Callable[[Score], Any]) -> None:
        self.f = f

    def _convert(self, score: Score) -> Score:
        return type(score)(self.f(score))


class AtMostToBoolean(Converter):
    """Passes at or below $cutoff."""

    def __init__(self, cutoff: float) -> None:
        self.cutoff = cutoff

    def _convert(self, score: Score) -> Score:
        return BooleanScore(_number(score) <= self.cutoff)


class AtLeastToBoolean(Converter):
    """Passes at or above $cutoff."""

    def __init__(self, cutoff: float) -> None:
        self.cutoff = cutoff

    def _convert(self, score: Score) -> Score:
        return BooleanScore(_number(score) >= self.cutoff)


class RangeToBoolean(Converter):
    """Passes from $low_cutoff to $high_cutoff."""

    def __init__(self, low_cutoff: float, high_cutoff: float) -> None:
        self.low_cutoff, self.high_cutoff = low_cutoff, high_cutoff

    def _convert(self, score: Score) -> Score:
        return BooleanScore(self.low_cutoff <= _number(score) <= self.high_cutoff)
