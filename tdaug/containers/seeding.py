"""Keeps worker processes from repeating each other's draws."""

import multiprocessing
import os
import secrets

import torch

from tdaug.containers import upstream

_MAP_SEED = upstream.default_map_seed()
_MAP_WORKERS = 4096

_salt = secrets.token_hex(8)
_inherited: tuple[int, object] | None = None
"""How the global generator had been seeded when this process was forked."""


def _note_fork() -> None:
    global _salt, _inherited
    _salt = secrets.token_hex(8)
    _inherited = (torch.default_generator.initial_seed(), upstream.seeding_mark())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def worker_salt() -> int | str:
    """What to mix into a seed drawn from torch's global generator: normally 0.

    It is unique to the process where other processes have the same stream: in a forked worker
    that nobody has seeded, and in those of ``td.map``, which gives each call the same seeds.
    """
    if multiprocessing.parent_process() is None:
        return 0
    seed = torch.default_generator.initial_seed()
    if 0 <= seed - _MAP_SEED < _MAP_WORKERS:
        return _salt
    if _inherited and _inherited[0] == seed and _inherited[1] is upstream.seeding_mark():
        return _salt
    return 0
