"""Transforms that change how an image is held: its type, its dtype and its scale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from tdaug.ops import Cast, Effect, Op, Standardise
from tdaug.ops.colour import WHITE
from tdaug.ops.edits import PICTURE_MODES, CastAnnotations, MarkImages, ToPictures, Untype
from tdaug.pipeline.canvas import Canvas
from tdaug.pipeline.script import Script
from tdaug.rng import Rng
from tdaug.transforms.arguments import Arguments
from tdaug.transforms.base import Transform


@dataclass(frozen=True)
class ToImage(Transform):
    """Make every image a ``tv_tensors.Image``. It keeps the dtype and never rescales."""

    effects = Effect.CONVERTS

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [MarkImages()]


@dataclass(frozen=True)
class ToDtype(Transform):
    """Change the dtype of images. With ``scale``, white stays white: 255 becomes 1.0.

    A dict by tv_tensor type, such as ``{Image: torch.float32, Mask: torch.int64}``, also reaches
    masks, boxes and keypoints. Its key ``"others"`` stands for those of the four not named.
    """

    dtype: torch.dtype | Mapping[Any, torch.dtype | None]
    scale: bool = False

    def __post_init__(self) -> None:
        check = Arguments(self)
        kinds = check.by_kind("dtype") if isinstance(self.dtype, Mapping) else {"image": self.dtype}
        if self.dtype is None or not all(isinstance(d, torch.dtype | None) for d in kinds.values()):
            check.refuse("dtype", "a torch.dtype, or a dict of them by type", TypeError)
        image = kinds.get("image", kinds.get("others"))
        if image is not None and image not in WHITE:
            check.refuse("dtype", "uint8, uint16 or a float type for images")
        ops: list[Op] = [] if image is None else [Cast(image, check.flag("scale"))]
        if any(dtype for kind, dtype in kinds.items() if kind != "image"):
            ops.append(CastAnnotations(dict(kinds)))
        self._set(_ops=ops, effects=Effect.NONE if image is None else Effect.CONVERTS)

    def unfold(self, script: Script) -> None:
        script.step(self)
        if self._ops and type(self._ops[-1]) is CastAnnotations:
            script.seal()  # or a later move would round boxes to their old dtype

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return self._ops


@dataclass(frozen=True)
class Normalize(Transform):
    """``(image - mean) / std`` for each channel of a float image. The input is never changed."""

    mean: Sequence[float] | float
    std: Sequence[float] | float
    inplace: bool = False

    effects = Effect.NORMALISES

    def __post_init__(self) -> None:
        check = Arguments(self)
        mean, std = check.numbers("mean"), check.numbers("std")
        if 0 in std:
            check.refuse("std", "free of zeros")
        if len({len(mean), len(std)} - {1}) > 1:
            check.refuse("std", "as long as mean")
        self._set(_ops=[Standardise(mean, std)])

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return self._ops


@dataclass(frozen=True)
class ToPureTensor(Transform):
    """Make every tv_tensor a plain tensor. The sample's roles keep what the types said."""

    effects = Effect.NONE

    def unfold(self, script: Script) -> None:
        script.step(self)
        script.boxes_converted()

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [Untype()]


@dataclass(frozen=True)
class ToPILImage(Transform):
    """Make every image a Pillow image. Floats in 0..1 become bytes, unless ``mode`` is ``"F"``."""

    mode: str | None = None

    effects = Effect.NONE

    def __post_init__(self) -> None:
        modes = [mode for each in PICTURE_MODES.values() for mode in each]
        Arguments(self).choice("mode", (None, *modes))

    def unfold(self, script: Script) -> None:
        script.step(self)
        script.split()

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [ToPictures(self.mode)]
