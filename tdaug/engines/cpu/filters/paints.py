"""Noise, patches and shadows."""

import torch
from torch import Tensor

from tdaug import formulas
from tdaug.engines.cpu import simd
from tdaug.engines.cpu.filters.lines import Source, copy, line, run, write
from tdaug.engines.cpu.simd import F32, I32, I64, LANES, Args, Kind, loop
from tdaug.engines.cpu.views import KINDS, View, view_of
from tdaug.filtering.noise import draw, keys_of, quantiles
from tdaug.ops.colour import WHITE
from tdaug.ops.paints import Erase, Noise, Shade


@simd.kernel
def _noise(args: Args, kind: Kind, stride: int, adds: bool, clamps: bool) -> None:
    """A pixel's position, which names its noise, is the origin plus its steps."""
    source, out = Source(args, kind, stride), args.record(View)
    origin, channel_step, row_step, table = args.integers(4)
    keys = [key.to(I32) for key in args.integers(2)]
    mean, sigma = args.single(), args.single()
    for y in loop(0, source.height):
        for channel in loop(0, out.channels):
            start, target = source.line(channel, y), line(out, channel, y)
            first = origin + channel * channel_step + y * row_step
            for x, lanes in simd.sweep(0, source.width, 2 * LANES):
                drawn = draw(simd.iota(lanes) + (first + x).to(I32), *keys)
                value = simd.gather(F32, table, drawn * 4)
                if adds:
                    value = source.read(start, x, lanes).to(F32) + (value * sigma + mean)
                write(formulas.clamp(value) if clamps else value, kind, target, x)


def noise(op: Noise, planes: Tensor, out: Tensor, frame: int) -> None:
    white, table = WHITE[out.dtype], quantiles(torch.float32, out.device)
    steps = (frame * out.numel(), out.size(1) * out.size(2), out.size(2))
    numbers = (*steps, table.data_ptr(), *keys_of(op.seed), op.mean * white, op.sigma * white)
    run(_noise, (True, op.clip and out.is_floating_point()), planes, out, numbers)


def erase(op: Erase, planes: Tensor, out: Tensor, frame: int) -> None:
    copy(planes, out)
    pixels, (_, rows, columns) = out.numpy(), out.size()
    for top, left, height, width in op.patches:
        where = (slice(None), slice(top, top + height), slice(left, left + width))
        if op.fill is not None:
            fill = op.fill if out.is_floating_point() else [int(value + 0.5) for value in op.fill]
            parts = pixels[where] if len(fill) > 1 else [pixels[where]]
            for part, value in zip(parts, fill, strict=True):
                part[:] = value
        elif (patch := out[where]).numel():
            steps, table = (
                (top * columns + left, rows * columns, columns),
                quantiles(out.dtype, out.device),
            )
            numbers = (*steps, table.data_ptr(), *keys_of(op.seed), 0, 1)
            run(_noise, (False, False), patch, patch, numbers)


@simd.kernel
def _darken(args: Args, kind: Kind) -> None:
    """Multiply, in place, what lies between each pair of a row's int32 crossings."""
    out = args.record(View)
    height, corners, crossings = args.integers(3)
    gain = args.single()
    for y in loop(0, height):
        for pair in loop(0, corners - 1, 2):
            at = crossings + (y * corners + pair) * 4
            left, right = (simd.load(I32, at + offset).to(I64) for offset in (0, 4))
            whole = left + (right - left & -LANES)
            for channel in loop(0, out.channels):
                start = line(out, channel, y)
                for first, last, lanes in ((left, whole, LANES), (whole, right, 1)):
                    for x in loop(first, last, lanes):
                        value = simd.load(kind, start + x * kind.size, lanes).to(F32)
                        write(value * gain, kind, start, x)


def shade(op: Shade, planes: Tensor, out: Tensor, frame: int) -> None:
    copy(planes, out)
    for rows, gain in zip(op.crossings(out.size(1), out.size(2)), op.gains, strict=True):
        _darken(KINDS[out.dtype])((*view_of(out), *rows.shape, rows.ctypes.data, gain))
