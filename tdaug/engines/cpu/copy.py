"""Kernels that pick pixels without blending them: exact copies and nearest resizes."""

from collections.abc import Iterator
from typing import Any

from tdaug.engines.cpu import simd
from tdaug.engines.cpu.rows import Row, Steps, row_bytes
from tdaug.engines.cpu.simd import F32, F64, I64, LANES, Args, Kind, Value, loop
from tdaug.engines.cpu.views import View
from tdaug.fuse import Axis, Rect
from tdaug.ops.warps import Border


def _run(
    kind: Kind, stride: int, line: Value, step: Value, down: Value, span: tuple[Value, Value],
    *widths: int,
) -> Iterator[tuple[Value, Value]]:  # fmt: skip
    """Each ``x`` of a span, in vectors, with the elements at ``line + x * step``.

    The next line will be ``down`` bytes further on.
    """
    if not stride:
        spread = simd.Offsets.of(simd.iota(LANES, I64) * step)
        for x, lanes in simd.sweep(*span, LANES):
            yield x, simd.gather(kind, line + x * step, spread._replace(lanes=lanes))
        return
    for backwards in simd.either(step < 0):
        signed = -stride if backwards else stride
        for x, lanes in simd.sweep(*span, *widths):
            at = line + x * (signed * kind.size)
            yield x, simd.load_every(kind, at, signed, lanes, 2 * down)


@simd.kernel
def load_rows(args: Args, kind: Kind, stride: int) -> None:
    """Feed the colour pass from a view, whose origin is the output's, within a rectangle."""
    source, shown = args.record(View), args.record(Rect)
    height, width = args.integers(2)
    gain, steps = args.single(), Steps(args)
    plane_step = row_bytes(width)
    with simd.allocate(args.done, steps.planes * plane_step) as (tile,):
        for y in loop(0, height):
            row = Row(tile, plane_step, width, y)
            for channel in loop(0, source.channels):
                # Stale numbers in the spare lanes could decay to denormals, which are slow.
                row.store(simd.constant(0, F32, LANES), channel, width - 1 & -LANES)
                with simd.when((y >= shown.top) & (y < shown.bottom)):
                    line = source.address + channel * source.channel_step + y * source.row_step
                    way = source.column_step, source.row_step, (shown.left, shown.right)
                    for x, values in _run(kind, stride, line, *way, LANES):
                        row.store(values.to(F32) * gain, channel, x)
            steps.run(row)


def _source_index(axis: Any, index: Value, border: Border) -> Value:
    at = ((index.to(F64) + 0.5) * axis.scale + (axis.offset + axis.lean)).floor() - axis.first
    length = (axis.last - axis.first).to(F64)
    if border in ("reflect", "symmetric"):
        repeated = border == "symmetric"  # whether the edge pixel appears twice
        period = 2 * length if repeated else (2 * length - 2).maximum(1)
        at -= (at / period).floor() * period
        at = at.minimum(period - repeated - at)
    return at.clamp(0, length - 1).to(I64) + axis.first


def _unbroken(axis: Any, region: Any) -> tuple[Value, Value]:
    """The columns of a region between which it shows adjacent pixels of the source."""
    one, other = ((end - axis.lean - axis.offset) / axis.scale for end in (axis.first, axis.last))
    ends = (-(0.5 - end).floor() for end in (one.minimum(other), one.maximum(other)))
    start, stop = (end.clamp(region.left, region.right).to(I64) for end in ends)
    return start, stop.where(abs(axis.scale) == 1, start)


@simd.kernel
def pick_pixels(args: Args, kind: Kind, stride: int, border: Border) -> None:
    """Write a rectangle of the output."""
    source, out, region = args.record(View), args.record(View), args.record(Rect)
    x_axis, y_axis = args.record(Axis), args.record(Axis)
    span = run_start, run_stop = _unbroken(x_axis, region)
    down = source.row_step.where(y_axis.scale > 0, -source.row_step)
    step = source.column_step.where(x_axis.scale > 0, -source.column_step)
    origin = _source_index(x_axis, run_start, border) * source.column_step - run_start * step
    edges = ((region.left, run_start), (run_stop, region.right))
    with simd.allocate(args.done, (x_axis.size + LANES) * 8) as (offsets,):
        for start, stop in edges:
            for x in loop(start, stop, LANES):
                columns = _source_index(x_axis, simd.iota(LANES) + x, border)
                simd.store(columns * source.column_step, offsets + x * 8)
        for y in loop(region.top, region.bottom):
            row = source.address + _source_index(y_axis, y, border) * source.row_step
            for channel in loop(0, source.channels):
                line = row + channel * source.channel_step
                target = out.address + channel * out.channel_step + y * out.row_step
                widths = sorted({4 * LANES // kind.size, min(LANES, 64 // kind.size)}, reverse=True)
                for x, values in _run(kind, stride, line + origin, step, down, span, *widths):
                    simd.put(values, target + x * kind.size)
                for start, stop in edges:
                    for x, lanes in simd.sweep(start, stop, LANES):
                        values = simd.gather(kind, line, simd.Offsets(offsets + x * 8, I64, lanes))
                        simd.store(values, target + x * kind.size)


@simd.kernel
def paint_outside(args: Args, kind: Kind) -> None:
    """Fill all of the output but a rectangle. The last argument points at each channel's fill."""
    out, spared = args.record(View), args.record(Rect)
    height, width, fills = args.integers(3)
    for channel in loop(0, out.channels):
        fill = simd.load(kind, fills + channel * kind.size)
        for y in loop(0, height):
            line = out.address + channel * out.channel_step + y * out.row_step
            left = spared.left.where((y >= spared.top) & (y < spared.bottom), width)
            for start, stop in ((0, left), (spared.right.maximum(left), width)):
                for x, lanes in simd.sweep(start, stop, 4 * LANES // kind.size, 4):
                    simd.put(fill.spread(lanes), line + x * kind.size)
