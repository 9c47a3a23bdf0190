"""Shared memory that a DataLoader worker fills again once the receiver has let go of it.

Fresh shared memory costs a page fault every 4 kB, several times the copy itself. The receiver
maps a segment and closes its descriptor, so a batch that it holds costs it none. Segments have no
name, so no crash can leave one behind. The receiver opens one through /proc: asking the worker for
a descriptor, as torch does, takes several turns of a busy interpreter.
"""

import mmap
import os
import tempfile
import threading
import weakref
from typing import Any

import numpy as np
import torch

FOLDER = "/dev/shm"

_HEADER = 64
_FREE, _SENT, _HELD, _RETIRED = range(4)  # the first byte of a segment
_KEPT = 8
"""Of the segments that have arrived, a sender remembers this many, whatever the receiver holds."""

Ticket = tuple[str, int, int]
"""A segment's path, inode and size."""


def available() -> bool:
    """Whether our parent can open this process's files. It cannot outside Linux."""
    own = f"/proc/{os.getpid()}/fd"
    try:
        return os.path.samefile(own, "/proc/self/fd") and (
            os.stat(own).st_uid == os.geteuid() and os.path.isdir(FOLDER)
        )
    except OSError:
        return False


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

    def ticket(self) -> Ticket:
        descriptor = self.file.fileno()
        return f"/proc/{os.getpid()}/fd/{descriptor}", os.fstat(descriptor).st_ino, self.size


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
        segment.map[0] = _SENT
        forgotten = [s for s in _segments if s.map[0] != _SENT][:-_KEPT]
        _segments[:] = [*(s for s in _segments if s not in forgotten), segment]
        return segment


def _allocated(size: int) -> Segment:
    step = 1 << (size.bit_length() - 5)  # some room, so that the next ragged batch fits too
    try:
        return Segment((size // step + 1) * step)
    except OSError:
        _segments[:] = [segment for segment in _segments if segment.map[0] != _FREE]
    try:
        return Segment(size)
    except OSError as error:
        raise OSError(
            f"A batch of {size / 1e6:.1f} MB does not fit in shared memory ({FOLDER}: "
            f"{error.strerror}). Enlarge it (docker run --shm-size), lower batch_size, "
            "num_workers or prefetch_factor, or keep images uint8 until after the loader."
        ) from None


def receive(ticket: Ticket) -> np.ndarray:
    """A segment's bytes. The sender may use it again when this array is gone."""
    path, inode, size = ticket
    descriptor = os.open(path, os.O_RDWR)
    try:
        if os.fstat(descriptor).st_ino != inode:
            raise OSError("The worker that sent this batch has ended.")
        # Unlike mmap, this keeps no descriptor open.
        own = f"/proc/self/fd/{descriptor}"
        storage: Any = torch.UntypedStorage.from_file(own, True, _HEADER + size)
    finally:
        os.close(descriptor)
    whole = torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).numpy()
    if whole[0] != _SENT:
        raise OSError("A batch from a DataLoader worker can be unpickled only once.")
    whole[0] = _HELD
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
