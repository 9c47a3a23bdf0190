"""Transforms that cover parts of an image. Annotations stay: a hidden object is still there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Literal

from tdaug.ops import Effect, Op
from tdaug.ops.paints import Erase, Patch, Shade
from tdaug.pipeline.canvas import Canvas
from tdaug.rng import Rng
from tdaug.transforms.arguments import Arguments
from tdaug.transforms.base import Transform

Paint = float | Sequence[float] | Literal["random"]


def _paint(check: Arguments, name: str, given: Paint) -> tuple[float, ...] | None:
    if not isinstance(given, str):
        return tuple(map(float, check.numbers(name)))
    if given != "random":
        check.refuse(name, "a number, a number for each channel, or 'random'")
    return None


def _placed(height: int, width: int, canvas: Canvas, rng: Rng) -> Patch:
    top, left = rng.integer(0, canvas.height - height), rng.integer(0, canvas.width - width)
    return top, left, height, width


def _erase(patches: list[Patch], fill: tuple[float, ...] | None, rng: Rng) -> list[Op]:
    return [Erase(tuple(patches), fill, 0 if fill else rng.seed())] if patches else []


@dataclass(frozen=True)
class RandomErasing(Transform):
    """Paint over one rectangle, with probability ``p``. It may follow Normalize.

    ``scale`` is its share of the area, and ``ratio`` its height over its width. ``value`` is in
    the image's own units; ``"random"`` is standard normal on floats and uniform on integers.
    The input is never changed.
    """

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: Paint = 0.0
    inplace: bool = False

    effects = Effect.CONVERTS | Effect.MEASURES

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.probability()
        check.pair("scale", 0, 1)
        self._set(_log_ratio=tuple(map(math.log, check.pair("ratio", 1e-6))))
        self._set(_fill=_paint(check, "value", self.value))

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        for _ in range(10 if rng.chance(self.p) else 0):
            area = canvas.height * canvas.width * rng.uniform(*self.scale)
            ratio = math.exp(rng.uniform(*self._log_ratio))
            height, width = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if height < canvas.height and width < canvas.width:
                return _erase([_placed(height, width, canvas, rng)], self._fill, rng)
        return []


@dataclass(frozen=True)
class CoarseDropout(Transform):
    """Paint over several rectangles, with probability ``p``. It may follow Normalize.

    A range of ints is in pixels, and a range of floats up to 1 in shares of the image's side.
    ``fill`` is as RandomErasing's ``value``.
    """

    num_holes_range: Sequence[int] = (1, 2)
    hole_height_range: Sequence[float] = (0.1, 0.2)
    hole_width_range: Sequence[float] = (0.1, 0.2)
    fill: Paint = 0.0
    p: float = 0.5

    effects = Effect.CONVERTS | Effect.MEASURES

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.pair("num_holes_range", 0, whole=True)
        for name in ("hole_height_range", "hole_width_range"):
            low, high = check.pair(name, 0)
            if high > 1 and not (isinstance(low, Integral) and isinstance(high, Integral)):
                check.refuse(name, "two ints, for pixels, or two shares of the side up to 1")
        self._set(_fill=_paint(check, "fill", self.fill))
        check.probability()

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        def side(whole: int, low: float, high: float) -> int:
            if isinstance(low, int) and isinstance(high, int):
                return min(rng.integer(low, high), whole)
            return round(whole * rng.uniform(low, high))

        if not rng.chance(self.p):
            return []
        patches = []
        for _ in range(rng.integer(*self.num_holes_range)):
            height = side(canvas.height, *self.hole_height_range)
            patches.append(_placed(height, side(canvas.width, *self.hole_width_range), canvas, rng))
        return _erase(patches, self._fill, rng)


@dataclass(frozen=True)
class RandomShadow(Transform):
    """Darken random polygons of ``shadow_dimension`` corners, with probability ``p``.

    The corners lie in ``shadow_roi``: left, top, right and bottom, as shares of the image.
    The intensity is the share of the light that a shadow takes away.
    """

    shadow_roi: Sequence[float] = (0, 0.5, 1, 1)
    num_shadows_limit: Sequence[int] = (1, 2)
    shadow_dimension: int = 5
    shadow_intensity_range: Sequence[float] = (0.5, 0.5)
    p: float = 0.5

    effects = Effect.COLOURS | Effect.MEASURES

    def __post_init__(self) -> None:
        check = Arguments(self)
        left, top, right, bottom = check.numbers("shadow_roi", (4,), 0, 1)
        if left >= right or top >= bottom:
            check.refuse("shadow_roi", "(left, top, right, bottom) around some area")
        check.pair("num_shadows_limit", 0, whole=True)
        check.number("shadow_dimension", 3, whole=True)
        check.pair("shadow_intensity_range", 0, 1)
        check.probability()

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        if not (rng.chance(self.p) and (count := rng.integer(*self.num_shadows_limit))):
            return []
        left, top, right, bottom = self.shadow_roi
        polygons = tuple(
            tuple(
                (canvas.width * rng.uniform(left, right), canvas.height * rng.uniform(top, bottom))
                for _ in range(self.shadow_dimension)
            )
            for _ in range(count)
        )
        gains = tuple(1 - rng.uniform(*self.shadow_intensity_range) for _ in polygons)
        return [Shade(polygons, gains)]
