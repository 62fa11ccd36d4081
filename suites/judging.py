"""Judging one test of a file, and the score as every kind of check records it."""

import math
import reprlib
from contextlib import suppress
from typing import Any

from .errors import InvalidScoreError
from .loading import Entry
from .record import ScoreRecord
from .scores import ErrorScore, NoneScore, Score, plain
from .suite import judge_in

MAX_TEXT = 20_000

_brief = reprlib.Repr()
_brief.maxother = _brief.maxstring = 1000
_brief.maxlist = _brief.maxdict = 20


def _number(score: Score) -> float | None:
    with suppress(InvalidScoreError):
        raw = plain(score.get_raw())
        if isinstance(raw, int | float) and not isinstance(raw, bool) and math.isfinite(raw):
            return float(raw)
    return None


def _summary(score: Score) -> str:
    if isinstance(score, NoneScore | ErrorScore):
        return f"{score}: {score.describe()}"
    if score.outcome == "error":
        return f"The score is not a number: predicted {_shown(score.prediction)}"
    if score.outcome == "n/a":
        return f"{score} is neither a pass nor a failure; give the test a converter"
    if score.unconverted is not None:
        rule = getattr(score.test.converter, "description", score.description)
        return f"{score}: {score.unconverted}. {rule}"
    seen = "" if score.observation is None else f", observed {_shown(score.observation)}"
    return f"{score}: predicted {_shown(score.prediction)}{seen}"


def _shown(value: Any) -> str:
    with suppress(InvalidScoreError, AttributeError):
        value = plain(value)
    return _brief.repr(value)


def _record(name: str, score: Score, weight: float) -> ScoreRecord:
    norm = score.norm_score
    details = {
        "score": str(score),
        "norm_score": float(norm) if norm is not None and math.isfinite(norm) else None,
        "weight": weight,
        "description": score.test.describe()[:MAX_TEXT],
    }
    for key in ("observation", "prediction", "related_data"):
        if (text := _shown(getattr(score, key))) not in ("None", "{}"):
            details[key] = text[:MAX_TEXT]
    if isinstance(score, ErrorScore):
        details["traceback"] = score.traceback[-MAX_TEXT:]
    summary = " ".join(_summary(score).split())[:300]
    return ScoreRecord(score.outcome, summary, name, _number(score), details)


def judge_entry(name: str, entry: Entry, model: Any) -> ScoreRecord:
    """Score a model. Whatever the user's code raises, `sys.exit(0)` too, becomes an error."""
    try:
        return _record(name, judge_in(entry.suite, entry.test, model, stop=False), entry.weight)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        score = ErrorScore(error)
        score.test = entry.test
        return _record(name, score, entry.weight)


def unused_record(name: str) -> ScoreRecord:
    return ScoreRecord("n/a", "N/A: this class of test is in no suite of its file", name)
