"""Tests that are judged together."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .bridge import judge_foreign, with_twin
from .errors import Error
from .matrix import ScoreMatrix
from .models import Model
from .scores import NoneScore, Score
from .tests import Test


def _listed(given: Any, kind: type) -> list[Any]:
    kinds = with_twin(kind)
    items = list(given) if isinstance(given, Iterable) else [given]
    for item in items:
        if not isinstance(item, kinds):
            raise TypeError(f"Expected an instance of {kind.__name__}, not {item!r:.80}.")
    return items


class TestSuite:
    """Tests, ours or SciUnit's, with weights and rules on which models take them.

    `include_models` and `skip_models` hold models or wildcard patterns of names. `hooks` maps a
    test to `{"f": function, "kwargs": {...}}`, called as `f(test, tests, score, **kwargs)`.
    """

    __test__ = False  # not one for pytest to collect

    def __init__(
        self,
        tests: Any,
        name: str | None = None,
        weights: Iterable[float] | None = None,
        include_models: Sequence[Any] | None = None,
        skip_models: Sequence[Any] | None = None,
        hooks: Mapping[Any, Mapping[str, Any]] | None = None,
    ) -> None:
        self.tests = _listed(tests.values() if isinstance(tests, Mapping) else tests, Test)
        self.name = name or type(self).__name__
        self.include_models, self.skip_models = include_models or (), skip_models or ()
        self.hooks = hooks or {}
        given = [1.0] * len(self.tests) if weights is None else [float(w) for w in weights]
        total = sum(given)
        if len(given) != len(self.tests) or (given and not (min(given) >= 0 and total > 0)):
            raise Error(f"{self.name} needs one weight a test, none negative and not all 0.")
        self.weights = [weight / total for weight in given]

    def is_skipped(self, model: Any) -> bool:
        included = not self.include_models or any(map(model.is_match, self.include_models))
        return not included or any(map(model.is_match, self.skip_models))

    def set_hooks(self, test: Any, score: Score) -> None:
        if hook := self.hooks.get(test):
            hook["f"](test, self.tests, score, **hook.get("kwargs", {}))

    def _matrix(self, models: Any, score: Callable[[Any, Any], Score]) -> ScoreMatrix:
        models = _listed(models, Model)
        rows = [[score(test, model) for test in self.tests] for model in models]
        return ScoreMatrix(self.tests, models, rows, self.weights)

    def check(self, models: Any) -> ScoreMatrix:
        """Give TBD where a model could take a test and N/A elsewhere. Runs nothing."""
        return self._matrix(models, Test.check)

    def judge(
        self,
        models: Any,
        skip_incapable: bool = False,
        stop_on_error: bool = True,
        deep_error: bool = False,
    ) -> ScoreMatrix:
        """Score one model or several on every test. The options are those of `Test.judge`."""
        stop = stop_on_error or deep_error
        return self._matrix(models, lambda test, model: judge_in(self, test, model, stop=stop))

    def __getitem__(self, key: int | str) -> Any:
        if isinstance(key, int):
            return self.tests[key]
        found = [test for test in self.tests if str(test) == key]
        if len(found) != 1:
            raise KeyError(f"{self.name} has {len(found)} tests named {key!r}.")
        return found[0]

    def __len__(self) -> int:
        return len(self.tests)

    def __str__(self) -> str:
        return self.name


def judge_in(suite: Any, test: Any, model: Any, *, stop: bool) -> Score:
    """Score one pair under a suite's rules. Any of the three may be SciUnit's."""
    score: Score
    if suite.is_skipped(model):
        score = NoneScore(f"the suite skips {model}")
        score.test, score.model = test, model
    elif isinstance(test, Test):
        score = test.judge(model, stop_on_error=stop)
    else:
        score = judge_foreign(test, model, stop_on_error=stop)
    suite.set_hooks(test, score)
    return score
