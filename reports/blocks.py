"""The pieces from which a check builds its section of the report. All text is shown as text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Listing:
    """Text whose layout matters: a traceback, the tail of a log."""

    text: str


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | float | None]]


@dataclass(frozen=True)
class Plot:
    """A picture, drawn only when a report needs it, on an empty figure of `size` inches."""

    caption: str
    draw: Callable[["Figure"], None]
    size: tuple[float, float] = (8.0, 4.0)


Block = Paragraph | Listing | Table | Plot
