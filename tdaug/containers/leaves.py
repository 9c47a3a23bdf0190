"""Single leaves: their types, and how values that are not tensors sit in a TensorDict."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from tensordict import MemoryMappedTensor, NonTensorData, NonTensorStack, TensorDict
from torch import Tensor

from tdaug.containers.upstream import new_non_tensor, non_tensor_data

LAYOUT_FIELDS = ("format", "canvas_size", "clamping_mode")
"""The attributes without which coordinates mean nothing."""


def _is_leaf_type(cls: type) -> bool:
    """Whether ``cls`` says what a tensor means, as a tv_tensor does, and not how it is stored."""
    return (
        issubclass(cls, Tensor)
        and cls is not Tensor
        and not issubclass(cls, MemoryMappedTensor | torch.nn.Parameter)
        and cls.__torch_dispatch__ is Tensor.__torch_dispatch__
    )


is_leaf_type: Callable[[type], bool] = functools.cache(_is_leaf_type)


def is_array(tensor: Tensor) -> bool:
    """Whether a tensor is an ordinary strided array."""
    return tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_quantized)


def plain(tensor: Tensor) -> Tensor:
    """The same memory as a ``torch.Tensor``."""
    return tensor if type(tensor) is Tensor else tensor.as_subclass(Tensor)


def retype(tensor: Tensor, like: Tensor, **meta: Any) -> Tensor:
    """The same memory with the type and attributes of ``like``, overridden by ``meta``."""
    cls = type(like)
    if not is_leaf_type(cls):
        return plain(tensor)
    typed = tensor.as_subclass(cls)
    if like.__dict__ or meta:
        typed.__dict__.update(like.__dict__, **meta)
    return typed


def become(new: Tensor, like: Tensor, **meta: Any) -> Tensor:
    """``retype`` for a plain tensor that nothing else holds. It spares a call into torch."""
    if is_leaf_type(cls := type(like)):
        try:
            new.__class__ = cls
        except TypeError:  # the class has slots
            return retype(new, like, **meta)
        if like.__dict__ or meta:
            new.__dict__.update(like.__dict__, **meta)
    return new


def converted(value: Any) -> Any:
    """A value of a plain dict as a TensorDict would hold it: numbers become tensors."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        if not (value.flags.writeable and value.dtype.isnative and min((0, *value.strides)) == 0):
            value = np.array(value, dtype=value.dtype.newbyteorder("="), order="C")
        return torch.from_numpy(value)
    if is_typed_list(value):
        return _stacked_or_listed(value)
    if isinstance(value, list | tuple) and value and isinstance(value[0], str):
        return list(value)
    if isinstance(value, int | float | np.number | np.bool_ | list | tuple):
        stored = TensorDict({"value": value}).get("value")
        return stored if isinstance(stored, Tensor) else value
    return value


def is_typed_list(value: Any) -> bool:
    """Whether this is a list of tv_tensors, which tensordict would stack into bare numbers."""
    if not (isinstance(value, list | tuple) and value):
        return False
    return is_leaf_type(type(value[0])) or is_typed_list(value[0])


def _stacked_or_listed(items: Sequence[Any]) -> Any:
    """Frames or masks that are alike make one typed tensor. What has attributes stays a list."""
    if all(isinstance(item, Tensor) and not vars(item) for item in items):
        kinds = {(type(item), item.shape, item.dtype, item.device) for item in items}
        if len(kinds) == 1:
            return retype(torch.stack([plain(item) for item in items]), items[0])
    return list(items)


def unwrapped(leaf: Any) -> Any:
    """A stored leaf as a Python value. What differs along batch dims becomes a list."""
    if isinstance(leaf, NonTensorStack):
        return leaf.tolist()
    if isinstance(leaf, NonTensorData):
        data = non_tensor_data(leaf)
        # wrapped() would take a list that all rows share for a list of rows.
        return leaf.tolist() if isinstance(data, list) and leaf.batch_size else data
    return leaf


def gathered(column: list[Any]) -> Any:
    """The values of a batch's elements, in their own type of list if they have one, as plans do."""
    first: Any = column
    while isinstance(first, list) and first:
        first = first[0]
    return first._gathered(column) if hasattr(type(first), "_gathered") else column


def wrapped(value: Any, batch_size: torch.Size, device: torch.device | None = None) -> Any:
    """The inverse of ``unwrapped``, for a value that is not a tensor."""
    if batch_size and isinstance(value, list) and len(value) == batch_size[0] > 0:
        return NonTensorStack(*(wrapped(row, batch_size[1:], device) for row in value))
    return new_non_tensor(value, batch_size, device)
