"""JPEG compression, in three kernels on planes of luma and chroma that hold whole blocks."""

import torch
from torch import Tensor

from tdaug import memory
from tdaug.engines.cpu import simd
from tdaug.engines.cpu.filters.lines import Source, line, run
from tdaug.engines.cpu.simd import I32, I64, LANES, U8, Args, Kind, Value, loop
from tdaug.engines.cpu.views import View, view_of
from tdaug.filtering import jpeg, levels
from tdaug.ops.filters import Jpeg

_PAIRS = 2 * LANES
"""The pixels that make one vector of chroma."""


def _chroma_line(planes: View, rows: Value, channel: int, y: Value) -> Value:
    """The two chroma planes lie side by side, under ``rows`` rows of luma."""
    return line(planes, 0, rows + y) + channel * (planes.row_step >> 1)


@simd.kernel
def _split(args: Args, kind: Kind, stride: int, channels: int) -> None:
    """Beyond the image, the last column and row of each plane repeat."""
    source, planes, rows = Source(args, kind, stride), args.record(View), args.integer()
    bottom, right = source.height - 1, source.width - 1
    for pair in loop(0, rows >> 1):
        top = pair.minimum(bottom >> 1) * 2
        ys = (top, (top + 1).minimum(bottom))
        starts = [source.line(c, y) for c in range(channels) for y in ys]
        for x in loop(0, planes.row_step, _PAIRS):
            for inside in simd.either(x + _PAIRS <= source.width):
                offsets = (simd.iota(_PAIRS, I64) + x).minimum(right) * source.view.column_step
                read = [
                    source.read(at, x, _PAIRS) if inside else simd.gather(U8, at, offsets)
                    for at in starts
                ]
                pixels = [[value.to(I32) for value in read[i::2]] for i in range(2)]
                upper, lower = (jpeg.to_ycc(*row) if channels == 3 else row for row in pixels)
                for i, luma in enumerate((upper[0].where(pair * 2 == top, lower[0]), lower[0])):
                    simd.store(luma.to(U8), line(planes, 0, pair * 2 + i) + x)
                for c in range(channels - 1):
                    both = upper[c + 1] + lower[c + 1]
                    total = both.pick(range(0, _PAIRS, 2)) + both.pick(range(1, _PAIRS, 2))
                    chroma = jpeg.halved(total, simd.iota(LANES))
                    simd.store(chroma.to(U8), _chroma_line(planes, rows, c, pair) + (x >> 1))


def _transposed(rows: jpeg.Eight) -> jpeg.Eight:
    """Each of the 8 x 8 blocks that lie side by side in eight vectors."""
    out = list(rows)
    for size in (1, 2, 4):
        low = [LANES + lane - size if lane & size else lane for lane in range(LANES)]
        for i in (i for i in range(8) if not i & size):
            a, b = out[i], out[i + size]
            out[i], out[i + size] = a.pick(low, b), a.pick([lane + size for lane in low], b)
    return out


@simd.kernel
def _quantise(args: Args) -> None:
    """In place. The rows below those of luma take the second table."""
    planes = args.record(View)
    luma_rows, rows, tables = args.integers(3)
    for top in loop(0, rows, 8):
        table = tables + (top >= luma_rows).to(I64) * 512
        starts = [line(planes, 0, top + i) for i in range(8)]
        for x in loop(0, planes.row_step, LANES):
            steps = [
                simd.load(I32, table + at, 8).pick([lane % 8 for lane in range(LANES)])
                for at in range(0, 512, 32)
            ]
            block = [simd.load(U8, start + x, LANES).to(I32) for start in starts]
            pairs = list(zip(steps[:8], steps[8:], strict=True))
            for start, row in zip(starts, jpeg.quantised(block, pairs, _transposed), strict=True):
                simd.store(row.to(U8), start + x)


@simd.kernel
def _join(args: Args) -> None:
    planes, out = args.record(View), args.record(View)
    rows, height, width = args.integers(3)
    pitch, columns = planes.row_step, width + 1 >> 1
    with simd.allocate(args.done, (pitch // 2 + 2 * LANES) * 4, pitch * 4, pitch * 4) as blocks:
        sums, wide = blocks[0] + LANES * 4, blocks[1:]
        for y in loop(0, height):
            far = ((y >> 1) + (y & 1) * 2 - 1).clamp(0, height - 1 >> 1)
            for c in range(2):
                starts = [_chroma_line(planes, rows, c, at) for at in (y >> 1, far)]
                for x in loop(0, columns, LANES):
                    values = (simd.load(U8, start + x, LANES).to(I32) for start in starts)
                    simd.store(jpeg.between_rows(*values), sums + x * 4)
                simd.store(simd.load(I32, sums), sums - 4)
                simd.store(simd.load(I32, sums + (columns - 1) * 4), sums + columns * 4)
                for x in loop(0, columns, LANES):
                    near = (simd.load(I32, sums + (x + i) * 4, LANES) for i in (-1, 0, 1))
                    simd.store(simd.interleave([*jpeg.between_columns(*near)]), wide[c] + x * 8)
            for x, lanes in simd.sweep(0, width, LANES):
                luma = simd.load(U8, line(planes, 0, y) + x, lanes).to(I32)
                cb, cr = (simd.load(I32, start + x * 4, lanes) for start in wide)
                for c, value in enumerate(jpeg.to_rgb(luma, cb, cr)):
                    simd.store(value.to(U8), line(out, c, y) + x)


def compress(op: Jpeg, planes: Tensor, out: Tensor, frame: int) -> None:
    channels, height, width = out.size()
    rows, columns = -(-height // 16) * 16, -(-width // _PAIRS) * _PAIRS
    held = memory.empty((1, rows * 3 // 2 if channels == 3 else rows, columns), torch.uint8)
    run(_split, (channels,), levels.to_levels(planes), held, (rows,))
    _quantise()((*view_of(held), rows, held.size(1), jpeg.steps(op.quality).ctypes.data))
    if channels == 1:
        found = held[:, :height, :width]
    else:
        found = out if out.dtype == torch.uint8 else memory.empty(out.size(), torch.uint8)
        _join()((*view_of(held), *view_of(found), rows, height, width))
    if found is not out:
        out.copy_(levels.from_levels(found, out.dtype))
