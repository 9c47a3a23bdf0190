"""Geometric steps that belong to one recipe: top-down pose, DETR and RAFT."""

from collections.abc import Sequence
from dataclasses import dataclass

from tdaug.errors import RoleError
from tdaug.ops import Effect, Matrix, Op, Warp
from tdaug.pipeline.canvas import Canvas
from tdaug.rng import Rng
from tdaug.transforms.arguments import Arguments, FillLike, InterpolationLike, SizeLike, Span
from tdaug.transforms.base import Transform


@dataclass(frozen=True)
class TopDownCrop(Transform):
    """Warp the sample's one box, ``padding`` times as large and unstretched, to fill ``size``.

    The window is shifted by up to ``shift`` of its size with probability ``shift_p``, scaled
    within ``scale``, and turned by up to ``degrees`` with probability ``rotation_p``. Each comes
    from a normal distribution, cut off at one standard deviation.
    """

    size: SizeLike
    padding: float = 1.25
    shift: float = 0.0
    shift_p: float = 0.3
    scale: Span = (1.0, 1.0)
    degrees: float = 0.0
    rotation_p: float = 0.6
    interpolation: InterpolationLike = "bilinear"
    fill: FillLike = 0

    effects = Effect.MOVES | Effect.DROPS | Effect.POSES

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.number("padding", 1e-3)
        check.number("shift", 0)
        check.number("degrees", 0, 180)
        check.probability("shift_p")
        check.probability("rotation_p")
        self._set(_size=check.size(), _scale=check.span("scale", 1, 1e-3))
        self._set(_mode=check.interpolation(), _fill=check.fill())

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        boxes = canvas.boxes()
        if boxes is None or len(boxes) != 1:
            raise RoleError(
                f"TopDownCrop needs one row in 'boxes', not {0 if boxes is None else len(boxes)}. "
                "Make one sample for each person."
            )
        (left, top, right, bottom), (height, width) = boxes[0].tolist(), self._size
        x, y = (left + right) / 2, (top + bottom) / 2
        across, down = max(right - left, 1) * self.padding, max(bottom - top, 1) * self.padding
        if rng.chance(self.shift_p):
            x, y = x + across * self.shift * _bell(rng), y + down * self.shift * _bell(rng)
        low, high = self._scale
        zoom = min(width / across, height / down) / ((low + high + (high - low) * _bell(rng)) / 2)
        turn = Matrix.rotation(self.degrees * _bell(rng) if rng.chance(self.rotation_p) else 0)
        matrix = Matrix.shift(-x, -y).then(turn).then(Matrix.scale(zoom, zoom))
        matrix = matrix.then(Matrix.shift(width / 2, height / 2))
        return [Warp(matrix, self._size, self._mode, None, self._fill)]


def _bell(rng: Rng) -> float:
    while abs(value := rng.normal()) > 1:
        pass
    return value


@dataclass(frozen=True)
class RandomSizeCrop(Transform):
    """Crop a window with each side from ``min_size`` to ``max_size``, where the image allows."""

    min_size: int
    max_size: int

    effects = Effect.MOVES | Effect.DROPS

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.number("max_size", check.number("min_size", 1, whole=True), whole=True)

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        height, width = (
            rng.integer(min(self.min_size, side), min(self.max_size, side)) for side in canvas.size
        )
        top, left = rng.integer(0, canvas.height - height), rng.integer(0, canvas.width - width)
        return [Warp.crop(top, left, height, width)]


@dataclass(frozen=True)
class RandomStretch(Transform):
    """With probability ``p``, resize by 2 to a power in ``scale``, leaving room for a ``crop``.

    With probability ``stretch_p``, each axis has up to ``stretch`` more or less in its power. An
    image that is smaller than the crop is always resized.
    """

    crop: SizeLike
    scale: Sequence[float] = (-0.2, 0.5)
    stretch: float = 0.2
    stretch_p: float = 0.8
    p: float = 0.8

    effects = Effect.MOVES

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.pair("scale", -16, 16)
        check.number("stretch", 0, 16)
        check.probability("stretch_p")
        check.probability()
        self._set(_crop=check.size("crop"))

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        sides = list(zip(self._crop, canvas.size, strict=True))
        if not rng.chance(self.p) and all(crop <= side for crop, side in sides):
            return []
        least = max((crop + 8) / side for crop, side in sides)
        power, reach = rng.uniform(*self.scale), self.stretch * rng.chance(self.stretch_p)
        height, width = (
            round(side * max(2 ** (power + rng.uniform(-reach, reach)), least))
            for side in canvas.size
        )
        return [Warp.resize(canvas.size, (height, width))]
