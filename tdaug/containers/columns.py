"""One key across the samples of a batch, as a single tensor."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tdaug import memory
from tdaug.containers.leaves import LAYOUT_FIELDS, is_array, is_leaf_type, plain, retype
from tdaug.containers.upstream import untyped, view_base
from tdaug.keys import Key


class RaggedError(ValueError):
    """The samples of a batch disagree about a leaf, so it cannot be one tensor."""


def difference(column: Sequence[Tensor]) -> str | None:
    """Why these leaves cannot be one tensor, if they cannot."""
    first = column[0]
    fields = ["shape", "dtype", "device", *(f for f in LAYOUT_FIELDS if f in first.__dict__)]
    with untyped():
        for i, leaf in enumerate(column):
            if type(leaf) is not type(first) and any(map(is_leaf_type, map(type, (leaf, first)))):
                return f"type {type(first).__name__} in sample 0 and {type(leaf).__name__} in {i}"
        for field in fields:
            values = [getattr(leaf, field) for leaf in column]
            if values.count(values[0]) != len(values):
                i = next(i for i, value in enumerate(values) if value != values[0])
                a, b = (tuple(v) if field == "shape" else v for v in (values[0], values[i]))
                return f"{field} {a} in sample 0 and {b} in sample {i}"
    return None


def check_uniform(key: Key, column: Sequence[Tensor]) -> None:
    if why := difference(column):
        raise RaggedError(
            f"{key!r} has {why}, so it cannot be one tensor. Use batch.get({key!r}, as_list=True) "
            "for a list, or ta.pad_batch(batch) for one size. If it has a row for each object, "
            f"give the samples roles={{{key!r}: ta.roles.PerObject()}}."
        )


def view_of(column: Sequence[Tensor], shape: Sequence[int]) -> Tensor | None:
    """Uniform leaves as one tensor with batch dims ``shape``, if that needs no copy."""
    with untyped():
        first = column[0]
        if not is_array(first) or first.is_meta or not first.numel():
            return None
        strides, item = first.stride(), first.element_size()
        if any(leaf.stride() != strides for leaf in column):
            return None
        starts = np.array([leaf.data_ptr() for leaf in column]) - first.data_ptr()
        span = item * (1 + sum((n - 1) * s for n, s in zip(first.shape, strides, strict=True)))
        room = first.untyped_storage().nbytes() - first.storage_offset() * item
        if starts.min() < 0 or starts.max() + span > room:
            return None
        if (np.diff(np.sort(starts)) < span).any():
            return None
        steps = [
            int(starts[math.prod(shape[dim + 1 :])]) if n > 1 else span * math.prod(shape[dim:])
            for dim, n in enumerate(shape)
        ]
        if (np.array(steps) @ np.indices(shape).reshape(len(shape), -1) != starts).any():
            return None
        source: Tensor | None = first
        if any(leaf.requires_grad for leaf in column):  # gradients must reach every row
            source = view_base(first)
            if any(view_base(leaf) is not source for leaf in column):
                return None
            if source is None or not source.requires_grad:
                return None
        assert source is not None
        return plain(source).as_strided(
            (*shape, *first.shape), (*(s // item for s in steps), *strides), first.storage_offset()
        )


def stacked(column: Sequence[Tensor], shape: Sequence[int]) -> Tensor:
    """Uniform leaves copied into one tensor with batch dims ``shape``."""
    with untyped():
        first, out = plain(column[0]), None
        if all(leaf.is_cpu and is_array(leaf) and not leaf.requires_grad for leaf in column):
            out = memory.empty((len(column), *first.shape), first.dtype)
        return torch.stack(list(column), out=out).view((*shape, *first.shape))


def split(whole: Tensor, dims: int) -> Sequence[Tensor]:
    """A plain view for each element of the first ``dims`` dims, in row-major order."""
    rows: Sequence[Tensor] = [plain(whole)]
    for _ in range(dims):
        if whole.requires_grad:  # autograd forbids in-place edits of what unbind returns
            rows = [row[i] for row in rows for i in range(len(row))]
        else:
            rows = [part for row in rows for part in row.unbind(0)]
    return rows


def typed_like(whole: Tensor, column: Sequence[Tensor]) -> Tensor:
    """``whole`` with the leaves' type and the attributes on which they all agree."""
    typed = retype(whole, column[0])
    for field, value in list(typed.__dict__.items()) if typed is not whole else ():
        if not all(_same(leaf.__dict__.get(field), value) for leaf in column):
            del typed.__dict__[field]
    return typed


def _same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, Tensor):
        return torch.equal(a, b)
    try:
        return bool(np.array_equal(a, b) if isinstance(a, np.ndarray) else a == b)
    except (RuntimeError, ValueError):  # a container of arrays has no single truth value
        return False
