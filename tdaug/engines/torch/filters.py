"""The torch implementation of each filter, for a batch with a draw for each sample."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tdaug.ops import Filter

FILTERS: dict[type, Callable[[Sequence[Any], torch.Tensor], torch.Tensor]] = {}


def apply_filter(ops: Sequence[Filter], images: torch.Tensor) -> torch.Tensor:
    """A filtered copy of ``[N, frames, C, H, W]`` images, by ``N`` operations of one class."""
    if type(ops[0]) not in FILTERS:
        raise TypeError(f"The torch engine has no implementation of {type(ops[0]).__name__}.")
    return FILTERS[type(ops[0])](ops, images)
