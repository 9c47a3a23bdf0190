"""Where shards are written: in this process, in worker processes, or as Ray tasks."""

import multiprocessing
import os
import pickle
import threading
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

from tdaug.containers import workers
from tdaug.containers.job import pickled_error, unpacked
from tdaug.store.job import Job
from tdaug.store.shards import Shard

Runner = Callable[[Job, list[Shard]], list[Shard]]

_POLL_SECONDS = 0.2


def choose(engine: str, num_workers: int, length: int | None) -> Runner:
    if engine not in ("local", "ray") or num_workers < 0:
        raise ValueError(
            f"ta.save: engine is 'local' or 'ray' and num_workers is 0 or more, "
            f"not {engine!r} and {num_workers}."
        )
    if length is None and (num_workers or engine == "ray"):
        raise ValueError(
            "ta.save: workers need a source with a length and an index. "
            "Save an iterable with num_workers=0."
        )
    if engine == "local":
        return partial(_in_workers, num_workers) if num_workers else _here
    try:
        import ray
    except ImportError:
        raise ImportError("engine='ray' needs Ray: pip install 'tdaug[ray]'.") from None
    if not ray.is_initialized():
        raise RuntimeError("engine='ray' runs on the cluster that you choose: call ray.init first.")
    return partial(_on_ray, num_workers)


def with_progress(run: Runner, job: Job, shards: list[Shard], show: bool) -> list[Shard]:
    """The bar follows the files, so it needs no word from whoever writes them."""
    if not show:
        return run(job, shards)
    from tqdm.auto import tqdm

    done = threading.Event()
    resumed = sum(shard.samples for shard in shards)

    def follow() -> None:
        finished = False
        while not finished:
            finished = done.wait(_POLL_SECONDS)
            bar.update(sum(shard.progress() for shard in shards) - bar.n)

    with tqdm(total=job.length, initial=resumed, unit="sample", desc="Saving") as bar:
        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            return run(job, shards)
        finally:
            done.set()
            follower.join()


def _here(job: Job, shards: list[Shard]) -> list[Shard]:
    return [shard.finish(job) for shard in shards]


def _in_workers(count: int, job: Job, shards: list[Shard]) -> list[Shard]:
    tasks = ((f"shard {shard.number}", [pickle.dumps(shard)]) for shard in shards)
    replies = workers.run(_Writer(job), tasks, min(count, len(shards)), None, 1, None)
    with closing(replies):  # type: ignore[type-var]
        return list(map(_shard_in, replies))


def _shard_in(reply: workers.Message) -> Shard:
    if len(reply[0]):
        unpacked(reply)  # raises the worker's exception
    return pickle.loads(reply[1])


class _Writer:
    """A worker's side. Forked workers inherit the job, and the others get it by value."""

    def __init__(self, job: Job) -> None:
        self._job: Job | bytes = job
        self._watching = False

    def __getstate__(self) -> dict[str, Any]:
        import cloudpickle

        return {**vars(self), "_job": cloudpickle.dumps(self._job)}

    def __call__(self, message: workers.Message) -> workers.Message:
        if not self._watching:
            threading.Thread(target=_exit_with_parent, daemon=True).start()
            self._watching = True
        try:
            job = self._job = pickle.loads(self._job) if isinstance(self._job, bytes) else self._job
            return [b"", pickle.dumps(pickle.loads(message[0]).finish(job))]
        except Exception as error:
            return [pickled_error(error)]


def _exit_with_parent() -> None:
    """A shard can take hours, and must not go on being written beside a resumed run."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _on_ray(limit: int, job: Job, shards: list[Shard]) -> list[Shard]:
    """``limit`` is the most tasks at a time, or 0 for as many as the cluster runs."""
    import ray

    task, shared = ray.remote(_finish), ray.put(job)
    waiting = shards[::-1]
    running: list[Any] = []
    written: list[Shard] = []
    try:
        while waiting or running:
            while waiting and len(running) < (limit or len(shards)):
                running.append(task.remote(waiting.pop(), shared))
            ready, running = ray.wait(running)
            written += ray.get(ready)
    finally:
        for reference in running:
            ray.cancel(reference, force=True)
        if running:
            ray.wait(running, num_returns=len(running))
    return sorted(written, key=lambda shard: shard.number)


def _finish(shard: Shard, job: Job) -> Shard:
    return shard.finish(job)
