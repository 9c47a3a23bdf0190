"""Memory for outputs. Blocks are reused, because a fresh page costs more than filling it.

A block comes back when the last tensor on it is freed, so reuse cannot be seen from outside.
"""

import contextlib
import ctypes
import math
import weakref
from collections import deque
from typing import Any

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

# Only single operations on these, which are atomic: a block can come back in any thread, and in
# the middle of anything, so a lock could deadlock.
_idle: dict[int, deque[np.ndarray]] = {}
_lent: dict[int, tuple[weakref.ref[np.ndarray], np.ndarray]] = {}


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
    grain = max(size.bit_length() - 3, 12)  # four sizes of block to each doubling
    room = ((size - 1 >> grain) + 1) << grain
    try:
        block = _idle[room].pop()
    except (KeyError, IndexError):
        block = _new_block(room)
    kind = NUMPY.get(dtype)
    array = np.ndarray(shape, kind, block) if kind else np.ndarray(size, np.uint8, block)
    watch = weakref.ref(array, _take_back)
    _lent[id(watch)] = watch, block
    return torch.from_numpy(array) if kind else torch.from_numpy(array).view(dtype).view(shape)


def _new_block(room: int) -> np.ndarray:
    _idle[room] = _idle.pop(room, deque())  # the sizes that are in demand go last
    _trim()
    raw = np.empty(64 + room + _SPARE, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + room]


def _take_back(watch: weakref.ref[np.ndarray], lent: Any = _lent, idle: Any = _idle) -> None:
    block = lent.pop(id(watch))[1]  # the defaults outlive the module when Python shuts down
    if (waiting := idle.get(len(block))) is not None:
        waiting.append(block)
        if len(waiting) > 1 and _trim is not None:
            _trim()


def _trim() -> None:
    sizes = list(_idle.items())
    excess = sum(room * len(waiting) for room, waiting in sizes) - MOST_IDLE
    for room, waiting in sizes:
        while excess > 0 and waiting:
            excess -= room
            with contextlib.suppress(IndexError):
                waiting.popleft()
