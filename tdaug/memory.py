"""Memory for outputs. Blocks are reused, because a fresh page costs more than filling it.

A block comes back when the last tensor on it is freed, so reuse cannot be seen from outside.
"""

import contextlib
import ctypes
import math
import weakref
from collections import deque
from typing import Any, NamedTuple

import numpy as np
import torch

_CPU = torch.device("cpu")
_LEAST = 1 << 16
"""Below this many bytes, the allocator does not go to the system anyway."""
MOST_IDLE = 1 << 28
"""How many bytes may wait to be reused."""
_MOST_WIPED = 1 << 26
"""More zeros than this come from the system, whose untouched pages cost nothing."""
_SPARE = 128

NUMPY: dict[torch.dtype, Any] = {
    torch.uint8: np.dtype(np.uint8),
    torch.uint16: np.dtype(np.uint16),
    torch.bool: np.dtype(np.bool_),
    torch.int64: np.dtype(np.int64),
    torch.float64: np.dtype(np.float64),
    torch.float32: np.dtype(np.float32),
}


class Block(NamedTuple):
    """Memory that is aligned to 64 bytes, with spare bytes after it."""

    data: np.ndarray
    address: int
    room: int


# Only single operations on these, which are atomic: a block can come back in any thread, and in
# the middle of anything, so a lock could deadlock.
_idle: dict[int, deque[Block]] = {}
_lent: dict[int, tuple[weakref.ref[np.ndarray], Block]] = {}


def empty(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """An uninitialised, contiguous CPU tensor."""
    size = math.prod(shape) * dtype.itemsize
    if not _LEAST <= size <= MOST_IDLE:
        return torch.empty(shape, dtype=dtype, device=_CPU)
    return _borrowed(shape, dtype, size)


def zeros(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """A contiguous CPU tensor of zeros, with a vector's worth after it that is safe to read."""
    size = math.prod(shape) * dtype.itemsize
    if not size:
        return empty(shape, dtype)
    if size > _MOST_WIPED:
        return torch.from_numpy(np.zeros(size + _SPARE, np.uint8)[:size]).view(dtype).view(shape)
    tensor = _borrowed(shape, dtype, size)
    ctypes.memset(tensor.data_ptr(), 0, size)
    return tensor


def _borrowed(shape: tuple[int, ...], dtype: torch.dtype, size: int) -> torch.Tensor:
    block, kind = take(size), NUMPY.get(dtype)
    array = np.ndarray(shape, kind, block.data) if kind else np.ndarray(size, np.uint8, block.data)
    watch = weakref.ref(array, _take_back)
    _lent[id(watch)] = watch, block
    return torch.from_numpy(array) if kind else torch.from_numpy(array).view(dtype).view(shape)


def take(size: int) -> Block:
    """Room for ``size`` bytes, for as long as the block is held. ``give_back`` has it reused."""
    grain = size.bit_length() - 3 if size >= 1 << 14 else 12  # four sizes to each doubling
    room = ((size - 1 >> grain) + 1) << grain
    try:
        return _idle[room].pop()
    except (KeyError, IndexError):
        _idle[room] = _idle.pop(room, deque())  # the sizes that are in demand go last
    _trim()
    raw = np.empty(64 + room + _SPARE, np.uint8)
    start = -raw.ctypes.data % 64
    return Block(raw[start : start + room], raw.ctypes.data + start, room)


def give_back(block: Block) -> None:
    if block.room <= MOST_IDLE and (waiting := _idle.get(block.room)) is not None:
        waiting.append(block)
        if len(waiting) > 1 or block.room > MOST_IDLE >> 6:  # one of each small size is little
            _trim()


def _take_back(watch: weakref.ref[np.ndarray], lent: Any = _lent) -> None:
    block = lent.pop(id(watch))[1]  # the default outlives the module when Python shuts down
    if _idle is not None:
        give_back(block)


def _trim() -> None:
    sizes = list(_idle.items())
    excess = sum(room * len(waiting) for room, waiting in sizes) - MOST_IDLE
    for room, waiting in sizes:
        while excess > 0 and waiting:
            excess -= room
            with contextlib.suppress(IndexError):
                waiting.popleft()
