"""What a metric is: a statistic of each point, and a function of that statistic's means."""

import marshal
import zlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from ..errors import ProbworksError
from .field import LEVEL, MEMBER, Field, from_xarray

if TYPE_CHECKING:
    import xarray as xr

Missing = Literal["propagate", "mask", "skip"]
Side = Literal["forecast", "truth", "both"]
Parts = Mapping[str, Field]
T = TypeVar("T")

MASK = "mask"
"""A part of this name is no statistic: it says which points count."""
COMPONENT = "component"
"""The dimension along which the variables of a vector lie."""


@dataclass(frozen=True)
class Climate:
    """How a statistic reaches the climatology, on the points being scored."""

    at_valid_time: Callable[[str], Field]
    yearly_mean: Callable[[str], Field]


@dataclass(frozen=True)
class Pair:
    """A block of one variable's forecast, and the truth on the same points."""

    forecast: Field
    truth: Field
    variable: str = ""
    units: str = ""
    missing: Missing = "propagate"
    climate: Climate | None = None
    _known: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def shared(self, function: Callable[..., T], *options: Hashable) -> T:
        """Compute `function(pair, *options)` once for all the statistics of this block."""
        key = (function, *options)
        if key not in self._known:
            self._known[key] = function(self, *options)
        result: T = self._known[key]
        return result

    def climatology(self, suffix: str = "", *, yearly_mean: bool = False) -> Field:
        if self.climate is None:
            raise ProbworksError("it needs a climatology, and none was given")
        read = self.climate.yearly_mean if yearly_mean else self.climate.at_valid_time
        return read(self.variable + suffix)


@dataclass(frozen=True)
class Transform:
    """A change to the forecast, the truth or both, before a statistic is taken."""

    definition: str
    """Names it and all its options. Equal definitions are taken to do the same."""
    function: Callable[[Field, str], Field] = field(compare=False)
    """Given a field and the variable's name."""
    on: Side = "both"
    unitless: bool = False
    across: tuple[str, ...] = ()
    """Dimensions that it must see whole."""


@dataclass(frozen=True)
class Statistic:
    """Named parts, computed point by point. All of them are averaged over the same points."""

    definition: str
    """Names it and all its options. Equal definitions are computed once."""
    function: Callable[[Pair], Parts] = field(compare=False)
    transforms: tuple[Transform, ...] = ()
    across: tuple[str, ...] = ()
    """Dimensions that it must see whole."""

    def __str__(self) -> str:
        steps = [f"{step.definition} on {step.on}" for step in self.transforms]
        return ", then ".join([*steps, self.definition])


def _only_part(means: Parts) -> Field:
    if len(means) != 1:
        raise ProbworksError(f"a statistic with the parts {', '.join(means)} needs a `finish`")
    return next(iter(means.values()))


@dataclass(frozen=True)
class Metric:
    statistic: Statistic
    finish: Callable[[Parts], Field] = _only_part
    """From the means of the parts to the score. It is applied last, to pooled means."""
    power: float = 1
    """The score's units are the variable's to this power."""
    best: float | None = -np.inf
    """The score is better the nearer it lies to this; None if it has no better and worse."""
    variables: tuple[str, ...] | None = None
    """Score only these."""
    vector: tuple[str, tuple[str, ...]] | None = None
    """Score one vector instead: its name and the variables that are its components."""

    @property
    def definition(self) -> str:
        """Equal for metrics that rest on the same sums."""
        return f"{self.statistic} of {self.vector[1]}" if self.vector else str(self.statistic)

    def after(self, *transforms: Transform) -> "Metric":
        """This metric of inputs that were first transformed, in the order given."""
        statistic = replace(self.statistic, transforms=transforms + self.statistic.transforms)
        unitless = any(step.unitless for step in transforms)
        return replace(self, statistic=statistic, power=0 if unitless else self.power)

    def only(self, variables: Sequence[str]) -> "Metric":
        names = (variables,) if isinstance(variables, str) else tuple(variables)
        return replace(self, variables=names)

    def per_member(self, *, skip_missing_members: bool = False) -> "Metric":
        """This metric with its statistic averaged over the members at each point."""
        inner, mean = self.statistic, np.nanmean if skip_missing_members else np.mean

        def averaged(pair: Pair) -> Parts:
            return {
                name: part.reduce(mean, MEMBER) if MEMBER in part.dims else part
                for name, part in inner.function(with_members(pair)).items()
            }

        definition = f"{inner.definition}, {mean.__name__} over members"
        return replace(self, statistic=replace(inner, definition=definition, function=averaged))


def with_members(pair: Pair, least: int = 1) -> Pair:
    """Refuse a forecast that is no ensemble."""
    members = pair.forecast.sizes.get(MEMBER, 0)
    if members < least:
        raise ProbworksError(
            f"it needs at least {least} members along the dimension {MEMBER!r}, and the forecast "
            f"has {members}; rename the dimension if it is among {', '.join(pair.forecast.dims)}"
        )
    return pair


def statistic(function: Callable[..., Parts], *options: Any, across: str = "") -> Statistic:
    """The statistic `function(pair, *options)`. Options are numbers, text or lists of them."""
    name = function.__name__.lstrip("_")
    definition = f"{name}({', '.join(map(repr, options))})" if options else name
    return Statistic(definition, lambda pair: function(pair, *options), across=(across,))


def transformed(pair: Pair, transforms: tuple[Transform, ...]) -> Pair:
    """Apply transforms, sharing the first steps between the statistics that have them."""
    for step in transforms:
        pair = pair.shared(_changed, step)
    return pair


def _changed(before: Pair, step: Transform) -> Pair:
    sides = ("forecast", "truth") if step.on == "both" else (step.on,)
    changed: Any = {side: step.function(getattr(before, side), before.variable) for side in sides}
    return replace(before, **changed)


def identity(function: Callable[..., Any]) -> str:
    """Define a user's function: by name and code, or else as this very object."""
    path = f"{function.__module__}:{getattr(function, '__qualname__', '<callable>')}"
    if "<" in path or not isinstance(function, FunctionType) or function.__closure__:
        return f"{path} at {id(function):x}"
    code = function.__code__.replace(co_filename="", co_firstlineno=1)
    content = (
        marshal.dumps(code, 0) + repr((function.__defaults__, function.__kwdefaults__)).encode()
    )
    return f"{path} {zlib.crc32(content):08x}"


def custom_metric(
    function: "Callable[[xr.DataArray, xr.DataArray], xr.DataArray | Mapping[str, xr.DataArray]]",
    finish: "Callable[[Mapping[str, xr.DataArray]], xr.DataArray] | None" = None,
    *,
    power: float = 1,
    best: float | None = -np.inf,
) -> Metric:
    """Make a metric from functions of DataArrays.

    `function(forecast, truth)` gives the statistic at each point, or several by name.
    `finish(means)` turns their means into the score.
    """

    def parts(pair: Pair) -> Parts:
        made = function(pair.forecast.to_xarray(pair.variable), pair.truth.to_xarray(pair.variable))
        named = made if isinstance(made, Mapping) else {"Statistic": made}
        return {str(name): from_xarray(part) for name, part in named.items()}

    def score(means: Parts) -> Field:
        if finish is None:
            return _only_part(means)
        return from_xarray(finish({name: mean.to_xarray() for name, mean in means.items()}))

    return Metric(Statistic(identity(function), parts, across=(LEVEL,)), score, power, best)
