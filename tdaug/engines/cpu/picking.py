"""Moves planes without blending: masks, depth, flow, and images that are only copied."""

import math
from array import array
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch

from tdaug import memory
from tdaug.engines.cpu import copy, warp
from tdaug.engines.cpu.views import WORDS, View, index_kind, readable, stride_class, view_of
from tdaug.fuse import Axis, Frame, General, Rect, Resample, Upright
from tdaug.geometry import Size
from tdaug.ops import Fill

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
    if isinstance(resample, Upright) and resample.transposed and min(resample.size) >= _TILED:
        _pick_transposed(planes, resample, fill_of, out)
        return
    planes, source = readable(planes)
    target = view_of(out)
    picker = _Picker(planes, source, resample, fill_of)
    picker.write(source, target, picker.region)
    if isinstance(resample, Upright):
        for left, right, top, bottom, fill in resample.hard_frames():
            fills = _elements(fill_of(fill), planes.dtype)
            paint = copy.paint_outside(WORDS[planes.element_size()])
            paint((*target, left, top, right, bottom, *resample.size, fills.data_ptr()))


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


class _Picker:
    """The kernel and the arguments for a resample, to use on any planes and any region."""

    def __init__(self, planes: torch.Tensor, source: View, resample: Resample, fill_of: FillOf):
        self.resample = resample
        kind = WORDS[planes.element_size()]
        if isinstance(resample, General):
            legs, walk, self._fields = warp.describe(resample)
            self._fills = [_elements(fill_of(h.fill), planes.dtype) for h in resample.hops[::-1]]
            self._walk = (*walk, *(fills.data_ptr() for fills in self._fills))
            self._code = warp.warp_pixels(kind, index_kind(planes), legs)
            self.region = Rect(0, 0, resample.size[1], resample.size[0])
        else:
            source = source.transposed() if resample.transposed else source
            self._code = copy.pick_pixels(kind, stride_class(source, kind.size), resample.border)
            self.region = within_frames(resample.size, resample.hard_frames())

    def write(self, source: View, target: View, region: Rect) -> None:
        resample = self.resample
        if isinstance(resample, General):
            self._code((*source, *target, *region, *self._walk))
            return
        x, start, stop = resample.x, region.left, region.left
        if abs(x.scale) == 1:
            start, stop = x.shown(x.first, x.last)
            start = min(max(start, region.left), region.right)
            stop = max(min(stop, region.right), start)
        source = source.transposed() if resample.transposed else source
        self._code((*source, *target, *region, *x, *resample.y, start, stop))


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


def move_rows(
    masks: torch.Tensor, rows: Sequence[int], resample: Resample
) -> tuple[torch.Tensor, np.ndarray]:
    """Move some rows of ``[N, H, W]`` masks with a fill of zero, touching only what they occupy.

    It returns the new masks, and their ``measure``.
    """
    size, (height, width) = masks.element_size(), resample.size
    out = memory.zeros((len(rows), height, width), masks.dtype)
    found = np.zeros((len(rows), 5), np.int64)
    if not rows:
        return out, found
    masks, (start, _, plane_step, *steps) = readable(_columns_adjacent(masks))
    picker = _Picker(masks, View(start, 1, plane_step, *steps), resample, lambda fill: (0,))
    scan, within = copy.measure(WORDS[size]), _read_by(resample)
    extent = array("q", bytes(40))
    address, results, extent_at = out.data_ptr(), found.ctypes.data, extent.buffer_info()[0]
    for i, row in enumerate(rows):
        plane = View(start + row * plane_step, 1, 0, *steps)
        scan((*plane, *within, extent_at))
        if extent[4]:
            target = View(address + i * height * width * size, 1, 0, width * size, size)
            region = _reached_by(resample, extent[:4], picker.region)
            picker.write(plane, target, region)
            scan((*target, *region, results + i * 40))
    return out, found


def measure(masks: torch.Tensor) -> np.ndarray:
    """``[N, 5]``: left, top, right, bottom and count of what is not zero in ``[N, H, W]`` masks."""
    count, height, width = masks.size()
    found = np.zeros((count, 5), np.int64)
    if count:
        masks, source = readable(_columns_adjacent(masks))
        copy.measure(WORDS[masks.element_size()])((*source, 0, 0, width, height, found.ctypes.data))
    return found


def _columns_adjacent(masks: torch.Tensor) -> torch.Tensor:
    return masks if masks.stride(2) == 1 else masks.contiguous()


def _read_by(resample: Resample) -> Rect:
    if isinstance(resample, General):
        return resample.readable
    x, y = (resample.y, resample.x) if resample.transposed else (resample.x, resample.y)
    if resample.border != "constant":
        return Rect(x.first, y.first, x.last, y.last)
    (left, right), (top, bottom) = x.read(), y.read()
    return Rect(left, top, max(right, left), bottom)


def _reached_by(resample: Resample, extent: Sequence[int], region: Rect) -> Rect:
    """The part of ``region`` that can show some of this part of the source."""
    left, top, right, bottom = extent
    if isinstance(resample, General):
        if resample.forward is None:
            return region
        x0, y0, x1, y1 = resample.forward.bounds(left, top, right, bottom)
        left, top = math.floor(x0) - 1, math.floor(y0) - 1
        right, bottom = math.ceil(x1) + 1, math.ceil(y1) + 1
    elif resample.border == "constant":
        if resample.transposed:
            left, top, right, bottom = top, left, bottom, right
        (left, right), (top, bottom) = (
            _near(resample.x, left, right),
            _near(resample.y, top, bottom),
        )
    else:
        return region
    left, top = max(left, region.left), max(top, region.top)
    return Rect(left, top, max(min(right, region.right), left), min(bottom, region.bottom))


def _near(axis: Axis, start: int, stop: int) -> tuple[int, int]:
    start, stop = axis.shown(start, stop)
    return start - 1, stop + 1
