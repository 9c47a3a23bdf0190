"""JPEG compression, with a quality for each sample."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tdaug.engines.torch.filters.batching import padded, sent, straight_through
from tdaug.filtering import jpeg, levels
from tdaug.ops.filters import Jpeg


def compress(ops: Sequence[Jpeg], images: Tensor) -> Tensor:
    """Gradients pass straight through."""
    x, (height, width) = levels.to_levels(images).int(), images.size()[-2:]
    luma_steps, chroma_steps = sent(np.stack([jpeg.steps(op.quality) for op in ops], 2), x)
    if x.size(2) == 1:
        x = _quantised(x, luma_steps)
    else:
        y, cb, cr = jpeg.to_ycc(*x.split(1, 2))
        chroma = padded(torch.cat([cb, cr], 2), (0, height % 2), (0, -width % 16), "edge")
        total = chroma.unflatten(4, (-1, 2)).unflatten(3, (-1, 2)).sum((4, 6), dtype=torch.int32)
        columns = torch.arange(total.size(-1), dtype=torch.int32, device=x.device)
        chroma = _quantised(jpeg.halved(total, columns), chroma_steps)[..., : (width + 1) // 2]
        cb, cr = _doubled(chroma)[..., :height, :width].split(1, 2)
        x = torch.cat(jpeg.to_rgb(_quantised(y, luma_steps), cb, cr), 2)
    return straight_through(levels.from_levels(x.to(torch.uint8), images.dtype), images)


def _quantised(planes: Tensor, steps: Tensor) -> Tensor:
    """``steps`` is ``[2, N, 8, 8]``. A block's own dims go first, where slices are contiguous."""
    height, width = planes.size()[-2:]
    whole = padded(planes, (0, -height % 8), (0, -width % 8), "edge")
    blocks = whole.unflatten(4, (-1, 8)).unflatten(3, (-1, 8)).movedim((4, 6), (0, 1)).contiguous()
    step_rows = [(a, b) for a, b in steps.permute(2, 0, 3, 1)[..., None, None, None, None]]
    rows = jpeg.quantised(blocks.unbind(), step_rows, lambda x: torch.stack([*x], 1).unbind())
    whole = torch.stack([*rows]).movedim((0, 1), (4, 6)).reshape(whole.size())
    return whole[..., :height, :width]


def _doubled(chroma: Tensor) -> Tensor:
    x = padded(chroma, (1, 1), (1, 1), "edge")
    rows = [jpeg.between_rows(x[..., 1:-1, :], far) for far in (x[..., :-2, :], x[..., 2:, :])]
    x = torch.stack(rows, 4).flatten(3, 4)
    return torch.stack(jpeg.between_columns(x[..., :-2], x[..., 1:-1], x[..., 2:]), 5).flatten(4)
