"""Exact copies, nearest resizes and separable resizes, with a draw for each sample."""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tdaug.engines.torch.elements import fill_table, filled, gathered, laid_out
from tdaug.engines.torch.schedule import Kernel, largest
from tdaug.engines.torch.transfer import Parcel
from tdaug.fuse import Axis, Frame, Upright
from tdaug.geometry import Size
from tdaug.interpolation import RADIUS, weight
from tdaug.ops import Fill
from tdaug.ops.warps import BLACK, Border, Interpolation

FillOf = Callable[[Fill], tuple[float, ...]]
"""From a step's fill to the value for each channel, or to one for all."""

_BLOCK = 32
"""A CPU transposes this many rows at a time twice as fast as it does a whole image."""


def pick(
    parcel: Parcel, runs: Sequence[Upright], sizes: Sequence[Size], transposed: bool,
    border: Border, fill_of: FillOf, dtype: torch.dtype,
) -> Kernel:  # fmt: skip
    """Copy the nearest pixels, keeping the dtype."""
    height, width = size = largest(sizes)
    rows = parcel.add(_nearest(_columns([run.y for run in runs]), height, border)[:, :, None])
    columns = parcel.add(_nearest(_columns([run.x for run in runs]), width, border)[:, None])
    paint = _painter(parcel, [run.hard_frames() for run in runs], size, fill_of, dtype)
    y, x = (columns, rows) if transposed else (rows, columns)
    return lambda buffer: paint(gathered(buffer, y(), x()))


def resize(
    parcel: Parcel, runs: Sequence[Upright], sizes: Sequence[Size], transposed: bool,
    interpolation: Interpolation, antialias: bool, fill_of: FillOf, work: torch.dtype,
) -> Kernel:  # fmt: skip
    """Blend rows and then columns, into floats."""
    height, width = size = largest(sizes)
    down = _taps(parcel, _columns([run.y for run in runs]), height, interpolation, antialias, work)
    across = _taps(parcel, _columns([run.x for run in runs]), width, interpolation, antialias, work)
    paint = _painter(parcel, [run.frames for run in runs], size, fill_of, work)
    under = None
    if any(run.under for run in runs):
        none = (0.0,) * len(fill_of(BLACK))
        fills = [[fill_of(run.under) if run.under else none] for run in runs]
        under = parcel.add(fill_table(fills, work)[0])

    def kernel(buffer: Tensor) -> Tensor:
        (rows, row_shares), (columns, column_shares) = down(), across()
        buffer = _blended(buffer.mT if transposed else buffer, 3, rows, row_shares)
        buffer = _blended(buffer, 4, columns, column_shares)
        if under is not None:
            cover = row_shares.sum(2)[:, :, None] * column_shares.sum(2)[:, None]
            buffer = buffer.addcmul(1 - cover[:, None, None], under())
        return paint(buffer)

    return kernel


def _columns(axes: Sequence[Axis]) -> Axis:
    """An axis whose fields are ``[N, 1]`` arrays."""
    table = np.fromiter(chain.from_iterable(axes), np.float64).reshape(len(axes), -1)
    return Axis(*table.T[:, :, None])


def _centres(axis: Axis, length: int) -> np.ndarray:
    """``[N, length]``, before the offset. Past its own size, a sample repeats its last pixel."""
    return (np.minimum(np.arange(length), axis.size - 1) + 0.5) * axis.scale


def _nearest(axis: Axis, length: int, border: Border) -> np.ndarray:
    at = np.floor(_centres(axis, length) + (axis.offset + axis.lean)) - axis.first
    count = np.maximum(axis.last - axis.first, 1)
    if border in ("reflect", "symmetric"):
        repeated = border == "symmetric"  # whether the edge pixel appears twice
        period = 2 * count if repeated else np.maximum(2 * count - 2, 1)
        at = np.minimum(at % period, period - repeated - at % period)
    return (at.clip(0, count - 1) + axis.first).astype(np.int64)


def _taps(
    parcel: Parcel, axis: Axis, length: int, interpolation: Interpolation, antialias: bool,
    work: torch.dtype,
) -> Callable[[], tuple[Tensor, Tensor]]:  # fmt: skip
    """``[N, length, taps]``: the lines that each new one reads, and what they weigh.

    The host finds where the taps start, as that needs float64. The device does the rest.
    """
    stretch = np.maximum(np.abs(axis.scale), 1) if antialias else np.ones_like(axis.scale)
    support = stretch * RADIUS[interpolation]
    span = np.ceil(2 * support - 1e-9)
    centre = _centres(axis, length) + axis.offset
    lowest = np.floor(centre - support + 0.5)
    starts = parcel.add(lowest[:, :, None], torch.int64)
    distances = parcel.add((lowest + 0.5 - centre)[:, :, None], work)
    narrowing = parcel.add(1 / stretch[:, :, None], work)
    bounds = np.stack([span, axis.first, axis.last, axis.low, axis.high])[..., None]
    limits, most = parcel.add(bounds, torch.int64), int(span.max())

    def taps() -> tuple[Tensor, Tensor]:
        count, first, last, low, high = limits()
        k = torch.arange(most, device=parcel.device)
        shares = weight((distances() + k) * narrowing(), interpolation, antialias) * (k < count)
        at = starts() + k.minimum(count - 1)
        if antialias:  # as Pillow does, leave out what is past the edge
            total = (shares * ((at >= low) & (at < high))).sum(2, keepdim=True)
            shares = (shares / total).where(total != 0, 0)
        else:  # as OpenCV does, repeat the edge
            at = at.clamp(low, high - 1)
        return at.minimum(last - 1).maximum(first), shares * ((at >= first) & (at < last))

    return taps


def _blended(buffer: Tensor, dim: int, lines: Tensor, shares: Tensor) -> Tensor:
    """Weighted sums of lines along a dim."""
    others = sorted({1, 2, 3, 4} - {dim}, key=buffer.stride, reverse=True)
    across = math.prod(buffer.size(d) for d in others)
    if buffer.is_cpu and buffer.stride(dim) == 1 and across > _BLOCK and across % _BLOCK == 0:
        order = [0, *others, dim]
        turned = buffer.permute(order)
        lines, shares = (each.repeat_interleave(across // _BLOCK, 0) for each in (lines, shares))
        sums = _summed(turned.reshape(-1, _BLOCK, turned.size(4)).mT, lines, shares)
        sums = laid_out(sums.mT, sums.dtype).view(*turned.size()[:4], -1)
    else:
        order = [0, dim, *others]
        sums = _summed(buffer.permute(order), lines, shares)
    return sums.permute([order.index(d) for d in range(5)])


def _summed(buffer: Tensor, lines: Tensor, shares: Tensor) -> Tensor:
    """The same along dim 1."""
    laid = laid_out(buffer, shares.dtype)
    count, length, *rest = laid.size()
    lines = lines + torch.arange(0, count * length, length, device=lines.device)[:, None, None]
    sums = _Sums.apply(laid.view(count * length, -1), lines.flatten(0, 1), shares.flatten(0, 1))
    return sums.view(count, -1, *rest)


class _Sums(torch.autograd.Function):
    """``embedding_bag`` makes all the sums in one call, but has no second derivative of its own."""

    @staticmethod
    def forward(table: Tensor, lines: Tensor, shares: Tensor) -> Tensor:
        return F.embedding_bag(lines, table.detach(), mode="sum", per_sample_weights=shares)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.shape = inputs[0].size()
        ctx.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:  # type: ignore[override]
        total = grad.new_zeros(ctx.shape)
        for lines, shares in zip(*(saved.T for saved in ctx.saved_tensors), strict=True):
            total.index_add_(0, lines, grad * shares[:, None])
        return total, None, None


def _painter(
    parcel: Parcel, frames: list[list[Frame]], size: Size, fill_of: FillOf, dtype: torch.dtype
) -> Kernel:
    most = max(map(len, frames))
    if not most:
        return lambda buffer: buffer
    harmless = Frame(0, size[1], 0, size[0], next(own for own in frames if own)[0].fill)
    frames = [own + [harmless] * (most - len(own)) for own in frames]
    sides = np.array([[frame[:4] for frame in own] for own in frames], np.int64)
    edges = parcel.add(sides.transpose(1, 2, 0)[..., None, None])
    fills = parcel.add(fill_table([[fill_of(f.fill) for f in own] for own in frames], dtype))

    def paint(buffer: Tensor) -> Tensor:
        y, x = (torch.arange(n, device=parcel.device) for n in size)
        for (left, right, top, bottom), fill in zip(edges(), fills(), strict=True):
            rows = (y[:, None] >= top) & (y[:, None] < bottom)
            buffer = filled(buffer, rows & ((x >= left) & (x < right)), fill)
        return buffer

    return paint
