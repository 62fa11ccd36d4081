"""Loops that numba compiles once, and that later processes load without importing numba.

Importing numba and waking its cache takes longer than most jobs here. The machine code of a
kernel is therefore kept in the user's cache directory and called through ctypes, which also
releases the GIL.
"""

import ctypes
import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from .files import replacing

_lock = threading.Lock()
_ENTRY = "probworks_kernel"
_LOOSE = frozenset({"reassoc", "contract", "arcp", "nsz"})  # NaN and infinity keep their meaning


def _compile(
    function: Callable[..., None], kinds: tuple[str, ...], liberties: frozenset[str], machine: Any
) -> bytes:
    import llvmlite.binding as llvm
    import numba

    signature = numba.void(
        *(
            numba.types.CPointer(getattr(numba, kind[1:])) if kind[0] == "*" else numba.intp
            for kind in kinds
        )
    )
    compiled = numba.cfunc(signature, error_model="numpy", fastmath=set(liberties))(function)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name == compiled.native_name:
            symbol.name = _ENTRY
        elif not symbol.is_declaration:
            symbol.linkage = "internal"
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    builder.getModulePassManager().run(module, builder)
    needed = [f.name for f in module.functions if f.is_declaration and f.name[:5] != "llvm."]
    if needed:
        raise TypeError(f"{function.__name__} may not allocate or raise, but calls {needed}")
    return bytes(machine.emit_object(module))


@dataclass(frozen=True)
class _Kernel:
    name: str
    function: Callable[[], Callable[..., None]]
    """Called only if there is something to compile."""
    sources: tuple[Path, ...]
    liberties: frozenset[str]
    loaded: dict[tuple[Any, ...], Any] = field(default_factory=dict)

    def _load(self, kinds: tuple[str, ...]) -> Any:
        import llvmlite
        import llvmlite.binding as llvm

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        processor = {
            "cpu": llvm.get_host_cpu_name(),
            "features": llvm.get_host_cpu_features().flatten(),
        }
        target = llvm.Target.from_default_triple()
        machine = target.create_target_machine(**processor, opt=3, jit=True)
        sources = [path.read_bytes() for path in (*self.sources, Path(__file__))]
        identity = repr((sources, kinds, processor, llvmlite.__version__)).encode()
        cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
        path = cache / "probworks/kernels" / f"{self.name}-{hashlib.sha256(identity).hexdigest()}"
        stored = b""
        with suppress(OSError):
            stored = path.read_bytes()
        code = stored[32:]
        if stored[:32] != hashlib.sha256(code).digest():
            code = _compile(self.function(), kinds, self.liberties, machine)
            with suppress(OSError), replacing(path) as scratch:
                scratch.write_bytes(hashlib.sha256(code).digest() + code)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        prototype = ctypes.CFUNCTYPE(
            None, *(ctypes.c_void_p if kind[0] == "*" else ctypes.c_ssize_t for kind in kinds)
        )
        entry: Any = prototype(engine.get_function_address(_ENTRY))
        entry.engine = engine  # owns the code
        return entry

    def __call__(self, *arguments: Any) -> None:
        types: list[Any] = []
        plain = []
        for argument in arguments:
            if isinstance(argument, np.ndarray):
                if not (argument.flags.c_contiguous and argument.dtype.isnative):
                    raise TypeError(f"{self.name} takes contiguous, native arrays")
                types.append(argument.dtype.type)
                plain.append(argument.ctypes.data)
            else:
                types.append(None)
                plain.append(int(argument))
        key = tuple(types)
        if key not in self.loaded:
            with _lock:
                if key not in self.loaded:
                    kinds = tuple(f"*{kind.__name__}" if kind else "int" for kind in key)
                    self.loaded[key] = self._load(kinds)
        self.loaded[key](*plain)


def aligned(count: int, dtype: Any) -> Any:
    """Give an empty array that starts on a cache line. Wide loads cost double elsewhere."""
    size = count * np.dtype(dtype).itemsize
    room = np.empty(size + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][:size].view(dtype)


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile a function of integers and C-contiguous arrays, which it sees as flat pointers.

    It writes its results into its arguments. It may not allocate, raise or call other kernels,
    and no index is checked. Sums may be reordered.
    """
    source = Path(function.__code__.co_filename)
    return _Kernel(function.__name__, lambda: function, (source,), _LOOSE)


def exact_kernel(module: str, name: str) -> Callable[..., None]:
    """As `kernel`, but the arithmetic is done as written.

    The module is imported only to compile, so it may use numba and `intrinsics`. A change in any
    other file that it imports goes unnoticed.
    """
    spec = find_spec(module)
    sources = Path(str(spec and spec.origin)), Path(__file__).with_name("intrinsics.py")
    return _Kernel(name, lambda: getattr(import_module(module), name), sources, frozenset())
