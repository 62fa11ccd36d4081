"""Reference files pinned by SHA-256: writing the pins, fetching the files, checking them."""

import hashlib
import json
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from ..errors import ProbworksError
from ..files import sha256, write_text
from ..settings import Settings, validate
from .manifests import read_json
from .settings import Inside, ParityFile, Source
from .sources import Commit, download


class Pins(Settings):
    """The lock file that stands beside a parity file."""

    format: Literal[1]
    source: Source
    """As the parity file named it."""
    ref: str | None = None
    commit: str | None = None
    files: dict[Inside, Annotated[str, Field(pattern="^[0-9a-f]{64}$")]]

    def of(self, paths: Iterable[str]) -> dict[str, str]:
        """Give the hashes of files, and of the files in folders."""
        found: dict[str, str] = {}
        for path in paths:
            below = {k: v for k, v in self.files.items() if f"{k}/".startswith(f"{path}/")}
            if not below:
                raise ProbworksError(f"{path} is not pinned. Run `probworks parity pin`.")
            found |= below
        return found


def lock_path(file: Path) -> Path:
    return file.with_name(f"{file.stem}.lock")


def _listing(root: Path, path: str) -> list[str]:
    below = (root / path).rglob("*") if (root / path).is_dir() else [root / path]
    return sorted(str(file.relative_to(root)) for file in below if file.is_file())


def _folder(file: Path, source: Source, given: Path | None) -> Path | None:
    folder = given or (file.parent / Path(source.folder).expanduser() if source.folder else None)
    if folder and not folder.is_dir():
        raise ProbworksError(f"The goldens' folder {folder} does not exist; name it with --folder.")
    return folder.absolute() if folder else None


def write_pins(file: Path, settings: ParityFile, *, ref: str | None, folder: Path | None) -> Pins:
    """Hash every file that a scenario names, as the source has it now."""
    source, commit = settings.source, None
    if (folder and not source.folder) or (ref and not source.ref):
        raise ProbworksError(
            f"The source in {file} has no {'folder' if folder else 'ref'} to replace."
        )
    ref = ref or source.ref
    wanted = sorted({path for s in settings.scenarios.values() for path in s.pinned})
    with tempfile.TemporaryDirectory() as scratch:
        root = _folder(file, source, folder) or Path(scratch, "files")
        if source.repository and ref:
            commit = Commit(source.repository, ref, beside=file.parent, scratch=Path(scratch))
            for name in (name for path in wanted for name in commit.listing(path)):
                commit.copy(name, root / name)
        elif source.url:
            for path in wanted:
                download(source.url, ref, path, root / path)
        files: dict[str, str] = {}
        for path in wanted:
            if not (names := _listing(root, path)):
                raise ProbworksError(f"{path} is not in {commit.name if commit else root}.")
            files |= {name: sha256(root / name) for name in names}
    pins = Pins(format=1, source=source, ref=ref, commit=commit.id if commit else None, files=files)
    write_text(lock_path(file), pins.model_dump_json(indent=2, exclude_none=True) + "\n")
    return pins


def read_pins(file: Path, settings: ParityFile) -> Pins:
    path = lock_path(file)
    if not path.exists():
        raise ProbworksError(f"{file} has no pins yet. Run `probworks parity pin {file}`.")
    pins = validate(Pins, read_json(path), source=str(path), folder=path.parent)
    if pins.source.ref != settings.source.ref:
        raise ProbworksError(
            f"{file} names the ref {settings.source.ref}, but {path.name} was written when it "
            f"named {pins.source.ref}. Run `probworks parity pin {file}`."
        )
    return pins


@dataclass(frozen=True)
class References:
    """A scenario's pinned files, in a folder of this machine."""

    root: Path
    hashes: Mapping[str, str]

    def problems(self, paths: Iterable[str]) -> list[str]:
        """Hold the files at or below `paths` against their pins."""
        present = {name for path in paths for name in _listing(self.root, path)}
        found = [f"{name} is not among the pinned files" for name in present - set(self.hashes)]
        for name, pinned in self.hashes.items():
            if name not in present:
                found.append(f"the pinned file {name} is missing from {self.root}")
            elif (actual := sha256(self.root / name)) != pinned:
                found.append(f"{name} has changed: SHA-256 {actual[:12]}, pinned {pinned[:12]}")
        return sorted(found)


def fetch(
    file: Path,
    source: Source,
    pins: Pins,
    paths: Iterable[str],
    *,
    cache: Path,
    folder: Path | None,
) -> Path:
    """Give a folder with the files: the source's own, `folder` instead, or one in the cache."""
    hashes = pins.of(paths)
    if local := _folder(file, source, folder):
        return local
    root = cache / "goldens" / hashlib.sha256(json.dumps(pins.files).encode()).hexdigest()[:16]
    stale = [n for n, h in hashes.items() if not (root / n).is_file() or sha256(root / n) != h]
    with tempfile.TemporaryDirectory() as scratch:
        copy: Callable[[str, Path], None] = partial(
            download, source.url or "", pins.commit or pins.ref
        )
        if stale and source.repository and not source.url:
            ref = pins.commit or pins.ref or ""
            copy = Commit(source.repository, ref, beside=file.parent, scratch=Path(scratch)).copy
        for name in stale:
            copy(name, root / name)
    return root
