"""Filters that take the frame as a whole."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tdaug.engines.cpu import simd
from tdaug.engines.cpu.filters.lines import write
from tdaug.engines.cpu.simd import F32, LANES, Args, Kind
from tdaug.engines.cpu.views import KINDS
from tdaug.ops.filters import Projection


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
