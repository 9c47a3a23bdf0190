"""What every dataset shares: indexing, the transform, seeds and epochs."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

import torch.utils.data

from tdaug.containers import Sample
from tdaug.datasets import seeding
from tdaug.datasets.seeding import SeedKey, Transform
from tdaug.datasets.visits import Visits
from tdaug.epoch import Epoch
from tdaug.rng import Seed, key_of


class Dataset(torch.utils.data.Dataset[Sample], ABC):
    """A map-style dataset of Samples. A subclass provides ``read``.

    With ``seed``, sample ``index`` is transformed under the seed ``(seed, epoch, index)``,
    whichever process asks for it. Call ``set_epoch`` before each pass.
    """

    classes: dict[int, str]
    """The name of each label."""

    def __init__(
        self,
        length: int,
        transform: Transform | None = None,
        seed: Seed | None = None,
        classes: Mapping[int, str] | None = None,
    ) -> None:
        if transform is not None and not callable(transform):
            raise TypeError(
                f"transform must be callable, not {type(transform).__name__}. "
                "Put a list of steps in ta.Compose."
            )
        self.transform = transform
        self.seed = None if seed is None else key_of(seed)
        self.classes = dict(classes or {})
        self._length = length
        self._epoch = Epoch()
        self._visits = Visits(length if seed is not None else 0)

    @abstractmethod
    def read(self, index: int) -> Sample:
        """The sample at ``0 <= index < len(self)``, before the transform."""

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Sample]:
        # Python's fallback would take an IndexError inside a transform for the end of the data.
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Sample:
        position = operator.index(index)
        if not -self._length <= position < self._length:
            raise IndexError(f"Index {position} is outside a dataset of {self._length} samples.")
        position %= self._length
        if self.transform is None:
            return self.read(position)
        seed = None
        if self.seed is not None:
            if not self._epoch.is_set:
                self._count_visit(position)
            seed = (*key_of(self.seed), self._epoch.value, position)
        return self.transformed(position, self.transform, seed)

    def transformed(self, index: int, transform: Transform, seed: SeedKey | None) -> Any:
        """``transform`` applied to ``read(index)``, which a subclass may do more cheaply."""
        return seeding.apply(transform, self.read(index), seed)

    def set_epoch(self, epoch: int) -> None:
        """Tell the dataset, its transform and its running workers which epoch begins."""
        self._epoch.set(epoch)
        if set_transform_epoch := getattr(self.transform, "set_epoch", None):
            set_transform_epoch(epoch)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} samples, transform={self.transform!r})"

    def _count_visit(self, index: int) -> None:
        if not len(self._visits):  # the seed was assigned after construction
            self._visits = Visits(self._length)
        if self._visits.is_second_pass(index):
            raise RuntimeError(
                f"{type(self).__name__} has a seed and is being read again, which would repeat "
                "the same augmentations. Call dataset.set_epoch(epoch) before each pass, or "
                "dataset.set_epoch(0) once if repeating is what you want."
            )
