"""Veros's circumpolar channel on a grid of 16 x 20 x 7 cells, which runs in seconds."""

import numpy as np
from veros import veros_routine
from veros.core.operators import at, update
from veros.setups import acc

LAYERS = np.array([600.0, 480.0, 360.0, 250.0, 160.0, 100.0, 50.0])  # metres, from the bottom
WRITTEN = ["temp", "salt", "u", "v", "w", "rho", "tke", "eke", "kappaH", "tke_diss", "psi"]


class Channel(acc.ACCSetup):
    @veros_routine
    def set_parameter(self, state):
        super().set_parameter(state)
        state.settings.update(
            identifier="channel",
            nx=16,
            ny=20,
            nz=len(LAYERS),
            A_h=2e6,
            runlen=8 * 86400,
            restart_output_filename="",
        )

    @veros_routine
    def set_grid(self, state):
        grid = state.variables
        for name, spacing in (("dxt", 4.0), ("dyt", 4.0), ("dzt", LAYERS)):
            setattr(grid, name, update(getattr(grid, name), at[...], spacing))

    @veros_routine
    def set_diagnostics(self, state):
        if state.settings.restart_input_filename:  # the spin-up writes only its last state
            state.diagnostics["snapshot"].output_variables = WRITTEN
            state.diagnostics["snapshot"].output_frequency = 86400
