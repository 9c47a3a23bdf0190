"""Keeps the cycle collector from walking the whole heap while a batch is in flight.

The draws of a batch are thousands of small objects that live until it is done. They hold no
cycles, but they set off full collections that cost more than making them did.
"""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_pausers: set[int] = set()


@contextmanager
def collection_paused() -> Iterator[None]:
    if not gc.isenabled():
        yield
        return
    _pausers.add(threading.get_ident())
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        _pausers.discard(threading.get_ident())


def _resume() -> None:
    """In a forked child, whose parent's other threads will never finish their batches."""
    if _pausers:
        _pausers.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume)
