"""Rows of unequal length in flat arrays.

A forked worker that reads a Python object writes its reference count, and so copies the page that
it lives on. Arrays are never copied.
"""

import os
from collections.abc import Collection, Iterable
from itertools import chain
from typing import Any

import numpy as np


class Spans:
    """Where each of several consecutive rows begins and ends."""

    def __init__(self, lengths: Iterable[int]) -> None:
        self._offsets = np.cumsum(np.fromiter(chain([0], lengths), np.int64))

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, row: int) -> slice:
        row = range(len(self))[row]
        return slice(*self._offsets[row : row + 2].tolist())


class Ragged:
    """A list of lists of numbers."""

    def __init__(self, rows: Collection[Collection[Any]], dtype: Any) -> None:
        self._spans = Spans(map(len, rows))
        self.values = np.fromiter(chain.from_iterable(rows), dtype, sum(map(len, rows)))

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self._spans[row]]


class Strings:
    """A list of strings, such as paths."""

    def __init__(self, strings: Iterable[str]) -> None:
        encoded = [os.fsencode(string) for string in strings]
        self._spans = Spans(map(len, encoded))
        self._text = b"".join(encoded)

    def __len__(self) -> int:
        return len(self._spans)

    def __getitem__(self, row: int) -> str:
        return os.fsdecode(self._text[self._spans[row]])
