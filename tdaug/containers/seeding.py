"""Keeps worker processes from repeating each other's draws."""

import multiprocessing
import operator
import os
import pickle
import random
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from tdaug.containers import upstream

_MAP_SEED = upstream.default_map_seed()
_MAP_WORKERS = 4096

_salt = secrets.token_hex(8)
_inherited: tuple[int, tuple[object, ...]] | None = None
"""How the global generator had been seeded when this process was forked."""
_watched_thread: int | None = None


def _note_fork() -> None:
    global _salt, _inherited
    _salt = secrets.token_hex(8)
    _inherited = (torch.default_generator.initial_seed(), upstream.seeding_marks())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def worker_salt() -> int | str:
    """What to mix into a seed drawn from torch's global generator: normally 0.

    It is unique to the process where other processes have the same stream: in a forked worker
    that nobody has seeded, and in those of a ``td.map`` that gives each call the same seeds.
    """
    if _watched_thread is not None and _watched_thread == threading.get_ident():
        raise Drew
    if multiprocessing.parent_process() is None:
        return 0
    seed = torch.default_generator.initial_seed()
    if 0 <= seed - _MAP_SEED < _MAP_WORKERS:
        return _salt
    if _inherited is None or _inherited[0] != seed:
        return 0
    return _salt if all(map(operator.is_, _inherited[1], upstream.seeding_marks())) else 0


def seed_all(seed: int) -> None:
    """Seed the global generators of torch (on the CPU), NumPy and Python."""
    torch.default_generator.manual_seed(seed)
    np.random.seed((seed + (1 << 31)) % (1 << 32))  # with torch's seed it has torch's stream
    random.seed(seed)


def _states() -> tuple[Any, Any, Any]:
    return torch.get_rng_state(), np.random.get_state(), random.getstate()


@contextmanager
def restored() -> Iterator[None]:
    """Leave the global generators as they were."""
    before = _states()
    try:
        yield
    finally:
        torch.set_rng_state(before[0])
        np.random.set_state(before[1])
        random.setstate(before[2])


class Drew(BaseException):
    """Watched code drew a random number. No ``except Exception`` of its own may stop this."""


@contextmanager
def watched(enabled: bool) -> Iterator[None]:
    """Raise ``Drew`` if the block uses a global generator: at once, if our transforms do."""
    global _watched_thread
    if not enabled:
        yield
        return
    before, outer = _fingerprint(), _watched_thread
    _watched_thread = threading.get_ident()
    try:
        yield
    except Exception:
        if _fingerprint() == before:
            raise
    finally:
        _watched_thread = outer
    if _fingerprint() != before:
        raise Drew


def _fingerprint() -> bytes:
    state, *others = _states()
    return state.numpy().tobytes() + pickle.dumps(others)
