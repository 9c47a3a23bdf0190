"""Keeps torch's thread pool out of forked processes, where it waits for threads that are gone."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

_PARALLEL_FROM = 1 << 15
"""The number of elements from which torch spreads a copy over threads."""

_forked = False


def _note_fork() -> None:
    global _forked
    _forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    if before == count:
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def safe_copy(elements: int) -> AbstractContextManager[None]:
    """A context in which torch can copy this many elements, also in somebody's forked pool."""
    return threads(1) if _forked and elements >= _PARALLEL_FROM else nullcontext()
