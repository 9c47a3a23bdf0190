"""What the filters share: parameters as tensors, the working dtype, and splitting a batch."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from tdaug.engines.torch.elements import indexable
from tdaug.engines.torch.transfer import together
from tdaug.filtering.borders import Mode, padded_indices
from tdaug.ops.colour import WHITE

Batched = Callable[[Sequence[Any], Tensor], Tensor]


def sent(values: Any, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Numbers on a tensor's device, in its dtype unless one is given. The host does not wait."""
    host = torch.tensor(values, dtype=dtype or like.dtype, device="cpu")
    return together([host], like.device)[0] if not like.is_cpu else host


def per_sample(values: Any, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """One number for each sample, or one for each of its channels, to go with 5-D images."""
    return sent(values, like, dtype).view(len(values), 1, -1, 1, 1)


def widened(images: Tensor) -> Tensor:
    return images if images.dtype == torch.float64 else images.float()


def stored(x: Tensor, dtype: torch.dtype) -> Tensor:
    return (x if dtype.is_floating_point else (x + 0.5).clamp(0, WHITE[dtype])).to(dtype)


def straight_through(out: Tensor, images: Tensor) -> Tensor:
    """``out``, with the gradient that ``images`` would have."""
    return out + (images - images.detach()) if images.requires_grad else out


def padded(
    x: Tensor, rows: tuple[int, int], columns: tuple[int, int], mode: Mode = "reflect"
) -> Tensor:
    """Padded before and after by any amount, even more than the image's own size."""
    for dim, reach in ((-2, rows), (-1, columns)):
        if any(reach):
            x = x.index_select(dim, sent(padded_indices(x.size(dim), *reach, mode), x, torch.int64))
    return x


def by_group(
    key: Callable[[Any], Hashable], apply: Batched, ops: Sequence[Any], images: Tensor
) -> Tensor:
    """Apply once for each value of ``key``: a parameter that decides the shape of the work."""
    groups: dict[Hashable, list[int]] = {}
    for i, op in enumerate(ops):
        groups.setdefault(key(op), []).append(i)
    if len(groups) == 1:
        return apply(ops, images)
    order = [i for members in groups.values() for i in members]
    parts = _rows(images, order).split([len(members) for members in groups.values()])
    done = [
        apply([ops[i] for i in g], part) for g, part in zip(groups.values(), parts, strict=True)
    ]
    return _rows(torch.cat(done), sorted(range(len(order)), key=order.__getitem__))


def _rows(images: Tensor, rows: list[int]) -> Tensor:
    return indexable(Tensor.index_select, images, 0, sent(rows, images, torch.int64))
