"""The options of a check that a file of its own defines."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field, model_validator

from ...science.errors import ProbworksError
from ...science.settings import RelativePath, Text, unknown_name
from ..check import Check, Experiment


class FileCheck(Check):
    """A bare string is the `file`."""

    file: RelativePath
    builds: list[Text] | None = Field(None, min_length=1)
    """By default all, the reference too."""

    @model_validator(mode="before")
    @classmethod
    def _bare_file(cls, given: Any) -> Any:
        return {"file": given} if isinstance(given, str) else given

    def chosen_builds(self, experiment: Experiment) -> Sequence[str]:
        for build in self.builds or ():
            if build not in experiment.builds:
                problem = unknown_name("build", build, experiment.builds)
                raise ProbworksError(f"The check of {self.file}: {problem}")
        return self.builds or experiment.builds
