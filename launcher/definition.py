"""The campaign file."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializeAsAny,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ..science.fields.settings import OutputSettings
from ..science.settings import (
    RelativePath,
    Settings,
    Text,
    mistake,
    read_settings,
    unknown_name,
    validate,
)
from ..science.timing.sources import TimerSettings
from ..tasks.check import Check
from ..tasks.checks import KINDS, check_class
from .resources import Resources

MAX_MEMBERS = 40_000
MAX_NAME = 100


def _fit_as_name(name: str) -> str:
    if not name.strip(". ") or len(name) > MAX_NAME or "/" in name or not name.isprintable():
        raise mistake(f"{name!r} cannot be a name: use up to {MAX_NAME} printable characters, no /")
    return name


def _below_the_run(path: str) -> str:
    if not Path(path).parts or path.startswith("/") or ".." in Path(path).parts or "\0" in path:
        raise mistake(f"{path!r} must be a path below the run's directory")
    if any("**" in part and part != "**" for part in Path(path).parts):
        raise mistake(f"in {path!r}, ** must stand alone between slashes")
    return path


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise mistake("a NUL character cannot be passed to a command")
    return text


def _listed(given: Any) -> Any:
    return given if isinstance(given, list) else [] if given is None else [given]


Name = Annotated[Text, AfterValidator(_fit_as_name)]
InRun = Annotated[Text, AfterValidator(_below_the_run)]
ShellText = Annotated[Text, AfterValidator(_without_nul)]
Environment = dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")], ShellText]
_OneOrMore = BeforeValidator(_listed)


class Perturb(Settings):
    file: InRun
    variables: Annotated[list[Text], _OneOrMore, Field(min_length=1)]


class Edit(Settings):
    file: InRun
    set: Annotated[dict[Text, Text], Field(min_length=1)]


class Ensemble(Settings):
    members: int | list[int] = 20
    """A count, or the members' ids."""
    amplitude: Annotated[float, Field(gt=0, lt=1)] = 1e-14
    perturb: Annotated[list[Perturb], _OneOrMore] = Field(default_factory=list)
    edit: Annotated[list[Edit], _OneOrMore] = Field(default_factory=list)

    @field_validator("members")
    @classmethod
    def _countable(cls, members: int | list[int]) -> int | list[int]:
        ids = members if isinstance(members, list) else [members]
        if not ids or min(ids) < 1 or max(ids) > MAX_MEMBERS or len(set(ids)) < len(ids):
            raise mistake(f"give a count, or distinct ids, from 1 to {MAX_MEMBERS:,}")
        return members

    @property
    def ids(self) -> list[int]:
        members = self.members
        return sorted(members) if isinstance(members, list) else list(range(1, members + 1))


class Build(Settings):
    command: Annotated[ShellText, Field(min_length=1)] | None = None
    source: RelativePath | None = None
    env: Environment = Field(default_factory=dict)
    resources: Resources = Field(default_factory=Resources)


class Slurm(Settings):
    template: RelativePath | None = None
    max_queued: Annotated[int, Field(ge=1)] = 1000
    analysis_jobs: Annotated[int, Field(ge=1)] = 4
    """Into how many jobs, at most, the analysis steps that are ready together are packed."""


class Experiment(Settings):
    """What an experiment may override."""

    inputs: Annotated[list[RelativePath], _OneOrMore] = Field(default_factory=list)
    outputs: Annotated[list[OutputSettings], _OneOrMore] = Field(default_factory=list)
    env: Environment = Field(default_factory=dict)
    ensemble: Ensemble = Field(default_factory=Ensemble)
    timers: TimerSettings | None = None
    checks: dict[str, SerializeAsAny[Check]] | None = None

    @field_validator("outputs")
    @classmethod
    def _outputs_stay_inside(cls, outputs: list[OutputSettings]) -> list[OutputSettings]:
        for output in outputs:
            _below_the_run(output.pattern)
        return outputs

    @field_validator("checks", mode="before")
    @classmethod
    def _each_by_its_kind(cls, given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, list | str):
            given = {str(kind): {} for kind in _listed(given)}
        if not isinstance(given, dict):
            return given
        checks = {}
        for kind, options in given.items():
            if kind not in KINDS:
                raise mistake(unknown_name("check", kind, KINDS), kind)
            try:
                options = {} if options is None else options
                checks[kind] = check_class(kind).model_validate(options, context=info.context)
            except ValidationError as invalid:
                errors: Any = [
                    {**e, "type": _kind_of(e), "loc": (kind, *e["loc"])} for e in invalid.errors()
                ]
                raise ValidationError.from_exception_data(kind, errors) from None
        return checks


def _kind_of(error: Any) -> Any:
    is_ours = error["type"] == "mistake"
    return mistake(error["msg"], *error["ctx"]["below"]) if is_ours else error["type"]


class Definition(Experiment):
    name: Name
    builds: Annotated[
        dict[Name, Annotated[Build, BeforeValidator(lambda b: b or {})]], Field(min_length=1)
    ]
    reference: Name | None = None
    baseline: Name | None = None
    experiments: dict[Name, Annotated[Experiment, BeforeValidator(lambda e: e or {})]] = Field(
        default_factory=dict
    )
    retries: Annotated[int, Field(ge=0, le=100)] = 2
    executor: Literal["local", "slurm"] = "local"
    analysis: Resources = Field(default_factory=Resources)
    slurm: Slurm = Field(default_factory=Slurm)
    workdir: RelativePath = Field(default=Path("runs"), validate_default=True)
    priority: Annotated[int, Field(ge=-1000, le=1000)] = 0
    output_wait: Annotated[float, Field(ge=0, le=3600)] | None = None
    member_output: Literal["keep", "delete"] = "keep"
    on_finish: ShellText | None = None

    @model_validator(mode="after")
    def _reference_is_a_build(self) -> Self:
        if self.reference is not None and self.reference not in self.builds and not self.baseline:
            raise mistake(unknown_name("build", self.reference, self.builds), "reference")
        return self

    def resolved(self) -> dict[str, Experiment]:
        """Give each experiment with what it does not override filled in.

        `env` and `ensemble` are merged key by key; anything else is replaced whole.
        """
        found = {}
        for name, own in (self.experiments or {self.name: Experiment()}).items():
            given = {key: getattr(own, key) for key in own.model_fields_set}
            changes = {key: getattr(own.ensemble, key) for key in own.ensemble.model_fields_set}
            given |= {
                "env": self.env | own.env,
                "ensemble": self.ensemble.model_copy(update=changes),
            }
            merged = {key: getattr(self, key) for key in Experiment.model_fields} | given
            if merged["checks"] is None:
                merged["checks"] = {"ensemble": check_class("ensemble")()}
            found[name] = Experiment.model_construct(**merged)
        return found

    def frozen(self) -> str:
        """Give the definition as JSON that reads back the same from any folder."""
        return self.model_dump_json(exclude_unset=True, by_alias=True)


def read_definition(path: Path) -> Definition:
    """Read a campaign file, or a probtest configuration as the campaign it stands for."""
    if path.suffix.lower() != ".json":
        return read_settings(path, Definition)
    from .probtest import campaign_from_probtest

    folder = path.absolute().parent
    return validate(Definition, campaign_from_probtest(path), source=str(path), folder=folder)
