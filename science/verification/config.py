"""A verification as a file or a campaign describes it, and the objects that it stands for."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from ..errors import ProbworksError
from ..settings import RelativePath, Settings, Text, mistake
from . import catalogue
from .aggregation import Aggregation
from .blocks import blaming
from .catalogue import BINS, LOADERS, METHODS, METRICS, STEPS, TRANSFORMS, WEIGHTS, Catalogue, Entry
from .engine import Evaluation
from .inference import Method
from .loader import Loader
from .loaders import Newest
from .metric import Metric, Missing
from .times import duration, instant, series

Share = Annotated[float, Field(ge=0, strict=True)]
Name = Annotated[Text, Field(pattern=r"^\w[\w+-]{0,63}$")]


def _checking(check: Callable[[Any, Path], Any]) -> BeforeValidator:
    def validator(given: Any, info: ValidationInfo) -> Any:
        try:
            return check(given, (info.context or {}).get("folder") or Path.cwd())
        except ProbworksError as error:
            raise mistake(str(error)) from None

    return BeforeValidator(validator)


def _below(check: Callable[[], Any], *keys: str | int) -> Any:
    """Blame a mistake on the value at `keys`."""
    try:
        return check()
    except ValueError as error:
        context = getattr(error, "context", None) or {"message": str(error), "below": ()}
        raise mistake(context["message"], *keys, *context["below"]) from None


def _entries(of: Catalogue, given: Any, folder: Path) -> list[Entry]:
    items = given if isinstance(given, list) else [given]
    return [_below(lambda: of.checked(item, folder), n) for n, item in enumerate(items)]  # noqa: B023


def _with_list(entry: Entry, key: str, of: Catalogue, folder: Path) -> Entry:
    return entry | {key: _below(lambda: _entries(of, entry.get(key, []), folder), key)}


def _metric(name: Any, given: Any, folder: Path) -> Entry:
    if not re.fullmatch(r"\w[\w+-]{0,63}", str(name)):
        raise mistake(f"a result is named with up to 64 letters, digits, _ and -, not {name!r:.80}")
    entry = METRICS.checked(given, folder, str(name))
    catalogue.typed(list[str] | str | None, "variables", entry.get("variables"))
    catalogue.typed(bool, "per_member", entry.get("per_member", False))
    return _with_list(entry, "transforms", TRANSFORMS, folder)


def _metrics(given: Any, folder: Path) -> dict[str, Entry]:
    names = [given] if isinstance(given, str) else given
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        given = dict.fromkeys(names)
    if not isinstance(given, dict) or not given:
        raise mistake("expected a list of metrics, or names of results with their options")
    return {str(k): _below(lambda: _metric(k, v, folder), k) for k, v in given.items()}  # noqa: B023


def source(kind: str, *, in_run: bool = False) -> BeforeValidator:
    """Check a path, an entry with a `path`, or a list of them of which the newest run is taken.

    A path `in_run` stays relative, and may be left out.
    """

    def check(given: Any, folder: Path) -> Any:
        if isinstance(given, list) and given and not any(isinstance(g, list) for g in given):
            return [_below(lambda: check(item, folder), n) for n, item in enumerate(given)]  # noqa: B023
        entry = LOADERS.checked({"path": given} if isinstance(given, str) else given, folder, kind)
        if not isinstance(path := entry.get("path", "" if in_run else None), str):
            raise mistake("expected a file's name, or keys with values of which one is `path`")
        if not in_run:
            entry["path"] = catalogue.beside(folder, path)
        elif path.startswith(("/", "~")) or ".." in Path(path).parts or "://" in path:
            raise mistake("this names a file in each run's directory; others go under `forecasts`")
        return _with_list(entry, "interpolation", STEPS, folder)

    return _checking(check)


def _times(parse: Callable[[Any], Any]) -> BeforeValidator:
    return _checking(lambda given, _: given if given is None or series(given, parse).size else None)


def _method(given: Any, folder: Path) -> Entry:
    entry = METHODS.checked(given, folder, "t_hac")
    alpha = catalogue.typed(_ALPHA, "alpha", entry.get("alpha", 0.05))
    null = catalogue.typed(float, "null_value", entry.get("null_value", 0))
    return entry | {"alpha": alpha, "null_value": null}


_ALPHA = Annotated[float, Field(gt=0, lt=1)]
Source = Entry | list[Entry]


class Averaging(Settings):
    reduce: list[Text] | None = None
    weights: Annotated[list[Entry], _checking(lambda g, at: _entries(WEIGHTS, g, at))] = Field(
        [{"by": "area"}]
    )
    bins: Annotated[list[Entry], _checking(lambda g, at: _entries(BINS, g, at))] = Field([])
    missing: Missing = "propagate"


class Verification(Settings):
    """What `verify` and the skill check have in common."""

    forecast: Annotated[Source, source("forecast")]
    truth: Annotated[Source, source("analysis")]
    metrics: Annotated[dict[str, Entry], _checking(_metrics)]
    baseline: Annotated[Source, source("forecast")] | None = None
    climatology: Annotated[Source, source("climatology")] | None = None
    static: RelativePath | None = None
    variables: list[Text] | None = Field(None, min_length=1)
    levels: list[int | float] | None = Field(None, min_length=1)
    init_times: Annotated[Any, _times(instant)] = None
    lead_times: Annotated[Any, _times(duration)] = None
    aggregation: Averaging = Field(default_factory=Averaging.model_construct)
    inference: Annotated[Entry, _checking(_method)] | None = None
    margin: Share | None = None
    """By what share of its own distance from a perfect score the baseline may be missed."""
    absolute_margins: dict[Text, Share] = Field({})
    """By `{metric}.{variable}` or metric, in the score's units. They replace `margin`."""

    @property
    def judged(self) -> bool:
        return self.margin is not None or bool(self.absolute_margins)

    def _make(self, of: Catalogue, entries: list[Entry]) -> list[Any]:
        return [of.make(entry, static=self.static) for entry in entries]

    def loader(self, given: Source) -> Loader:
        if isinstance(given, list):
            if any(entry["interpolation"] != given[0]["interpolation"] for entry in given):
                raise ProbworksError("sources in a list must have the same `interpolation`")
            sources: Any = [LOADERS.make(entry, entry["path"]) for entry in given]
            return Newest(sources, self._make(STEPS, given[0]["interpolation"]))
        made: Loader = LOADERS.make(given, given["path"])
        made.interpolation = [*made.interpolation, *self._make(STEPS, given["interpolation"])]
        return made

    def made_metrics(self) -> dict[str, Metric]:
        made = {}
        for name, entry in self.metrics.items():
            with blaming(f"The metric {name}"):
                metric: Metric = METRICS.make(entry)
                metric = metric.per_member() if entry.get("per_member") else metric
                metric = metric.after(*self._make(TRANSFORMS, entry["transforms"]))
                limited = entry.get("variables") is not None
                made[name] = metric.only(entry["variables"]) if limited else metric
        return made

    def made_aggregation(self, averaging: Averaging) -> Aggregation:
        with blaming("The aggregation"):
            factors = self._make(WEIGHTS, averaging.weights), self._make(BINS, averaging.bins)
        return Aggregation(averaging.reduce, *factors, averaging.missing)

    def method(self) -> tuple[Method, float, float]:
        """The method of inference, its alpha and its null value."""
        entry = self.inference or _method(None, Path())
        with blaming("inference"):
            return METHODS.make(entry), entry["alpha"], entry["null_value"]

    def evaluation(
        self, forecast: Source, averaging: Averaging, like: Evaluation | None = None
    ) -> Evaluation:
        """Open the inputs. `like` gives the times, levels and variables that are not stated."""
        return Evaluation(
            self.loader(forecast),
            like.truth if like else self.loader(self.truth),
            like.metrics if like else self.made_metrics(),
            aggregation=self.made_aggregation(averaging),
            climatology=self.climatology and self.loader(self.climatology),
            variables=like.variables if like else self.variables,
            levels=like.levels if like else self.levels,
            init_times=like.starts if like else self.init_times,
            lead_times=like.leads if like else self.lead_times,
        )


class VerifyFile(Verification):
    name: Text | None = None
    """The forecast's label in scorecards."""
    aggregations: dict[Name, Averaging] = Field({})
    output: RelativePath | None = None
    state: RelativePath | None = None
    statistics: RelativePath | None = None

    @model_validator(mode="after")
    def _coherent(self) -> "VerifyFile":
        if self.aggregations and "aggregation" in self.model_fields_set:
            raise mistake("give either `aggregation` or `aggregations`", "aggregations")
        if self.judged and not self.baseline:
            key = "absolute_margins" if self.margin is None else "margin"
            raise mistake("a margin needs a `baseline` to hold the forecast against", key)
        if self.statistics and self.statistics.suffix != ".zarr":
            raise mistake("statistics go to a store whose name ends in .zarr", "statistics")
        return self
