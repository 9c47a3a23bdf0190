"""Transforms that change each pixel's colour by itself."""

from dataclasses import dataclass

from tdaug import formulas
from tdaug.ops import Channels, Colour, Effect, Op
from tdaug.pipeline.canvas import Canvas
from tdaug.rng import Rng
from tdaug.transforms.arguments import Arguments, Span
from tdaug.transforms.base import Transform


def adjust(name: str, amount: float) -> Colour:
    """Brightness, contrast or saturation by a factor, or hue by a share of the circle."""
    if name == "contrast":
        return Colour(formulas.blend, (amount,), "mean")
    return Colour(getattr(formulas, name), (amount,))


@dataclass(frozen=True)
class ColorJitter(Transform):
    """Change brightness, contrast, saturation and hue, by random amounts in a random order.

    The first three are factors around 1, and ``hue`` is a share of the circle, up to 0.5.
    """

    brightness: Span | None = None
    contrast: Span | None = None
    saturation: Span | None = None
    hue: Span | None = None

    effects = Effect.COLOURS

    def __post_init__(self) -> None:
        check, spans = Arguments(self), []
        for name in ("brightness", "contrast", "saturation", "hue"):
            if getattr(self, name) is not None:
                neutral, *limits = (0.0, -0.5, 0.5) if name == "hue" else (1.0, 0.0)
                if (span := check.span(name, neutral, *limits)) != (neutral, neutral):
                    spans.append((name, *span))
        self._set(_spans=tuple(spans))

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [
            adjust(name, rng.uniform(low, high)) for name, low, high in rng.shuffled(self._spans)
        ]


@dataclass(frozen=True)
class Grayscale(Transform):
    """Turn an image of 1 or 3 channels grey, in 1 or 3 equal channels."""

    num_output_channels: int = 1

    effects = Effect.COLOURS

    def __post_init__(self) -> None:
        Arguments(self).choice("num_output_channels", (1, 3))

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [Colour(formulas.grey), Channels((0,) * self.num_output_channels)]
