"""Moves and casts containers, with one call for each key and not for each leaf."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tdaug import roles
from tdaug.containers import packing, upstream
from tdaug.containers.batch import Batch
from tdaug.containers.leaves import plain, retype
from tdaug.containers.packing import Column
from tdaug.containers.tree import findings
from tdaug.keys import canonical

Convert = Callable[[Tensor], Tensor]


def _converted(
    container: Any, choose: Callable[[Column], Convert | None], device: torch.device | None = None
) -> Any:
    """A container like this one. ``choose`` gives each column's conversion, or None for none."""
    skeleton, found = packing.take_apart([container])
    leaves: list[Any] = []
    untouched = set()
    for column in found:
        first = column.leaves[0]
        if (convert := choose(column)) is None:
            leaves.append(column.leaves)
            untouched.add(column.path)
        elif len(column.leaves) == 1 or first.requires_grad or not column.is_dense:
            leaves.append([retype(convert(plain(leaf)), leaf) for leaf in column.leaves])
        else:
            flat = column.view()
            flat = convert(column.copy() if flat is None else flat)
            leaves.append(packing.cut(column.spec(), flat))
    (result,) = packing.put_together(skeleton, leaves, device)
    if isinstance(result, Batch) and container._borrowed:
        result._borrowed = True
        result._owned = container._owned | ({column.path for column in found} - untouched)
    return result.lock_() if container.is_locked else result


def to(
    container: Any, device: torch.device | None, dtype: torch.dtype | None, non_blocking: bool
) -> Any:
    if device is not None and device.type != "cpu":
        device = torch.empty(0, device=device).device  # "cuda" means the current one

    def choose(column: Column) -> Convert | None:
        first = column.leaves[0]
        kind = dtype if dtype is not None and _takes(column, dtype) else first.dtype
        if kind == first.dtype and device in (None, first.device):
            return None
        return lambda tensor: tensor.to(device or first.device, kind, non_blocking)

    return _converted(container, choose, device)


def _takes(column: Column, dtype: torch.dtype) -> bool:
    """Whether a cast applies. Ids and labels stay as they are, and so does precision in labels."""
    finding = findings(column.sample).get(canonical(column.path))
    role = finding and finding.role
    if isinstance(role, roles.Image):
        return True
    if not (dtype.is_floating_point and column.leaves[0].is_floating_point()):
        return False
    return role is None or dtype.itemsize >= 4


def pinned(container: Any) -> Any:
    return _converted(container, lambda _: lambda tensor: tensor.pin_memory())


def consolidated(container: Any) -> Any:
    """A copy whose tensors are views of one buffer."""
    skeleton, found = packing.take_apart([container])
    specs = [column.spec() for column in found]
    devices = {column.leaves[0].device for column in found}
    if len(devices) > 1:
        raise ValueError("The leaves are on several devices. Call to(device) first.")
    *starts, size = packing.offsets(specs)
    buffer = torch.empty(size, dtype=torch.uint8, device=next(iter(devices), None))
    leaves = []
    for column, spec, start in zip(found, specs, starts, strict=True):
        flat = buffer[start : start + packing.nbytes(spec)].view(spec[1])
        leaves.append(packing.cut(spec, column.copy(flat)))
    return packing.put_together(skeleton, leaves)[0]


def share_(container: Any) -> None:
    """Move the tensors to shared memory, at a descriptor for each key, and lock the container."""
    skeleton, found = packing.take_apart([container])
    if isinstance(container, Batch) and not all(c.leaves[0].is_shared() for c in found):
        leaves = [packing.cut(column.spec(), column.copy()) for column in found]
        container.tensordicts[:] = packing.put_together(skeleton, leaves)[0].tensordicts
        container._borrowed, container._bases = False, ()
        found = packing.take_apart([container])[1]
    for column in found:
        for leaf in column.leaves:
            plain(leaf).share_memory_()
    for sample in container._samples() if isinstance(container, Batch) else [container]:
        upstream.mark_shared(sample)
    container.lock_()
