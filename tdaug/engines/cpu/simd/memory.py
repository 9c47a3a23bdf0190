"""Loads, stores and shuffles. Nothing here checks bounds."""

from typing import NamedTuple

from llvmlite import ir
from numba.core import cgutils

from tdaug.engines.cpu.simd.values import BUILDER, I32, I64, U8, Kind, Value, external

SLACK = 64
"""A kernel may read this many bytes past the end of its source, and ignores what it finds."""


def _pointer(address: Value, pointee: ir.Type) -> ir.Value:
    """A sum becomes its first term plus offsets, which LLVM can fold into addressing modes."""
    builder, base, offsets = BUILDER.get(), address.ir, []
    while getattr(base, "opname", None) == "add":
        base, offset = base.operands
        offsets.append(offset)
    pointer = builder.inttoptr(base, U8.type().as_pointer())
    for offset in reversed(offsets):
        pointer = builder.gep(pointer, [offset])
    return builder.bitcast(pointer, pointee.as_pointer())


def load(kind: Kind, address: Value, lanes: int = 0) -> Value:
    return Value(BUILDER.get().load(_pointer(address, kind.type(lanes)), align=1), kind, lanes)


def store(value: Value, address: Value) -> None:
    BUILDER.get().store(value.ir, _pointer(address, value.ir.type), align=1)


def stream(value: Value, address: Value) -> None:
    """Store a whole, aligned vector past the caches."""
    builder = BUILDER.get()
    size = value.lanes * value.kind.size
    written = builder.store(value.ir, _pointer(address, value.ir.type), align=size)
    written.set_metadata("nontemporal", builder.module.add_metadata([I32.type()(1)]))


def fence() -> None:
    """Have other threads see what has been streamed."""
    BUILDER.get().fence("seq_cst")


def put(value: Value, address: Value) -> None:
    """Store, in an output that is written from start to end."""
    fetch(address + 2048, value.lanes * value.kind.size)
    store(value, address)


def load_every(kind: Kind, address: Value, step: int, lanes: int, ahead: Value) -> Value:
    """Elements ``step`` apart, starting at ``address``. A negative step goes backwards.

    What lies ``ahead`` bytes further on is fetched for later.
    """
    span = abs(step)
    if step < 0:
        address -= (lanes - 1) * span * kind.size
    fetch(address + ahead, lanes * span * kind.size)
    order = range(0, lanes * span, span)
    # LLVM would cut one wide load into 16-byte pieces, even where a shuffle can span 64 bytes.
    parts = [load(kind, address + i * lanes * kind.size, lanes) for i in range(span)]
    return _joined(parts).pick(order[::-1] if step < 0 else order)


class Offsets(NamedTuple):
    """A vector of distances in bytes, in memory, where each can be read by itself."""

    address: Value
    kind: Kind
    lanes: int

    @staticmethod
    def of(vector: Value) -> "Offsets":
        builder = BUILDER.get()
        slot = cgutils.alloca_once(builder, vector.ir.type)
        builder.store(vector.ir, slot)
        # Taking lanes out of a register is slower, so hide from LLVM that it could.
        builder.asm(ir.FunctionType(ir.VoidType(), [slot.type]), "", "r,~{memory}", [slot], True)
        return Offsets(Value(builder.ptrtoint(slot, I64.type()), I64), vector.kind, vector.lanes)

    def each(self) -> list[Value]:
        kind = self.kind
        return [load(kind, self.address + i * kind.size).to(I64) for i in range(self.lanes)]


def gather(kind: Kind, address: Value, offsets: Value | Offsets) -> Value:
    """The elements at ``offsets`` from ``address``.

    They are loaded one by one, which measures two to three times faster than gather instructions.
    """
    offsets = Offsets.of(offsets) if isinstance(offsets, Value) else offsets
    vector = ir.Constant(kind.type(offsets.lanes), None)
    for lane, offset in enumerate(offsets.each()):
        element = load(kind, address + offset)
        vector = BUILDER.get().insert_element(vector, element.ir, I32.type()(lane))
    return Value(vector, kind, offsets.lanes)


def gather_run(kind: Kind, count: int, address: Value, offsets: Offsets) -> list[Value]:
    """The first of ``count`` adjacent elements at each offset, then the second, and so on.

    It loads whole words, up to 15 bytes too many, and integers come as 32 bits.
    """
    words: list[Value] = []
    while (left := count * kind.size - 4 * len(words)) > 0:
        at = address + 4 * len(words)
        if left <= 4:
            words.append(gather(I32, at, offsets))
        elif left <= 8:
            pairs = gather(I64, at, offsets).view(I32)
            words += [pairs.pick(range(half, pairs.lanes, 2)) for half in (0, 1)]
        else:
            quads = [load(I32, at + offset, 4) for offset in offsets.each()]
            words += _turn_quads(*(_joined(quads[i::4]) for i in range(4)))
    return [element for word in words for element in unpack(kind, word)][:count]


def unpack(kind: Kind, words: Value) -> list[Value]:
    """The first element in each 32-bit word, then the second, and so on."""
    if kind.bits == 32:
        return [words.view(kind)]
    return [words >> shift & 2**kind.bits - 1 for shift in range(0, 32, kind.bits)]


def prefetch(address: Value, level: int = 2) -> None:
    """Ask for a line to be brought into that level of cache. Any address is safe."""
    read, locality, data = (I32.type()(n) for n in (0, 4 - level, 1))
    external("llvm.prefetch.p0", ir.VoidType(), _pointer(address, U8.type()), read, locality, data)


def fetch(address: Value, size: int) -> None:
    """Prefetch for a vector of this many bytes. The processor's own guesses stop at each page."""
    for start in range(0, size if size >= 16 else 0, 64):
        prefetch(address + start, level=1)


def _joined(vectors: list[Value]) -> Value:
    """End to end. If their number is not a power of two, spare lanes follow."""
    while len(vectors) > 1:
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
        vectors = [a.pick(range(2 * a.lanes), b) for a, b in pairs]
    return vectors[0]


def interleave(planes: list[Value]) -> Value:
    """One vector with the first lane of each plane, then the second of each, and so on."""
    lanes, count = planes[0].lanes, len(planes)
    return _joined(planes).pick([plane * lanes + i for i in range(lanes) for plane in range(count)])


def _turn_quads(a: Value, b: Value, c: Value, d: Value) -> list[Value]:
    """Transpose each square of four lanes, which takes only the cheapest shuffles."""
    n = a.lanes

    def each_quad(p: Value, q: Value, *picks: int) -> Value:
        return p.pick([quad + i for quad in range(0, n, 4) for i in picks], q)

    out = []
    for i in (0, 2):
        ab, cd = (each_quad(p, q, i, n + i, i + 1, n + i + 1) for p, q in ((a, b), (c, d)))
        out += [each_quad(ab, cd, 0, 1, n, n + 1), each_quad(ab, cd, 2, 3, n + 2, n + 3)]
    return out


def transpose(rows: list[Value]) -> list[Value]:
    """A square of 32-bit lanes."""
    n = len(rows)
    out = [turned for i in range(0, n, 4) for turned in _turn_quads(*rows[i : i + 4])]
    size = 4
    while size < n:
        low = [n + i - size if i & size else i for i in range(n)]
        for i in range(n):
            if not i & size:
                a, b = out[i], out[i + size]
                out[i], out[i + size] = a.pick(low, b), a.pick([j + size for j in low], b)
        size *= 2
    return out
