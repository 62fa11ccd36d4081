"""Two layers of moist, rotating shallow water on a doubly periodic C grid.

The dynamics are in vector-invariant form (Sadourny's enstrophy-conserving scheme) with third-order
Runge-Kutta steps. Unresolved gusts follow Lorenz's 1996 equations along each latitude and stir the
flow, which makes it chaotic. Moisture is carried upwind, and rains out in bursts at saturation.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Field: TypeAlias = NDArray[np.floating[Any]]
"""`[level, lat, lon]`, the upper layer first. A state stacks those of `PROGNOSTIC`."""
Timer = Callable[[str], AbstractContextManager[Any]]

PROGNOSTIC = ("h", "u", "v", "gust", "q")
ROWS, COLUMNS = 24, 32
SPACING = 1.1e5
STEP = 900.0
DEPTH = 100.0


@dataclass(frozen=True)
class Parameters:
    """In SI units. Rates are per second."""

    gravity: float = 9.81
    density_ratio: float = 0.5
    coriolis: float = 8e-5
    forcing: float = 8e-5
    stirring: float = 2e-5
    gust_rate: float = 4.5e-5
    viscosity: float = 6e4
    drag: float = 4.2e-6
    cooling: float = 2e-5
    """Restores the layers to their mean depth."""
    evaporation: float = 1.1e-5
    saturation: float = 0.012
    """The humidity at which a layer of the mean depth starts to rain."""
    freezing_depth: float = 1.0
    """Rain falls as snow where a layer is thinner than this, which never happens."""


def _west(field: Field) -> Field:
    return np.concatenate([field[..., -1:], field[..., :-1]], axis=-1)


def _east(field: Field) -> Field:
    return np.concatenate([field[..., 1:], field[..., :1]], axis=-1)


def _south(field: Field) -> Field:
    return np.concatenate([field[..., -1:, :], field[..., :-1, :]], axis=-2)


def _north(field: Field) -> Field:
    return np.concatenate([field[..., 1:, :], field[..., :1, :]], axis=-2)


def initial_state() -> Field:
    """Give weak waves on layers of even depth, with humidity short of saturation."""
    y, x = np.meshgrid(
        *(np.linspace(0, 2 * np.pi, n, endpoint=False) for n in (ROWS, COLUMNS)), indexing="ij"
    )
    layer = np.array([0.0, 1.0])[:, None, None]
    wave = np.sin(2 * x + y + layer) + 0.6 * np.cos(3 * x - 2 * y + 0.4) + 0.4 * np.sin(x + 1)
    u, v, gust = 5 * np.sin(2 * y) + wave, 2 * wave, 2 + 3 * np.sin(7 * x + wave)
    return np.array([DEPTH + wave, u, v, gust, 0.0112 + 2e-4 * wave])


class Model:
    """`regrouped` does the same sums in another order, as a port to other hardware would."""

    def __init__(
        self, parameters: Parameters, *, regrouped: bool = False, timer: Timer = nullcontext
    ) -> None:
        self.parameters, self._regrouped, self._timer = parameters, regrouped, timer
        jets = np.sin(np.linspace(0, 4 * np.pi, ROWS, endpoint=False))
        self._forcing = parameters.forcing * np.array([1.0, 0.5])[:, None, None] * jets[:, None]

    def _slope(self, ahead: Field, behind: Field) -> Field:
        if self._regrouped:
            return ahead * (1 / SPACING) - behind * (1 / SPACING)
        return (ahead - behind) / SPACING

    def _tendency(self, flow: Field) -> Field:
        given, slope = self.parameters, self._slope
        h, u, v, gust = flow
        west, east, south, north = _west(flow), _east(flow), _south(flow), _north(flow)
        change = np.zeros_like(flow)
        with self._timer("continuity"):
            flux_x, flux_y = u * (h + west[0]) / 2, v * (h + south[0]) / 2
            change[0] = slope(flux_x, _east(flux_x)) + slope(flux_y, _north(flux_y))
        with self._timer("momentum"):
            spin = given.coriolis + slope(v, west[2]) - slope(u, south[1])
            energy = (u * u + east[1] * east[1] + v * v + north[2] * north[2]) / 4
            energy[0] += given.gravity * (h[0] + h[1])
            energy[1] += given.gravity * (given.density_ratio * h[0] + h[1])
            v_pair, u_pair = v + west[2], u + south[1]
            change[1] = (spin + _north(spin)) * (v_pair + _north(v_pair)) / 8
            change[2] = -(spin + _east(spin)) * (u_pair + _east(u_pair)) / 8
            change[1] += self._forcing + given.stirring * gust - slope(energy, _west(energy))
            change[2] -= slope(energy, _south(energy))
        with self._timer("diffusion"):
            around = north + south + east + west if self._regrouped else west + east + south + north
            change += given.viscosity / SPACING**2 * (around - 4 * flow)
            change[1:3, 1] -= given.drag * flow[1:3, 1]
            change[0] -= given.cooling * (h - DEPTH)
        with self._timer("gusts"):
            carried = (east[3] - _west(west[3])) * west[3]
            change[3] = given.gust_rate * (carried - gust + 8 + u / 20)
        return change

    def _transport(self, u: Field, v: Field, q: Field) -> Field:
        slope = self._slope
        along = np.where(u > 0, slope(q, _west(q)), slope(_east(q), q))
        across = np.where(v > 0, slope(q, _south(q)), slope(_north(q), q))
        return q - STEP * (u * along + v * across)

    def advance(self, state: Field) -> Field:
        """Take one step in place, and give the rain and the snow that fell, `[2, lat, lon]`."""
        given, flow = self.parameters, state[:4]
        with self._timer("dynamics"):
            stage = flow
            for share in (1 / 3, 1 / 2, 1):
                stage = flow + share * STEP * self._tendency(stage)
            flow[:] = stage
        with self._timer("transport"):
            state[4] = self._transport(state[1], state[2], state[4])
        with self._timer("physics"):
            h, q = state[0], state[4]
            saturated = given.saturation * h / DEPTH
            q += STEP * given.evaporation * (1.2 * given.saturation - q)
            excess = np.where(q > saturated, q - 0.95 * saturated, 0)
            q -= excess
            fallen, frozen = excess * h, h < given.freezing_depth
            h -= fallen - fallen.mean(axis=(1, 2), keepdims=True)  # what rises here sinks elsewhere
        return np.array([np.where(cold, 0, fallen).sum(axis=0) for cold in (frozen, ~frozen)])


def integrate(model: Model, state: Field, outputs: int, every: int) -> dict[str, Field]:
    """Advance `state` in place, and give each variable after `every` steps, `outputs` times."""
    frames = []
    for _ in range(outputs):
        fallen = np.sum([model.advance(state) for _ in range(every)], axis=0)
        frames.append([*state.copy(), *fallen])
    names = (*PROGNOSTIC, "rain", "snow")
    return {name: np.array([frame[n] for frame in frames]) for n, name in enumerate(names)}
