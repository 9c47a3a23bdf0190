"""Colour passes that need no row of floats: reordered channels, grey, and tables for uint8."""

from array import array
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from tdaug import formulas
from tdaug.engines.cpu import simd
from tdaug.engines.cpu.filters import lines
from tdaug.engines.cpu.filters.lines import VECTOR, Source
from tdaug.engines.cpu.simd import F32, F64, Args, Cell, Kind, Value, loop
from tdaug.engines.cpu.views import KINDS, View
from tdaug.fuse import Pass
from tdaug.ops import Channels, Colour
from tdaug.ops.colour import WHITE
from tdaug.tensors import dtype_of, shape_of

Run = Callable[[Tensor, Pass, Tensor], None]

_TABLES_FROM = 128 * 128
"""With fewer pixels, making a table takes longer than it saves."""


def recolour(planes: Tensor, each: Pass, out: Tensor, run: Run) -> bool:
    """Carry out a pass without a resample into planar memory, if there is a shortcut for it.

    ``run`` is the general way. It makes the tables, so they give just what it would.
    """
    dtype, (channels, height, width) = dtype_of(planes), shape_of(planes)
    if dtype != out.dtype or dtype not in KINDS:
        return False
    order, colours = tuple(range(channels)), []
    for step in each.steps:
        if isinstance(step, Channels):
            order = tuple(order[source] for source in step.sources(len(order)))
        else:
            colours.append(step)
    white = WHITE[dtype] if colours else 1.0
    rounding = 0.0 if dtype.is_floating_point else 0.5
    if (each.load, each.gain, each.shift) != (1 / white, (white,), (rounding,)):
        return False
    if not colours:
        lines.copy(planes, out, order)
        return True
    if dtype != torch.uint8:
        return False
    first = each.steps[0]
    if len(colours) == 1 and colours[0] is first and colours[0].formula is formulas.grey:
        lines.run(_grey, (len(order),), planes, out, ())
        return True
    if height * width < _TABLES_FROM or any(
        formulas.mixes_channels(step.formula) or step.statistic == "mean" for step in colours
    ):
        return False
    if any(isinstance(step, Colour) and step.statistic for step in each.steps[1:]):
        return False
    if isinstance(first, Colour) and first.statistic:
        found = array("d", (0.0, 0.0)) * channels
        lines.run(_extremes, (), planes, out, (found.buffer_info()[0], each.load))
        first = Colour(first.formula, (*first.args, tuple(found[::2]), tuple(found[1::2])))
        each = replace(each, steps=[first, *each.steps[1:]])
    lines.copy(planes, out, order, _tables(_Key(each), channels, run))
    return True


class _Key:
    """A pass, which can be looked up by its steps."""

    def __init__(self, each: Pass) -> None:
        self.each = each
        self._steps = tuple(
            (s.formula, s.args) if isinstance(s, Colour) else s.order for s in each.steps
        )

    def __hash__(self) -> int:
        return hash(self._steps)

    def __eq__(self, other: Any) -> bool:
        return self._steps == other._steps


@lru_cache(maxsize=256)
def _tables(key: _Key, channels: int, run: Run) -> Tensor:
    tables = _ramp(channels).new_empty((key.each.channels, 1, 256))
    run(_ramp(channels), key.each, tables)
    return tables


@lru_cache(maxsize=16)
def _ramp(channels: int) -> Tensor:
    return torch.arange(256, device="cpu").to(torch.uint8).repeat(channels, 1, 1)


@simd.kernel
def _grey(args: Args, kind: Kind, stride: int, copies: int) -> None:
    source, out = Source(args, kind, stride), args.record(View)
    for y in loop(0, source.height):
        starts = [source.line(channel, y) for channel in range(3)]
        for x, lanes in simd.sweep(0, source.width, VECTOR):
            value = formulas.luma(*(source.read(start, x, lanes).to(F32) for start in starts))
            level = (value + 0.5).to(kind)
            for channel in range(copies):
                simd.put(level, lines.line(out, channel, y) + x)


@simd.kernel
def _extremes(args: Args, kind: Kind, stride: int) -> None:
    """Store each channel's least and greatest byte as float64, times a gain."""
    source, _ = Source(args, kind, stride), args.record(View)
    results, gain = args.integer(), args.single()
    for channel in loop(0, source.view.channels):
        low, high = (Cell(simd.constant(start, kind, VECTOR)) for start in (255, 0))
        for y in loop(0, source.height):
            start = source.line(channel, y)
            for x, lanes in simd.sweep(0, source.width, VECTOR):
                values = source.read(start, x, lanes).pick([i % lanes for i in range(VECTOR)])
                low.value, high.value = low.value.minimum(values), high.value.maximum(values)
        for i, best in enumerate(
            (low.value.reduce(Value.minimum), high.value.reduce(Value.maximum))
        ):
            simd.store((best.to(F32) * gain).to(F64), results + channel * 16 + i * 8)
