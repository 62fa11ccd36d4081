"""Users' own tests, in SciUnit's manner: capabilities, models, tests, scores and the matrix."""

from . import capabilities, converters, errors, scores
from .build import Build
from .capabilities import Capability, ProducesFields, ProducesNumber, ProducesStats, ProducesTimers
from .matrix import ScoreArray, ScoreMatrix
from .models import Model
from .scores import Score
from .suite import TestSuite
from .tests import RangeTest, Test

__all__ = [
    "Build",
    "Capability",
    "Model",
    "ProducesFields",
    "ProducesNumber",
    "ProducesStats",
    "ProducesTimers",
    "RangeTest",
    "Score",
    "ScoreArray",
    "ScoreMatrix",
    "Test",
    "TestSuite",
    "capabilities",
    "converters",
    "errors",
    "scores",
]
