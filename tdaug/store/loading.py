"""A store as a dataset."""

import bisect
import itertools
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tensordict import MemoryMappedTensor

from tdaug.containers import Sample
from tdaug.datasets.base import Dataset
from tdaug.datasets.seeding import Transform
from tdaug.errors import DataError
from tdaug.rng import Seed
from tdaug.store import layout
from tdaug.store.records import decode_record, read_header, stated_checksum
from tdaug.store.values import find_type


def load(
    path: str | os.PathLike[str], transform: Transform | None = None, *, seed: Seed | None = None
) -> "Store":
    """Open what ``save`` wrote, as a memory-mapped dataset of Samples.

    Each sample is checked against its checksum and copied out, so it may be edited freely.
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
        super().__init__(self._starts[-1], transform, seed, dict(self._description["classes"]))

    def read(self, index: int) -> Sample:
        if self._maps is None:
            if _describe(self.path) != self._description:
                raise DataError(f"{self.path} was replaced after it was opened. Load it again.")
            self._maps = self._map()
        shard = bisect.bisect_right(self._starts, index) - 1
        values, offsets = self._maps[shard]
        row = index - self._starts[shard]
        found = read_header(values[slice(*offsets[row : row + 2].tolist())], index)
        if found is None:
            raise DataError(
                f"{layout.values_file(self.path, shard)} or its offsets are damaged: sample "
                f"{index} fails its checksum. Restore the store, or write it again."
            )
        return decode_record(*found, self._types)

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
            path = layout.values_file(self.path, number)
            values = _mapped(path, torch.uint8, shard["bytes"])
            if stated_checksum(values) != shard["first"]:
                raise DataError(f"{path} is damaged, or belongs to another store.")
            path = layout.offsets_file(self.path, number)
            maps.append((values, _mapped(path, torch.int64, shard["samples"] + 1)))
        return maps


def _describe(folder: Path) -> dict[str, Any]:
    if (folder / layout.DESCRIPTION).is_file():
        return layout.read_description(folder / layout.DESCRIPTION)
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
    array = MemoryMappedTensor.from_filename(path, dtype, torch.Size([length])).numpy()
    array.flags.writeable = False
    return array
