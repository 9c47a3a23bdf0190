"""Which pixel stands in for one beyond the edge."""

from functools import lru_cache
from typing import Literal

import numpy as np

Mode = Literal["reflect", "edge"]


@lru_cache(maxsize=512)
def padded_indices(size: int, before: int, after: int, mode: Mode = "reflect") -> np.ndarray:
    """The int64 source of each position from ``-before`` to ``size + after``. Do not change it."""
    at = np.arange(-before, size + after, dtype=np.int64)
    if mode == "edge" or size == 1:
        return at.clip(0, size - 1)
    at %= 2 * size - 2
    return np.minimum(at, 2 * size - 2 - at)
