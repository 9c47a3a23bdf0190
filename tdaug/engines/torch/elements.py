"""Picks and fills elements of any dtype, bit for bit."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tdaug import memory

SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
"""Torch cannot index these dtypes, so they go as others of the same width."""


def fresh(like: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Memory for a whole batch. On the CPU, new pages would cost more than the work on them."""
    if like.is_cpu:
        return memory.empty(tuple(shape), dtype)
    return like.new_empty(shape, dtype=dtype)


def room(like: Tensor, shape: Sequence[int]) -> Tensor | None:
    """The same for an ``out=`` argument, which autograd does not allow."""
    return None if like.requires_grad else fresh(like, shape, like.dtype)


def laid_out(buffer: Tensor, dtype: torch.dtype) -> Tensor:
    """Contiguous and of this dtype, with a copy only if that takes one."""
    if buffer.dtype == dtype and buffer.is_contiguous():
        return buffer
    return fresh(buffer, buffer.size(), dtype).copy_(buffer)


def indexable(function: Callable[..., Tensor], tensor: Tensor, *args: Any) -> Tensor:
    """``function(tensor, *args)``, for a function that only copies elements."""
    dtype = tensor.dtype
    if dtype not in SIGNED:
        return function(tensor, *args)
    args = tuple(a.view(SIGNED[dtype]) if getattr(a, "dtype", 0) == dtype else a for a in args)
    return function(tensor.view(SIGNED[dtype]), *args).view(dtype)


def chosen(condition: Tensor, a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
    """``torch.where``, which older versions of torch lack for some dtypes."""
    return indexable(lambda a, b, out: torch.where(condition, a, b, out=out), a, b, out)


def gathered(buffer: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """From each sample, the pixels at rows and columns that broadcast to ``[N, h, w]``."""
    places = y * buffer.size(-1) + x
    index = places.flatten(1)[:, None, None].expand(*buffer.size()[:3], -1)
    return indexable(Tensor.gather, buffer.flatten(3), 3, index).unflatten(3, places.size()[1:])


def fill_table(fills: Sequence[Sequence[Sequence[float]]], dtype: torch.dtype) -> Tensor:
    """``[sample][window][channel]`` values, as a ``[windows, N, 1, C, 1, 1]`` host tensor."""
    if not dtype.is_floating_point:
        fills = [[[round(value) for value in fill] for fill in own] for own in fills]
    table = torch.tensor(fills, dtype=dtype, device="cpu")
    return table.transpose(0, 1)[:, :, None, :, None, None]


def filled(buffer: Tensor, inside: Tensor, fill: Tensor) -> Tensor:
    """``fill`` wherever the ``[N, h, w]`` flags are off."""
    return indexable(Tensor.where, buffer, inside[:, None, None], fill)
