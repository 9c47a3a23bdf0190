"""Shared memory that a DataLoader worker fills again once the receiver has let go of it.

Fresh shared memory costs a page fault every 4 kB, several times the copy itself. The receiver
maps a segment and closes its descriptor, so a batch that it holds costs it none. Segments have no
name, so no crash can leave one behind.
"""

import mmap
import os
import tempfile
import threading
import weakref
from multiprocessing import reduction
from typing import Any

import numpy as np
import torch

FOLDER = "/dev/shm"
AVAILABLE = hasattr(os, "posix_fallocate") and os.path.isdir(FOLDER) and os.path.isdir("/dev/fd")

_HEADER = 64
_FREE, _LENT, _RETIRED = range(3)  # the first byte of a segment
_KEPT = 8
"""A sender forgets all but this many segments, so it does not grow with what the receiver holds."""


class Segment:
    def __init__(self, size: int) -> None:
        self.file = tempfile.TemporaryFile(dir=FOLDER, buffering=0)  # noqa: SIM115
        try:
            # Reserve the pages: a full mount would otherwise kill the writer with a bus error.
            os.posix_fallocate(self.file.fileno(), 0, _HEADER + size)
            self.map = mmap.mmap(
                self.file.fileno(), _HEADER + size, mmap.MAP_SHARED | mmap.MAP_POPULATE
            )
        except OSError:
            self.file.close()
            raise
        self.size = size
        self.data = memoryview(self.map)[_HEADER:]

    def __del__(self) -> None:
        if hasattr(self, "file"):
            self.file.close()

    def ticket(self) -> tuple[Any, int]:
        """What ``receive`` needs, once."""
        return reduction.DupFd(self.file.fileno()), self.size


_segments: list[Segment] = []
_lock = threading.Lock()
_forks = 0


def lend(size: int) -> Segment:
    """A segment of at least ``size`` bytes that nobody else is using."""
    with _lock:
        free = [segment for segment in _segments if segment.map[0] == _FREE]
        segment = next((s for s in free if size <= s.size <= 4 * size), None)
        _segments[:] = [s for s in _segments if s is not segment and s.map[0] != _RETIRED]
        if segment is None:
            del free
            segment = _allocated(size)
        segment.map[0] = _LENT
        _segments[:] = [*_segments[1 - _KEPT :], segment]
        return segment


def _allocated(size: int) -> Segment:
    step = 1 << (size.bit_length() - 5)  # some room, so that the next ragged batch fits too
    try:
        return Segment((size // step + 1) * step)
    except OSError:
        _segments[:] = [segment for segment in _segments if segment.map[0] == _LENT]
    try:
        return Segment(size)
    except OSError as error:
        raise OSError(
            f"A batch of {size / 1e6:.1f} MB does not fit in shared memory ({FOLDER}: "
            f"{error.strerror}). Enlarge it (docker run --shm-size), lower batch_size, "
            "num_workers or prefetch_factor, or keep images uint8 until after the loader."
        ) from None


def receive(ticket: tuple[Any, int]) -> np.ndarray:
    """A segment's bytes. The sender may use it again when this array is gone."""
    handle, size = ticket
    descriptor = handle.detach()
    try:  # unlike mmap, this keeps no descriptor open
        storage: Any = torch.UntypedStorage.from_file(f"/dev/fd/{descriptor}", True, _HEADER + size)
    finally:
        os.close(descriptor)
    whole = torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).numpy()
    data = whole[_HEADER:]
    weakref.finalize(data, _release, whole, _forks).atexit = False
    return data


def _release(whole: np.ndarray, forks: int) -> None:
    # After a fork two processes have these bytes, and neither knows when the other is done.
    whole[0] = _FREE if forks == _forks else _RETIRED


def _count_fork() -> None:
    global _forks
    _forks += 1


def _start_afresh() -> None:
    global _lock
    _lock = threading.Lock()
    _segments.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_count_fork, after_in_child=_start_afresh)
