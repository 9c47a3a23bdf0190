"""Transforms that map each channel's values to others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from tdaug import formulas
from tdaug.errors import RoleError
from tdaug.ops import Colour, Effect, Op
from tdaug.ops.colour import WHITE
from tdaug.ops.filters import Clahe, Equalize
from tdaug.pipeline.canvas import Canvas
from tdaug.rng import Rng
from tdaug.transforms.arguments import Arguments, Span
from tdaug.transforms.base import Transform

INVERT = Colour(formulas.invert)
AUTOCONTRAST = Colour(formulas.stretch, (), "range")


def posterize(bits: int, dtype: torch.dtype) -> Colour:
    steps = 2**bits
    if dtype.is_floating_point:
        return Colour(formulas.posterize, (float(steps), 0.0, steps - 1.0, 1 / steps))
    # A fused pass has not rounded the value to a level yet, so half a level is added.
    white, step = WHITE[dtype], (WHITE[dtype] + 1) / steps
    return Colour(formulas.posterize, (white / step, 0.5 / step, steps - 1.0, step / white))


def solarize(share: float, dtype: torch.dtype) -> Colour:
    """Invert from this share of white upwards."""
    if not dtype.is_floating_point:  # midway between two levels, where rounding would decide
        share = (math.ceil(share * WHITE[dtype] - 1e-6) - 0.5) / WHITE[dtype]
    return Colour(formulas.solarize, (float(share),))


@dataclass(frozen=True)
class _Toggle(Transform):
    """One fixed operation, with probability ``p``."""

    p: float = 0.5

    effects = Effect.COLOURS

    def __post_init__(self) -> None:
        Arguments(self).probability()

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [self._op] if rng.chance(self.p) else []


@dataclass(frozen=True)
class RandomInvert(_Toggle):
    """Turn each value into white minus itself, with probability ``p``."""

    _op = INVERT


@dataclass(frozen=True)
class RandomAutocontrast(_Toggle):
    """Stretch each channel of a frame to reach from black to white, with probability ``p``."""

    _op = AUTOCONTRAST


@dataclass(frozen=True)
class RandomEqualize(_Toggle):
    """Flatten the histogram of each channel of a frame, on 256 levels, with probability ``p``."""

    _op = Equalize()


@dataclass(frozen=True)
class RandomPosterize(Transform):
    """Keep the highest 0 to 8 ``bits`` of each value, with probability ``p``."""

    bits: int
    p: float = 0.5

    effects = Effect.COLOURS

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.number("bits", 0, 8, whole=True)
        check.probability()

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [posterize(self.bits, canvas.dtype)] if rng.chance(self.p) else []


@dataclass(frozen=True)
class RandomSolarize(Transform):
    """Invert the values from ``threshold`` upwards, with probability ``p``.

    A threshold under 1 is a share of white, for every dtype. From 1 up it is in the image's own
    units, such as 128 for uint8.
    """

    threshold: float
    p: float = 0.5

    effects = Effect.COLOURS

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.number("threshold", 0, max(WHITE.values()))
        check.probability()

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        dtype = canvas.dtype
        share = self.threshold if self.threshold < 1 else self.threshold / WHITE[dtype]
        if share > 1:
            raise RoleError(
                f"{self!r} meets an image of {dtype}, where white is {WHITE[dtype]:g}. Give the "
                "threshold as a share of white, such as 0.5, which suits every dtype."
            )
        return [solarize(share, dtype)] if rng.chance(self.p) else []


@dataclass(frozen=True)
class RandomGamma(Transform):
    """Raise values in 0..1 to a power, with probability ``p``.

    ``gamma_limit`` is in hundredths: (80, 120) draws a power from 0.8 to 1.2.
    """

    gamma_limit: Sequence[float] = (80, 120)
    p: float = 0.5

    effects = Effect.COLOURS

    def __post_init__(self) -> None:
        check = Arguments(self)
        if check.pair("gamma_limit", 0)[0] < 10:
            check.refuse("gamma_limit", "in hundredths and from 10 up, such as (80, 120)")
        check.probability()

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        if not rng.chance(self.p):
            return []
        return [Colour(formulas.gamma, (rng.uniform(*self.gamma_limit) / 100,))]


@dataclass(frozen=True)
class CLAHE(Transform):
    """Equalise the histogram locally, with limited contrast, with probability ``p``.

    No level counts for more than ``clip_limit`` times the average. One number stands for the range
    from 1. ``tile_grid_size`` is the tiles (across, down). An RGB image has its luma equalised.
    """

    clip_limit: Span = 4.0
    tile_grid_size: Sequence[int] = (8, 8)
    p: float = 0.5

    effects = Effect.COLOURS

    def __post_init__(self) -> None:
        check = Arguments(self)
        limits = check.numbers("clip_limit", (1, 2), 1)
        self._set(_clip=check.pair("clip_limit") if len(limits) == 2 else (1, *limits))
        check.numbers("tile_grid_size", (2,), 1, 256, whole=True)
        check.probability()

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        if not rng.chance(self.p):
            return []
        columns, rows = self.tile_grid_size
        return [Clahe(rng.uniform(*self._clip), rows, columns)]
