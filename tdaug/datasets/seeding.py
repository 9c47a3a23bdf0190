"""Makes any callable a pure function of a seed."""

import hashlib
import operator
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

Seed = tuple[int, ...]
Transform = Callable[..., Any]


def as_seed(seed: int | Sequence[int]) -> Seed:
    try:
        return tuple(map(operator.index, seed if isinstance(seed, Sequence) else [seed]))
    except TypeError:
        raise TypeError(f"A seed is an int or a tuple of ints, not {seed!r}.") from None


def apply(transform: Transform, sample: Any, seed: Seed | None) -> Any:
    """Run a transform. One that takes no seed finds the global generators seeded instead."""
    if seed is None:
        return transform(sample)
    if getattr(transform, "takes_seed", False):
        return transform(sample, seed=seed)
    with generators_restored():
        seed_generators(seed)
        return transform(sample)


def seed_generators(seed: Seed) -> None:
    """Seed the global CPU generators of torch, NumPy and Python, each differently."""
    digest = hashlib.blake2b(repr(seed).encode(), digest_size=12).digest()
    for_torch, for_numpy, for_python = np.frombuffer(digest, "<u4").tolist()
    torch.default_generator.manual_seed(for_torch)
    np.random.seed(for_numpy)
    random.seed(for_python)


@contextmanager
def generators_restored() -> Iterator[None]:
    states = torch.get_rng_state(), np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        torch.set_rng_state(states[0])
        np.random.set_state(states[1])
        random.setstate(states[2])
