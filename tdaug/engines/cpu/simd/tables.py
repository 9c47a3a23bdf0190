"""Looks bytes up in a table, with one shuffle where the processor has it."""

from tdaug.engines.cpu.simd.compiler import _FEATURES, LANES
from tdaug.engines.cpu.simd.control import loop
from tdaug.engines.cpu.simd.memory import load, store
from tdaug.engines.cpu.simd.values import I64, U8, Value, external


def look_up(table: Value, source: Value, target: Value) -> None:
    """Store what a table of 256 bytes holds for each of ``4 * LANES`` bytes."""
    if LANES != 16 or "+avx512vbmi" not in _FEATURES.split(","):
        for first in loop(0, 4 * LANES, 8):
            indices = [load(U8, source + first + i).to(I64) for i in range(8)]
            for i, index in enumerate(indices):
                store(load(U8, table + index), target + first + i)
        return
    index = load(U8, source, 64)
    a, b, c, d = (load(U8, table + start, 64).ir for start in range(0, 256, 64))
    low, high = (
        index.like(external("llvm.x86.avx512.vpermi2var.qi.512", U8.type(64), p, index.ir, q))
        for p, q in ((a, b), (c, d))
    )
    store(low.where(index < 128, high), target)
