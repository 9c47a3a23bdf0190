"""The kinds of operation, and what each may do to a sample."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from tdaug.geometry import Size
from tdaug.keys import Key
from tdaug.resolve import Finding
from tdaug.roles import Role


class Effect:
    """Bit flags for what a step may do. They decide what a sample has to declare first."""

    NONE = 0
    MOVES = 1
    DROPS = 2
    """It can cut objects away."""
    MIRRORS = 4
    BENDS = 8
    """It moves pixels in a way that no matrix describes."""
    COLOURS = 16
    """It takes float pixels to lie in 0..1."""
    NORMALISES = 32
    CONVERTS = 64
    """It changes images, whatever the range of their values."""
    MEASURES = 128
    """It draws positions on the canvas, so all images must have one size."""
    SELECTS = 256
    """It removes objects without moving anything."""
    EDITS = 512
    """It rewrites boxes or keypoints where they are."""
    COPIES = 1024
    """No step runs. Images are new tensors all the same, as after a step that was skipped."""
    POSES = 2048
    """It is for one object's pose, so even ``[K, ·]`` keypoints are a skeleton."""


class Op:
    """One drawn operation."""

    __slots__ = ()

    def effects(self, size: Size) -> int:
        """What it does to a canvas of this size."""
        return Effect.CONVERTS


class Filter(Op):
    """Changes images only, and needs more than a pixel at a time. It keeps shape and dtype.

    Each engine registers a function for each subclass.
    """

    __slots__ = ()

    def effects(self, size: Size) -> int:
        return Effect.COLOURS

    def objection(self, channels: int, size: Size, dtype: torch.dtype) -> str | None:
        """Why it cannot take such an image, and what to do about it, or None if it can."""
        return None


class Select(Op):
    """Removes objects by where they are at this step."""

    __slots__ = ()
    unturned = False
    """Whether a rotated box is shown turned upright about its centre, and not enclosed."""

    def keeps(self, boxes: np.ndarray | None, points: np.ndarray | None, size: Size) -> Any:
        """A bool for each object of a group, or None to keep all.

        ``boxes`` are their upright ``[N, 4]`` XYXY pixels, and ``points`` their ``[N, K, 2]``
        keypoints. Either is None if the group has none.
        """
        raise NotImplementedError

    def effects(self, size: Size) -> int:
        return Effect.SELECTS


class Edit(Op):
    """Changes the type or the form of leaves. It runs after the pixels and objects have moved."""

    __slots__ = ()

    def bound(self, leaves: Mapping[Key, Any], found: Mapping[Key, Finding], size: Size) -> "Edit":
        """The edit for these leaves, if what it does to one depends on the others."""
        return self

    def apply(self, key: Key, leaf: Any, role: Role | None, size: Size) -> tuple[Any, Role | None]:
        """The new value and role of one leaf. It must not change ``leaf`` in place."""
        raise NotImplementedError

    def effects(self, size: Size) -> int:
        return Effect.NONE
