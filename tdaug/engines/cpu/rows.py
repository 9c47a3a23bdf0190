"""The colour pass: a program of steps, each run on one row of float32 planes while it is in cache.

A kernel that produces rows is followed, in its arguments, by the program. Each step is the
address of its code, the count of its numbers with those two, and its own arguments. A zero in
place of an address ends it.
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

    __slots__ = ("numbers", "planes")

    def __init__(self, planes: int) -> None:
        self.planes = planes
        self.numbers: list[float] = []

    def add(self, code: Compiled, args: Sequence[float]) -> None:
        self.numbers += (code.address, len(args) + 2, *args)

    def pause(self) -> None:
        """End the steps that run on each row as it is produced. A ``hold`` runs the rest."""
        self.numbers.append(0)

    def run_by(self, code: Compiled, args: Sequence[float]) -> None:
        code((*args, self.planes, *self.numbers, 0))


class Steps:
    """A ``Program``, as read by the kernel that runs it."""

    def __init__(self, args: Args) -> None:
        self.planes = args.integer()
        self._first = args.address

    def run(self, row: Row) -> None:
        run_steps(self._first, row)


def run_steps(first: Value, row: Row) -> None:
    at = Cell(first)
    with simd.while_(lambda: simd.load(F64, at.value) != 0):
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
                narrowed(row.load(first + i, x, lanes) * gain + shift, kind)
                for i, (gain, shift) in enumerate(factors)
            ]
            put = simd.stream if streams else simd.put
            put(simd.interleave(values), line + x * (together * kind.size))
    if streams:
        with simd.when(row.y == args.integer() - 1):
            simd.fence()


def narrowed(value: Value, kind: Kind) -> Value:
    return value if kind.is_float else value.clamp(0, 2**kind.bits - 1).to(kind)
