"""Moves planes without blending: masks, depth, flow, and images that are only copied."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import torch

from tdaug import memory
from tdaug.engines.cpu import copy, warp
from tdaug.engines.cpu.simd import Compiled
from tdaug.engines.cpu.views import WORDS, View, index_kind, readable, stride_class, view_of
from tdaug.fuse import Frame, General, Rect, Resample, Upright
from tdaug.geometry import Size
from tdaug.ops import Fill
from tdaug.tensors import dtype_of

FillOf = Callable[[Fill], tuple[float, ...]]
"""From a step's fill to the value for each plane."""

_TILED = 96
_OPENCV_WORDS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.float64}


def within_frames(size: Size, frames: Sequence[Frame]) -> Rect:
    """The part of an output that no frame covers."""
    left, top, (bottom, right) = 0, 0, size
    for frame in frames:
        left, right = max(left, frame.left), min(right, frame.right)
        top, bottom = max(top, frame.top), min(bottom, frame.bottom)
    return Rect(left, top, right, bottom) if left < right and top < bottom else Rect(0, 0, 0, 0)


def pick(planes: torch.Tensor, resample: Resample, fill_of: FillOf, out: torch.Tensor) -> None:
    """Write the nearest pixels of ``[C, H, W]`` planes into ``out``, whose columns are adjacent."""
    if type(resample) is Upright and resample.transposed and min(resample.size) >= _TILED:
        _pick_transposed(planes, resample, fill_of, out)
        return
    planes, source = readable(planes)
    target = view_of(out)
    code, source, numbers, _arrays = picker(planes, source, resample, fill_of)
    code((*source, *target, *numbers))
    if type(resample) is Upright and (resample.frames or resample.under):
        for left, right, top, bottom, fill in resample.hard_frames():
            fills = _elements(fill_of(fill), out.dtype)
            paint = copy.paint_outside(WORDS[out.itemsize])
            paint((*target, left, top, right, bottom, *resample.size, fills.data_ptr()))


def picker(
    planes: torch.Tensor, source: View, resample: Resample, fill_of: FillOf
) -> tuple[Compiled, View, tuple[float, ...], object]:
    """The kernel for a resample, its source, its arguments from the region on, and what they
    point into."""
    size = planes.itemsize
    if isinstance(resample, General):
        legs, walk, fields = warp.describe(resample)
        fills = [_elements(fill_of(hop.fill), dtype_of(planes)) for hop in resample.hops[::-1]]
        numbers = (0, 0, *resample.size[::-1], *walk, *(each.data_ptr() for each in fills))
        code = warp.warp_pixels(WORDS[size], index_kind(planes), legs)
        return code, source, numbers, (fields, fills)
    x, y = resample.x, resample.y
    region: Sequence[int] = (0, 0, x.size, y.size)
    if resample.frames or resample.under:
        region = within_frames(resample.size, resample.hard_frames())
    source = source.transposed() if resample.transposed else source
    code = copy.pick_pixels(WORDS[size], stride_class(source, size), resample.border)
    return code, source, (*region, *x, *y), None


def _pick_transposed(
    planes: torch.Tensor, resample: Upright, fill_of: FillOf, out: torch.Tensor
) -> None:
    """Along the source's rows, and then turned in tiles: walking its columns is much slower."""
    import cv2

    frames = [Frame(f.top, f.bottom, f.left, f.right, f.fill) for f in resample.frames]
    along = replace(resample, x=resample.y, y=resample.x, transposed=False, frames=frames)
    unturned = memory.empty((out.size(0), *along.size), out.dtype)
    pick(planes, along, fill_of, unturned)
    word = _OPENCV_WORDS[out.element_size()]
    for plane, target in zip(unturned.view(word).numpy(), out.view(word).numpy(), strict=True):
        cv2.transpose(plane, target)


@lru_cache(maxsize=256)
def _elements(values: tuple[float, ...], dtype: torch.dtype) -> torch.Tensor:
    whole = values if dtype.is_floating_point else [round(value) for value in values]
    return torch.tensor(whole, dtype=dtype, device="cpu")


def move(
    leaf: torch.Tensor, resamples: Sequence[Resample], fill_of: Callable[[Fill], float],
    out: torch.Tensor,
) -> None:  # fmt: skip
    """Move a ``[..., H, W]`` leaf of any dtype into a contiguous ``out``."""
    if not out.numel():
        return
    planes = leaf.reshape(-1, *leaf.size()[-2:])
    count = planes.size(0)
    for resample in resamples:
        shape = (count, *resample.size)
        moved = out.view(shape) if resample is resamples[-1] else memory.empty(shape, leaf.dtype)
        pick(planes, resample, lambda fill: (fill_of(fill),) * count, moved)
        planes = moved
