"""Compiling loops with Numba, and the per-thread buffers that they work in."""

import hashlib
import importlib
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import event
from numba.extending import intrinsic, is_jitted

from spectrarec.arrays import Ints
from spectrarec.version import __version__

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": _FAST_MATH,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_thread = threading.local()


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, without the GIL, and keep the machine code for later runs.

    A compiled function that it calls must be defined or imported above it.
    """
    # Numba names a cache file after the function, and checks only that function's own source
    # file. With this suffix, a change to a callee in another file is compiled afresh too.
    function.__qualname__ += f"_{_digest_of_callees(function)}"
    dispatcher = numba.njit(**_OPTIONS)(function)
    if is_jitted(dispatcher):  # not under NUMBA_DISABLE_JIT
        with suppress(RuntimeError):  # no folder can be written, so each process compiles
            dispatcher.enable_caching()
    return cast(Function, dispatcher)


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """In compiled code: start loading `array.flat[index]` into the cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address, number = builder.gep(data, [values[1]]), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        call = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(call, [address, number(0), number(3), number(1)])

    return numba.void(array, index), generate


prefetch = cast(Callable[[Any, Any], None], intrinsic(_prefetch))


def item_marks(items: int) -> Ints:
    """This thread's [items or more] zeros. A loop that marks items must clear them again."""
    marks: Ints | None = getattr(_thread, "marks", None)
    if marks is None or len(marks) < items:
        marks = _thread.marks = np.zeros(items, np.int32)
    return marks


def _digest_of_callees(function: Any) -> str:
    used = (function.__globals__.get(name) for name in function.__code__.co_names)
    callees = [each.py_func for each in used if is_jitted(each)]
    parts = [(each.__qualname__, _digest_of_file(each.__code__.co_filename)) for each in callees]
    return hashlib.sha256(repr((__version__, parts)).encode()).hexdigest()[:8]


@cache
def _digest_of_file(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def _import_without_scipy(module: str) -> None:
    """Numba imports SciPy's BLAS just to see whether it is there, for `np.convolve`'s sake.

    That would be a twentieth of a service's memory and of a short command's time.
    """
    if "scipy.linalg" not in sys.modules:
        sys.modules["scipy.linalg"] = None  # type: ignore[assignment]
        try:
            importlib.import_module(module)
        finally:
            del sys.modules["scipy.linalg"]


class _CompilingNotice(event.Listener):
    """Explains the wait of a first run. Loading from the cache raises no such event."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].__module__.startswith("spectrarec."):
            self.said = True
            print(
                "Compiling spectrarec's loops for this machine. Later runs skip this.",
                file=sys.stderr,
            )

    def on_end(self, ended: Any) -> None:
        pass


_import_without_scipy("numba.np.arraymath")
event.register("numba:compile", _CompilingNotice())  # type: ignore[no-untyped-call]
