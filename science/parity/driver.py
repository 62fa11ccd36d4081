"""Runs and times a model. It is started by path, in a Python that need not have probworks."""

import importlib
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def _model(order: dict[str, Any]) -> Callable[[], Any]:
    if order["command"]:

        def shell() -> None:
            if code := subprocess.call(order["command"], shell=True):
                sys.exit(code if code > 0 else 128 - code)

        return shell
    file, _, name = order["function"].rpartition(":")
    path = Path(os.environ["PROBWORKS_PARITY_DIR"], file)
    here = str(Path(__file__).resolve().parent)  # its modules must not hide the model's
    sys.path[:] = [str(path.parent), *(folder for folder in sys.path if folder != here)]
    function = getattr(importlib.import_module(path.stem), name)
    parameters = Path(os.environ["PROBWORKS_PARAMETERS"]).read_text()
    return lambda: function(json.loads(parameters), Path(os.environ["PROBWORKS_REFERENCES"]))


def _plain(value: Any) -> Any:
    """Turn a nest of mappings, NumPy's and pandas' values too, into text by text."""
    if hasattr(value, "items"):
        return {str(key): _plain(item) for key, item in value.items()}
    return None if value is None else str(value)


def _peak_kilobytes(order: dict[str, Any]) -> int:
    children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    # This process's own ru_maxrss would start from that of its parent.
    own = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return children if order["command"] else max(children, int(own))


def main(order: dict[str, Any]) -> None:
    """Run once in each of the folders, and print nothing of its own."""
    model, seconds = _model(order), []
    for folder in order["folders"]:
        os.chdir(folder)
        start = time.perf_counter()
        record = model()
        seconds.append(time.perf_counter() - start)
        if isinstance(record, dict):
            kept = {key: _plain(record[key]) for key in ("series", "versions") if key in record}
            Path("record.json").write_text(json.dumps(kept))
    figures = {"seconds": seconds, "megabytes": _peak_kilobytes(order) / 1024}
    Path(order["figures"]).write_text(json.dumps(figures))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
