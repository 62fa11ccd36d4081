"""Running a user's Python file, with the modules beside it, as they are or as they were frozen."""

import ctypes
import os
import pickle
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import TypeVar

from .errors import NoVerdictError, ProbworksError

T = TypeVar("T")

_NAME = "probworks_user_file"
_PR_SET_PDEATHSIG = 1


class _Loader(SourceFileLoader):
    """Takes the code from `source`, while `__file__` stays the original, beside its data."""

    def __init__(self, name: str, original: str, source: str) -> None:
        super().__init__(name, original)
        self.source = source

    def get_code(self, fullname: str) -> CodeType:
        return compile(Path(self.source).read_bytes(), self.source, "exec", dont_inherit=True)


def _homes(folder: Path, name: str) -> tuple[str, str]:
    base = folder.joinpath(*name.split("."))
    return f"{base}.py", str(base / "__init__.py")


class _FrozenFinder:
    def __init__(self, folder: Path, frozen: Mapping[str, str]) -> None:
        self.folder, self.frozen = folder, frozen

    def spec(self, name: str, original: str) -> ModuleSpec | None:
        loader = _Loader(name, original, self.frozen.get(original, original))
        return spec_from_file_location(name, original, loader=loader)

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        homes = (home for home in _homes(self.folder, name) if home in self.frozen)
        return next((self.spec(name, home) for home in homes), None)


@contextmanager
def users_code(what: str, error: type[ProbworksError] = ProbworksError) -> Iterator[None]:
    """Turn whatever the block raises, `sys.exit` too, into `what` and the user's traceback."""
    try:
        yield
    except (Exception, SystemExit) as raised:
        frames = traceback.extract_tb(raised.__traceback__)[2:]  # below this frame and the block
        own = [f for f in frames if f.filename != __file__ and "<frozen" not in f.filename]
        report = [*traceback.format_list(own), *traceback.format_exception_only(raised)]
        raise error(f"{what}:\n{''.join(report).rstrip()}") from None


def apart(work: Callable[[], T]) -> T:
    """Call users' code in a copy of this process, whose output all goes to stderr.

    A Fortran STOP ends a process with the exit code 0, which would read as a pass.
    """
    with tempfile.TemporaryFile() as answer:
        sys.stdout.flush()
        if not (child := os.fork()):
            try:
                ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
                os.dup2(2, 1)
                try:
                    outcome: T | Exception = work()
                except (ProbworksError, OSError) as error:
                    outcome = error
                answer.write(pickle.dumps(outcome))
                answer.flush()
            except Exception:
                traceback.print_exc()
            finally:
                with suppress(OSError, ValueError):
                    sys.stdout.flush()
                os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        answer.seek(0)
        if not (content := answer.read()):
            how = f"with exit code {code}" if code >= 0 else f"by signal {-code}"
            raise NoVerdictError(f"The process was ended {how} before all was judged.")
    given: T | Exception = pickle.loads(content)
    if isinstance(given, Exception):
        raise given
    return given


def neighbours(path: Path) -> list[str]:
    """List an imported file and the modules that were imported from beside it."""
    folder = path.absolute().parent
    files = ((name, getattr(module, "__file__", "")) for name, module in list(sys.modules.items()))
    return [str(path.absolute()), *(file for name, file in files if file in _homes(folder, name))]


def import_file(path: Path, frozen: Mapping[str, str] | None = None) -> ModuleType:
    """Run a file as a module. `frozen` maps files to the copies that stand in for them."""
    finder = _FrozenFinder(path.absolute().parent, frozen or {})
    if not frozen and not path.is_file():
        raise ProbworksError(f"There is no file {path}.")
    spec = finder.spec(_NAME, str(path.absolute()))
    assert spec and spec.loader
    sys.path.insert(0, str(finder.folder))
    if frozen:
        sys.meta_path.insert(0, finder)
    module = sys.modules[_NAME] = module_from_spec(spec)
    with users_code(f"Cannot load {path}"):
        spec.loader.exec_module(module)
    return module
