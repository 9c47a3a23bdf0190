"""The CPU implementation of each filter."""

from functools import singledispatch

import torch

from tdaug.ops import Filter


@singledispatch
def apply_filter(op: Filter, planes: torch.Tensor) -> torch.Tensor:
    """A filtered copy of ``[C, H, W]`` planes, with any strides."""
    raise TypeError(f"The CPU engine has no implementation of {type(op).__name__}.")
