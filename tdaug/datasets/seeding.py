"""Makes any callable a pure function of a seed."""

from collections.abc import Callable
from typing import Any

from tdaug.containers.seeding import restored, seed_all
from tdaug.rng import Rng

SeedKey = tuple[int, ...]
Transform = Callable[..., Any]


def apply(transform: Transform, sample: Any, seed: SeedKey | None) -> Any:
    """Run a transform. One that takes no seed finds the global generators seeded instead."""
    if seed is None:
        return transform(sample)
    if getattr(transform, "takes_seed", False):
        return transform(sample, seed=seed)
    with restored():
        seed_generators(seed)
        return transform(sample)


def seed_generators(seed: SeedKey) -> None:
    seed_all(Rng(("global generators", *seed)).seed())
