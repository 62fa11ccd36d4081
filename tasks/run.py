"""The step that runs a model: stage its inputs, perturb them, run the command, find the outputs."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..science.errors import ProbworksError
from .live import LiveJob
from .order import AttemptError
from .provenance import executables, pin_outputs
from .step import Job, Result, Sample


def _files_below(path: Path) -> Iterator[Path]:
    if path.is_dir():
        for folder, _, names in os.walk(path):
            yield from (Path(folder, name) for name in names)
    else:
        yield path


def edit_text(
    path: Path, values: Mapping[str, str], member: int, seed: int, amplitude: float
) -> bytes:
    """Give a namelist or script as a member gets it. Bytes that are not edited stay as they are."""
    from ..science.ensemble.namelist import edit_assignments

    def filled(value: str) -> str:
        value = value.replace("{member}", str(member)).replace("{seed}", str(seed))
        return value.replace("{amplitude}", repr(amplitude))

    text = path.read_bytes().decode(errors="surrogateescape")
    try:
        edited = edit_assignments(text, {key: filled(value) for key, value in values.items()})
    except ProbworksError as error:
        raise ProbworksError(f"Cannot edit {path.name}: {error}") from None
    return edited.encode(errors="surrogateescape")


def _stage(directory: Path, params: Mapping[str, Any], member: int) -> None:
    seed, amplitude = params["seed"], params["amplitude"]
    for source in map(Path, params["inputs"]):
        copy = shutil.copytree if source.is_dir() else shutil.copy
        copy(source, directory / source.name)
    for change in params["perturb"]:
        from ..science.fields.perturb import perturb_file

        path = directory / change["file"]
        perturb_file(path, path, change["variables"], seed=seed, amplitude=amplitude)
    for change in params["edit"]:
        path = directory / change["file"]
        path.write_bytes(edit_text(path, change["set"], member, seed, amplitude))


class _Outputs:
    """What the run wrote. An input that it left untouched is no output, whatever its name."""

    def __init__(self, directory: Path, patterns: list[str], optional: list[str]) -> None:
        self._directory, self._patterns = directory, patterns
        self._required = [pattern for pattern in patterns if pattern not in optional]
        self._inputs = {}
        for path in (path for pattern in patterns for path in self._matches(pattern)):
            stamp = path.stat().st_mtime_ns // 10**9 * 10**9 - 2 * 10**9
            os.utime(path, ns=(stamp, stamp))  # older than any write, even by a coarse clock
            self._inputs[path] = path.stat().st_mtime_ns

    def _matches(self, pattern: str) -> Iterator[Path]:
        for path in self._directory.glob(pattern):
            yield from filter(Path.exists, _files_below(path))

    def _written(self, pattern: str) -> list[Path]:
        found = ((path, path.stat()) for path in self._matches(pattern))
        return [path for path, s in found if s.st_size and s.st_mtime_ns != self._inputs.get(path)]

    def missing(self) -> list[str]:
        return [pattern for pattern in self._required if not self._written(pattern)]

    def collect(self) -> list[Path]:
        for path, stamp in self._inputs.items():
            if path.exists() and path.stat().st_mtime_ns == stamp:
                path.unlink()
        return sorted({path for pattern in self._patterns for path in self._written(pattern)})


def _timers(job: LiveJob) -> list[Sample]:
    if not job.params["timers"]:
        return []
    from ..science.timing.sources import read_timers

    found = read_timers(job.params["timers"], job.directory, job.ledger.log)
    return [Sample(name, seconds) for name, seconds in found]


def run_model(job: Job) -> Result:
    from ..science.timing.runs import WALL_TIME

    assert isinstance(job, LiveJob)
    member, command = job.ledger.order.member or 0, job.params["command"]
    _stage(job.directory, job.params, member)
    outputs = _Outputs(job.directory, job.params["outputs"], job.params["optional"])
    programs = executables(command, job.environ, job.directory)
    job.facts["executables"] = [{"path": path, "sha256": pin} for path, pin in programs.items()]
    job.execute([shutil.which("bash") or "/bin/bash", "-c", command], lambda: not outputs.missing())
    if missing := outputs.missing():
        raise AttemptError("model", f"exit code 0, but no output matches {', '.join(missing)}")
    written, seconds = outputs.collect(), job.facts["wall_seconds"]
    pins = pin_outputs(written, seconds=seconds, member=member)
    names = [str(path.relative_to(job.directory)) for path in written]
    job.facts["files"] = [
        {"path": n, "sha256": pins[p]} for n, p in zip(names, written, strict=True)
    ]
    return Result({"outputs": names}, samples=[Sample(WALL_TIME, seconds), *_timers(job)])
