"""Scores, with SciUnit's names and formulas. Only a `BooleanScore` can pass or fail."""

import inspect
import math
import operator
import traceback
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from .errors import InvalidScoreError, ObservationError
from .record import Outcome


def plain(value: Any) -> Any:
    """Unwrap a NumPy scalar or an array of one element. A masked value is NaN."""
    if not hasattr(value, "item"):
        return value
    if value.size != 1:
        raise InvalidScoreError(f"A score is one value, not an array of {value.size}.")
    return math.nan if hasattr(value, "filled") and value.mask else value.item()


def _central(given: Any, key: str | None = None) -> Any:
    """Take the mean or value out of a dictionary; anything else is the value itself."""
    if not isinstance(given, Mapping):
        return given
    for name in (key, "mean", "value"):
        if name in given:
            return given[name]
    raise ObservationError(f"{given} has neither a 'mean' nor a 'value'.")


def _spread(given: Any) -> Any:
    """The standard deviation, stated or from the standard error; NaN if there is neither."""
    if not isinstance(given, Mapping):
        return math.nan
    if "std" in given:
        return given["std"]
    return given.get("sem", math.nan) * math.sqrt(given.get("n", math.nan))


def _both_tails(z: float) -> float:
    """The chance that a standard normal value lies further from zero than `z`."""
    return math.erfc(abs(z) / math.sqrt(2))


def _comparison(holds: Callable[[Any, Any], Any]) -> Callable[["Score", object], bool]:
    def compare(self: "Score", other: object) -> bool:
        if isinstance(other, Score):
            return bool(holds(self.norm_score, other.norm_score))
        return bool(holds(self.score, other))

    return compare


class Score:
    """How well a prediction agrees with an observation."""

    outcome: Outcome = "n/a"
    description = ""
    test: Any = None
    model: Any = None
    prediction: Any = None
    observation: Any = None
    unconverted: "Score | None" = None
    """The score that a converter made this one from."""

    def __init__(self, score: Any, related_data: Mapping[str, Any] | None = None) -> None:
        self.score = self._accept(plain(score))
        self.related_data = dict(related_data or {})

    def _accept(self, value: Any) -> Any:
        return value

    @classmethod
    def compute(cls, observation: Any, prediction: Any) -> "Score":
        raise NotImplementedError(f"{cls.__name__} has no formula: write the test's compute_score.")

    @property
    def norm_score(self) -> float | None:
        """From 0 to 1, higher is better; None where there is no result."""
        return float(self.score)

    @property
    def summary(self) -> str:
        return f"=== Model {self.model} achieved score {self} on test '{self.test}'. ==="

    def summarize(self) -> None:
        """Print the model, the score and the test."""
        print(self.summary)

    def describe(self) -> str:
        """Say what the score means."""
        return self.description or inspect.getdoc(self) or ""

    def get_raw(self) -> Any:
        """The value before any conversion."""
        return self.score if self.unconverted is None else self.unconverted.get_raw()

    def __bool__(self) -> bool:
        """So that `assert score` holds for a pass alone."""
        return self.outcome == "pass"

    # Scores compare with each other by `norm_score`, and with numbers by their value.
    __eq__ = _comparison(operator.eq)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __str__(self) -> str:
        return str(self.score)

    def __repr__(self) -> str:
        return str(self)


class BooleanScore(Score):
    """Pass if the prediction agrees with the observation, else Fail."""

    def _accept(self, value: Any) -> bool:
        if not isinstance(value, bool):
            raise InvalidScoreError(f"A BooleanScore is True or False, not {value!r:.80}.")
        self.outcome = "pass" if value else "fail"
        return value

    @classmethod
    def compute(cls, observation: Any, prediction: Any) -> Score:
        """Pass on equality. With no observation, the prediction is itself True or False."""
        return cls(prediction if observation is None else observation == prediction)

    def __str__(self) -> str:
        return "Pass" if self.score else "Fail"


class FloatScore(Score):
    """A number whose meaning the test gives."""

    _layout: ClassVar = "{:.3g}"
    _bounds: ClassVar = (-math.inf, math.inf)

    def _accept(self, value: Any) -> float:
        low, high = self._bounds
        if not hasattr(value, "__float__"):
            raise InvalidScoreError(f"A {type(self).__name__} is a number, not {value!r:.80}.")
        if value < low or value > high:
            raise InvalidScoreError(f"A {type(self).__name__} lies in {low}..{high}, not {value}.")
        if value != value:
            self.outcome = "error"
        return float(value)

    @classmethod
    def compute(cls, observation: Any, prediction: Any) -> Score:
        """With no observation, the prediction is the score."""
        return cls(prediction) if observation is None else super().compute(observation, prediction)

    @classmethod
    def compute_ssd(cls, observation: Any, prediction: Any) -> Score:
        """The sum of the squared differences of two arrays."""
        return cls(((observation - prediction) ** 2).__array__().sum())

    @classmethod
    def _quotient(cls, above: Any, below: Any) -> Score:
        if below == 0:
            return InsufficientDataScore(f"the divisor of the {cls.__name__} is 0")
        value = above / below
        value = plain(getattr(value, "simplified", value))  # cancels units such as mV/V
        return InsufficientDataScore("an input is NaN or absent") if value != value else cls(value)

    def __str__(self) -> str:
        return str(self._layout.format(self.score))


class ZScore(FloatScore):
    """The prediction's distance from the observed mean, in observed standard deviations."""

    _layout = "Z = {:.2f}"

    @classmethod
    def compute(cls, observation: Any, prediction: Any) -> Score:
        spread = _spread(observation)
        if spread < 0:
            return InsufficientDataScore("the standard deviation is negative")
        return cls._quotient(_central(prediction) - _central(observation), spread)

    @property
    def norm_score(self) -> float:
        return _both_tails(self.score)


class CohenDScore(ZScore):
    """The difference of the predicted and observed means, in pooled standard deviations."""

    _layout = "D = {:.2f}"

    @classmethod
    def compute(cls, observation: Any, prediction: Any) -> Score:
        both = (observation, prediction)
        variance = _spread(observation) ** 2 + _spread(prediction) ** 2
        if all(isinstance(side, Mapping) and "n" in side for side in both):
            first, second = ((side["n"] - 1) * _spread(side) ** 2 for side in both)
            variance = (first + second) / max(observation["n"] + prediction["n"] - 2, 1)
        return cls._quotient(_central(prediction) - _central(observation), variance**0.5)


class RatioScore(FloatScore):
    """The prediction divided by the observation."""

    _layout = "Ratio = {:.2f}"
    _bounds = (0, math.inf)

    @classmethod
    def compute(cls, observation: Any, prediction: Any, key: str | None = None) -> Score:
        return cls._quotient(_central(prediction, key), _central(observation, key))

    @property
    def norm_score(self) -> float:
        return _both_tails(math.log10(self.score)) if self.score else 0.0


class RelativeDifferenceScore(FloatScore):
    """The absolute difference of prediction and observation, divided by a scale (1 by default)."""

    _layout = "Relative Difference = {:.2f}"
    _bounds = (0, math.inf)
    scale: ClassVar[Any] = None

    @classmethod
    def compute(
        cls, observation: Any, prediction: Any, key: str | None = None, scale: Any = None
    ) -> Score:
        scale = next(given for given in (scale, cls.scale, 1) if given is not None)
        return cls._quotient(abs(_central(prediction, key) - _central(observation, key)), scale)

    @property
    def norm_score(self) -> float:
        return float(1 / (1 + self.score))


class PercentScore(FloatScore):
    """Agreement from 0, the worst, to 100."""

    _layout = "{:.1f}%"
    _bounds = (0, 100)

    @property
    def norm_score(self) -> float:
        return float(self.score / 100)


class NoneScore(Score):
    """No result. Its value, if any, is the reason."""

    _label: ClassVar = "None"

    def __init__(
        self, score: str | None = None, related_data: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(score, related_data)

    @property
    def norm_score(self) -> None:
        return None

    def describe(self) -> str:
        return str(self.score or super().describe())

    def __str__(self) -> str:
        return str(self._label)


class TBDScore(NoneScore):
    """The model can take the test and has not yet."""

    _label = "TBD"


class NAScore(NoneScore):
    """The model lacks a capability that the test needs."""

    _label = "N/A"


class InsufficientDataScore(NoneScore):
    """The model took the test, but the data allow no score."""

    _label = "Insufficient Data"
    outcome = "error"  # as n/a, a model that predicts NaN would pass on its other tests


class ErrorScore(Score):
    """Judging raised an exception, which is the value."""

    outcome = "error"

    @property
    def norm_score(self) -> float:
        return 0.0

    @property
    def traceback(self) -> str:
        failed = isinstance(self.score, BaseException)
        return "".join(traceback.format_exception(self.score)) if failed else ""

    def describe(self) -> str:
        return f"{type(self.score).__name__}: {self.score}"

    def __str__(self) -> str:
        return "Error"
