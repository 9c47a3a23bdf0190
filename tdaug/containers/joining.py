"""Makes batches from samples, and takes them apart again."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from tensordict import LazyStackedTensorDict, TensorDict, TensorDictBase, is_tensorclass
from torch.utils.data import default_collate, get_worker_info

from tdaug.containers import columns, packing, transport, upstream
from tdaug.containers.batch import Batch
from tdaug.containers.leaves import retype
from tdaug.containers.sample import Sample, copied, inherit
from tdaug.containers.tree import assemble, flatten, is_node
from tdaug.containers.upstream import stack_name


def collate(samples: Iterable[Any]) -> Batch:
    """Stack TensorDicts, dicts or Samples into a ``Batch``. Use it as a ``collate_fn``.

    Given one TensorDict with batch dims, such as a plain lazy stack, it returns it as a Batch.
    """
    if is_node(samples):
        if not samples.batch_size:  # type: ignore[attr-defined]
            raise TypeError("ta.collate takes a list of samples, but got one sample.")
        return adopted(samples)
    if isinstance(samples, Mapping):
        raise TypeError("ta.collate takes a list of samples, but got one dict.")
    return stack(samples if isinstance(samples, list) else list(samples))


@dataclass(frozen=True)
class Collate:
    """A ``collate_fn`` that collates and then applies ``transform`` to the batch."""

    transform: Callable[[Batch], Any]

    def __post_init__(self) -> None:
        if not callable(self.transform):
            raise TypeError(
                f"ta.Collate takes a transform, not {type(self.transform).__name__}. "
                "To collate and nothing more, use ta.collate."
            )

    def __call__(self, samples: Iterable[Any]) -> Any:
        # Our transforms return a container, so only that is copied, and not the input as well.
        ours = type(self) is Collate and getattr(self.transform, "takes_seed", False)
        if ours and upstream.collate_fn_given(samples) is self:
            batch = borrowing(samples) if isinstance(samples, list) else collate(samples)
            result = self.transform(batch)
            return transport.seal(result) if isinstance(result, Batch | Sample) else result
        return self.transform(collate(samples))


def rows(td: TensorDictBase) -> Sequence[Any]:
    """``td.unbind(0)`` with the leaves' types."""
    if not isinstance(td, LazyStackedTensorDict):
        return copied(td).unbind(0)
    if td.stack_dim == 0:
        return td.tensordicts
    return [
        LazyStackedTensorDict(*parts, stack_dim=td.stack_dim - 1, stack_dim_name=stack_name(td))
        for parts in zip(*map(rows, td.tensordicts), strict=True)
    ]


def members(td: TensorDictBase) -> list[Any]:
    """The single samples of a lazy or dense TensorDict, in row-major order of all batch dims."""
    if td.batch_dims <= 1:
        return list(rows(td)) if td.batch_dims else [td]
    return [member for row in rows(td) for member in members(row)]


def restack(samples: Iterable[Any], like: TensorDictBase) -> Batch:
    """The inverse of ``members``. The batch takes the samples over, so pass new ones."""
    own = [sample if type(sample) is Sample else adopted(sample) for sample in samples]
    if -1 in like.batch_size:
        return _mirror(iter(own), like)
    if len(own) != like.batch_size.numel():
        raise ValueError(f"{len(own)} samples do not fill a batch of {tuple(like.batch_size)}.")
    return Batch._shaped(own, like.batch_size, like.names)


def _mirror(samples: Iterator[Any], like: TensorDictBase) -> Any:
    if not like.batch_dims:
        return next(samples)
    return Batch._of([_mirror(samples, row) for row in rows(like)], like.names[0])


def adopted(item: Any) -> Any:
    """Any sample or batch as a new Sample or Batch that has the same tensors."""
    if type(item) is Sample and not item.batch_size:
        return copied(item)
    if is_tensorclass(item):
        item = item.to_tensordict(retain_none=True)
    if isinstance(item, TensorDictBase):
        if not item.batch_dims:
            return copied(item)
        batch = restack(map(copied, members(item)), item)
        batch._borrowed = True
        return batch
    if isinstance(item, Mapping):
        return Sample(dict(item)) if _holds_nodes(item) else assemble(*flatten(item), {})
    raise TypeError(
        f"A sample is a TensorDict or a dict, not {type(item).__name__}. Name its parts, as in "
        "ta.Sample(image=image, label=label)."
    )


def _holds_nodes(item: Mapping[Any, Any]) -> bool:
    """Whether a dict holds TensorDicts, whose roles ``flatten`` would not pass on."""
    return any(
        isinstance(value, TensorDictBase) or (isinstance(value, dict) and _holds_nodes(value))
        for value in item.values()
    )


def stack(tensors: Sequence[Any], dim: int = 0, *, out: Any = None) -> Batch:
    """``torch.stack`` for our containers."""
    batch = borrowing(tensors, dim)
    if out is not None:
        return out.update_(batch)
    if get_worker_info() is None:
        return batch
    # A worker sends a batch while it loads the next, when the dataset may be reusing its buffers.
    if upstream.collate_fn_given(tensors) in (torch.stack, collate, default_collate):
        return transport.seal(batch)  # nothing else will see it, so this is its only copy
    return packing.cloned([batch])[0]


def borrowing(samples: Sequence[Any], dim: int = 0) -> Batch:
    """A stack that has the tensors of ``samples``."""
    if not len(samples):
        raise ValueError("There are no samples to stack.")
    batch = joined([adopted(item) for item in samples], dim)
    batch._borrowed = True
    return batch


def joined(own: list[Any], dim: int, name: str | None = None) -> Batch:
    """Single Samples or Batches stacked along ``dim``. The result takes them over."""
    dims = {len(row.batch_size) for row in own}
    if len(dims) > 1:
        raise ValueError(f"Samples with {sorted(dims)} batch dims cannot be stacked together.")
    batch = Batch._of(own, name)
    if dim := checked_dim(dim, batch.batch_dims):
        return batch.permute(*range(1, dim + 1), 0, *range(dim + 1, batch.batch_dims))
    return batch


def cat(tensors: Sequence[Any], dim: int = 0, *, out: Any = None) -> Any:
    """``torch.cat`` for our containers. Dense Samples that agree on their leaves stay dense."""
    dim = checked_dim(dim, tensors[0].batch_dims)
    others = {(*td.batch_size[:dim], *td.batch_size[dim + 1 :]) for td in tensors}
    if len(others) > 1:
        sizes = sorted({tuple(td.batch_size) for td in tensors})
        raise ValueError(f"Batches of sizes {sizes} cannot be concatenated along dim {dim}.")
    if _are_alike(tensors, dim):
        dense = TensorDict.__torch_function__(torch.cat, (), (list(tensors), dim))
        result = inherit(tensors[0], dense)
    else:
        result = _cat_rows([adopted(td) for td in tensors], dim)
        result._borrowed = True
    return result if out is None else out.update_(result)


def _cat_rows(batches: Sequence[Any], dim: int) -> Batch:
    if dim:
        parts = [_cat_rows(row, dim - 1) for row in zip(*map(rows, batches), strict=True)]
    else:
        parts = [row for batch in batches for row in batch.tensordicts]
    return Batch._of(parts, stack_name(batches[0])) if parts else batches[0]


def _are_alike(tds: Sequence[Any], dim: int) -> bool:
    if not all(type(td) is Sample and td.roles == tds[0].roles for td in tds):
        return False
    flat = [flatten(td)[0] for td in tds]
    if any(leaves.keys() != flat[0].keys() for leaves in flat):
        return False
    for key in flat[0]:
        column = [leaves[key] for leaves in flat]
        if all(isinstance(leaf, torch.Tensor) for leaf in column):
            ends = [retype(leaf.narrow(dim, 0, 0), leaf) for leaf in column]
            whole = columns.typed_like(ends[0], ends)
            if columns.difference(ends) or vars(whole).keys() != vars(ends[0]).keys():
                return False
    return True


def checked_dim(dim: int, dims: int) -> int:
    if not -dims <= dim < dims:
        raise IndexError(f"dim {dim} is out of range for {dims} batch dims.")
    return dim % dims


upstream.register_collate(Sample, stack)
upstream.register_collate(Batch, stack)
