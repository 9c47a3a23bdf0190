"""Drawn mixes of two samples of one size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tdaug import roles
from tdaug.containers import plain, retype
from tdaug.errors import RoleError
from tdaug.fuse import Rect
from tdaug.keys import Key
from tdaug.ops import Warp
from tdaug.pipeline.annotating import Annotator
from tdaug.pipeline.layout import Content, Group
from tdaug.pipeline.mixing.covering import Cover, first_masks, uncovered
from tdaug.pipeline.mixing.labels import Labels
from tdaug.pipeline.mixing.merging import (
    Leaves,
    check_mergeable,
    check_one_size,
    keep_rows,
    merged,
)
from tdaug.pipeline.pixels import allocate_alone, measure
from tdaug.pipeline.scene import Scene

_NO_ROWS = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Overlay:
    """The sample counts ``weight``, and its partner the rest. All objects stay."""

    weight: float
    labels: Labels

    def apply(self, scenes: Sequence[Scene]) -> Content:
        own, other = scenes
        label = self.labels.find(own.layout, own.leaves)
        check_mergeable("MixUp", scenes, label, pastes=False)
        check_one_size("MixUp", own, other)
        mixed = {key: _blend(own.leaves[key], other.leaves[key], self.weight) for key in own.images}
        mixed |= _soft_label(label, own, other, self.weight)
        sides = [own.leaves] if _is_twin(own, other) else [own.leaves, other.leaves]
        return merged(own, sides, mixed)

    def __str__(self) -> str:
        return f"blend, with a weight of {self.weight:.4g} for the sample"


def _is_twin(own: Scene, other: Scene) -> bool:
    """Whether a sample has met itself, as in a batch of one. Its objects must not count twice."""
    rows = [key for group in own.layout.groups for key in group.keys]
    return bool(rows) and all(_same(own.leaves[k], other.leaves[k]) for k in (*rows, *own.images))


def _same(a: object, b: object) -> bool:
    if a is b or not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        return True  # a list may hold anything, so the tensors decide
    return a.device == b.device and not a.is_meta and plain(a).equal(plain(b))


def _blend(own: Tensor, other: Tensor, weight: float) -> Tensor:
    if own.is_floating_point():
        return retype(torch.lerp(plain(other).to(own.dtype), plain(own), weight), own)
    blended = plain(other).float().lerp_(plain(own).float(), weight)
    return retype(blended.add_(0.5).to(own.dtype), own)


def _soft_label(key: Key | None, own: Scene, other: Scene, weight: float) -> Leaves:
    if key is None:
        return {}
    mine, theirs = own.leaves[key], other.leaves.get(key)
    if not isinstance(theirs, Tensor) or theirs.size() != mine.size():
        raise RoleError(
            f"The label {key!r} has shape {tuple(mine.size())}, and the partner has none like it."
        )
    return {key: _blend(mine, theirs, weight)}


@dataclass(frozen=True)
class Cut:
    """A rectangle of the partner replaces that of the sample. Labels are weighed by area."""

    rect: Rect
    labels: Labels

    def apply(self, scenes: Sequence[Scene]) -> Content:
        own, other = scenes
        label = self.labels.find(own.layout, own.leaves)
        check_mergeable("CutMix", scenes, label)
        check_one_size("CutMix", own, other)
        left, top, right, bottom = self.rect
        share = (right - left) * (bottom - top) / (own.size[0] * own.size[1])
        cover, theirs = Cover(self.rect), other.leaves.copy()
        mixed = _pasted(own, other, cover) | _soft_label(label, own, other, 1 - share)
        if _is_twin(own, other):
            return merged(own, [own.leaves], mixed)
        if not share:
            for group in other.layout.groups:
                keep_rows(theirs, group, _NO_ROWS)
        elif other.layout.groups:
            cut = Warp.crop(top, left, bottom - top, right - left)
            annotator = Annotator(other, [cut, Warp.crop(-top, -left, *own.size)])
            annotator.move_all([], True, theirs, other.nodes.copy(), allocate_alone)
        return merged(own, [uncovered(own, cover), theirs], mixed)

    def __str__(self) -> str:
        return f"paste the rectangle {tuple(self.rect)}"


def _pasted(own: Scene, other: Scene, cover: Cover) -> Leaves:
    """The images, and the masks, depth and flow of the whole image."""
    mixed = {}
    for key in (*own.images, *own.layout.loose):
        under, over = plain(own.leaves[key]).clone(), plain(other.leaves[key])
        mixed[key] = retype(under, own.leaves[key])
        if own.layout.roles[key] == roles.Image("HWC"):
            under, over = under.movedim(-1, -3), over.movedim(-1, -3)
        cover.paste(under, over)
    return mixed


@dataclass(frozen=True)
class Paste:
    """These of the partner's objects go on top of the sample, cut out by their masks."""

    rows: tuple[int, ...]

    def apply(self, scenes: Sequence[Scene]) -> Content:
        own, other = scenes
        check_mergeable("CopyPaste", scenes)
        check_one_size("CopyPaste", own, other)
        (pasted, key), theirs = outlined_group(other), other.leaves.copy()
        if self.rows and self.rows[-1] >= other.count(key):
            raise RoleError(f"The plan pastes row {self.rows[-1]} of {key!r}, which is missing.")
        for group in other.layout.groups:
            keep_rows(theirs, group, np.array(self.rows, np.int64) if group is pasted else _NO_ROWS)
        cover = _cover_of(plain(theirs[key]))
        return merged(own, [uncovered(own, cover), theirs], _pasted(own, other, cover))

    def __str__(self) -> str:
        return f"paste the objects {list(self.rows)}"


def outlined_group(scene: Scene) -> tuple[Group, Key]:
    """The objects that can be cut out, and the key of their masks."""
    found = [(g, key) for g in scene.layout.groups if (key := first_masks(scene, g)) is not None]
    if not found:
        raise RoleError(
            f"CopyPaste cuts objects out by their masks, but {list(scene.leaves)} has none. Add "
            "'masks' of shape [N, H, W], or use CutMix."
        )
    if len(found) > 1:
        raise RoleError(
            f"CopyPaste could paste {found[0][1]!r} or {found[1][1]!r}. Keep one group of masks."
        )
    return found[0]


def _cover_of(masks: Tensor) -> Cover:
    measured = measure(masks)
    extents = measured[measured[:, 4] > 0]
    if not len(extents):
        return Cover(Rect(0, 0, 0, 0))
    if masks.dim() > 3:
        raise RoleError(f"CopyPaste needs masks of shape [N, H, W], not {tuple(masks.size())}.")
    rect = Rect(*extents[:, :2].min(0).tolist(), *extents[:, 2:4].max(0).tolist())
    shape = masks.new_zeros(masks.size()[1:], dtype=torch.bool)
    for mask, (left, top, right, bottom, count) in zip(masks, measured.tolist(), strict=True):
        if count:
            shape[top:bottom, left:right] |= mask[top:bottom, left:right].bool()
    return Cover(rect, shape[rect.top : rect.bottom, rect.left : rect.right])
