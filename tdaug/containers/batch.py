"""The stack of Samples."""

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import MappingProxyType
from typing import Any

import torch
from tensordict import LazyStackedTensorDict, TensorDict, TensorDictBase, unravel_key

from tdaug.containers import keyed, upstream
from tdaug.containers.by_key import ByKey
from tdaug.containers.sample import Sample, copied, is_key
from tdaug.containers.views import Views
from tdaug.keys import Key, parts
from tdaug.roles import Role

Place = tuple[int, ...]


class Batch(ByKey, LazyStackedTensorDict):  # type: ignore[misc]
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
    _asked: frozenset[tuple[str, ...]] = frozenset()
    """The keys that a view has had this batch stack. Once is enough, and keeps slicing linear."""
    _bases: tuple[tuple[weakref.ref["Batch"], tuple[str, ...]], ...] = ()
    """The batches of which this one is a view, nearest first, and which node of each it shows."""
    _seen: Mapping[int, Place] = MappingProxyType({})
    """Where samples last were, by id. It keeps a loop of assignments through a view linear."""
    _views: Views | None = None
    """One for a batch and all its views."""

    def __init__(self, *samples: Any, stack_dim: int = 0, **options: Any) -> None:
        from tdaug.containers.joining import adopted, joined

        if samples:
            made = joined([*map(adopted, samples)], stack_dim, options.get("stack_dim_name"))
            samples, stack_dim = tuple(made.tensordicts), 0
            options["stack_dim_name"] = upstream.stack_name(made)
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

    @property
    def names(self) -> Any:
        """The names of the batch dims, found without a visit to each row."""
        if self.tensordicts and self.batch_dims > 1:
            return [upstream.stack_name(self), *self.tensordicts[0].names]
        return [upstream.stack_name(self), *[None] * (self.batch_dims - 1)]

    @names.setter
    def names(self, names: Any) -> None:
        LazyStackedTensorDict.names.fset(self, names)  # type: ignore[attr-defined]

    def _with(self, samples: Iterator[Any]) -> "Batch":
        """A batch of this shape that takes its samples from ``samples``."""
        rows: list[Any] = self.tensordicts
        if not rows:
            return Batch._shaped([], self.batch_size, [upstream.stack_name(self)])
        rows = [next(samples) if self.batch_dims == 1 else row._with(samples) for row in rows]
        return Batch._of(rows, upstream.stack_name(self))

    def _shown_by(self, view: "Batch", node: tuple[str, ...] = ()) -> "Batch":
        further = [(base, above + node) for base, above in self._bases if base() is not None]
        view._bases, view._borrowed = ((weakref.ref(self), node), *further), self._borrowed
        if self._views is None:
            self._views = Views()
        if view._views is not self._views:
            view._views = self._views
            self._views.add(view)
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
        names = self.names
        order = torch.arange(self.batch_size.numel(), device="cpu").view(self.batch_size)
        return TensorDict({"at": order}, self.batch_size, names=names if any(names) else None)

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
        from tdaug.containers.joining import adopted, borrowing, members

        bases = [(base, node) for ref, node in self._bases if (base := ref()) is not None]
        if self.is_locked or any(base.is_locked for base, _ in bases):
            raise RuntimeError("This batch is locked. Call unlock_() before replacing samples.")
        value = borrowing(value) if isinstance(value, list | tuple) else adopted(value)
        if type(index) is int and self.batch_dims == 1 and not value.batch_dims:
            places: list[Place] = [(index,)]
            samples = [value]
        else:
            target = self._places()[index]
            if value.batch_size != target.batch_size:
                raise ValueError(
                    f"The index selects samples of batch size {tuple(target.batch_size)}, but the "
                    f"value has {tuple(value.batch_size)}. Give one sample for each."
                )
            at = torch.unravel_index(target["at"].flatten(), self.batch_size)
            places, samples = [*zip(*(dim.tolist() for dim in at), strict=True)], members(value)
        for place, new in zip(places, samples, strict=True):
            old = self._at(place)
            found = [(base, base._find(old, node), node) for base, node in bases]
            if self._views is not None:
                self._views.replace(old, new)
            for batch, where, node in (*found, (self, place, ())):
                if where is not None:
                    batch._put(where, node, new)

    def _at(self, place: Place, node: tuple[str, ...] = ()) -> Any:
        sample: Any = self
        for i in place:
            sample = sample.tensordicts[i]
        return sample.get(node, None) if node else sample

    def _put(self, place: Place, node: tuple[str, ...], new: Sample) -> None:
        self._borrow()
        rows: list[Any] = self.tensordicts
        if len(place) > 1:
            rows[place[0]]._put(place[1:], node, new)
        elif node:
            keyed.holders([rows[place[0]]], node)[0][node[-1]] = new
        else:
            rows[place[0]] = new

    def _find(self, wanted: Sample, node: tuple[str, ...]) -> Place | None:
        """The place of the sample whose ``node`` a view shows as ``wanted``, if it is here."""
        with suppress(KeyError, IndexError):
            if self._at(place := self._seen[id(wanted)], node) is wanted:
                return place
        self._seen = {id(self._at(place, node)): place for place in self._all_places()}
        return self._seen.get(id(wanted))

    def _all_places(self) -> list[Place]:
        rows: list[Any] = self.tensordicts
        if self.batch_dims == 1:
            return [(i,) for i in range(len(rows))]
        return [(i, *rest) for i, row in enumerate(rows) for rest in row._all_places()]

    def _borrow(self) -> None:
        self._borrowed, self._owned, self._asked = True, frozenset(), frozenset()

    def insert(self, index: int, tensordict: Any) -> None:
        from tdaug.containers.joining import adopted

        super().insert(index, adopted(tensordict))
        self._borrow()
        if self._views is not None:
            self._views.add(self)

    def extend(self, tensordict: Any) -> None:
        for row in list(tensordict):
            self.append(row)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.gather:  # the one such function that does not call the method
            return args[0].gather(*args[1:], **kwargs or {})
        return super().__torch_function__(func, types, args, kwargs)

    def map(  # type: ignore[override]
        self,
        fn: Callable[..., Any],
        dim: int = 0,
        num_workers: int | None = None,
        *,
        out: TensorDictBase | None = None,
        chunksize: int | None = None,
        num_chunks: int | None = None,
        pool: Any = None,
        generator: torch.Generator | None = None,
        max_tasks_per_child: int | None = None,
        worker_threads: int = 1,
        index_with_generator: bool = False,
        pbar: bool = False,
        mp_start_method: str | None = None,
    ) -> Any:
        """Apply ``fn`` to chunks of this batch in worker processes, as ``td.map`` does.

        With ``generator``, the result is the same for any ``num_workers`` and ``chunksize``: a
        function that draws random numbers then gets chunks of one sample, each with its own seed.
        ``num_workers=0`` runs in this process. Chunks are always cut on demand, whatever
        ``index_with_generator`` says.
        """
        from tdaug.containers.mapping import MapCall, Processes

        processes = Processes(
            num_workers, pool, mp_start_method, worker_threads, max_tasks_per_child
        )
        return MapCall(self, fn, dim, processes, chunksize, num_chunks, generator, pbar).gathered(
            out
        )

    def map_iter(  # type: ignore[override]
        self,
        fn: Callable[..., Any],
        dim: int = 0,
        num_workers: int | None = None,
        *,
        shuffle: bool = False,
        chunksize: int | None = None,
        num_chunks: int | None = None,
        pool: Any = None,
        generator: torch.Generator | None = None,
        max_tasks_per_child: int | None = None,
        worker_threads: int = 1,
        index_with_generator: bool = True,
        pbar: bool = False,
        mp_start_method: str | None = None,
    ) -> Iterator[Any]:
        """As ``map``, but yields the result of each chunk. Workers stay a few chunks ahead."""
        from tdaug.containers.mapping import MapCall, Processes

        processes = Processes(
            num_workers, pool, mp_start_method, worker_threads, max_tasks_per_child
        )
        return MapCall(self, fn, dim, processes, chunksize, num_chunks, generator, pbar).each(
            shuffle
        )


def _rearranging(name: str) -> Callable[..., Any]:
    def method(self: Batch, *args: Any, **kwargs: Any) -> Any:
        return self._rearranged(lambda places: getattr(places, name)(*args, **kwargs))

    method.__name__, method.__doc__ = name, getattr(TensorDictBase, name).__doc__
    return method


for _name in (
    *("chunk", "expand", "flatten", "flip", "gather", "masked_select", "moveaxis", "movedim"),
    *("narrow", "permute", "repeat", "repeat_interleave", "reshape", "roll", "split", "squeeze"),
    *("tile", "transpose", "unbind", "unflatten", "unsqueeze", "view"),
):
    setattr(Batch, _name, _rearranging(_name))
