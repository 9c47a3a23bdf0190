"""Filters that count the levels of an image, and then look each pixel up."""

from typing import Any

import torch
from torch import Tensor

from tdaug import formulas, memory
from tdaug.engines.cpu import simd
from tdaug.engines.cpu.filters.lines import VECTOR, Source, copy, line, run, write
from tdaug.engines.cpu.simd import F32, I32, I64, LANES, U8, Args, Kind, Value, loop
from tdaug.engines.cpu.views import View, view_of
from tdaug.filtering import levels
from tdaug.filtering.borders import padded_indices
from tdaug.filtering.levels import LEVELS
from tdaug.geometry import Size
from tdaug.ops.colour import WHITE
from tdaug.ops.filters import Clahe, Equalize

_TALLIES = 8
"""Neighbours are often equal, so each adds to a histogram of its own and need not wait."""


@simd.kernel
def _count(args: Args) -> None:
    """Store the int32 histogram of each tile of each uint8 plane, whose columns are adjacent."""
    source = args.record(View)
    rows, columns, height, width, results = args.integers(5)
    whole, size = width & -_TALLIES, LEVELS * 4
    spacing = size + 64  # so that one level's tallies are not a page apart

    def tally(level: Value, start: Value) -> None:
        slot = start + level * 4
        simd.store(simd.load(I32, slot) + 1, slot)

    with simd.allocate(args.done, _TALLIES * spacing) as (tallies,):
        for tile in loop(0, source.channels * rows * columns):
            for at in loop(0, _TALLIES * spacing, VECTOR):
                simd.store(simd.constant(0, I32, LANES), tallies + at)
            band = tile // columns
            channel = band // rows
            for y in loop(0, height):
                start = line(source, channel, (band - channel * rows) * height + y)
                start += (tile - band * columns) * width
                for x in loop(0, whole, _TALLIES):
                    for i in range(_TALLIES):
                        tally(simd.load(U8, start + x + i).to(I64), tallies + i * spacing)
                for x in loop(whole, width):
                    tally(simd.load(U8, start + x).to(I64), tallies)
            for at in loop(0, size, VECTOR):
                parts = [simd.load(I32, tallies + i * spacing + at, LANES) for i in range(_TALLIES)]
                simd.store(sum(parts[1:], parts[0]), results + tile * size + at)


def _histograms(planes: Tensor, grid: Size, tile: Size) -> Tensor:
    counts = planes.new_empty((len(planes), *grid, LEVELS), dtype=torch.int32)
    _count()((*view_of(planes), *grid, *tile, counts.data_ptr()))
    return counts


def equalize(op: Equalize, planes: Tensor, out: Tensor, frame: int) -> None:
    planar, is_bytes = levels.to_levels(planes), out.dtype == torch.uint8
    if planar.stride(2) != 1:
        copy(planar, planar := memory.empty(out.size(), torch.uint8))
    counts = _histograms(planar, (1, 1), (out.size(1), out.size(2))).numpy()
    tables = torch.from_numpy(levels.equalising_tables(counts).astype("uint8"))
    found = out if is_bytes else memory.empty(out.size(), torch.uint8)
    copy(planar, found, (), tables)
    if not is_bytes:
        out.copy_(levels.from_levels(found, out.dtype))


def _brightness(
    source: Source, starts: list[Value], x: Value, lanes: int, scale: Value
) -> tuple[list[Value], Value]:
    """The pixels of one channel or of three, and their level as a float."""
    values = [source.read(start, x, lanes).to(F32) for start in starts]
    return values, (formulas.mean_grey(values) * scale).clamp(0, LEVELS - 1)


@simd.kernel
def _levels(args: Args, kind: Kind, stride: int, together: int) -> None:
    source, out, scale = Source(args, kind, stride), args.record(View), args.single()
    for group in loop(0, out.channels):
        for y in loop(0, source.height):
            starts = [source.line(group * together + i, y) for i in range(together)]
            for x, lanes in simd.sweep(0, source.width, LANES):
                write(_brightness(source, starts, x, lanes, scale)[1], U8, line(out, group, y), x)


def _lerp(a: Any, b: Any, share: Any) -> Any:
    return a + (b - a) * share


@simd.kernel
def _blend_tables(args: Args, kind: Kind, stride: int, together: int) -> None:
    """A table holds in one word, for a place between tiles and a level, all four tiles' bytes."""
    source, out, scale = Source(args, kind, stride), args.record(View), args.single()
    tables, rows, columns, y_cells, y_shares, x_cells, x_shares = args.integers(7)
    unit = 1 / scale
    for group in loop(0, out.channels // together):
        for y in loop(0, source.height):
            starts = [source.line(group * together + i, y) for i in range(together)]
            band = group * rows + simd.load(I32, y_cells + y * 4).to(I64)
            table, down = tables + band * columns * (LEVELS * 4), simd.load(F32, y_shares + y * 4)
            for x, lanes in simd.sweep(0, source.width, LANES):
                values, level = _brightness(source, starts, x, lanes, scale)
                below = level.to(I32).minimum(LEVELS - 2)
                cell = simd.load(I32, x_cells + x * 4, lanes) * LEVELS + below
                across, found = simd.load(F32, x_shares + x * 4, lanes), []
                for start in (table, table + 4):
                    word = simd.gather(I32, start, cell * 4)
                    a, b, c, d = ((word >> shift & 255).to(F32) for shift in (0, 8, 16, 24))
                    found.append(_lerp(_lerp(a, b, across), _lerp(c, d, across), down))
                change = (_lerp(found[0], found[1], level - below.to(F32)) - level) * unit
                for i, value in enumerate(values):
                    value = formulas.clamp(value + change) if kind.is_float else value + change
                    write(value, kind, line(out, group * together + i, y), x)


def clahe(op: Clahe, planes: Tensor, out: Tensor, frame: int) -> None:
    channels, height, width = out.size()
    together, scale = 3 if channels == 3 else 1, (LEVELS - 1) / WHITE[out.dtype]
    tall, wide = op.tile(height, width)
    held = out.new_empty(
        (channels // together, tall * op.rows, wide * op.columns), dtype=torch.uint8
    )
    run(_levels, (together,), planes, held, (scale,))
    pixels = held.numpy()
    columns = padded_indices(width, 0, wide * op.columns - width)[width:]
    pixels[:, :height, width:] = pixels[:, :height, columns]
    pixels[:, height:] = pixels[:, padded_indices(height, 0, tall * op.rows - height)[height:]]

    counts = _histograms(held, (op.rows, op.columns), (tall, wide))
    tables = levels.limited_tables(counts, levels.clip_count(op.clip, tall * wide), tall * wide)
    words = tables.int().numpy().take(padded_indices(op.columns, 1, 1, "edge"), 2)
    words = (words[:, :, :-1] | words[:, :, 1:] << 8).take(padded_indices(op.rows, 1, 1, "edge"), 1)
    words = words[:, :-1] | words[:, 1:] << 16
    places = (*levels.between_tiles(height, tall), *levels.between_tiles(width, wide))
    numbers = (words.ctypes.data, op.rows + 1, op.columns + 1, *(a.ctypes.data for a in places))
    run(_blend_tables, (together,), planes, out, (scale, *numbers))
