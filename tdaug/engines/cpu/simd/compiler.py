"""Compiles a kernel on first use, through numba and its cache on disk, and calls it."""

import ctypes
import hashlib
import re
import struct
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import numba
from llvmlite import binding, ir
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from tdaug import formulas
from tdaug.engines.cpu.simd.control import Cell, loop
from tdaug.engines.cpu.simd.memory import load
from tdaug.engines.cpu.simd.values import BUILDER, F32, F64, I64, Value, constant
from tdaug.native import compiled

T = TypeVar("T")

_FEATURES = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = get_host_cpu_features() if _FEATURES is None else _FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8
"""How many float32 values a vector holds."""


class Args:
    """Reads, in order, the numbers that a kernel was called with. They travel as float64."""

    def __init__(self, address: Value) -> None:
        self.address = address
        self.done = Cell(constant(1, I64))

    def double(self) -> Value:
        return load(F64, self.skip(1))

    def single(self) -> Value:
        return self.double().to(F32)

    def integer(self) -> Value:
        return self.double().to(I64)

    def integers(self, count: int) -> list[Value]:
        return [self.integer() for _ in range(count)]

    def record(self, cls: Callable[..., Any]) -> Any:
        """A named tuple whose ``int`` and ``float`` fields are stand-ins."""
        kinds = get_type_hints(cls).values()
        return cls(*(self.integer() if kind is int else self.double() for kind in kinds))

    def skip(self, count: Any) -> Value:
        """The address of the next ``count`` numbers, which are passed over."""
        address, self.address = self.address, self.address + count * 8
        return address

    def table(self, rows: Value, width: Any) -> "Table":
        return Table(self.skip(rows * width), rows, width)


class Table:
    """Rows of arguments, whose number is known only at run time."""

    def __init__(self, address: Value, rows: Value, width: Any) -> None:
        self.address, self.rows, self.width = address, rows, width

    def __getitem__(self, row: Any) -> Args:
        return Args(self.address + row * self.width * 8)

    def __iter__(self) -> Iterator[Args]:
        return (self[row] for row in loop(0, self.rows))


class Compiled:
    """Machine code. Calling it releases the GIL, and gives it a copy of the numbers to use up."""

    def __init__(self, function: Any) -> None:
        self._function = function  # owns the code
        self.address: int = function.address
        self._call = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)(self.address)

    def __call__(self, numbers: Sequence[float]) -> None:
        if not self._call(struct.pack(f"{len(numbers)}d", *numbers)):
            raise MemoryError("There is not enough memory to transform this image.")


def kernel(body: Callable[..., None]) -> Callable[..., Compiled]:
    """``body(args, *variant)`` becomes a function from a variant to code that Python can call."""
    return _variants(body, _one, 1)


def step(body: Callable[..., None]) -> Callable[..., Compiled]:
    """``body(args, a, b, c, d, *variant)``, with four integers, for kernels to ``call``."""
    return _variants(body, _five, 5)


def call(address: Value, *integers: Value) -> Value:
    """Run a step or a kernel. The result is its ``done``."""
    builder = BUILDER.get()
    signature = ir.FunctionType(I64.type(), [I64.type()] * len(integers))
    function = builder.inttoptr(address.ir, signature.as_pointer())
    return Value(builder.call(function, [i.ir for i in integers]), I64)


def _one(a: int) -> int:
    return _traced((a,))


def _five(a: int, b: int, c: int, d: int, e: int) -> int:
    return _traced((a, b, c, d, e))


def _traced(integers: tuple[int, ...]) -> int:
    raise NotImplementedError("each copy of an entry point is given its own")


def _variants(body: Callable[..., None], entry: Any, arity: int) -> Callable[..., Compiled]:
    @cache
    @wraps(body)
    def build(*variant: Hashable) -> Compiled:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, given: Any) -> ir.Value:
            BUILDER.set(builder)
            first, *rest = (Value(builder.extract_value(given[0], i), I64) for i in range(arity))
            args = Args(first)
            body(args, *rest, *variant)
            return args.done.value.ir

        traced = intrinsic(lambda context, integers: (numba.int64(integers), generate))
        function = types.FunctionType(entry.__code__, {"__name__": __name__, "_traced": traced})
        # numba names the cache file after the function, and watches this file alone for changes.
        words = [body.__name__, *(getattr(v, "__name__", repr(v)) for v in variant)]
        digest = hashlib.sha256(repr((words, _fingerprint())).encode()).hexdigest()[:16]
        function.__qualname__ = (
            f"{re.sub(r'[^a-z0-9]+', '_', ' '.join(words).lower())[:40]}_{digest}"
        )
        ours = all(v.__module__ == formulas.__name__ for v in variant if callable(v))
        signature = numba.int64(*[numba.int64] * arity)
        return Compiled(compiled(numba.cfunc, function, signature, on_disk=ours))

    return build


@cache
def _fingerprint() -> str:
    """Everything that a kernel's code depends on: the sources that it traces, and the processor."""
    package = Path(formulas.__file__).parent
    digest = hashlib.sha256(f"{binding.get_host_cpu_name()} {_FEATURES}".encode())
    for pattern in (
        "formulas.py",
        "interpolation.py",
        "geometry.py",
        "filtering/*.py",
        "fuse/*.py",
        "engines/cpu/**/*.py",
    ):
        for path in sorted(package.glob(pattern)):
            digest.update(path.read_bytes())
    return digest.hexdigest()
