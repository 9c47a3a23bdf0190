"""The stack of Samples."""

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self

import torch
from tensordict import LazyStackedTensorDict, TensorDict, TensorDictBase, unravel_key

from tdaug.containers import keyed, upstream
from tdaug.containers.container import Container
from tdaug.containers.sample import Sample, copied, is_key, named
from tdaug.keys import Key, parts
from tdaug.roles import Role


class Batch(Container, LazyStackedTensorDict):
    """Samples side by side. They may differ in size and in their number of objects.

    ``batch[i]`` is a ``Sample``. ``batch[key]`` is a list for a key that has a row for each
    object, and otherwise one typed tensor, of which the samples' own leaves are views.
    Make one with ``torch.stack`` of Samples or with ``ta.collate``.
    """

    # A Batch always stacks along dim 0. Its rows are Batches, down to Samples without batch dims.

    _borrowed = False
    """The tensors came from samples that live on elsewhere, which ``batch[key]`` must not edit."""
    _owned: frozenset[tuple[str, ...]] = frozenset()
    """The keys for which that is no longer so."""
    _base: tuple[weakref.ref["Batch"], tuple[str, ...]] | None = None
    """The batch of which this one is a view, and the node of it that this one shows."""

    def __init__(self, *samples: Any, stack_dim: int = 0, **options: Any) -> None:
        from tdaug.containers.joining import stack

        if samples:
            samples, stack_dim = tuple(stack(samples, stack_dim).tensordicts), 0
        super().__init__(*samples, stack_dim=stack_dim, **options)
        self._borrowed = True

    @classmethod
    def _of(cls, rows: list[Any], name: str | None = None) -> "Batch":
        return upstream.new_stack(Batch, rows, name)

    @classmethod
    def _shaped(cls, samples: list[Any], shape: Sequence[int], names: Sequence[Any]) -> "Batch":
        if not shape[0]:
            return Batch(batch_size=shape[1:], stack_dim_name=names[0])
        if len(shape) > 1:
            n = len(samples) // shape[0]
            samples = [
                cls._shaped(samples[i * n : (i + 1) * n], shape[1:], names[1:])
                for i in range(shape[0])
            ]
        return cls._of(samples, names[0])

    def _samples(self) -> list[Sample]:
        rows: list[Any] = self.tensordicts
        return rows if self.batch_dims == 1 else [s for row in rows for s in row._samples()]

    def _with(self, samples: Iterator[Any]) -> "Batch":
        """A batch of this shape that takes its samples from ``samples``."""
        rows: list[Any] = self.tensordicts
        if not rows:
            return Batch._shaped([], self.batch_size, [upstream.stack_name(self)])
        rows = [next(samples) if self.batch_dims == 1 else row._with(samples) for row in rows]
        return Batch._of(rows, upstream.stack_name(self))

    def _shown_by(self, view: "Batch", node: tuple[str, ...] = ()) -> "Batch":
        view._base, view._borrowed = (weakref.ref(self), node), self._borrowed
        return view

    @property
    def roles(self) -> Mapping[Key, Role]:
        """The roles that the samples carry and agree on, by key. Read-only."""
        found: dict[Key, Role] = {}
        disputed = set()
        for sample in self._samples():
            for key, role in sample.roles.items():
                if found.setdefault(key, role) != role:
                    disputed.add(key)
        return MappingProxyType({key: found[key] for key in found if key not in disputed})

    def __getitem__(self, index: Any) -> Any:
        if is_key(index):
            return keyed.read(self, parts(unravel_key(index)))
        if type(index) is int:
            row = self.tensordicts[index]
            return self._shown_by(row) if isinstance(row, Batch) else row
        if type(index) is slice and (rows := self.tensordicts[index]):
            return self._shown_by(Batch._of(rows, upstream.stack_name(self)))
        return self._rearranged(lambda places: places[index])

    __getitems__ = __getitem__

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self.tensordicts)))

    def _places(self) -> TensorDict:
        """The position of each sample, in a TensorDict with this batch's dims."""
        if -1 in self.batch_size:
            raise ValueError(
                f"The rows of this batch differ in length (batch_size {tuple(self.batch_size)}). "
                "Take one row at a time: batch[i]."
            )
        order = torch.arange(self.batch_size.numel(), device="cpu").view(self.batch_size)
        return TensorDict({"at": order}, self.batch_size, names=named(self))

    def _rearranged(self, move: Callable[[TensorDict], Any]) -> Any:
        """Do to the samples what ``move`` does to their positions: a view if it makes one."""
        before = self._places()
        after = move(before)
        if isinstance(after, tuple | list):
            return tuple(self._picked(before, part) for part in after)
        return self._picked(before, after)

    def _picked(self, before: TensorDict, after: TensorDict) -> Any:
        source, order = self._samples(), after["at"].flatten().tolist()
        samples = [source[i] for i in order]
        if not after.batch_dims:
            return samples[0]
        memory = {places["at"].untyped_storage().data_ptr() for places in (before, after)}
        if len(memory) == 1 and len(set(order)) == len(order):
            return self._shown_by(Batch._shaped(samples, after.batch_size, after.names))
        batch = Batch._shaped([copied(s) for s in samples], after.batch_size, after.names)
        batch._borrowed = True
        return batch

    def __setitem__(self, index: Any, value: Any) -> None:
        if is_key(index):
            self.set(index, value)
            return
        from tdaug.containers.joining import adopted, members, stack

        if self.is_locked:
            raise RuntimeError("This batch is locked. Call unlock_() before replacing samples.")
        value = stack(value) if isinstance(value, list | tuple) else adopted(value)
        if type(index) is int and self.batch_dims == 1 and not value.batch_dims:
            self.tensordicts[index] = value
        else:
            target = self._places()[index]
            if value.batch_size != target.batch_size:
                raise ValueError(
                    f"The index selects samples of batch size {tuple(target.batch_size)}, but the "
                    f"value has {tuple(value.batch_size)}. Give one sample for each."
                )
            samples = list(self._samples())
            for at, sample in zip(target["at"].flatten().tolist(), members(value), strict=True):
                samples[at] = sample
            self.tensordicts[:] = self._with(iter(samples)).tensordicts
        self._borrowed, self._owned = True, frozenset()

    def get(self, key: Any, *default: Any, as_list: bool = False, **options: Any) -> Any:
        """As ``batch[key]``. With ``as_list=True``, the samples' own leaves in a list."""
        default = default or (options.pop("default", None),)
        if any(options.get(form) for form in ("as_padded_tensor", "as_nested_tensor")):
            with upstream.untyped():
                return super().get(key, *default, **options)
        try:
            return keyed.read(self, parts(unravel_key(key)), as_list)
        except KeyError:
            return default[0]

    def set(self, key: Any, item: Any, inplace: bool = False, **_: Any) -> Self:  # type: ignore[override]
        """Give each sample its part of ``item``: a tensor or TensorDict, a list, or a string."""
        keyed.write(self, parts(unravel_key(key)), item, inplace)
        return self

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return cls._join_or(super().__torch_function__, func, types, args, kwargs or {})

    def contiguous(self, **_: Any) -> Any:
        """One dense Sample with these batch dims. Every leaf must have one size."""
        return keyed.dense(self)


def _rearranging(name: str) -> Callable[..., Any]:
    def method(self: Batch, *args: Any, **kwargs: Any) -> Any:
        return self._rearranged(lambda places: getattr(places, name)(*args, **kwargs))

    method.__name__, method.__doc__ = name, getattr(TensorDictBase, name).__doc__
    return method


for _name in (
    *("chunk", "expand", "flatten", "gather", "masked_select", "permute", "repeat"),
    *("repeat_interleave", "reshape", "split", "squeeze", "transpose", "unbind", "unflatten"),
    *("unsqueeze", "view"),
):
    setattr(Batch, _name, _rearranging(_name))
