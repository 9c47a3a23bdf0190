"""Filters that work on 256 levels: the way there and back, and their tables."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tdaug.ops import Cast

LEVELS = 256


def to_levels(image: Tensor) -> Tensor:
    """As uint8, the way ``ToDtype(scale=True)`` converts."""
    if image.dtype == torch.uint8:
        return image
    wide = image.detach() if image.dtype == torch.float64 else image.detach().float()
    scaled = wide * Cast(torch.uint8, True).factor(image.dtype)
    return scaled.nan_to_num_().clamp_(0, LEVELS - 1).to(torch.uint8)


def from_levels(levels: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype == torch.uint8:
        return levels
    wide = levels.to(torch.float64 if dtype == torch.float64 else torch.float32)
    return wide.mul_(Cast(dtype, True).factor(torch.uint8)).to(dtype)


def equalising_tables(counts: Any) -> Any:
    """From ``[..., 256]`` histograms, the new value of each level, by Pillow's rule.

    It takes a tensor or an array. The brightest level that occurs does not count for the step.
    """
    totals = counts.cumsum(-1)
    step = (counts * (totals < totals[..., -1:])).sum(-1)[..., None] // (LEVELS - 1)
    unchanged = (counts >= 0).cumsum(-1) - 1
    spread = ((totals - counts + step // 2) // step.clip(1)).clip(0, LEVELS - 1)
    return spread * (step > 0) + unchanged * (step == 0)


def clip_count(clip: float, area: int) -> int:
    """How many pixels of a tile one level may count."""
    return min(max(int(clip * area / LEVELS), 1), area)


def limited_tables(counts: Tensor, limit: Tensor | int, area: int) -> Tensor:
    """Such tables as float32, with what exceeds ``limit`` shared out evenly, by OpenCV's rule."""
    kept = counts.clamp(max=limit).cumsum(-1).float()
    excess = area - kept[..., -1:]
    each = (excess / LEVELS).floor()
    odd = excess - each * LEVELS  # these go one to a level, evenly spaced from black
    gap = (LEVELS / odd.clamp(min=1)).floor()
    ranks = torch.arange(1.0, LEVELS + 1, dtype=torch.float32, device=counts.device)
    shared = (ranks / gap).ceil_().minimum(odd).addcmul_(ranks, each)
    return shared.add_(kept).mul_((LEVELS - 1) / area).round_()


@lru_cache(maxsize=256)
def between_tiles(size: int, tile: int) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel along a side, the next tile centre (int32) and its weight (float32).

    The tile before has the rest of the weight. At the ends, the outermost tile serves as both.
    """
    at = np.arange(size) / tile + 0.5
    return at.astype(np.int32), (at % 1).astype(np.float32)
