"""PASCAL VOC's XML format, as PASCAL, CVAT, labelImg, labelme and Roboflow write it."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np
import torch

from tdaug import roles
from tdaug.datasets.files import (
    FileDataset,
    boxes_on,
    check_size,
    find_files,
    read_lines,
    rows_of,
)
from tdaug.datasets.ragged import Spans, Strings
from tdaug.datasets.seeding import Transform
from tdaug.errors import DataError
from tdaug.keys import Key
from tdaug.reading import ImageFile
from tdaug.rng import Seed

_PASCAL = [
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat"),
    *("chair", "cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant"),
    *("sheep", "sofa", "train", "tvmonitor"),
]
_CLASS_FILES = ("labelmap.txt", "class_names.txt", "classes.txt")
_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}
_IGNORE = 255


class Voc(FileDataset):
    """The XML files of ``root/Annotations``, or of ``root`` itself, sorted by name.

    A sample has ``image``, ``image_id`` (its index; see ``files``), and for each object ``boxes``
    (float32 XYXY, as written), ``labels`` and ``difficult``. ``split`` names a list in
    ``ImageSets``. ``mask=True`` adds ``mask`` from ``SegmentationClass``, whose fill is 255.

    Labels index ``classes``. It defaults to the export's own list, then to PASCAL's for PASCAL's
    files, then to "background" and the sorted names found. Give it when splits are in separate
    folders that may not each hold every class.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        split: str | None = None,
        transform: Transform | None = None,
        *,
        mask: bool = False,
        classes: Sequence[str] | dict[int, str] | None = None,
        seed: Seed | None = None,
        exif: bool = True,
    ) -> None:
        folder = Path(os.path.abspath(root))
        everything = _read_all(folder)
        if classes is None:
            classes = _find_classes(folder, list(everything.values()))
        names = classes if isinstance(classes, dict) else dict(enumerate(classes))
        labels = {name: label for label, name in names.items()}
        chosen = everything if split is None else _select(everything, folder, split, mask)

        entries = list(chosen.values())
        objects = [found for entry in entries for found in entry.objects]
        for entry in entries:
            for found in entry.objects:
                if found.name not in labels:
                    raise DataError(
                        f"{entry.path}, line {found.line}: {found.name!r} is not among the classes "
                        f"{list(labels)}. Correct it, or pass classes=."
                    )
        self._sources = Strings(entry.path for entry in entries)
        self._sizes = np.array([entry.size for entry in entries], np.int64)
        self._objects = Spans(len(entry.objects) for entry in entries)
        self._boxes = np.array([found.box for found in objects], np.float32).reshape(-1, 4)
        self._columns = {
            "labels": np.array([labels[found.name] for found in objects], np.int64),
            "difficult": np.array([found.difficult for found in objects], bool),
        }
        self._masks = None
        declared: dict[Key, roles.Role] = {}
        if mask:
            self._masks = Strings(_mask_file(folder, stem) for stem in chosen)
            declared["mask"] = roles.Mask(fill=_IGNORE)
        super().__init__(_images(folder, chosen), transform, seed, names, declared, exif)

    def annotations(self, index: int, file: ImageFile) -> dict[str, Any]:
        if self._sizes[index].all():  # labelImg writes 0 x 0 when it could not tell
            check_size(file, self._sizes[index].tolist(), self._sources[index])
        rows = self._objects[index]
        leaves = {"boxes": boxes_on(file.size, self._boxes[rows]), **rows_of(self._columns, rows)}
        if self._masks is not None:
            mask = ImageFile(self._masks[index], exif=self._exif)
            check_size(file, mask.size, mask.name)
            leaves["mask"] = mask.mask()
        return {**leaves, "image_id": torch.tensor(index)}


class _Object(NamedTuple):
    name: str
    box: list[float]
    difficult: bool
    line: int


class _Entry(NamedTuple):
    path: str
    filename: str
    size: tuple[int, int]
    objects: list[_Object]
    from_pascal: bool


class _Xml:
    """An annotation file, parsed such that a fault can name its line."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._lines: dict[Element, int] = {}
        builder, parser = TreeBuilder(), expat.ParserCreate(namespace_separator=" ")

        def start(tag: str, attributes: dict[str, str]) -> None:
            self._lines[builder.start(tag.rpartition(" ")[2], attributes)] = (
                parser.CurrentLineNumber
            )

        parser.StartElementHandler = start
        parser.EndElementHandler = lambda tag: builder.end(tag.rpartition(" ")[2])
        parser.CharacterDataHandler = builder.data
        try:
            parser.Parse(Path(path).read_bytes(), True)
        except (expat.ExpatError, LookupError, ValueError) as error:
            raise DataError(f"{path} is not valid XML: {error}.") from None
        self._root = builder.close()

    def entry(self) -> _Entry:
        root = self._root
        if root.tag != "annotation":
            raise self._fault(root, f"a VOC file starts with <annotation>, not <{root.tag}>")
        height, width = (
            round(self._number(root, side)) if _text(root, side) else 0
            for side in ("size/height", "size/width")
        )
        # Only direct children: a person's <part>s have boxes too.
        objects = [self._object(node) for node in root.findall("object")]
        pascal = "VOC20" in _text(root, "source/database")
        return _Entry(self.path, _text(root, "filename"), (height, width), objects, pascal)

    def _object(self, node: Element) -> _Object:
        name, difficult = _text(node, "name"), _text(node, "difficult").lower()
        if not name:
            raise self._fault(node, "the object has no <name>")
        if difficult not in _FLAGS:
            raise self._fault(node, f"<difficult> is 0 or 1, not {difficult!r}")
        box = [self._number(node, f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax")]
        if box[0] > box[2] or box[1] > box[3]:
            raise self._fault(node, f"the box {box} has a minimum above its maximum")
        for attribute in node.iterfind("attributes/attribute[name='rotation']"):
            if self._number(attribute, "value") % 180:
                raise self._fault(node, "the box is rotated. Export it as YOLO oriented boxes")
        return _Object(name, box, _FLAGS[difficult], self._lines[node])

    def _number(self, node: Element, path: str) -> float:
        if (child := node.find(path)) is None:
            raise self._fault(node, f"<{node.tag}> has no <{path}>")
        try:
            if math.fabs(value := float(child.text or "")) < 2**31:
                return value
        except ValueError:
            pass
        raise self._fault(child, f"<{child.tag}> is {child.text!r}, not a number of pixels")

    def _fault(self, node: Element, fault: str) -> DataError:
        return DataError(f"{self.path}, line {self._lines[node]}: {fault}.")


def _text(node: Element, path: str) -> str:
    return (node.findtext(path) or "").strip()


def _inside(root: Path, *names: str) -> Path:
    return next((root / name for name in names if (root / name).is_dir()), root)


def _stem(path: str, folder: Path) -> str:
    return os.path.splitext(os.path.relpath(path, folder))[0].replace(os.sep, "/")


def _read_all(root: Path) -> dict[str, _Entry]:
    folder = _inside(root, "Annotations", "annotations")
    paths = find_files(folder, (".xml",))
    if not paths:
        raise DataError(f"{root} has no XML files, in Annotations or beside the images.")
    return {_stem(path, folder): _Xml(path).entry() for path in paths}


def _find_classes(root: Path, entries: list[_Entry]) -> list[str]:
    for name in _CLASS_FILES:
        if (root / name).is_file():
            lines = [line for _, line in read_lines(root / name)]
            # CVAT follows each name with :colour:parts:actions.
            return [line.rsplit(":", 3)[0] if line.count(":") >= 3 else line for line in lines]
    found = {found.name for entry in entries for found in entry.objects}
    if found <= set(_PASCAL) and any(entry.from_pascal for entry in entries):
        return _PASCAL
    return ["background", *sorted(found - {"background"})]


def _select(entries: dict[str, _Entry], root: Path, split: str, mask: bool) -> dict[str, _Entry]:
    folder = root / "ImageSets" / ("Segmentation" if mask else "Main")
    lists = {path.stem: path for path in sorted(folder.glob("*.txt"))}
    if split not in lists:
        raise DataError(f"{folder} has no split {split!r}. It has {list(lists)}.")
    chosen = {}
    for number, stem in read_lines(lists[split]):
        if stem not in entries:
            raise DataError(f"{lists[split]}, line {number}: {stem!r} has no XML file.")
        chosen[stem] = entries[stem]
    return chosen


def _images(root: Path, entries: dict[str, _Entry]) -> list[str]:
    """The image named like each XML file. ``<filename>`` goes stale, so it comes second."""
    folder = _inside(root, "JPEGImages", "images")
    by_stem: dict[str, list[str]] = {}
    for path in find_files(folder):
        by_stem.setdefault(_stem(path, folder), []).append(path)
    images = []
    for stem, entry in entries.items():
        stated = entry.filename.replace("\\", "/").rpartition("/")[2]
        found = by_stem.get(stem) or by_stem.get(os.path.splitext(stated)[0], [])
        if len(found) > 1:
            found = [path for path in found if os.path.basename(path) == stated]
        if len(found) != 1:
            raise DataError(f"{entry.path}: its image {stated or stem} was not found in {folder}.")
        images += found
    return images


def _mask_file(root: Path, stem: str) -> str:
    path = root / "SegmentationClass" / f"{stem}.png"
    if not path.is_file():
        raise DataError(f"{path} does not exist. Pass a split= of the images that have masks.")
    return str(path)
