"""Makes any callable a pure function of a seed."""

from collections.abc import Callable
from typing import Any

from tdaug.containers.seeding import restored, seed_all
from tdaug.rng import Rng
from tdaug.transforms import base

SeedKey = tuple[int, ...]
Transform = Callable[..., Any]


def is_ours(transform: Transform) -> bool:
    """Whether nothing but our own pipeline will see the sample that a transform is given."""
    if not isinstance(transform, base.Transform):
        return False
    return type(transform).__call__.__module__.startswith("tdaug.")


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
