"""Transforms that cut or extend the canvas without resampling."""

from dataclasses import dataclass

from tdaug.geometry import Size
from tdaug.limits import MAX_PIXELS
from tdaug.ops import Effect, Fill, Op, Warp
from tdaug.ops.warps import Border
from tdaug.pipeline.canvas import Canvas
from tdaug.rng import Rng
from tdaug.transforms.arguments import Arguments, FillLike, SizeLike
from tdaug.transforms.base import Transform

BORDERS = ("constant", "edge", "reflect", "symmetric")
Sides = tuple[int, int, int, int]


def _checked_padding(check: Arguments) -> Sides:
    """Left, top, right and bottom, from one number, from (x, y), or from all four."""
    sides = check.numbers("padding", (1, 2, 4), -MAX_PIXELS, MAX_PIXELS, whole=True)
    return sides * (4 // len(sides))  # type: ignore[return-value]


def pad(size: Size, sides: Sides, fill: Fill, border: Border = "constant") -> list[Op]:
    """Negative sides are cut off first, so that a border repeats only what is left."""
    left, top, right, bottom = sides
    height, width = size[0] + top + bottom, size[1] + left + right
    if border == "constant" or min(sides) >= 0:
        return [Warp.crop(-top, -left, height, width, fill, border)]
    cuts = tuple(min(side, 0) for side in sides)
    [cut] = pad(size, cuts, fill)  # type: ignore[arg-type]
    return [cut, Warp.crop(-max(top, 0), -max(left, 0), height, width, fill, border)]


@dataclass(frozen=True)
class Crop(Transform):
    """Cut out a fixed window. Where it reaches past the image, it is filled with zeros."""

    top: int
    left: int
    height: int
    width: int

    effects = Effect.MOVES | Effect.DROPS

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.number("top", -MAX_PIXELS, MAX_PIXELS, whole=True)
        check.number("left", -MAX_PIXELS, MAX_PIXELS, whole=True)
        check.number("width", 1, MAX_PIXELS // check.number("height", 1, whole=True), whole=True)

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [Warp.crop(self.top, self.left, self.height, self.width)]


def centred(outer: int, inner: int) -> int:
    """Where a length starts when centred in another, rounded as torchvision does."""
    return round((outer - inner) / 2) if inner <= outer else -((inner - outer) // 2)


@dataclass(frozen=True)
class CenterCrop(Transform):
    """Cut out the middle. A smaller image is padded with zeros."""

    size: SizeLike

    effects = Effect.MOVES | Effect.DROPS

    def __post_init__(self) -> None:
        self._set(_size=Arguments(self).size())

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        height, width = self._size
        top, left = centred(canvas.height, height), centred(canvas.width, width)
        return [Warp.crop(top, left, height, width)]


@dataclass(frozen=True)
class RandomCrop(Transform):
    """Cut out a window at a random place, after any ``padding``.

    With ``pad_if_needed``, an image that is too small is padded, and otherwise it is refused.
    """

    size: SizeLike
    padding: SizeLike | None = None
    pad_if_needed: bool = False
    fill: FillLike = 0
    padding_mode: Border = "constant"

    effects = Effect.MOVES | Effect.DROPS

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.flag("pad_if_needed")
        check.choice("padding_mode", BORDERS)
        sides = (0, 0, 0, 0) if self.padding is None else _checked_padding(check)
        self._set(_size=check.size(), _sides=sides, _fill=check.fill())

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        (height, width), (left, top, right, bottom) = self._size, self._sides
        rows, columns = canvas.height + top + bottom, canvas.width + left + right
        y, x = max(height - rows, 0), max(width - columns, 0)
        if (x or y) and not self.pad_if_needed:
            raise ValueError(
                f"RandomCrop of {height} x {width} does not fit an image of {rows} x {columns}. "
                "Resize it first, or pass pad_if_needed=True."
            )
        sides = left + x, top + y, right + x, bottom + y
        ops = pad(canvas.size, sides, self._fill, self.padding_mode) if any(sides) else []
        start = rng.integer(0, rows + 2 * y - height), rng.integer(0, columns + 2 * x - width)
        return [*ops, Warp.crop(*start, height, width)]


@dataclass(frozen=True)
class Pad(Transform):
    """Extend each side by ``padding``: one number, (x, y), or (left, top, right, bottom)."""

    padding: SizeLike
    fill: FillLike = 0
    padding_mode: Border = "constant"

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.choice("padding_mode", BORDERS)
        sides = _checked_padding(check)
        effects = Effect.MOVES | (Effect.DROPS if min(sides) < 0 else 0)
        self._set(_sides=sides, _fill=check.fill(), effects=effects)

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return pad(canvas.size, self._sides, self._fill, self.padding_mode)


@dataclass(frozen=True)
class RandomShift(Transform):
    """With probability ``p``, shift by up to ``pad`` whole pixels each way, repeating the edge.

    This is DrQ's pad and crop, done as one copy.
    """

    pad: int = 4
    p: float = 1.0
    fill: FillLike = 0
    padding_mode: Border = "edge"

    effects = Effect.MOVES | Effect.DROPS

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.number("pad", 0, MAX_PIXELS, whole=True)
        check.probability()
        check.choice("padding_mode", BORDERS)
        self._set(_fill=check.fill())

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        if not rng.chance(self.p):
            return []
        top, left = rng.integer(-self.pad, self.pad), rng.integer(-self.pad, self.pad)
        return [Warp.crop(top, left, *canvas.size, self._fill, self.padding_mode)]
