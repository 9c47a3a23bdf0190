"""The step of a colour program that waits for a statistic of the whole frame."""

from collections.abc import Callable, Iterator
from typing import Any

from tdaug import formulas
from tdaug.engines.cpu import simd
from tdaug.engines.cpu.rows import Row, narrowed, run_steps
from tdaug.engines.cpu.simd import F32, F64, I64, LANES, Args, Cell, Kind, Value, loop


def held_bytes(channels: int, height: int, width: int, kind: Kind) -> int:
    return channels * height * (width + (LANES - 1) & -LANES) * kind.size


@simd.step
def hold(args: Args, *given: Any) -> None:
    """Put each row aside and measure it. After the last, run the rest of the program on them all.

    Arguments: the channels, the height, and the address of ``held_bytes``. A pause follows, and
    then a formula, whose last numbers are where the statistic builds up. The variant gives the
    kind of element to hold, the statistic, and whether the image is RGB.
    """
    row, (kind, statistic, is_rgb) = Row(*given[:4]), given[4:]
    channels, height, held = args.integers(3)
    args.skip(1)
    rest = args.address
    _, length, _, spacing = args.integers(4)
    white = 1.0 if kind.is_float else 2.0**kind.bits - 1
    last = row.width - 1 & -LANES

    def line(channel: Any, y: Value) -> Value:
        return held + (y * channels + channel) * (last + LANES) * kind.size

    def ends() -> Iterator[tuple[Value, Value]]:
        """Each channel, and where the formula's numbers for it end."""
        for channel in loop(0, channels):
            yield channel, rest + (length - (channels - 1 - channel) * spacing) * 8

    def fold(channel: Any, start: Value, combine: Callable[[Value, Value], Value]) -> Value:
        total = Cell(row.load(channel, last).where(row.holds(last), start))
        for x in loop(0, last, LANES):
            total.value = combine(row.load(channel, x), total.value)
        return total.value

    for channel in loop(0, channels):
        target = line(channel, row.y)
        for x in row.vectors():
            value = row.load(channel, x)
            value = value if kind.is_float else narrowed(value * white + 0.5, kind)
            simd.put(value, target + x * kind.size)

    if statistic == "mean":
        zero = simd.constant(0, F32, LANES)
        grey = Cell(zero)
        if is_rgb:
            grey.value = formulas.luma(*(fold(c, zero, Value.__add__) for c in range(3)))
        else:
            for channel in loop(0, channels):
                grey.value += fold(channel, zero, Value.__add__) / channels
        share = grey.value.reduce(Value.__add__).to(F64) / (height * row.width)
        for channel, end in ends():
            with simd.when((channel == 0) | (spacing > 0)):
                simd.store(simd.load(F64, end - 8) + share, end - 8)
    else:
        for channel, end in ends():
            for slot, combine in ((end - 16, Value.minimum), (end - 8, Value.maximum)):
                so_far = simd.load(F64, slot).to(F32)
                best = combine(fold(channel, so_far, combine).reduce(combine), so_far)
                simd.store(best.to(F64), slot)

    ahead = simd.constant(2048, I64)
    for y in loop(0, height.where(row.y == height - 1, 0)):
        for channel in loop(0, channels):
            start = line(channel, y)
            for x in row.vectors():
                value = simd.load_every(kind, start + x * kind.size, 1, LANES, ahead)
                row.store(value.to(F32) * (1 / white), channel, x)
        run_steps(rest, row._replace(y=y))
