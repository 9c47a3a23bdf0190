"""The caller's side of ``Batch.map``: cuts a batch into tasks and gathers their results."""

import multiprocessing
import os
import pickle
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from multiprocessing.pool import Pool, ThreadPool
from typing import Any

import torch
from tensordict import TensorDictBase
from tqdm import tqdm

from tdaug.containers import transport, upstream, workers
from tdaug.containers.batch import Batch
from tdaug.containers.job import Chunk, Job, described, partly_none, unpacked
from tdaug.containers.joining import checked_dim, joined
from tdaug.containers.tree import is_node
from tdaug.containers.writing import Destination

_TASK = 64
"""Small chunks travel together, up to this many samples."""


@dataclass
class Processes:
    """Where a map runs."""

    num_workers: int | None
    pool: Any
    method: str | None
    threads: int
    tasks_per_worker: int | None

    def __post_init__(self) -> None:
        _check_count("num_workers", self.num_workers, 0)
        _check_count("worker_threads", self.threads, 1)
        _check_count("max_tasks_per_child", self.tasks_per_worker, 1)
        if self.pool is not None and (
            isinstance(self.pool, ThreadPool) or not isinstance(self.pool, Pool)
        ):
            raise TypeError(f"pool is a multiprocessing.Pool of processes, not {self.pool!r}.")
        self.method = (
            self.method
            or multiprocessing.get_start_method(allow_none=True)
            or multiprocessing.get_all_start_methods()[0]
        )

    @property
    def count(self) -> int:
        if self.pool is not None:
            return max(1, len(upstream.pool_processes(self.pool)))
        return _cores() if self.num_workers is None else self.num_workers

    def run(self, job: Job, tasks: Iterator[workers.Task], total: int) -> Any:
        if self.pool is not None:
            return workers.run_in(self.pool, job, tasks, self.threads)
        count = min(self.count, total)
        return workers.run(job, tasks, count, self.method, self.threads, self.tasks_per_worker)


class MapCall:
    """One call of ``map`` or ``map_iter``, with its arguments checked and its seed drawn."""

    def __init__(
        self,
        batch: Batch,
        fn: Callable[..., Any],
        dim: int,
        processes: Processes,
        chunksize: int | None,
        num_chunks: int | None,
        generator: torch.Generator | None,
        pbar: bool,
    ) -> None:
        if not callable(fn):
            raise TypeError(f"map takes a function or a transform, not {type(fn).__name__}.")
        if chunksize is not None and num_chunks is not None:
            raise ValueError("Give map either chunksize or num_chunks, not both.")
        _check_count("chunksize", chunksize, 0)
        _check_count("num_chunks", num_chunks, 1)
        dim = checked_dim(dim, batch.batch_dims)
        self.batch, self.rows = batch, batch.unbind(dim) if dim else list(batch.tensordicts)
        self.processes, self.count = processes, processes.count
        self.pbar, self.generator = pbar, generator
        if chunksize is None:
            self.size = -(-len(self.rows) // (num_chunks or self.count or 1)) or 1
        else:
            self.size = chunksize or 1
        forked = processes.pool is None and processes.method == "fork"
        self.job = Job(
            fn,
            dim,
            batch.names[dim],
            unbatched=chunksize == 0,
            seed=_seed(generator),
            exact=generator is not None,
            shares_draw=_shares_draw(fn, dim, batch.names),
            inherited=self.rows if forked else None,
        )

    def each(self, shuffle: bool) -> Iterator[Any]:
        order: Sequence[int] = range(len(self.rows))
        if shuffle:
            order = torch.randperm(len(order), generator=self.generator, device="cpu").tolist()
        return (result for _, result in self._results(order, self.size, together=1))

    def gathered(self, out: TensorDictBase | None) -> Any:
        job, total = self.job, len(self.rows)
        if out is not None and not (is_node(out) and out.batch_dims > job.dim):
            raise ValueError(f"out is a TensorDict with a batch dim {job.dim}, to be filled.")
        if not total:
            return self.batch.copy() if out is None else out
        share = min(_TASK, -(-total // (4 * self.count or 1)))
        # Our transforms take a sample at a time, so their chunks can be cut to balance the work.
        size = min(self.size, share) if job.takes_seed else self.size
        together = 1 if self.processes.tasks_per_worker else max(1, share // size)
        kept: Any = [] if out is None else Destination(out, job.dim)
        tensors, nothing, something = [], None, None
        with closing(self._results(range(total), size, together)) as results:
            for chunk, result in results:
                if result is None:
                    nothing = nothing or chunk
                elif is_node(something := result):
                    for row in _rows(result, job):
                        kept.append(row)
                elif isinstance(result, torch.Tensor) and out is None:
                    tensors.append(result)
                else:
                    raise TypeError(
                        f"The function returned {type(result).__name__} for {described(chunk)}. "
                        "Return a TensorDict, or use map_iter."
                    )
                if nothing and something is not None:
                    raise partly_none(nothing)
        if something is None:
            return out
        if out is not None:
            return kept.finish()
        if tensors and kept:
            raise TypeError(
                "The function returned tensors for some samples, TensorDicts for others."
            )
        if tensors:
            return (torch.stack if job.unbatched else torch.cat)(tensors, job.dim)
        return joined(kept, job.dim, job.name) if kept else something

    def _results(
        self, order: Sequence[int], size: int, together: int
    ) -> Generator[tuple[Chunk, Any], None, None]:
        chunks = [list(order[i : i + size]) for i in range(0, len(order), size)]
        groups = [chunks[i : i + together] for i in range(0, len(chunks), together)]
        bar = tqdm(total=len(order), unit="sample") if self.pbar else None
        try:
            with closing(self._replies(groups)) as replies:
                for results, group in zip(replies, groups, strict=True):
                    if bar is not None:
                        bar.update(sum(map(len, group)))
                    yield from zip(group, results, strict=True)
        finally:
            if bar is not None:
                bar.close()

    def _replies(self, groups: list[list[Chunk]]) -> Generator[list[Any], None, None]:
        if not self.count:
            yield from (self.job.results(group, self.rows) for group in groups)
            return
        with closing(self.processes.run(self.job, map(self._task, groups), len(groups))) as replies:
            for reply in replies:  # map() would take the function's StopIteration for the end
                yield unpacked(reply)

    def _task(self, group: list[Chunk]) -> workers.Task:
        indices = [i for chunk in group for i in chunk]
        message = [pickle.dumps(group)]
        if self.job.inherited is None:
            message += transport.dumps([self.rows[i] for i in indices], indices)
        return described(indices), message


def _rows(result: Any, job: Job) -> Sequence[Any]:
    if job.unbatched:
        return [result]
    return result.unbind(job.dim) if job.dim else result.tensordicts


def _shares_draw(fn: Any, dim: int, names: Sequence[str | None]) -> bool:
    """Whether the rows along ``dim`` are to share one draw, as the frames of a clip do."""
    spellings = {dim, dim - len(names), names[dim]}
    if "time" in spellings or spellings & set(getattr(fn, "share_dims", ())):
        return True
    steps = getattr(fn, "transforms", ()) if getattr(fn, "takes_seed", False) else ()
    if any(_shares_draw(step, dim, names) for step in steps):
        raise ValueError(
            f"A part of this pipeline shares its draw along dim {dim}, which map would cut apart. "
            "Map along another dim, or call the pipeline on the batch."
        )
    return False


def _check_count(name: str, value: Any, least: int) -> None:
    if value is not None and (not hasattr(value, "__index__") or value < least):
        raise ValueError(f"{name} is a whole number of at least {least}, not {value!r}.")


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _seed(generator: torch.Generator | None) -> int:
    seed = int(torch.randint(1 << 62, (), generator=generator, device="cpu"))
    if (
        generator is None
        and torch.distributed.is_available()
        and torch.distributed.is_initialized()
    ):
        seed += torch.distributed.get_rank() * 0x9E3779B1  # ranks are often seeded alike
    return seed
