"""Containers as a skeleton and a few flat tensors, one for each key.

Pickling, transport, pinning and moving between devices all work on this form. The skeleton holds
nothing but plain Python values and roles, so a default ``torch.load`` accepts it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from tensordict import MemoryMappedTensor, TensorDict
from torch import Tensor
from torchvision import tv_tensors

from tdaug.containers import columns, forking, upstream
from tdaug.containers.batch import Batch
from tdaug.containers.leaves import is_array, is_leaf_type, plain, retype, unwrapped, wrapped
from tdaug.containers.sample import NO_ROLES, Sample
from tdaug.containers.tree import is_node
from tdaug.containers.upstream import dim_names, entries, new_node

Spec = tuple[Any, torch.dtype, list[torch.Size], list[dict[str, Any]] | None, bool]
"""A column's leaf type, dtype, shapes, attributes and ``requires_grad``."""

_TYPES = {
    name: getattr(tv_tensors, name)
    for name in ("Image", "Video", "Mask", "BoundingBoxes", "KeyPoints")
}
_NAMES = {cls: name for name, cls in _TYPES.items()}
_ALIGNMENT = 64


@dataclass
class Column:
    """The leaves of one key that have the same type, dtype and device."""

    index: int
    path: tuple[str, ...]
    sample: Any
    """The first sample that has such a leaf."""
    leaves: list[Tensor] = field(default_factory=list)

    @property
    def is_dense(self) -> bool:
        """Whether the leaves are ordinary arrays, which can lie end to end."""
        return is_array(self.leaves[0])

    def spec(self) -> Spec:
        first, cls = self.leaves[0], type(self.leaves[0])
        with upstream.untyped():
            shapes = [leaf.shape for leaf in self.leaves] if self.is_dense else []
            dtype, requires_grad = first.dtype, first.requires_grad
        if shapes and shapes.count(shapes[0]) == len(shapes):
            shapes = shapes[:1] * len(shapes)  # one object is pickled once
        if not is_leaf_type(cls):
            return None, dtype, shapes, None, requires_grad
        metas = [leaf.__dict__ for leaf in self.leaves]
        if issubclass(cls, tv_tensors.BoundingBoxes):
            metas = [{**m, "format": m["format"].name} if "format" in m else m for m in metas]
        return _NAMES.get(cls, cls), dtype, shapes, metas if any(metas) else None, requires_grad

    def view(self) -> Tensor | None:
        """The leaves as one flat tensor, if they already lie end to end."""
        with upstream.untyped():
            first = self.leaves[0]
            end = first.data_ptr()
            for leaf in self.leaves:
                if not leaf.is_contiguous() or (leaf.numel() and leaf.data_ptr() != end):
                    return None
                end += leaf.nbytes
            count = (end - first.data_ptr()) // first.element_size()
            if count > first.untyped_storage().nbytes() // first.element_size() - (
                offset := first.storage_offset()
            ):
                return None
            return first.detach().as_strided((count,), (1,), offset)

    def copy(self, out: Tensor | None = None) -> Tensor:
        """The leaves copied end to end, in a single call that does not hold the GIL."""
        with upstream.untyped(), torch.no_grad():
            shapes = [leaf.shape for leaf in self.leaves]
            with forking.safe_copy(sum(map(math.prod, shapes))):
                if shapes.count(shapes[0]) == len(shapes):
                    rows = None if out is None else out.view((len(shapes), *shapes[0]))
                    return torch.stack(self.leaves, out=rows).reshape(-1)
                return torch.cat([leaf.reshape(-1) for leaf in self.leaves], out=out)


def cut(spec: Spec, data: Tensor | Sequence[Tensor]) -> Sequence[Tensor]:
    """A column's typed leaves: views of its flat tensor, or the plain leaves given."""
    kind, _, shapes, metas, requires_grad = spec
    if not isinstance(data, Tensor):
        leaves = data
    elif shapes.count(shapes[0]) == len(shapes):
        leaves = columns.split(data.view((len(shapes), *shapes[0])), 1)
    else:
        parts = data.split_with_sizes([math.prod(shape) for shape in shapes])
        leaves = [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]
    if kind is not None:
        cls: Any = _TYPES.get(kind, kind)
        leaves = [leaf.as_subclass(cls) for leaf in leaves]
        boxes = issubclass(cls, tv_tensors.BoundingBoxes)
        for leaf, meta in zip(leaves, metas, strict=True) if metas else ():
            leaf.__dict__.update(meta)
            if boxes and "format" in meta:
                leaf.__dict__["format"] = tv_tensors.BoundingBoxFormat[meta["format"]]
    for leaf in leaves if requires_grad else ():
        leaf.requires_grad_()
    return leaves


def loose(column: Column) -> list[Tensor]:
    """The leaves one by one, for a column that cannot or must not be copied."""
    return [plain(leaf).detach() for leaf in column.leaves]


def offsets(specs: Sequence[Spec]) -> list[int]:
    """Where each column starts when all lie in one buffer, and then the buffer's size."""
    starts = [0]
    for spec in specs:
        starts.append(starts[-1] + -(-nbytes(spec) // _ALIGNMENT) * _ALIGNMENT)
    return starts


def count(spec: Spec) -> int:
    return sum(map(math.prod, spec[2]))


def nbytes(spec: Spec) -> int:
    return spec[1].itemsize * count(spec)


def over(buffer: Any, spec: Spec, start: int = 0) -> Tensor:
    """A column's flat tensor on a Python buffer, which it keeps alive."""
    if not (length := count(spec)):
        return torch.empty(0, dtype=spec[1], device="cpu")
    return torch.frombuffer(buffer, dtype=spec[1], count=length, offset=start)


# In a skeleton, an int stands for the next leaf of that column, a tuple for a Sample, a list for
# a value that is not a tensor, and a dict for a Batch or for an object that is kept as it is.


def take_apart(values: Sequence[Any]) -> tuple[list[Any], list[Column]]:
    """A skeleton for each value, and the columns of all their tensors."""
    walk = _Walk()
    with upstream.untyped():
        return [walk.slot(value, (), None) for value in values], list(walk.columns.values())


class _Walk:
    def __init__(self) -> None:
        self.columns: dict[Any, Column] = {}
        self.forms: dict[tuple[str, ...], Any] = {}

    def slot(self, value: Any, path: tuple[str, ...], sample: Any) -> Any:
        cls = type(value)
        if cls is Sample or cls is TensorDict:
            sample = value if sample is None else sample
            parts = [self.slot(v, (*path, name), sample) for name, v in entries(value).items()]
            return (self.form(value, path), *parts)
        if cls is Tensor or cls is MemoryMappedTensor or is_leaf_type(cls):
            kind = (path, cls, value.dtype, value.device, value.layout, value.requires_grad)
            if (column := self.columns.get(kind)) is None:
                column = self.columns[kind] = Column(len(self.columns), path, sample)
            column.leaves.append(value)
            return column.index
        if cls is Batch:
            rows = [self.slot(row, path, sample) for row in value.tensordicts]
            return {"rows": rows, "name": upstream.stack_name(value), "size": value.batch_size}
        content = value if sample is None else unwrapped(value)
        if sample is None or isinstance(content, Tensor) or is_node(content):
            return {"kept": value}
        return [content]

    def form(self, node: TensorDict, path: tuple[str, ...]) -> tuple[Any, ...]:
        """All about a node but its values. Nodes that are alike share one, pickled once."""
        own, roles = entries(node), node._roles if isinstance(node, Sample) else NO_ROLES
        form = (tuple(own), node.batch_size, dim_names(node), node.device, roles)
        if path not in self.forms or self.forms[path][0] != form:
            self.forms[path] = form, (*form[:-1], {n: roles[n] for n in own if n in roles})
        return self.forms[path][1]


def put_together(
    skeleton: Sequence[Any], leaves: Sequence[Sequence[Tensor]], device: torch.device | None = None
) -> list[Any]:
    """The inverse of ``take_apart``, given each column's leaves and their new ``device``."""
    sources = [iter(column) for column in leaves]
    return [_built(slot, sources, device) for slot in skeleton]


def _built(slot: Any, sources: list[Iterator[Tensor]], moved: torch.device | None) -> Any:
    if type(slot) is int:
        return next(sources[slot])
    if type(slot) is dict:
        if "kept" in slot:
            kept = slot["kept"]
            return kept.to(moved) if moved and (is_node(kept) or torch.is_tensor(kept)) else kept
        if not slot["rows"]:
            return Batch._shaped([], slot["size"], [slot["name"]])
        return Batch._of([_built(row, sources, moved) for row in slot["rows"]], slot["name"])
    keys, size, names, device, roles = slot[0]
    device = moved or device
    values = {}
    for key, part in zip(keys, slot[1:], strict=True):
        if type(part) is int:
            values[key] = next(sources[part])
        elif type(part) is list:
            values[key] = wrapped(part[0], size, device)
        else:
            values[key] = _built(part, sources, moved)
    sample = new_node(Sample, values, size, names and list(names), device)
    sample._roles = roles
    return sample


def cloned(values: Sequence[Any]) -> list[Any]:
    """``values`` with tensors of their own."""
    skeleton, found = take_apart(values)
    leaves = [
        cut(column.spec(), column.copy())
        if column.is_dense and not column.leaves[0].requires_grad
        else [retype(plain(leaf).clone(), leaf) for leaf in column.leaves]
        for column in found
    ]
    return put_together(skeleton, leaves)
