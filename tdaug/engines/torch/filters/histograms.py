"""Filters that count the levels of an image, and then look each pixel up."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tdaug import formulas
from tdaug.engines.torch.filters.batching import (
    by_group,
    padded,
    sent,
    stored,
    straight_through,
    widened,
)
from tdaug.filtering import levels
from tdaug.filtering.levels import LEVELS
from tdaug.ops.colour import WHITE
from tdaug.ops.filters import Clahe, Equalize


def _histograms(index: Tensor) -> Tensor:
    counts = index.new_zeros((*index.size()[:-1], LEVELS), dtype=torch.int32)
    return counts.scatter_add_(-1, index, counts.new_ones(()).expand_as(index))


def equalize(ops: Sequence[Equalize], images: Tensor) -> Tensor:
    """A lookup has no slope, so gradients pass straight through."""
    index = levels.to_levels(images).flatten(-2).long()
    found = levels.equalising_tables(_histograms(index)).to(torch.uint8).gather(-1, index)
    return straight_through(levels.from_levels(found.view(images.size()), images.dtype), images)


def clahe(ops: Sequence[Clahe], images: Tensor) -> Tensor:
    return by_group(lambda op: (op.rows, op.columns), _clahe, ops, images)


def _clahe(ops: Sequence[Clahe], images: Tensor) -> Tensor:
    x, scale = widened(images), (LEVELS - 1) / WHITE[images.dtype]
    grey = formulas.mean_grey(x.split(1, 2)) if x.size(2) == 3 else x
    level = (grey * scale).nan_to_num().clamp(0, LEVELS - 1)
    (height, width), rows, columns = x.size()[-2:], ops[0].rows, ops[0].columns
    tall, wide = ops[0].tile(height, width)

    tiles = padded(level.detach(), (0, tall * rows - height), (0, wide * columns - width))
    tiles = (tiles + 0.5).long().unfold(3, tall, tall).unfold(4, wide, wide).flatten(-2)
    limits = sent([levels.clip_count(op.clip, tall * wide) for op in ops], x, torch.int32)
    tables = levels.limited_tables(_histograms(tiles), limits.view(-1, *[1] * 5), tall * wide)
    tables = tables.to(x.dtype).flatten(3)

    below = level.detach().long().clamp(max=LEVELS - 2)
    rise, change = level - below, -level
    for row, down in _neighbours(height, tall, rows, x):
        for column, across in _neighbours(width, wide, columns, x):
            index = (below + (row[:, None] * columns + column) * LEVELS).flatten(3)
            low, high = (tables.gather(3, index + i).view(level.size()) for i in (0, 1))
            change = change + low.lerp(high, rise) * (down[:, None] * across)
    return stored((x + change / scale).clamp(0, WHITE[images.dtype]), images.dtype)


def _neighbours(size: int, tile: int, count: int, like: Tensor) -> list[tuple[Tensor, Tensor]]:
    after, share = levels.between_tiles(size, tile)
    return [
        (sent(tiles.clip(0, count - 1), like, torch.int64), sent(weights, like))
        for tiles, weights in ((after - 1, 1 - share), (after, share))
    ]
