"""From the members' spread to the scale on which a harmless port's distances are about 1.

A port is not a member: its rounding enters at every step and in every field. So the spread is
widened wherever a port is known to exceed it, and never falls below a floor.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..ensemble.tables import Floats, Variable
from .distances import HUGE, MAX, MEAN, MIN, Reference

EARLY_FLOOR = 0.1
"""The share of the amplitude that rounding may have built up to at the first step."""
LOOK_AHEAD = 10.0
"""The most that the next step's spread can widen a spread that has already arrived."""
GROWTH = 3.0
"""The most that growth common to all fields can widen the step before."""
GROWN = 1e3
"""How many amplitudes make a spread that the model has grown, not one that it was given."""
SWITCH_SPREAD = 1e-5
"""A relative spread from which a switch may flip one output step early or late."""
NOISE = 0.01
"""A level whose values are this uncertain holds nothing but rounding."""
_FLOAT32, _FLOAT64 = float(np.finfo(np.float32).eps), float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Storage:
    """The smallest change that a variable's stored type can show."""

    relative: float = _FLOAT64
    absolute: float = 0.0


def _changing(reference: Reference) -> NDArray[np.bool_]:
    """Tell for each variable whether it changes from step to step."""
    both = reference.present[:, 1:] & reference.present[:, :-1]
    moved = (np.diff(reference.values, axis=1) != 0).any(axis=2) & both
    return reference.anywhere(moved.any(axis=1))


def infer_storage(reference: Reference) -> dict[Variable, Storage]:
    """Find the float32 variables from their extremes, since a stats file names no types.

    Round numbers and constant fields fit float32 whatever their type, so they do not count.
    """
    extremes = reference.values[..., MAX:]
    with np.errstate(over="ignore"):
        single = extremes.astype(np.float32)
    misfit = reference.anywhere((single != extremes).any(axis=(1, 2)))
    long = reference.anywhere((single.view(np.uint32) & 0x7F).any(axis=(1, 2)))
    found = ~misfit & long & (_changing(reference) | (reference.steps == 1))
    return {reference.variables[n]: Storage(_FLOAT32) for n in np.flatnonzero(found)}


class Scales:
    """The widening and the floor for one reference."""

    def __init__(
        self, reference: Reference, amplitude: float, storage: Mapping[Variable, Storage]
    ) -> None:
        self.amplitude = amplitude
        stored = [storage.get(variable, Storage()) for variable in reference.variables]
        self.resolution = np.array([each.relative for each in stored])
        packing = np.array([each.absolute for each in stored])[reference.owner] / reference.size
        self.ulp = ulp = np.maximum(self.resolution[reference.owner], packing)[:, None, None]
        size = reference.size / reference.variable_size[reference.owner]
        self._size = np.maximum(size, 1 / HUGE)[:, None, None]
        self._rounding = self.resolution[reference.owner, None, None] / self._size

        steps = np.arange(reference.steps)
        last = np.where(reference.present, steps, 0).max(axis=1, keepdims=True)
        progress = np.clip(np.where(last > 0, steps / np.maximum(last, 1), 1), EARLY_FLOOR, 1)
        # Unlike the other three, the projections see the rounding of every cell at once.
        share = np.dstack([progress, progress, progress, np.ones_like(progress)])
        self.floor = np.maximum(amplitude * share, np.clip(amplitude, ulp, 4 * ulp))
        self.floor[reference.all_zero[reference.owner]] = 1 / HUGE

        off = ~reference.nonzero & reference.present
        flips = (off[:, 1:] != off[:, :-1]) & reference.present[:, 1:]
        flips[:, :1] = False  # many fields are simply not yet computed in the first output
        self._switches = np.pad(flips, ((0, 0), (0, 1))) | np.pad(flips, ((0, 0), (1, 0)))

        by_count = defaultdict(list)
        ends = np.bincount(reference.owner).cumsum()
        for rows in np.split(np.argsort(reference.owner, kind="stable"), ends[:-1]):
            by_count[len(rows)].append(rows)
        self._columns = [np.array(group) for count, group in by_count.items() if count > 2]

    def _looking_ahead(self, now: Floats, ahead: Floats) -> Floats:
        """Rounding is in a field at once, while the perturbation may take a step to get there."""
        arrived = now > self.amplitude
        # Chaos grows rounding and perturbation alike, so it gives rounding no head start.
        rates = np.where(arrived, ahead / np.maximum(now, self.amplitude), np.inf)[..., -1]
        rates.sort(axis=0)
        middle = np.maximum(arrived[..., -1].sum(axis=0) - 1, 0) // 2
        common = np.nan_to_num(rates[middle, np.arange(len(middle))], posinf=1)
        early = np.maximum(now, ahead / np.maximum(common / GROWTH, 1)[:, None])
        np.minimum(early, LOOK_AHEAD * now, out=early, where=arrived)
        return np.where(now > max(SWITCH_SPREAD, GROWN * self.amplitude), ahead, early)

    def widen(self, spread: Floats, floor: Floats | float = 1.0) -> Floats:
        """Turn the RMS of the members' distances, `[row, step, distance]`, into scales.

        `floor` multiplies the floor.
        """
        scale = spread.copy()
        scale[..., MAX] = scale[..., MIN] = np.maximum(spread[..., MAX], spread[..., MIN])
        # A port's rounding can lean one way across a level; the members' noise averages out.
        scale[..., MEAN] = np.maximum(scale[..., MEAN], scale[..., -1])
        np.maximum.accumulate(scale, axis=1, out=scale)
        scale[:, :-1] = self._looking_ahead(scale[:, :-1], scale[:, 1:])
        for rows in self._columns:
            levels = scale[rows]
            median = np.sort(levels, axis=1)[:, (rows.shape[1] - 1) // 2, None]
            # Levels that hold only noise must not blind the others, so absolute spreads cap it.
            sizes = self._size[rows]
            cap = 10 * (levels * sizes).max(axis=1, keepdims=True) / sizes
            scale[rows] = np.maximum(levels, np.minimum(median, cap))
        # What is left of cancelling terms comes and goes, within the variable's own rounding.
        residue = (self._rounding > NOISE) & (scale.max(axis=(1, 2), keepdims=True) > NOISE)
        np.maximum(scale, self._rounding, out=scale, where=residue)
        at_switch = scale[self._switches]
        scale[self._switches] = np.where(at_switch > SWITCH_SPREAD, at_switch + 1, at_switch)
        np.maximum(scale, floor * self.floor[..., : scale.shape[2]], out=scale)
        return scale


def sustained(ratios: Floats) -> Floats:
    """Cap each ratio by its RMS with the larger of the neighbouring steps.

    An error persists and a member's worst value seldom does, so this narrows the limits by more
    than it costs: a lone step still counts with 71 %.
    """
    ratios = np.minimum(ratios, HUGE)
    if ratios.shape[1] == 1:
        return ratios
    neighbour = np.zeros_like(ratios)
    neighbour[:, 1:] = ratios[:, :-1]
    np.maximum(neighbour[:, :-1], ratios[:, 1:], out=neighbour[:, :-1])
    return np.minimum(ratios, np.sqrt((ratios * ratios + neighbour * neighbour) / 2))


def scores(reference: Reference, distances: Floats, scale: Floats) -> Floats:
    """Give each variable's largest sustained distance, in units of the scale."""
    return reference.largest(sustained(distances / scale).max(axis=(1, 2)))
