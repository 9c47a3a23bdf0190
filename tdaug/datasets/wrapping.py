"""Other people's datasets as datasets of Samples."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import PIL.Image
import torch
import torchvision.datasets as vision
from tensordict import LazyStackedTensorDict, TensorDictBase
from torch.utils.data import DataLoader, Subset
from torchvision import tv_tensors

from tdaug.containers import Sample, collate
from tdaug.datasets.base import Dataset
from tdaug.datasets.files import FileDataset, boxes_on
from tdaug.datasets.seeding import Transform
from tdaug.images import Picture, to_image, to_mask
from tdaug.reading import ImageFile
from tdaug.rng import Seed

# Their targets are raw records until torchvision's own adapter makes typed boxes of them.
_DETECTION = (vision.CocoDetection, vision.VOCDetection, vision.Kitti, vision.WIDERFace)
_TYPED_KEYS = {
    tv_tensors.BoundingBoxes: "boxes",
    tv_tensors.KeyPoints: "keypoints",
    tv_tensors.Mask: "mask",
}


def wrap(
    dataset: Any,
    transform: Transform | None = None,
    *,
    keys: Sequence[str] | None = None,
    seed: Seed | None = None,
) -> Dataset:
    """A torchvision dataset, or any other with a length and an index, as a dataset of Samples.

    Of an ``(image, target)`` pair, a number becomes ``label``, a picture becomes ``mask``, and a
    dict gives its own keys. Name the parts of any other tuple with ``keys``. An item may also be a
    dict, a TensorDict or a bare image. A plain ``ImageFolder`` is read with ``read_image``.
    """
    if not hasattr(dataset, "__len__") or not hasattr(dataset, "__getitem__"):
        raise TypeError(f"wrap needs a length and an index, which {type(dataset).__name__} lacks.")
    classes = classes_of(dataset)
    if (
        type(dataset) is vision.ImageFolder
        and dataset.loader is vision.folder.default_loader
        and (dataset.transform, dataset.target_transform, keys) == (None, None, None)
    ):
        return _Folder(dataset.samples, transform, seed, classes)
    if isinstance(dataset, _DETECTION) and type(dataset).__module__.startswith(vision.__name__):
        return _Detection(
            vision.wrap_dataset_for_transforms_v2(dataset), None, transform, seed, classes
        )
    return _Wrapped(dataset, keys, transform, seed, classes)


def classes_of(dataset: Any) -> dict[int, str]:
    """The class names of any dataset that has them in ``classes``."""
    if isinstance(dataset, Subset | DataLoader):
        return classes_of(dataset.dataset)
    names = getattr(dataset, "classes", None)
    if isinstance(names, list | tuple):
        names = dict(enumerate(names))
    pairs = names.items() if isinstance(names, Mapping) else ()
    return {label: name for label, name in pairs if type(label) is int and isinstance(name, str)}


class _Folder(FileDataset):
    def __init__(
        self,
        samples: Sequence[tuple[str, int]],
        transform: Transform | None,
        seed: Seed | None,
        classes: Mapping[int, str],
    ) -> None:
        self._labels = np.array([label for _, label in samples], np.int64)
        super().__init__((path for path, _ in samples), transform, seed, classes)

    def annotations(self, index: int, file: ImageFile) -> dict[str, Any]:
        return {"label": torch.tensor(self._labels[index])}


class _Wrapped(Dataset):
    def __init__(
        self,
        dataset: Any,
        keys: Sequence[str] | None,
        transform: Transform | None,
        seed: Seed | None,
        classes: Mapping[int, str],
    ) -> None:
        self.dataset, self._keys = dataset, keys
        super().__init__(len(dataset), transform, seed, classes)

    def read(self, index: int) -> Sample:
        return as_sample(self.dataset[index], self._keys)

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)
        inner = self.dataset
        while isinstance(inner, Subset) and not hasattr(inner, "set_epoch"):
            inner = inner.dataset
        if set_inner_epoch := getattr(inner, "set_epoch", None):
            set_inner_epoch(epoch)


class _Detection(_Wrapped):
    def read(self, index: int) -> Sample:
        sample = super().read(index)
        if "boxes" not in sample:  # torchvision leaves them out when there are none
            sample["boxes"] = boxes_on(sample["image"].shape[-2:], np.zeros((0, 4)))
            sample["labels"] = torch.zeros(0, dtype=torch.int64)
        return sample


def as_sample(item: Any, keys: Sequence[str] | None = None) -> Any:
    """One item of a dataset as a Sample, or as a Batch if it is a stack, such as a clip."""
    if isinstance(item, LazyStackedTensorDict):
        return collate(item)
    if isinstance(item, TensorDictBase):
        return Sample(item)
    if isinstance(item, Picture):
        item = {"image": item}
    elif isinstance(item, tuple | list):
        if keys is not None and len(keys) != len(item):
            raise ValueError(f"wrap: keys={keys} does not name the {len(item)} parts of an item.")
        item = _pair(item) if keys is None else dict(zip(keys, item, strict=True))
    elif not isinstance(item, Mapping):
        raise TypeError(f"A {type(item).__name__} is not a sample: use a TensorDict, dict or pair.")
    return Sample({key: _leaf(key, value) for key, value in item.items()}, [])


def _pair(item: Sequence[Any]) -> dict[str, Any]:
    if len(item) == 2 and isinstance(item[0], Picture):
        image, target = item
        if target is None:
            return {"image": image}
        if isinstance(target, Mapping):
            return {"image": image, **target}
        if isinstance(target, numbers.Number | str) or getattr(target, "ndim", None) == 0:
            return {"image": image, "label": target}
        if isinstance(target, PIL.Image.Image):
            return {"image": image, "mask": target}
        for kind, key in _TYPED_KEYS.items():
            if isinstance(target, kind):
                return {"image": image, key: target}
    kinds = ", ".join(type(part).__name__ for part in item)
    raise TypeError(
        f"An item is ({kinds}), and nothing says what its parts are. "
        "Name them: ta.datasets.wrap(dataset, keys=('image', ...))."
    )


def _leaf(key: str, value: Any) -> Any:
    if key == "image" and isinstance(value, Picture):
        return to_image(value)
    if isinstance(value, PIL.Image.Image):
        # One band could as well be ids, so a palette is resolved only for an image.
        return to_image(value) if len(value.getbands()) > 1 and key != "mask" else _band(key, value)
    return value


def _band(key: str, picture: PIL.Image.Image) -> torch.Tensor:
    ids = to_mask(picture)
    return ids if key == "mask" else ids.as_subclass(torch.Tensor)
