"""Operations that make each pixel from its neighbours, or from the whole frame."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import torch

from tdaug.geometry import Size
from tdaug.ops.base import Effect, Filter

Tap = tuple[int, int, float]
"""How far down and to the right a neighbour lies, and its weight."""

_NEGLIGIBLE = 1e-8


class AnyRange(Filter):
    """A filter that does not take floats to lie in 0..1, and so may follow Normalize."""

    __slots__ = ()

    def effects(self, size: Size) -> int:
        return Effect.CONVERTS


@dataclass(slots=True)
class Blur(AnyRange):
    """A Gaussian, cut to a window with odd sides. An infinite ``sigma`` makes it a box."""

    height: int
    width: int
    sigma: float

    def weights(self, side: int) -> list[float]:
        """An odd number of weights along one side, without those too small to matter."""
        half = [math.exp(-0.5 * (i / self.sigma) ** 2) for i in range(side // 2 + 1)]
        half = [weight for weight in half if weight > _NEGLIGIBLE]
        total = 2 * sum(half) - 1
        return [weight / total for weight in half[:0:-1] + half]


class Stencil(Filter):
    """A weighted sum of neighbours, mirrored at the edge. A colour step also clamps to 0..1."""

    __slots__ = ()
    keeps_edge = False
    """Whether the outermost pixels stay as they are."""

    def taps(self) -> list[Tap]:
        raise NotImplementedError

    @property
    def clamps(self) -> bool:
        return not isinstance(self, AnyRange)


@dataclass(slots=True)
class Sharpening(Stencil):
    """Weigh a pixel by ``centre``, and each of the eight next to it by ``around``."""

    centre: float
    around: float

    def taps(self) -> list[Tap]:
        near = (-1, 0, 1)
        return [(y, x, self.around if y or x else self.centre) for y in near for x in near]


@dataclass(slots=True)
class InnerSharpening(Sharpening):
    """The same, for the pixels that have all their neighbours."""

    keeps_edge = True


@dataclass(slots=True)
class Streak(AnyRange, Stencil):
    """Average an odd number of points on a line through each pixel, turned counter-clockwise."""

    length: int
    degrees: float

    def taps(self) -> list[Tap]:
        x, y = math.cos(math.radians(self.degrees)), -math.sin(math.radians(self.degrees))
        reach = self.length // 2
        hits = Counter((round(t * y), round(t * x)) for t in range(-reach, reach + 1))
        return [(*at, count / self.length) for at, count in hits.items()]


@dataclass(slots=True)
class Median(AnyRange):
    """The median of a square with an odd side. The edge pixels repeat outwards."""

    side: int


@dataclass(slots=True)
class Equalize(Filter):
    """Flatten the histogram of each channel, on 256 levels."""


@dataclass(slots=True)
class Clahe(Filter):
    """Equalise tiles, with no level counting for more than ``clip`` times the average."""

    clip: float
    rows: int
    columns: int

    def tile(self, height: int, width: int) -> Size:
        """The size of a tile. Tiles that do not fit exactly overhang, as OpenCV's do."""
        extra = bool(height % self.rows or width % self.columns)
        return height // self.rows + extra, width // self.columns + extra


@dataclass(slots=True)
class Jpeg(Filter):
    """Compress and decompress."""

    quality: int

    culprit = "JPEG"

    def objection(self, channels: int, size: Size, dtype: torch.dtype) -> str | None:
        if channels not in (1, 3):
            return f"it has {channels} channels, not 1 or 3. Put ta.RGB() before it."
        return None


@dataclass(slots=True, eq=False, repr=False)
class Projection(AnyRange):
    """``(frame.flatten() - mean) @ matrix``."""

    matrix: torch.Tensor
    mean: torch.Tensor

    culprit = "LinearTransformation"

    def objection(self, channels: int, size: Size, dtype: torch.dtype) -> str | None:
        if not dtype.is_floating_point:
            return f"it is {dtype}. Put ToDtype(torch.float32, scale=True) before it."
        if channels * size[0] * size[1] != len(self.mean):
            return (
                f"it has {channels} x {size[0]} x {size[1]} values, and the matrix is for "
                f"{len(self.mean)}. Resize or crop it first."
            )
        return None

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Projection) and (
            other is self or (self.matrix.equal(other.matrix) and self.mean.equal(other.mean))
        )

    def __hash__(self) -> int:
        return len(self.mean)

    def __repr__(self) -> str:
        return f"Projection({len(self.mean)} values)"
