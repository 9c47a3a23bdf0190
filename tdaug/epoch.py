"""Numbers that the main process sets and DataLoader workers see, persistent ones included."""

import ctypes
import operator
from multiprocessing import context, sharedctypes
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np


class SharedArray:
    """A 1-D array of zeros that is shared with the processes started after it was made.

    A copy or an ordinary pickle has the same values and memory of its own.
    """

    def __init__(self, length: int, dtype: Any) -> None:
        memory = sharedctypes.RawArray(ctypes.c_byte, length * np.dtype(dtype).itemsize)
        self._attach(memory, dtype)

    def _attach(self, memory: Any, dtype: Any) -> None:
        self._memory = memory
        self.values = np.frombuffer(memory, dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return _filled, (self.values.copy(),)


def _filled(values: np.ndarray) -> SharedArray:
    array = SharedArray(len(values), values.dtype)
    array.values[:] = values
    return array


def _attached(memory: Any, dtype: Any) -> SharedArray:
    array = SharedArray.__new__(SharedArray)
    array._attach(memory, dtype)
    return array


def _send(array: SharedArray) -> tuple[Any, ...]:
    # Shared memory can be handed over only while a process is being started.
    if context.get_spawning_popen() is None:
        return array.__reduce__()
    return _attached, (array._memory, array.values.dtype)


ForkingPickler.register(SharedArray, _send)


class Epoch:
    """The current epoch. It is 0 until it is set."""

    def __init__(self) -> None:
        self._successor = SharedArray(1, np.int64)  # epoch + 1, so that 0 means never set

    @property
    def is_set(self) -> bool:
        return self._successor.values.item() > 0

    @property
    def value(self) -> int:
        return max(self._successor.values.item() - 1, 0)

    def set(self, epoch: int) -> None:
        if operator.index(epoch) < 0:
            raise ValueError(f"An epoch is 0 or more, not {epoch}.")
        self._successor.values[0] = epoch + 1

    def __repr__(self) -> str:
        return f"Epoch({self.value})"
