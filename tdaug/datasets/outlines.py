"""Instance masks kept as polygons or COCO run lengths, and drawn when a sample is read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torchvision import tv_tensors

from tdaug.datasets.ragged import Ragged, Spans

Outline = list[np.ndarray] | np.ndarray
"""Polygons, each ``x0, y0, x1, y1, ...``, or run lengths down the columns that start with zeros."""

_REACH = 2**20
"""The largest polygon coordinate. pycocotools allocates in proportion to the perimeter."""


def parse_outline(segmentation: Any, size: tuple[int, int]) -> Outline:
    """A COCO ``segmentation`` field, checked against its image's height and width."""
    if isinstance(segmentation, dict):
        if tuple(segmentation["size"]) != size:
            raise ValueError(f"its mask is {segmentation['size']}, but its image is {list(size)}")
        counts = segmentation["counts"]
        runs = _runs(counts.encode()) if isinstance(counts, str) else np.array(counts, np.int64)
        if runs.ndim != 1 or runs.sum() != size[0] * size[1] or runs.min() < 0:
            raise ValueError("its run lengths do not add up to the size of its image")
        return runs
    polygons = [np.array(polygon, np.float64) for polygon in segmentation or ()]
    for polygon in polygons:
        if polygon.ndim != 1 or len(polygon) % 2 or not (np.abs(polygon) <= _REACH).all():
            raise ValueError("its segmentation is not a list of polygons [x0, y0, x1, y1, ...]")
    # Two points enclose nothing, and pycocotools would take them for a box.
    return [polygon for polygon in polygons if len(polygon) >= 6]


class Outlines:
    """The outlines of all the objects of a dataset."""

    def __init__(self, outlines: Sequence[Outline]) -> None:
        drawn = [outline if isinstance(outline, list) else [] for outline in outlines]
        self._parts = Spans(map(len, drawn))
        # float64, because rasterising rounds at the tenths of a pixel that files are full of.
        self._polygons = Ragged([part for parts in drawn for part in parts], np.float64)
        self._runs = Ragged([() if isinstance(o, list) else o for o in outlines], np.int32)

    def masks(
        self, rows: slice, size: tuple[int, int], normalized: bool = False
    ) -> tv_tensors.Mask:
        """``[N, H, W]`` zeros and ones. ``normalized`` polygons are in units of the image."""
        masks = np.zeros((rows.stop - rows.start, *size), np.uint8)
        for mask, row in zip(masks, range(rows.start, rows.stop), strict=True):
            parts = self._parts[row]
            polygons = [self._polygons[part] for part in range(parts.start, parts.stop)]
            if normalized:
                polygons = [(polygon.reshape(-1, 2) * size[::-1]).ravel() for polygon in polygons]
            _paint(mask, _rasterise(polygons, size) if polygons else self._runs[row])
        return torch.from_numpy(masks).as_subclass(tv_tensors.Mask)


def _rasterise(polygons: list[np.ndarray], size: tuple[int, int]) -> np.ndarray:
    from pycocotools import mask as coco

    return _runs(coco.merge(coco.frPyObjects(polygons, *size))["counts"])


def _runs(text: bytes) -> np.ndarray:
    """Unpack COCO's compressed runs: signed numbers in groups of 5 bits, lowest group first."""
    codes = np.frombuffer(text, np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero((codes & 0x20) == 0) + 1
    if not len(ends) or ends[-1] != len(codes):
        raise ValueError("its compressed run lengths are cut short")
    lengths = np.diff(ends, prepend=0)
    starts = ends - lengths
    shifts = 5 * (np.arange(len(codes)) - np.repeat(starts, lengths))
    runs = np.add.reduceat((codes & 0x1F) << shifts, starts)
    runs -= (codes[ends - 1] >> 4 & 1) << 5 * lengths
    # From the fourth on, each is stored as its difference from the run two before it.
    runs[1::2] = np.cumsum(runs[1::2])
    runs[2::2] = np.cumsum(runs[2::2])
    return runs


def _paint(mask: np.ndarray, runs: np.ndarray) -> None:
    """Write only the columns that the object occupies."""
    if len(runs) < 2:
        return
    height = len(mask)
    first, lead = divmod(int(runs[0]), height)
    lengths = np.concatenate([[lead], runs[1 : len(runs) // 2 * 2], [0]])
    lengths[-1] = -lengths.sum() % height
    columns = np.repeat((np.arange(len(lengths)) & 1).astype(np.uint8), lengths).reshape(-1, height)
    rows = np.flatnonzero(columns.any(axis=0))
    if len(rows):
        top, bottom = rows[0], rows[-1] + 1
        mask[top:bottom, first : first + len(columns)] = columns[:, top:bottom].T
