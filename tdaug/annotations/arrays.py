"""Between a leaf and the float64 array on the host that geometry works on."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tdaug.containers import become
from tdaug.errors import RoleError
from tdaug.keys import Key
from tdaug.memory import NUMPY
from tdaug.tensors import dtype_of


def to_host(leaf: Tensor) -> np.ndarray:
    """A new float64 array."""
    if dtype_of(leaf) is torch.bfloat16:
        leaf = leaf.float()
    return leaf.numpy(force=True).astype(np.float64, order="C")


def from_host(key: Key, values: np.ndarray, leaf: Tensor, **meta: Any) -> Tensor:
    """Values with the dtype, device and type of a leaf. Integers are rounded."""
    dtype = dtype_of(leaf)
    if not dtype.is_floating_point:
        values = np.floor(values + 0.5)
        limits = torch.iinfo(dtype)
        if values.size and not limits.min <= values.min() <= values.max() <= limits.max:
            raise RoleError(f"The new values of {key!r} do not fit {dtype}. Make it float32.")
    if dtype in NUMPY and leaf.is_cpu:
        return become(torch.from_numpy(values.astype(NUMPY[dtype])), leaf, **meta)
    return become(torch.from_numpy(values).to(leaf.device, dtype), leaf, **meta)
