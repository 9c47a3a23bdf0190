"""Memory for outputs. Blocks are reused, because a fresh page costs more than filling it.

A block comes back when the last tensor on it is freed, so reuse cannot be seen from outside.
"""

import contextlib
import math
import weakref
from collections import deque
from typing import Any

import numpy as np
import torch

_LEAST = 1 << 16
"""Below this many bytes, the allocator does not go to the system anyway."""
MOST_IDLE = 1 << 28
"""How many bytes may wait to be reused."""

_NUMPY: dict[torch.dtype, Any] = {
    torch.uint8: np.dtype(np.uint8),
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
        return torch.empty(shape, dtype=dtype, device="cpu")
    grain = size.bit_length() - 3  # four sizes of block to each doubling
    room = ((size - 1 >> grain) + 1) << grain
    try:
        block = _idle[room].pop()
    except (KeyError, IndexError):
        block = _new_block(room)
    kind = _NUMPY.get(dtype)
    array = np.ndarray(shape, kind, block) if kind else np.ndarray(size, np.uint8, block)
    watch = weakref.ref(array, _take_back)
    _lent[id(watch)] = watch, block
    return torch.from_numpy(array) if kind else torch.from_numpy(array).view(dtype).view(shape)


def _new_block(room: int) -> np.ndarray:
    _idle[room] = _idle.pop(room, deque())  # the sizes that are in demand go last
    _trim()
    raw = np.empty(room + 64, np.uint8)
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
