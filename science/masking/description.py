"""What a reader needs of `model_id*.json`, the configuration beside a folder's stores."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ..errors import ProbworksError
from ..jsonfile import parse_object
from .options import Date, Index, Mode
from .scores import OverlapRule

FORMAT = 1
MAX_BYTES = 64 << 20

Hours = Annotated[float, Field(gt=0, lt=1e7)]


def _leading(count: int) -> BeforeValidator:
    return BeforeValidator(lambda entry: entry[:count] if isinstance(entry, list) else entry)


class _Lenient(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)


class Notes(_Lenient):
    """What AtmoRep does not record, under the key `probworks`."""

    format: Annotated[int, Field(le=FORMAT)] = FORMAT
    mode: Mode | None = None
    samples: tuple[Index, Index] | None = None
    units: dict[str, str] = Field(default={})
    latitude: list[float] = Field(default=[])
    longitude: list[float] = Field(default=[])
    step_hours: Hours | None = None
    overlap_rule: OverlapRule = "last"


class Description(_Lenient):
    strategy: str = Field(alias="BERT_strategy")
    fields: list[Annotated[tuple[str, Any, list[Index]], _leading(3)]]
    fields_prediction: list[Annotated[tuple[str], _leading(1)]] = Field(default=[])
    dates: list[Date] | None = None
    time_sampling: Hours = 1
    probworks: Notes = Field(default_factory=Notes)


def read_configuration(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ProbworksError(f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit.")
        return parse_object(path.read_bytes(), path)
    except OSError as error:
        raise ProbworksError(f"Cannot read {path}: {error.strerror}.") from None


def read_description(path: Path) -> Description:
    try:
        return Description.model_validate(read_configuration(path))
    except ValidationError as invalid:
        error = invalid.errors()[0]
        if error["loc"] == ("probworks", "format"):
            raise ProbworksError(f"{path} was written by a newer probworks.") from None
        where, cause = ".".join(map(str, error["loc"])), error["msg"].removeprefix("Value error, ")
        raise ProbworksError(f"{path}: {where}: {cause[0].lower()}{cause[1:]}.") from None
