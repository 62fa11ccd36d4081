"""Run the bundled model in the current folder: read init.nc, if there is one, and write out.nc."""

import argparse
from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from .model import STEP, Model, Parameters, initial_state, integrate
from .output import Timers, read_state, write_fields


def _count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    names, types = [field.name for field in fields(Parameters)], ("float64", "float32")
    parser = argparse.ArgumentParser(f"python -m {__package__}", description=__doc__)
    parser.add_argument("--outputs", type=_count, default=12, help="number of output steps")
    parser.add_argument("--every", type=_count, default=6, help="15-minute steps between outputs")
    parser.add_argument("--regrouped", action="store_true", help="do the sums in another order")
    parser.add_argument("--single", choices=names, help="round this constant to float32: a bug")
    parser.add_argument("--compute", choices=types, default=types[0])
    parser.add_argument("--write", choices=types, default=types[0])
    options = parser.parse_args()

    parameters, timers, start = Parameters(), Timers(), Path("init.nc")
    if name := options.single:
        parameters = replace(parameters, **{name: float(np.float32(getattr(parameters, name)))})
    with timers("total"):
        with timers("read_input"):
            state = read_state(start) if start.exists() else initial_state()
        with timers("integrate"):
            model = Model(parameters, regrouped=options.regrouped, timer=timers)
            output = integrate(model, state.astype(options.compute), options.outputs, options.every)
        with timers("write_output"):
            seconds = [STEP * options.every * (n + 1) for n in range(options.outputs)]
            stored = {name: field.astype(options.write) for name, field in output.items()}
            write_fields(Path("out.nc"), stored, seconds)
    print(timers.report())


main()
