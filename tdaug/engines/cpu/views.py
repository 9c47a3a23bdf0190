"""Tensors as the kernels see them: an address and steps in bytes."""

from typing import NamedTuple

import torch

from tdaug import memory
from tdaug.engines.cpu.simd import F32, I32, I64, SLACK, U8, U16, Kind
from tdaug.tensors import dtype_of, shape_of

KINDS = {torch.uint8: U8, torch.uint16: U16, torch.float32: F32}
"""The dtypes that kernels compute on."""
WORDS = {1: U8, 2: U16, 4: I32, 8: I64}
"""By size, what they copy any other element as."""

MOST_INTERLEAVED = 16
"""Code is compiled for each number of interleaved channels, up to this."""

_PAGE = 4096


class View(NamedTuple):
    address: int
    channels: int
    channel_step: int
    row_step: int
    column_step: int

    def transposed(self) -> "View":
        return View(self.address, self.channels, self.channel_step, self.column_step, self.row_step)


def view_of(planes: torch.Tensor) -> View:
    """The view of a ``[C, H, W]`` tensor, which must outlive it."""
    size = planes.itemsize
    channel, row, column = planes.stride()
    fields = planes.data_ptr(), shape_of(planes)[0], channel * size, row * size, column * size
    return tuple.__new__(View, fields)


def readable(planes: torch.Tensor, rows: int = 0) -> tuple[torch.Tensor, View]:
    """A ``[C, H, W]`` tensor that a kernel may read a little past, and its view.

    Reading on within the same page of memory cannot fault, so a copy is seldom needed.
    With ``rows``, the kernel reads only that many, from the top.
    """
    _, height, width = shape_of(planes)
    view = address, channels, channel, row, column = view_of(planes)
    last = address + (channels - 1) * channel + (height - 1) * row + (width - 1) * column
    if last % _PAGE + SLACK + 8 > _PAGE:
        storage = planes.untyped_storage()
        reached = last - (height - rows) * row if rows else last
        if reached + SLACK + 8 > storage.data_ptr() + storage.nbytes():
            span = (last - address) // planes.element_size() + 1
            roomy = memory.empty((span + SLACK + 8,), dtype_of(planes))
            roomy[:span] = planes.as_strided((span,), (1,))
            planes = roomy.as_strided(planes.size(), planes.stride())
            view = view_of(planes)
    return planes, view


def stride_class(view: View, size: int) -> int:
    """The step between columns in elements, if vector loads can serve it, and otherwise 0."""
    step = abs(view.column_step) // size
    return step if step <= 4 else 0


def index_kind(planes: torch.Tensor) -> Kind:
    """The narrowest integer that holds the distance in bytes across a plane."""
    (_, height, width), (_, row, column) = planes.size(), planes.stride()
    return I32 if (height * row + width * column) * planes.element_size() < 2**31 else I64
