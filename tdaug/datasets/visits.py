"""Notices a second pass over a seeded dataset, in whichever process it is read."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import numpy as np

from tdaug.epoch import SharedArray

_PEEKS = 4
"""This many samples served again count as a second pass. Fewer are a look."""

_living: WeakSet["Visits"] = WeakSet()


class Visits:
    """How often each sample has been served: never, once or more."""

    def __init__(self, length: int) -> None:
        self.counts = SharedArray(length, np.uint8)
        _living.add(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _living.add(self)

    def __len__(self) -> int:
        return len(self.counts.values)

    def is_second_pass(self, index: int) -> bool:
        """Count a visit to ``index``."""
        counts = self.counts.values
        counts[index] = min(counts[index] + 1, 2)
        enough = min(_PEEKS, len(counts))
        return bool(counts[index] == 2 and np.count_nonzero(counts == 2) >= enough)


@contextmanager
def counted_apart() -> Iterator[None]:
    """A pass that repeats no earlier one, and that no later one repeats.

    It holds for every dataset, since a wrapper need not show which ones it reads.
    """
    before = [(visits.counts.values, visits.counts.values.copy()) for visits in list(_living)]
    for counts, _ in before:
        counts[:] = 0
    try:
        yield
    finally:
        for counts, earlier in before:
            counts[:] = earlier
