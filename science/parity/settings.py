"""The parity file: where the goldens are, how to run the model, and what counts as a match."""

# ruff: noqa: RUF012 (pydantic copies mutable defaults)
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ..errors import ProbworksError
from ..settings import Settings, Text, mistake, unknown_name


def _no_truth_value(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError(f"expected a number, not {str(given).lower()}")
    return given


def _split(given: Any) -> Any:
    return [name.strip() for name in given.split(",")] if isinstance(given, str) else given


def _lower(given: Any) -> Any:
    return given.strip().lower() if isinstance(given, str) else given


def inside(path: str) -> str:
    """Refuse a path that leaves the folder it starts from."""
    pure = PurePosixPath(path)
    if pure.is_absolute() or ".." in pure.parts or not pure.parts or not path.isprintable():
        raise ValueError(f"{path!r} must be a relative path without '..'")
    return str(pure)


def _filled(path: str, name: str, case: str) -> str:
    return inside(path.replace("{name}", name).replace("{case}", case))


def _pattern(text: str) -> str:
    try:
        groups = re.compile(text).groups
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    if not groups:
        raise ValueError("the pattern has no group in parentheses")
    return text


def _series_pattern(text: str) -> str:
    names = re.compile(_pattern(text)).groupindex
    if "step" not in names or len(names) < 2:
        raise ValueError("the pattern needs the group (?P<step>...) and one for each series")
    return text


def _no_login(address: str) -> str:
    if re.match(r"https?://[^/]*@|\w+://[^/:]*:[^/]*@", address):
        raise ValueError("a login would end up in reports; put it in ~/.netrc instead")
    return address


Limit = Annotated[float, Field(ge=0), BeforeValidator(_no_truth_value)]
Names = Annotated[list[Text], BeforeValidator(_split)]
Inside = Annotated[Text, AfterValidator(inside)]
Address = Annotated[Text, AfterValidator(_no_login)]
SeriesPattern = Annotated[Text, AfterValidator(_series_pattern)]
Exact = Annotated[Literal["exact"], BeforeValidator(_lower)]


class Source(Settings):
    """A folder, or a git repository, or a URL. Beside a repository, the URL serves downloads."""

    folder: Text | None = None
    repository: Address | None = None
    ref: Text | None = None
    url: Address | None = None
    doi: Text | None = None

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if bool(self.folder) == bool(self.repository or self.url):
            raise mistake("give either `folder`, or `repository` or `url`")
        if bool(self.ref) != bool(self.repository or "{ref}" in (self.url or "")):
            raise mistake("`ref` goes with `repository` or a `url` with {ref}, which need it")
        if self.url and not re.match(r"https?://.*\{path\}", self.url):
            raise mistake("expected http:// or https://, and {path} for each file's path", "url")
        return self


class Bounds(Settings):
    max_abs_error: Limit | None = None
    mae: Limit | None = None
    exact: Names = []


class Scenario(Bounds):
    """One run of the model against one golden. Pinned paths may hold {name} and {case}."""

    case: Text = ""
    golden: Inside | None = None
    manifest: Inside | None = None
    script: Inside | None = None
    log: Inside | None = None
    inputs: list[Inside] = []
    variant_of: Text | None = None

    command: Text | None = None
    function: Text | None = None
    python: Text | None = None
    env: dict[str, Text] = {}
    output: Inside | None = None

    parameters: dict[Text, Any] = {}
    """Transcribed from the script, where each must follow its name."""
    numbers: dict[Text, Any] = {}
    """Transcribed from the script, where each may stand anywhere."""
    overrides: dict[Text, Any] = {}
    """What the golden's run changed in the script, as its manifest says."""
    options: dict[Text, Any] = {}
    """The model's own, which nothing checks."""
    wrong: dict[Text, Any] = {}
    """What a control gets wrong on purpose."""

    keys: Names = []
    step: Text | None = None
    ignore: Names = []
    allow_nan: bool = False
    iterations: Exact | None = None
    max_error_rel: Limit | None = None
    series: dict[Text, Limit | Exact] = {}
    log_pattern: SeriesPattern | None = None
    run_log_pattern: SeriesPattern | None = None
    time_pattern: Annotated[Text, AfterValidator(_pattern)] | None = None
    expect: Annotated[Literal["match", "differs", "fails"], BeforeValidator(_lower)] = "match"
    bounds: Bounds | None = None

    @property
    def pinned(self) -> list[str]:
        return [*filter(None, (self.golden, self.manifest, self.script, self.log)), *self.inputs]

    @property
    def series_limits(self) -> dict[str, float]:
        """The relative error allowed in each series."""
        given = {"iterations": self.iterations, "max_error": self.max_error_rel, **self.series}
        return {k: 0.0 if isinstance(v, str) else v for k, v in given.items() if v is not None}

    def _fault(self) -> tuple[str, str] | None:
        """Find a key that is missing, or that would have no effect."""
        bounded = self.bounds and (self.bounds.max_abs_error, self.bounds.mae) != (None, None)
        layers = Counter([*self.parameters, *self.numbers, *self.options])
        twice = [name for name, count in layers.items() if count > 1]
        faults = [
            ("golden", not self.golden, "the key 'golden' is missing"),
            ("output", not self.output, "the key 'output' is missing"),
            ("function", self.command and self.function, "give `command` or `function`, not both"),
            ("function", ":" not in (self.function or ":"), "expected FILE.py:NAME"),
            (
                "parameters",
                (self.parameters or self.numbers) and not self.script,
                "transcribed values need the `script` they come from; `options` are not checked",
            ),
            (
                "options",
                twice,
                f"{', '.join(twice)} may stand under one of `parameters`, `numbers`, `options`; "
                "change a transcribed value under `overrides` or `wrong`",
            ),
            (
                "overrides",
                (self.overrides or self.variant_of) and not self.manifest,
                "`overrides` and `variant_of` need the `manifest` that confirms them",
            ),
            (
                "series",
                self.series_limits and not (self.manifest or (self.log and self.log_pattern)),
                "a series needs a `manifest`, or a `log` with its `log_pattern`",
            ),
            (
                "expect",
                (self.expect == "differs") != bool(bounded),
                "`expect: differs` and `bounds: {max_abs_error: ..., mae: ...}` go together",
            ),
            ("wrong", self.wrong and self.expect != "fails", "`wrong` goes with `expect: fails`"),
        ]
        return next(((key, message) for key, found, message in faults if found), None)


class Case(Settings):
    """An entry of the catalogue: a case that the reference implementation can run."""

    components: Names = []
    missing: Names = []


class ParityFile(Settings):
    source: Source
    defaults: Scenario = Field(default_factory=Scenario)
    scenarios: dict[Text, Scenario] = Field(min_length=1)
    catalogue: dict[Text, Case] = {}

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for name, own in self.scenarios.items():
            values = dict(vars(self.defaults))
            for key in own.model_fields_set:
                value = getattr(own, key)
                values[key] = values[key] | value if isinstance(value, dict) else value
            case = values["case"] = values["case"] or name.partition("/")[0]
            for key in ("golden", "manifest", "script", "log", "output"):
                values[key] = values[key] and _filled(values[key], name, case)
            values["inputs"] = [_filled(path, name, case) for path in values["inputs"]]
            scenario = self.scenarios[name] = own.model_copy(update=values)
            if fault := scenario._fault():
                raise mistake(fault[1], "scenarios", name, fault[0])
            if self.catalogue and case not in self.catalogue:
                raise mistake(unknown_name("case", case, self.catalogue), "scenarios", name, "case")
        return self

    def chosen(self, names: Sequence[str]) -> dict[str, Scenario]:
        """Give the named scenarios, or all."""
        for name in names:
            if name not in self.scenarios:
                raise ProbworksError(unknown_name("scenario", name, self.scenarios))
        return {name: self.scenarios[name] for name in names or self.scenarios}
