"""What is left of a sample's objects when part of its image is pasted over."""

import math

import numpy as np
from torch import Tensor

from tdaug import roles
from tdaug.annotations.arrays import from_host, to_host
from tdaug.annotations.boxes import COLUMNS, converted, pixel_units
from tdaug.containers import retype
from tdaug.engines.torch.elements import chosen
from tdaug.fuse import Rect
from tdaug.keys import Key, name_of
from tdaug.pipeline.annotating import Annotator, blank_of
from tdaug.pipeline.layout import Group
from tdaug.pipeline.mixing.merging import Leaves, keep_rows
from tdaug.pipeline.pixels import measure
from tdaug.pipeline.scene import Scene


class Cover:
    """The pixels that are pasted over: all of a rectangle, or those of it in ``shape``."""

    def __init__(self, rect: Rect, shape: Tensor | None = None) -> None:
        self.shape = shape
        self.window = (..., slice(rect.top, rect.bottom), slice(rect.left, rect.right))

    def paste(self, under: Tensor, over: Tensor) -> None:
        """Write into a ``[..., H, W]`` tensor from another, or from a tensor of one number."""
        over = over[self.window] if over.dim() else over
        if self.shape is not None:
            over = chosen(self.shape.to(under.device), over, under[self.window])
        under[self.window] = over

    def hidden(self, size: tuple[int, int]) -> np.ndarray:
        hidden = np.zeros(size, bool)
        hidden[self.window] = True if self.shape is None else self.shape.numpy(force=True)
        return hidden


def uncovered(scene: Scene, cover: Cover) -> Leaves:
    """The leaves with masks cleared, boxes tightened, and hidden objects dropped."""
    leaves = scene.leaves.copy()
    if scene.layout.groups:
        hidden = cover.hidden(scene.size)
        for group in scene.layout.groups:
            _uncover(scene, group, cover, hidden, leaves)
    return leaves


def first_masks(scene: Scene, group: Group) -> Key | None:
    return next((k for k in group.masks if isinstance(scene.layout.roles[k], roles.Mask)), None)


def _uncover(scene: Scene, group: Group, cover: Cover, hidden: np.ndarray, out: Leaves) -> None:
    found, leaves = scene.layout.roles, scene.leaves
    if not scene.count(group.keys[0]):
        return
    for key in group.masks:
        blank = blank_of(found[key])[0]
        out[key] = retype(leaves[key].clone(), leaves[key])
        cover.paste(out[key], leaves[key].new_tensor(blank))
    for key in group.points:
        out[key] = _points(key, leaves[key], found[key], hidden)
    boxes = Annotator(scene, []).upright_boxes(group)
    if boxes is None:
        return
    extents, shares = boxes.copy(), np.ones(len(boxes))
    outlined = np.zeros(len(boxes), bool)
    if (masks := first_masks(scene, group)) is not None:
        before, after = measure(leaves[masks])[:, 4], measure(out[masks])
        outlined = before > 0
        extents[outlined] = after[outlined, :4]
        shares[outlined] = after[outlined, 4] / before[outlined]
    for row in (~outlined).nonzero()[0]:
        extents[row], shares[row] = _remainder(boxes[row], hidden)

    touched = shares < 1
    if group.boxes and COLUMNS[format := scene.box_format(key := group.boxes[0])] == 4:
        values, tight = to_host(leaves[key]), converted(extents, "XYXY", format)
        units = pixel_units(format, scene.size) if getattr(found[key], "normalized", 0) else 1
        values[touched] = (tight / units)[touched]
        out[key] = from_host(key, values, leaves[key])
    for key in (key for key in group.fields if name_of(key) == "area"):
        out[key] = from_host(key, (to_host(leaves[key]).T * shares).T, leaves[key])
    large = (extents[:, 2:] - extents[:, :2]).min(1) >= scene.options.min_size
    stays = ~touched | (large & (shares > 0) & (shares >= scene.options.min_visibility))
    if not stays.all():
        keep_rows(out, group, stays.nonzero()[0])


def _remainder(box: np.ndarray, hidden: np.ndarray) -> tuple[np.ndarray, float]:
    """The box around what still shows of a box, and the share of its pixels that do."""
    left, top = (max(math.floor(edge), 0) for edge in box[:2])
    right, bottom = (max(math.ceil(edge), 0) for edge in box[2:])
    shown = ~hidden[top:bottom, left:right]
    if shown.all():
        return box, 1.0
    if not shown.any():
        return box, 0.0
    x, y = np.flatnonzero(shown.any(0)) + left, np.flatnonzero(shown.any(1)) + top
    low, high = np.maximum(box[:2], (x[0], y[0])), np.minimum(box[2:], (x[-1] + 1, y[-1] + 1))
    return np.concatenate([low, high]), float(shown.mean())


def _points(key: Key, leaf: Tensor, role: roles.Role, hidden: np.ndarray) -> Tensor:
    if leaf.size(-1) < 3:
        return leaf
    points, (height, width) = to_host(leaf), hidden.shape
    half = 0.5 if getattr(role, "origin", None) == "center" else 0.0
    x, y = points[..., 0] + half, points[..., 1] + half
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    inside[inside] = hidden[y[inside].astype(int), x[inside].astype(int)]
    points[..., 2][inside] = 0
    return from_host(key, points, leaf)
