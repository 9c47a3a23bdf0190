"""What may take a leaf's place, and what still holds when something does."""

from collections.abc import Mapping
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor
from torchvision import tv_tensors

from tdaug import roles
from tdaug.containers import upstream
from tdaug.containers.leaves import LAYOUT_FIELDS, is_array, is_leaf_type, plain
from tdaug.containers.upstream import entries
from tdaug.keys import Key
from tdaug.roles import Role


def check_fits(key: Key, shape: torch.Size, value: Tensor) -> None:
    if value.shape != shape:
        raise ValueError(
            f"{key!r} has shape {tuple(shape)}, so a value of shape {tuple(value.shape)} cannot "
            "be written into it. Replace the leaf by assigning to its key, or use a ta.Batch, "
            "whose samples may differ."
        )


def check_rows(rows: TensorDict, source: Mapping[str, Any]) -> None:
    """Refuse a write along batch dims that would repeat objects or leave metadata stale."""
    for name, old in entries(rows).items():
        new = source.get(name)
        if isinstance(old, TensorDict) and isinstance(new, TensorDict | dict):
            check_rows(old, new)
        elif isinstance(new, Tensor) and is_leaf_type(type(old)):
            if new.shape != old.shape[rows.batch_dims :]:
                check_fits(name, old.shape, new)
            check_layout(name, old, new)


def check_coordinates_at(name: str, old: Tensor, new: Tensor, index: Any) -> None:
    """The same for ``old[index] = new``, if ``old`` holds boxes or keypoints."""
    if hasattr(old, "canvas_size") and new.ndim > 1:
        check_layout(name, old, new)
        shape = plain(old)[index].shape
        if new.shape[-len(shape) :] != shape[-new.ndim :]:
            check_fits(name, shape, new)


def check_layout(name: Key, old: Any, new: Tensor) -> None:
    for field in LAYOUT_FIELDS:
        if hasattr(new, field) and getattr(new, field) != getattr(old, field, None):
            raise ValueError(
                f"The rows of {name!r} share one {field}, and the new value has another. "
                "Replace the whole leaf, or a sample of a ta.Batch, whose samples may differ."
            )


def is_alias(new: Tensor, old: Any) -> bool:
    """Whether ``new`` is ``old`` without its type, which is what ``sample[key] += 1`` assigns."""
    with upstream.untyped():
        return new.dtype == old.dtype and _place(new) == _place(old)


def _place(tensor: Tensor) -> Any:
    return (tensor.data_ptr(), tensor.shape, tensor.stride()) if is_array(tensor) else id(tensor)


def role_holds(role: Role, kind: type, box_format: Any, new: Any) -> bool:
    """Whether the role of a leaf of type ``kind`` also describes ``new``, which replaces it."""
    if isinstance(new, TensorDict | dict):
        return False
    if not isinstance(new, tv_tensors.TVTensor):  # bare numbers may be in another box format
        return box_format is None or getattr(role, "format", None) is None
    if type(new) is kind:
        return bool(getattr(new, "format", None) == box_format)
    return (isinstance(new, tv_tensors.Mask) and isinstance(role, roles.Mask)) or (
        isinstance(new, tv_tensors.KeyPoints) and isinstance(role, roles.Keypoints)
    )
