"""Moves every leaf but the images, and drops the objects that the moves cut away."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tdaug import roles
from tdaug.annotations.arrays import from_host, to_host
from tdaug.annotations.boxes import COLUMNS, Carried, carry, converted, pixel_units, upright
from tdaug.annotations.route import Route
from tdaug.containers import become, retype
from tdaug.errors import RoleError
from tdaug.keys import Key, name_of
from tdaug.ops import Move, Select
from tdaug.pipeline.layout import Group, role_hint
from tdaug.pipeline.pixels import Allocate, Mover, allocate_alone, measure, take_rows
from tdaug.pipeline.scene import Scene


class Annotator:
    """Takes a scene's annotations along a sequence of moves."""

    def __init__(self, scene: Scene, moves: list[Move]) -> None:
        self.scene, self.leaves, self.roles = scene, scene.leaves, scene.layout.roles
        self.route = Route(moves, scene.size)
        self.mover = Mover(moves, scene.size, scene.options)
        self._followed: dict[Key, np.ndarray] = {}

    def move_all(
        self, selects: list[tuple[int, Select]], drops: bool, leaves: dict[Key, Any],
        nodes: dict[Key, torch.Size], allocate: Allocate,
    ) -> None:  # fmt: skip
        """Put the new annotations in ``leaves``. Each selection comes after that many moves."""
        for key in self.scene.layout.loose:
            leaves[key] = self.moved(key, None, allocate)
        for group in self.scene.layout.groups:
            count = self._move_group(group, selects, drops, leaves)
            for node in group.tables if drops else ():
                nodes[node] = torch.Size((count, *nodes[node][1:]))

    def boxes(self, key: Key) -> Carried:
        leaf, format = self.leaves[key], self.scene.box_format(key)
        boxes = to_host(leaf).reshape(-1, COLUMNS[format])
        if not math.isfinite(sum(boxes.ravel().tolist())):
            raise RoleError(f"{key!r} holds a NaN or an infinity. Remove that object's row.")
        if self.roles[key].normalized:  # type: ignore[attr-defined]
            boxes *= pixel_units(format, self.route.source)
        return carry(boxes, format, self.route, getattr(leaf, "clamping_mode", "soft"))

    def upright_boxes(self, group: Group, unturned: bool = False) -> np.ndarray | None:
        """XYXY pixels around a group's objects, from its boxes or else from its masks."""
        if group.boxes:
            key = group.boxes[0]
            return upright(self.boxes(key).boxes, self.scene.box_format(key), unturned)
        return self._extents(group.masks[0]).boxes if group.masks else None

    def _measure(self, key: Key, masks: Tensor) -> np.ndarray:
        """Masks that have been moved with their batch's are here as their measures already."""
        return masks.numpy()[:, :5] if key in self.scene.ready else measure(masks)

    def _extents(self, key: Key) -> Carried:
        return carry(
            self._measure(key, self.leaves[key])[:, :4].astype(np.float64), "XYXY", self.route
        )

    def _outlines(self, group: Group) -> list[Carried]:
        """The boxes by which a group's objects are judged."""
        if group.boxes or (masks := self._masks(group)) is None:
            return [self.boxes(key) for key in group.boxes]
        return [self._extents(masks)]

    def _masks(self, group: Group) -> Key | None:
        return next((key for key in group.masks if isinstance(self.roles[key], roles.Mask)), None)

    def remaining(
        self, group: Group, selects: list[tuple[int, Select]], carried: list[Carried] | None = None
    ) -> np.ndarray:
        """The rows of the objects that no cut and no selection removes."""
        options, stays = self.scene.options, None
        for each in self._outlines(group) if carried is None else carried:
            own = each.stays(options.min_size, options.min_visibility)
            stays = own if stays is None else stays & own
        if stays is None:
            stays = np.ones(self.scene.count(group.keys[0]), bool)
        for done, select in selects:
            stays &= self._selected(group, select, done)
        return stays.nonzero()[0]

    def _move_group(
        self, group: Group, selects: list[tuple[int, Select]], drops: bool, out: dict[Key, Any]
    ) -> int:
        leaves, carried, masks = self.leaves, self._outlines(group), self._masks(group)
        rows = self.remaining(group, selects, carried) if drops else None
        for key in group.masks:
            out[key] = self.moved(key, np.arange(leaves[key].size(0)) if rows is None else rows)

        areas = [key for key in group.fields if name_of(key) == "area"] if self.route.moves else []
        refits = self.scene.options.refit_boxes and bool(group.boxes)
        shown = None
        if rows is None and masks is not None and (areas or refits):
            self.scene.check_rows(group)
        if masks is not None and (rows is not None or areas or refits):
            shown = self.mover.measures.get(masks)
            shown = self._measure(masks, out[masks]) if shown is None else shown
            if rows is not None and 0 in shown[:, 4].tolist():
                # The box may survive a cut that leaves nothing of the object itself.
                gone = (shown[:, 4] == 0) & carried[0].cut[rows]
                gone[gone] = self._measure(masks, take_rows(leaves[masks], rows[gone]))[:, 4] > 0
                if gone.any():
                    left = (~gone).nonzero()[0]
                    rows, shown = rows[left], shown[left]
                    for key in group.masks:
                        out[key] = retype(take_rows(out[key], left), leaves[key])

        for key, (boxes, _) in zip(group.boxes, carried, strict=False):
            boxes = boxes if rows is None else boxes[rows]
            if refits and shown is not None and key == group.boxes[0]:
                boxes = _refitted(boxes, self.scene.box_format(key), shown)
            if self.roles[key].normalized:  # type: ignore[attr-defined]
                boxes /= pixel_units(self.scene.box_format(key), self.route.target)
            out[key] = self._stored(key, boxes)
        for key in group.points:
            out[key] = self.moved(key, rows)
        for key in group.fields:
            leaf = leaves[key]
            if key in areas and carried:
                out[key] = self._area(key, rows, carried[0], masks, shown)
            elif key in areas:  # skeletons alone have no outline to cut
                grown = to_host(leaf) * abs(self.route.matrix.determinant)
                out[key] = self._stored(key, grown if rows is None else grown[rows])
            elif isinstance(self.roles[key], roles.Intrinsics):
                out[key] = self.moved(key, rows)
            elif rows is not None and isinstance(leaf, Tensor):
                out[key] = become(take_rows(out[key], rows), leaf)
            elif rows is not None:
                out[key] = [leaf[row] for row in rows.tolist()]
        return -1 if rows is None else len(rows)

    def _selected(self, group: Group, select: Select, done: int) -> Any:
        moves = list(self.route.moves)
        before = self if done == len(moves) else Annotator(self.scene, moves[:done])
        points = before._points(group.points[0])[..., :2] if group.points else None
        boxes = before.upright_boxes(group, select.unturned)
        keeps = select.keeps(boxes, points, before.route.target)
        return True if keeps is None else keeps

    def _area(
        self, key: Key, rows: np.ndarray | None, boxes: Carried, masks: Key | None, shown: Any
    ) -> Tensor:
        """Areas grow as their masks do, or else as their boxes do."""
        areas, picked = to_host(self.leaves[key]), slice(None) if rows is None else rows
        if areas.shape[:1] != boxes.growth.shape:
            raise RoleError(f"{key!r} has no row for each object: {role_hint(key, 'Keep()')}.")
        growth = boxes.growth[picked]
        if masks is not None:
            before = self._measure(masks, self.leaves[masks])[picked, 4]
            growth = np.where(before > 0, shown[:, 4] / before.clip(1), growth)
        return self._stored(key, (areas[picked].T * growth).T)

    def _stored(self, key: Key, values: np.ndarray) -> Tensor:
        leaf = self.leaves[key]
        meta = {"canvas_size": self.route.target} if hasattr(leaf, "canvas_size") else {}
        return from_host(key, values, leaf, **meta)

    def moved(
        self, key: Key, rows: np.ndarray | None, allocate: Allocate = allocate_alone
    ) -> Tensor:
        """Some rows, or the whole, of a leaf that is not boxes, at the end of the moves."""
        leaf, role = self.leaves[key], self.roles[key]
        if (ready := self.scene.ready.get(key)) is not None:
            return retype(ready if rows is None else take_rows(ready, rows), leaf)
        if isinstance(role, (roles.Mask, roles.Depth)):
            return become(self.mover.move(key, leaf, *blank_of(role), rows, allocate), leaf)
        if isinstance(role, roles.Flow):
            return retype(self._flow(key, rows, allocate), leaf)
        values = self._points(key) if isinstance(role, roles.Keypoints) else self._intrinsics(key)
        return self._stored(key, values if rows is None else values[rows])

    def _points(self, key: Key) -> np.ndarray:
        if key in self._followed:
            return self._followed[key]
        points, role = to_host(self.leaves[key]), self.roles[key]
        assert isinstance(role, roles.Keypoints)
        half = 0.5 if role.origin == "center" else 0.0
        moved, stayed = self.route.follow(points[..., :2] + half)
        points[..., :2] = moved - half
        if points.shape[-1] == 3:
            points[..., 2][~stayed] = 0
        if isinstance(role.flip, tuple) and self.route.mirrors:
            points = np.ascontiguousarray(points[..., role.flip, :])
        self._followed[key] = points
        return points

    def _intrinsics(self, key: Key) -> np.ndarray:
        return np.reshape((*self.route.matrix, 1.0), (3, 3)) @ to_host(self.leaves[key])

    def _flow(self, key: Key, rows: np.ndarray | None, allocate: Allocate) -> Tensor:
        flow, route = self.leaves[key].as_subclass(Tensor), self.route
        if route.has_mirrored_border:
            raise RoleError(
                f"A mirrored border would point the vectors of {key!r} the wrong way. "
                "Use padding_mode='constant' or 'edge'."
            )
        if not route.is_affine:  # each vector then turns in its own way: move both of its ends
            starts = np.moveaxis(np.indices(route.source)[::-1], 0, -1) + 0.5
            ends = starts + np.moveaxis(to_host(flow), -3, -1)
            vectors = np.moveaxis(route.follow(ends)[0] - route.follow(starts)[0], -1, -3)
            return self.mover.move(key, from_host(key, vectors, flow), 0, False, rows, allocate)
        flow = self.mover.move(key, flow, 0, False, rows, allocate)
        a, b, _, d, e, *_ = route.matrix
        if not (b or d):
            return flow.mul_(flow.new_tensor((a, e)).view(2, 1, 1))
        x, y = flow.unbind(-3)
        return torch.stack([a * x + b * y, d * x + e * y], -3)


def blank_of(role: roles.Role) -> tuple[float, bool]:
    """What new pixels get in a mask, a depth map or a flow, and whether it is a mask."""
    if isinstance(role, roles.Mask):
        return role.fill, True
    return role.invalid if isinstance(role, roles.Depth) else 0, False


def _refitted(boxes: np.ndarray, format: str, extents: np.ndarray) -> np.ndarray:
    """Upright boxes drawn tight around their masks. An empty mask leaves its box as it is."""
    if COLUMNS[format] > 4:
        return boxes
    return np.where(extents[:, 4:] > 0, converted(extents[:, :4], "XYXY", format), boxes)
