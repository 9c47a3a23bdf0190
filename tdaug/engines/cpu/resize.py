"""The separable resize, which feeds the colour pass.

It works on strips of ``LANES`` output rows. Blending whole lines of the source is a plain vector
operation, so it blends rows, transposes, blends what were columns, and transposes back.
"""

from typing import Any

from tdaug.engines.cpu import simd
from tdaug.engines.cpu.rows import VECTOR, Row, Steps, row_bytes
from tdaug.engines.cpu.simd import F32, F64, I32, I64, LANES, Args, Cell, Kind, Value, loop
from tdaug.engines.cpu.views import View
from tdaug.fuse import Axis, Rect
from tdaug.interpolation import RADIUS, weight
from tdaug.ops.warps import Interpolation

_PANEL = 4
"""How many vectors of each source row are blended at a time."""


class Taps:
    """For each output pixel of an axis, where its source lines start and what each weighs."""

    def __init__(self, axis: Any, interpolation: Interpolation, antialias: bool) -> None:
        self.axis, self.interpolation, self.antialias = axis, interpolation, antialias
        self.stretch = abs(axis.scale).maximum(1) if antialias else simd.constant(1, F64)
        self.support = self.stretch * RADIUS[interpolation]
        self.span = -(-2 * self.support + 1e-9).floor().to(I64)
        self.count = self.span.minimum(axis.last - axis.first)
        self.padded = axis.size + (LANES - 1) & -LANES
        self.bytes = self.padded * (self.count + 3) * 4

    def fill(self, memory: Value, start: Value, stop: Value, line_step: Any, gain: Any) -> None:
        """Compute the tables. Pixels outside ``start..stop`` repeat the nearest one inside."""
        axis = self.axis
        self.line_step = line_step
        self.offsets, self.covers = memory, memory + self.padded * 8
        self.weights = self.covers + self.padded * 4
        narrow = (1 / self.stretch).to(F32)
        for i in loop(0, self.padded, LANES):
            index = (simd.iota(LANES) + i).clamp(start, stop - 1)
            centre = (index.to(F64) + 0.5) * axis.scale + axis.offset
            lowest = (centre - self.support + 0.5).floor()
            first = lowest.clamp(axis.first, axis.last - self.count)
            simd.store(first.to(I32).to(I64) * line_step, self.offsets + i * 8)
            # From here on, positions are small numbers relative to `first`.
            centre, lowest, low, high = (
                (value - first).to(F32) for value in (centre - 0.5, lowest, axis.low, axis.high)
            )
            below, within, above, cover = (Cell(simd.constant(0, F32, LANES)) for _ in range(4))
            for k in loop(0, self.span):
                at = lowest + k
                share = weight((at - centre) * narrow, self.interpolation, self.antialias)
                below.value += share.where(at < low, 0)
                above.value += share.where(at >= high, 0)
                within.value += share.where((at >= low) & (at < high), 0)
            for k in loop(0, self.count):
                at = k.to(F32)
                share = weight((at - centre) * narrow, self.interpolation, self.antialias)
                if self.antialias:  # as Pillow does, leave out what is past the edge
                    share = (share / within.value).where(within.value != 0, 0)
                else:  # as OpenCV does, repeat the edge
                    share += below.value.where(low == at, 0) + above.value.where(high - 1 == at, 0)
                cover.value += share
                simd.store(share * gain, self.weights + (i * self.count + k * LANES) * 4)
            simd.store(cover.value, self.covers + i * 4)

    def lines(self, first: Value, last: Value) -> tuple[Value, Value]:
        """The first source line that two output pixels and those between read, and how many."""
        one, other = (simd.load(I64, self.offsets + i * 8) // self.line_step for i in (first, last))
        return one.minimum(other), abs(one - other) + self.count

    def blend(self, lines: Value, block: Value) -> list[Value]:
        """The vectors for ``LANES`` output pixels, transposed. Line 0 would be at ``lines``."""
        weights = self.weights + block * self.count * 4
        sums = []
        for group in range(0, LANES, 8):  # eight addresses fit in registers
            pixels = range(group, group + 8)
            offsets = [simd.load(I64, self.offsets + (block + j) * 8) for j in pixels]
            totals = [Cell(simd.constant(0, F32, LANES)) for _ in pixels]
            for k in loop(0, self.count):
                line = lines + k * self.line_step
                for j, offset, total in zip(pixels, offsets, totals, strict=True):
                    share = simd.load(F32, weights + k * VECTOR + j * 4)
                    total.value += simd.load(F32, line + offset, LANES) * share
            sums += [total.value for total in totals]
        return simd.transpose(sums)


@simd.kernel
def resize_rows(args: Args, kind: Kind, interpolation: Interpolation, antialias: bool) -> None:
    """Resize a source whose channels or whose columns are adjacent, within a rectangle."""
    source, shown = args.record(View), args.record(Rect)
    x_axis, y_axis = args.record(Axis), args.record(Axis)
    gain, has_under = args.single(), args.integer()
    unders = args.table(source.channels * has_under, 1)
    steps = Steps(args)

    # Interleaved channels are one long line for the vertical pass. Planes are a line each.
    spacing = source.column_step // kind.size
    interleaved = spacing > 1
    groups = source.channels.where(~interleaved, 1)
    across, down = Taps(x_axis, interpolation, antialias), Taps(y_axis, interpolation, antialias)
    most_columns = _most_lines(across, x_axis.size)
    group_bytes = (most_columns * spacing + _PANEL * LANES) * VECTOR
    channel_bytes = group_bytes.where(~interleaved, VECTOR)
    tile_row = row_bytes(x_axis.size)
    plane_step = tile_row * LANES + VECTOR
    sizes = (_PANEL * LANES * VECTOR, groups * group_bytes)
    with simd.allocate(args.done, across.bytes, down.bytes, *sizes, steps.planes * plane_step) as (
        x_tables,
        y_tables,
        panel,
        turned,
        tile,
    ):
        across.fill(x_tables, shown.left, shown.right, spacing * VECTOR, 1)
        down.fill(y_tables, shown.top, shown.bottom, source.row_step, gain)
        column, columns = across.lines(shown.left, shown.right - 1)
        length = (columns - 1) * spacing + source.channels.where(interleaved, 1)

        for top in loop(0, y_axis.size, LANES):
            with simd.when((top < shown.bottom) & (top + LANES > shown.top)):
                below = (y_axis.scale * LANES).to(I64) * source.row_step
                for group in loop(0, groups):
                    line = (
                        source.address + group * source.channel_step + column * source.column_step
                    )
                    for i in loop(0, length, _PANEL * LANES):
                        _blend_rows(kind, down, top, line + i * kind.size, length - i, below, panel)
                        _turn(kind, panel, turned + group * group_bytes + i * VECTOR)
                for x in loop(shown.left & -LANES, shown.right, LANES):
                    for channel in loop(0, source.channels):
                        lines = turned + channel * channel_bytes - column * across.line_step
                        target = tile + channel * plane_step + x * 4
                        for n, vector in enumerate(across.blend(lines, x)):
                            simd.store(vector, target + n * tile_row)

            for y in loop(top, (top + LANES).minimum(y_axis.size)):
                line = Row(tile + (y - top) * tile_row, plane_step, x_axis.size, y)
                cover = simd.load(F32, down.covers + y * 4)
                for channel in loop(0, unders.rows):
                    fill = unders[channel].single()
                    for x in line.vectors():
                        bare = 1 - simd.load(F32, across.covers + x * 4, LANES) * cover
                        line.store(line.load(channel, x) + bare * fill, channel, x)
                steps.run(line)


def _most_lines(taps: Taps, pixels: Any) -> Value:
    reached = (abs(taps.axis.scale) * pixels).to(I64) + taps.count + 2
    return reached.minimum(taps.axis.last - taps.axis.first)


def _blend_rows(
    kind: Kind, down: Taps, top: Value, start: Value, length: Value, below: Value, panel: Value
) -> None:
    """Fill the panel with a strip's output rows, and fetch the source for the strip ``below``.

    The source is read as 32-bit words, so a vector holds every second or fourth element.
    """
    per_word = 4 // kind.size
    last = (length - 1) * kind.size & -VECTOR
    offsets = [last.minimum(v * VECTOR) for v in range(_PANEL // per_word)]
    for y in loop(0, LANES):
        first = start + simd.load(I64, down.offsets + (top + y) * 8)
        totals = [Cell(simd.constant(0, F32, LANES)) for _ in range(_PANEL)]
        for k in loop(0, down.count):
            line = first + k * down.line_step
            share = simd.load(F32, down.weights + (top * down.count + k * LANES + y) * 4)
            for v, offset in enumerate(offsets):
                simd.prefetch(line + offset + below)
                simd.prefetch(line + offset + (len(offsets) + 1) * VECTOR, level=1)
                for n, values in enumerate(simd.unpack(kind, simd.load(I32, line + offset, LANES))):
                    totals[v * per_word + n].value += values.to(F32) * share
        for v, total in enumerate(totals):
            simd.store(total.value, panel + (v * LANES + y) * VECTOR)


def _turn(kind: Kind, panel: Value, target: Value) -> None:
    """Store a vector for each of the panel's columns, in the order of the source."""
    per_word = 4 // kind.size
    for v in loop(0, _PANEL):
        rows = [simd.load(F32, panel + (v * LANES + y) * VECTOR, LANES) for y in range(LANES)]
        first = target + (v // per_word * (per_word * LANES) + (v & per_word - 1)) * VECTOR
        for n, column in enumerate(simd.transpose(rows)):
            simd.store(column, first + n * per_word * VECTOR)
