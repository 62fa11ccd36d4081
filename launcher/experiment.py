"""One experiment as its checks see it while a campaign is planned."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..db.records import Database
from ..science.ensemble.seeds import member_seed
from ..science.errors import ProbworksError
from ..tasks.run import edit_text, run_model
from ..tasks.step import Step
from .definition import Definition, Experiment
from .freezer import Freezer


@dataclass
class Planned:
    """Implements `tasks.check.Experiment`."""

    name: str
    settings: Experiment
    definition: Definition
    folder: Path
    reference: str | None
    member_ids: Sequence[int]
    amplitude: float
    revisions: Mapping[str, str]
    freezer: Freezer
    connect: Callable[[], Database]

    @property
    def builds(self) -> Sequence[str]:
        return list(dict.fromkeys(filter(None, [*self.definition.builds, self.reference])))

    @property
    def judged(self) -> Sequence[str]:
        return [build for build in self.definition.builds if build != self.reference]

    @cached_property
    def outputs(self) -> Sequence[Mapping[str, Any]]:
        dump: dict[str, Any] = {"mode": "json", "exclude_unset": True, "by_alias": True}
        return [output.model_dump(**dump) for output in self.settings.outputs]

    @property
    def members(self) -> int:
        return len(self.member_ids)

    @property
    def baseline(self) -> str | None:
        return self.definition.baseline

    @property
    def database(self) -> Database:
        return self.connect()

    def freeze(self, path: Path) -> Path:
        return self.freezer.freeze(path, self.name)

    @cached_property
    def _inputs(self) -> dict[str, Path]:
        """The frozen inputs, by their names in a run's directory."""
        found: dict[str, Path] = {}
        for pattern in self.settings.inputs:
            for copy in self.freezer.freeze_matches(pattern, self.folder, self.name):
                if found.setdefault(copy.name, copy) != copy:
                    raise ProbworksError(f"Two inputs would both be copied to {copy.name}.")
        return found

    def _staged(self, key: str, file: str) -> tuple[str, Path]:
        """Find a file to be changed: its path in a run's directory, and its frozen copy."""
        if self.folder / file in self.settings.inputs:
            file = Path(file).name
        first, *rest = Path(file).parts
        if first not in self._inputs or not self._inputs[first].joinpath(*rest).is_file():
            known = ", ".join(self._inputs) or "none"
            raise ProbworksError(f"ensemble.{key}: {file} is not among the inputs ({known}).")
        return file, self._inputs[first].joinpath(*rest)

    @cached_property
    def _changes(self) -> dict[str, list[dict[str, Any]]]:
        """What members do to their inputs, tried once here so that no run starts in vain."""
        changes: dict[str, list[dict[str, Any]]] = {"perturb": [], "edit": []}
        for perturb in self.settings.ensemble.perturb:
            from ..science.fields.perturb import require_variables

            file, copy = self._staged("perturb", perturb.file)
            try:
                require_variables(copy, perturb.variables)
            except ProbworksError as error:
                raise ProbworksError(str(error).replace(str(copy), perturb.file)) from None
            changes["perturb"].append({"file": file, "variables": perturb.variables})
        for edit in self.settings.ensemble.edit:
            file, copy = self._staged("edit", edit.file)
            edit_text(copy, edit.set, 1, member_seed(1), self.amplitude)
            changes["edit"].append({"file": file, "set": edit.set})
        return changes

    @cached_property
    def _shared(self) -> dict[str, Any]:
        timers = self.settings.timers
        return {
            "inputs": [str(path) for path in self._inputs.values()],
            "outputs": [output.pattern for output in self.settings.outputs],
            "optional": [output.pattern for output in self.settings.outputs if output.optional],
            "timers": timers and timers.model_dump(mode="json"),
        }

    def run(self, build: str, member: int = 0) -> Step:
        stated = self.definition.builds.get(build)
        params = {
            **self._shared,
            **(self._changes if member else {"perturb": [], "edit": []}),
            "command": stated and stated.command,
            "member": member,
            "seed": member_seed(member) if member else 0,
            "amplitude": self.amplitude if member else 0,
            "revision": self.revisions.get(build),
        }
        name = f"{build}/member-{member}/run" if member else f"{build}/run"
        return Step(name, run_model, params, build=build, as_build=True)
