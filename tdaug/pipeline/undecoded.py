"""An image that is decoded only once the plan is drawn, at a smaller scale if the plan allows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import torch
from torchvision import tv_tensors

from tdaug.geometry import EPSILON, Matrix, Size
from tdaug.ops import Op, Warp

_FACTORS = (8, 4, 2)
_LEFT_TO_RESIZE = 2.0
"""The resize still has to shrink this much, so that its filter and not the decoder's decides."""


class Source(Protocol):
    size: Size

    def image(self) -> tv_tensors.Image: ...

    def reduced(self, factor: int) -> tuple[tv_tensors.Image, Matrix]: ...


class Undecoded(tv_tensors.Image):
    """Has the shape of a uint8 RGB image. It is on the meta device, so reading it is an error."""

    source: Source

    @staticmethod
    def of(source: Source) -> "Undecoded":
        empty = torch.empty((3, *source.size), dtype=torch.uint8, device="meta")
        image = empty.as_subclass(Undecoded)
        image.source = source
        return image

    def decode_for(self, ops: Sequence[Op]) -> tuple[tv_tensors.Image, Sequence[Op]]:
        """Pixels, and the operations that make of them what ``ops`` would of the whole image."""
        found = _opening_resize(ops, self.source.size)
        if found is not None:
            position, resize, matrix = found
            shrink = 1 / max(abs(resize.matrix.a), abs(resize.matrix.e))
            for factor in _FACTORS:
                if shrink >= factor * _LEFT_TO_RESIZE:
                    image, placement = self.source.reduced(factor)
                    shortcut = _crop_and_resize(placement.then(matrix), resize)
                    return image, [*shortcut, *ops[position + 1 :]]
        return self.source.image(), ops


def decoded(leaf: Any) -> Any:
    """Any leaf, with its pixels."""
    return leaf.source.image() if type(leaf) is Undecoded else leaf


def _opening_resize(ops: Sequence[Op], size: Size) -> tuple[int, Warp, Matrix] | None:
    """An antialiased resize after nothing but crops and flips, and their combined map."""
    matrix = Matrix()
    for position, op in enumerate(ops):
        if not (isinstance(op, Warp) and op.matrix.is_upright) or op.reads_outside(size):
            break
        matrix, size = matrix.then(op.matrix), op.size
        if not op.matrix.is_exact:
            return (
                (position, op, matrix) if op.antialias and op.interpolation != "nearest" else None
            )
    return None


def _crop_and_resize(matrix: Matrix, resize: Warp) -> list[Op]:
    """The crop keeps the resize's filter from reading what the original crop had cut away."""
    left, top, right, bottom = matrix.inverse().bounds(0, 0, *resize.size[::-1])
    left, top = math.floor(left + EPSILON), math.floor(top + EPSILON)
    height, width = math.ceil(bottom - EPSILON) - top, math.ceil(right - EPSILON) - left
    from_crop = Matrix.shift(left, top).then(matrix)
    return [Warp.crop(top, left, height, width), replace(resize, matrix=from_crop)]
