"""Transforms that blur or sharpen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tdaug.ops import Effect, Op
from tdaug.ops.filters import Blur, InnerSharpening, Median, Sharpening, Streak
from tdaug.pipeline.canvas import Canvas
from tdaug.rng import Rng
from tdaug.transforms.arguments import Arguments, SizeLike, Span
from tdaug.transforms.base import Transform

_WIDEST = 4095


def sharpness(factor: float) -> Op:
    """Pillow's smoothing at factor 0, the image at 1, and further from that smoothing above."""
    return InnerSharpening(factor + (1 - factor) * 5 / 13, (1 - factor) / 13)


@dataclass(frozen=True)
class GaussianBlur(Transform):
    """Blur with a Gaussian whose ``sigma``, in pixels, is one number or is drawn from a range.

    ``kernel_size`` is odd: one number, or (width, height). The image is mirrored at its edges.
    """

    kernel_size: SizeLike
    sigma: Span = (0.1, 2.0)

    effects = Effect.CONVERTS

    def __post_init__(self) -> None:
        check = Arguments(self)
        sides = check.numbers("kernel_size", (1, 2), 1, _WIDEST, whole=True)
        if not all(side % 2 for side in sides):
            check.refuse("kernel_size", "odd")
        sigmas = check.numbers("sigma", (1, 2), 1e-9)
        sigmas = check.pair("sigma") if len(sigmas) == 2 else sigmas * 2
        self._set(_window=(sides[-1], sides[0]), _sigma=sigmas)

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        height, width = self._window
        return [Blur(height, width, rng.uniform(*self._sigma))]


@dataclass(frozen=True)
class _Windowed(Transform):
    """With probability ``p``, a filter of an odd size. One number is the range from 3."""

    blur_limit: SizeLike = 7
    p: float = 0.5

    effects = Effect.CONVERTS

    def __post_init__(self) -> None:
        check = Arguments(self)
        low, high = (3, *check.numbers("blur_limit", (1, 2), 1, _WIDEST, whole=True))[-2:]
        if not (sides := range(low | 1, high + 1, 2)):
            check.refuse("blur_limit", "a number from 3 up, or a range with an odd number in it")
        self._set(_sides=sides)
        check.probability()

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [self._filter(rng.choice(self._sides), rng)] if rng.chance(self.p) else []


@dataclass(frozen=True)
class BoxBlur(_Windowed):
    """Average a square, with probability ``p``.

    Its side is an odd number of pixels in ``blur_limit``: a range, or the end of one from 3.
    """

    def _filter(self, side: int, rng: Rng) -> Op:
        return Blur(side, side, math.inf)


@dataclass(frozen=True)
class MedianBlur(_Windowed):
    """Take the median of a square, with probability ``p``.

    Its side is an odd number of pixels in ``blur_limit``: a range, or the end of one from 3.
    """

    def _filter(self, side: int, rng: Rng) -> Op:
        return Median(side)


@dataclass(frozen=True)
class MotionBlur(_Windowed):
    """Smear along a line, with probability ``p``. It is centred, so that nothing moves.

    Its length is an odd number of pixels in ``blur_limit``: a range, or the end of one from 3.
    ``angle_range`` is in degrees, counter-clockwise from the horizontal.
    """

    angle_range: Span = (0, 360)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(_angles=Arguments(self).span("angle_range"))

    def _filter(self, side: int, rng: Rng) -> Op:
        return Streak(side, rng.uniform(*self._angles))


@dataclass(frozen=True)
class RandomAdjustSharpness(Transform):
    """With probability ``p``, blur (factor 0), keep (1) or sharpen (2 and so on)."""

    sharpness_factor: float
    p: float = 0.5

    effects = Effect.COLOURS

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.number("sharpness_factor", 0)
        check.probability()

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [sharpness(self.sharpness_factor)] if rng.chance(self.p) else []


@dataclass(frozen=True)
class Sharpen(Transform):
    """With probability ``p``, blend in a share ``alpha`` of a sharpened image.

    That image is the 3 x 3 Laplacian plus ``lightness`` times the original, so a lightness
    under 1 also darkens.
    """

    alpha: Sequence[float] = (0.2, 0.5)
    lightness: Sequence[float] = (0.5, 1.0)
    p: float = 0.5

    effects = Effect.COLOURS

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.pair("alpha", 0, 1)
        check.pair("lightness", 0)
        check.probability()

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        if not rng.chance(self.p):
            return []
        alpha, lightness = rng.uniform(*self.alpha), rng.uniform(*self.lightness)
        return [Sharpening(1 + alpha * (7 + lightness), -alpha)]
