"""Random streams that give the same numbers on every machine, engine and version."""

import math
import operator
import os
import struct
import threading
from array import array
from collections.abc import Sequence
from hashlib import blake2b
from typing import TypeVar

import torch
import torch.distributed

Seed = int | tuple[int, ...]
T = TypeVar("T")

_BLOCK = struct.Struct("<16I")
_DISTRIBUTED = torch.distributed.is_available()
_inherited_rank: int | None = None


class Rng:
    """The stream of random numbers that a seed names. Making one costs next to nothing."""

    __slots__ = ("_blocks", "_key", "_words")

    def __init__(self, key: tuple[int | str, ...]) -> None:
        self._key = key
        self._blocks = 0
        self._words: list[int] = []

    def bits(self) -> int:
        """32 random bits."""
        return (self._words or self._refilled()).pop()

    def _refilled(self) -> list[int]:
        name = repr((self._key, self._blocks)).encode()
        self._words = [*_BLOCK.unpack(blake2b(name).digest())]
        self._blocks += 1
        return self._words

    def seed(self) -> int:
        """63 random bits, to seed something else with."""
        return self.bits() << 31 ^ self.bits()

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        """A number in ``[low, high)``."""
        return low + (high - low) * ((self._words or self._refilled()).pop() / 2**32)

    def chance(self, p: float) -> bool:
        """True with probability ``p``."""
        return self.bits() < p * 2**32

    def integer(self, low: int, high: int) -> int:
        """An integer from ``low`` to ``high``, both included."""
        return low + ((high - low + 1) * self.bits() >> 32)

    def choice(self, items: Sequence[T], weights: Sequence[float] | None = None) -> T:
        """One of the items, each as likely as its weight."""
        if weights is None:
            return items[self.integer(0, len(items) - 1)]
        left = self.uniform(0, sum(weights))
        for item, weight in zip(items, weights, strict=True):
            left -= weight
            if left < 0:
                return item
        return items[weights.index(max(weights))]

    def shuffled(self, items: Sequence[T]) -> list[T]:
        """The items in a random order."""
        out = list(items)
        for i in range(len(out) - 1, 0, -1):
            j = (i + 1) * self.bits() >> 32
            out[i], out[j] = out[j], out[i]
        return out

    def normal(self, mean: float = 0.0, std: float = 1.0) -> float:
        radius = math.sqrt(-2 * math.log(1 - self.uniform()))
        return mean + std * radius * math.cos(self.uniform(0, math.tau))

    def dirichlet(self, alpha: float, count: int) -> list[float]:
        """Shares that add up to one. With a count of two, each follows Beta(alpha, alpha)."""
        logs = [self._log_gamma(alpha) for _ in range(count)]
        top = max(logs)
        weights = [math.exp(log - top) for log in logs]
        total = sum(weights)
        return [weight / total for weight in weights]

    def _log_gamma(self, shape: float) -> float:
        """By Marsaglia and Tsang's method. The number itself underflows for a small shape."""
        if shape < 1:
            return self._log_gamma(shape + 1) + math.log(1 - self.uniform()) / shape
        d = shape - 1 / 3
        while True:
            x = self.normal()
            v = (1 + x / math.sqrt(9 * d)) ** 3
            if v > 0 and math.log(1 - self.uniform()) < x * x / 2 + d * (1 - v + math.log(v)):
                return math.log(d * v)


def key_of(seed: Seed) -> tuple[int, ...]:
    """A user's ``seed=`` as a tuple of Python ints."""
    try:
        return tuple(map(operator.index, seed if isinstance(seed, tuple | list) else (seed,)))
    except TypeError:
        raise TypeError(f"seed is an int or a tuple of ints, not {seed!r}.") from None


class _Drawn(threading.local):
    """Where each thread has torch put a number. Making a tensor for it would cost more."""

    def __init__(self) -> None:
        self.number = array("q", [0])
        with torch.inference_mode(False):
            self.tensor = torch.frombuffer(self.number, dtype=torch.int64)


_drawn = _Drawn()


def fresh_key() -> tuple[int, int]:
    """A key from torch's global generator and this process's distributed rank."""
    _drawn.tensor.random_()
    return _drawn.number[0], rank()


def rank() -> int:
    if _DISTRIBUTED and torch.distributed.is_initialized():
        return torch.distributed.get_rank()
    return _LAUNCH_RANK if _inherited_rank is None else _inherited_rank


def inherit_rank(parent_rank: int) -> None:
    """Tell a spawned worker, which has no process group, the rank that it works for."""
    global _inherited_rank
    _inherited_rank = parent_rank


_LAUNCH_RANK = int(os.environ["RANK"]) if os.environ.get("RANK", "").isdecimal() else 0
