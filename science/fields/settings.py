"""One entry of a campaign's `outputs:`."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, model_validator

from ..settings import Settings, Text


def _pattern(text: str) -> str:
    from .outputs import check_pattern

    return check_pattern(text)


Names = Annotated[list[Text], BeforeValidator(lambda x: [x] if isinstance(x, str) else x)]
Format = Annotated[
    Literal["auto", "netcdf", "hdf5", "zarr", "grib", "csv"],
    BeforeValidator(lambda x: x.lower() if isinstance(x, str) else x),
]


class OutputSettings(Settings):
    """The keys are those of probtest's file specification. "auto" is found from the file."""

    pattern: Annotated[Text, AfterValidator(_pattern)]
    """A glob below the run's directory. A bare string is taken for this key."""
    type: Text = "NetCDF"
    """Only a label: rows of stats are filed under `type:pattern`."""
    format: Format = "auto"
    time_dim: Text | None = "auto"
    """With null, each file is one step."""
    horizontal_dims: Names | None = None
    """Tried in order; `lat:lon` reduces both."""
    fill_value_key: Text | None = "auto"
    """The attribute that holds the value of missing cells; null keeps them as numbers."""
    parser_args: dict[str, Any] | None = None
    """For text tables: arguments of `pandas.read_csv`."""
    variables: Names | None = None
    """Take only these. Names may hold wildcards."""
    exclude: Names = []  # noqa: RUF012
    optional: bool = False
    """Whether the pattern may match nothing."""

    @model_validator(mode="before")
    @classmethod
    def _bare_pattern(cls, given: Any) -> Any:
        return {"pattern": given} if isinstance(given, str) else given
