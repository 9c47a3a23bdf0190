"""Looks bytes up in a table, with shuffles where the processor has them."""

from functools import reduce
from operator import or_

from tdaug.engines.cpu.simd.compiler import _FEATURES
from tdaug.engines.cpu.simd.memory import interleave, load
from tdaug.engines.cpu.simd.values import I64, U8, Value, constant, external

_SHUFFLES = {
    32: ("+avx2", "llvm.x86.avx2.pshuf.b"),
    64: ("+avx512bw", "llvm.x86.avx512.pshuf.b.512"),
}


def look_up(table: Value, index: Value) -> Value:
    """What the 256 bytes at ``table`` hold for each lane of a vector of bytes."""
    lanes, features = index.lanes, _FEATURES.split(",")

    def call(name: str, *args: Value) -> Value:
        return index.like(external(name, U8.type(lanes), *(arg.ir for arg in args)))

    if lanes == 64 and "+avx512vbmi" in features:
        a, b, c, d = (load(U8, table + start, 64) for start in range(0, 256, 64))
        low, high = (
            call("llvm.x86.avx512.vpermi2var.qi.512", p, index, q) for p, q in ((a, b), (c, d))
        )
        return low.where(index < 128, high)
    feature, shuffle = _SHUFFLES.get(lanes, (None, ""))
    if feature in features:
        # This shuffle reads 16 entries, and gives zero where the top bit of its index is set.
        bias, parts = constant(128 - 16, U8, lanes), []
        for start in range(0, 256, 16):
            entries = load(U8, table + start, 16).pick([i % 16 for i in range(lanes)])
            parts.append(
                call(shuffle, entries, call(f"llvm.uadd.sat.v{lanes}i8", index - start, bias))
            )
        return reduce(or_, parts)
    each = (index.pick([i]).reduce(or_).to(I64) for i in range(lanes))
    return interleave([load(U8, table + offset, 1) for offset in each])
