"""Running SciUnit's own tests, suites and models beside ours. Only users' files import it."""

import math
import sys
from functools import cache
from typing import Any

from . import scores
from .models import Model
from .scores import Score

# Most specific first.
_TWINS: tuple[type[Score], ...] = (
    scores.ErrorScore,
    scores.InsufficientDataScore,
    scores.NAScore,
    scores.TBDScore,
    scores.NoneScore,
    scores.BooleanScore,
)


def with_twin(ours: type) -> tuple[type, ...]:
    """Give our class, and SciUnit's of the same name if SciUnit is in use."""
    sciunit = sys.modules.get("sciunit")
    return (ours, getattr(sciunit, ours.__name__)) if sciunit else (ours,)


class ForeignScore(Score):
    """A number scored by SciUnit, which keeps its own text and normalisation."""

    def __init__(self, original: Any) -> None:
        self.score, self.original = original.score, original
        if isinstance(self.score, float) and math.isnan(self.score):
            self.outcome = "error"

    @property
    def norm_score(self) -> float | None:
        norm: float | None = self.original.norm_score
        return norm

    def __str__(self) -> str:
        return str(self.original)


@cache
def _as_sciunit(ours: type) -> type:
    return type(ours.__name__, (ours, with_twin(Model)[1]), {})


def _adopt(theirs: Any) -> Score:
    their_scores = sys.modules["sciunit.scores"]
    twins = (twin for twin in _TWINS if isinstance(theirs, getattr(their_scores, twin.__name__)))
    twin = next(twins, None)
    score = twin(theirs.score) if twin else ForeignScore(theirs)
    score.related_data = theirs.related_data
    score.prediction = getattr(theirs, "prediction", None)
    if not isinstance(score, scores.NoneScore):
        score.description = theirs.description
    if theirs._raw is not None:
        score.unconverted = Score(theirs._raw)
    return score


def judge_foreign(test: Any, model: Any, *, stop_on_error: bool) -> Score:
    """Judge with a SciUnit test, which accepts only SciUnit's models, and give a score of ours."""
    subject = model
    if not isinstance(model, with_twin(Model)[1]):
        ours: type = type(model)
        subject = object.__new__(_as_sciunit(ours))
        subject.__dict__ = model.__dict__
    score = _adopt(test.judge(subject, stop_on_error=stop_on_error))
    if isinstance(score, scores.NAScore) and not score.score:
        lacking = (c.__name__ for c in test.required_capabilities if not c.check(subject))
        score.score = f"{model} lacks {', '.join(lacking) or 'a capability'}"
    score.test, score.model, score.observation = test, model, test.observation
    return score
