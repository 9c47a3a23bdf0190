"""Transforms that mix, reorder or tint the channels of each pixel."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tdaug import formulas
from tdaug.ops import Channels, Colour, Effect, Op
from tdaug.pipeline.canvas import Canvas
from tdaug.rng import Rng
from tdaug.transforms.arguments import Arguments, Span
from tdaug.transforms.base import Transform
from tdaug.transforms.colour import adjust


def _permutation(channels: int, rng: Rng) -> list[Op]:
    return [Channels(tuple(rng.shuffled(range(channels))), channels)]


@dataclass(frozen=True)
class RandomGrayscale(Transform):
    """Turn an image of 1 or 3 channels grey with probability ``p``. It keeps its channels."""

    p: float = 0.1

    effects = Effect.COLOURS

    def __post_init__(self) -> None:
        Arguments(self).probability()

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [Colour(formulas.grey)] if rng.chance(self.p) else []


@dataclass(frozen=True)
class RGB(Transform):
    """Give an image three channels. Grey is repeated, and the alpha of 2 or 4 is dropped."""

    effects = Effect.CONVERTS

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        channels = max(canvas.channel_counts)
        return [
            Channels((0, 0, 0), 2) if channels == 2 else Channels((0, 1, 2), 3 + (channels == 4))
        ]


@dataclass(frozen=True)
class RandomChannelPermutation(Transform):
    """Put the channels in a random order."""

    effects = Effect.CONVERTS

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return _permutation(canvas.common_channels(self), rng)


@dataclass(frozen=True)
class RandomPhotometricDistort(Transform):
    """SSD's colour changes. Each of the four, and a new channel order, has probability ``p``.

    Contrast comes before saturation and hue, or after them, with equal odds.
    """

    brightness: Sequence[float] = (0.875, 1.125)
    contrast: Sequence[float] = (0.5, 1.5)
    saturation: Sequence[float] = (0.5, 1.5)
    hue: Sequence[float] = (-0.05, 0.05)
    p: float = 0.5

    effects = Effect.COLOURS

    def __post_init__(self) -> None:
        check = Arguments(self)
        for name in ("brightness", "contrast", "saturation"):
            check.pair(name, 0)
        check.pair("hue", -0.5, 0.5)
        check.probability()

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        channels, names = canvas.common_channels(self), ["brightness", "saturation", "hue"]
        names.insert(rng.choice((1, 3)), "contrast")
        ops: list[Op] = [
            adjust(name, rng.uniform(*getattr(self, name))) for name in names if rng.chance(self.p)
        ]
        return ops + _permutation(channels, rng) if rng.chance(self.p) else ops


@dataclass(frozen=True)
class HueSaturationValue(Transform):
    """Shift hue, saturation and value, with probability ``p``. Grey pixels stay grey.

    The units are OpenCV's for every dtype: 180 is the circle of hues, and 255 is full saturation
    or value. With ``relative``, saturation and value change by that many percent of themselves.
    """

    hue_shift_limit: Span = 20
    sat_shift_limit: Span = 30
    val_shift_limit: Span = 20
    p: float = 0.5
    relative: bool = field(default=False, kw_only=True)

    effects = Effect.COLOURS

    def __post_init__(self) -> None:
        check = Arguments(self)
        least = -100 if check.flag("relative") else -255
        spans = [check.span(f"{name}_shift_limit", 0, least, 255) for name in ("sat", "val")]
        self._set(_spans=(check.span("hue_shift_limit", 0, -180, 180), *spans))
        check.probability()

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        channels = canvas.common_channels(self)
        if not rng.chance(self.p):
            return []
        hue, *amounts = (rng.uniform(*span) for span in self._spans)
        saturation, value = (
            (1 + a / 100, 0.0) if self.relative else (1.0, a / 255) for a in amounts
        )
        if channels == 1:
            return [Colour(formulas.level, value)]
        return [Colour(formulas.hsv, ((hue / 180 + 0.5) % 1 - 0.5, *saturation, *value))]


@dataclass(frozen=True)
class RGBShift(Transform):
    """Add a number to each of three channels, with probability ``p``.

    The limits are in 255ths of white, for every dtype.
    """

    r_shift_limit: Span = 20
    g_shift_limit: Span = 20
    b_shift_limit: Span = 20
    p: float = 0.5

    effects = Effect.COLOURS

    def __post_init__(self) -> None:
        check = Arguments(self)
        self._set(_spans=tuple(check.span(f"{c}_shift_limit", 0, -255, 255) for c in "rgb"))
        check.probability()

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        if not rng.chance(self.p):
            return []
        return [Colour(formulas.level, (1.0, tuple(rng.uniform(*s) / 255 for s in self._spans)))]
