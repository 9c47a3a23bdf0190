"""Operations that remove objects by their size or their place."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tdaug.geometry import EPSILON, Size
from tdaug.ops.base import Select


@dataclass(slots=True)
class KeepLarge(Select):
    """Keep the objects whose boxes have sides and an area of at least this, on the canvas."""

    min_size: float
    min_area: float

    unturned = True

    def keeps(self, boxes: np.ndarray | None, points: np.ndarray | None, size: Size) -> Any:
        if boxes is None:
            return None
        sides = np.minimum(boxes[:, 2:], size[::-1]) - np.maximum(boxes[:, :2], 0) + EPSILON
        width, height = sides.T
        return (np.minimum(width, height) >= self.min_size) & (width * height >= self.min_area)


@dataclass(slots=True)
class KeepCentred(Select):
    """Keep the objects whose centres lie strictly inside a window."""

    left: int
    top: int
    right: int
    bottom: int

    def keeps(self, boxes: np.ndarray | None, points: np.ndarray | None, size: Size) -> Any:
        if boxes is None:
            return None
        x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).T
        return (self.left < x) & (x < self.right) & (self.top < y) & (y < self.bottom)


@dataclass(slots=True)
class KeepWholeSkeletons(Select):
    """Keep the objects whose keypoints all lie on a pixel of the canvas."""

    def keeps(self, boxes: np.ndarray | None, points: np.ndarray | None, size: Size) -> Any:
        return None if points is None else all_on_canvas(points, size)


def all_on_canvas(points: np.ndarray, size: Size) -> Any:
    """A bool for each row of ``[N, ..., 2]`` points."""
    return ((points >= 0) & (points < size[::-1])).all(tuple(range(1, points.ndim)))
