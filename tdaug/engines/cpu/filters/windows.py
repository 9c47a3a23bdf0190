"""Filters that slide a window over each channel, keeping only the rows under it in cache."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial, reduce
from operator import add
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tdaug.engines.cpu import simd
from tdaug.engines.cpu.filters.lines import VECTOR, Source, line, run, write
from tdaug.engines.cpu.simd import F32, I64, LANES, U8, U16, Args, Cell, Kind, Value, loop
from tdaug.engines.cpu.views import View
from tdaug.filtering.borders import Mode, padded_indices
from tdaug.ops.filters import Blur, Median, Stencil

_WIDE = 4 * LANES
"""Four vectors of sums at a time hide the delay of a multiply-add."""
_MOST_UNROLLED = 9
_LARGEST_NETWORK = 9


class Window:
    """A ring of the padded rows around the one that is being made, as elements of ``held``."""

    def __init__(self, args: Args, kind: Kind, stride: int, held: Kind) -> None:
        self.source, self.out, self._held = Source(args, kind, stride), args.record(View), held
        self.down, self.across, self._rows, self._columns = args.integers(4)
        self.margin = self.across * held.size + (VECTOR - 1) & -VECTOR
        """The bytes before a row's first pixel, which keep that aligned."""
        self.used = self.margin + (self.source.width + self.across) * held.size
        self.pitch = (self.used // VECTOR + 5 | 1) * VECTOR

    @contextmanager
    def memory(self, args: Args, *more: Any) -> Iterator[list[Value]]:
        count = 2 * self.down + 1
        with simd.allocate(args.done, count * self.pitch, count * 16, *more) as blocks:
            ring, self._slots = blocks[:2]
            for at in loop(0, count * self.pitch, VECTOR):  # stale denormals would be slow
                simd.store(simd.constant(0, F32, LANES), ring + at)
            for i in loop(0, count):  # listed twice, so that any window's rows are adjacent
                for slot in (i, i + count):
                    simd.store(ring + i * self.pitch, self._slots + slot * 8)
            yield blocks[2:]

    def slide(self) -> Iterator[tuple[Value, Value]]:
        """For each output row: its address, and that of a list of the window's rows' addresses."""
        source, size = self.source, self._held.size
        for channel in loop(0, self.out.channels):
            oldest = Cell(simd.constant(0, I64))
            for i in loop(0, source.height + 2 * self.down):
                start = source.line(channel, simd.load(I64, self._rows + i * 8))
                inner = simd.load(I64, self._slots + oldest.value * 8) + self.margin
                for x, lanes in simd.sweep(0, source.width, VECTOR // source.kind.size):
                    simd.store(source.read(start, x, lanes).to(self._held), inner + x * size)
                for left in loop(0, self.across):
                    for x in (left - self.across, source.width + left):
                        column = simd.load(I64, self._columns + (x + self.across) * 8)
                        simd.store(simd.load(self._held, inner + column * size), inner + x * size)
                oldest.value = (oldest.value + 1).where(oldest.value < 2 * self.down, 0)
                with simd.when(i >= 2 * self.down):
                    yield line(self.out, channel, i - 2 * self.down), self._slots + oldest.value * 8


def _slide(
    kernel: Any, variant: tuple[Any, ...], planes: Tensor, out: Tensor, reach: tuple[int, int],
    args: Sequence[float], mode: Mode = "reflect",
) -> None:  # fmt: skip
    indices = [padded_indices(n, r, r, mode) for n, r in zip(out.size()[1:], reach, strict=True)]
    run(kernel, variant, planes, out, (*reach, *(each.ctypes.data for each in indices), *args))


class Taps:
    """Weights in memory, and a function from a tap's number to the floats that it weighs.

    If the count is known when compiling, both are worked out once for a whole row.
    """

    def __init__(self, count: Any, weights: Value, start_of: Callable[[Any], Value]) -> None:
        self._count, self._tap = count, lambda i: (start_of(i), simd.load(F32, weights + i * 4))
        self._known = [self._tap(i) for i in range(count if isinstance(count, int) else 1)]

    def sum_at(self, offset: Value, lanes: int) -> Value:
        terms = [simd.load(F32, start + offset, lanes) * weight for start, weight in self._known]
        total = Cell(sum(terms[1:], terms[0]))
        for i in loop(len(terms), self._count):
            start, weight = self._tap(i)
            total.value += simd.load(F32, start + offset, lanes) * weight
        return total.value


@simd.kernel
def _separable(args: Args, kind: Kind, stride: int, side: int) -> None:
    """After the window: the address of the float32 weights down, followed by those across.

    ``side`` is that of a square window, or 0 for any window.
    """
    window, weights = Window(args, kind, stride, F32), args.integer()
    tall, wide = (side or 2 * reach + 1 for reach in (window.down, window.across))
    widths = (2 * LANES,) if side else (_WIDE, LANES)
    with window.memory(args, window.pitch) as (sums,):
        first = sums + window.margin - window.across * 4
        across = Taps(wide, weights + tall * 4, lambda i: first + i * 4)
        for target, rows in window.slide():
            down = Taps(tall, weights, partial(_listed, rows))
            for at in loop(0, window.used, widths[0] * 4):
                simd.store(down.sum_at(at, widths[0]), sums + at)
            for x, lanes in simd.sweep(0, window.source.width, *widths):
                write(across.sum_at(x * 4, lanes), kind, target, x, fits=kind is U8)


def _listed(addresses: Value, i: Any) -> Value:
    return simd.load(I64, addresses + i * 8)


@simd.kernel
def _byte_box(args: Args, kind: Kind, stride: int, side: int) -> None:
    """Sums of bytes are exact in 16 bits, of which a vector holds twice as many."""
    window, lanes, area = Window(args, kind, stride, U16), VECTOR // 2, side * side
    with window.memory(args, window.pitch) as (sums,):
        first = sums + window.margin - (side - 1)
        for target, listed in window.slide():
            rows = [_listed(listed, i) for i in range(side)]
            for at in loop(0, window.used, VECTOR):
                simd.store(
                    reduce(add, (simd.load(U16, row + at, lanes) for row in rows)), sums + at
                )
            for x, count in simd.sweep(0, window.source.width, 2 * lanes):
                total = reduce(
                    add, (simd.load(U16, first + (x + i) * 2, count) for i in range(side))
                )
                simd.put(((total + area // 2) // area).to(U8), target + x)


def blur(op: Blur, planes: Tensor, out: Tensor, frame: int) -> None:
    down, across = op.weights(op.height), op.weights(op.width)
    weights = np.array(down + across, np.float32)
    reach = len(down) // 2, len(across) // 2
    side = len(down) if len(down) == len(across) <= _MOST_UNROLLED else 0
    is_box = side and out.dtype == torch.uint8 and op.sigma == math.inf
    _slide(_byte_box if is_box else _separable, (side,), planes, out, reach, (weights.ctypes.data,))


@simd.kernel
def _scattered(args: Args, kind: Kind, stride: int, clamps: bool) -> None:
    """After the window: the number of taps, then each one's offsets and weight."""
    window, count = Window(args, kind, stride, F32), args.integer()
    taps = args.table(count, 3)
    with window.memory(args, count * 8, count * 4) as (starts, weights):
        for target, rows in window.slide():
            for i in loop(0, count):
                tap = taps[i]
                row = simd.load(I64, rows + (tap.integer() + window.down) * 8)
                simd.store(row + window.margin + tap.integer() * 4, starts + i * 8)
                simd.store(tap.single(), weights + i * 4)
            around = Taps(count, weights, partial(_listed, starts))
            for x, lanes in simd.sweep(0, window.source.width, _WIDE, LANES):
                total = around.sum_at(x * 4, lanes)
                write(total.clamp(0, 1) if clamps else total, kind, target, x)


def stencil(op: Stencil, planes: Tensor, out: Tensor, frame: int) -> None:
    taps = op.taps()
    reach = max(abs(tap[0]) for tap in taps), max(abs(tap[1]) for tap in taps)
    numbers = (len(taps), *[number for tap in taps for number in tap])
    _slide(_scattered, (op.clamps and out.is_floating_point(),), planes, out, reach, numbers)
    if op.keeps_edge:
        old, new = planes.detach().numpy(), out.numpy()
        rows, columns = (slice(None, None, max(n - 1, 1)) for n in old.shape[1:])
        new[:, rows], new[:, :, columns] = old[:, rows], old[:, :, columns]


@cache
def _network(count: int) -> list[tuple[int, int]]:
    """The comparisons of Batcher's merge exchange sort."""
    pairs = []
    top = p = 1 << (count - 1).bit_length() >> 1
    while p:
        q, r, d = top, 0, p
        while d:
            pairs += [(i, i + d) for i in range(count - d) if i & p == r]
            q, r, d = q // 2, p, q - p
        p //= 2
    return pairs


def _sorted(values: list[Value]) -> list[Value]:
    """Lane by lane. The compiler drops the comparisons whose results go unused."""
    for i, j in _network(len(values)):
        values[i], values[j] = values[i].minimum(values[j]), values[j].maximum(values[i])
    return values


@simd.kernel
def _median(args: Args, kind: Kind, stride: int, side: int) -> None:
    """Columns are sorted once for all their windows.

    With its rows then sorted too, a square has its median near one diagonal.
    """
    window, size, half = Window(args, kind, stride, kind), kind.size, (side * side + 1) // 2
    with window.memory(args, side * window.pitch) as (ranks,):
        for target, listed in window.slide():
            rows = [_listed(listed, i) for i in range(side)]
            for x in loop(0, window.used, VECTOR):
                column = [simd.load(kind, row + x, VECTOR // size) for row in rows]
                for i, value in enumerate(_sorted(column)):
                    simd.store(value, ranks + i * window.pitch + x)
            for x, lanes in simd.sweep(0, window.source.width, VECTOR // size):
                likely = []
                for i in range(side):
                    at = ranks + i * window.pitch + window.margin + (x - side // 2) * size
                    row = _sorted([simd.load(kind, at + j * size, lanes) for j in range(side)])
                    likely += [
                        value
                        for j, value in enumerate(row)
                        if max((i + 1) * (j + 1), (side - i) * (side - j)) <= half
                    ]
                simd.put(_sorted(likely)[len(likely) // 2], target + x * size)


def median(op: Median, planes: Tensor, out: Tensor, frame: int) -> None:
    side, reach = op.side, op.side // 2
    if side <= _LARGEST_NETWORK:
        _slide(_median, (side,), planes, out, (reach, reach), (), "edge")
        return
    import cv2

    for plane, target in zip(planes.detach().numpy(), out.numpy(), strict=True):
        if out.dtype == torch.uint8 and side < 256:  # beyond that, its counts can overflow
            cv2.medianBlur(np.ascontiguousarray(plane), side, target)
            continue
        squares = np.lib.stride_tricks.sliding_window_view(
            np.pad(plane, reach, "edge"), (side, side)
        )
        for row, line_out in zip(squares, target, strict=True):
            line_out[:] = np.partition(row.reshape(len(row), -1), side**2 // 2)[:, side**2 // 2]
