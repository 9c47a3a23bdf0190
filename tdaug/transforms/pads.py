"""Transforms that place the image on a canvas of another size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from tdaug.geometry import Size
from tdaug.limits import MAX_PIXELS
from tdaug.ops import Effect, Op, Warp
from tdaug.ops.warps import Border
from tdaug.pipeline.canvas import Canvas
from tdaug.rng import Rng
from tdaug.transforms.arguments import Arguments, FillLike, InterpolationLike, SizeLike
from tdaug.transforms.base import Transform
from tdaug.transforms.crops import BORDERS
from tdaug.transforms.resizes import Resizing

Position = Literal["center", "top_left", "top_right", "bottom_left", "bottom_right", "random"]


def _window(inner: Size, outer: Size, position: Position, rng: Rng) -> tuple[int, int, int, int]:
    """The crop that has an image of size ``inner`` at this position on a larger canvas."""
    rows, columns = outer[0] - inner[0], outer[1] - inner[1]
    if position == "center":
        top, left = rows // 2, columns // 2
    elif position == "random":
        top, left = rng.integer(0, rows), rng.integer(0, columns)
    else:
        top, left = rows * position.startswith("bottom"), columns * position.endswith("right")
    return -top, -left, *outer


def _multiple(length: int, divisor: int | None) -> int:
    return length + -length % (divisor or 1)


@dataclass(frozen=True)
class Letterbox(Resizing):
    """Resize to fit within ``size``, keeping the shape, and fill the rest.

    With ``scale_up=False`` a small image is only padded. With a ``stride``, each side is padded
    only to its next multiple of that, and never past ``size``.
    """

    size: SizeLike
    fill: FillLike = 0
    position: Position = "center"
    scale_up: bool = True
    stride: int | None = None
    interpolation: InterpolationLike = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check = Arguments(self)
        check.choice("position", get_args(Position))
        check.flag("scale_up")
        if self.stride is not None:
            check.number("stride", 1, whole=True)
        self._set(_size=check.size(), _fill=check.fill())

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        height, width = self._size
        scale = min(height / canvas.height, width / canvas.width)
        inner = canvas.size
        if scale < 1 or self.scale_up:
            inner = max(round(canvas.height * scale), 1), max(round(canvas.width * scale), 1)
        if self.stride:
            height = min(_multiple(inner[0], self.stride), height)
            width = min(_multiple(inner[1], self.stride), width)
        window = _window(inner, (height, width), self.position, rng)
        return [self.resize(canvas.size, inner), Warp.crop(*window, self._fill)]


@dataclass(frozen=True)
class PadIfNeeded(Transform):
    """Pad up to a least size, and then up to a multiple of each divisor. It never cuts.

    ``min_width`` is ``min_height`` unless it is given. ``position`` is where the image goes.
    """

    min_height: int | None = None
    min_width: int | None = None
    pad_height_divisor: int | None = None
    pad_width_divisor: int | None = None
    position: Position = "center"
    fill: FillLike = 0
    padding_mode: Border = "constant"

    effects = Effect.MOVES

    def __post_init__(self) -> None:
        check = Arguments(self)
        names = ("min_height", "min_width", "pad_height_divisor", "pad_width_divisor")
        if not [check.number(n, 1, whole=True) for n in names if getattr(self, n) is not None]:
            check.refuse("min_height", "given, unless min_width or a divisor is")
        least = self.min_height or 1, self.min_width or self.min_height or 1
        if least[0] * least[1] > MAX_PIXELS:
            check.refuse("min_height", f"at most {MAX_PIXELS:,} pixels, with min_width")
        check.choice("position", get_args(Position))
        check.choice("padding_mode", BORDERS)
        self._set(_least=least, _fill=check.fill())

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        height = _multiple(max(canvas.height, self._least[0]), self.pad_height_divisor)
        width = _multiple(max(canvas.width, self._least[1]), self.pad_width_divisor)
        window = _window(canvas.size, (height, width), self.position, rng)
        return [Warp.crop(*window, self._fill, self.padding_mode)]


@dataclass(frozen=True)
class RandomZoomOut(Transform):
    """With probability ``p``, put the image somewhere on a canvas ``side_range`` times as large."""

    fill: FillLike = 0
    side_range: Sequence[float] = (1.0, 4.0)
    p: float = 0.5

    effects = Effect.MOVES

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.pair("side_range", 1)
        check.probability()
        self._set(_fill=check.fill())

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        if not rng.chance(self.p):
            return []
        zoom = rng.uniform(*self.side_range)
        height, width = int(canvas.height * zoom), int(canvas.width * zoom)
        top = int(rng.uniform(0, height - canvas.height))
        left = int(rng.uniform(0, width - canvas.width))
        return [Warp.crop(-top, -left, height, width, self._fill)]
