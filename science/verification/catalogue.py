"""What a configuration file can name. An entry's options are the parameters of its function."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ..errors import ProbworksError
from ..settings import mistake, unknown_name
from ..userfile import import_file, users_code
from . import api
from .gridded import Gridded
from .inference import Method
from .loader import Loader
from .metric import Metric, Transform
from .weights import Factor

Entry = dict[str, Any]
"""A name under its catalogue's tag, and options. Paths in it are absolute."""

_FILES = ("thresholds", "truth_thresholds", "offsets", "edges", "land_sea_mask", "orography")
"""Options for which text is the name of a file."""


def is_users(name: str) -> bool:
    return ".py:" in name


def beside(folder: Path, text: Any) -> str:
    return str(text) if "://" in str(text) else str(folder / Path(str(text)).expanduser())


def users_function(name: str) -> Callable[..., Any]:
    """Load `file.py:function`."""
    file, _, attribute = name.rpartition(":")
    function: Callable[..., Any] | None = getattr(import_file(Path(file)), attribute, None)
    if not callable(function):
        raise ProbworksError(f"{file} defines no function {attribute!r}")
    return function


@cache
def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    own = dict(inspect.signature(function).parameters)
    if own.pop("options", None):  # a gridded loader hands them on
        own |= _parameters(Gridded)
    return {name: p for name, p in own.items() if name not in ("source", "keys", "reused")}


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


def typed(annotation: Any, key: str, value: Any) -> Any:
    try:
        return _adapter(annotation).validate_python(value)
    except ValidationError as invalid:
        problem = invalid.errors()[0]["msg"]
        raise mistake(f"{problem[0].lower()}{problem[1:]}, not {value!r:.80}", key) from None


def _as_defined(made: Any, definition: str) -> Any:
    """Define what a user's function made by its name and options, alike in every process."""
    if isinstance(made, Transform):
        return replace(made, definition=definition)
    if not isinstance(made, Metric):
        return made
    steps = [_as_defined(s, f"{definition}[{n}]") for n, s in enumerate(made.statistic.transforms)]
    own = replace(made.statistic, definition=definition, transforms=tuple(steps))
    return replace(made, statistic=own)


@dataclass(frozen=True)
class Catalogue:
    what: str
    tag: str
    """The key under which an entry gives the name."""
    functions: Mapping[str, Callable[..., Any]]
    makes: Any
    common: tuple[str, ...] = ()
    """Keys that any entry may have, and that are left to the caller."""

    def checked(self, given: Any, folder: Path, default: str = "") -> Entry:
        """Check an entry, or a bare name, as far as that needs no data."""
        entry = {self.tag: given} if isinstance(given, str) else given or {}
        if not isinstance(entry, dict):
            raise mistake(f"expected the name of a {self.what}, or keys with values")
        name = entry.get(self.tag, default)
        if not name or not isinstance(name, str):
            raise mistake(f"name the {self.what} under the key {self.tag!r}")
        if is_users(name):
            return entry | {self.tag: beside(folder, name)}
        if name not in self.functions:
            raise mistake(unknown_name(self.what, name, self.functions), self.tag)
        parameters, entry = _parameters(self.functions[name]), entry | {self.tag: name}
        for key in [key for key in entry if key not in (self.tag, *self.common)]:
            if key not in parameters:
                known = [*parameters, *self.common]
                raise mistake(unknown_name(f"option of {name}", key, known), key)
            empty = entry[key] in ("", []) and parameters[key].default != ()
            if empty or entry[key] != entry[key]:
                raise mistake(f"expected a value, not {entry[key]!r}", key)
            if key == "prepare" and not is_users(str(entry[key])):
                raise mistake("expected a function, as `file.py:name`", key)
            if key == "prepare" or (key in _FILES and isinstance(entry[key], str)):
                entry[key] = beside(folder, entry[key])
            if key != "prepare":
                typed(parameters[key].annotation, key, entry[key])
        for key, parameter in parameters.items():
            absent = key not in entry and parameter.default is parameter.empty
            if absent and key not in ("land_sea_mask", "orography"):
                raise mistake(f"{name} needs the option {key!r}")
        return entry

    def make(self, entry: Entry, *first: Any, static: Path | None = None) -> Any:
        """Call the entry's function. `static` is the file of the land-sea mask and orography."""
        name = entry[self.tag]
        options = {k: v for k, v in entry.items() if k not in (self.tag, *self.common)}
        if is_users(name):
            function = users_function(name)
            with users_code(f"{name} failed"):
                made = function(*first, **options)
            if not isinstance(made, self.makes):
                raise ProbworksError(f"{name} gives no {self.what}, but {made!r:.60}")
            return _as_defined(made, f"{Path(name).name}({options})")
        parameters = _parameters(self.functions[name])
        for key, value in options.items():
            annotation = parameters[key].annotation
            made = users_function(value) if key == "prepare" else typed(annotation, key, value)
            options[key] = made
        for key in {"land_sea_mask", "orography"} & parameters.keys() - options.keys():
            if parameters[key].default is inspect.Parameter.empty or "land_from" in options:
                options[key] = static
        return self.functions[name](*first, **options)


def _named(names: str) -> dict[str, Callable[..., Any]]:
    return {name.removeprefix("by_"): getattr(api, name) for name in names.split()}


METRICS = Catalogue(
    "metric",
    "metric",
    _named(
        """bias mae mse rmse forecast_mean truth_mean vector_rmse acc activity error_exceedance
        relative_intensity crps crps_distance wasserstein spread unbiased_mean_rmse
        unbiased_spread_skill rank_histogram ensemble_error_exceedance covered confident
        jaccard_distant opportunism hits false_alarms misses correct_negatives csi accuracy recall
        precision false_alarm_ratio f1 frequency_bias hss ets sedi brier reliability economic_value
        rps ensemble_rps seeps fss energy variogram tiled_energy tiled_variogram"""
    ),
    Metric,
    ("transforms", "variables", "per_member"),
)
TRANSFORMS = Catalogue(
    "transform",
    "transform",
    _named(
        """ensemble_mean ensemble_quantiles exceeds cdf in_bins weibull_probability clip_negative
        shift rename select stack_dimensions tiles"""
    ),
    Transform,
)
WEIGHTS = Catalogue("weight", "by", _named("area station_density"), Factor)
BINS = Catalogue(
    "bin",
    "by",
    _named(
        """regions land_sea latitude_bands longitude_bands by_value by_time_unit by_time_unit_sets
        by_intervals by_sets"""
    ),
    Factor,
)
STEPS = Catalogue(
    "step",
    "step",
    _named("to_grid to_truth to_stations_with_height crop subsample neighbourhood_probability"),
    Callable,
)
METHODS = Catalogue(
    "method",
    "method",
    _named("t_iid t_ar2 t_hac bootstrap_iid bootstrap_cluster bootstrap_stationary"),
    Method,
    ("alpha", "null_value"),
)
_SPARSE: dict[str, Any] = {"stations": api.Stations, "metar": partial(api.Stations, metar=True)}
LOADERS = Catalogue(
    "kind",
    "kind",
    _named("forecast analysis persistence climatology climatological_ensemble constant") | _SPARSE,
    Loader,
    ("path", "interpolation"),
)
