"""Strict comparisons for the store's tests."""

import numpy as np
import torch
from tensordict import LazyStackedTensorDict, TensorDictBase

from tdaug.containers import flatten, plain


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, TensorDictBase):
        for field in ("batch_size", "names", "device"):
            assert getattr(found, field) == getattr(expected, field)
        if isinstance(expected, LazyStackedTensorDict):
            return assert_same(found.tensordicts, expected.tensordicts)
        assert found.roles == expected.roles
        assert_same(flatten(found), flatten(expected))
    elif isinstance(expected, torch.Tensor):
        torch.testing.assert_close(plain(found), plain(expected), rtol=0, atol=0, equal_nan=True)
        assert_same(dict(sorted(vars(found).items())), dict(sorted(vars(expected).items())))
    elif isinstance(expected, dict):
        assert_same(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray | np.generic | float):
        np.testing.assert_array_equal(found, expected, strict=True)
    else:
        assert found == expected


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
