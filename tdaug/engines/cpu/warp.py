"""The general warp: each output pixel walks back to the source, past every window on the way."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tdaug.engines.cpu import simd
from tdaug.engines.cpu.rows import Row, Steps, row_bytes
from tdaug.engines.cpu.simd import F32, I32, I64, LANES, Args, Kind, Offsets, Value, loop
from tdaug.engines.cpu.views import MOST_INTERLEAVED, View
from tdaug.fuse import General, Rect
from tdaug.geometry import Matrix
from tdaug.interpolation import weight
from tdaug.ops.warps import Interpolation

_SLACK = np.zeros(LANES, np.float32)


class Leg(NamedTuple):
    """What the code for one leg of a walk has to do."""

    projects: bool
    bends: bool = False
    level: bool = False
    """Whether a vector of pixels meets one row of the field, within one vector of its knots."""


def describe(general: General) -> tuple[tuple[Leg, ...], list[float], list[np.ndarray]]:
    """The variant and the arguments for a ``Walk``, and the arrays that must outlive it."""
    legs: list[Leg] = []
    fields = []
    numbers: list[float] = []
    for hop in general.hops:
        leg = Leg(not hop.matrix.is_affine)
        numbers += (*hop.matrix, *hop.window)
        if hop.displace is not None:
            field = hop.displace.field()
            (_, rows, columns), (height, width) = field.shape, hop.displace.size
            fields.append(np.concatenate([field.ravel(), _SLACK], dtype=np.float32))
            scales = (columns - 1) / max(width - 1, 1), (rows - 1) / max(height - 1, 1)
            numbers += (fields[-1].ctypes.data, rows, columns, *scales)
            level = not (legs or leg.projects or hop.matrix.d)
            leg = Leg(leg.projects, True, level and abs(hop.matrix.a) * scales[0] < 0.8)
        legs.append(leg)
    legs.append(Leg(not general.to_source.is_affine))
    return tuple(legs), [*numbers, *general.to_source, *general.readable], fields


class Walk:
    """Reads what ``describe`` wrote, and follows it."""

    def __init__(self, args: Args, legs: tuple[Leg, ...], hard: bool) -> None:
        self.hard = hard
        self.hops = [
            (
                self._matrix(args, leg),
                [args.single() for _ in range(4)],
                self._field(args, leg.level) if leg.bends else None,
            )
            for leg in legs[:-1]
        ]
        self.to_source = self._matrix(args, legs[-1])
        self.readable = args.record(Rect)

    @staticmethod
    def _matrix(args: Args, leg: Leg) -> Callable[[Value, Value], tuple[Value, Value]]:
        a, b, c, d, e, f, g, h = (args.single() for _ in Matrix._fields)

        def apply(x: Value, y: Value) -> tuple[Value, Value]:
            u, v = a * x + (b * y + c), d * x + (e * y + f)
            if not leg.projects:
                return u, v
            depth = 1 / (g * x + (h * y + 1))
            return u * depth, v * depth

        return apply

    @staticmethod
    def _field(args: Args, level: bool) -> Callable[[Value, Value], list[Value]]:
        address, rows, columns = args.integers(3)
        x_scale, y_scale = args.single(), args.single()
        grid = Rect(0, 0, columns, rows)  # type: ignore[arg-type]
        view = View(address, 2, rows * columns * 4, columns * 4, 4)  # type: ignore[arg-type]

        def look_up(x: Value, y: Value) -> list[Value]:
            u, v = (x - 0.5) * x_scale + 0.5, (y - 0.5) * y_scale + 0.5
            if level and u.lanes == LANES:
                sample = _level_sampler(view, grid, u, v)
            else:
                sample = _sampler(F32, I64, 0, view, grid, u, v, "bilinear")
            return [sample(0), sample(1)]

        return look_up

    def follow(self, x: Value, y: Value) -> tuple[Value, Value, list[Value]]:
        """Where pixels land in the source, and how far inside each window, from the first."""
        u, v = x.to(F32) + 0.5, y.to(F32) + 0.5
        insides = []
        for matrix, (left, top, right, bottom), field in self.hops:
            u, v = matrix(u, v)
            if field is not None:
                du, dv = field(u, v)
                u, v = u + du, v + dv
            if self.hard:
                insides.append((u >= left) & (u < right) & (v >= top) & (v < bottom))
            else:  # an edge fades over one pixel, as if the fill were sampled too
                across = (u - (left - 0.5)).minimum((right + 0.5) - u).clamp(0, 1)
                insides.append(across * (v - (top - 0.5)).minimum((bottom + 0.5) - v).clamp(0, 1))
        return *self.to_source(u, v), insides[::-1]


def _taps(
    at: Value, first: Any, last: Any, step: Any, index: Kind, interpolation: Interpolation
) -> list[tuple[Value, Any]]:
    """Byte offsets and weights along one axis."""
    if interpolation == "nearest":
        return [(at.clamp(first, last - 1).to(I32).to(index) * step, 1)]
    if interpolation == "bilinear":
        at = (at - 0.5).clamp(first, last - 1)
        whole = at.to(I32)
        share, offset = at - whole, whole.to(index) * step
        return [(offset, 1 - share), ((offset + step).minimum((last - 1) * step), share)]
    at = (at - 0.5).clamp(first - 2, last + 1)
    return [
        (
            (at.floor() + k).clamp(first, last - 1).to(I32).to(index) * step,
            weight(at.floor() + k - at, interpolation, antialias=False),
        )
        for k in range(-1, 3)
    ]


def _sampler(
    kind: Kind, index: Kind, spacing: int, source: Any, rect: Any, u: Value, v: Value,
    mode: Interpolation,
) -> Callable[[Any], Value]:  # fmt: skip
    """A function from a channel to its values at these positions."""
    across = _taps(u, rect.left, rect.right, source.column_step, index, mode)
    down = _taps(v, rect.top, rect.bottom, source.row_step, index, mode)
    taps = [(Offsets.of(y + x), wy * wx) for y, wy in down for x, wx in across]
    pixels = [simd.gather_run(kind, spacing, source.address, at) for at, _ in taps if spacing > 1]

    def sample(channel: Any) -> Any:
        plane = source.address + channel * source.channel_step
        found = [p[channel] for p in pixels] or [simd.gather(kind, plane, at) for at, _ in taps]
        terms = [value.to(F32) * share for value, (_, share) in zip(found, taps, strict=True)]
        return sum(terms[1:], terms[0])

    return sample


def _level_sampler(source: Any, rect: Any, u: Value, v: Value) -> Callable[[Any], Value]:
    """Bilinear, for floats at positions close together on one line. Loads stand in for gathers."""
    (left, _), (right, across) = _taps(u, rect.left, rect.right, 1, I32, "bilinear")
    rows = _taps(v.lane(0), rect.top, rect.bottom, source.row_step, I64, "bilinear")
    first = left.lane(0).minimum(left.lane(LANES - 1))

    def sample(channel: Any) -> Value:
        start = source.address + channel * source.channel_step + first.to(I64) * 4
        knots: Any = sum(simd.load(F32, start + row, LANES) * share for row, share in rows)
        before, after = knots.take(left - first), knots.take(right - first)
        return before + (after - before) * across

    return sample


def _square(source: Any, rect: Any, u: Value, v: Value) -> list[Value]:
    """The offset of the four pixels around each position, and how far across and down it is."""
    offsets, shares = [], []
    for at, first, last, step in (
        (u, rect.left, rect.right, source.column_step),
        (v, rect.top, rect.bottom, source.row_step),
    ):
        at = (at - 0.5).clamp(first, last - 1)
        whole = at.to(I32).minimum(last - 2)
        offsets.append(whole * step)
        shares.append(at - whole)
    return [offsets[0] + offsets[1], *shares]


def _square_sampler(
    kind: Kind, spacing: int, source: Any, offsets: Offsets, right: Value, down: Value
) -> Callable[[Any], Value]:
    """Bilinear, where a pixel and its right neighbour are adjacent and are loaded as one."""

    def lines(start: Value) -> list[list[Value]]:
        rows = (start, start + source.row_step)
        simd.prefetch(start + offsets.each()[0] + 6 * source.row_step)
        return [simd.gather_run(kind, 2 * spacing, row, offsets) for row in rows]

    shared = lines(source.address) if spacing > 1 else None

    def sample(channel: Any) -> Value:
        first = channel if shared else 0
        pairs = [
            (line[first].to(F32), line[first + spacing].to(F32))
            for line in shared or lines(source.address + channel * source.channel_step)
        ]
        above, below = (a + (b - a) * right for a, b in pairs)
        return above + (below - above) * down

    return sample


def spacing_class(source: View, kind: Kind, index: Kind, rect: Rect) -> int:
    """1 for planes, the channels if they are tightly interleaved, and 0 for the plainest code."""
    if index != I32 or rect.right - rect.left < 2 or rect.bottom - rect.top < 2:
        return 0
    if source.column_step == kind.size:
        return 1
    packed = source.channel_step == kind.size and source.column_step == source.channels * kind.size
    return source.channels if packed and source.channels <= MOST_INTERLEAVED else 0


@simd.kernel
def warp_rows(
    args: Args, kind: Kind, index: Kind, spacing: int, mode: Interpolation, legs: tuple[Leg, ...]
) -> None:
    """Feed the colour pass. After the walk come the channels' fills, first window first."""
    source = args.record(View)
    height, width = args.integers(2)
    gain, walk = args.single(), Walk(args, legs, hard=mode == "nearest")
    fills = [args.table(source.channels, 1) for _ in walk.hops]
    steps, rect = Steps(args), walk.readable
    plane_step, squares = row_bytes(width), spacing and mode == "bilinear"
    sizes = steps.planes * plane_step, (3 + len(fills)) * plane_step
    with simd.allocate(args.done, *sizes) as (tile, notes):
        for y in loop(0, height):
            # A row is walked first and sampled afterwards, which keeps each loop short.
            row, noted = Row(tile, plane_step, width, y), Row(notes, plane_step, width, y)
            for x in row.vectors():
                u, v, insides = walk.follow(simd.iota(LANES) + x, y)
                place = _square(source, rect, u, v) if squares else [u, v]
                for plane, value in enumerate([*(each.to(F32) for each in insides), *place]):
                    noted.store(value, plane, x)
            for x in row.vectors():
                *insides, a, b, c = (noted.load(plane, x) for plane in range(len(fills) + 3))
                shown = math.prod(insides, start=simd.constant(1, F32, LANES))
                with simd.when((shown > 0).any()):
                    if squares:
                        offsets = Offsets(noted.at(len(fills), x), I32, LANES)
                        sample = _square_sampler(kind, spacing, source, offsets, b, c)
                    else:
                        sample = _sampler(kind, index, spacing, source, rect, a, b, mode)
                    for channel in range(spacing) if spacing > 1 else loop(0, source.channels):
                        row.store(sample(channel) * gain, channel, x)
                with simd.when((shown < 1).any()):
                    for channel in loop(0, source.channels):
                        value = row.load(channel, x).where(shown > 0, 0)
                        for inside, table in zip(insides, fills, strict=True):
                            value = value * inside + table[channel].single() * (1 - inside)
                        row.store(value, channel, x)
            steps.run(row)


@simd.kernel
def warp_pixels(args: Args, kind: Kind, index: Kind, legs: tuple[Leg, ...]) -> None:
    """Write a rectangle of the output with the nearest source pixels, bit for bit.

    After the walk, for each window from the first, comes the address of its channels' fills.
    """
    source, out, region = args.record(View), args.record(View), args.record(Rect)
    walk = Walk(args, legs, hard=True)
    fills, rect = args.integers(len(walk.hops)), walk.readable
    for y in loop(region.top, region.bottom):
        for x, lanes in simd.sweep(region.left, region.right, LANES):
            u, v, insides = walk.follow(simd.iota(lanes) + x, y)
            [(column, _)] = _taps(u, rect.left, rect.right, source.column_step, index, "nearest")
            [(line, _)] = _taps(v, rect.top, rect.bottom, source.row_step, index, "nearest")
            offsets = Offsets.of(line + column)
            for channel in loop(0, source.channels):
                values = simd.gather(kind, source.address + channel * source.channel_step, offsets)
                for inside, table in zip(insides, fills, strict=True):
                    values = values.where(inside, simd.load(kind, table + channel * kind.size))
                target = out.address + channel * out.channel_step + y * out.row_step
                simd.store(values, target + x * kind.size)
