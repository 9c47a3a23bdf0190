"""The CPU implementation of each filter."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tdaug.engines.cpu.filters import histograms, jpeg, paints, whole, windows
from tdaug.engines.cpu.views import KINDS
from tdaug.ops import Filter
from tdaug.ops import filters as ops
from tdaug.ops.paints import Erase, Noise, Shade
from tdaug.tensors import dtype_of

FILTERS: dict[type, Callable[[Any, Tensor, Tensor, int], None]] = {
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
}
IN_PLACE = (Erase, Shade)
"""The filters that touch part of an image, and may be given it as their output too."""


def apply_filter(op: Filter, planes: Tensor, out: Tensor, frame: int = 0) -> None:
    """Filter ``[C, H, W]`` planes, with any strides, into contiguous ones of the same dtype."""
    if type(op) not in FILTERS:
        raise TypeError(f"The CPU engine has no implementation of {type(op).__name__}.")
    if dtype_of(planes) in KINDS:
        FILTERS[type(op)](op, planes, out, frame)
        return
    wide = out.new_empty(out.size(), dtype=torch.float32)
    FILTERS[type(op)](op, planes.float(), wide, frame)
    out.copy_(wide)
