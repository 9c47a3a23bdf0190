"""Tells whether a source and a transform are still those that a store was begun with."""

import enum
import hashlib
import os
import pickle
from contextlib import suppress
from types import BuiltinFunctionType, FunctionType, SimpleNamespace
from typing import Any

import torch
from tensordict import TensorDictBase
from torch.utils.data import ConcatDataset, Subset

from tdaug.datasets.base import Dataset
from tdaug.datasets.ragged import Strings

_KNOWN_PACKAGES = ("tdaug", "numpy", "builtins", "copyreg", "pathlib")
_KNOWN_TYPES = (Subset, ConcatDataset, torch.dtype, torch.Size)
_PASSING = ("_visits", "_verified", "_maps", "_types")
"""What reading changes in a dataset, or what follows from the rest."""


def fingerprint(source: Any, transform: Any) -> str | None:
    """A hash of all that the samples depend on, or None if other people's code has a say."""
    digest = hashlib.sha256()
    pickler = _Describer(SimpleNamespace(write=digest.update), 5)
    pickler.fast = True  # without a memo, equal values give equal bytes
    try:
        pickler.dump((source, transform))
    except Exception:
        return None
    return digest.hexdigest()


class _Describer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        named = isinstance(value, type | FunctionType | BuiltinFunctionType)
        kind = value if named else type(value)
        known = kind in _KNOWN_TYPES or isinstance(kind, enum.EnumType)
        if not (known or kind.__module__.partition(".")[0] in _KNOWN_PACKAGES):
            raise pickle.PicklingError
        if isinstance(value, TensorDictBase):  # pickling it would copy all its tensors
            raise pickle.PicklingError
        if isinstance(value, Dataset):
            return kind, ({name: v for name, v in vars(value).items() if name not in _PASSING},)
        if isinstance(value, Strings):
            return list, (), None, (_stamp(value[row]) for row in range(len(value)))
        return NotImplemented


def _stamp(text: str) -> tuple[Any, ...]:
    """A string, with the size and the times of the file that it names, if any."""
    with suppress(OSError, ValueError):
        file = os.stat(text)
        return text, file.st_size, file.st_mtime_ns, file.st_ctime_ns
    return (text,)
