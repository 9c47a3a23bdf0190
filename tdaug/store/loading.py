"""A store as a dataset."""

import bisect
import itertools
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tensordict import MemoryMappedTensor

from tdaug.containers import Sample, assemble, flatten, retype, untyped
from tdaug.datasets import seeding
from tdaug.datasets.base import Dataset
from tdaug.datasets.seeding import SeedKey, Transform
from tdaug.epoch import SharedArray
from tdaug.errors import DataError
from tdaug.rng import Seed
from tdaug.store import layout
from tdaug.store.records import decode_record, read_header, stated_checksum
from tdaug.store.values import find_type


def load(
    path: str | os.PathLike[str], transform: Transform | None = None, *, seed: Seed | None = None
) -> "Store":
    """Open what ``save`` wrote, as a memory-mapped dataset of Samples.

    A sample is checked against its checksum when it is first read, and may be edited freely.
    A store that is unfinished, damaged or from a newer format raises ``DataError``.
    """
    return Store(path, transform, seed=seed)


class Store(Dataset):
    """The dataset that ``load`` returns."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        transform: Transform | None = None,
        *,
        seed: Seed | None = None,
    ) -> None:
        self.path = Path(os.path.abspath(path))
        self._description = _describe(self.path)
        self._types = {name: self._type(name) for name in self._description["types"]}
        counts = (shard["samples"] for shard in self._description["shards"])
        self._starts = list(itertools.accumulate(counts, initial=0))
        # All are mapped now, so that a later overwrite cannot mix two stores.
        self._maps: list[tuple[np.ndarray, np.ndarray]] | None = self._map()
        self._verified = SharedArray(self._starts[-1], bool)
        super().__init__(self._starts[-1], transform, seed, dict(self._description["classes"]))

    def read(self, index: int) -> Sample:
        return decode_record(*self._record(index), self._types)

    def transformed(self, index: int, transform: Transform, seed: SeedKey | None) -> Any:
        if not seeding.is_ours(transform) or type(self).read is not Store.read:
            return super().transformed(index, transform, seed)
        # Our transforms never write to their input, so they can read the pixels where they lie.
        header, data = self._record(index)
        lend = "batch_size" not in header
        result = seeding.apply(transform, decode_record(header, data, self._types, lend), seed)
        return _apart_from(data, result)

    def _record(self, index: int) -> tuple[dict[str, Any], np.ndarray]:
        if self._maps is None:
            if _describe(self.path) != self._description:
                raise DataError(f"{self.path} was replaced after it was opened. Load it again.")
            self._maps = self._map()
        shard = bisect.bisect_right(self._starts, index) - 1
        values, offsets = self._maps[shard]
        row = index - self._starts[shard]
        record = values[slice(*offsets[row : row + 2].tolist())]
        found = read_header(record, index, verify=not self._verified.values[index])
        if found is None:
            raise DataError(
                f"{layout.values_file(self.path, shard)} or its offsets are damaged: sample "
                f"{index} fails its checksum. Restore the store, or write it again."
            )
        self._verified.values[index] = True
        return found

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_maps": None}

    def _type(self, name: str) -> type:
        if (kind := find_type(name)) is None:
            raise DataError(
                f"{self.path} holds values of the class {name}, which is not defined here. "
                f"Import {name.partition(':')[0]} before loading the store."
            )
        return kind

    def _map(self) -> list[tuple[np.ndarray, np.ndarray]]:
        maps = []
        for number, shard in enumerate(self._description["shards"]):
            path = layout.current(layout.values_file(self.path, number))
            values = _mapped(path, torch.uint8, shard["bytes"])
            if stated_checksum(values) != shard["first"]:
                raise DataError(f"{path} is damaged, or belongs to another store.")
            path = layout.current(layout.offsets_file(self.path, number))
            maps.append((values, _mapped(path, torch.int64, shard["samples"] + 1)))
        return maps


def _apart_from(data: np.ndarray, result: Any) -> Any:
    """A transform's result, with copies of the leaves that it passed through from ``data``."""
    if type(result) is not Sample:
        return result.clone()
    start = data.__array_interface__["data"][0]
    leaves, nodes = flatten(result)
    with untyped():
        copies = {
            key: retype(leaf.clone(), leaf)
            for key, leaf in leaves.items()
            if isinstance(leaf, torch.Tensor) and 0 <= leaf.data_ptr() - start < len(data)
        }
    if not copies:
        return result
    form = result.batch_size, result.names, result.device
    return assemble(leaves | copies, nodes, dict(result.roles), *form)


def _describe(folder: Path) -> dict[str, Any]:
    if (folder / layout.DESCRIPTION).is_file():
        return layout.read_description(layout.current(folder / layout.DESCRIPTION))
    if not folder.exists():
        raise FileNotFoundError(f"There is no store at {folder}.")
    if (folder / layout.UNFINISHED).is_dir():
        raise DataError(f"{folder} is incomplete. Repeat the ta.save call to resume it.")
    raise DataError(f"{folder} is not a store, or is damaged: it has no {layout.DESCRIPTION}.")


def _mapped(path: Path, dtype: torch.dtype, length: int) -> np.ndarray:
    # Mapping would quietly create a missing file, and lengthen a short one.
    size = path.stat().st_size if path.is_file() else None
    if size != length * dtype.itemsize:
        state = "missing" if size is None else f"{size} bytes, not {length * dtype.itemsize}"
        raise DataError(f"The store is damaged: {path} is {state}. Copy or write it again.")
    return MemoryMappedTensor.from_filename(path, dtype, torch.Size([length])).numpy()
