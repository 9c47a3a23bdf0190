"""The worker's side of a map: calls the function on chunks, seeded by their samples' indices."""

import pickle
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import torch
from torch import Tensor

from tdaug.containers import packing, seeding, transport
from tdaug.containers.batch import Batch
from tdaug.containers.joining import adopted, joined
from tdaug.containers.sample import Sample
from tdaug.containers.tree import is_node
from tdaug.containers.workers import Message

Chunk = list[int]


class WorkerTraceback(Exception):
    """Where in a worker an exception was raised."""


@dataclass
class Job:
    fn: Any
    dim: int
    name: str | None
    """Of the mapped dim."""
    unbatched: bool
    """``chunksize=0``: the function takes rows, not chunks."""
    seed: int
    exact: bool
    """The results must not depend on the chunks."""
    shares_draw: bool
    """All rows get one seed."""
    inherited: Sequence[Any] | None = None
    """All the rows, where workers have them without being sent them."""
    draws: bool = field(default=False, init=False)
    """The function has been seen to draw random numbers."""

    def __getstate__(self) -> dict[str, Any]:
        try:
            return {**vars(self), "fn": cloudpickle.dumps(self.fn), "inherited": None}
        except Exception as error:
            raise pickle.PicklingError(
                f"{self.fn!r} cannot be sent to map workers: {error}. Have it create that object "
                "itself, or pass mp_start_method='fork' and no pool."
            ) from error

    @property
    def takes_seed(self) -> bool:
        return bool(getattr(self.fn, "takes_seed", False))

    def __call__(self, message: Message) -> Message:
        """The results of a task, or an exception for ``unpacked`` to raise."""
        try:
            if isinstance(self.fn, bytes):  # here, a failure to load it reaches the caller
                self.fn = pickle.loads(self.fn)
            chunks = pickle.loads(message[0])
            order = [i for chunk in chunks for i in chunk]
            rows: Any = self.inherited or dict(
                zip(order, transport.loads(message[1:]), strict=True)
            )
            return [b"", *transport.dumps(self.results(chunks, rows), chunks)]
        except (Exception, SystemExit) as error:
            return [pickled_error(error)]

    def results(self, chunks: Sequence[Chunk], rows: Any) -> list[Any]:
        with seeding.restored():
            if self.unbatched:
                return self._singly([chunk[0] for chunk in chunks], rows)
            return [self._chunk(chunk, rows) for chunk in chunks]

    def _chunk(self, chunk: Chunk, rows: Any) -> Any:
        if not (self.takes_seed or self.draws or len(chunk) == 1):
            batch = self._stacked(packing.cloned([rows[i] for i in chunk]))
            self._seed(chunk[0])
            try:
                with seeding.watched(self.exact):
                    return self._checked(self.fn(batch))
            except seeding.Drew:
                self.draws = True
            except Exception as error:
                raise self._culprit(error, chunk, rows) from error.__cause__
        results = self._singly(chunk, rows)
        if len(chunk) == 1 or not _all_or_none(results, [[i] for i in chunk]):
            return results[0]
        if all(isinstance(result, Batch) and result.batch_dims == 1 for result in results):
            return self._stacked([row for result in results for row in result.tensordicts])
        return torch.cat(results, self.dim)

    def _singly(self, indices: Chunk, rows: Any) -> list[Any]:
        own = [rows[i] for i in indices]
        if not self.takes_seed:  # our transforms never change their input
            own = packing.cloned(own)
        results = []
        for index, row in zip(indices, own, strict=True):
            try:
                results.append(self._one(index, row))
            except Exception as error:
                raise _located(error, f"sample {index}") from error.__cause__
        return results

    def _one(self, index: int, row: Any) -> Any:
        seed = self._seed(index)
        if not self.takes_seed:
            if not self.unbatched:
                return self._checked(self.fn(self._stacked([row])))
            result = self.fn(row)
            return adopted(result) if is_node(result) or isinstance(result, dict) else result
        # A transform's draw depends on the batch dims it sees, so chunksize must not change them.
        if row.batch_dims or self.shares_draw:
            result = self._checked(self.fn(self._stacked([row]), seed=seed))
            return result.unbind(self.dim)[0] if self.unbatched else result
        result = self.fn(row, seed=seed)
        result = result if type(result) is Sample else adopted(result)
        return result if self.unbatched else self._stacked([result])

    def _seed(self, index: int) -> tuple[int, int]:
        index = 0 if self.shares_draw else index
        seeding.seed_all(self.seed + index)
        return self.seed, index

    def _stacked(self, rows: list[Any]) -> Batch:
        return joined(rows, self.dim, self.name) if rows else Batch(stack_dim_name=self.name)

    def _checked(self, result: Any) -> Any:
        if isinstance(result, dict) or (is_node(result) and result.batch_dims <= self.dim):
            raise TypeError(
                f"The function got a chunk, but its result has no batch dim {self.dim}. Return a "
                "TensorDict with a batch_size, or pass chunksize=0 to get one sample at a time."
            )
        return adopted(result) if is_node(result) and type(result) is not Batch else result

    def _culprit(self, error: Exception, chunk: Chunk, rows: Any) -> Exception:
        """The error of a chunk, naming the first of its samples that fails alike by itself."""
        for index in chunk:
            try:
                self._one(index, packing.cloned([rows[index]])[0])
            except Exception as alone:
                if type(alone) is type(error):
                    return _located(alone, f"sample {index}")
        return _located(error, described(chunk))


def described(indices: Sequence[int]) -> str:
    if len(indices) == 1:
        return f"sample {indices[0]}"
    if list(indices) == list(range(indices[0], indices[-1] + 1)):
        return f"samples {indices[0]} to {indices[-1]}"
    return f"samples {', '.join(map(str, indices[:8]))}{', ...' * (len(indices) > 8)}"


def _all_or_none(results: Sequence[Any], chunks: Sequence[Chunk]) -> bool:
    """Whether there are results. Some without others would shift the rows that follow."""
    missing = [chunk for chunk, result in zip(chunks, results, strict=True) if result is None]
    if missing and len(missing) < len(results):
        raise partly_none(missing[0])
    if not all(
        result is None or is_node(result) or isinstance(result, Tensor) for result in results
    ):
        raise TypeError("The function of a map returns a TensorDict, a tensor or None.")
    return not missing


def partly_none(chunk: Chunk) -> ValueError:
    return ValueError(
        f"The function returned None for {described(chunk)}, but not for all. To drop samples, "
        "return chunk[keep], or filter what map_iter yields."
    )


def _located(error: Exception, where: str) -> Exception:
    if len(error.args) == 1 and isinstance(error.args[0], str):
        error.args = (f"In {where}: {error.args[0]}",)
    if f"In {where}: " not in str(error):
        error.add_note(f"In {where} of the map.")
    return error


def pickled_error(error: BaseException) -> bytes:
    trace = "".join(traceback.format_exception(error))
    summary = "".join(traceback.format_exception_only(error)).strip()
    try:
        exact = pickle.dumps(error) if isinstance(error, Exception) else b""
    except Exception:
        exact = b""
    return pickle.dumps((exact, summary, trace))


def unpacked(reply: Message) -> list[Any]:
    """The results in a worker's reply. If it failed, its exception is raised here."""
    if not len(reply[0]):
        return transport.loads(reply[1:])
    exact, summary, trace = pickle.loads(reply[0])
    try:
        error = pickle.loads(exact)
    except Exception:
        error = RuntimeError(summary)
    raise error from WorkerTraceback(f"\n{trace}")
