"""YAML files read into typed settings, with the line of every mistake."""

import difflib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError
from ruamel.yaml import MappingNode, Node, SequenceNode

from .errors import ProbworksError
from .yamlfile import parse_yaml


def unknown_name(what: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is no known `what`, and offer the nearest one."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1, cutoff=0.5)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"known: {', '.join(choices) or 'none'}"
    return f"unknown {what} {name!r}; {hint}"


def mistake(message: str, *below: str | int) -> PydanticCustomError:
    """Make the error a validator raises to blame a key `below` the value it was given."""
    return PydanticCustomError("mistake", "{message}", {"message": message, "below": below})


class Settings(BaseModel):
    """A block of a settings file. Unknown keys are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, given: Any) -> Any:
        if isinstance(given, dict):
            known = {field.alias or name for name, field in cls.model_fields.items()}
            for key in given:
                if key not in known:
                    raise mistake(unknown_name("key", key, known), key)
        return given


S = TypeVar("S", bound=Settings)


def _as_typed(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return getattr(value, "spelling", str(value)) if isinstance(value, int | float) else value


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder") or Path.cwd()
    return folder / path.expanduser()


Text = Annotated[str, BeforeValidator(_as_typed)]
"""Text, even where it looks like a number: `1.10` stays `1.10`."""

RelativePath = Annotated[Path, BeforeValidator(_as_typed), AfterValidator(_beside_the_file)]
"""A path given relative to the settings file; absolute once read."""


def _locate(root: Node | None, trail: Sequence[str | int]) -> tuple[int, list[str]]:
    """Follow pydantic's trail, which also names union branches, through the file."""
    node, line, keys = root, 0, []
    for part in trail:
        if isinstance(node, MappingNode):
            for key, value in node.value:
                if key.value == str(part):
                    node, line = value, key.start_mark.line
                    keys.append(str(part))
                    break
        elif isinstance(node, SequenceNode) and isinstance(part, int) and part < len(node.value):
            node = node.value[part]
            line = node.start_mark.line
    return line + 1, keys


def _describe(error: ErrorDetails, root: Node | None, source: str) -> str:
    line, keys = _locate(root, (*error["loc"], *error.get("ctx", {}).get("below", ())))
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "missing":
        message = f"the key {error['loc'][-1]!r} is missing"
    elif error["type"] in ("model_type", "dict_type"):
        message = "expected keys with values"
    elif error["type"] not in ("mistake", "value_error"):
        message = f"{message[0].lower()}{message[1:]}, not {error['input']!r:.80}"
    if root is None:
        keys = [str(part) for part in error["loc"]]
    where = f"{source}, line {line}" if root else source
    return ": ".join(filter(None, (where, ".".join(keys), message)))


def validate(
    model: type[S], given: Any, *, source: str, folder: Path, root: Node | None = None
) -> S:
    """Turn plain values into settings. `source` names them in messages; paths start at `folder`."""
    try:
        return model.model_validate(given, context={"folder": folder})
    except ValidationError as invalid:
        # Of the branches of a union, the one that got furthest says most.
        errors = invalid.errors()
        first = [error for error in errors if error["loc"][:1] == errors[0]["loc"][:1]]
        best = max(first, key=lambda error: (error["type"] == "mistake", len(error["loc"])))
        raise ProbworksError(_describe(best, root, source)) from None


def read_settings(path: Path, model: type[S]) -> S:
    """Read and validate a whole file, or raise one message with the line of the first mistake."""
    given, root = parse_yaml(path)
    return validate(model, given, source=str(path), folder=path.absolute().parent, root=root)
