"""YOLO's text labels: a file for each image and a row for each object, in units of the image."""

import os
import warnings
from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np
import torch

from tdaug import roles
from tdaug.datasets.files import FileDataset, boxes_on, read_lines
from tdaug.datasets.outlines import Outlines
from tdaug.datasets.ragged import Spans
from tdaug.datasets.seeding import Transform
from tdaug.datasets.yolo_config import YoloConfig, label_file
from tdaug.errors import DataError
from tdaug.keys import Key
from tdaug.reading import ImageFile
from tdaug.rng import Seed

Task = Literal["detect", "segment", "pose", "obb"]

_OVERHANG = 1.0
"""How far outside 0..1 a coordinate may lie. Objects cut by a tile's edge do overhang."""


class Yolo(FileDataset):
    """A split of an Ultralytics or Roboflow ``data.yaml``, or of a Darknet ``obj.data``.

    A sample has ``image``, ``image_id`` (its index; see ``files``), and for each object ``boxes``
    (float32 XYXY pixels) and ``labels``. ``task="segment"`` adds ``masks``, and ``"pose"`` adds
    ``keypoints`` with the file's ``flip_idx``. For ``"obb"`` the boxes are XYXYXYXY corners.
    An image with no label file has no objects.
    """

    def __init__(
        self,
        data_yaml: str | os.PathLike[str],
        split: str = "train",
        task: Task = "detect",
        transform: Transform | None = None,
        *,
        seed: Seed | None = None,
        exif: bool = True,
    ) -> None:
        if task not in get_args(Task):
            raise ValueError(f"Yolo: task is one of {get_args(Task)}, not {task!r}.")
        config = YoloConfig(data_yaml)
        classes, files = config.classes(), config.images(split)
        self.task = task
        self._skeleton, flip = config.skeleton()
        if task == "pose" and not self._skeleton:
            raise DataError(f"{config.path} has no kpt_shape, which task='pose' needs.")

        label_files = [label_file(file) for file in files]
        if not any(label_files):
            warnings.warn(
                f"{config.path}: no image of split {split!r} has a label file, so none has objects."
                f" The labels of {files[0]} belong beside it or under labels/ in place of images/.",
                stacklevel=2,
            )
        per_image = [self._read(path, classes) if path else [] for path in label_files]
        rows = [row for rows in per_image for row in rows]
        self._objects = Spans(map(len, per_image))
        self._labels = np.array([row[0] for row in rows], np.int64)
        self._boxes = np.array([self._box(row[1:]) for row in rows]).reshape(
            -1, 4 if task == "obb" else 2, 2
        )
        declared: dict[Key, roles.Role] = {}
        if task == "segment":
            self._outlines = Outlines([[np.array(row[1:])] for row in rows])
        if task == "pose":
            self._joints = np.array([row[5:] for row in rows]).reshape(-1, *self._skeleton)
            declared["keypoints"] = roles.Keypoints(flip=flip)
        super().__init__(files, transform, seed, classes, declared, exif)

    def annotations(self, index: int, file: ImageFile) -> dict[str, Any]:
        rows, (height, width) = self._objects[index], file.size
        corners = (self._boxes[rows] * (width, height)).reshape(-1, 2 * self._boxes.shape[1])
        leaves = {
            "boxes": boxes_on(file.size, corners, "XYXYXYXY" if self.task == "obb" else "XYXY"),
            "labels": torch.from_numpy(self._labels[rows].copy()),
            "image_id": torch.tensor(index),
        }
        if self.task == "segment":
            leaves["masks"] = self._outlines.masks(rows, file.size, normalized=True)
        if self.task == "pose":
            joints = self._joints[rows] * (width, height, 1)[: self._skeleton[1]]
            leaves["keypoints"] = torch.from_numpy(joints.astype(np.float32))
        return leaves

    def _read(self, path: str, classes: dict[int, str]) -> list[list[float]]:
        rows = []
        for number, line in read_lines(path):
            try:
                row = [float(word) for word in line.split()]
                self._check(row[0], row[1:], classes)
            except ValueError as error:
                raise DataError(
                    f"{path}, line {number}: {error}. The row is {line[:80]!r}."
                ) from None
            rows.append(row)
        return rows

    def _is_polygon(self, values: list[float]) -> bool:
        return not self._skeleton and len(values) >= 6 and len(values) % 2 == 0

    def _check(self, label: float, values: list[float], classes: dict[int, str]) -> None:
        if label not in classes:
            raise ValueError(f"class {label:g} is not among the {len(classes)} that are named")
        joints, dims = self._skeleton or (0, 2)
        # Exports mix boxes and polygons, and a box follows from either, or from a pose.
        fits, wanted = {
            "detect": (len(values) in (4, 4 + joints * dims) or self._is_polygon(values), "4"),
            "segment": (self._is_polygon(values), "3 or more pairs of"),
            "pose": (len(values) == 4 + joints * dims, f"4 + {joints} x {dims}"),
            "obb": (len(values) == 8, "8"),
        }[self.task]
        if not fits:
            raise ValueError(
                f"task={self.task!r} needs {wanted} numbers after the class, not {len(values)}"
            )
        for position, value in enumerate(values):
            # The bound admits visibility flags, which are 0, 1 or 2.
            if not -_OVERHANG <= value <= 1 + _OVERHANG:
                raise ValueError(
                    f"{value:g} in column {position + 2} is not a fraction of the image's size"
                )
        if self.task != "obb" and not self._is_polygon(values) and min(values[2:4]) < 0:
            raise ValueError("its width or height is negative")

    def _box(self, values: list[float]) -> Sequence[float]:
        if self.task == "obb":
            return values
        if self._is_polygon(values):
            return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
        x, y, width, height = values[:4]
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
