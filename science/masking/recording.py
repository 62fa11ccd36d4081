"""Showing batches to a model, and writing what it saw and said in AtmoRep's layout."""

import json
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ProbworksError
from ..files import write_text
from .archive import Archive
from .capability import Batch, Cubes
from .cutting import TileCutter, cut_cube
from .description import FORMAT
from .design import Design
from .folder import configuration_path, store_path
from .model import Answer, Predict, ask
from .options import TokenField, used_options
from .pieces import Values
from .sampling import MODEL, Place, batches, hidden_tokens
from .stores import StoreWriter

Tokens = NDArray[np.bool_]


def _by_token(cubes: NDArray[Any], field: TokenField) -> NDArray[Any]:
    """View (..., time, latitude, longitude) as (..., three token positions, three within)."""
    split = [size for pair in zip(field.tokens, field.token_size, strict=True) for size in pair]
    return np.moveaxis(cubes.reshape(*cubes.shape[:-3], *split), (-5, -3), (-3, -2))


class Recorder:
    """Evaluates a model into a new folder, one batch at a time."""

    def __init__(self, design: Design, archive: Archive, folder: Path, run: str) -> None:
        self.design, self.archive, self.folder, self.run = design, archive, folder, run
        self._fields = {field.name: field for field in design.fields}
        first = design.masked[0]
        hidden_steps = len(design.hidden_times(first)) * first.token_size[0]
        self._forecast_steps = hidden_steps if design.forecasts else None
        self._stack = ExitStack()
        self._stores: dict[str, StoreWriter] = {}
        self._members: dict[str, int] = {}
        self._first = self._count = 0

    def record(
        self, predict: Predict, cubes: Iterator[Place], progress: Callable[[int], object]
    ) -> None:
        with self._stack:
            cutters = {field.name: self._cutter(field) for field in self.design.fields}
            for number, places in enumerate(batches(self.design, cubes)):
                self._evaluate(predict, cutters, number, places)
                self._first, self._count = places[0].sample - self._count, self._count + len(places)
                progress(self._count)

    def describe(self, saved: Mapping[str, Any], share: range, own: Mapping[str, Any]) -> None:
        """Write the configuration after overrides. What AtmoRep lacks goes under `probworks`."""
        design, archive, options = self.design, self.archive, self.design.options
        spacing = [abs(np.diff(archive.lat[:2])).sum(), (np.diff(archive.lon[:2]) % 360).sum()]
        described = {
            **saved,
            **options.model_dump(mode="json", exclude_none=True, include=used_options(design.mode)),
            "wandb_id": self.run,
            "BERT_strategy": design.strategy,
            "fields_prediction": options.fields_prediction or [[n, 1.0] for n in design.predicted],
            "net_tail_num_nets": max(self._members.values()),
            "n_size": [design.cube[0], *np.multiply(design.cube[1:], spacing).tolist()],
            "probworks": {
                "format": FORMAT,
                "mode": design.mode,
                "samples": [self._first, self._first + self._count],
                "units": archive.units,
                "latitude": archive.lat.tolist(),
                "longitude": archive.lon.tolist(),
                **own,
            },
        }
        if design.tiled:
            dates = design.dates[share.start : share.stop]
            described["dates"] = [date.timetuple()[: 6 if date.minute else 4] for date in dates]
        write_text(configuration_path(self.folder, self.run), json.dumps(described))

    def _cutter(self, field: TokenField) -> Callable[[Place, Values], None]:
        if not self.design.tiled:
            return partial(cut_cube, self.archive, field)
        scratch = self._stack.enter_context(tempfile.TemporaryFile(dir=self.folder))  # noqa: SIM115
        return TileCutter(self.archive, field, scratch)

    def _evaluate(
        self,
        predict: Predict,
        cutters: Mapping[str, Callable[[Place, Values], None]],
        number: int,
        places: Sequence[Place],
    ) -> None:
        design, shown, hidden = self.design, {}, {}
        for name, field in self._fields.items():
            source = np.empty((len(places), len(field.levels), *field.cube), np.float32)
            mask = np.zeros(source.shape, bool)
            hidden[name] = [hidden_tokens(design, field, place.sample) for place in places]
            for place, cube, flags, tokens in zip(places, source, mask, hidden[name], strict=True):
                cutters[name](place, cube)
                if name in design.predicted:
                    self._add_hidden("target", field, place, tokens, cube)
                where: Any = tokens
                if design.strategy != "BERT":  # whole steps, which are quicker to pick
                    where = slice(None), tokens[0, :, 0, 0]
                _by_token(cube, field)[where], _by_token(flags, field)[where] = np.nan, True
                self._add_cube("source", field, place, cube)
            shown[name] = Cubes(source, mask, field.levels, field.token_size)
        rng = np.random.default_rng([design.options.rng_seed, MODEL, places[0].sample])
        batch = Batch(shown, design.predicted, *self._axes(places), design.options.attention, rng)
        for name, answer in ask(predict, batch, self._forecast_steps).items():
            self._add_answer(self._fields[name], places, hidden[name], answer)
            self._add_attention(self._fields[name], places, number, answer)

    def _axes(self, places: Sequence[Place]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        return (
            self.archive.times[[place.steps for place in places],].astype("datetime64[ns]"),
            self.archive.lat[[place.rows for place in places],],
            self.archive.lon[[place.columns for place in places],],
        )

    def _add_answer(
        self, field: TokenField, places: Sequence[Place], hidden: Sequence[Tokens], answer: Answer
    ) -> None:
        members = 0 if answer.ensemble is None else answer.ensemble.shape[1]
        if (before := self._members.setdefault(field.name, members)) != members:
            raise ProbworksError(f"The model gave {field.name!r} {before} members, then {members}.")
        for index, (place, tokens) in enumerate(zip(places, hidden, strict=True)):
            if answer.ensemble is not None:
                ensemble = answer.ensemble[index, :, :, -(self._forecast_steps or 0) :]
                self._add_hidden("ens", field, place, tokens, ensemble)
            mean = ensemble.mean(0, float) if answer.values is None else answer.values[index]
            self._add_hidden("pred", field, place, tokens, mean.astype(np.float32, copy=False))

    def _add_attention(
        self, field: TokenField, places: Sequence[Place], number: int, answer: Answer
    ) -> None:
        for layer, heads in enumerate(answer.attention):
            group = f"{field.name}/batch={number:05}/layer={layer:05}"
            self._add("attention", group, field.levels, *self._axes(places))
            self._stores["attention"].add(f"{group}/heads", heads)

    def _add_hidden(
        self, store: str, field: TokenField, place: Place, tokens: Tokens, cube: Values
    ) -> None:
        """Store what is hidden of (..., level, time, latitude, longitude) in the mode's layout."""
        if self._forecast_steps:
            self._add_cube(store, field, place, cube[..., -self._forecast_steps :, :, :])
            return
        axes = [
            axis.reshape(-1, size)
            for axis, size in zip(self._axes([place]), field.token_size, strict=True)
        ]
        levels = np.moveaxis(_by_token(cube, field), (-7, -6, -5, -4), range(4))
        for level, values, chosen in zip(field.levels, levels, tokens, strict=True):
            time, lat, lon = (axis[at] for axis, at in zip(axes, chosen.nonzero(), strict=True))
            group = f"{field.name}/sample={place.sample:05}/ml={level:05}"
            self._add(store, group, level, time, lat, lon, data=values[chosen])

    def _add_cube(self, store: str, field: TokenField, place: Place, cube: Values) -> None:
        (time,), (lat,), (lon,) = self._axes([place])
        group = f"{field.name}/sample={place.sample:05}"
        self._add(store, group, field.levels, time[-cube.shape[-3] :], lat, lon, data=cube.copy())

    def _add(
        self,
        store: str,
        group: str,
        levels: int | Sequence[int],
        *axes: NDArray[Any],
        **data: Values,
    ) -> None:
        if store not in self._stores:
            writer = StoreWriter(store_path(self.folder, self.run, store))
            self._stores[store] = self._stack.enter_context(closing(writer))
        time, lat, lon = axes
        where = {"datetime": time, "lat": lat.astype(np.float32), "lon": lon.astype(np.float32)}
        self._stores[store].add(group, {**data, "ml": np.array(levels, np.int64), **where})
