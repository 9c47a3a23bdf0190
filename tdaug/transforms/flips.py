"""Mirrors and quarter turns, which lose nothing."""

from dataclasses import dataclass

from tdaug.ops import Effect, Matrix, Op, Warp
from tdaug.pipeline.canvas import Canvas
from tdaug.rng import Rng
from tdaug.transforms.affine import expanded
from tdaug.transforms.arguments import Arguments
from tdaug.transforms.base import Transform


@dataclass(frozen=True)
class RandomHorizontalFlip(Transform):
    """Mirror left to right with probability ``p``."""

    p: float = 0.5

    effects = Effect.MOVES | Effect.MIRRORS

    def __post_init__(self) -> None:
        Arguments(self).probability()

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [Warp(Matrix.mirror_x(canvas.width), canvas.size)] if rng.chance(self.p) else []


@dataclass(frozen=True)
class RandomVerticalFlip(Transform):
    """Mirror top to bottom with probability ``p``."""

    p: float = 0.5

    effects = Effect.MOVES | Effect.MIRRORS

    def __post_init__(self) -> None:
        Arguments(self).probability()

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [Warp(Matrix.mirror_y(canvas.height), canvas.size)] if rng.chance(self.p) else []


@dataclass(frozen=True)
class RandomRotate90(Transform):
    """With probability ``p``, turn by none, one, two or three quarters, with equal odds."""

    p: float = 1.0

    effects = Effect.MOVES

    def __post_init__(self) -> None:
        Arguments(self).probability()

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        quarters = rng.integer(0, 3) if rng.chance(self.p) else 0
        turn, size = expanded(Matrix.rotation(90 * quarters), canvas.size)
        return [Warp(turn, size)] if quarters else []
