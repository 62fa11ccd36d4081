"""What a kind of check must supply, and what it may ask of the experiment it is applied to."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from ..reports.blocks import Block
from ..science.settings import Settings
from ..suites.record import ScoreRecord
from .step import Step

if TYPE_CHECKING:
    from pymongo.database import Database


class Experiment(Protocol):
    """One experiment of a campaign that is being submitted."""

    @property
    def name(self) -> str: ...

    @property
    def folder(self) -> Path:
        """The folder of the campaign file."""

    @property
    def builds(self) -> Sequence[str]:
        """Every build, the reference included."""

    @property
    def reference(self) -> str | None: ...

    @property
    def judged(self) -> Sequence[str]:
        """Every build but the reference."""

    @property
    def outputs(self) -> Sequence[Mapping[str, Any]]:
        """The `outputs:` entries, each a dumped `OutputSettings`."""

    @property
    def members(self) -> int: ...

    @property
    def member_ids(self) -> Sequence[int]: ...

    @property
    def amplitude(self) -> float: ...

    @property
    def baseline(self) -> str | None:
        """The name of the baseline that stands in for the reference's kept steps."""

    @property
    def database(self) -> "Database[dict[str, Any]]":
        """For reading records now; a step gets what it needs of them through its params."""

    def run(self, build: str, member: int = 0) -> Step:
        """The step that runs a build: `BUILD/run`, or `BUILD/member-7/run`."""

    def freeze(self, path: Path) -> Path:
        """Copy a file or folder into the campaign, pin it by hash, and give the copy's path."""


class Check(Settings):
    """The options of one kind of check, as given under `checks:`, and its behaviour."""

    def plan(self, experiment: Experiment) -> Sequence[Step]:
        """Give the steps that return scores; the steps they need come along.

        Raises `ProbworksError` for what can be seen to be wrong before anything runs.
        """
        raise NotImplementedError

    @staticmethod
    def section(score: ScoreRecord) -> Sequence[Block]:
        """Explain a score in the report, from its details alone."""
        return ()
