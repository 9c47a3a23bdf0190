"""Transforms that bend the image in a way that no matrix describes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tdaug.ops import Effect, Op
from tdaug.ops.fields import Elastic, Lens, Stretch
from tdaug.pipeline.canvas import Canvas
from tdaug.rng import Rng
from tdaug.transforms.arguments import Arguments, FillLike, InterpolationLike, Span
from tdaug.transforms.base import Transform


class Bending(Transform):
    """Base of the transforms that draw a displacement with probability ``p``."""

    effects = Effect.MOVES | Effect.DROPS | Effect.BENDS

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.probability()
        self._set(_sampling=(check.interpolation(), check.fill()))


@dataclass(frozen=True)
class ElasticTransform(Bending):
    """Move each pixel by blurred noise, of strength ``alpha`` and smoothness ``sigma`` pixels.

    Each is one number, or one for x and one for y.
    """

    alpha: float | Sequence[float] = 50.0
    sigma: float | Sequence[float] = 5.0
    interpolation: InterpolationLike = "bilinear"
    fill: FillLike = 0
    p: float = field(default=1.0, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check = Arguments(self)
        alpha, sigma = (
            check.numbers("alpha", (1, 2), 0, 1e6),
            check.numbers("sigma", (1, 2), 0, 1e4),
        )
        self._set(_alpha=(alpha[0], alpha[-1]), _sigma=(sigma[0], sigma[-1]))

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        if not rng.chance(self.p):
            return []
        mode, fill = self._sampling
        return [Elastic(canvas.size, mode, fill, self._alpha, self._sigma, rng.seed())]


@dataclass(frozen=True)
class GridDistortion(Bending):
    """Stretch each of ``num_steps`` columns and rows by one plus a number in ``distort_limit``.

    If ``normalized``, together they still show exactly the whole image, so nothing is cut.
    """

    num_steps: int = 5
    distort_limit: Span = 0.3
    interpolation: InterpolationLike = "bilinear"
    normalized: bool = True
    fill: FillLike = 0
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check = Arguments(self)
        check.number("num_steps", 1, 1024, whole=True)
        self._set(_limit=check.span("distort_limit", 0, -0.9, 9))
        if check.flag("normalized"):
            self._set(effects=Effect.MOVES | Effect.BENDS)

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        if not rng.chance(self.p):
            return []
        mode, fill = self._sampling
        return [Stretch(canvas.size, mode, fill, self._shares(rng), self._shares(rng))]

    def _shares(self, rng: Rng) -> tuple[float, ...]:
        lengths = [1 + rng.uniform(*self._limit) for _ in range(self.num_steps)]
        total = sum(lengths) if self.normalized else self.num_steps
        return tuple(length / total for length in lengths)


@dataclass(frozen=True)
class OpticalDistortion(Bending):
    """Radial lens distortion, by a coefficient in ``distort_limit``: barrel if it is positive."""

    distort_limit: Span = 0.05
    interpolation: InterpolationLike = "bilinear"
    fill: FillLike = 0
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        # Below -2/3 the corners would fold over.
        self._set(_limit=Arguments(self).span("distort_limit", 0, -0.6, 4))

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        if not rng.chance(self.p):
            return []
        mode, fill = self._sampling
        return [Lens(canvas.size, mode, fill, rng.uniform(*self._limit))]
