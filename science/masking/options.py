"""AtmoRep's modes, fields and options, read as its users write them."""

import copy
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    StrictBool,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from ..settings import Settings, mistake, unknown_name

Mode = Literal[
    "BERT",
    "forecast",
    "global_forecast",
    "fixed_location",
    "temporal_interpolation",
    "global_forecast_range",
]
Triple = tuple[int, int, int]

MAX_SAMPLES = 1_000_000
MAX_DATES = 100_000


def _no_boolean(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError(f"expected a number, not {str(given).lower()}")
    return given


def in_any_case(names: Iterable[str]) -> BeforeValidator:
    """Take these names however they are capitalised."""
    usual = {name.lower(): name for name in names}
    return BeforeValidator(lambda x: usual.get(x.lower(), x) if isinstance(x, str) else x)


Number = BeforeValidator(_no_boolean)
Count = Annotated[int, Field(ge=1, le=MAX_SAMPLES), Number]
Month = Annotated[int, Field(ge=1, le=12), Number]
Index = Annotated[int, Field(ge=0, le=1 << 62), Number]
_DATE_PARTS: TypeAdapter[Any] = TypeAdapter(list[int])


@dataclass(frozen=True)
class TokenField:
    """What evaluation needs of one entry of `fields`."""

    name: str
    levels: tuple[int, ...]
    tokens: Triple
    token_size: Triple
    rate: float
    """The largest share of tokens that BERT hides; 0 for a field that is never masked."""

    @property
    def cube(self) -> Triple:
        time, rows, columns = (
            n * size for n, size in zip(self.tokens, self.token_size, strict=True)
        )
        return time, rows, columns


_NAME = Annotated[str, Field(pattern=r"^\w[\w .+-]*$")]
_PARTS: tuple[tuple[str, Any], ...] = (
    ("a name of letters, digits and _ . + -", _NAME),
    (
        "a list that starts with 1 (dynamic) or 0 (static)",
        Annotated[list[Any], Field(min_length=1)],
    ),
    ("a list of whole levels, 0 for the surface", Annotated[list[Index], Field(min_length=1)]),
    ("three numbers of tokens: time, latitude, longitude", tuple[Count, Count, Count]),
    ("three token sizes: time, latitude, longitude", tuple[Count, Count, Count]),
    (
        "a list of rates between 0 and 1",
        Annotated[list[Annotated[float, Field(ge=0, le=1)]], Field(min_length=1)],
    ),
)


def read_field(entry: Any, position: int) -> TokenField:
    """Read `[name, [dynamic, ...], levels, tokens, token size, rates, ...]`."""
    if not isinstance(entry, list | tuple) or len(entry) < len(_PARTS):
        raise ValueError(
            f"fields[{position}] must be a list such as "
            "[temperature, [1], [123, 137], [12, 6, 12], [3, 9, 9], [0.5]]"
        )
    parts = []
    for index, (meaning, kind) in enumerate(_PARTS):
        try:
            parts.append(TypeAdapter(kind).validate_python(entry[index]))
            valid = index != 1 or entry[1][0] in (0, 1)
        except ValidationError:
            valid = False
        if not valid:
            raise ValueError(
                f"fields[{position}][{index}] must be {meaning}, not {entry[index]!r:.80}"
            )
    name, (dynamic, *_), levels, tokens, token_size, (rate, *_) = parts
    if len(set(levels)) < len(levels):
        raise ValueError(f"fields[{position}][2] names a level twice")
    return TokenField(name, tuple(levels), tokens, token_size, rate if dynamic else 0.0)


def read_date(given: Any) -> datetime:
    """Read `[year, month, day, hour]` or ISO 8601 text, as a time in UTC."""
    try:
        if isinstance(given, list | tuple) and 4 <= len(given) <= 6:
            return datetime(*_DATE_PARTS.validate_python(given))
        date = given if isinstance(given, datetime) else datetime.fromisoformat(given)
        return date.astimezone(UTC).replace(tzinfo=None) if date.tzinfo else date
    except (TypeError, ValueError, OverflowError):
        raise ValueError(
            f"{given!r:.80} is no date; write [2021, 2, 10, 12] or 2021-02-10T12:00"
        ) from None


def _several_dates(given: Any) -> Any:
    numbers = isinstance(given, list | tuple) and given and isinstance(given[0], int)
    return [given] if numbers or isinstance(given, str | datetime) else given


Date = Annotated[datetime, BeforeValidator(read_date)]
Listed = BeforeValidator(lambda given: [given] if isinstance(given, int) else given)


class Options(Settings):
    """The options once the saved configuration, the mode's defaults and overrides are applied."""

    fields: list[Any] = Field(min_length=1)
    fields_prediction: list[tuple[str, float]] | None = None
    years_val: Annotated[list[Index], Listed, Field(min_length=1)] | None = None
    num_samples_validate: Count = 128
    batch_size_validation: Count = 1
    time_sampling: Count = 1
    rng_seed: Index = 0
    forecast_num_tokens: Count = 1
    idx_time_mask: Annotated[list[Index], Listed, Field(min_length=1)] | None = None
    dates: Annotated[list[Date], BeforeValidator(_several_dates)] = Field([], max_length=MAX_DATES)
    token_overlap: tuple[Index, Index] = (0, 0)
    cur_date: Date = datetime(2018, 1, 1, 6)
    num_steps: Annotated[Count, Field(le=MAX_DATES)] = 62
    step_hours: Count = 12
    pos: tuple[Annotated[float, Field(ge=-90, le=90)], float] = (33.55, 18.25)
    months: Annotated[list[Month], Listed] = Field(list(range(1, 13)), min_length=1)
    num_t_samples_per_month: Annotated[Count, Field(le=10_000)] = 2
    attention: StrictBool = False
    with_pytest: StrictBool = False

    @model_validator(mode="before")
    @classmethod
    def _fields_are_needed(cls, given: Any) -> Any:
        if "fields" not in given:
            raise mistake("give `fields`, or a saved `configuration` that holds them")
        return given


_ALIASES = {
    "years_test": "years_val",
    "years": "years_val",
    "batch_size": "batch_size_validation",
    "seed": "rng_seed",
}
_ALWAYS = {"fields", "fields_prediction", "batch_size_validation", "time_sampling", "rng_seed"}
_ALWAYS |= {"attention", "with_pytest"}
_SAMPLED = {"years_val", "num_samples_validate"}
_TILED = {"forecast_num_tokens", "token_overlap"}
_USED: dict[Mode, set[str]] = {
    "BERT": _SAMPLED,
    "forecast": _SAMPLED | {"forecast_num_tokens"},
    "temporal_interpolation": _SAMPLED | {"idx_time_mask"},
    "fixed_location": {"years_val", "pos", "months", "num_t_samples_per_month"},
    "global_forecast": _TILED | {"dates"},
    "global_forecast_range": _TILED | {"cur_date", "num_steps", "step_hours"},
}
_DEFAULTS: dict[Mode, dict[str, Any]] = {
    "BERT": {"num_samples_validate": 10},
    "forecast": {"num_samples_validate": 128, "forecast_num_tokens": 1},
    "temporal_interpolation": {"num_samples_validate": 128},
    "fixed_location": {"years_val": [2018]},
    "global_forecast": {"batch_size_validation": 1},
    "global_forecast_range": {"forecast_num_tokens": 2, "token_overlap": [0, 0]},
}
_KEY = re.compile(r"(\w+)((?:\[-?\d{1,9}\])*)")


def used_options(mode: Mode) -> set[str]:
    """Name the options that have an effect in a mode."""
    return _ALWAYS | _USED[mode]


def _replace(holder: Any, name: str, indices: list[int], value: Any) -> None:
    """Do `holder[name][i][j]... = value`."""
    key: str | int = name
    for index in indices:
        inner = holder[key] = list(holder[key]) if isinstance(holder[key], tuple) else holder[key]
        if not isinstance(inner, list):
            raise ValueError(f"{name} is not a list")
        if not -len(inner) <= index < len(inner):
            raise ValueError(f"{name} has {len(inner)} element(s), so there is no [{index}]")
        holder, key, name = inner, index, f"{name}[{index}]"
    holder[key] = value


def _unshared(value: Any) -> Any:
    """Copy nested lists so that an override of one YAML alias leaves the others alone."""
    return [_unshared(item) for item in value] if isinstance(value, list) else copy.copy(value)


def apply_options(mode: Mode, saved: Mapping[str, Any], given: Mapping[str, Any]) -> Options:
    """Lay the mode's defaults and then the `given` options over a saved configuration."""
    used = used_options(mode)
    inherited = {"years_val": saved.get("years_test")} | dict(saved)
    inherited |= {"attention": False, "rng_seed": None, "with_pytest": False}
    merged = {key: inherited[key] for key in used if inherited.get(key) is not None}
    merged = {key: _unshared(value) for key, value in (merged | _DEFAULTS[mode]).items()}
    spelled: dict[str, str] = {}
    for key, value in sorted(given.items(), key=lambda item: "[" in item[0]):
        match = _KEY.fullmatch(key.replace(" ", ""))
        name = _ALIASES.get(match[1], match[1]) if match else key
        if not match or name not in Options.model_fields:
            known = [*Options.model_fields, *_ALIASES]
            raise mistake(unknown_name("option", key, known), "options", key)
        if name not in used:
            modes = " and ".join(other for other in _USED if name in _USED[other])
            raise mistake(f"has no effect in mode {mode}; it is for {modes}", "options", key)
        if not match[2] and name in spelled:
            raise mistake(f"sets the same option as {spelled[name]!r}", "options", key)
        spelled[name] = key
        merged.setdefault(name, Options.model_fields[name].get_default())
        try:
            indices = [int(index) for index in re.findall(r"-?\d+", match[2])]
            _replace(merged, name, indices, _unshared(value))
        except ValueError as error:
            raise mistake(str(error), "options", key) from None
    try:
        return Options.model_validate(merged)
    except ValidationError as invalid:
        error_ = invalid.errors()[0]
        message = error_["msg"].removeprefix("Value error, ")
        if not error_["loc"]:
            raise mistake(message) from None
        if error_["type"] != "value_error":
            message = f"{message[0].lower()}{message[1:]}, not {error_['input']!r:.80}"
        name = str(error_["loc"][0])
        if name in spelled:
            raise mistake(message, "options", spelled[name]) from None
        raise mistake(f"{name}: {message}") from None
