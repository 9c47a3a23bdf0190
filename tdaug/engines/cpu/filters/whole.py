"""Filters that take the frame as a whole."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tdaug import memory
from tdaug.engines.cpu import simd
from tdaug.engines.cpu.filters.lines import VECTOR, Source, copy, line, run, write
from tdaug.engines.cpu.simd import F32, LANES, Args, Kind, loop
from tdaug.engines.cpu.views import KINDS, View
from tdaug.filtering import levels
from tdaug.ops.filters import Jpeg, Projection


@simd.kernel
def _reverse_and_interleave(args: Args, kind: Kind, stride: int, channels: int) -> None:
    source, out = Source(args, kind, stride), args.record(View)
    for y in loop(0, source.height):
        starts = [source.line(channel, y) for channel in reversed(range(channels))]
        for x, lanes in simd.sweep(0, source.width, VECTOR):
            values = simd.interleave([source.read(start, x, lanes) for start in starts])
            simd.store(values, line(out, 0, y) + x * channels)


def jpeg(op: Jpeg, planes: Tensor, out: Tensor, frame: int) -> None:
    channels, height, width = out.size()
    bgr = memory.empty((height, width, channels), torch.uint8)
    run(_reverse_and_interleave, (channels,), levels.to_levels(planes), bgr.permute(2, 0, 1), ())
    copy(levels.from_levels(levels.jpeg_round_trip(bgr, op.quality), out.dtype), out)


def project(op: Projection, planes: Tensor, out: Tensor, frame: int) -> None:
    torch.mm(planes.reshape(1, -1) - op.mean.to(out), op.matrix.to(out), out=out.view(1, -1))


@simd.kernel
def _weighted_sum(args: Args, kind: Kind, count: int) -> None:
    target, length = args.integers(2)
    terms = [(args.integer(), args.single()) for _ in range(count)]
    for x, lanes in simd.sweep(0, length, 2 * LANES):
        parts = [
            simd.load(kind, at + x * kind.size, lanes).to(F32) * weight for at, weight in terms
        ]
        write(sum(parts[1:], parts[0]), kind, target, x)


def blend(versions: Sequence[Tensor], weights: Sequence[float], out: Tensor) -> None:
    """The weighted sum of contiguous planes, each like ``out``."""
    if out.dtype not in KINDS:
        wide = out.new_empty(out.size(), dtype=torch.float32)
        blend([version.float() for version in versions], weights, wide)
        out.copy_(wide)
        return
    terms = [n for v, weight in zip(versions, weights, strict=True) for n in (v.data_ptr(), weight)]
    _weighted_sum(KINDS[out.dtype], len(versions))((out.data_ptr(), out.numel(), *terms))
