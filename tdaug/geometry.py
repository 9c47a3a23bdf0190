"""Maps of the plane, in plain floats. Pixel ``i`` covers ``[i, i + 1)``; sizes are (h, w)."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

Size = tuple[int, int]
Point = tuple[float, float]

EPSILON = 1e-7
"""Coordinates closer than this, in pixels, are the same point."""

_TURNS = {m for p in (1, -1) for q in (1, -1) for m in ((p, 0, 0, q), (0, p, q, 0))}
_new = tuple.__new__  # at half the cost of a named tuple's own constructor


class Matrix(NamedTuple):
    """``(x, y) -> (a x + b y + c, d x + e y + f) / (g x + h y + 1)``."""

    a: float = 1.0
    b: float = 0.0
    c: float = 0.0
    d: float = 0.0
    e: float = 1.0
    f: float = 0.0
    g: float = 0.0
    h: float = 0.0

    @staticmethod
    def shift(x: float, y: float) -> "Matrix":
        return _new(Matrix, (1.0, 0.0, x, 0.0, 1.0, y, 0.0, 0.0))

    @staticmethod
    def scale(x: float, y: float) -> "Matrix":
        return _new(Matrix, (x, 0.0, 0.0, 0.0, y, 0.0, 0.0, 0.0))

    @staticmethod
    def mirror_x(width: float) -> "Matrix":
        return _new(Matrix, (-1.0, 0.0, width, 0.0, 1.0, 0.0, 0.0, 0.0))

    @staticmethod
    def mirror_y(height: float) -> "Matrix":
        return Matrix(1.0, 0.0, 0.0, 0.0, -1.0, height)

    @staticmethod
    def rotation(degrees: float) -> "Matrix":
        """Counter-clockwise as seen on a screen, about the origin. Quarter turns are exact."""
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        if degrees % 90 == 0:
            cos, sin = float(round(cos)), float(round(sin))
        return Matrix(cos, sin, 0.0, -sin, cos, 0.0)

    @staticmethod
    def shear(x_degrees: float, y_degrees: float) -> "Matrix":
        """Along x and then along y, as torchvision's affine shears."""
        x, y = math.tan(math.radians(x_degrees)), math.tan(math.radians(y_degrees))
        return Matrix(1.0, -x, 0.0, -y, 1.0 + x * y, 0.0)

    @staticmethod
    def between(sources: Sequence[Point], targets: Sequence[Point]) -> "Matrix":
        """The perspective map that takes four points to four others."""
        rows = []
        for (x, y), (u, v) in zip(sources, targets, strict=True):
            rows += [(x, y, 1, 0, 0, 0, -u * x, -u * y), (0, 0, 0, x, y, 1, -v * x, -v * y)]
        return Matrix(*np.linalg.solve(rows, np.ravel(targets)).tolist())

    def then(self, other: "Matrix") -> "Matrix":
        """This map followed by ``other``."""
        a, b, c, d, e, f, g, h = self
        p, q, r, s, t, u, v, w = other
        k = 1.0 / ((v * c + w * f + 1.0) or EPSILON)
        return Matrix(
            (p * a + q * d + r * g) * k,
            (p * b + q * e + r * h) * k,
            (p * c + q * f + r) * k,
            (s * a + t * d + u * g) * k,
            (s * b + t * e + u * h) * k,
            (s * c + t * f + u) * k,
            (v * a + w * d + g) * k,
            (v * b + w * e + h) * k,
        )

    def about(self, x: float, y: float) -> "Matrix":
        """The same map with its origin moved to (x, y)."""
        return Matrix.shift(-x, -y).then(self).then(Matrix.shift(x, y))

    def inverse(self) -> "Matrix":
        a, b, c, d, e, f, g, h = self
        k = 1.0 / (a * e - b * d)
        return Matrix(
            (e - f * h) * k,
            (c * h - b) * k,
            (b * f - c * e) * k,
            (f * g - d) * k,
            (a - c * g) * k,
            (c * d - a * f) * k,
            (d * h - e * g) * k,
            (b * g - a * h) * k,
        )

    def apply(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Where a point goes. The coordinates may be numbers, arrays or tensors."""
        a, b, c, d, e, f, g, h = self
        if self.is_affine:
            return a * x + b * y + c, d * x + e * y + f
        depth = g * x + h * y + 1.0
        depth = depth + (depth == 0) * EPSILON  # a point on the horizon is merely far away
        return (a * x + b * y + c) / depth, (d * x + e * y + f) / depth

    def bounds(
        self, left: float, top: float, right: float, bottom: float
    ) -> tuple[float, float, float, float]:
        """The upright rectangle around the image of a rectangle."""
        x0, y0 = self.apply(left, top)
        x1, y1 = self.apply(right, top)
        x2, y2 = self.apply(right, bottom)
        x3, y3 = self.apply(left, bottom)
        return min(x0, x1, x2, x3), min(y0, y1, y2, y3), max(x0, x1, x2, x3), max(y0, y1, y2, y3)

    def keeps_within(self, source: Size, target: Size) -> bool:
        """Whether all of a canvas of size ``source`` lands on one of size ``target``."""
        left, top, right, bottom = self.bounds(0, 0, source[1], source[0])
        return min(left, top, target[1] - right, target[0] - bottom) >= -EPSILON

    @property
    def is_affine(self) -> bool:
        return not (self.g or self.h)

    @property
    def is_upright(self) -> bool:
        """Whether x depends on x alone and y on y alone."""
        return not (self.b or self.d or self.g or self.h)

    @property
    def is_exact(self) -> bool:
        """Whether it takes whole pixels to whole pixels: shifts, mirrors and quarter turns."""
        a, b, c, d, e, f, g, h = self
        return (a, b, d, e) in _TURNS and not (g or h or c % 1 or f % 1)

    @property
    def determinant(self) -> float:
        """How areas grow at the origin. It is negative for a mirror."""
        a, b, c, d, e, f, g, h = self
        return (a - c * g) * (e - f * h) - (b - c * h) * (d - f * g)
