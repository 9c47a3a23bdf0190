"""What datasets of annotated image files share."""

import math
import os
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision import tv_tensors

from tdaug.containers import Sample, assemble, flatten
from tdaug.datasets import seeding
from tdaug.datasets.base import Dataset
from tdaug.datasets.ragged import Strings
from tdaug.datasets.seeding import SeedKey, Transform
from tdaug.errors import DataError
from tdaug.keys import Key
from tdaug.pipeline.undecoded import Undecoded, decoded
from tdaug.reading import ImageFile
from tdaug.rng import Seed
from tdaug.roles import Role

_LARGE = 2**20
"""Below this many pixels, decoding at a smaller scale saves little."""
_IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".webp", ".avif"),
    *(".tif", ".tiff", ".bmp", ".gif", ".jp2", ".ppm", ".pgm"),
)


class FileDataset(Dataset):
    """One image file for each sample. A subclass provides ``annotations``."""

    files: Strings
    """The path of each sample's image."""
    reduced_decoding = True
    """Whether a large JPEG is decoded at a smaller scale when the transform shrinks it anyway."""

    def __init__(
        self,
        files: Iterable[str],
        transform: Transform | None,
        seed: Seed | None,
        classes: Mapping[int, str],
        roles: Mapping[Key, Role] | None = None,
        exif: bool = True,
    ) -> None:
        self.files = Strings(files)
        self._roles = dict(roles or {})
        self._exif = exif
        super().__init__(len(self.files), transform, seed, classes)

    @abstractmethod
    def annotations(self, index: int, file: ImageFile) -> dict[str, Any]:
        """Every leaf but the image, in memory of its own."""

    def read(self, index: int) -> Sample:
        return self._sample(index, deferring=False)

    def transformed(self, index: int, transform: Transform, seed: SeedKey | None) -> Any:
        if not self._may_defer(transform):
            return super().transformed(index, transform, seed)
        result = seeding.apply(transform, self._sample(index, deferring=True), seed)
        if type(image := result.get("image", None)) is Undecoded:  # no step was meant for it
            leaves, nodes = flatten(result)
            return assemble({**leaves, "image": decoded(image)}, nodes, dict(result.roles))
        return result

    def _may_defer(self, transform: Any) -> bool:
        return (
            self.reduced_decoding
            and type(self).read is FileDataset.read
            and seeding.is_ours(transform)
            and "image" not in transform.options.roles
        )

    def _sample(self, index: int, deferring: bool) -> Sample:
        file = ImageFile(self.files[index], exif=self._exif)
        annotations = self.annotations(index, file)
        defer = deferring and file.is_plain_jpeg and math.prod(file.size) >= _LARGE
        image = Undecoded.of(file) if defer else file.image()
        leaves: dict[Any, Any] = {"image": image, **annotations}
        return assemble(leaves, {}, self._roles)


def check_size(file: ImageFile, stated: Sequence[int], stated_in: str) -> None:
    """Refuse an image whose height and width are not those that it was annotated at."""
    height, width = stated
    if file.size == (height, width):
        return
    remedy = "The image was resized or replaced after it was annotated."
    if file.size == (width, height):
        remedy = (
            "It was annotated without its EXIF rotation: pass exif=False."
            if file.transposed
            else "Height and width are swapped, or the image was annotated in another orientation."
        )
    raise DataError(
        f"{file.name} is {file.size[1]} wide and {file.size[0]} high, "
        f"but {stated_in} says {width} wide and {height} high. {remedy}"
    )


def boxes_on(
    size: tuple[int, int], boxes: np.ndarray, format: str = "XYXY"
) -> tv_tensors.BoundingBoxes:
    """A float32 copy of pixel coordinates, on a canvas of ``size``."""
    values = torch.from_numpy(boxes.astype(np.float32))
    return tv_tensors.BoundingBoxes(values, format=format, canvas_size=size)


def rows_of(columns: Mapping[str, np.ndarray], rows: slice) -> dict[str, Any]:
    return {name: torch.from_numpy(column[rows].copy()) for name, column in columns.items()}


def find_files(folder: Path, suffixes: tuple[str, ...] = _IMAGE_SUFFIXES) -> list[str]:
    """The files below a folder, sorted, without hidden ones such as macOS's ``._photo.jpg``."""
    found = []
    for parent, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [
            os.path.join(parent, name)
            for name in names
            if name.lower().endswith(suffixes) and not name.startswith(".")
        ]
    return sorted(found)


def read_lines(path: str | Path) -> list[tuple[int, str]]:
    """The number and stripped text of each line that is neither blank nor a comment."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            lines = [(number, line.strip()) for number, line in enumerate(file, 1)]
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def _raise(error: OSError) -> None:
    raise error
