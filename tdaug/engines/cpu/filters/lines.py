"""How the filters' kernels read and write rows of pixels."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from tdaug.engines.cpu import simd
from tdaug.engines.cpu.simd import I64, LANES, Args, Kind, Value, loop
from tdaug.engines.cpu.views import KINDS, View, readable, stride_class, view_of
from tdaug.tensors import dtype_of, shape_of

VECTOR = 4 * LANES
"""The bytes in a vector."""


class Source:
    """The image that a kernel reads. Each kernel's arguments begin with it, then its output."""

    def __init__(self, args: Args, kind: Kind, stride: int) -> None:
        self.view, self.kind, self._stride = args.record(View), kind, stride
        self.height, self.width = args.integers(2)

    def line(self, channel: Any, y: Any) -> Value:
        return line(self.view, channel, y)

    def read(self, start: Value, x: Value, lanes: int) -> Value:
        if self._stride:
            at = start + x * (self._stride * self.kind.size)
            return simd.load_every(self.kind, at, self._stride, lanes, 2 * self.view.row_step)
        step = self.view.column_step
        return simd.gather(self.kind, start + x * step, simd.iota(lanes, I64) * step)


def line(view: View, channel: Any, y: Any) -> Any:
    return view.address + channel * view.channel_step + y * view.row_step


def write(value: Value, kind: Kind, start: Value, x: Value, fits: bool = False) -> None:
    """Store floats. An integer kind rounds them, and clamps them unless they are known to fit."""
    if not kind.is_float:
        value = (value + 0.5 if fits else (value + 0.5).clamp(0, 2**kind.bits - 1)).to(kind)
    simd.put(value, start + x * kind.size)


def run(
    kernel: Any, variant: tuple[Any, ...], planes: Tensor, out: Tensor, args: Sequence[float]
) -> None:
    """Call the kernel that suits the planes. Its variant begins with their kind and stride."""
    planes, source = readable(planes)
    kind = KINDS[dtype_of(planes)]
    code = kernel(kind, stride_class(source, kind.size), *variant)
    code((*source, *shape_of(planes)[1:], *view_of(out), *args))


@simd.kernel
def _copy(args: Args, kind: Kind, stride: int, looks_up: bool) -> None:
    source, out, tables = Source(args, kind, stride), args.record(View), args.integer()
    order = args.table(out.channels, 1)
    for y in loop(0, source.height):
        for channel in loop(0, out.channels):
            start, target = source.line(order[channel].integer(), y), line(out, channel, y)
            for x, lanes in simd.sweep(0, source.width, VECTOR // kind.size):
                values = source.read(start, x, lanes)
                if looks_up:
                    values = simd.look_up(tables + channel * 256, values)
                simd.put(values, target + x * kind.size)


def copy(
    planes: Tensor, out: Tensor, order: Sequence[int] = (), tables: Tensor | None = None
) -> None:
    """Copy channels, in some order, and for uint8 through a table for each new channel."""
    if planes is not out:
        address = 0 if tables is None else tables.data_ptr()
        run(_copy, (bool(address),), planes, out, (address, *(order or range(out.size(0)))))
