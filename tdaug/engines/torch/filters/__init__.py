"""The torch implementation of each filter, for a batch with a draw for each sample."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tdaug.engines.torch.filters import histograms, jpeg, paints, whole, windows
from tdaug.ops import Filter
from tdaug.ops import filters as ops
from tdaug.ops.paints import Blend, Erase, Noise, Shade

FILTERS: dict[type, Callable[[Sequence[Any], torch.Tensor], torch.Tensor]] = {
    ops.Blur: windows.blur,
    ops.Sharpening: windows.stencil,
    ops.InnerSharpening: windows.stencil,
    ops.Streak: windows.stencil,
    ops.Median: windows.median,
    ops.Equalize: histograms.equalize,
    ops.Clahe: histograms.clahe,
    ops.Jpeg: jpeg.compress,
    ops.Projection: whole.project,
    Noise: paints.noise,
    Erase: paints.erase,
    Shade: paints.shade,
    Blend: whole.blend,
}


def apply_filter(ops: Sequence[Filter], images: torch.Tensor) -> torch.Tensor:
    """A filtered copy of ``[N, frames, C, H, W]`` images, by ``N`` operations of one class."""
    if type(ops[0]) not in FILTERS:
        raise TypeError(f"The torch engine has no implementation of {type(ops[0]).__name__}.")
    if not images.numel():
        return images.clone()
    kind = images.device.type
    if torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind):
        with torch.autocast(kind, enabled=False):  # half precision would lose levels
            return apply_filter(ops, images)
    return FILTERS[type(ops[0])](ops, images)
