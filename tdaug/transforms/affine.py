"""Rotations and other warps by a matrix."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from tdaug.geometry import Point, Size
from tdaug.ops import Effect, Matrix, Op, Warp
from tdaug.pipeline.canvas import Canvas
from tdaug.rng import Rng
from tdaug.transforms.arguments import Arguments, FillLike, InterpolationLike, Span
from tdaug.transforms.base import Transform


def _centre(center: Sequence[float] | None, canvas: Canvas) -> Sequence[float]:
    return center or (canvas.width / 2, canvas.height / 2)


def expanded(turn: Matrix, size: Size) -> tuple[Matrix, Size]:
    """The turn onto a canvas that holds all of the old one, with their centres together."""
    height, width = size
    turn = turn.about(width / 2, height / 2)
    left, top, right, bottom = (round(edge, 4) for edge in turn.bounds(0, 0, width, height))
    rows, columns = math.ceil(bottom) - math.floor(top), math.ceil(right) - math.floor(left)
    if not turn.a:  # a quarter turn needs no margin, even between an odd side and an even one
        rows, columns = width, height
    return turn.then(Matrix.shift((columns - width) / 2, (rows - height) / 2)), (rows, columns)


@dataclass(frozen=True)
class RandomRotation(Transform):
    """Turn counter-clockwise by an angle in ``degrees``, about ``center``, which is (x, y).

    With ``expand`` the canvas grows to hold the whole image, so the centre does not matter.
    """

    degrees: Span
    interpolation: InterpolationLike = "bilinear"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: FillLike = 0

    def __post_init__(self) -> None:
        check = Arguments(self)
        if self.center is not None:
            check.numbers("center", (2,))
        effects = Effect.MOVES | (0 if check.flag("expand") else Effect.DROPS)
        self._set(_degrees=check.span("degrees"), _fill=check.fill(), effects=effects)
        self._set(_mode=check.interpolation())

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        turn = Matrix.rotation(rng.uniform(*self._degrees))
        if self.expand:
            turn, size = expanded(turn, canvas.size)
        else:
            turn, size = turn.about(*_centre(self.center, canvas)), canvas.size
        return [Warp(turn, size, self._mode, None, self._fill)]


@dataclass(frozen=True)
class RandomAffine(Transform):
    """Shear, turn clockwise, scale and shift, about ``center``, which is (x, y).

    ``translate`` is the largest shift in x and y, as shares of the canvas. ``shear`` is a range
    of degrees along x, and with four numbers also along y. A scale under 0.8 is antialiased,
    unless ``antialias`` is False.
    """

    degrees: Span
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: Span | None = None
    interpolation: InterpolationLike = "bilinear"
    fill: FillLike = 0
    center: Sequence[float] | None = None
    antialias: bool = field(default=True, kw_only=True)

    effects = Effect.MOVES | Effect.DROPS

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.flag("antialias")
        if self.translate is not None:
            check.numbers("translate", (2,), 0, 1)
        if self.scale is not None:
            check.pair("scale", 1e-6)
        if self.center is not None:
            check.numbers("center", (2,))
        shear = None
        if self.shear is not None:
            shear = check.numbers("shear", (1, 2, 4), -89.9, 89.9)
            shear = shear if len(shear) == 4 else (*check.span("shear"), 0.0, 0.0)
        self._set(_degrees=check.span("degrees"), _shear=shear, _fill=check.fill())
        self._set(_mode=check.interpolation())

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        matrix = Matrix.rotation(-rng.uniform(*self._degrees))
        if self._shear:
            angles = rng.uniform(*self._shear[:2]), rng.uniform(*self._shear[2:])
            matrix = Matrix.shear(*angles).then(matrix)
        if self.scale:
            scale = rng.uniform(*self.scale)
            matrix = matrix.then(Matrix.scale(scale, scale))
        matrix = matrix.about(*_centre(self.center, canvas))
        if self.translate:
            x, y = self.translate[0] * canvas.width, self.translate[1] * canvas.height
            matrix = matrix.then(Matrix.shift(round(rng.uniform(-x, x)), round(rng.uniform(-y, y))))
        return [
            Warp(matrix, canvas.size, self._mode, None if self.antialias else False, self._fill)
        ]


@dataclass(frozen=True)
class RandomPerspective(Transform):
    """With probability ``p``, pull each corner up to ``distortion_scale`` of the way inwards."""

    distortion_scale: float = 0.5
    p: float = 0.5
    interpolation: InterpolationLike = "bilinear"
    fill: FillLike = 0

    effects = Effect.MOVES | Effect.DROPS

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.probability("distortion_scale")
        check.probability()
        self._set(_mode=check.interpolation(), _fill=check.fill())

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        if not rng.chance(self.p) or min(canvas.size) < 2:
            return []
        height, width = canvas.size
        down, across = (int(self.distortion_scale * (side // 2)) for side in canvas.size)
        corners = [(0, 0), (width - 1, 0), (width - 1, height - 1), (0, height - 1)]
        while True:
            pulled = [
                (abs(x - rng.integer(0, across)), abs(y - rng.integer(0, down))) for x, y in corners
            ]
            if pulled == corners:
                return []
            if _is_convex(pulled) and _is_a_view(view := Matrix.between(corners, pulled), canvas):
                return [Warp(view, canvas.size, self._mode, None, self._fill)]


def _is_convex(corners: Sequence[Point]) -> bool:
    """Whether the outline turns clockwise at every corner, so that the image is not folded."""
    triples = ((corners[i - 2], corners[i - 1], corners[i]) for i in range(len(corners)))
    return all((u - x) * (t - v) > (v - y) * (s - u) for (x, y), (u, v), (s, t) in triples)


def _is_a_view(view: Matrix, canvas: Canvas) -> bool:
    """Whether the whole canvas is before the horizon, and a ``Matrix`` can hold the inverse."""
    depth = 1 + min(view.g, 0) * canvas.width + min(view.h, 0) * canvas.height
    return min(depth, abs(view.a * view.e - view.b * view.d)) > 1e-4
