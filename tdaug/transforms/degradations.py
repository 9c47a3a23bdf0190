"""Transforms that add the faults of a sensor or of compression."""

from collections.abc import Sequence
from dataclasses import dataclass

from tdaug.ops import Effect, Op
from tdaug.ops.filters import Jpeg
from tdaug.ops.paints import Noise
from tdaug.pipeline.canvas import Canvas
from tdaug.rng import Rng
from tdaug.transforms.arguments import Arguments
from tdaug.transforms.base import Transform


@dataclass(frozen=True)
class GaussianNoise(Transform):
    """Add normal noise to every value. ``mean`` and ``sigma`` are shares of white.

    ``clip`` keeps floats in 0..1; without it this step may follow Normalize. Integers are always
    clipped, and never wrap round.
    """

    mean: float = 0.0
    sigma: float = 0.1
    clip: bool = True

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.number("mean")
        check.number("sigma", 0)
        self._set(effects=Effect.COLOURS if check.flag("clip") else Effect.CONVERTS)

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [Noise(rng.seed(), self.mean, self.sigma, self.clip)]


@dataclass(frozen=True)
class JPEG(Transform):
    """Compress and decompress at a ``quality`` from 1 to 100, or at one drawn from a range."""

    quality: int | Sequence[int]

    effects = Effect.COLOURS

    def __post_init__(self) -> None:
        check = Arguments(self)
        given = check.numbers("quality", (1, 2), 1, 100, whole=True)
        self._set(_quality=check.pair("quality") if len(given) == 2 else given * 2)

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [Jpeg(rng.integer(*self._quality))]
