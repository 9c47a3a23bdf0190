"""Turns images, depth and flow into bytes that a screen can show."""

import colorsys
from collections.abc import Sequence

import numpy as np
import PIL.Image
import torch
from torch import Tensor

from tdaug.ops.colour import WHITE

Scaling = tuple[Sequence[float], Sequence[float]]
"""A mean and a standard deviation, as ``Normalize`` takes them."""

_USUAL: tuple[Scaling, ...] = (
    ((0.0,), (1.0,)),
    ((0.5,), (0.5,)),
    ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ((0.0,), (1 / 255,)),
)
_NEAR_TO_FAR = np.array([(252, 240, 160), (240, 120, 70), (150, 50, 130), (30, 25, 90)])


def colour_of(number: int) -> tuple[int, int, int]:
    """A bright colour that differs clearly from those of nearby numbers."""
    red, green, blue = colorsys.hsv_to_rgb(number * 0.618034 % 1, 0.8, 0.95)
    return round(red * 255), round(green * 255), round(blue * 255)


def guess_scaling(frames: Sequence[Tensor]) -> Scaling:
    """The first usual normalisation that explains float ``[C, H, W]`` frames, or else a stretch."""
    finite = [frame.nan_to_num(0, 0, 0).flatten(1).double() for frame in frames]
    ranges = [torch.stack(frame.aminmax(dim=1)) for frame in finite]
    for mean, std in _USUAL:
        if all(len(mean) in (1, ends.size(1)) for ends in ranges) and all(
            (ends * torch.tensor(std) + torch.tensor(mean) - 0.5).abs().max() < 0.55
            for ends in ranges
        ):
            return mean, std
    low, high = min(float(r.min()) for r in ranges), max(float(r.max()) for r in ranges)
    span = high - low or 1.0
    return (-low / span,), (1 / span,)


def image_bytes(frame: Tensor, scaling: Scaling | None) -> np.ndarray:
    """``[H, W, 3]``. Of more than three channels the first three show, and of two the first."""
    values = frame.double() / WHITE[frame.dtype]
    if scaling and frame.is_floating_point():
        mean, std = (torch.tensor(part).view(-1, 1, 1) for part in scaling)
        values = values * std + mean
    values = values[:3] if len(values) >= 3 else values[:1].expand(3, -1, -1)
    return (values.nan_to_num().clamp(0, 1) * 255).round().byte().permute(1, 2, 0).numpy()


def depth_bytes(depth: Tensor, invalid: float) -> np.ndarray:
    """Light where near, dark blue where far, and black where invalid."""
    values = depth.double().numpy()
    valid = np.isfinite(values) & (values != invalid)
    low, high = (values[valid].min(), values[valid].max()) if valid.any() else (0, 1)
    stops = np.linspace(low, high + 1e-12, len(_NEAR_TO_FAR))
    planes = [np.interp(np.where(valid, values, low), stops, ramp) for ramp in _NEAR_TO_FAR.T]
    return (np.stack(planes, -1) * valid[..., None]).astype(np.uint8)


def flow_bytes(flow: Tensor) -> np.ndarray:
    """The direction as a hue, and the length as its saturation: white stands still."""
    x, y = flow.double().nan_to_num(0, 0, 0).numpy()
    length = np.hypot(x, y)
    planes = np.arctan2(y, x) / (2 * np.pi) % 1, length / (length.max() or 1), np.ones_like(x)
    bands = [PIL.Image.fromarray((plane * 255).astype(np.uint8)) for plane in planes]
    return np.array(PIL.Image.merge("HSV", bands).convert("RGB"))
