"""The settings of an evaluation, in a file of their own or in a campaign."""

from typing import Annotated, Any, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, model_validator

from ..errors import ProbworksError
from ..settings import RelativePath, Settings, Text, mistake
from .criteria import limits_by_field
from .description import read_configuration
from .design import Design
from .options import Mode, Number, Options, apply_options, in_any_case
from .scores import OverlapRule

BASELINES = ("persistence", "interpolation")

Limit = Annotated[float, Field(ge=0), Number]
Paths = Annotated[
    list[RelativePath],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
]

# What AtmoRep's own tests allow, in the field's unit.
_PYTEST_LIMITS, _PYTEST_OTHERS = {"temperature": 3.0, "total_precip": 1.0}, 0.2


def _model_name(name: str) -> str:
    module, _, attribute = name.partition(":")
    parts = [*module.split("."), *attribute.split(".")]
    if name not in BASELINES and not all(map(str.isidentifier, parts)):
        raise ValueError(f"expected persistence, interpolation or module:object, not {name!r}")
    return name


ModelName = Annotated[str, in_any_case(BASELINES), AfterValidator(_model_name)]


class Evaluation(Settings):
    """What is hidden and how it is scored, whatever the model and the data."""

    mode: Annotated[Mode, in_any_case(get_args(Mode))]
    configuration: RelativePath | None = None
    """The `model_id*.json` of a trained model, which the options are laid over."""
    fields: list[Any] | None = None
    options: dict[str, Any] = Field({})
    overlap_rule: OverlapRule = "last"
    max_rmse: Limit | dict[str, Limit] | None = None

    _saved: dict[str, Any] = PrivateAttr()
    _design: Design = PrivateAttr()

    @model_validator(mode="before")
    @classmethod
    def _options_in_their_place(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            option = str(key).partition("[")[0] in {*Options.model_fields, "years_test", "seed"}
            if option and key not in cls.model_fields:
                raise mistake("this is an option; put it under `options:`", key)
        return given

    @model_validator(mode="after")
    def _resolve(self) -> Self:
        try:
            self._saved = read_configuration(self.configuration) if self.configuration else {}
            if self.fields is not None:
                self._saved |= {"fields": self.fields, "fields_prediction": None}
            options = apply_options(self.mode, self._saved, self.options)
            self._design = Design.of(self.mode, options)
            limits_by_field(self.max_rmse, self._design.predicted)
        except (ProbworksError, OverflowError) as error:
            raise ValueError(str(error)) from None
        return self

    @property
    def design(self) -> Design:
        return self._design

    @property
    def saved(self) -> dict[str, Any]:
        return self._saved

    @property
    def limits(self) -> dict[str, float]:
        """The largest RMSE allowed for each field that has a limit."""
        tested = self.design.predicted if self.design.options.with_pytest else ()
        usual = {name: _PYTEST_LIMITS.get(name, _PYTEST_OTHERS) for name in tested}
        return usual | limits_by_field(self.max_rmse, self.design.predicted)


RunId = Annotated[Text, Field(pattern=r"^[A-Za-z0-9][\w.-]{0,99}$")]


class EvaluationFile(Evaluation):
    """The file that `evaluate run` reads."""

    model: ModelName
    arguments: dict[str, Any] = Field({})
    data: Paths = Field(min_length=1)
    results: RelativePath = Field("results", validate_default=True)
    id: RunId | None = None
