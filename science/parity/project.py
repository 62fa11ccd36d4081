"""A parity file with its pins, and what can be done with each of its scenarios."""

import hashlib
import re
import shutil
import statistics
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import NoVerdictError, ProbworksError
from ..settings import read_settings
from .pins import Pins, References, fetch, read_pins
from .running import Run, run_model
from .scenarios import Finding, check_provenance, judge_run, text_of
from .settings import ParityFile


@dataclass(frozen=True)
class Project:
    file: Path
    settings: ParityFile
    pins: Pins
    cache: Path
    folder: Path | None
    """A local copy of the goldens that stands in for their source."""
    python: str | None = None
    """Replaces every scenario's `python`."""

    @classmethod
    def open(
        cls, file: Path, cache: Path, folder: Path | None = None, python: str | None = None
    ) -> "Project":
        settings = read_settings(file, ParityFile)
        return cls(file, settings, read_pins(file, settings), cache, folder, python)

    def references(self, name: str) -> References:
        """Fetch a scenario's files, unless they are at hand."""
        paths, source = self.settings.scenarios[name].pinned, self.settings.source
        root = fetch(self.file, source, self.pins, paths, cache=self.cache, folder=self.folder)
        return References(root, self.pins.of(paths))

    def fingerprint(self, name: str) -> str:
        """Changes with the scenario's definition or pins, and so tells a stale result."""
        scenario = self.settings.scenarios[name]
        text = f"{scenario.model_dump()}{self.pins.of(scenario.pinned)}"
        return hashlib.sha256(text.encode()).hexdigest()

    def _run(self, name: str, references: References, out: Path, times: int) -> Run:
        scenario = self.settings.scenarios[name]
        if not scenario.command and not scenario.function:
            raise ProbworksError(f"The scenario {name} has no `command` or `function` to run.")
        out.mkdir(parents=True, exist_ok=True)
        return run_model(
            name,
            scenario.model_copy(update={"python": self.python or scenario.python}),
            beside=self.file.absolute().parent,
            references=references.root,
            scratch=Path(tempfile.mkdtemp(prefix=f"{file_name(name)}-", dir=out.absolute())),
            times=times,
        )

    def judge(self, name: str, out: Path, *, draw: bool) -> Finding:
        """Check provenance, run the model and compare. Only a run that did not pass is kept."""
        scenario, references = self.settings.scenarios[name], self.references(name)
        if broken := check_provenance(name, scenario, references):
            return broken
        try:
            run = self._run(name, references, out, 1)
        except NoVerdictError as error:
            return Finding("error", str(error), name)
        try:
            finding = judge_run(name, scenario, references, run, draw=draw)
        except ProbworksError as error:
            finding = Finding("error", str(error), name)
        if finding.outcome == "pass":
            shutil.rmtree(run.log.parent, ignore_errors=True)
        else:
            finding.details["directory"] = str(run.directory)
        return finding

    def time(self, name: str, out: Path, repeats: int) -> dict[str, Any]:
        """Time one warm-up and `repeats` runs in a fresh process; give the error if that fails."""
        from ..timing.runs import seconds_in

        scenario, references = self.settings.scenarios[name], self.references(name)
        if broken := check_provenance(name, scenario, references):
            return {"name": name, "error": broken.summary}
        try:
            run = self._run(name, references, out, repeats + 1)
        except NoVerdictError as error:
            return {"name": name, "error": str(error)}
        shutil.rmtree(run.log.parent, ignore_errors=True)
        logged, seconds = None, run.seconds[1:]
        if scenario.log and scenario.time_pattern:
            with suppress(ProbworksError):
                for match in re.finditer(
                    scenario.time_pattern, text_of(references.root / scenario.log)
                ):
                    logged = seconds_in(match[1] or "", scenario.log)
        return {
            "name": name,
            "seconds": seconds,
            "median": statistics.median(seconds),
            "peak_megabytes": run.megabytes,
            "includes_start_up": bool(scenario.command),
            "reference_seconds": logged,
        }


def file_name(scenario: str) -> str:
    """Make a name safe for a file, keeping different names different."""
    safe = re.sub(r"[^\w-]", "_", scenario, flags=re.ASCII)[:100]
    return (
        safe if safe == scenario else f"{safe}-{hashlib.sha256(scenario.encode()).hexdigest()[:6]}"
    )
