"""Transforms that tidy or convert boxes and keypoints, and leave the pixels alone."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torchvision.tv_tensors import BoundingBoxFormat

from tdaug import roles
from tdaug.annotations.boxes import COLUMNS
from tdaug.annotations.edits import (
    ClampBoxes,
    ClampPoints,
    ConvertBoxes,
    DropLoosePoints,
    SetClamping,
)
from tdaug.ops import Effect, Op
from tdaug.ops.selections import KeepLarge, KeepWholeSkeletons
from tdaug.pipeline.canvas import Canvas
from tdaug.pipeline.options import Options
from tdaug.pipeline.script import Script
from tdaug.rng import Rng
from tdaug.transforms.arguments import Arguments
from tdaug.transforms.base import Transform

LabelsGetter = Callable[[Any], Any] | str | None
_MODES = ("soft", "hard", None)


class Editing(Transform):
    """Base of the transforms that draw an ``Edit`` which later moves have to see."""

    effects = Effect.EDITS

    def unfold(self, script: Script) -> None:
        script.step(self)
        script.seal()


@dataclass(frozen=True)
class ConvertBoundingBoxFormat(Transform):
    """Change the format of boxes. A rotated box becomes upright by being enclosed.

    ``normalized=True`` gives units of 0..1, False gives pixels, and None keeps the unit. The
    sample's roles record it, so that later steps and pipelines read the boxes rightly.
    """

    format: str | BoundingBoxFormat
    normalized: bool | None = field(default=None, kw_only=True)

    effects = Effect.EDITS

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.store("format", getattr(self.format, "name", str(self.format)).upper())
        check.choice("format", tuple(COLUMNS))
        check.choice("normalized", (None, True, False))

    def unfold(self, script: Script) -> None:
        script.step(self)
        script.boxes_converted()
        if COLUMNS[str(self.format)] > 4:  # an upright box must turn only once it can
            script.seal()

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [ConvertBoxes(str(self.format), self.normalized)]


@dataclass(frozen=True)
class ClampBoundingBoxes(Editing):
    """Clip boxes to the canvas. With ``"auto"``, each does so in its own ``clamping_mode``."""

    clamping_mode: str | None = "auto"

    def __post_init__(self) -> None:
        Arguments(self).choice("clamping_mode", ("auto", *_MODES))

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [ClampBoxes(self.clamping_mode)]


@dataclass(frozen=True)
class SetClampingMode(Editing):
    """Set how later steps clip ``BoundingBoxes``: ``"soft"``, ``"hard"``, or None for not."""

    clamping_mode: str | None

    def __post_init__(self) -> None:
        Arguments(self).choice("clamping_mode", _MODES)

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [SetClamping(self.clamping_mode)]


@dataclass(frozen=True)
class ClampKeyPoints(Editing):
    """Clip keypoints to 0..W-1 and 0..H-1, so that each names a pixel. Visibility is kept."""

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [ClampPoints()]


def _check_labels_getter(owner: Transform) -> None:
    """Roles say which rows follow an object, so only a key has anything to add."""
    getter = owner.labels_getter
    if not (getter is None or isinstance(getter, str) or callable(getter)):
        Arguments(owner).refuse("labels_getter", "'default', a key, a function or None", TypeError)
    if isinstance(getter, str) and getter != "default":
        owner._set(options=Options({getter: roles.PerObject()}))


@dataclass(frozen=True)
class SanitizeBoundingBoxes(Transform):
    """Drop the objects whose boxes have a side under ``min_size`` or an area under ``min_area``.

    Every per-object leaf follows, so ``labels_getter`` is never needed, and is never called.
    """

    min_size: float = 1.0
    min_area: float = 1.0
    labels_getter: LabelsGetter = "default"

    effects = Effect.SELECTS

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.number("min_size", 0)
        check.number("min_area", 0)
        _check_labels_getter(self)

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [KeepLarge(self.min_size, self.min_area)]


@dataclass(frozen=True)
class SanitizeKeyPoints(Editing):
    """Drop the objects that have a keypoint off the canvas, or of ``[K, 2]`` points, those rows.

    Every per-object leaf follows, so ``labels_getter`` is never needed, and is never called.
    """

    labels_getter: LabelsGetter = None

    effects = Effect.SELECTS | Effect.EDITS

    def __post_init__(self) -> None:
        _check_labels_getter(self)

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [KeepWholeSkeletons(), DropLoosePoints()]
