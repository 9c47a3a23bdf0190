"""Collects the pixel work of many samples, to give it to the torch engine all at once."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from tdaug.containers import columns
from tdaug.engines.torch.schedule import Stack, Work
from tdaug.engines.torch.transfer import Parcel
from tdaug.geometry import Size

Engine = Callable[[Parcel, Sequence[Stack], Sequence[Any]], Work]
"""Plans the work on some stacks, given a plan for each of their members."""


class Errands:
    """Work that has been planned. ``run`` sends the numbers for all of it in one transfer."""

    def __init__(self) -> None:
        self._parcels: dict[torch.device, Parcel] = {}
        self._waiting: list[Callable[[], None]] = []

    def parcel(self, device: torch.device) -> Parcel:
        return self._parcels.setdefault(device, Parcel(device))

    def add(
        self, engine: Engine, sources: Sequence[Stack], plans: Sequence[Any],
        receive: Callable[[Stack], None],
    ) -> None:  # fmt: skip
        """``receive`` will get a stack for each shape of result."""
        work = engine(self.parcel(sources[0].tensor.device), sources, plans)
        self._waiting.append(partial(_deliver, work, receive))

    def run(self) -> None:
        for parcel in self._parcels.values():
            parcel.send()
        while self._waiting:
            self._waiting.pop()()


def _deliver(work: Work, receive: Callable[[Stack], None]) -> None:
    for stack in work():
        receive(stack)


def grouped(keys: Sequence[Hashable]) -> list[list[int]]:
    """The places of equal keys."""
    places: dict[Hashable, list[int]] = {}
    for i, key in enumerate(keys):
        places.setdefault(key, []).append(i)
    return list(places.values())


def form_of(leaf: Tensor) -> Hashable:
    """What the leaves of one errand agree on."""
    return leaf.size()[:-2], leaf.dtype, leaf.device


def size_of(leaf: Tensor) -> Size:
    return leaf.size(-2), leaf.size(-1)


def as_buffer(whole: Tensor, count: int, dims: int) -> Tensor:
    """``count`` leaves as ``[N, frames, C, H, W]``. Images have 3 ``dims``, and planes have 2."""
    return whole.reshape(count, -1, whole.size(-3) if dims == 3 else 1, *size_of(whole))


def as_leaves(buffer: Tensor, like: Sequence[int], dims: int) -> Tensor:
    """The inverse of ``as_buffer``, with the leading dims of this shape."""
    return buffer.view(*like[:-dims], *buffer.size()[-dims:])


def alone(engine: Engine, leaf: Tensor, dims: int, plan: Any) -> Tensor:
    """One leaf, as a batch of one."""
    parcel = Parcel(leaf.device)
    work = engine(parcel, [Stack([0], as_buffer(leaf, 1, dims))], [plan])
    parcel.send()
    return as_leaves(work()[0].tensor, leaf.size(), dims)


def stacks_of(leaves: Sequence[Tensor], dims: int) -> list[Stack]:
    """A stack for each height and width. Leaves that lie side by side already are not copied."""
    stacks = []
    for members in grouped([size_of(leaf) for leaf in leaves]):
        column = [leaves[i] for i in members]
        whole = column[0][None] if len(column) == 1 else columns.view_of(column, [len(column)])
        whole = torch.stack(column) if whole is None else whole
        stacks.append(Stack(members, as_buffer(whole, len(column), dims)))
    return stacks
