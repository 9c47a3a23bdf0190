"""Noise, patches and shadows."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tdaug.engines.torch.filters.batching import by_group, per_sample, sent, stored, widened
from tdaug.filtering.noise import draw, keys_of, quantiles
from tdaug.ops.colour import WHITE
from tdaug.ops.paints import Erase, Noise, Shade


def _drawn(seeds: list[int], shape: Sequence[int], dtype: torch.dtype, x: Tensor) -> Tensor:
    """Noise of this shape for each seed: normal, or uniform for an integer dtype."""
    positions = torch.arange(math.prod(shape), device=x.device).int().view(*shape)
    keys = (per_sample(each, x, torch.int32) for each in zip(*map(keys_of, seeds), strict=True))
    draws = draw(positions, *keys)
    found = quantiles(dtype, x.device).index_select(0, draws.flatten())
    return found.view(draws.size()).to(x.dtype)


def noise(ops: Sequence[Noise], images: Tensor) -> Tensor:
    x, white = widened(images), WHITE[images.dtype]
    normal = _drawn([op.seed for op in ops], x.size()[1:], torch.float32, x)
    mean = per_sample([op.mean * white for op in ops], x)
    x = x + mean.addcmul(normal, per_sample([op.sigma * white for op in ops], x))
    if images.is_floating_point() and any(op.clip for op in ops):
        x = x.clamp(0, 1).where(per_sample([op.clip for op in ops], x, torch.bool), x)
    return stored(x, images.dtype)


def erase(ops: Sequence[Erase], images: Tensor) -> Tensor:
    x, (channels, height, width) = widened(images), images.size()[-3:]
    most = max(len(op.patches) for op in ops)
    patches = [[*op.patches, *[(0, 0, 0, 0)] * (most - len(op.patches))] for op in ops]
    top, left, tall, wide = sent(patches, x, torch.int32).view(len(ops), most, 4).split(1, -1)
    ys, xs = (torch.arange(n, device=x.device) for n in (height, width))
    rows, columns = (ys >= top) & (ys < top + tall), (xs >= left) & (xs < left + wide)
    covered = rows.float().mT @ columns.float() > 0
    fills = [op.fill or (0.0,) for op in ops]
    paint = per_sample([fill * (channels // len(fill)) for fill in fills], x)
    if any(random := [op.fill is None for op in ops]):
        drawn = _drawn([op.seed for op in ops], (1, channels, height, width), images.dtype, x)
        paint = drawn.where(per_sample(random, x, torch.bool), paint)
    return stored(paint.where(covered[:, None, None], x), images.dtype)


def shade(ops: Sequence[Shade], images: Tensor) -> Tensor:
    return by_group(lambda op: len(op.polygons[0]), _shade, ops, images)


def _shade(ops: Sequence[Shade], images: Tensor) -> Tensor:
    x, (height, width) = widened(images), images.size()[-2:]
    most, corners = max(len(op.polygons) for op in ops), len(ops[0].polygons[0])
    crossings, gains = np.full((len(ops), most, height, corners), width), np.ones((len(ops), most))
    for i, op in enumerate(ops):
        crossings[i, : len(op.gains)], gains[i, : len(op.gains)] = (
            op.crossings(height, width),
            op.gains,
        )
    index = sent(crossings, x, torch.int64)
    edges = x.new_zeros((len(ops), most, height, width + 1), dtype=torch.int32)
    inside = edges.scatter_add_(-1, index, torch.ones_like(index, dtype=torch.int32)).cumsum(-1) % 2
    light = sent(gains, x)[..., None, None].where(inside[..., :-1] > 0, 1).prod(1)
    return stored(x * light[:, None, None], images.dtype)
