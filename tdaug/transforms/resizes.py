"""Transforms that change the resolution."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tdaug.geometry import EPSILON, Size
from tdaug.limits import MAX_PIXELS
from tdaug.ops import Effect, Op, Warp
from tdaug.pipeline.canvas import Canvas
from tdaug.rng import Rng
from tdaug.transforms.arguments import Arguments, InterpolationLike, SizeLike
from tdaug.transforms.base import Transform

MAX_SIDE = math.isqrt(MAX_PIXELS)
"""The longest that the shorter side of an image can be."""


class Resizing(Transform):
    """Base of the transforms that have an ``interpolation`` and an ``antialias``."""

    interpolation: InterpolationLike
    antialias: bool | None
    effects = Effect.MOVES

    def __post_init__(self) -> None:
        check = Arguments(self)
        if not check.flag("antialias") and check.interpolation(lanczos=True) == "lanczos":
            check.refuse("antialias", "True for the Lanczos filter")
        check.interpolation(lanczos=True)

    def resize(self, old: Size, new: Size) -> Warp:
        return Warp.resize(old, new, self.interpolation, self.antialias)  # type: ignore[arg-type]


def _by_short_side(size: Size, short: int | None, longest: int | None = None) -> Size:
    """The size with this shorter side and the same shape, but no longer than ``longest``."""
    least, most = min(size), max(size)
    if short is not None:
        least, most = short, int(short * most / least)
    if longest is not None and (short is None or most > longest):
        least, most = max(int(longest * least / most), 1), longest
    return (most, least) if size[1] <= size[0] else (least, most)


@dataclass(frozen=True)
class Resize(Resizing):
    """Resize to ``(height, width)``, or to a shorter side of ``size`` if that is one number.

    In that case ``max_size`` limits the longer side. With ``size=None`` it sets the longer side.
    """

    size: SizeLike | None
    interpolation: InterpolationLike = "bilinear"
    max_size: int | None = None
    antialias: bool | None = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check = Arguments(self)
        short = None if self.size is None else check.size()[0]
        fixed = isinstance(self.size, tuple) and len(self.size) == 2
        if self.max_size is not None or self.size is None:
            check.number("max_size", (short or 0) + 1, whole=True)
            if fixed:
                check.refuse("max_size", "None when size is a height and a width")
        self._set(_fixed=self.size if fixed else None, _short=short)

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        new = self._fixed or _by_short_side(canvas.size, self._short, self.max_size)
        return [self.resize(canvas.size, new)]


@dataclass(frozen=True)
class RandomResizedCrop(Resizing):
    """Crop a random share ``scale`` of the area, of width over height ``ratio``, and resize it."""

    size: SizeLike
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: InterpolationLike = "bilinear"
    antialias: bool | None = True

    effects = Effect.MOVES | Effect.DROPS

    def __post_init__(self) -> None:
        super().__post_init__()
        check = Arguments(self)
        check.pair("scale", 0)
        self._set(_size=check.size(), _log_ratio=tuple(map(math.log, check.pair("ratio", 1e-9))))

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        rows, columns = canvas.size
        for _ in range(10):
            area = rows * columns * rng.uniform(*self.scale)
            ratio = math.exp(rng.uniform(*self._log_ratio))
            height, width = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < height <= rows and 0 < width <= columns:
                top, left = rng.integer(0, rows - height), rng.integer(0, columns - width)
                break
        else:  # the largest central crop of an allowed shape
            height = max(min(rows, round(columns / self.ratio[0])), 1)
            width = max(min(columns, round(rows * self.ratio[1])), 1)
            top, left = (rows - height) // 2, (columns - width) // 2
        return [Warp.crop(top, left, height, width), self.resize((height, width), self._size)]


def _scaled(size: Size, factor: float) -> Size:
    """Rounded down, but not from a hair under a whole number."""
    return max(int(size[0] * factor + EPSILON), 1), max(int(size[1] * factor + EPSILON), 1)


@dataclass(frozen=True)
class RandomResize(Resizing):
    """Resize the shorter side to a length from ``min_size`` up to, but without, ``max_size``."""

    min_size: int
    max_size: int
    interpolation: InterpolationLike = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check = Arguments(self)
        least = check.number("min_size", 1, MAX_SIDE, whole=True)
        check.number("max_size", least + 1, MAX_SIDE + 1, whole=True)

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        short = rng.integer(self.min_size, self.max_size - 1)
        return [self.resize(canvas.size, _by_short_side(canvas.size, short))]


@dataclass(frozen=True)
class RandomShortestSize(Resizing):
    """Resize the shorter side to one of ``min_size``, but the longer to at most ``max_size``."""

    min_size: SizeLike
    max_size: int | None = None
    interpolation: InterpolationLike = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check = Arguments(self)
        if self.max_size is not None:
            check.number("max_size", 1, whole=True)
        self._set(_shorts=check.numbers("min_size", (), 1, MAX_SIDE, whole=True))

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        factor = rng.choice(self._shorts) / min(canvas.size)
        if self.max_size is not None:
            factor = min(factor, self.max_size / max(canvas.size))
        return [self.resize(canvas.size, _scaled(canvas.size, factor))]


@dataclass(frozen=True)
class ScaleJitter(Resizing):
    """Resize to fit within ``target_size``, times a factor from ``scale_range``.

    As in torchvision, ``target_size`` is a width and then a height.
    """

    target_size: SizeLike
    scale_range: Sequence[float] = (0.1, 2.0)
    interpolation: InterpolationLike = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check = Arguments(self)
        check.pair("scale_range", 1e-6)
        self._set(_target=check.size("target_size"))

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        fit = min(self._target[1] / canvas.height, self._target[0] / canvas.width)
        new = _scaled(canvas.size, fit * rng.uniform(*self.scale_range))
        return [self.resize(canvas.size, new)]
