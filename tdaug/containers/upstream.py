"""Every private name of torch, tensordict and multiprocessing that tdaug relies on.

``tests/containers/test_upstream.py`` has a test for each, which fails if upstream changes.
"""

import functools
import multiprocessing.pool
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, TypeVar

import tensordict
import torch
from tensordict import (
    LazyStackedTensorDict,
    NonTensorData,
    TensorDict,
    TensorDictBase,
    TypedTensorDict,
    is_tensorclass,
)
from tensordict.base import NO_DEFAULT as NO_DEFAULT
from torch._utils import ExceptionWrapper
from torch.utils import _pytree
from torch.utils.data._utils.collate import default_collate_fn_map
from torch.utils.data._utils.fetch import _IterableDatasetFetcher, _MapDatasetFetcher
from torch.utils.data._utils.worker import _worker_loop

NodeT = TypeVar("NodeT", bound=TensorDict)
StackT = TypeVar("StackT", bound=LazyStackedTensorDict)

untyped = torch._C.DisableTorchFunctionSubclass
"""A context in which tensor subclasses cost no more than plain tensors, and give plain results."""

LoaderError = ExceptionWrapper
"""What a DataLoader raises again in the caller when a worker sends it in place of a batch."""

PACKED: Any = getattr(tensordict, "Packed", ())
"""For ``isinstance``. The class is new in tensordict 0.17."""


def entries(node: TensorDict) -> dict[str, Any]:
    """A node's own dict. Writing to it skips validation and the lock."""
    return node._tensordict


def inner(node: Any) -> Any:
    """The TensorDict that holds the leaves of a tensorclass, a TypedTensorDict or a Packed."""
    if is_tensorclass(node):
        return inner(node._tensordict)
    if isinstance(node, TypedTensorDict):
        return inner(node._source)
    return inner(node.rows) if isinstance(node, PACKED) else node


def dim_names(node: TensorDict) -> list[str | None] | None:
    names = node._td_dim_names
    return list(names) if names and any(names) else None


def new_node(
    cls: type[NodeT],
    values: dict[str, Any],
    batch_size: torch.Size,
    names: list[str | None] | None = None,
    device: torch.device | None = None,
) -> NodeT:
    """A node that takes over ``values`` unchecked."""
    node = object.__new__(cls)
    node.__dict__ = {
        "_tensordict": values,
        "_batch_size": batch_size,
        "_td_dim_names": names,
        "_device": device,
    }
    return node


_BLANK = vars(NonTensorData(""))


def new_non_tensor(data: Any, batch_size: torch.Size, device: torch.device | None) -> Any:
    """``NonTensorData(data)``, at a tenth of its constructor's cost."""
    leaf = object.__new__(NonTensorData)
    leaf.__dict__.update(
        _BLANK,
        _tensordict=new_node(TensorDict, {}, batch_size, None, device),
        _non_tensordict={**_BLANK["_non_tensordict"], "data": data},
    )
    return leaf


def non_tensor_data(leaf: Any) -> Any:
    """``leaf.data``, which is slow but alone can read what ``share_memory_`` has wrapped."""
    return leaf.data if leaf._tensordict._is_shared else leaf._non_tensordict["data"]


def mark_shared(node: TensorDict) -> None:
    """What ``share_memory_`` records. That method would also make strings unpicklable."""
    node._is_shared = True
    for value in node._tensordict.values():
        if isinstance(value, TensorDict):
            mark_shared(value)


def new_stack(cls: type[StackT], rows: list[Any], name: str | None) -> StackT:
    """A lazy stack along dim 0 of at least one row, unchecked."""
    stack: Any = cls._new_lazy_unsafe(*rows, stack_dim_name=name)
    return stack


def stack_name(stack: LazyStackedTensorDict) -> str | None:
    return stack._td_dim_name


def view_base(tensor: torch.Tensor) -> torch.Tensor | None:
    return tensor._base


DERIVING = ("_clone", "_select", "_exclude", "_index_tensordict", "_unbind", "_apply_nest")
"""Through these a TensorDict makes others from itself, also when a parent asks it to."""

MEMMAP = "_memmap_"
"""Every way of writing a memory map ends in this method, also when a parent starts it."""


class HookedNode(TensorDict):
    """A TensorDict that sees every leaf that is about to be written, by whichever method."""

    def _admit(self, name: str, value: Any, inplace: bool) -> Any:
        return value

    def _admit_at(self, name: str, value: Any, index: Any) -> None:
        pass

    def _set_at_str(self, key: Any, value: Any, idx: Any, **options: Any) -> Any:
        self._admit_at(key, value, idx)
        return super()._set_at_str(key, value, idx, **options)

    def _set_str(self, key: Any, value: Any, *, inplace: Any, **options: Any) -> Any:  # type: ignore[override]
        copies = inplace is not False and key in self._tensordict
        if copies or options.get("ignore_lock") or not self._is_locked:
            value = self._admit(key, value, copies)
        return super()._set_str(key, value, inplace=inplace, **options)


def after(cls: type, names: tuple[str, ...], finish: Callable[[Any, Any], Any]) -> None:
    """Make the inherited methods ``names`` of our ``cls`` return ``finish(self, result)``."""

    def finished(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def call(self: Any, *args: Any, **kwargs: Any) -> Any:
            return finish(self, method(self, *args, **kwargs))

        return call

    for name in names:
        setattr(cls, name, finished(getattr(cls, name)))


def register_pytree(cls: type, flatten: Callable[..., Any], unflatten: Callable[..., Any]) -> None:
    """Show the leaves of ``cls`` to torchvision, which silently skips what it cannot open.

    ``flatten`` returns a dict of children and a context; ``unflatten`` gets them back.
    """

    def with_keys(node: Any) -> tuple[list[tuple[Any, Any]], Any]:
        children, context = flatten(node)
        keyed: Any = [(_pytree.MappingKey(key), child) for key, child in children.items()]
        return keyed, (list(children), context)

    def without_keys(node: Any) -> tuple[list[Any], Any]:
        children, context = flatten(node)
        return list(children.values()), (list(children), context)

    def rebuild(children: Any, context: Any) -> Any:
        return unflatten(dict(zip(context[0], children, strict=True)), context[1])

    _pytree.register_pytree_node(cls, without_keys, rebuild, flatten_with_keys_fn=with_keys)


def register_collate(cls: type, collate: Callable[[list[Any]], Any]) -> None:
    """Have a DataLoader without ``collate_fn`` use ``collate`` for items of exactly ``cls``."""
    default_collate_fn_map[cls] = lambda items, collate_fn_map=None: collate(items)


_FETCHES = (_MapDatasetFetcher.fetch.__code__, _IterableDatasetFetcher.fetch.__code__)


def collate_fn_given(items: object) -> Any:
    """The ``collate_fn`` that got this very object, if a loader's worker sends its result as is."""
    for frame in _frames(sys._getframe(1)):
        caller = frame.f_back and frame.f_back.f_code
        if caller is _worker_loop.__code__ and frame.f_code in _FETCHES:
            call = frame.f_locals
            return call["self"].collate_fn if call.get("data") is items else None
    return None


def seeding_marks() -> tuple[object, ...]:
    """Objects that each ``torch.manual_seed`` replaces, even with the same seed as before.

    Each stays as it is once this process or its parent has touched that kind of device.
    """
    return tuple(kind._lazy_seed_tracker.manual_seed_all_cb for kind in (torch.cuda, torch.xpu))


def default_map_seed() -> int:
    """Before tensordict 0.17, worker 0's seed in every ``td.map`` without ``generator``."""
    return int(torch.empty((), dtype=torch.int64).random_(generator=torch.Generator()))


def pool_processes(pool: Any) -> list[Any]:
    return list(pool._pool)


def pool_retires_workers(pool: Any) -> bool:
    return pool._maxtasksperchild is not None


# td.map(chunksize=0) stacks its results without asking __torch_function__, and strips their types
# if the shapes agree. It defers only to classes that tensordict takes for non-tensor data, whose
# leaves it hides. So a result has such a class just from its arrival until that stack.


def _frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def is_pool_result(value: object) -> bool:
    """Whether this process is a pool worker that is sending ``value`` as a task's whole result."""
    for frame in _frames(sys._getframe()):
        if frame.f_code is multiprocessing.pool.worker.__code__:  # type: ignore[attr-defined]
            return frame.f_locals.get("result", (None, None))[1] is value
    return False


def map_will_stack() -> bool:
    """Whether this thread receives the results of a ``td.map(chunksize=0)`` that stacks them."""
    for top in sys._current_frames().values():
        for frame in _frames(top):
            if frame.f_code is TensorDictBase._map.__code__:
                call = frame.f_locals
                if getattr(call["pool"], "_result_handler", None) is threading.current_thread():
                    return call["chunksize"] == 0 and call["out"] is None and not call["iterable"]
    return False


@functools.cache
def self_stacking(cls: type) -> type:
    """A subclass whose instances tensordict stacks by making them ``cls`` and calling torch."""

    def stack(_: type, items: list[Any], dim: int = 0, **__: Any) -> Any:
        for item in items:
            item.__class__ = type(item).__base__
        return torch.stack(items, dim)

    hooks = {"_pass_through": True, "_stack_non_tensor": classmethod(stack)}
    return type(cls.__name__, (cls,), hooks)
