"""Copies of the files a campaign was submitted with, so that later edits change nothing."""

import glob
import hashlib
import os
import shutil
import stat
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from ..db.records import Frozen
from ..science.errors import ProbworksError
from ..tasks.provenance import pin

MAX_FILES = 20_000


class Freezer:
    def __init__(self, campaign_directory: Path) -> None:
        self._workdir = campaign_directory.parent.resolve()
        self.folder = campaign_directory / "_frozen"
        self._origins: dict[Path, Path] = {}
        self._users: dict[Path, set[str]] = defaultdict(set)

    def _copy(self, source: Path, target: Path, depth: int = 0) -> None:
        if source.is_dir():
            if depth > 30:
                raise ProbworksError(
                    f"{source} is nested over 30 folders deep: is a link circular?"
                )
            target.mkdir()
            for child in sorted(source.iterdir()):
                if child.resolve() != self._workdir and child.name not in (".git", "__pycache__"):
                    self._copy(child, target / child.name, depth + 1)
            return
        if not source.is_file():
            raise ProbworksError(f"The input {source} does not exist, or is not a regular file.")
        if len(self._origins) >= MAX_FILES:
            raise ProbworksError(f"The inputs hold over {MAX_FILES:,} files, the limit ({source}).")
        shutil.copyfile(source, target)
        target.chmod(stat.S_IMODE(source.stat().st_mode) | stat.S_IWUSR | stat.S_IRUSR)
        self._origins[target] = source

    def _once(self, key: Path, sources: Callable[[], list[Path]], experiment: str) -> list[Path]:
        """Planning a campaign again, to add members, finds the first copies."""
        folder = self.folder / hashlib.sha256(os.fsencode(key)).hexdigest()[:12]
        if not folder.exists():
            found = sources()
            folder.mkdir(parents=True)
            for source in found:
                if (folder / source.name).exists():
                    raise ProbworksError(f"{key} matches two inputs named {source.name}.")
                self._copy(source, folder / source.name)
        self._users[folder].add(experiment)
        return sorted(folder.iterdir())

    def freeze(self, path: Path, experiment: str) -> Path:
        path = Path(os.path.normpath(path)) if path.name == ".." else path
        return self._once(path, lambda: [path], experiment)[0]

    def freeze_matches(self, pattern: Path, base: Path, experiment: str) -> list[Path]:
        """Freeze a file, a folder or what a pattern matches. `base` is taken literally."""

        def sources() -> list[Path]:
            below = str(pattern.relative_to(base) if pattern.is_relative_to(base) else pattern)
            if pattern.exists() or glob.escape(below) == below:
                return [pattern.resolve() if pattern.name == ".." else pattern]
            if found := glob.glob(below, root_dir=base):  # noqa: PTH207 - may be absolute
                return [base / name for name in sorted(found)]
            raise ProbworksError(f"The input pattern {below!r} matches nothing in {base}.")

        return self._once(pattern, sources, experiment)

    def pins(self) -> list[Frozen]:
        return [
            Frozen(
                path=str(copy),
                origin=str(self._origins[copy]),
                sha256=digest,
                experiments=sorted(
                    self._users[self.folder / copy.relative_to(self.folder).parts[0]]
                ),
            )
            for copy, digest in pin(list(self._origins)).items()
        ]
