"""The thing that tests judge."""

import inspect
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from .capabilities import Capability


class Model:
    """A name and parameters. What it can do comes from the capabilities it inherits."""

    name = ""
    description = ""
    extra_capability_checks: Mapping[type, str] | None = None
    """For a capability, the name of a method that says whether this instance really has it."""

    def __init__(self, name: str | None = None, **params: Any) -> None:
        self.name = name or self.name or type(self).__name__
        self.params = params
        self.check_params()

    def check_params(self) -> None:
        """Override to refuse bad `params`."""

    @property
    def capabilities(self) -> list[type]:
        """The capabilities that it claims."""
        bases = (base for base in type(self).__mro__ if not issubclass(base, Model))
        return [base for base in bases if issubclass(base, Capability) and base is not Capability]

    def describe(self) -> str:
        return self.description or inspect.getdoc(self) or ""

    def is_match(self, match: object) -> bool:
        """Say whether `match` is this model, or a wildcard pattern that fits its name."""
        return fnmatchcase(str(self), match) if isinstance(match, str) else match is self

    def __str__(self) -> str:
        return self.name or type(self).__name__

    def __repr__(self) -> str:
        return f"{self} ({type(self).__name__})"
