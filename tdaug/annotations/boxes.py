"""Boxes of any format: carried as polygons, clipped at each canvas, and enclosed once."""

from typing import NamedTuple

import numpy as np

from tdaug.annotations.route import Route, kernels
from tdaug.geometry import Size

COLUMNS = {"XYXY": 4, "XYWH": 4, "CXCYWH": 4, "XYWHR": 5, "CXCYWHR": 5, "XYXYXYXY": 8}
_ANCHORS = {"XYXY": -1.0, "XYWH": 0.0, "CXCYWH": 0.5, "XYWHR": 0.0, "CXCYWHR": 0.5}
_UNIT_SQUARE = np.array([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])


class Carried(NamedTuple):
    boxes: np.ndarray
    """In the format that they came in, in pixels."""
    results: np.ndarray

    @property
    def cut(self) -> np.ndarray:
        return self.results[:, 6] > 0

    @property
    def growth(self) -> np.ndarray:
        """Each box's area now, over its area at the source."""
        return self.results[:, 5]

    def stays(self, min_size: float, min_visibility: float) -> np.ndarray:
        return kernels().judge(self.results, float(min_size), float(min_visibility))


def pixel_units(format: str, size: Size) -> tuple[float, ...]:
    """What normalised boxes are multiplied by to be in pixels."""
    height, width = size
    return ((width, height) * 4)[: COLUMNS[format] // 2 * 2] + (1,) * (COLUMNS[format] % 2)


def carry(boxes: np.ndarray, format: str, route: Route, clamping: str | None = "soft") -> Carried:
    """Move a float64 ``[N, K]`` array, which is used up. With no clamping, nothing is clipped."""
    if COLUMNS[format] > 4:
        return _carry_rotated(boxes, format, route, clamping)
    anchor, (steps, fields) = _ANCHORS[format], route.packed
    results = kernels().carry_upright(
        boxes if clamping else boxes.copy(), anchor, steps, fields, True
    )
    if not clamping:
        kernels().carry_upright(boxes, anchor, steps, fields, False)
    return Carried(boxes, results)


def corners_of(boxes: np.ndarray, format: str) -> np.ndarray:
    """``[N, 4, 2]``: each box's top left corner, then clockwise."""
    if format == "XYXYXYXY":
        return boxes.reshape(-1, 4, 2)
    first, sides = boxes[:, None, :2], boxes[:, None, 2:4]
    if format == "XYXY":
        return first + _UNIT_SQUARE * (sides - first)
    angle = np.radians(boxes[:, 4]) if COLUMNS[format] == 5 else np.zeros(len(boxes))
    axes = np.stack([np.cos(angle), -np.sin(angle)], 1)
    return first + _turned((_UNIT_SQUARE - _ANCHORS[format]) * sides, axes)


def upright(boxes: np.ndarray, format: str, unturned: bool = False) -> np.ndarray:
    """XYXY boxes around boxes of any format, or if ``unturned`` with their centres and sides.

    Swapped corners stay swapped.
    """
    if format == "XYXY":
        return boxes
    if COLUMNS[format] == 4:
        low = boxes[:, :2] - boxes[:, 2:] * _ANCHORS[format]
        return np.concatenate([low, low + boxes[:, 2:]], 1)
    if unturned:
        return upright(converted(boxes, format, "CXCYWHR")[:, :4], "CXCYWH")
    corners = corners_of(boxes, format)
    return np.concatenate([corners.min(1), corners.max(1)], 1)


def converted(boxes: np.ndarray, old: str, new: str) -> np.ndarray:
    """Boxes in another format. It may return ``boxes`` itself."""
    if old == new:
        return boxes
    if COLUMNS[new] == 4:
        boxes = upright(boxes, old)
        low, sides = boxes[:, :2], boxes[:, 2:] - boxes[:, :2]
        return boxes if new == "XYXY" else np.concatenate([low + sides * _ANCHORS[new], sides], 1)
    corners = corners_of(boxes, old)
    if new == "XYXYXYXY":
        return corners.reshape(-1, 8)
    if COLUMNS[old] == 5:
        return np.column_stack([_anchor(corners, new), boxes[:, 2:]])
    along = corners[:, 1] - corners[:, 0]
    return _with_angle(corners, new, np.degrees(np.arctan2(-along[:, 1], along[:, 0])) + 0.0)


def _anchor(corners: np.ndarray, format: str) -> np.ndarray:
    return corners[:, 0] + (corners[:, 2] - corners[:, 0]) * _ANCHORS[format]


def _with_angle(corners: np.ndarray, format: str, angle: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(corners[:, 1:3] - corners[:, :2], axis=2)
    return np.column_stack([_anchor(corners, format), lengths, angle])


def _turned(points: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """``[N, P, 2]`` points, given along and across each of ``[N, 2]`` unit axes."""
    return points[..., :1] * axes[:, None] + points[..., 1:] * (axes[:, None, ::-1] * (-1, 1))


def _carry_rotated(boxes: np.ndarray, format: str, route: Route, clamping: str | None) -> Carried:
    corners = np.ascontiguousarray(corners_of(boxes, format))
    moved = route.follow(corners)[0]
    if route.mirrors:  # keep the corners clockwise, and the first at the top left
        moved = moved[:, [1, 0, 3, 2] if route.matrix.a < route.matrix.e else [3, 2, 1, 0]]
    axes = _axes(moved)
    results = kernels().carry_polygons(corners, axes, *route.packed, True)
    whole = kernels().carry_polygons(corners, axes, *route.packed, False)
    extents = np.where(results[:, 4:5] > 0, results[:, :4], whole[:, :4]) if clamping else whole
    low, sides = extents[:, None, :2], extents[:, None, 2:4] - extents[:, None, :2]
    fitted = _turned(low + _UNIT_SQUARE * sides, axes)
    if clamping == "hard":
        fitted = _shrunk_into(fitted, route.target)
    if format == "XYXYXYXY":
        # A quadrilateral that nothing has clipped keeps its own shape.
        intact = np.isclose(results[:, :4], whole[:, :4]).all(1) & (results[:, 6] == 0)
        intact |= clamping is None
        return Carried(np.where(intact[:, None, None], moved, fitted).reshape(-1, 8), results)
    angle = np.degrees(np.arctan2(-axes[:, 1], axes[:, 0]))
    before = -boxes[:, 4] if route.mirrors else boxes[:, 4]
    angle = np.where(np.isclose(np.cos(np.radians(angle - before)), 1, 0, 1e-14), before, angle)
    return Carried(_with_angle(fitted, format, angle), results)


def _axes(corners: np.ndarray) -> np.ndarray:
    """The direction of each box's width. When a map skews a box, its longer sides set it."""
    along = corners[:, 1] - corners[:, 0] + corners[:, 2] - corners[:, 3]
    across = (corners[:, 3] - corners[:, 0] + corners[:, 2] - corners[:, 1])[:, ::-1] * (1, -1)
    widths, heights = (np.linalg.norm(side, axis=1, keepdims=True) for side in (along, across))
    longest = np.maximum(widths, heights)
    axes = np.where(widths >= heights, along, across) / np.where(longest > 0, longest, 1)
    return np.where(longest > 0, axes, (1.0, 0.0))


def _shrunk_into(corners: np.ndarray, size: Size) -> np.ndarray:
    """Rectangles scaled about their centres until every corner is on the canvas."""
    limit = np.array(size[::-1], np.float64)
    centre = corners.mean(1, keepdims=True)
    reach = np.abs(corners - centre).max(1, keepdims=True)
    room = np.minimum(centre, limit - centre).clip(0)
    scale = np.divide(room, reach, out=np.ones_like(room), where=reach > room).min(2, keepdims=True)
    return centre.clip(0, limit) + (corners - centre) * scale
