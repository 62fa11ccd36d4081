"""What the engine asks of any source of forecasts or truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import ProbworksError
from ..settings import unknown_name
from .field import (
    Array,
    Field,
)

if TYPE_CHECKING:
    from .interpolation import Step


@dataclass(frozen=True)
class Layout:
    """What is known of a variable before it is read."""

    units: str = ""
    levels: Array | None = None
    values: int = 1
    """How many it has for one start, lead and level."""
    together: tuple[int, int, int] = (1, 1, 1)
    """How many starts, leads and levels are stored in one compressed piece."""


class Loader:
    """What the engine asks of a source of forecasts or truth."""

    name = "the loader"
    interpolation: Sequence["Step"] = ()
    sparse = False
    """Whether it gives station reports."""
    all_leads = False
    """Whether it must be given all leads at once."""

    @property
    def variables(self) -> Sequence[str]:
        raise NotImplementedError

    @property
    def paths(self) -> Sequence[Path]:
        return ()

    @property
    def weather(self) -> Sequence[str]:
        """The variables that are scored unless others are named."""
        return self.variables

    def has(self, variable: str) -> bool:
        return variable in self.variables

    def load(self, variable: str, starts: Array, leads: Array, levels: Array | None) -> Field:
        raise NotImplementedError

    def layout(self, variable: str) -> Layout:
        return Layout()

    def times(self, dim: str) -> Array | None:
        """The starts or leads that it holds, if that says what to score."""
        return None

    def check(self, variable: str, starts: Array, leads: Array) -> None:
        """Refuse, before any work is done, what it cannot give."""
        if not self.has(variable):
            raise ProbworksError(unknown_name("variable", variable, self.variables))
