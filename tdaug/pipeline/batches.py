"""Runs a pipeline on every element of a batch, lazy or dense."""

import threading
from collections.abc import Sequence
from itertools import product
from typing import Any

import torch
from tensordict import LazyStackedTensorDict, TensorDict, TensorDictBase
from torch import Tensor

from tdaug.containers import assemble, columns, flatten, members, restack, retype, untyped
from tdaug.keys import Key
from tdaug.pipeline import lockstep, threads
from tdaug.pipeline.dense import run_dense
from tdaug.pipeline.job import Job
from tdaug.pipeline.layout import Content, layout_of
from tdaug.pipeline.mixing.partners import meet
from tdaug.pipeline.options import DEFAULT
from tdaug.pipeline.pixels import Allocate, allocate_alone
from tdaug.pipeline.rounds import element
from tdaug.pipeline.routine import alone
from tdaug.pipeline.script import Dice


class Shelf:
    """One buffer a key for the whole batch, so that stacking the results copies nothing."""

    def __init__(self, count: int) -> None:
        self._count, self._lock = count, threading.Lock()
        self._slots: dict[Key, Sequence[Tensor]] = {}

    def slot(self, i: int) -> Allocate:
        def allocate(key: Key, like: Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
            with self._lock:
                if key not in self._slots:
                    whole = allocate_alone(key, like, (self._count, *shape), dtype)
                    self._slots[key] = [whole[row] for row in range(self._count)]
            slot = self._slots[key][i]
            fits = slot.size() == shape and slot.dtype == dtype
            return slot if fits else allocate_alone(key, like, shape, dtype)

        return allocate


def content_of(sample: Any) -> Content:
    roles = {} if type(sample) is TensorDict else getattr(sample, "roles", {})
    return tuple.__new__(Content, (*flatten(sample), roles))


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
    is_lazy = isinstance(td, LazyStackedTensorDict)
    if not (is_lazy or transform.apart) and 0 not in td.batch_size:
        whole = run_dense(transform, td, key)
        if whole is not None:
            return whole
    jobs = jobs_of(transform, td, key)
    if not jobs:
        return restack([], td) if is_lazy else _empty(transform, td)
    if transform.needs_batch:
        meet(jobs, run_jobs)
    results = run_jobs(jobs)
    if transform.recorder:
        results = list(map(transform.recorder, jobs, results))
    if not is_lazy:
        with untyped():
            if (dense := _dense(td, jobs, results)) is not None:
                return dense
    return restack([assemble(*result, device=td.device) for result in results], td)


def run_jobs(jobs: list[Job]) -> list[Content]:
    """The result of each job. Those of one key lie in one buffer, if they have one shape."""
    if lockstep.suits(jobs):
        return lockstep.run(jobs)
    shelf = Shelf(len(jobs))

    def work(i: int) -> Content:
        with element(i):
            return jobs[i].run(shelf.slot(i))

    with untyped():
        leaves = jobs[0].content.leaves.values()
        values = sum(leaf.numel() for leaf in leaves if isinstance(leaf, Tensor) and leaf.is_cpu)
    calls_out = any(job.calls_out for job in jobs)
    return threads.each(work, len(jobs), 1 if calls_out else threads.worth(values))


def _empty(transform: Any, td: TensorDictBase) -> Any:
    """A dense batch of no elements. Its images take the form that a blank element's get."""
    (leaves, nodes, roles), batch = content_of(td), td.batch_size
    with untyped():
        blanks = {
            key: retype(leaf.new_zeros(leaf.size()[len(batch) :]), leaf)
            for key, leaf in leaves.items()
            if isinstance(leaf, Tensor)
        }
    if blanks and not transform.needs_batch:
        inner = {key: size[len(batch) :] for key, size in nodes.items()}
        made, inner, roles = alone(transform, Content(blanks, inner, roles), (0,))
        nodes = {key: torch.Size((*batch, *size)) for key, size in inner.items()}
        leaves = {key: leaf for key, leaf in leaves.items() if key not in blanks}
        with untyped():
            for key, leaf in made.items():
                if isinstance(leaf, Tensor):
                    leaves[key] = retype(leaf.new_empty((*batch, *leaf.size())), leaf)
    return assemble(leaves, nodes, roles, batch, td.names, td.device)


def _dense(td: TensorDictBase, jobs: list[Job], results: list[Content]) -> Any:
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
            whole = columns.view_of(column, batch)
            leaves[key] = retype(columns.stacked(column, batch) if whole is None else whole, like)
        else:
            return None
    nodes = {key: torch.Size((*batch, *size)) for key, size in first.nodes.items()}
    return assemble(leaves, nodes, first.roles, batch, td.names, td.device)


def _folded(values: list[Any], shape: torch.Size) -> list[Any]:
    for length in reversed(shape[1:]):
        values = [values[i : i + length] for i in range(0, len(values), length)]
    return values
