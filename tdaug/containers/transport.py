"""Pickles containers: for files, and as one buffer between processes."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.reduction import ForkingPickler
from typing import Any, NoReturn

import torch
from tensordict import TensorDict
from torch import Tensor
from torch.utils.data import get_worker_info

from tdaug import memory, roles
from tdaug.containers import packing, segments, upstream
from tdaug.containers.batch import Batch
from tdaug.containers.leaves import unwrapped
from tdaug.containers.packing import Column, Spec
from tdaug.containers.sample import Sample
from tdaug.keys import canonical

_SMALL = 1 << 16
"""Up to this many bytes, a copy costs less than shared memory."""


def _on_host(column: Column) -> bool:
    return column.leaves[0].is_cpu and column.is_dense


def reduce(container: Any) -> tuple[Any, ...]:
    """For ``pickle``, ``copy.deepcopy`` and ``torch.save``."""
    skeleton, found = packing.take_apart([container])
    # As bytes, since torch cannot unpickle some dtypes, uint16 among them.
    data = [c.copy().view(torch.uint8) if c.is_dense else packing.loose(c) for c in found]
    devices = [column.leaves[0].device for column in found]
    return restore, (skeleton, [c.spec() for c in found], data, devices, container.is_locked)


def restore(skeleton: Any, specs: Any, data: Any, devices: Any, locked: bool) -> Any:
    """Saved files name this function, so it must keep its name and arguments."""
    leaves = [
        packing.cut(spec, _as(flat, spec[1]) if isinstance(flat, Tensor) else flat)
        for spec, flat in zip(specs, data, strict=True)
    ]
    now = [column[0].device for column in leaves]
    moved = now[0] if now != devices and len(set(now)) == 1 else None  # by map_location
    (container,) = packing.put_together(skeleton, leaves, moved)
    return container.lock_() if locked else container


def _as(data: Tensor, dtype: torch.dtype) -> Tensor:
    return data.view(dtype) if data.numel() else data.new_empty(0, dtype=dtype)


def dumps(values: Sequence[Any], indices: Sequence[Any]) -> list[Any]:
    """Any values as a list of buffers. An error names a value by its entry in ``indices``."""
    skeleton, found = packing.take_apart(values)
    specs, buffers = [column.spec() for column in found], []
    for column in filter(_on_host, found):
        flat = column.view()
        if flat is None:
            spec = specs[column.index]
            flat = column.copy(memory.empty((packing.count(spec),), spec[1]))
        buffers.append(flat.view(torch.uint8).numpy())
    rest = [None if _on_host(column) else packing.loose(column) for column in found]
    with _naming_the_leaf(zip(indices, values, strict=True)):
        return [pickle.dumps((skeleton, specs, rest), 5), *buffers]


def loads(buffers: Sequence[Any]) -> list[Any]:
    """The inverse of ``dumps``. The tensors take over the buffers, which must be writable."""
    skeleton, specs, rest = pickle.loads(buffers[0])
    flats = iter(buffers[1:])
    leaves = [
        packing.cut(spec, loose or packing.over(next(flats), spec))
        for spec, loose in zip(specs, rest, strict=True)
    ]
    return packing.put_together(skeleton, leaves)


def seal(container: Any) -> Any:
    """Fill a loader worker's message now. Later changes to ``container`` are not sent."""
    vars(container)["_sealed"] = _packed(container, in_loader=True)
    return container


def _send(container: Any) -> tuple[Any, ...]:
    if sealed := vars(container).pop("_sealed", None):
        return _arrive, sealed
    if get_worker_info() is None:
        return _arrive, _packed(container, in_loader=False)
    try:
        return _arrive, _packed(container, in_loader=True)
    except Exception:
        # This runs on a queue's feeder thread, which would drop the batch and hang the loader.
        return _Undelivered, (vars(upstream.LoaderError(where="while a worker sent a batch")),)


def _packed(container: Any, in_loader: bool) -> tuple[Any, ...]:
    skeleton, found = packing.take_apart([container])
    specs = [column.spec() for column in found]
    shared = container.is_shared()  # then both sides are meant to see the same memory
    rest: list[Any] = [None] * len(found)
    for column in found:
        if shared or not _on_host(column):
            flat = column.view() if column.is_dense else None
            rest[column.index] = packing.loose(column) if flat is None else flat
    with _naming_the_leaf([(None, container)]):
        head = bytes(ForkingPickler.dumps((skeleton, specs, rest), 5))
    packed = [column for column in found if rest[column.index] is None]
    *starts, size = packing.offsets([specs[column.index] for column in packed])
    # Other senders may exit before their message is read, and then could not hand memory over.
    segment = segments.lend(size) if in_loader and size > _SMALL and segments.available() else None
    buffer = bytearray(size) if segment is None else segment.data
    for column, start in zip(packed, starts, strict=True):
        column.copy(packing.over(buffer, specs[column.index], start))
    wire = buffer if segment is None else segment.ticket()
    return head, wire, shared, container.is_locked, upstream.is_pool_result(container)


def _arrive(head: bytes, wire: Any, shared: bool, locked: bool, is_result: bool) -> Any:
    skeleton, specs, rest = pickle.loads(head)
    buffer: Any = wire if isinstance(wire, bytearray) else segments.receive(wire)
    inside: list[Spec] = [spec for spec, data in zip(specs, rest, strict=True) if data is None]
    starts = iter(packing.offsets(inside))
    leaves = []
    for spec, data in zip(specs, rest, strict=True):
        if data is None:
            start, size = next(starts), packing.nbytes(spec)
            if size <= _SMALL < len(buffer):  # keeping the labels must not keep the images
                data = packing.over(bytearray(memoryview(buffer)[start : start + size]), spec)
            else:
                data = packing.over(buffer, spec, start)
        leaves.append(packing.cut(spec, data))
    (container,) = packing.put_together(skeleton, leaves)
    if shared:
        container.share_memory_()
    elif locked:
        container.lock_()
    if is_result and upstream.map_will_stack():
        container.__class__ = upstream.self_stacking(
            Batch if isinstance(container, Batch) else Sample
        )
    return container


class _Undelivered(upstream.LoaderError):
    """Arrives in place of a batch. The loader raises it; inside a tuple or dict, any use does."""

    def __init__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def _raise(self, *_: Any) -> NoReturn:
        self.reraise()
        raise AssertionError("unreachable")

    def __getattr__(self, name: str) -> NoReturn:
        if name == "pin_memory" or name.startswith("_"):  # the pinning thread must survive
            raise AttributeError(name)
        self._raise()

    __getitem__ = __setitem__ = __iter__ = __len__ = _raise


@contextmanager
def _naming_the_leaf(values: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        for index, value in values:
            for where, path, leaf in _python_parts(value, index, ()):
                try:
                    pickle.dumps(leaf, 5)
                except Exception as cause:
                    what = repr(canonical(path)) if path else "The value"
                    sample = "a sample" if where is None else f"sample {where}"
                    raise pickle.PicklingError(
                        f"{what} of {sample} cannot be pickled, so it cannot pass between "
                        f"processes: {cause}. Remove it, or store a picklable value in its place."
                    ) from error
        raise


def _python_parts(value: Any, index: Any, path: tuple[str, ...]) -> Iterator[tuple[Any, ...]]:
    """All of ``value`` that is not tensor data, with its sample's index and its key."""
    if isinstance(value, Batch):
        for i, row in enumerate(value.tensordicts):
            own = i if index is None else index[i] if _lists(index, value) else index
            yield from _python_parts(row, own, path)
    elif isinstance(value, TensorDict):
        for name, child in upstream.entries(value).items():
            yield from _python_parts(child, index, (*path, name))
    else:
        part = (type(value), vars(value)) if isinstance(value, Tensor) else unwrapped(value)
        yield index[0] if isinstance(index, list) else index, path, part


def _lists(index: Any, batch: Batch) -> bool:
    return isinstance(index, list) and len(index) == len(batch.tensordicts)


ForkingPickler.register(Sample, _send)
ForkingPickler.register(Batch, _send)
torch.serialization.add_safe_globals([restore, roles.Role, *roles.Role.__subclasses__()])
