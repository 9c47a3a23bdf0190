"""Draws one sample's annotations on a panel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from tdaug import roles
from tdaug.annotations.boxes import COLUMNS, corners_of, pixel_units
from tdaug.errors import RoleError
from tdaug.keys import Key, child_of
from tdaug.resolve import Finding
from tdaug.viz.colours import colour_of
from tdaug.viz.panel import Panel

Classes = Mapping[int, str] | Sequence[str]
Bones = Sequence[tuple[int, int]]

_MOST_TAGS = 40
"""With more objects than this, their names would hide them."""
_HEAD = ((0, 1), (0, 2), (1, 3), (2, 4))
_LIMBS = tuple((joint, joint + 2) for joint in (5, 6, 7, 8, 11, 12, 13, 14))
_COCO_BONES = (*_HEAD, *_LIMBS, (5, 6), (11, 12), (5, 11), (6, 12))


def _array(leaf: Tensor) -> np.ndarray:
    return (leaf.double() if leaf.is_floating_point() else leaf).numpy(force=True)


@dataclass
class Marks:
    leaves: Mapping[Key, Any]
    findings: Mapping[Key, Finding]
    classes: Classes | None
    skeleton: Bones | None

    def draw(self, panel: Panel, keys: Sequence[Key], frame: int, frames: int) -> None:
        """Draw these leaves, masks first, on a panel that shows one of ``frames``."""
        for key in sorted(keys, key=lambda k: not isinstance(self.findings[k].role, roles.Mask)):
            role, _, group = self.findings[key]
            leaf = self.leaves[key]
            if isinstance(role, roles.Mask) and leaf.shape[-2:] == panel.size:
                self._masks(panel, _array(leaf), role, group, frame, frames)
            elif isinstance(role, roles.Boxes):
                self._boxes(panel, key, role, group)
            elif isinstance(role, roles.Keypoints):
                self._keypoints(panel, _array(leaf).astype(float), role, group)
            elif isinstance(role, roles.Intrinsics):  # a cross at the principal point
                cameras = _array(leaf).reshape(-1, 3, 3)
                camera = cameras[frame if len(cameras) == frames else 0]
                for arm in np.eye(2) * max(panel.size) / 30:
                    panel.line(camera[:2, 2] / camera[2, 2] + [arm, -arm], (255, 255, 255))

    def _field(self, group: Key | None, name: str, row: int) -> Any:
        leaf = None if group is None else self.leaves.get(child_of(group, name))
        if isinstance(leaf, Tensor) and leaf.dim() == 1 and row < len(leaf):
            return leaf[row].item()
        return leaf[row] if isinstance(leaf, list) and row < len(leaf) else None

    def _colour(self, group: Key | None, row: int) -> tuple[int, int, int]:
        label = self._field(group, "labels", row)
        return colour_of(label if isinstance(label, int) else row)

    def name_of(self, label: Any) -> str:
        names = self.classes or {}
        names = names if isinstance(names, Mapping) else dict(enumerate(names))
        return str(names.get(label, label))

    def _masks(
        self, panel: Panel, masks: np.ndarray, role: roles.Mask, group: Key | None, frame: int,
        frames: int,
    ) -> None:  # fmt: skip
        for row, mask in enumerate(masks if role.per_object else [masks]):
            planes = mask.reshape(-1, *panel.size)
            for plane in planes[frame : frame + 1] if len(planes) == frames else planes:
                if role.per_object:
                    panel.tint((plane != 0) & (plane != role.fill), self._colour(group, row))
                    continue
                ids, places = np.unique(np.nan_to_num(plane).round(), return_inverse=True)
                colours = np.array([colour_of(int(each)) for each in ids], np.uint8)
                panel.tint((plane != 0) & (plane != role.fill), colours[places.reshape(panel.size)])

    def _boxes(self, panel: Panel, key: Key, role: roles.Boxes, group: Key | None) -> None:
        leaf = self.leaves[key]
        if (given := getattr(leaf, "format", role.format)) is None:
            raise RoleError(
                f"{key!r} is a plain tensor, so its box format is unknown. Wrap it in "
                f"tv_tensors.BoundingBoxes, or pass roles={{{key!r}: ta.roles.Boxes('XYXY')}}."
            )
        format = roles.box_format_name(given)
        boxes = _array(leaf).astype(float).reshape(-1, COLUMNS[format])
        boxes *= pixel_units(format, panel.size) if role.normalized else 1
        outlines = corners_of(boxes, format)
        for row, corners in enumerate(outlines):
            panel.line(corners[[0, 1, 2, 3, 0, 1]], self._colour(group, row))
        for row, corners in enumerate(outlines if len(outlines) <= _MOST_TAGS else ()):
            label, score = self._field(group, "labels", row), self._field(group, "scores", row)
            words = [] if label is None else [self.name_of(label)]
            if words := words + ([] if score is None else [f"{score:.2f}"]):
                highest = corners[np.lexsort(corners.T)[0]]
                panel.tag(highest, " ".join(words), self._colour(group, row))

    def _keypoints(
        self, panel: Panel, points: np.ndarray, role: roles.Keypoints, group: Key | None
    ) -> None:
        if not points.size:
            return
        for row, joints in enumerate(points.reshape(-1, *np.atleast_2d(points).shape[-2:])):
            places = joints[:, :2] + (0.5 if role.origin == "center" else 0)
            seen = (joints[:, 2:] > 0).all(1)
            usual = _COCO_BONES if len(joints) == 17 else ()
            for bone in usual if self.skeleton is None else self.skeleton:
                if max(bone) < len(joints) and seen[list(bone)].all():
                    panel.line(places[list(bone)], self._colour(group, row))
            for joint in seen.nonzero()[0]:  # by joint, so that a swap of left and right shows
                panel.dot(places[joint], colour_of(joint))
