"""Transforms that pick from a list of moves and colour changes. Annotations follow the moves."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from torchvision import transforms as torchvision_transforms
from torchvision.transforms import AutoAugmentPolicy

from tdaug.ops import Effect, Matrix, Op, Warp
from tdaug.ops.filters import Equalize
from tdaug.ops.paints import Blend
from tdaug.pipeline.canvas import Canvas
from tdaug.rng import Rng
from tdaug.transforms.arguments import Arguments, FillLike, InterpolationLike
from tdaug.transforms.base import Transform
from tdaug.transforms.blurs import sharpness
from tdaug.transforms.colour import adjust
from tdaug.transforms.tones import AUTOCONTRAST, INVERT, posterize, solarize

_MOVES = ("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate")
_TONES = ("Posterize", "Solarize", "AutoContrast", "Equalize")
_FACTORS = ("Brightness", "Color", "Contrast", "Sharpness")
_ALL = ("Identity", *_MOVES, *_TONES, *_FACTORS)
_ADJUSTS = {"Brightness": "brightness", "Color": "saturation", "Contrast": "contrast"}
_FIXED: Mapping[str, Op] = {"AutoContrast": AUTOCONTRAST, "Equalize": Equalize(), "Invert": INVERT}


class _Policy(Transform):
    """The attributes say how far each kind of step goes at the greatest magnitude."""

    effects = Effect.MOVES | Effect.DROPS | Effect.COLOURS
    _shear, _degrees, _factor = 0.3, 30.0, 0.9
    _bits = (8, 4)

    def __post_init__(self) -> None:
        check = Arguments(self)
        self._set(_mode=check.interpolation(), _fill=check.fill())

    def _shift(self, side: int) -> float:
        return side * 150 / 331

    def _step(self, name: str, magnitude: int, bins: int, canvas: Canvas, rng: Rng) -> list[Op]:
        share = magnitude / (bins - 1)
        if name in _FIXED:
            return [_FIXED[name]]
        if name == "Posterize":
            most, least = self._bits
            bits = round(most - magnitude * (most - least) / (bins - 1))
            return [posterize(bits, canvas.dtype)]
        if name == "Solarize":
            return [solarize(1 - share, canvas.dtype)]
        if name == "Identity" or not share:
            return []
        share *= rng.choice((1, -1))
        if name in _MOVES:
            matrix = self._matrix(name, share, canvas)
            return [Warp(matrix, canvas.size, self._mode, False, self._fill)]
        factor = 1 + share * self._factor
        return [adjust(_ADJUSTS[name], factor) if name in _ADJUSTS else sharpness(factor)]

    def _matrix(self, name: str, share: float, canvas: Canvas) -> Matrix:
        if name == "Rotate":
            return Matrix.rotation(share * self._degrees).about(canvas.width / 2, canvas.height / 2)
        across = name.endswith("X")
        if name.startswith("Shear"):  # about the top left corner
            slope = -share * self._shear
            return Matrix(b=slope) if across else Matrix(d=slope)
        reach = self._shift(canvas.width if across else canvas.height)
        pixels = float(math.trunc(round(share * reach, 6)))
        return Matrix(c=pixels) if across else Matrix(f=pixels)


@cache
def _learned(policy: AutoAugmentPolicy) -> Any:
    """Pairs of (step, probability, magnitude out of 10), as the AutoAugment search found them."""
    return torchvision_transforms.AutoAugment(policy).policies


@dataclass(frozen=True)
class AutoAugment(_Policy):
    """Apply one of the 25 pairs of steps learned on "imagenet", "cifar10" or "svhn"."""

    policy: AutoAugmentPolicy | str = "imagenet"
    interpolation: InterpolationLike = "nearest"
    fill: FillLike = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check = Arguments(self)
        check.store("policy", getattr(self.policy, "value", self.policy))
        check.choice("policy", [policy.value for policy in AutoAugmentPolicy])

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        ops = []
        for name, p, magnitude in rng.choice(_learned(AutoAugmentPolicy(self.policy))):
            if rng.chance(p):
                ops += self._step(name, magnitude or 0, 10, canvas, rng)
        return ops


@dataclass(frozen=True)
class RandAugment(_Policy):
    """Apply ``num_ops`` random steps, all at one ``magnitude`` below ``num_magnitude_bins``."""

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: InterpolationLike = "nearest"
    fill: FillLike = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check = Arguments(self)
        check.number("num_ops", 0, whole=True)
        bins = check.number("num_magnitude_bins", 2, whole=True)
        check.number("magnitude", 0, bins - 1, whole=True)

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        ops = []
        for _ in range(self.num_ops):
            name = rng.choice(_ALL)
            ops += self._step(name, self.magnitude, self.num_magnitude_bins, canvas, rng)
        return ops


@dataclass(frozen=True)
class TrivialAugmentWide(_Policy):
    """Apply one random step at a random magnitude, from wide ranges."""

    num_magnitude_bins: int = 31
    interpolation: InterpolationLike = "nearest"
    fill: FillLike = None

    _shear, _degrees, _factor = 0.99, 135.0, 0.99
    _bits = (8, 2)

    def __post_init__(self) -> None:
        super().__post_init__()
        Arguments(self).number("num_magnitude_bins", 2, whole=True)

    def _shift(self, side: int) -> float:
        return 32.0

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        bins = self.num_magnitude_bins
        return self._step(rng.choice(_ALL), rng.integer(0, bins - 1), bins, canvas, rng)


@dataclass(frozen=True)
class AugMix(_Policy):
    """Blend the image with ``mixture_width`` chains of random steps, by random weights.

    A chain has ``chain_depth`` steps, or 1 to 3 if that is not positive. No annotation fits a
    blend of pictures that have moved differently. So where there are boxes, masks or the like,
    the chains only change colours, and the whole sample makes the moves of the first.
    """

    severity: int = 3
    mixture_width: int = 3
    chain_depth: int = -1
    alpha: float = 1.0
    all_ops: bool = True
    interpolation: InterpolationLike = "bilinear"
    fill: FillLike = None

    _bits = (4, 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        check = Arguments(self)
        check.number("severity", 1, 10, whole=True)
        check.number("mixture_width", 1, whole=True)
        check.number("chain_depth", whole=True)
        check.number("alpha", 1e-6)
        self._set(_names=_MOVES + _TONES + _FACTORS * check.flag("all_ops"))

    def _shift(self, side: int) -> float:
        return side / 3

    def _chain(self, canvas: Canvas, rng: Rng) -> tuple[Op, ...]:
        ops = []
        for _ in range(self.chain_depth if self.chain_depth > 0 else rng.integer(1, 3)):
            name, magnitude = rng.choice(self._names), rng.integer(0, self.severity - 1)
            ops += self._step(name, magnitude, 10, canvas, rng)
        return tuple(ops)

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        kept, mixed = rng.dirichlet(self.alpha, 2)
        weights = [mixed * share for share in rng.dirichlet(self.alpha, self.mixture_width)]
        chains, moves = [self._chain(canvas, rng) for _ in weights], []
        if canvas.is_annotated:
            moves = [op for op in chains[0] if isinstance(op, Warp)]
            chains = [tuple(op for op in chain if not isinstance(op, Warp)) for chain in chains]
        return [Blend(((), *chains), (kept, *weights)), *moves]
