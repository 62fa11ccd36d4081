"""What a mode and its options hide, where and when."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from ..settings import unknown_name
from .options import MAX_SAMPLES, Mode, Options, TokenField, Triple, read_field

MAX_BATCH_VALUES = 1 << 31


@dataclass(frozen=True)
class Design:
    """What is hidden, where and when. Raises ValueError for options that cannot work together."""

    mode: Mode
    options: Options
    fields: tuple[TokenField, ...]

    @classmethod
    def of(cls, mode: Mode, options: Options) -> "Design":
        fields = tuple(read_field(entry, index) for index, entry in enumerate(options.fields))
        design = cls(mode, options, fields)
        design._check_fields()
        design._check_masks()
        if design.tiled:
            design._check_tiling()
        return design

    @property
    def tiled(self) -> bool:
        return self.mode.startswith("global_forecast")

    @property
    def forecasts(self) -> bool:
        return "forecast" in self.mode

    @property
    def strategy(self) -> str:
        """AtmoRep's `BERT_strategy`."""
        return "BERT" if self.mode == "fixed_location" else self.mode.removesuffix("_range")

    @property
    def cube(self) -> Triple:
        return self.fields[0].cube

    @property
    def masked(self) -> list[TokenField]:
        return [field for field in self.fields if field.rate]

    @property
    def predicted(self) -> tuple[str, ...]:
        named = self.options.fields_prediction
        names = [field.name for field in self.masked] if named is None else dict(named)
        return tuple(names)

    @cached_property
    def dates(self) -> list[datetime]:
        """The last valid time of each global forecast, earliest first."""
        options = self.options
        if self.mode == "global_forecast":
            return sorted(options.dates)
        step = timedelta(hours=options.step_hours)
        return [options.cur_date + step * (index + 1) for index in range(options.num_steps)]

    @property
    def months(self) -> list[tuple[int, int]]:
        """The years and months that `fixed_location` samples."""
        years, months = set(self.options.years_val or ()), set(self.options.months)
        return [(year, month) for year in sorted(years) for month in sorted(months)]

    @property
    def size(self) -> int:
        """How many dates, or else samples, there are: the units that tasks can share out."""
        if self.tiled:
            return len(self.dates)
        if self.mode == "fixed_location":
            return len(self.months) * self.options.num_t_samples_per_month
        return self.options.num_samples_validate

    def hidden_times(self, field: TokenField) -> list[int]:
        """The token positions in time that are hidden everywhere; none under BERT's masking."""
        count = field.tokens[0]
        if self.forecasts:
            return list(range(max(count - self.options.forecast_num_tokens, 0), count))
        if self.mode == "temporal_interpolation":
            return sorted(set(self.options.idx_time_mask or [count // 2]))
        return []

    def _check_fields(self) -> None:
        names = [field.name for field in self.fields]
        for field in self.fields:
            if names.count(field.name) > 1:
                raise ValueError(f"fields holds {field.name!r} twice")
            if field.cube != self.cube:
                raise ValueError(
                    f"tokens times token size is {list(field.cube)} for {field.name!r} but "
                    f"{list(self.cube)} for {names[0]!r}; all fields must span the same cube"
                )
        levels = sum(len(field.levels) for field in self.fields)
        if math.prod(self.cube) * levels * self.options.batch_size_validation > MAX_BATCH_VALUES:
            raise ValueError(f"a batch would hold more than {MAX_BATCH_VALUES:,} values, the limit")
        if self.size > MAX_SAMPLES:
            raise ValueError(f"more than {MAX_SAMPLES:,} samples, the limit")
        if self.mode == "fixed_location" and not self.size:
            raise ValueError("mode fixed_location needs the option years_test: [2018]")
        if not self.predicted:
            raise ValueError("no field is masked and predicted, so there is nothing to score")
        for name in self.predicted:
            if name not in names:
                raise ValueError(f"fields_prediction: {unknown_name('field', name, names)}")
            if name not in [field.name for field in self.masked]:
                raise ValueError(f"fields_prediction: {name!r} is static or has the rate 0")

    def _check_masks(self) -> None:
        option = "forecast_num_tokens" if self.forecasts else "idx_time_mask"
        for field in self.masked:
            hidden, count = self.hidden_times(field), field.tokens[0]
            if not hidden:
                if math.ceil(field.rate * math.prod(field.tokens)) >= math.prod(field.tokens):
                    raise ValueError(
                        f"the rate {field.rate:g} can hide the whole cube of {field.name!r}"
                    )
            elif hidden[-1] >= count:
                raise ValueError(f"{option}: {field.name!r} has the time tokens 0 to {count - 1}")
            elif len(hidden) == count:
                raise ValueError(
                    f"{option} hides the whole cube: {field.name!r} has {count} token(s) in time"
                )
            elif count != self.masked[0].tokens[0]:
                raise ValueError(f"in mode {self.mode}, masked fields need equal tokens in time")

    def _check_tiling(self) -> None:
        overlap, tokens = self.options.token_overlap, self.fields[0].tokens[1:]
        if any(2 * shared > count for shared, count in zip(overlap, tokens, strict=True)):
            raise ValueError(
                f"token_overlap {list(overlap)} is more than half of a tile's {list(tokens)} tokens"
            )
        if not self.dates:
            raise ValueError("mode global_forecast needs the option dates: [[2021, 2, 10, 12]]")
        if len(set(self.dates)) < len(self.dates):
            raise ValueError("dates holds a date twice")
