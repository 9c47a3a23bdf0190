"""Vector kernels written in Python.

A kernel is a Python function that runs once, on stand-in ``Value`` objects, and numba compiles
what it did. So a plain ``for`` or ``if`` is decided while compiling, and ``loop`` and ``when``
are decided at run time. The vectors are LLVM's portable ones: no instruction set is assumed.
"""

from tdaug.engines.cpu.simd.compiler import LANES, Args, Compiled, call, kernel, step
from tdaug.engines.cpu.simd.control import Cell, allocate, either, loop, sweep, when, while_
from tdaug.engines.cpu.simd.memory import (
    SLACK,
    Offsets,
    fence,
    fetch,
    gather,
    gather_run,
    interleave,
    load,
    load_every,
    prefetch,
    put,
    store,
    stream,
    transpose,
    unpack,
)
from tdaug.engines.cpu.simd.tables import look_up
from tdaug.engines.cpu.simd.values import F32, F64, I32, I64, U8, U16, Kind, Value, constant, iota

__all__ = [
    "F32",
    "F64",
    "I32",
    "I64",
    "LANES",
    "SLACK",
    "U8",
    "U16",
    "Args",
    "Cell",
    "Compiled",
    "Kind",
    "Offsets",
    "Value",
    "allocate",
    "call",
    "constant",
    "either",
    "fence",
    "fetch",
    "gather",
    "gather_run",
    "interleave",
    "iota",
    "kernel",
    "load",
    "load_every",
    "look_up",
    "loop",
    "prefetch",
    "put",
    "step",
    "store",
    "stream",
    "sweep",
    "transpose",
    "unpack",
    "when",
    "while_",
]  # fmt: skip
