"""Writing a store: claiming the folder, resuming, and making the result visible."""

import itertools
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from tdaug.datasets.seeding import Transform
from tdaug.datasets.visits import counted_apart
from tdaug.datasets.wrapping import classes_of
from tdaug.errors import DataError
from tdaug.rng import Seed, fresh_key, key_of
from tdaug.store import layout, running
from tdaug.store.fingerprints import fingerprint
from tdaug.store.job import Job, length_of
from tdaug.store.loading import Store
from tdaug.store.shards import Shard

_MOST_SHARDS = 4096
_MOST_PROBES = 32


def save(
    source: Any,
    path: str | os.PathLike[str],
    transform: Transform | None = None,
    num_workers: int = 0,
    *,
    seed: Seed | None = None,
    shards: int | None = None,
    engine: Literal["local", "ray"] = "local",
    overwrite: bool = False,
    resume: bool | None = None,
    progress: bool = True,
) -> Store:
    """Stream a Batch, a dataset or an iterable through ``transform`` into the folder ``path``.

    The files depend only on the source, the transform, ``seed`` and ``shards``. Without ``seed``,
    one is drawn from torch's global generator. A shard is one task for a worker process, or for
    Ray with ``engine="ray"``.

    Repeat an interrupted call to resume it. Finished samples are kept if the source and the
    transform are tdaug's own and unchanged, and are otherwise made again. ``resume=True`` says
    that nothing has changed, and keeps them; ``resume=False`` starts afresh.

    A finished store is replaced only with ``overwrite=True``, once the new one is complete. That
    starts afresh too, unless ``resume=True``. Returns the store, as ``load`` would.
    """
    folder, length = Path(os.path.abspath(path)), length_of(source)
    run = running.choose(engine, num_workers, length)
    count = _shard_count(length, shards)
    job = Job(source, length, transform, fresh_key()[:1] if seed is None else key_of(seed))
    _check_folder(folder, overwrite)
    work = folder / layout.UNFINISHED
    work.mkdir(parents=True, exist_ok=True)
    with _locked(work):
        _check_folder(folder, overwrite)  # another writer may just have finished
        if layout.is_being_replaced(folder):
            _move_in(folder)
        mark, parts = fingerprint(source, transform), None
        if (not overwrite if resume is None else resume) and (work / layout.JOB).exists():
            begun = layout.read_description(work / layout.JOB)
            if seed is None:
                job = replace(job, seed=tuple(begun["seed"]))
            if parts := _recovered(work, begun, job, count if shards else None):
                count = len(parts)
            # A few samples that come out alike do not show that the others would.
            if not (resume or (mark and mark == begun.get("fingerprint"))):
                parts = None
        parts = parts or _begin(work, job, count, mark)
        try:
            with counted_apart():
                written = running.with_progress(run, job, parts, progress)
        except OSError as error:
            error.add_note(f"{folder} is incomplete. Repeat the ta.save call to resume it.")
            raise
        _publish(folder, [shard for shard in written if shard.samples], classes_of(source))
    (work / layout.LOCK).unlink()
    with suppress(OSError):  # someone else's file is in it
        work.rmdir()
    return Store(folder)


def _shard_count(length: int | None, asked: int | None) -> int:
    if asked is not None and not 1 <= asked <= _MOST_SHARDS:
        raise ValueError(f"ta.save: shards is from 1 to {_MOST_SHARDS}, not {asked}.")
    if length is None:
        return 1
    usual = max(min(math.ceil(math.sqrt(length) / 2), 16), min(length // 2**15, 256))
    return min(asked or usual, length)


def _split(work: Path, length: int | None, count: int) -> list[Shard]:
    if length is None:
        return [Shard(work, 0, range(sys.maxsize))]
    edges = [length * number // max(count, 1) for number in range(count + 1)]
    spans = itertools.pairwise(edges)
    return [Shard(work, number, range(*span)) for number, span in enumerate(spans)]


def _check_folder(folder: Path, overwrite: bool) -> None:
    if not folder.exists():
        return
    if not folder.is_dir():
        raise FileExistsError(f"{folder} is a file. A store needs a folder of its own.")
    work, own = folder / layout.UNFINISHED, layout.own_files(folder)
    # File browsers leave hidden files about.
    others = [p for p in folder.iterdir() if p not in (*own, work) and not p.name.startswith(".")]
    if work.is_dir():
        others += set(work.iterdir()) - {*layout.own_files(work), work / layout.LOCK}
    if layout.describes_a_store(folder / layout.DESCRIPTION):
        if not overwrite:
            raise FileExistsError(f"{folder} holds a store. Pass overwrite=True to replace it.")
    elif not (work / layout.JOB).exists():
        # A store whose description is lost or damaged is still known by its shards.
        others += [] if overwrite and layout.values_file(folder, 0) in own else own
        if others:
            raise FileExistsError(
                f"{folder} is not a store, and holds {others[0].name}. Choose an empty folder."
            )


@contextmanager
def _locked(work: Path) -> Iterator[None]:
    """Keep out other writers. Workers do not inherit this lock, so it ends with the process."""
    with (work / layout.LOCK).open("wb") as file:
        try:
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise FileExistsError(
                f"Another process is writing {work.parent}. Call ta.save from one process only."
            ) from None
        yield


def _begin(work: Path, job: Job, count: int, mark: str | None) -> list[Shard]:
    for path in layout.own_files(work):
        if path.name != layout.JOB:  # it marks the folder as ours, and has the seed
            path.unlink()
    fields = {"samples": job.length, "shards": count, "seed": job.seed, "fingerprint": mark}
    layout.write_description(work / layout.JOB, fields)
    return _split(work, job.length, count)


def _recovered(
    work: Path, begun: dict[str, Any], job: Job, count: int | None
) -> list[Shard] | None:
    """The earlier run's shards, or None if it left nothing worth keeping."""
    if begun["samples"] is None:  # a stream can only be read from its start
        return None
    shards = _split(work, begun["samples"], begun["shards"])
    for shard in shards:
        shard.recover()
    if not any(shard.samples for shard in shards):
        return None
    asked = (job.length, count or begun["shards"], list(job.seed))
    if asked != (begun["samples"], begun["shards"], begun["seed"]) or _differs(job, shards):
        raise DataError(
            f"{work.parent} was begun with another source, transform, seed or number of shards. "
            "Repeat the original call to resume it, or pass resume=False to start afresh."
        )
    return shards


@counted_apart()
def _differs(job: Job, shards: list[Shard]) -> bool:
    """Make some of the finished records again. Code cannot be compared, but its results can."""
    ends = np.cumsum([shard.samples for shard in shards])
    probes = min(max(ends[-1] // 3, 2), _MOST_PROBES)
    for position in np.unique(np.linspace(0, ends[-1] - 1, probes, dtype=int)):
        shard = shards[number := int(np.searchsorted(ends, position, side="right"))]
        row = int(position - ends[number]) + shard.samples
        [(record, _)] = job.records(shard.indices[row : row + 1])
        if record != shard.stored(row):
            return True
    return False


def _publish(folder: Path, shards: list[Shard], classes: dict[int, str]) -> None:
    fields = {
        "shards": [shard.summary() for shard in shards],
        "types": sorted({name for shard in shards for name in shard.types}),
        "classes": list(classes.items()),
    }
    layout.write_description(folder / layout.UNFINISHED / layout.DESCRIPTION, fields)
    _move_in(folder)


def _move_in(folder: Path) -> None:
    """Put a described store in its place. It can be begun again after any step."""
    work = folder / layout.UNFINISHED
    shards = layout.read_description(work / layout.DESCRIPTION)["shards"]
    kinds = layout.values_file, layout.offsets_file
    files = [kind(folder, number) for number in range(len(shards)) for kind in kinds]
    for path in set(layout.own_files(folder)) - {*files, folder / layout.DESCRIPTION}:
        path.unlink()
    for path in files:
        if (work / path.name).exists():
            (work / path.name).replace(path)
    layout.write_tensordict_meta(folder, shards)
    (work / layout.DESCRIPTION).replace(folder / layout.DESCRIPTION)
    layout.sync_folder(folder)
    for path in layout.own_files(work):
        path.unlink()
