"""Measures and moves instance masks, touching only what each object occupies."""

from collections.abc import Sequence

import numpy as np
import torch

from tdaug import memory
from tdaug.engines.cpu import simd
from tdaug.engines.cpu.picking import picker
from tdaug.engines.cpu.simd import F64, I64, LANES, Args, Cell, Kind, Value, loop
from tdaug.engines.cpu.views import WORDS, View, readable
from tdaug.fuse import General, Rect, Resample
from tdaug.geometry import Matrix
from tdaug.tensors import dtype_of, shape_of

_AHEAD = 8
"""How many rows ahead a scan asks for memory."""


@simd.kernel
def _measure(args: Args, kind: Kind, floats: bool) -> None:
    """For each plane, store left, top, right, bottom and count of what is not zero, as int64.

    It looks within a rectangle of planes whose columns are adjacent.
    """
    source, within = args.record(View), args.record(Rect)
    results, lanes = args.integer(), 4 * LANES // kind.size
    width = within.right - within.left
    zero, blank, last = simd.constant(0, I64), simd.constant(0, kind, lanes), width - 1 & -lanes

    def read(address: Value) -> Value:
        words = simd.load(kind, address, lanes)
        return words & 2 ** (kind.bits - 1) - 1 if floats else words  # -0.0 is zero too

    with simd.allocate(args.done, (width + lanes) * kind.size) as (columns,):
        for plane in loop(0, source.channels):
            for x in loop(0, width, lanes):
                simd.store(blank, columns + x * kind.size)
            left, top, right, bottom, count = (
                Cell(value) for value in (within.right, within.bottom, zero, zero, zero)
            )
            corner = source.address + plane * source.channel_step + within.left * kind.size
            for y in loop(within.top, within.bottom.where(width > 0, 0)):
                line, seen = corner + y * source.row_step, Cell(blank)

                def vector(x: Value, line: Value = line) -> Value:
                    values = read(line + x * kind.size)
                    return values.where(simd.iota(lanes, kind) < (width - x).minimum(lanes), 0)

                for x in loop(0, last + lanes, lanes):
                    simd.prefetch(line + x * kind.size + _AHEAD * source.row_step)
                for x in loop(0, last, lanes):
                    seen.value |= read(line + x * kind.size)
                with simd.when(((seen.value | vector(last)) != 0).any()):
                    top.value, bottom.value = top.value.minimum(y), y + 1
                    for x in loop(0, width, lanes):
                        values, slot = vector(x), columns + x * kind.size
                        count.value += (values != 0).count()
                        simd.store(simd.load(kind, slot, lanes) | values, slot)
            for x in loop(0, width.where(count.value > 0, 0)):
                with simd.when(simd.load(kind, columns + x * kind.size) != 0):
                    left.value = left.value.minimum(within.left + x)
                    right.value = within.left + x + 1
            for i, cell in enumerate((left, top, right, bottom, count)):
                simd.store(cell.value.where(count.value > 0, 0), results + (plane * 5 + i) * 8)


@simd.kernel
def _move_each(args: Args) -> None:
    """For each listed plane: measure it, pick the part of the output that it reaches, measure that.

    The arguments end with those of the picking kernel, for the first plane and its whole region.
    """
    scan, pick, results, is_affine, count = args.integers(5)
    rows, masks, within = args.table(count, 1), args.record(View), args.record(Rect)
    a, b, c, d, e, f = (args.double() for _ in range(6))
    picking = args.address
    source, target, region = args.record(View), args.record(View), args.record(Rect)

    def call(code: Value, at: Value, *numbers: Value) -> None:
        for i, number in enumerate(numbers):
            simd.store(number.to(F64), at + i * 8)
        args.done.value &= simd.call(code, at)

    def reached(p: Value, q: Value, shift: Value, low: Value, high: Value) -> list[Value]:
        corners = [p * x + q * y + shift for x in (left, right) for y in (top, bottom)]
        least, most = corners[0], corners[0]
        for corner in corners[1:]:
            least, most = least.minimum(corner), most.maximum(corner)
        start, stop = (end.floor().clamp(low, high).to(I64) for end in (least - 1, most + 2))
        return [start.where(is_affine > 0, low), stop.where(is_affine > 0, high)]

    with simd.allocate(args.done, 10 * 8, 5 * 8) as (scanning, extent):
        one = simd.constant(1, I64)
        for i in loop(0, count):
            old = masks.address + rows[i].integer() * masks.channel_step
            call(scan, scanning, old, one, *masks[2:], *within, extent)
            left, top, right, bottom, area = (simd.load(I64, extent + n * 8) for n in range(5))
            with simd.when((area > 0) & (args.done.value > 0)):
                new = target._replace(address=target.address + i * target.channel_step)
                x0, x1 = reached(a, b, c, region.left, region.right)
                y0, y1 = reached(d, e, f, region.top, region.bottom)
                call(pick, picking, old, one, *source[2:], *new, x0, y0, x1, y1)
                call(scan, scanning, *new, x0, y0, x1, y1, results + i * 40)


def move_rows(
    masks: torch.Tensor, rows: Sequence[int], resample: Resample
) -> tuple[torch.Tensor, np.ndarray]:
    """Move some rows of ``[N, H, W]`` masks with a fill of zero. It also gives their measure."""
    size, (height, width) = masks.itemsize, resample.size
    out = memory.zeros((len(rows), height, width), dtype_of(masks))
    found = np.zeros((len(rows), 5), np.int64)
    if rows:
        masks, view = readable(_columns_adjacent(masks))
        code, source, numbers, _arrays = picker(masks, view, resample, lambda fill: (0,))
        target = (out.data_ptr(), 1, height * width * size, width * size, size)
        within, forward = _reach(resample)
        codes = _scanner(masks).address, code.address
        head = (*codes, found.ctypes.data, forward is not None, len(rows), *rows, *view, *within)
        _move_each()((*head, *(forward or Matrix())[:6], *source, *target, *numbers))
    return out, found


def measure(masks: torch.Tensor) -> np.ndarray:
    """``[N, 5]``: left, top, right, bottom and count of what is not zero in ``[N, H, W]`` masks."""
    count, height, width = shape_of(masks)
    found = np.zeros((count, 5), np.int64)
    if count:
        masks, source = readable(_columns_adjacent(masks))
        _scanner(masks)((*source, 0, 0, width, height, found.ctypes.data))
    return found


def _scanner(masks: torch.Tensor) -> simd.Compiled:
    return _measure(WORDS[masks.itemsize], dtype_of(masks).is_floating_point)


def _columns_adjacent(masks: torch.Tensor) -> torch.Tensor:
    return masks if masks.stride()[2] == 1 else masks.contiguous()


def _reach(resample: Resample) -> tuple[Rect, Matrix | None]:
    """The part of the source that can show, and where a point of it goes, if to one place."""
    if isinstance(resample, General):
        return resample.readable, resample.forward
    x, y = resample.x, resample.y
    columns, rows = (y, x) if resample.transposed else (x, y)
    if resample.border != "constant":
        return Rect(columns.first, rows.first, columns.last, rows.last), None
    (left, right), (top, bottom) = columns.read(), rows.read()
    a, c, e, f = 1 / x.scale, -x.offset / x.scale, 1 / y.scale, -y.offset / y.scale
    forward = Matrix(0, a, c, e, 0, f) if resample.transposed else Matrix(a, 0, c, 0, e, f)
    return Rect(left, top, max(right, left), bottom), forward
