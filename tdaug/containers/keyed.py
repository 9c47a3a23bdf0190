"""Reads and writes one key across a batch."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import torch
from tensordict import TensorDict
from torch import Tensor

from tdaug.containers import columns
from tdaug.containers.leaves import converted, gathered, is_array, retype, unwrapped, wrapped
from tdaug.containers.sample import Sample, copied, named
from tdaug.containers.tree import assemble, findings, flatten, is_node, walk
from tdaug.containers.upstream import entries
from tdaug.keys import canonical, parts

if TYPE_CHECKING:
    from tdaug.containers.batch import Batch

Path = tuple[str, ...]


def holders(samples: Sequence[Sample], path: Path) -> list[dict[str, Any]]:
    """For each sample, the dict in which the entry ``path`` lies."""
    found = []
    for i, sample in enumerate(samples):
        node = entries(sample)
        for step in path[:-1]:
            child = node.get(step)
            if is_node(child) and not isinstance(child, TensorDict):
                node = dict(child.items())  # type: ignore[union-attr]
            else:
                node = entries(child) if isinstance(child, TensorDict) else {}
        if path[-1] not in node:
            raise KeyError(f"Sample {i} has no {canonical(path)!r}. Its keys: {[*sample.keys()]}.")
        found.append(node)
    if not found:
        raise KeyError(f"The batch is empty, so it has no {canonical(path)!r}.")
    return found


def read(batch: "Batch", path: Path, as_list: bool = False) -> Any:
    samples = batch._samples()
    column = [holder[path[-1]] for holder in holders(samples, path)]
    if not as_list:
        if all(isinstance(leaf, Tensor) for leaf in column):
            if not is_per_object(samples[0], path):
                return columns.typed_like(whole(batch, path), column)
        elif all(isinstance(node, TensorDict) and not node.batch_dims for node in column):
            for holder in holders(samples, path):
                if type(holder[path[-1]]) is not Sample:
                    holder[path[-1]] = copied(holder[path[-1]])
            nodes = (holder[path[-1]] for holder in holders(samples, path))
            return batch._shown_by(batch._with(nodes), path)
        else:
            return gathered(nested(batch, map(unwrapped, column)))
    return nested(batch, map(unwrapped, column))


def shared_paths(batch: "Batch", deep: bool, sort: bool) -> list[tuple[Path, bool]]:
    """The entries that all samples have, and whether each is a node."""
    listed = [dict(walk(sample)) for sample in batch._samples()] or [{}]
    shared = [
        (path, isinstance(value, TensorDict))
        for path, value in listed[0].items()
        if (deep or len(path) == 1) and all(path in own for own in listed)
    ]
    return sorted(shared) if sort else shared


def is_per_object(sample: Sample, path: Path) -> bool:
    finding = findings(sample).get(canonical(path))
    return finding is None or finding.group is not None  # None: inside a stack of its own


def nested(batch: Any, values: Iterator[Any]) -> list[Any]:
    if batch.batch_dims == 1:
        return [next(values) for _ in batch.tensordicts]
    return [nested(row, values) for row in batch.tensordicts]


def whole(batch: "Batch", path: Path) -> Tensor:
    """The leaves at ``path`` as one plain tensor, of which they are views from now on."""
    places, name = holders(batch._samples(), path), path[-1]
    columns.check_uniform(canonical(path), [holder[name] for holder in places])
    if -1 in batch.batch_size:
        raise columns.RaggedError(
            f"The rows of this batch differ in length, so {canonical(path)!r} cannot be one "
            f"tensor. Use batch.get({canonical(path)!r}, as_list=True)."
        )
    owned = not batch._borrowed or path in batch._owned
    for reference, node in batch._bases:
        if (base := reference()) is None:
            continue
        # Were the base to stack later, it would take the leaves out of the tensor returned here.
        there = node + path
        if there not in base._asked:
            base._asked |= {there}
            with suppress(KeyError, columns.RaggedError):
                whole(base, there)
        owned = owned or there in base._owned
    column = [holder[name] for holder in places]
    batch._owned |= {path}
    if owned and (view := columns.view_of(column, batch.batch_size)) is not None:
        return view
    with torch.inference_mode(False):  # the leaves outlive any no_grad block around this read
        result = columns.stacked(column, batch.batch_size)
        for holder, row in zip(places, columns.split(result, batch.batch_dims), strict=True):
            holder[name] = retype(row, holder[name])
    return result


def stack_shared(batch: "Batch", like: Sample) -> None:
    """Stack the keys that a batch of samples like ``like`` is about to share with ``batch``.

    Later, each would stack into memory of its own, and miss the other's edits.
    """
    for key, finding in findings(like).items():
        if finding.group is None:
            with suppress(KeyError, columns.RaggedError):
                path = parts(key)
                places = holders(batch._samples(), path)
                if all(
                    isinstance(at[path[-1]], Tensor) and is_array(at[path[-1]]) for at in places
                ):
                    whole(batch, path)


def write(batch: "Batch", path: Path, value: Any, inplace: bool) -> None:
    if batch.is_locked and not inplace:
        raise RuntimeError(f"This batch is locked. Call unlock_() to set {canonical(path)!r}.")
    for sample, part in zip(batch._samples(), dealt(batch, path, value), strict=True):
        sample.set(path, part, inplace=inplace)
    if not inplace:
        batch._asked = frozenset()
        # A tensor for the whole batch stays the same memory, as in a TensorDict
        kept = {key for key in batch._owned if key[: len(path)] != path}
        batch._owned = frozenset(kept | {path} if isinstance(value, Tensor) else kept)


def dealt(batch: Any, path: Path, value: Any) -> list[Any]:
    """Each sample's part of a value for the whole batch."""
    from tdaug.containers.joining import members, rows

    key, size, count = canonical(path), batch.batch_size, len(batch._samples())
    if isinstance(value, list | tuple):
        if len(value) != size[0]:
            raise ValueError(f"{key!r} needs a value for each of {size[0]} rows, not {len(value)}.")
        if batch.batch_dims == 1:
            return [_storable(part) for part in value]
        pairs = zip(batch.tensordicts, value, strict=True)
        return [part for row, values in pairs for part in dealt(row, path, values)]
    if (content := unwrapped(value)) is not value:
        return dealt(batch, path, content)
    if isinstance(value, Mapping) and not is_node(value):
        dealt_by_name = {name: dealt(batch, (*path, name), part) for name, part in value.items()}
        return [Sample({n: each[i] for n, each in dealt_by_name.items()}) for i in range(count)]
    value = converted(value)
    if not isinstance(value, Tensor) and not is_node(value):
        return [_storable(value) for _ in range(count)]
    if value.shape[: len(size)] != size:
        raise ValueError(
            f"{key!r} needs a value whose shape starts with the batch size {tuple(size)}, not "
            f"{tuple(value.shape)}. For values of different sizes, give a list."
        )
    if isinstance(value, Tensor):
        return [retype(row, value) for row in columns.split(value, len(size))]
    if value.batch_dims == len(size):
        return [copied(member) for member in members(value)]
    return dealt(batch, path, list(rows(value)))


def _storable(value: Any) -> Any:
    value = converted(value)
    if isinstance(value, Tensor | Mapping) or is_node(value):
        return value
    return wrapped(value, torch.Size())


def dense(batch: "Batch") -> Sample:
    samples = batch._samples()
    if not samples:
        return Sample(batch_size=batch.batch_size, names=named(batch))
    flat = [flatten(sample) for sample in samples]
    first, nodes = flat[0]
    leaves: dict[Any, Any] = {}
    for i, (own, own_nodes) in enumerate(flat):
        if odd := [*(own.keys() ^ first.keys()), *dict(own_nodes.items() ^ nodes.items())]:
            raise columns.RaggedError(
                f"Samples 0 and {i} differ in {odd[0]!r}, so this batch cannot be dense."
            )
    for key in first:
        column = [own[key] for own, _ in flat]
        if all(isinstance(leaf, Tensor) for leaf in column):
            columns.check_uniform(key, column)
            leaves[key] = columns.typed_like(columns.stacked(column, batch.batch_size), column)
        else:
            leaves[key] = nested(batch, iter(column))
    sizes = {key: batch.batch_size + size for key, size in nodes.items()}
    return assemble(leaves, sizes, dict(batch.roles), batch.batch_size, named(batch), batch.device)
