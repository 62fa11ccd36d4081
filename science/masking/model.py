"""Finding the model that a configuration names, and checking what it answers."""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from ..errors import ProbworksError
from ..settings import unknown_name
from ..userfile import import_file, users_code
from .capability import Batch, FillsMaskedTokens, Prediction
from .evaluation import BASELINES
from .pieces import Values

Predict = Callable[[Batch], object]


class ModelError(ProbworksError):
    """The model's own code raised. The message holds its traceback."""


def model_file(name: str, folder: Path) -> Path | None:
    """Give the file of `module:object`, if it is one that lies in `folder`."""
    path = folder / f"{name.partition(':')[0]}.py"
    return path if name not in BASELINES and path.is_file() else None


def load_model(
    model: object, arguments: Mapping[str, Any], folder: Path, frozen: str | None = None
) -> Predict:
    """Give the function that predicts, from a baseline's name, `module:object` or the object.

    A class is built with `arguments`; a plain function is called with the batch and `arguments`.
    Modules are looked for in `folder` first. `frozen` is a copy to run in place of `model_file`.
    """
    found: Any = model
    with users_code(f"Cannot load the model {model}"):
        if isinstance(model, str) and frozen:
            module, _, attribute = model.partition(":")
            path = folder / f"{module}.py"
            found = attrgetter(attribute)(import_file(path, {str(path): frozen}))
        elif isinstance(model, str):
            if str(folder) not in sys.path:
                sys.path.insert(0, str(folder))
            built_in = f"{__package__}.baselines:{model}"
            found = resolve_name(built_in if model in BASELINES else model)
        if inspect.isclass(found):
            found, arguments = found(**arguments), {}
    predict = found.predict if isinstance(found, FillsMaskedTokens) else found
    if not callable(predict):
        raise ProbworksError(f"The model {model} is no function and has no method predict(batch).")
    return partial(predict, **arguments)


@dataclass(frozen=True)
class Answer:
    """One field of a prediction, checked. Its time axis ends with the cube's."""

    values: Values | None
    ensemble: Values | None
    attention: list[dict[str, Values]]
    """For each layer, the heads by number."""


def ask(predict: Predict, batch: Batch, forecast_steps: int | None) -> dict[str, Answer]:
    """Call the model, and refuse an answer that does not fit the batch."""
    shapes = {name: batch.fields[name].source.shape for name in batch.predicted}
    known = list(batch.fields)
    with users_code("The model raised an error", ModelError):
        given = predict(batch)
    answer = Prediction(given) if isinstance(given, Mapping) else given
    parts = (
        (answer.values, answer.ensemble, answer.attention) if isinstance(answer, Prediction) else ()
    )
    if not isinstance(answer, Prediction) or not all(isinstance(part, Mapping) for part in parts):
        raise ProbworksError(
            "The model must return {field name: array}, or a Prediction of such mappings; "
            f"it returned a {type(given).__name__}."
        )
    for name in {name for part in parts for name in part}.difference(known):
        raise ProbworksError(f"The model's answer holds an {unknown_name('field', name, known)}")
    if batch.attention and not answer.attention:
        raise ProbworksError("The option attention is set, but the model returned no maps.")
    answers = {}
    for name, shape in shapes.items():
        values = _fitting(answer.values.get(name), name, shape, forecast_steps)
        ensemble = _fitting(
            answer.ensemble.get(name), name, (shape[0], -1, *shape[1:]), forecast_steps
        )
        if values is None and ensemble is None:
            raise ProbworksError(f"The model returned nothing for {name!r}.")
        with users_code(f"The attention maps of {name!r} are not arrays by layer and head"):
            attention = [
                {
                    str(n): np.array(head, np.float32)
                    for n, head in enumerate(layer)
                    if head is not None
                }
                for layer in (answer.attention.get(name, ()) if batch.attention else ())
            ]
        answers[name] = Answer(values, ensemble, attention)
    return answers


def _fitting(given: Any, name: str, shape: tuple[int, ...], steps: int | None) -> Values | None:
    """Require `shape`, in which -1 is any number of members, or only the `steps` of a forecast."""
    if given is None:
        return None
    with users_code(f"The model's answer for {name!r} is no array of numbers"):
        masked = hasattr(given, "filled")
        array = np.asarray(given.astype(np.float32).filled(np.nan) if masked else given, np.float32)
    wanted = list(shape)
    if array.ndim == len(shape):
        wanted[1] = max(array.shape[1], 1) if shape[1] < 0 else shape[1]
        wanted[-3] = array.shape[-3] if steps == array.shape[-3] else shape[-3]
    if list(array.shape) != wanted:
        expected = ", ".join("members" if size < 0 else str(size) for size in shape)
        raise ProbworksError(f"The model gave {name!r} the shape {array.shape}, not ({expected}).")
    return array
