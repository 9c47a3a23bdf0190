"""Noise as a function of a seed and a position, so that every engine and device makes the same."""

from functools import cache
from typing import Any

import torch

from tdaug.ops.colour import WHITE

DRAWS = 2**16


def keys_of(seed: int) -> tuple[int, int]:
    """A seed as two signed 32-bit numbers."""
    return (seed & 0xFFFFFFFF) - 2**31, (seed >> 31 & 0xFFFFFFFF) - 2**31


def draw(position: Any, first_key: Any, second_key: Any) -> Any:
    """A uniform integer below ``DRAWS``. The arguments are int32 tensors or vectors, which wrap.

    Right shifts are masked, since torch's carry the sign.
    """
    x = (position + first_key) * 0x61C88647
    x = (x ^ (x >> 16 & 0xFFFF) ^ second_key) * 0x21F0AAAD
    x = (x ^ (x >> 15 & 0x1FFFF)) * 0x735A2D97
    return x >> 16 & 0xFFFF


@cache
def quantiles(dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """The float32 value of each draw: standard normal, or the levels of an integer dtype."""
    with torch.inference_mode(False):
        shares = (torch.arange(DRAWS, dtype=torch.float64, device="cpu") + 0.5) / DRAWS
        if dtype.is_floating_point:
            return torch.special.ndtri(shares).float().to(device, non_blocking=True)
        return (shares * (WHITE[dtype] + 1)).floor().float().to(device, non_blocking=True)
