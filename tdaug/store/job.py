"""What a store is made from: a source, a transform and a seed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tensordict import TensorDictBase
from torch.utils.data import DataLoader, IterableDataset

from tdaug.containers.joining import rows
from tdaug.containers.seeding import restored
from tdaug.datasets import seeding
from tdaug.datasets.base import Dataset
from tdaug.datasets.seeding import SeedKey, Transform
from tdaug.datasets.wrapping import as_sample
from tdaug.store.records import encode_record

_END = object()


def length_of(source: Any) -> int | None:
    """The number of samples, or None for a source that can only be iterated."""
    if isinstance(source, TensorDictBase) and not source.batch_dims:
        raise TypeError("ta.save takes several samples. Put a single one in a list.")
    indexed = hasattr(source, "__len__") and hasattr(source, "__getitem__")
    if isinstance(source, str | bytes | dict) or not (indexed or hasattr(source, "__iter__")):
        raise TypeError(
            f"ta.save takes a Batch, a dataset or an iterable of samples, not a "
            f"{type(source).__name__}. The path comes second."
        )
    return len(source) if indexed and not isinstance(source, IterableDataset) else None


@dataclass(frozen=True)
class Job:
    """A record depends on nothing but this and its index, whichever process makes it."""

    source: Any
    length: int | None
    transform: Transform | None
    seed: SeedKey

    def records(self, indices: range) -> Iterator[tuple[bytearray, set[str]]]:
        stream = self._stream()
        with restored():
            for index in indices:
                try:
                    seeding.seed_generators((*self.seed, index, 0))  # for the source's own draws
                    if self.length is not None:
                        sample = self._sample(index)
                    elif (item := next(stream, _END)) is not _END:
                        sample = self._transformed(item, index)
                    else:
                        return
                    record = encode_record(sample, index)
                except Exception as error:
                    error.add_note(f"ta.save was working on sample {index}.")
                    raise
                yield record

    def _stream(self) -> Iterator[Any]:
        """The samples of an iterable, whose items may be batches. A clip is one sample."""
        collates = isinstance(self.source, DataLoader) and self.source.batch_sampler is not None
        for item in self.source:
            if isinstance(item, TensorDictBase) and item.batch_dims and item.names[0] != "time":
                yield from rows(item)
            elif collates:
                raise TypeError(
                    f"The DataLoader gives a {type(item).__name__}, which cannot be taken apart "
                    "into samples. Save its dataset, or give it collate_fn=ta.collate."
                )
            else:
                yield item

    def _sample(self, index: int) -> Any:
        source = self.source
        usual = type(source).__getitem__ is Dataset.__getitem__
        if usual and source.transform is None and self.transform is not None:
            return source.transformed(index, self.transform, (*self.seed, index))
        return self._transformed(source[index], index)

    def _transformed(self, item: Any, index: int) -> Any:
        if self.transform is None:
            return item
        sample = as_sample(item)
        if not getattr(self.transform, "takes_seed", False):  # ours never change their input
            sample = sample.clone()
        return seeding.apply(self.transform, sample, (*self.seed, index))
