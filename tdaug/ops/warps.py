"""Operations that move pixels, and every annotation with them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from tdaug.geometry import Matrix, Size
from tdaug.ops.base import Effect, Op

Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos"]
Border = Literal["constant", "edge", "reflect", "symmetric"]


class Fill(NamedTuple):
    """What new pixels get."""

    image: tuple[float, ...] = (0.0,)
    """One value, or one for each channel, in the units of the image's dtype at that step."""
    mask: float | None = None
    """For masks, in place of their role's own fill."""

    def per_channel(self, channels: int) -> tuple[float, ...]:
        return self.image * channels if len(self.image) == 1 else self.image


BLACK = Fill()


@dataclass(slots=True)
class Warp(Op):
    """Map the canvas by ``matrix`` onto a new one of ``size``.

    With ``antialias=None``, only a shrink to under 0.8 is antialiased.
    A border other than ``"constant"`` needs a matrix that moves whole pixels.
    """

    matrix: Matrix
    size: Size
    interpolation: Interpolation = "bilinear"
    antialias: bool | None = None
    fill: Fill = BLACK
    border: Border = "constant"

    @staticmethod
    def crop(
        top: int,
        left: int,
        height: int,
        width: int,
        fill: Fill = BLACK,
        border: Border = "constant",
    ) -> "Warp":
        """A window on the canvas. Where it reaches outside, it pads."""
        return Warp(Matrix.shift(-left, -top), (height, width), "bilinear", None, fill, border)

    @staticmethod
    def resize(
        old: Size, new: Size, interpolation: Interpolation = "bilinear", antialias: bool = True
    ) -> "Warp":
        matrix = Matrix.scale(new[1] / old[1], new[0] / old[0])
        return Warp(matrix, new, interpolation, antialias)

    def effects(self, size: Size) -> int:
        effects = Effect.MOVES
        if not self.matrix.keeps_within(size, self.size):
            effects |= Effect.DROPS
        if self.matrix.determinant < 0:
            effects |= Effect.MIRRORS
        return effects

    def reads_outside(self, size: Size) -> bool:
        """Whether some of the new canvas lies beyond an old one of this size."""
        return not self.matrix.inverse().keeps_within(self.size, size)


class Displace(Op):
    """Bend the canvas, keeping its size. Subclasses are small values that make their field."""

    __slots__ = ()
    size: Size
    interpolation: Interpolation
    fill: Fill

    def field(self) -> np.ndarray:
        """How far in x and y each new pixel looks for its value: contiguous float32 ``[2, h, w]``.

        The grid may be coarser than the canvas. Its corners sit on the centres of the corner
        pixels, and it is read bilinearly. It is asked for several times, so cache a costly one.
        """
        raise NotImplementedError

    def effects(self, size: Size) -> int:
        return Effect.MOVES | Effect.DROPS | Effect.BENDS


Move = Warp | Displace
MOVES = (Warp, Displace)
"""For ``isinstance``, which is quicker with a tuple."""
