"""Operations that rewrite boxes and keypoints where they are."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torchvision.tv_tensors import BoundingBoxes, BoundingBoxFormat

from tdaug import roles
from tdaug.annotations.arrays import from_host, to_host
from tdaug.annotations.boxes import COLUMNS, carry, converted, pixel_units
from tdaug.annotations.route import Route
from tdaug.containers import become, retype
from tdaug.errors import RoleError
from tdaug.geometry import Size
from tdaug.keys import Key, name_of, parent_of
from tdaug.ops import Edit, Effect
from tdaug.ops.selections import all_on_canvas
from tdaug.resolve import Finding, rank
from tdaug.roles import Role


class AnnotationEdit(Edit):
    __slots__ = ()

    def effects(self, size: Size) -> int:
        return Effect.EDITS


def _read(leaf: torch.Tensor, role: roles.Boxes, size: Size) -> tuple[np.ndarray, str]:
    """The boxes in pixels, and their format."""
    format = leaf.format._name_ if isinstance(leaf, BoundingBoxes) else str(role.format)
    boxes = to_host(leaf).reshape(-1, COLUMNS[format])
    return (boxes * pixel_units(format, size) if role.normalized else boxes), format


@dataclass(slots=True)
class ConvertBoxes(AnnotationEdit):
    """Change the format of boxes, and with ``normalized`` their unit."""

    format: str
    normalized: bool | None

    def apply(self, key: Key, leaf: Any, role: Role | None, size: Size) -> tuple[Any, Role | None]:
        if not isinstance(role, roles.Boxes):
            return leaf, role
        normalized = role.normalized if self.normalized is None else self.normalized
        boxes = converted(*_read(leaf, role, size), self.format)
        if normalized:
            boxes = boxes / pixel_units(self.format, size)
            leaf = leaf if leaf.is_floating_point() else retype(leaf.float(), leaf)
        elif self.format == "CXCYWH" and not leaf.is_floating_point():
            boxes = np.floor(boxes)  # as torchvision does, and the way back then rounds up
        if not isinstance(leaf, BoundingBoxes):
            return from_host(key, boxes, leaf), roles.Boxes(self.format, normalized)
        leaf = from_host(key, boxes, leaf, format=BoundingBoxFormat[self.format])
        return leaf, roles.Boxes(None, normalized)


@dataclass(slots=True)
class ClampBoxes(AnnotationEdit):
    """Clip boxes to the canvas, in their own clamping mode if ``mode`` is ``"auto"``."""

    mode: str | None

    def apply(self, key: Key, leaf: Any, role: Role | None, size: Size) -> tuple[Any, Role | None]:
        if not isinstance(role, roles.Boxes):
            return leaf, role
        mode = getattr(leaf, "clamping_mode", "soft") if self.mode == "auto" else self.mode
        boxes, format = _read(leaf, role, size)
        if mode is not None:
            boxes = carry(boxes, format, Route((), size), mode).boxes
        boxes = boxes / pixel_units(format, size) if role.normalized else boxes
        return from_host(key, boxes, leaf), role


@dataclass(slots=True)
class SetClamping(AnnotationEdit):
    mode: str | None

    def apply(self, key: Key, leaf: Any, role: Role | None, size: Size) -> tuple[Any, Role | None]:
        if isinstance(leaf, BoundingBoxes):
            return become(leaf.clone(), leaf, clamping_mode=self.mode), role
        if isinstance(role, roles.Boxes) and self.mode != "soft":
            raise RoleError(
                f"{key!r} is a plain tensor, which cannot hold a clamping mode. "
                "Wrap it in tv_tensors.BoundingBoxes."
            )
        return leaf, role


@dataclass(slots=True)
class ClampPoints(AnnotationEdit):
    """Clip keypoints to the range of pixel indices. Their visibility stays."""

    def apply(self, key: Key, leaf: Any, role: Role | None, size: Size) -> tuple[Any, Role | None]:
        if not isinstance(role, roles.Keypoints):
            return leaf, role
        points = to_host(leaf)
        places = points[..., :2]
        np.minimum(np.maximum(places, 0), (size[1] - 1.0, size[0] - 1.0), out=places)
        return from_host(key, points, leaf), role


@dataclass(slots=True)
class DropLoosePoints(AnnotationEdit):
    """Remove the rows of ``[K, 2]`` keypoints that are off the canvas, and their labels."""

    rows: Mapping[Key, list[int]] | None = None

    def bound(self, leaves: Mapping[Key, Any], found: Mapping[Key, Finding], size: Size) -> Edit:
        stays: dict[Key, Any] = {}
        for key, (role, _, group) in found.items():
            if isinstance(role, roles.Keypoints) and group is None and rank(leaves[key]) == 2:
                stays[key] = all_on_canvas(to_host(leaves[key])[:, :2], size)
        if not stays:
            return self
        owners = {parent_of(key): key for key in stays}
        objects = {f.group for f in found.values() if f.role and f.role != roles.PerObject()}
        for key, (role, _, _) in found.items():
            points = owners.get(parent_of(key))
            if points is None or parent_of(key) in objects or not rank(leaves[key]):
                continue
            if role == roles.PerObject() or role is None:
                follows = role is not None or name_of(key) in ("labels", "scores")
                alone = [parent_of(k) for k in stays if found[k].role != role].count(parent_of(key))
                if not follows or alone > 1 or len(leaves[key]) != len(stays[points]):
                    raise RoleError(
                        f"{key!r} sits beside {points!r}, and SanitizeKeyPoints can drop points. "
                        f"Declare roles={{{key!r}: ta.roles.Keep()}}, or PerObject() if it "
                        "has a row for each point of the only keypoints in its node."
                    )
                stays[key] = stays[points]
        return replace(self, rows={key: each.nonzero()[0].tolist() for key, each in stays.items()})

    def apply(self, key: Key, leaf: Any, role: Role | None, size: Size) -> tuple[Any, Role | None]:
        if not self.rows or key not in self.rows:
            return leaf, role
        if isinstance(leaf, torch.Tensor):
            return retype(leaf[self.rows[key]], leaf), role
        return [leaf[row] for row in self.rows[key]], role
