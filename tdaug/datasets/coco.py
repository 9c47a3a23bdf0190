"""COCO's JSON format: boxes, polygons, run-length masks and keypoints."""

import json
import math
import os
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from tdaug import roles
from tdaug.datasets.files import FileDataset, boxes_on, check_size, rows_of
from tdaug.datasets.outlines import Outlines, parse_outline
from tdaug.datasets.ragged import Spans, Strings
from tdaug.datasets.seeding import Transform
from tdaug.errors import DataError
from tdaug.keys import Key
from tdaug.reading import ImageFile
from tdaug.rng import Seed

Record = dict[str, Any]
T = TypeVar("T")

_SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


class Coco(FileDataset):
    """Every image and annotation of a COCO file, in the file's order.

    A sample has ``image``, ``image_id``, and for each object ``boxes`` (float32 XYXY), ``labels``
    (the file's category ids), ``iscrowd`` and ``area``. ``masks=True`` adds ``masks``
    ``[N, H, W]``. ``keypoints=True`` adds ``keypoints`` ``[N, K, 3]``, whose flip order comes from
    the left and right in their names. ``contiguous=True`` numbers the categories from 0 instead.
    """

    def __init__(
        self,
        images: str | os.PathLike[str],
        annotations: str | os.PathLike[str],
        masks: bool = False,
        keypoints: bool = False,
        transform: Transform | None = None,
        *,
        seed: Seed | None = None,
        contiguous: bool = False,
        exif: bool = True,
    ) -> None:
        folder = os.path.abspath(images)
        if not os.path.isdir(folder):
            raise FileNotFoundError(f"The folder of images {folder} does not exist.")
        self._source = os.fspath(annotations)
        file = _CocoFile(self._source)

        names = dict(file.each("categories", lambda c: (c["id"], str(c["name"]))))
        ids = sorted(names, key=lambda id: (isinstance(id, str), id))
        by_rank = contiguous or not all(isinstance(id, int) for id in ids)
        labels = {id: rank if by_rank else id for rank, id in enumerate(ids)}

        sizes = file.each("images", lambda image: (int(image["height"]), int(image["width"])))
        self._sizes = np.array(sizes, np.int64)
        image_ids = file.each("images", lambda image: image["id"])
        numbered = all(isinstance(id, int) and abs(id) < 2**63 for id in image_ids)
        self._ids = np.array(image_ids, np.int64) if numbered else Strings(map(str, image_ids))

        owners = np.array(file.owners(image_ids), np.int64)
        order = np.argsort(owners, kind="stable")
        self._objects = Spans(np.bincount(owners, minlength=len(sizes)))

        def column(read: Callable[[Record], Any], dtype: Any, *shape: int) -> np.ndarray:
            return np.array(file.each("annotations", read), dtype).reshape(-1, *shape)[order]

        self._boxes = column(_corners, np.float32, 4)
        self._columns = {
            "labels": column(lambda a: _lookup(a, "category_id", labels), np.int64),
            "iscrowd": column(lambda a: bool(int(a.get("iscrowd") or 0)), bool),
            "area": column(_area, np.float32),
        }
        declared: dict[Key, roles.Role] = {}
        if keypoints:
            count, flip = file.skeleton()
            self._columns["keypoints"] = column(lambda a: _joints(a, count), np.float32, count, 3)
            declared["keypoints"] = roles.Keypoints(flip=flip)
        self._outlines = (
            file.outlines(dict(zip(image_ids, sizes, strict=True)), order) if masks else None
        )

        paths = file.each("images", lambda image: image["file_name"].replace("\\", "/"))
        files = (os.path.join(folder, path) for path in paths)
        classes = {labels[id]: names[id] for id in ids}
        super().__init__(files, transform, seed, classes, declared, exif)

    def annotations(self, index: int, file: ImageFile) -> dict[str, Any]:
        check_size(file, self._sizes[index].tolist(), self._source)
        rows = self._objects[index]
        leaves = {"boxes": boxes_on(file.size, self._boxes[rows]), **rows_of(self._columns, rows)}
        if self._outlines is not None:
            leaves["masks"] = self._outlines.masks(rows, file.size)
        image_id = self._ids[index]
        leaves["image_id"] = image_id if isinstance(image_id, str) else torch.tensor(image_id)
        return leaves


class _CocoFile:
    """The parsed JSON. A fault in a record is reported with the file and the record's place."""

    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self.tables = json.loads(Path(path).read_bytes())
        except (ValueError, RecursionError) as error:
            raise DataError(f"{path} is not valid JSON: {error}") from None
        if not isinstance(self.tables, dict) or "images" not in self.tables:
            raise DataError(f"{path} is not a COCO annotation file: it has no 'images' list.")

    def each(self, table: str, read: Callable[[Record], T]) -> list[T]:
        records = self.tables.get(table) or []
        if not isinstance(records, list):
            raise DataError(f"{self.path}: {table!r} is not a list.")
        results: list[T] = []
        for record in records:
            try:
                results.append(read(record))
            except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
                fault = f"it has no {error}" if isinstance(error, KeyError) else error
                named = (
                    f" (id {record['id']})" if isinstance(record, dict) and "id" in record else ""
                )
                raise DataError(f"{self.path}, {table}[{len(results)}]{named}: {fault}.") from None
        return results

    def owners(self, image_ids: list[Any]) -> list[int]:
        """The position of each annotation's image."""
        positions: dict[Any, int] = {}
        for position, id in enumerate(image_ids):
            if positions.setdefault(id, position) != position:
                raise DataError(f"{self.path}, images[{position}]: id {id!r} is used twice.")
        return self.each("annotations", lambda a: _lookup(a, "image_id", positions))

    def skeleton(self) -> tuple[int, list[int] | None]:
        """The number of keypoints, and their order in a mirror if their names tell it."""
        named = set(self.each("categories", lambda c: tuple(c.get("keypoints") or ()))) - {()}
        given = self.each("annotations", lambda a: len(a.get("keypoints") or ()) // 3)
        count = max(map(len, named), default=max(given, default=0))
        if not count:
            raise DataError(f"{self.path} has no keypoints. Pass keypoints=False.")
        return count, _mirrored(*named) if len(named) == 1 else None

    def outlines(self, sizes: dict[Any, tuple[int, int]], order: np.ndarray) -> Outlines:
        found = self.each(
            "annotations", lambda a: parse_outline(a.get("segmentation"), sizes[a["image_id"]])
        )
        bare = [position for position, outline in enumerate(found) if not len(outline)]
        if bare and len(bare) == len(found):
            raise DataError(f"{self.path} has no segmentations. Pass masks=False.")
        if bare:
            warnings.warn(
                f"{self.path}: {len(bare)} of {len(found)} objects have no segmentation, so their "
                f"masks are empty. The first is annotations[{bare[0]}].",
                stacklevel=3,
            )
        return Outlines([found[position] for position in order])


def _lookup(annotation: Record, field: str, known: dict[Any, int]) -> int:
    if "segments_info" in annotation:
        raise ValueError("it is panoptic. Read its PNG with ta.read_mask(path, panoptic=True)")
    if annotation[field] not in known:
        raise ValueError(f"its {field} {annotation[field]!r} is not listed in the file")
    return known[annotation[field]]


def _corners(annotation: Record) -> tuple[float, float, float, float]:
    box = annotation["bbox"]
    if len(box) == 4:
        x, y, width, height = map(float, box)
        if width >= 0 and height >= 0 and math.isfinite(x + y + width + height):
            return x, y, x + width, y + height
    raise ValueError(f"its bbox {box} is not [x, y, width, height] with sides of 0 or more")


def _area(annotation: Record) -> float:
    if annotation.get("area") is not None:
        return float(annotation["area"])
    return float(annotation["bbox"][2]) * float(annotation["bbox"][3])


def _joints(annotation: Record, count: int) -> np.ndarray:
    """Categories with fewer keypoints than others, or none, are padded with unlabelled ones."""
    given = np.array(annotation.get("keypoints") or (), np.float32)
    if given.ndim != 1 or len(given) % 3 or len(given) > 3 * count or not np.isfinite(given).all():
        raise ValueError(f"its keypoints are not {count} times x, y, visibility")
    joints = np.zeros(3 * count, np.float32)
    joints[: len(given)] = given
    return joints


def _mirrored(names: Sequence[str]) -> list[int] | None:
    own = [str(name).lower() for name in names]
    other = [_SIDE.sub(lambda side: _OTHER_SIDE[side[0]], name) for name in own]
    if other == own or set(other) != set(own) or len(set(own)) != len(own):
        return None
    return [own.index(name) for name in other]
