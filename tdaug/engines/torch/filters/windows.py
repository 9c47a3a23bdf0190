"""Filters that slide a window over each channel."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tdaug.engines.torch.filters.batching import by_group, padded, sent, stored, widened
from tdaug.ops.filters import Blur, Median, Stencil

_MOST_VALUES = 2**26
"""How many values the windows of a median may hold at a time."""


def _correlated(x: Tensor, kernels: np.ndarray) -> Tensor:
    """With ``[N, h, w]`` kernels, as one convolution that has a group for each plane of a frame."""
    count, frames, channels, height, width = x.size()
    down, across = kernels.shape[1] // 2, kernels.shape[2] // 2
    weights = sent(kernels, x)[:, None, None].expand(-1, channels, -1, -1, -1).flatten(0, 1)
    planes = padded(x, (down, down), (across, across)).transpose(0, 1).flatten(1, 2)
    out = F.conv2d(planes, weights, groups=count * channels)
    return out.reshape(frames, count, channels, height, width).transpose(0, 1)


def _centred(rows: list[list[float]]) -> np.ndarray:
    longest = max(map(len, rows))
    margins = ([0.0] * ((longest - len(row)) // 2) for row in rows)
    return np.array([margin + row + margin for margin, row in zip(margins, rows, strict=True)])


def blur(ops: Sequence[Blur], images: Tensor) -> Tensor:
    x = _correlated(widened(images), _centred([op.weights(op.height) for op in ops])[:, :, None])
    x = _correlated(x, _centred([op.weights(op.width) for op in ops])[:, None])
    return stored(x, images.dtype)


def stencil(ops: Sequence[Stencil], images: Tensor) -> Tensor:
    taps = np.array([(i, *tap) for i, op in enumerate(ops) for tap in op.taps()])
    sample, rows, columns = taps[:, :3].T.astype(int)
    down, across = abs(rows).max(), abs(columns).max()
    kernels = np.zeros((len(ops), 2 * down + 1, 2 * across + 1))
    kernels[sample, rows + down, columns + across] = taps[:, 3]
    x = widened(images)
    out = _correlated(x, kernels)
    if ops[0].clamps and images.is_floating_point():
        out = out.clamp(0, 1)
    if ops[0].keeps_edge:
        inner = x.new_zeros(x.size()[-2:], dtype=torch.bool)
        inner[1:-1, 1:-1].fill_(True)
        out = out.where(inner, x)
    return stored(out, images.dtype)


def median(ops: Sequence[Median], images: Tensor) -> Tensor:
    return by_group(lambda op: op.side, _median, ops, images)


def _median(ops: Sequence[Median], images: Tensor) -> Tensor:
    side, reach = ops[0].side, (ops[0].side // 2,) * 2
    x = images if images.dtype == torch.uint8 else widened(images)
    x, rows = padded(x, reach, reach, "edge"), images.size(-2)
    step = max(_MOST_VALUES * rows // (images.numel() * side**2), 1)
    bands = (x[..., top : top + step + side - 1, :] for top in range(0, rows, step))
    found = [b.unfold(3, side, 1).unfold(4, side, 1).flatten(-2).median(-1).values for b in bands]
    return torch.cat(found, -2).to(images.dtype)
