"""Loads, stores and shuffles. Nothing here checks bounds."""

from typing import Any

from llvmlite import ir

from tdaug.engines.cpu.simd.values import BOOL, BUILDER, I32, U8, Kind, Value, constant, external

SLACK = 64
"""A kernel may read this many bytes past the end of its source, and ignores what it finds."""


def _pointer(address: Value, pointee: ir.Type) -> ir.Value:
    return BUILDER.get().inttoptr(address.ir, pointee.as_pointer())


def load(kind: Kind, address: Value, lanes: int = 0) -> Value:
    return Value(BUILDER.get().load(_pointer(address, kind.type(lanes)), align=1), kind, lanes)


def store(value: Value, address: Value) -> None:
    BUILDER.get().store(value.ir, _pointer(address, value.ir.type), align=1)


def load_every(kind: Kind, address: Value, step: int, lanes: int) -> Value:
    """Elements ``step`` apart, starting at ``address``. A negative step goes backwards."""
    span = abs(step)
    if step < 0:
        address -= (lanes - 1) * span * kind.size
    order = range(0, lanes * span, span)
    return load(kind, address, lanes * span).pick(order[::-1] if step < 0 else order)


def gather(kind: Kind, address: Value, offsets: Value) -> Value:
    """The elements at ``offsets`` bytes from ``address``."""
    if kind.bits < 32:  # processors gather whole words
        return gather(I32, address, offsets).to(kind)
    builder, lanes = BUILDER.get(), offsets.lanes
    # llvmlite builds only scalar addressing, so the vector of offsets is put in afterwards.
    pointers = builder.gep(_pointer(address, U8.type()), [I32.type()(0)])
    pointers.indices, pointers.type = [offsets.ir], ir.VectorType(U8.type().as_pointer(), lanes)
    everywhere, unused = constant(1, BOOL, lanes).ir, constant(0, kind, lanes).ir
    name = f"llvm.masked.gather.{kind.suffix(lanes)}.v{lanes}p0"
    found = external(name, kind.type(lanes), pointers, I32.type()(1), everywhere, unused)
    return Value(found, kind, lanes)


def prefetch(address: Value) -> None:
    """Ask for a line to be brought into the second-level cache. Any address is safe."""
    read, locality, data = (I32.type()(n) for n in (0, 2, 1))
    external("llvm.prefetch.p0", ir.VoidType(), _pointer(address, U8.type()), read, locality, data)


def interleave(planes: list[Value]) -> Value:
    """One vector with the first lane of each plane, then the second of each, and so on."""
    lanes, count = planes[0].lanes, len(planes)
    joined = planes
    while len(joined) > 1:
        pairs = zip(joined[::2], [*joined[1::2], joined[-1]], strict=False)
        joined = [a.pick(range(2 * a.lanes), b) for a, b in pairs]
    return joined[0].pick([plane * lanes + i for i in range(lanes) for plane in range(count)])


def transpose(rows: list[Value]) -> list[Value]:
    """A square of 32-bit lanes, by the shuffles that stay within 128 bits where they can."""
    n = len(rows)

    def each_quad(a: Value, b: Value, *picks: int) -> Value:
        return a.pick([quad + i for quad in range(0, n, 4) for i in picks], b)

    out: list[Any] = []
    for a, b, c, d in zip(*(rows[i::4] for i in range(4)), strict=True):
        for i in (0, 2):
            ab, cd = (each_quad(p, q, i, n + i, i + 1, n + i + 1) for p, q in ((a, b), (c, d)))
            out += [each_quad(ab, cd, 0, 1, n, n + 1), each_quad(ab, cd, 2, 3, n + 2, n + 3)]
    size = 4
    while size < n:
        low = [n + i - size if i & size else i for i in range(n)]
        for i in range(n):
            if not i & size:
                a, b = out[i], out[i + size]
                out[i], out[i + size] = a.pick(low, b), a.pick([j + size for j in low], b)
        size *= 2
    return out
