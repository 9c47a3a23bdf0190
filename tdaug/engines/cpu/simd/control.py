"""Loops, branches, variables and scratch memory that exist at run time."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from tdaug.engines.cpu.simd.values import BUILDER, I64, U8, Value, constant, external


def _index(number: Any) -> Value:
    return number.to(I64) if isinstance(number, Value) else constant(number, I64)


def loop(start: Any, stop: Any, step: Any = 1) -> Iterator[Value]:
    """A run-time ``range`` with a positive step. Do not ``break`` out of it."""
    builder = BUILDER.get()
    with cgutils.for_range_slice(builder, *(_index(n).ir for n in (start, stop, step))) as (i, _):
        yield Value(i, I64)
        # The loops are shaped by hand, and unrolling them only slows compilation.
        back = builder.block
    hint = builder.module.add_metadata(["llvm.loop.unroll.disable"])
    identity = ir.MDValue(builder.module, [], name=str(len(builder.module.metadata)))
    identity.operands = (identity, hint)
    back.terminator.set_metadata("llvm.loop", identity)


@contextmanager
def while_(condition: Callable[[], Value]) -> Iterator[None]:
    builder = BUILDER.get()
    test = builder.append_basic_block()
    builder.branch(test)
    builder.position_at_end(test)
    with when(condition()):
        yield
        builder.branch(test)


def when(condition: Value) -> AbstractContextManager[Any]:
    return BUILDER.get().if_then(condition.ir)


def either(condition: Value) -> Iterator[bool]:
    """Compile the body of a ``for`` twice, for True and for False, and choose at run time."""
    with BUILDER.get().if_else(condition.ir) as branches:
        for outcome, branch in zip((True, False), branches, strict=True):
            with branch:
                yield outcome


def sweep(start: Any, stop: Any, *widths: int) -> Iterator[tuple[Value, int]]:
    """Cover a range exactly, with vectors of the first of ``widths`` that fits, or one by one.

    It yields a position and a number of lanes. The last vector may overlap the one before it.
    """
    if not widths:
        for i in loop(start, stop):
            yield i, 1
        return
    for fits in either(_index(stop - start) >= widths[0]):
        if fits:
            for i in loop(start, stop, widths[0]):
                yield i.minimum(stop - widths[0]), widths[0]
        else:
            yield from sweep(start, stop, *widths[1:])


class Cell:
    """A variable that keeps its value across run-time loops and branches."""

    def __init__(self, first: Value) -> None:
        self._first = first
        self._slot = cgutils.alloca_once_value(BUILDER.get(), first.ir)

    @property
    def value(self) -> Value:
        return self._first.like(BUILDER.get().load(self._slot))

    @value.setter
    def value(self, new: Value) -> None:
        BUILDER.get().store(new.ir, self._slot)


@contextmanager
def allocate(done: Cell, *sizes: Any) -> Iterator[list[Value]]:
    """Addresses of uninitialised blocks, aligned to 64 bytes.

    If there is no memory, the body is skipped and ``done`` becomes zero.
    """
    builder = BUILDER.get()
    starts = [_index(0)]
    for size in sizes:
        starts.append(starts[-1] + (_index(size) + 63 & -64))
    block = external("malloc", U8.type().as_pointer(), (starts.pop() + 64).ir)
    address = Value(builder.ptrtoint(block, I64.type()), I64)
    done.value = (address != 0).to(I64)
    with when(address != 0):
        yield [(address + 63 & -64) + start for start in starts]
        external("free", ir.VoidType(), block)
