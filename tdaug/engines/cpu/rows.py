"""The colour pass: a program of steps, each run on one row of float32 planes while it is in cache.

A kernel that produces rows is followed, in its arguments, by the program. Each step is the
address of its code, the count of its numbers with those two, and its own arguments.
"""

from collections.abc import Iterator, Sequence
from inspect import signature
from typing import Any, NamedTuple

from tdaug import formulas
from tdaug.engines.cpu import simd
from tdaug.engines.cpu.simd import F32, F64, LANES, Args, Cell, Compiled, Kind, Value, loop
from tdaug.engines.cpu.views import View

VECTOR = 4 * LANES
"""The bytes in a vector of float32."""


class Row(NamedTuple):
    """Row ``y`` of the output. Each plane has room for whole vectors."""

    address: Value
    plane_step: Value
    width: Value
    y: Value

    def at(self, channel: Any, x: Any) -> Value:
        return self.address + channel * self.plane_step + x * 4

    def load(self, channel: Any, x: Any, lanes: int = LANES) -> Value:
        return simd.load(F32, self.at(channel, x), lanes)

    def store(self, value: Value, channel: Any, x: Any) -> None:
        simd.store(value, self.at(channel, x))

    def vectors(self) -> Iterator[Value]:
        return loop(0, self.width, LANES)

    def holds(self, x: Value) -> Value:
        """Which lanes of the vector at ``x`` are pixels."""
        return simd.iota(LANES) < self.width - x


class Program:
    """The numbers that describe a list of steps."""

    __slots__ = ("count", "numbers", "planes")

    def __init__(self, planes: int) -> None:
        self.count, self.planes = 0, planes
        self.numbers: list[float] = []

    def add(self, code: Compiled, args: Sequence[float]) -> None:
        self.count += 1
        self.numbers += (code.address, len(args) + 2, *args)

    def run_by(self, code: Compiled, args: Sequence[float]) -> None:
        code((*args, self.planes, self.count, *self.numbers))


class Steps:
    """A ``Program``, as read by the kernel that runs it."""

    def __init__(self, args: Args) -> None:
        self.planes, self._count = args.integers(2)
        self._first = args.address

    def run(self, row: Row) -> None:
        at = Cell(self._first)
        for _ in loop(0, self._count):
            args = Args(at.value)
            code, length = args.integers(2)
            simd.call(code, args.address, *row)
            at.value += length * 8


def row_bytes(width: Value) -> Value:
    """Room for a row. It is an odd number of vectors, so that rows do not share cache sets."""
    return ((width + (LANES - 1)) // LANES | 1) * VECTOR


@simd.step
def apply_formula(args: Args, *given: Any) -> None:
    """Arguments: the channels, the distance between two channels' numbers, and those numbers."""
    row, formula = Row(*given[:4]), given[4]
    channels, spacing = args.integers(2)
    table = args.table(channels, spacing)
    count = len(signature(formula).parameters)

    def numbers(channel: Any, planes: int) -> list[Value]:
        own = table[channel]
        return [own.single().spread(LANES) for _ in range(count - planes)]

    if formulas.mixes_channels(formula):
        shared = numbers(0, 3)
        for x in row.vectors():
            for c, value in enumerate(formula(*(row.load(c, x) for c in range(3)), *shared)):
                row.store(value.to(F32), c, x)
    else:
        for channel in loop(0, channels):
            own = numbers(channel, 1)
            for x in row.vectors():
                row.store(formula(row.load(channel, x), *own).to(F32), channel, x)


@simd.step
def reorder(args: Args, *given: Value) -> None:
    """Arguments: the first spare plane, the new channels, and the source of each."""
    row = Row(*given)
    spare, channels = args.integers(2)
    sources = args.table(channels, 1)
    for channel in loop(0, channels):
        source = sources[channel].integer()
        for x in row.vectors():
            row.store(row.load(source, x), spare + channel, x)
    for channel in loop(0, channels):
        for x in row.vectors():
            row.store(row.load(spare + channel, x), channel, x)


@simd.step
def paint_frame(args: Args, *given: Value) -> None:
    """Arguments: left, right, top and bottom of what is spared, the channels, and their fills."""
    row = Row(*given)
    left, right, top, bottom, channels = args.integers(5)
    fills = args.table(channels, 1)
    left = left.where((row.y >= top) & (row.y < bottom), row.width)
    for channel in loop(0, channels):
        fill = fills[channel].single()
        for start, stop in ((0, left), (right & -LANES, row.width + (LANES - 1) & -LANES)):
            for x in loop(start, stop, LANES):
                columns = simd.iota(LANES) + x
                spared = (columns >= left) & (columns < right)
                row.store(row.load(channel, x).where(spared, fill), channel, x)


@simd.step
def add_up(args: Args, *given: Value) -> None:
    """Arguments: the channels, and the address of a float64 total for each."""
    row = Row(*given)
    channels, totals = args.integers(2)
    last = row.width - 1 & -LANES
    for channel in loop(0, channels):
        total = Cell(row.load(channel, last).where(row.holds(last), 0))
        for x in loop(0, last, LANES):
            total.value += row.load(channel, x)
        slot = totals + channel * 8
        simd.store(simd.load(F64, slot) + total.value.reduce(Value.__add__), slot)


@simd.step
def track_range(args: Args, *given: Value) -> None:
    """Arguments: the channels, and the address of a float64 least and greatest for each."""
    row = Row(*given)
    channels, ranges = args.integers(2)
    for channel in loop(0, channels):
        for offset, combine in ((0, Value.minimum), (8, Value.maximum)):
            slot = ranges + channel * 16 + offset
            best = Cell(simd.load(F64, slot).to(F32).spread(LANES))
            for x in row.vectors():
                best.value = combine(row.load(channel, x), best.value).where(
                    row.holds(x), best.value
                )
            simd.store(best.value.reduce(combine).to(F64), slot)


@simd.step
def write(args: Args, *given: Any) -> None:
    """Arguments: the output, then a gain and a shift for each channel.

    The variant gives the kind of element, the channels if they are interleaved or else 1, and
    whether to stream the output past the caches. A streamed row's last argument is the height.
    """
    row, (kind, together, streams) = Row(*given[:4]), given[4:]
    out = args.record(View)
    scalings = args.table(out.channels, 2)
    for first in loop(0, out.channels, together):
        tables = [scalings[first + i] for i in range(together)]
        factors = [(table.single(), table.single()) for table in tables]
        line = out.address + first * out.channel_step + row.y * out.row_step
        pieces = ((x, LANES) for x in row.vectors()) if streams else simd.sweep(0, row.width, LANES)
        for x, lanes in pieces:
            values = [
                _narrowed(row.load(first + i, x, lanes) * gain + shift, kind)
                for i, (gain, shift) in enumerate(factors)
            ]
            put = simd.stream if streams else simd.store
            put(simd.interleave(values), line + x * (together * kind.size))
    if streams:
        with simd.when(row.y == args.integer() - 1):
            simd.fence()


def _narrowed(value: Value, kind: Kind) -> Value:
    return value if kind.is_float else value.clamp(0, 2**kind.bits - 1).to(kind)
