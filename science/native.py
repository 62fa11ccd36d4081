"""Loops that numba compiles once, and that later processes load without importing numba.

Importing numba and waking its cache takes longer than most jobs here. The machine code of a
kernel is therefore kept in the user's cache directory and called through ctypes, which also
releases the GIL.
"""

import ctypes
import hashlib
import inspect
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from .files import replacing

_lock = threading.Lock()
_ENTRY = "probworks_kernel"


def _compile(function: Callable[..., None], kinds: tuple[str, ...], machine: Any) -> bytes:
    import llvmlite.binding as llvm
    import numba

    signature = numba.void(
        *(
            numba.types.CPointer(getattr(numba, kind[1:])) if kind[0] == "*" else numba.intp
            for kind in kinds
        )
    )
    loose = {"reassoc", "contract", "arcp", "nsz"}  # NaN and infinity keep their meaning
    compiled = numba.cfunc(signature, error_model="numpy", fastmath=loose)(function)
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


def _load(function: Callable[..., None], kinds: tuple[str, ...]) -> Any:
    import llvmlite
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    processor = {
        "cpu": llvm.get_host_cpu_name(),
        "features": llvm.get_host_cpu_features().flatten(),
    }
    machine = llvm.Target.from_default_triple().create_target_machine(**processor, opt=3, jit=True)
    sources = [Path(name).read_bytes() for name in (inspect.getfile(function), __file__)]
    identity = repr((sources, kinds, processor, llvmlite.__version__)).encode()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    path = (
        cache / "probworks/kernels" / f"{function.__name__}-{hashlib.sha256(identity).hexdigest()}"
    )
    stored = b""
    with suppress(OSError):
        stored = path.read_bytes()
    code = stored[32:]
    if stored[:32] != hashlib.sha256(code).digest():
        code = _compile(function, kinds, machine)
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


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile a function of integers and C-contiguous arrays, which it sees as flat pointers.

    It writes its results into its arguments. It may not allocate, raise or call other kernels,
    and no index is checked. Sums may be reordered.
    """
    loaded: dict[tuple[str, ...], Any] = {}

    def call(*arguments: Any) -> None:
        kinds, plain = [], []
        for argument in arguments:
            if isinstance(argument, np.ndarray):
                if not (argument.flags.c_contiguous and argument.dtype.isnative):
                    raise TypeError(f"{function.__name__} takes contiguous, native arrays")
                kinds.append(f"*{argument.dtype.type.__name__}")
                plain.append(argument.ctypes.data)
            else:
                kinds.append("int")
                plain.append(int(argument))
        key = tuple(kinds)
        if key not in loaded:
            with _lock:
                if key not in loaded:
                    loaded[key] = _load(function, key)
        loaded[key](*plain)

    return call
