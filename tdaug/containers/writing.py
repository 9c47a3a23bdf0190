"""Copies leaves into a container that already exists, without broadcasting them."""

from collections.abc import Sequence
from typing import Any

import torch
from tensordict import LazyStackedTensorDict, TensorDictBase, unravel_key
from torch import Tensor

from tdaug.containers import keyed
from tdaug.containers.batch import Batch
from tdaug.containers.joining import adopted, members
from tdaug.containers.leaves import LAYOUT_FIELDS, is_leaf_type, plain, wrapped
from tdaug.containers.replacing import check_fits
from tdaug.containers.tree import assemble, flatten, is_node
from tdaug.keys import Key, is_within, name_of, parent_of, parts


def paired(batch: Batch, source: Any) -> list[tuple[Any, Any]]:
    """Each sample of ``batch`` with its part of a TensorDict, or of a dict of batch values."""
    if not is_node(source):
        dealt = keyed.dealt(batch, (), source)
    elif source.batch_size == batch.batch_size:
        dealt = members(adopted(source))
    elif not source.batch_size:
        dealt = keyed.dealt(batch, (), assemble(*flatten(source), {}).to_dict())
    else:
        raise ValueError(
            f"A batch of size {tuple(batch.batch_size)} cannot be updated from one of size "
            f"{tuple(source.batch_size)}."
        )
    return list(zip(batch._samples(), dealt, strict=True))


def update_(target: Any, source: Any, only: Sequence[Key] | None) -> None:
    pairs = paired(target, source) if isinstance(target, Batch) else [(target, source)]
    wanted = [()] if only is None else [unravel_key(key) for key in only]
    writes = []
    for sample, part in pairs:
        (old, nodes), new = flatten(sample), flatten(part)[0]
        if new and old.keys().isdisjoint(new):
            raise KeyError(f"None of {list(new)} is there to be written into. Use update().")
        for key in old.keys() & new.keys():
            if any(is_within(key, node) for node in wanted):
                value = new[key]
                if isinstance(value, Tensor) != isinstance(old[key], Tensor):
                    raise TypeError(f"{key!r} is a tensor on one side only. Use update().")
                if not isinstance(value, Tensor):
                    value = wrapped(value, nodes.get(parent_of(key), sample.batch_size))
                elif value.ndim:
                    check_fits(key, old[key].shape, value)
                writes.append((sample, key, value))
    for sample, key, value in writes:  # only now, so that a refusal changes nothing
        if isinstance(value, Tensor):
            sample.set_(key, value)
        else:  # a Python value has no memory to copy into
            keyed.holders([sample], parts(key))[0][name_of(key)] = value


class Destination:
    """The ``out`` of a map, filled row by row along ``dim``."""

    def __init__(self, out: TensorDictBase, dim: int) -> None:
        self.out, self.dim, self.count = out, dim, 0
        self.first: dict[Key, Any] = {}

    def append(self, row: Any) -> None:
        if self.count == self.out.batch_size[self.dim]:
            raise ValueError(f"The results do not fit in the {self.count} rows of out.")
        index = (*[slice(None)] * self.dim, self.count) if self.dim else self.count
        try:
            if isinstance(self.out, LazyStackedTensorDict):
                for old, new in zip(members(self.out[index]), members(row), strict=True):
                    if old.is_locked:
                        update_(old, new, None)
                    else:
                        old.update(new)
            else:
                self._copy(index, row.contiguous() if isinstance(row, Batch) else row)
        except ValueError as error:
            raise ValueError(f"Sample {self.count} does not fit in out: {error}") from None
        self.count += 1

    def _copy(self, index: Any, row: Any) -> None:
        held, (leaves, nodes) = flatten(self.out)[0], flatten(row)
        if self.out.is_locked:
            if held.keys().isdisjoint(leaves):
                raise ValueError(f"it has none of the keys {list(leaves)}.")
            leaves = {key: leaf for key, leaf in leaves.items() if key in held}
            nodes = {n: size for n, size in nodes.items() if any(is_within(k, n) for k in leaves)}
        for key, leaf in leaves.items():
            if not isinstance(leaf, Tensor):
                continue
            layout = {name: getattr(leaf, name) for name in LAYOUT_FIELDS if name in vars(leaf)}
            if self.first.setdefault(key, layout) != layout:
                raise ValueError(f"{key!r} has {layout}, but {self.first[key]} in sample 0.")
            if isinstance(old := held.get(key), Tensor):
                check_fits(key, plain(old)[index].shape, leaf)
                if not torch.can_cast(leaf.dtype, old.dtype):
                    raise ValueError(f"{key!r} is {leaf.dtype}, but {old.dtype} in out.")
                if is_leaf_type(type(old)):
                    vars(old).update(layout)
            leaves[key] = plain(leaf)
        self.out[index] = assemble(leaves, nodes, {}, row.batch_size)

    def finish(self) -> TensorDictBase:
        if self.count != self.out.batch_size[self.dim]:
            raise ValueError(
                f"The results fill {self.count} of the {self.out.batch_size[self.dim]} rows of out."
            )
        return self.out
