"""What a model is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Cubes:
    """One field of a batch. The arrays are the model's own: it may change them."""

    source: NDArray[np.float32]
    """(sample, level, time, latitude, longitude) in physical units; NaN where hidden or missing."""
    mask: NDArray[np.bool_]
    """Shaped like `source`; true where hidden."""
    levels: tuple[int, ...]
    token_size: tuple[int, int, int]


@dataclass(frozen=True)
class Batch:
    """Masked cubes, none of which shows what another hides."""

    fields: Mapping[str, Cubes]
    predicted: tuple[str, ...]
    """The fields to fill in."""
    datetime: NDArray[np.datetime64]
    """(sample, time)"""
    lat: NDArray[np.float64]
    """(sample, latitude): degrees north, from north to south."""
    lon: NDArray[np.float64]
    """(sample, longitude): degrees east in 0..360, eastwards."""
    attention: bool
    """Whether attention maps are wanted."""
    rng: np.random.Generator
    """Seeded, for a model that draws random numbers."""


@dataclass(frozen=True)
class Prediction:
    """A model's answer, by field. Only the hidden points are read.

    In the forecast modes the time axis may hold just the hidden steps.
    """

    values: Mapping[str, ArrayLike] = field(default_factory=dict)
    """Shaped like the source. Where left out, it is the mean of the ensemble."""
    ensemble: Mapping[str, ArrayLike] = field(default_factory=dict)
    """(sample, member, level, time, latitude, longitude)"""
    attention: Mapping[str, Sequence[Sequence[ArrayLike | None]]] = field(default_factory=dict)
    """For each layer, for each head, an array of any shape."""


@runtime_checkable
class FillsMaskedTokens(Protocol):
    """The one capability that evaluation asks of a model."""

    def predict(self, batch: Batch) -> Prediction | Mapping[str, ArrayLike]:
        """Fill in the hidden points. A mapping stands for `Prediction.values`."""
