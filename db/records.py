"""The campaign and attempt documents, and how to find them."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict, cast

from ..science.errors import ProbworksError
from ..suites.record import ScoreRecord

if TYPE_CHECKING:
    import pymongo.database

    Database = pymongo.database.Database[dict[str, Any]]
else:
    Database = Any

FORMAT = 1
"""The version of every stored document, task and result file."""

CAMPAIGNS = "probworks_campaigns"
ATTEMPTS = "probworks_attempts"
BASELINES = "probworks_baselines"

State = Literal["submitting", "running", "passed", "failed", "broken", "cancelled"]


class Pin(TypedDict):
    path: str
    sha256: str


class Frozen(Pin):
    """A file copied into the campaign's directory at submission. `path` is the copy."""

    origin: str
    experiments: list[str]


class Build(TypedDict):
    name: str
    command: str | None
    source: dict[str, Any] | None
    """The git state of `source:` at submission."""


class Runs(TypedDict):
    """The runs of one build in one experiment: members `first` to `last`; 0 is unperturbed."""

    experiment: str
    build: str
    first: int
    last: int


class Cell(TypedDict):
    """A step that gives scores, and its place in the matrix."""

    step: str
    experiment: str
    build: str
    check: str
    attempt: NotRequired[str]
    """Once the campaign has ended: the id of the attempt that holds its scores, or else"""
    error: NotRequired[str]
    """why it has none, with"""
    log_tail: NotRequired[str]


class Campaign(TypedDict):
    _id: str
    format: int
    name: str
    state: State
    round: int
    """Rises each time the campaign is given more to do."""
    created: datetime
    finished: datetime | None
    user: str
    file: str
    folder: str
    """Where the campaign file was: PROBWORKS_CAMPAIGN_DIR."""
    directory: str
    """Holds the attempts, the frozen files and the report."""
    definition: str
    """The validated campaign file, as JSON."""
    definition_sha256: str
    experiments: list[str]
    builds: list[Build]
    reference: str | None
    baseline: dict[str, Any] | None
    """The baseline used: name, sha256, and the campaign, reference and source it was saved from."""
    frozen: list[Frozen]
    runs: list[Runs]
    cells: list[Cell]
    machine: dict[str, Any]
    environment: dict[str, str]
    packages: dict[str, str]
    executor: Literal["local", "slurm"]
    workers: int | None
    """How many tasks run at once; 0 leaves them to `rlaunch` and `worker`."""
    priority: int
    max_queued: int
    analysis_jobs: int
    on_finish: str | None
    notice: str
    """Why it is waiting, if it is."""
    announced: bool
    """Whether the command for its end has been called."""


class Attempt(TypedDict):
    """One try at one step. What an attempt that never started cannot know is absent."""

    _id: str
    """`CAMPAIGN/STEP#NUMBER`."""
    format: int
    campaign: str
    step: str
    """`EXPERIMENT/NAME`, which is also the name of its FireWorks task."""
    number: int
    kind: Literal["run", "analysis"]
    group: str
    """Shared by steps that differ only in a number, such as the members of an ensemble."""
    experiment: str
    build: str
    member: int | None
    """For runs; 0 is the unperturbed one."""
    outcome: Literal["completed", "failed", "cancelled"]
    fault: NotRequired[str]
    """model, time, memory, launch, infrastructure or refused."""
    cause: NotRequired[str]
    log_tail: NotRequired[str]
    directory: str
    log: str
    start: datetime
    wall_seconds: NotRequired[float]
    cpu_seconds: NotRequired[float]
    peak_memory_bytes: NotRequired[int]
    queue_seconds: NotRequired[float]
    """From submission to SLURM until the start."""
    time_limit: NotRequired[int]
    """The seconds that SLURM had granted to a job that it ended."""
    host: NotRequired[str]
    machine: NotRequired[dict[str, Any]]
    slurm_job: NotRequired[str]
    node: NotRequired[str]
    """SLURM's name for the node."""
    environment: NotRequired[dict[str, str]]
    packages: NotRequired[dict[str, str]]
    """This and `environment` are absent where they equal the campaign's."""
    command: NotRequired[str]
    seed: NotRequired[int]
    amplitude: NotRequired[float]
    revision: NotRequired[str | None]
    executables: NotRequired[list[Pin]]
    files: NotRequired[list[Pin]]
    """Its results, by path below `directory`."""
    needs: NotRequired[list[str]]
    """The ids of the attempts whose results it read. Those of a baseline are of its campaign."""
    samples: NotRequired[list[dict[str, Any]]]
    """Each with name, value and unit."""
    scores: NotRequired[list[dict[str, Any]]]
    """Read them with `scores_of`."""


def refuse_newer(version: int, what: str) -> None:
    if version > FORMAT:
        raise ProbworksError(
            f"{what} has format {version}, written by a newer probworks; this one reads up to "
            f"format {FORMAT}. Upgrade probworks. Nothing was changed."
        )


def find_campaign(database: Database, name: str | None = None) -> Campaign:
    """Find a campaign by id, or the newest of that name, or the newest of all."""
    queries: list[dict[str, str]] = [{}] if name is None else [{"_id": name}, {"name": name}]
    for query in queries:
        if found := list_campaigns(database, query, limit=1):
            return found[0]
    if name is None:
        raise ProbworksError("This launchpad has no campaigns yet. Add one with `probworks run`.")
    raise ProbworksError(f"No campaign has the id or name {name!r}. `probworks status` lists them.")


def list_campaigns(
    database: Database, query: Mapping[str, Any] | None = None, *, limit: int = 0
) -> list[Campaign]:
    """Give the campaigns that match, newest first."""
    whole = {"state": {"$ne": "submitting"}, **(query or {})}
    found = cast(
        list[Campaign], list(database[CAMPAIGNS].find(whole, sort=[("created", -1)], limit=limit))
    )
    for campaign in found:
        refuse_newer(campaign["format"], f"Campaign {campaign['_id']}")
    return found


def find_attempts(
    database: Database, campaign: str, *, fields: list[str] | None = None, **equal: Any
) -> Iterator[Attempt]:
    """Give a campaign's attempts, those of one step in order. `fields` limits what is read."""
    order = [("step", 1), ("number", 1)]
    found = database[ATTEMPTS].find({"campaign": campaign, **equal}, fields, sort=order)
    return cast(Iterator[Attempt], found)


def placed(score: ScoreRecord, cell: Cell) -> ScoreRecord:
    return replace(score, experiment=cell["experiment"], build=cell["build"], check=cell["check"])


def scores_of(attempt: Attempt, cell: Cell) -> list[ScoreRecord]:
    """Give the scores of an attempt, placed in its cell of the matrix."""
    return [
        placed(ScoreRecord(**score | {"details": json.loads(score["details"])}), cell)
        for score in attempt.get("scores", ())
    ]
