"""The file that describes a YOLO dataset: Ultralytics' ``data.yaml`` or Darknet's ``obj.data``."""

import os
from pathlib import Path
from typing import Any

from tdaug.datasets.files import find_files, read_lines
from tdaug.errors import DataError

_VALIDATION = ("val", "valid", "validation")
_NOTHING = ("", "null", "~")


class YoloConfig:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(os.path.abspath(path))
        fields = self._darknet() if self.path.suffix == ".data" else self._yaml()
        self._fields = {key: value for key, value in fields.items() if value not in _NOTHING}
        # `path` is often a place on the author's machine, so the file's own folder comes next.
        here = self.path.parent
        self._roots = [here / _portable(self._fields.get("path", "")), here]

    def images(self, split: str) -> list[str]:
        """The images of a split, which is a folder, a list file, or several of either."""
        keys = [split, *_VALIDATION] if split in _VALIDATION else [split]
        entries = next((self._fields[key] for key in keys if key in self._fields), None)
        if entries is None:
            known = [key for key in ("train", *_VALIDATION, "test") if key in self._fields]
            raise DataError(f"{self.path} has no split {split!r}. It has {known}.")
        images = []
        for entry in entries if isinstance(entries, list) else [entries]:
            place = _locate(
                entry, self._roots, f"{self.path}, split {split!r}", "roboflow" in self._fields
            )
            if place.is_dir():
                images += find_files(place)
                continue
            for number, line in read_lines(place):
                roots = [place.parent, *self._roots]
                images.append(str(_locate(line, roots, f"{place}, line {number}")))
        if not images:
            raise DataError(f"{self.path}: split {split!r} has no images in {entries}.")
        return images

    def classes(self) -> dict[int, str]:
        names = self._fields.get("names")
        count = self._numbers("nc") or self._numbers("classes")
        if isinstance(names, str):
            names = [name for _, name in read_lines(_locate(names, self._roots, str(self.path)))]
        elif names is None and count:
            names = [str(label) for label in range(count[0])]
        if not names:
            raise DataError(f"{self.path} has neither 'names' nor 'nc'.")
        if count and count[0] != len(names):
            raise DataError(f"{self.path} says {count[0]} classes, but names {len(names)}.")
        if isinstance(names, list):
            return dict(enumerate(map(str, names)))
        if not all(label.isdecimal() for label in names):
            raise DataError(f"{self.path}: 'names' is a list, or maps numbers to names.")
        return dict(sorted((int(label), str(name)) for label, name in names.items()))

    def skeleton(self) -> tuple[list[int], list[int] | None]:
        """``kpt_shape``, empty if there are no keypoints, and ``flip_idx``."""
        shape, flip = self._numbers("kpt_shape"), self._numbers("flip_idx")
        if shape and (len(shape) != 2 or not shape[0] or shape[1] not in (2, 3)):
            raise DataError(f"{self.path}: kpt_shape is [keypoints, 2 or 3], not {shape}.")
        if shape and flip and (len(flip) != shape[0] or sorted(flip) != list(range(len(flip)))):
            raise DataError(f"{self.path}: flip_idx must list each of {shape[0]} keypoints once.")
        return shape, flip or None

    def _numbers(self, key: str) -> list[int]:
        given = self._fields.get(key, [])
        values = given if isinstance(given, list) else [given]
        if not all(isinstance(v, str) and v.isdecimal() and len(v) <= 6 for v in values):
            raise DataError(f"{self.path}: {key} holds whole numbers below a million, not {given}.")
        return [int(value) for value in values]

    def _darknet(self) -> dict[str, Any]:
        pairs = (line.partition("=") for _, line in read_lines(self.path))
        return {key.strip(): value.strip() for key, _, value in pairs}

    def _yaml(self) -> dict[str, Any]:
        import yaml

        try:
            with self.path.open("rb") as file:
                # This loader reads every scalar as text, so classes named `no` or `007` stay so.
                fields = yaml.load(file, yaml.BaseLoader)
        except yaml.YAMLError as error:
            raise DataError(f"{self.path} is not valid YAML: {error}") from None
        if not isinstance(fields, dict):
            raise DataError(f"{self.path} is not a YOLO data.yaml: it has no 'train' or 'names'.")
        return fields


def label_file(image: str) -> str | None:
    """The labels in the ``labels`` folder that mirrors the last ``images``, or beside the image."""
    beside = os.path.splitext(image)[0] + ".txt"
    places = [beside]
    for folder in ("JPEGImages", "images"):
        before, found, after = beside.rpartition(f"{os.sep}{folder}{os.sep}")
        if found:
            places.insert(0, os.path.join(before + os.sep, "labels", after))
    return next(filter(os.path.isfile, places), None)


def _portable(path: Any) -> str:
    return str(path).replace("\\", "/")


def _locate(entry: Any, roots: list[Path], named_in: str, exported: bool = False) -> Path:
    """Roboflow starts its paths with a ``../`` and CVAT with a ``data/`` that are not there."""
    path = _portable(entry)
    spellings = [path, path.removeprefix("../"), path.removeprefix("data/")]
    if exported:  # as written, the path could lead into a neighbouring export
        spellings.insert(0, spellings[1])
    for root in roots:
        for spelling in spellings:
            if os.path.exists(root / spelling):
                return Path(os.path.abspath(root / spelling))
    raise DataError(f"{named_in}: {entry} was not found in {os.path.normpath(roots[0])}.")
