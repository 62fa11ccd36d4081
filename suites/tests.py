"""A test: an observation, a way to get a prediction from a model, and a way to score it."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from .capabilities import Capability, ProducesNumber
from .converters import Converter
from .errors import CapabilityError, InvalidScoreError, ObservationError
from .scores import BooleanScore, ErrorScore, NAScore, NoneScore, Score, TBDScore


def _breaches(observation: Mapping[str, Any], schema: Mapping[str, Any]) -> list[str]:
    found = []
    for key, rules in schema.items():
        if key not in observation:
            found += [f"{key!r} is missing"] if rules.get("required") else []
        elif "min" in rules and not observation[key] >= rules["min"]:
            found.append(f"{key!r} is below {rules['min']}")
        elif "max" in rules and not observation[key] <= rules["max"]:
            found.append(f"{key!r} is above {rules['max']}")
    return found


class Test:
    """Override `generate_prediction`, and `compute_score` unless the score type's will do."""

    __test__ = False  # not one for pytest to collect

    name = ""
    description = ""
    observation: Any = None
    required_capabilities: Sequence[type[Capability]] = ()
    score_type: type[Score] = BooleanScore
    """The type of the score, before or after conversion."""
    converter: Converter | None = None
    default_params: ClassVar[Mapping[str, Any]] = {}
    observation_schema: Any = None
    """For each key, the rules `required`, `min` and `max`; or a list of such alternatives."""

    def __init__(self, observation: Any = None, name: str | None = None, **params: Any) -> None:
        if observation is not None:
            self.observation = observation
        self.name = name or self.name or type(self).__name__
        self.params = {**self.default_params, **params}
        self.validate_params(self.params)
        self.compute_params()

    def validate_params(self, params: Mapping[str, Any]) -> Any:
        """Override to refuse bad parameters."""

    def compute_params(self) -> None:
        """Override to derive further parameters."""

    def validate_observation(self, observation: Any) -> Any:
        """Refuse an observation outside the schema. What an override returns replaces it."""
        if not (schema := self.observation_schema):
            return
        if not isinstance(observation, Mapping):
            raise ObservationError(f"The observation of {self} must be a dictionary.")
        choices = schema if isinstance(schema, list) else [schema]
        unnamed = (choice[1] if isinstance(choice, tuple) else choice for choice in choices)
        if fewest := min((_breaches(observation, choice) for choice in unnamed), key=len):
            raise ObservationError(f"In the observation of {self}, {' and '.join(fewest)}.")

    def generate_prediction(self, model: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must implement generate_prediction.")

    def check_prediction(self, prediction: Any) -> None:
        """Override to refuse a bad prediction."""

    def compute_score(self, observation: Any, prediction: Any) -> Score:
        return self.score_type.compute(observation, prediction)

    def bind_score(self, score: Score, model: Any, observation: Any, prediction: Any) -> None:
        """Override to attach more to a score, such as `related_data`."""

    def check(self, model: Any, *, require_extra: bool = False) -> Score:
        """Give TBD if the model could take the test, else N/A. Runs nothing."""
        needed = self.required_capabilities
        lacking = [c.__name__ for c in needed if not c.check(model, require_extra=require_extra)]
        return NAScore(f"{model} lacks {', '.join(lacking)}") if lacking else TBDScore()

    def _score(self, model: Any) -> Score:
        if isinstance(ability := self.check(model), NAScore):
            return ability
        if (validated := self.validate_observation(self.observation)) is not None:
            self.observation = validated
        prediction = self.generate_prediction(model)
        self.check_prediction(prediction)
        raw = self.compute_score(self.observation, prediction)
        score = self.converter.convert(raw) if self.converter and isinstance(raw, Score) else raw
        allowed = (self.score_type, NoneScore, ErrorScore)
        if not isinstance(raw, allowed) and not isinstance(score, allowed):
            raise InvalidScoreError(
                f"{self} must give a {self.score_type.__name__}, not a {type(raw).__name__}."
            )
        score.test, score.model = self, model
        score.prediction, score.observation = prediction, self.observation
        self.bind_score(score, model, self.observation, prediction)
        return score

    def judge(
        self,
        model: Any,
        skip_incapable: bool = False,
        stop_on_error: bool = True,
        deep_error: bool = False,
    ) -> Any:
        """Score a model; a list of models gives a matrix.

        A missing capability is N/A, whatever `skip_incapable` says. An exception is raised
        again, or with `stop_on_error=False` becomes an `ErrorScore`.
        """
        if isinstance(model, list | tuple | set):
            from .suite import TestSuite

            return TestSuite([self], self.name).judge(model, False, stop_on_error, deep_error)
        try:
            score = self._score(model)
        except CapabilityError as error:
            score = NAScore(str(error))
        except Exception as error:
            if stop_on_error or deep_error:
                raise
            score = ErrorScore(error)
        score.test, score.model, score.observation = self, model, self.observation
        return score

    def describe(self) -> str:
        return self.description or inspect.cleandoc(type(self).__doc__ or "")

    def __str__(self) -> str:
        return self.name or type(self).__name__

    __repr__ = __str__


class RangeTest(Test):
    """The model's number lies strictly between the two of the observation."""

    required_capabilities = (ProducesNumber,)

    def generate_prediction(self, model: ProducesNumber) -> Any:
        return model.produce_number()

    def compute_score(self, observation: Any, prediction: Any) -> Score:
        low, high = observation
        return BooleanScore(low < prediction < high)
