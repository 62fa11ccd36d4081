"""Running a scenario's model in a fresh process."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import NoVerdictError
from .manifests import read_json
from .settings import Scenario

_DRIVER = Path(__file__).with_name("driver.py")


@dataclass(frozen=True)
class Run:
    directory: Path
    log: Path
    seconds: tuple[float, ...] = ()
    megabytes: float = 0


def _merged(*layers: dict[str, Any]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for key, value in (item for layer in layers for item in layer.items()):
        nested = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if nested else value
    return merged


def _interpreter(scenario: Scenario, beside: Path) -> str:
    given = scenario.python if scenario.function and scenario.python else sys.executable
    return str(beside / Path(given).expanduser()) if "/" in given else given


def run_model(
    name: str, scenario: Scenario, *, beside: Path, references: Path, scratch: Path, times: int = 1
) -> Run:
    """Run `times` over in one process, each time in an empty folder below `scratch`.

    The model is given the very values that were checked against the script and the manifest.
    """
    folders = [scratch / f"run-{n + 1}" for n in range(times)]
    for folder in folders:
        folder.mkdir()
    parameters, figures, log = (scratch / n for n in ("parameters.json", "figures.json", "run.log"))
    layers = (scenario.parameters, scenario.numbers, scenario.options, scenario.overrides)
    parameters.write_text(json.dumps(_merged(*layers, scenario.wrong), default=str))
    order = {"command": scenario.command, "function": scenario.function}
    text = json.dumps({**order, "folders": folders, "figures": figures}, default=str)
    environment = {
        **os.environ,
        **scenario.env,
        "PROBWORKS_SCENARIO": name,
        "PROBWORKS_PARITY_DIR": str(beside),
        "PROBWORKS_REFERENCES": str(references),
        "PROBWORKS_PARAMETERS": str(parameters),
    }
    with log.open("wb") as output:
        code = subprocess.call(
            [_interpreter(scenario, beside), _DRIVER, text],
            cwd=scratch,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    if code or not figures.exists():
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - 2000))
            tail = file.read().decode(errors="replace").strip()
        raise NoVerdictError(f"the model stopped with exit code {code}; see {log}\n{tail}")
    measured = read_json(figures)
    return Run(folders[-1], log, tuple(measured["seconds"]), measured["megabytes"])
