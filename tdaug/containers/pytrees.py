"""Opens our containers to torchvision's transforms and other users of pytrees."""

from typing import Any

import torch
from torch import Tensor

from tdaug.containers import upstream
from tdaug.containers.batch import Batch
from tdaug.containers.leaves import unwrapped, wrapped
from tdaug.containers.replacing import role_holds
from tdaug.containers.sample import Sample
from tdaug.containers.tree import is_node
from tdaug.containers.upstream import dim_names, entries, new_node


def _open_sample(sample: Sample) -> tuple[dict[str, Any], Any]:
    children = {name: unwrapped(value) for name, value in entries(sample).items()}
    roles = {
        name: (role, type(children[name]), getattr(children[name], "format", None))
        for name, role in sample._roles.items()
        if name in children
    }
    return children, (sample.batch_size, dim_names(sample), sample.device, roles)


def _close_sample(children: dict[str, Any], context: Any) -> Sample:
    size, names, device, roles = context
    sized = [child for child in children.values() if isinstance(child, Tensor) or is_node(child)]
    shapes = {child.shape[: len(size)] for child in sized}
    if shapes - {size}:  # rows were dropped or added
        size = torch.Size(shapes.pop() if len(shapes) == 1 else ())
        names = names if names and len(names) == len(size) else None
    if any(child.device != device for child in sized):
        device = None
    for name, child in children.items():
        if not (isinstance(child, Tensor) or is_node(child)):
            children[name] = wrapped(child, size, device)
    sample = new_node(Sample, children, size, names and list(names), device)
    sample._roles = {
        name: role
        for name, (role, kind, layout) in roles.items()
        if role_holds(role, kind, layout, children[name])
    }
    return sample


def _open_batch(batch: Batch) -> tuple[dict[int, Any], Any]:
    return dict(enumerate(batch.tensordicts)), (batch.batch_size, upstream.stack_name(batch))


def _close_batch(children: dict[int, Any], context: Any) -> Batch:
    size, name = context
    batch = Batch._of([*children.values()], name) if children else Batch._shaped([], size, [name])
    batch._borrowed = True
    return batch


upstream.register_pytree(Sample, _open_sample, _close_sample)
upstream.register_pytree(Batch, _open_batch, _close_batch)
