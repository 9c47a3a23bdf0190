"""Between nested containers and flat dicts of leaves, which is what engines work on."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from tensordict import LazyStackedTensorDict, TensorDict, TensorDictBase, is_tensorclass
from torch import Tensor

from tdaug.containers.leaves import converted, unwrapped, wrapped
from tdaug.containers.sample import NO_ROLES, Sample, inherit
from tdaug.containers.upstream import PACKED, entries, inner, new_node
from tdaug.errors import RoleError
from tdaug.keys import Key, canonical, parts
from tdaug.resolve import Finding, find_roles
from tdaug.roles import Role

SCALAR = torch.Size()


def flatten(td: Any) -> tuple[dict[Key, Any], dict[Key, torch.Size]]:
    """The leaves of a dense TensorDict or a dict, and the batch size of each nested node.

    Leaves that are not tensors come as Python values. Numbers and arrays in a plain dict become
    tensors, as in a TensorDict. A nested tensorclass or lazy stack counts as a dense node.
    """
    leaves: dict[Key, Any] = {}
    nodes: dict[Key, torch.Size] = {}
    _collect(td, (), SCALAR, leaves, nodes)
    return leaves, nodes


def _collect(
    node: Any,
    path: tuple[str, ...],
    size: torch.Size,
    leaves: dict[Key, Any],
    nodes: dict[Key, torch.Size],
) -> None:
    cls = type(node)
    stored = cls is Sample or cls is TensorDict
    if not stored and is_node(node):
        node, stored = _dense(node, path), True
    if stored:
        size = node.batch_size
    if path:
        nodes[path if len(path) > 1 else path[0]] = size
    for name, value in (entries(node) if stored else node).items():
        if type(name) is not str:  # a plain dict may spell a nested key as a tuple
            *above, name = parts(canonical(name))
            for step in reversed(above):
                name, value = step, {name: value}
        if not isinstance(value, Tensor):
            content = unwrapped(value)
            if content is value:
                if isinstance(value, Mapping) or is_tensorclass(value):
                    _collect(value, (*path, name), size, leaves, nodes)
                    continue
                content = value if stored else converted(value)
            value = content
        leaves[(*path, name) if path else name] = value


def is_node(value: Any) -> bool:
    return isinstance(value, TensorDictBase) or is_tensorclass(value)


def _dense(node: Any, path: tuple[str, ...]) -> TensorDict:
    if isinstance(node, TensorDict):
        return node
    if is_tensorclass(node):
        # That method clones, which drops attributes, and under ``untyped`` types as well.
        dense, held = node.to_tensordict(retain_none=True), inner(node)
        return inherit(held, dense) if isinstance(held, TensorDict) else dense
    if isinstance(node, PACKED) and node.batch_size:
        raise RoleError(
            f"{canonical(path) if path else 'The input'!r} is a Packed, whose rows belong to "
            "several samples. Make a Batch of them first: ta.collate(td)."
        )
    if not isinstance(node, LazyStackedTensorDict):
        return new_node(TensorDict, dict(node.items()), node.batch_size)
    from tdaug.containers.joining import collate

    try:
        return collate(node).contiguous()
    except ValueError as error:
        where = repr(canonical(path)) if path else "The input"
        raise RoleError(
            f"{where} is a lazy stack whose members differ, inside one sample. Give each member "
            "a key of its own, or stack whole samples into a ta.Batch and name that dim 'time' "
            f"to have them share a draw. ({error})"
        ) from None


def assemble(
    leaves: Mapping[Key, Any],
    nodes: Mapping[Key, torch.Size],
    roles: Mapping[Key, Role],
    batch_size: Sequence[int] = SCALAR,
    names: Sequence[str | None] | None = None,
    device: torch.device | None = None,
) -> Sample:
    """The inverse of ``flatten``. It checks nothing, and never changes its arguments."""
    size = batch_size if type(batch_size) is torch.Size else torch.Size(batch_size)
    dims = list(names) if names and any(names) else None
    top: dict[str, Any] = {}
    sample = new_node(Sample, top, size, dims, device)
    sample._roles = roles or NO_ROLES
    for key, value in leaves.items():
        if type(key) is str:
            top[key] = value if isinstance(value, Tensor) else wrapped(value, size, device)
            continue
        node = _node_at(sample, key[:-1], nodes, dims)  # type: ignore[arg-type]
        if not isinstance(value, Tensor):
            value = wrapped(value, node.batch_size, device)
        entries(node)[key[-1]] = value
        if key in roles:
            node._roles = {**node._roles, key[-1]: roles[key]}
    for key in nodes:
        _node_at(sample, parts(key), nodes, dims)
    return sample


def _node_at(
    node: Sample, path: tuple[str, ...], nodes: Mapping[Key, torch.Size], dims: list[Any] | None
) -> Sample:
    """The node at ``path``, which is made if it is not there yet."""
    for depth, name in enumerate(path, 1):
        if name not in (children := entries(node)):
            size = torch.Size(nodes.get(path[:depth] if depth > 1 else name, node.batch_size))
            names = dims and dims + [None] * (len(size) - len(dims))
            children[name] = new_node(Sample, {}, size, names, node.device)
        node = children[name]
    return node


def outline(sample: Sample) -> tuple[dict[Key, Any], dict[Key, torch.Size]]:
    """As ``flatten``, but a nested lazy stack or tensorclass is a leaf, so it cannot fail."""
    leaves: dict[Key, Any] = {}
    nodes: dict[Key, torch.Size] = {}
    for path, value in walk(sample):
        if isinstance(value, TensorDict):
            nodes[canonical(path)] = value.batch_size
        else:
            leaves[canonical(path)] = value if isinstance(value, Tensor) else unwrapped(value)
    return leaves, nodes


def walk(node: TensorDict, above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each entry as it is stored, nodes before their entries."""
    for name, value in entries(node).items():
        yield (*above, name), value
        if not isinstance(value, Tensor) and isinstance(value, TensorDict):
            yield from walk(value, (*above, name))


def findings(sample: Sample) -> dict[Key, Finding]:
    """What each leaf of ``sample`` is."""
    leaves, nodes = outline(sample)
    dims = sample.batch_dims
    tables = [key for key, size in nodes.items() if len(size) > dims]
    return find_roles(leaves, tables, sample.roles, {}, dims)
