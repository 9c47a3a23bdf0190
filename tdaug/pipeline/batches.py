"""Runs a pipeline on every element of a batch, lazy or dense."""

import threading
from itertools import product
from typing import Any

import torch
from tensordict import LazyStackedTensorDict, TensorDictBase
from torch import Tensor

from tdaug.containers import assemble, flatten, members, restack, retype, untyped
from tdaug.keys import Key
from tdaug.pipeline import threads
from tdaug.pipeline.job import Job
from tdaug.pipeline.layout import Content, layout_of
from tdaug.pipeline.options import DEFAULT
from tdaug.pipeline.pixels import Allocate, allocate_alone
from tdaug.pipeline.script import Dice

_WORTH_A_THREAD = 100_000
"""The fewest values in a sample for which threads gain more than they lose on the GIL."""


class Shelf:
    """One buffer a key for the whole batch, so that stacking the results copies nothing."""

    def __init__(self, count: int) -> None:
        self._count, self._lock = count, threading.Lock()
        self._buffers: dict[Key, Tensor] = {}

    def slot(self, i: int) -> Allocate:
        def allocate(key: Key, like: Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
            with self._lock:
                if key not in self._buffers:
                    self._buffers[key] = allocate_alone(key, like, (self._count, *shape), dtype)
            slot = self._buffers[key][i]
            fits = slot.size() == shape and slot.dtype == dtype
            return slot if fits else allocate_alone(key, like, shape, dtype)

        return allocate

    def stacked(self, key: Key, leaves: list[Tensor]) -> Tensor:
        buffer = self._buffers.get(key)
        if buffer is not None and buffer.size()[1:] == leaves[0].size():
            step, start = buffer.stride(0) * buffer.element_size(), buffer.data_ptr()
            if all(leaf.data_ptr() == start + i * step for i, leaf in enumerate(leaves)):
                return buffer
        return torch.stack(leaves)


def content_of(sample: Any) -> Content:
    return Content(*flatten(sample), getattr(sample, "roles", {}))


def jobs_of(transform: Any, td: TensorDictBase, key: tuple[int | str, ...]) -> list[Job]:
    """A job for each element, in row-major order."""
    names = td.names
    return [
        Job(transform, content_of(member), Dice(key, index, names))
        for member, index in zip(members(td), _indices(td), strict=True)
    ]


def _indices(td: TensorDictBase) -> Any:
    if -1 not in td.batch_size:
        return product(*map(range, td.batch_size))
    return [(i, *index) for i, row in enumerate(td.unbind(0)) for index in _indices(row)]


def run_batch(transform: Any, td: TensorDictBase, key: tuple[int | str, ...]) -> Any:
    jobs = jobs_of(transform, td, key)
    if not jobs:
        return restack([], td) if isinstance(td, LazyStackedTensorDict) else _empty(td)
    shelf = Shelf(len(jobs))

    def work(i: int) -> Content:
        try:
            return jobs[i].run(shelf.slot(i))
        except Exception as error:
            error.add_note(f"In element {i} of the batch.")
            raise

    with untyped():
        leaves = jobs[0].content.leaves.values()
        values = sum(leaf.numel() for leaf in leaves if isinstance(leaf, Tensor) and leaf.is_cpu)
    spread = values >= _WORTH_A_THREAD and not any(job.calls_out for job in jobs)
    results = threads.each(work, len(jobs), torch.get_num_threads() if spread else 1)
    if not isinstance(td, LazyStackedTensorDict):
        with untyped():
            if (dense := _dense(td, jobs, results, shelf)) is not None:
                return dense
    return restack([assemble(*result, device=td.device) for result in results], td)


def _empty(td: TensorDictBase) -> Any:
    return assemble(*content_of(td), td.batch_size, td.names, td.device)


def _dense(td: TensorDictBase, jobs: list[Job], results: list[Content], shelf: Shelf) -> Any:
    """The results as one dense Sample, or None if they hold objects or differ in form."""
    first, batch = results[0], td.batch_size
    if layout_of(first, DEFAULT).groups:
        return None
    if any(r.leaves.keys() != first.leaves.keys() or r.nodes != first.nodes for r in results):
        return None
    given, leaves = flatten(td)[0], {}
    for key, like in first.leaves.items():
        column = [result.leaves[key] for result in results]
        if all(
            leaf is job.content.leaves.get(key, job) for leaf, job in zip(column, jobs, strict=True)
        ):
            leaves[key] = given[key]
        elif not isinstance(like, Tensor):
            leaves[key] = _folded(column, batch)
        elif len({(leaf.size(), leaf.element_size()) for leaf in column}) == 1:
            leaves[key] = retype(shelf.stacked(key, column).view((*batch, *like.size())), like)
        else:
            return None
    nodes = {key: torch.Size((*batch, *size)) for key, size in first.nodes.items()}
    return assemble(leaves, nodes, first.roles, batch, td.names, td.device)


def _folded(values: list[Any], shape: torch.Size) -> list[Any]:
    for length in reversed(shape[1:]):
        values = [values[i : i + length] for i in range(0, len(values), length)]
    return values
