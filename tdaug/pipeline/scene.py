"""One sample at the boundary of a run of steps: resolved, checked and measured."""

from collections.abc import Mapping
from typing import Any

import PIL.Image
import torch
from torch import Tensor
from torchvision import tv_tensors

from tdaug import roles
from tdaug.annotations.arrays import to_host
from tdaug.annotations.boxes import COLUMNS
from tdaug.errors import RoleError
from tdaug.geometry import Size
from tdaug.images import to_image, to_mask
from tdaug.keys import Key
from tdaug.ops import Effect
from tdaug.ops.colour import WHITE
from tdaug.pipeline.checks import (
    Needs,
    after_normalize,
    check_structure,
    suggested_role,
    undeclared,
)
from tdaug.pipeline.layout import SPATIAL, Content, Group, layout_of, role_hint
from tdaug.pipeline.options import Options
from tdaug.resolve import find_roles
from tdaug.tensors import dtype_of, shape_of

_BOXES_ARE_ROWS = (
    "One box is boxes[None]. For boxes that differ by frame, stack a sample for each frame and "
    "name that dim 'time'"
)
_PLACES = Effect.MOVES | Effect.SELECTS | Effect.EDITS
_REMOVES = Effect.DROPS | Effect.SELECTS


class Scene:
    """A sample whose leaves have their roles. Subclass torch functions must be off around it."""

    __slots__ = ("images", "layout", "leaves", "nodes", "options", "ready", "size")

    def __init__(self, content: Content, options: Options) -> None:
        layout = layout_of(content, options)
        if layout.pictures:
            content = content._replace(leaves=_from_pictures(content.leaves, layout.roles))
            layout = layout_of(content, options)
        self.leaves, self.nodes, _ = content
        self.layout, self.options = layout, options
        self.images: dict[Key, Tensor] = {}
        """Each image as ``[..., C, H, W]``. It may be the leaf itself, with its type."""
        self.size: Size = (0, 0)
        self.ready: dict[Key, Tensor] = {}
        """New leaves that have been made already, with those of the rest of the batch."""

    def check(self, needs: Needs) -> None:
        """Refuse a sample that steps with these needs could get wrong, and find its canvas."""
        layout, leaves, effects = self.layout, self.leaves, needs.effects
        if effects not in layout.cleared:
            check_structure(layout, leaves, self.options, needs)
            layout.cleared.add(effects)
        if needs.late_colour and layout.images:
            raise after_normalize(layout.images[0], needs.late_colour.culprit(Effect.COLOURS))
        sizes = {}
        for key in layout.images:
            sizes[key] = self._take_image(key)
        placed = effects & _PLACES
        for key in layout.others if placed or not sizes else ():
            if size := self._size_of(key):
                sizes[key] = size
        if sizes:
            self.size = next(iter(sizes.values()))
        elif placed:
            raise RoleError(
                f"Nothing gives the size of the canvas that {layout.spatial[0]!r} lies on. Include "
                "the image, or wrap it in a tv_tensor that has a canvas_size."
            )
        if len(sizes) > 1 and (placed or effects & Effect.MEASURES):
            self._check_one_size(sizes)
        if effects & Effect.MOVES:
            for key in layout.suspects:
                self._check_suspect(key, needs)
        if effects & _REMOVES:
            for group in layout.groups:
                self.check_rows(group)

    def _check_suspect(self, key: Key, needs: Needs) -> None:
        leaf = self.leaves[key]
        first = _first_in(leaf)
        shape = tuple(getattr(first, "shape", ()))
        fits = self.size in (shape[-2:], shape[-3:-1])
        if first is not leaf and (fits or _is_placed(first) or (shape and suggested_role(key))):
            is_coco = isinstance(first, Mapping) and "bbox" in first
            records = " For COCO's records, use ta.datasets.Coco or wrap." if is_coco else ""
            raise RoleError(
                f"{key!r} is a list of things on the canvas, and {needs.who(Effect.MOVES)} would "
                "leave them behind. Stack them into one tensor, give each a key of its own, or "
                f"declare {role_hint(key, 'Keep()')}.{records}"
            )
        if fits:
            role = "Image()" if "image" in str(key) or "img" in str(key) else "Mask()"
            raise undeclared(key, "has the image's height and width", role, needs)

    def _take_image(self, key: Key) -> Size:
        image = self.leaves[key]
        role, why, _ = self.layout.findings[key]
        shape = (*shape_of(image),)
        if role.layout == "HWC":  # type: ignore[union-attr]
            image = image.movedim(-1, -3)
            shape = (*shape_of(image),)
        elif shape[-1] in (1, 3, 4) and min(shape[-3:-1]) > 4 and why in ("its name", "its type"):
            raise RoleError(
                f"{key!r} has shape {tuple(shape)}, which looks channels-last. Declare "
                f"roles={{{key!r}: ta.roles.Image(layout='HWC')}}, or convert the array with "
                "ta.to_image. If it is channels-first after all, declare ta.roles.Image()."
            )
        if dtype_of(image) not in WHITE:
            raise RoleError(
                f"{key!r} is an image of {image.dtype}. Convert it to uint8, uint16 or a float."
            )
        if 0 in shape[-3:]:
            raise RoleError(f"{key!r} has shape {tuple(shape)}, and so no pixels.")
        self.images[key] = image
        return shape[-2:]  # type: ignore[return-value]

    def _size_of(self, key: Key) -> Size | None:
        """The canvas that an annotation claims, if it claims one."""
        leaf, role = self.leaves[key], self.layout.roles[key]
        shape = shape_of(leaf)
        wanted = None
        if isinstance(role, roles.Boxes):
            format = self.box_format(key)
            if leaf.numel() and (len(shape) != 2 or shape[1] != COLUMNS[format]):
                wanted = f"[N, {COLUMNS[format]}] for {format} boxes. {_BOXES_ARE_ROWS}"
            elif role.normalized and leaf.numel():
                _check_normalized(key, leaf)
        elif isinstance(role, roles.Keypoints):
            if shape[-1] not in (2, 3):
                wanted = "[..., 2], or [..., 3] with visibility"
            elif isinstance(role.flip, tuple) and (
                shape[-2:-1] != (len(role.flip),)
                or (len(shape) == 2 and self.layout.findings[key].group is not None)
            ):
                wanted = f"[N, {len(role.flip)}, {shape[-1]}], a joint for each entry of flip="
        elif isinstance(role, roles.Intrinsics):
            wanted = (
                None if shape[-2:] == (3, 3) and leaf.is_floating_point() else "float [..., 3, 3]"
            )
        elif isinstance(role, roles.Flow) and not (shape[-3] == 2 and leaf.is_floating_point()):
            wanted = "float [..., 2, H, W]"
        else:
            return shape[-2], shape[-1]
        if wanted:
            raise RoleError(f"{key!r} has shape {tuple(shape)}, but has to be {wanted}.")
        size = getattr(leaf, "canvas_size", None)
        return size and (int(size[0]), int(size[1]))

    def box_format(self, key: Key) -> str:
        leaf, declared = self.leaves[key], self.layout.roles[key].format  # type: ignore[attr-defined]
        if not isinstance(leaf, tv_tensors.BoundingBoxes):
            return declared
        if declared not in (None, leaf.format._name_):
            raise RoleError(
                f"{key!r} is declared as {declared}, but its type says {leaf.format.name}. "
                "Correct one of them, or leave the format out of the role."
            )
        return leaf.format._name_

    def _check_one_size(self, sizes: dict[Key, Size]) -> None:
        for key, size in sizes.items():
            if size != self.size:
                first = next(iter(sizes))
                if hasattr(self.leaves[key], "canvas_size"):
                    what, fix = "canvas_size", "A canvas_size is the image's (height, width)."
                elif self.leaves[key].shape[-3:-1] == self.size:
                    what, fix = "size", "It looks channels-last: put its height and width last."
                else:
                    what, fix = "size", "Make them agree, or give each a Compose(..., keys=[...])."
                raise RoleError(
                    f"{key!r} has {what} {size}, but {first!r} has {self.size}, and they share "
                    f"one draw. {fix}"
                )

    def count(self, key: Key) -> int:
        """How many objects a leaf has rows for, or -1."""
        leaf = self.leaves[key]
        if not isinstance(leaf, Tensor):
            return len(leaf)
        shape = shape_of(leaf)
        if 0 in shape and isinstance(self.layout.roles[key], roles.Boxes):
            return 0  # BoundingBoxes([]) has shape [1, 0]
        return shape[0] if shape else -1

    def check_rows(self, group: Group) -> None:
        first, *rest = group.keys
        count = self.count(first)
        for key in rest:
            if self.count(key) != count:
                raise RoleError(
                    f"{key!r} has {max(self.count(key), 0)} rows, but {first!r} has {count} "
                    "objects. Give other objects a nested node of their own, and declare what is "
                    f"not per-object: {role_hint(key, 'Keep()')}."
                )


def _first_in(leaf: Any) -> Any:
    """The first item of a list, however deep in further lists, or else the leaf itself."""
    if isinstance(leaf, list | tuple):
        for item in map(_first_in, leaf):
            if not isinstance(item, list | tuple):
                return item
    return leaf


def _is_placed(item: Any) -> bool:
    """Whether an item of a list lies on the canvas, or holds something that does."""
    if not isinstance(item, Mapping):
        return isinstance(item, tv_tensors.TVTensor | PIL.Image.Image)
    found = find_roles({str(name): value for name, value in item.items()}, (), {}, {})
    return any(isinstance(each.role, SPATIAL) for each in found.values())


def _check_normalized(key: Key, boxes: Tensor) -> None:
    """A normalised box may overhang, but not by several canvases."""
    measured = boxes.is_cpu and getattr(boxes, "clamping_mode", "soft") is not None
    if not boxes.is_floating_point() or (measured and to_host(boxes)[:, :4].max() > 4):
        raise RoleError(
            f"{key!r} is declared normalized, but holds {boxes.dtype} values up to "
            f"{boxes.max():g}, which look like pixels. Declare normalized=False."
        )


def _from_pictures(leaves: dict[Key, Any], found: dict[Key, roles.Role]) -> dict[Key, Any]:
    def converted(leaf: Any, role: roles.Role | None) -> Any:
        if not isinstance(leaf, PIL.Image.Image):
            return leaf
        if isinstance(role, roles.Image):
            image = to_image(leaf)
            return image.movedim(-3, -1) if role.layout == "HWC" else image
        if isinstance(role, roles.Depth):
            return to_mask(leaf).as_subclass(torch.Tensor)
        return to_mask(leaf) if isinstance(role, roles.Mask) else leaf

    return {key: converted(leaf, found.get(key)) for key, leaf in leaves.items()}
