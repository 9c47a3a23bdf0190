"""Operations that put something on an image: noise, patches, shadows, or versions of itself."""

from dataclasses import dataclass

import numpy as np
import torch

from tdaug.geometry import Point, Size
from tdaug.ops.base import Effect, Filter, Op
from tdaug.ops.colour import WHITE
from tdaug.ops.warps import Warp

Patch = tuple[int, int, int, int]
"""Top, left, height and width."""


def _fill_objection(fill: tuple[float, ...], channels: int, dtype: torch.dtype) -> str | None:
    if len(fill) not in (1, channels):
        return f"it has {channels} channels, and the fill is {fill}. Give one value, or one each."
    if not dtype.is_floating_point and not all(0 <= value <= WHITE[dtype] for value in fill):
        return f"it is {dtype}, which cannot hold the fill {fill}. Change the fill or the dtype."
    return None


@dataclass(slots=True)
class Noise(Filter):
    """Add the normal noise that ``seed`` names. ``mean`` and ``sigma`` are shares of white."""

    seed: int
    mean: float
    sigma: float
    clip: bool

    def effects(self, size: Size) -> int:
        return Effect.COLOURS if self.clip else Effect.CONVERTS


@dataclass(slots=True)
class Erase(Filter):
    """Paint patches with ``fill``, in the image's own units, or else with the noise of ``seed``.

    That noise is standard normal on floats, and uniform over the levels of an integer dtype.
    """

    patches: tuple[Patch, ...]
    fill: tuple[float, ...] | None
    seed: int = 0

    culprit = "RandomErasing or CoarseDropout"

    def effects(self, size: Size) -> int:
        return Effect.CONVERTS | Effect.MEASURES

    def objection(self, channels: int, size: Size, dtype: torch.dtype) -> str | None:
        return _fill_objection(self.fill, channels, dtype) if self.fill else None


@dataclass(slots=True)
class Shade(Filter):
    """Multiply by a gain the pixels whose centres lie in a polygon, for each in turn."""

    polygons: tuple[tuple[Point, ...], ...]
    gains: tuple[float, ...]

    def effects(self, size: Size) -> int:
        return Effect.COLOURS | Effect.MEASURES

    def crossings(self, height: int, width: int) -> np.ndarray:
        """``[polygons, height, corners]``: the columns where a row enters or leaves, in order.

        An edge that misses the row gives ``width``.
        """
        starts = np.array(self.polygons)[:, None]
        stops = np.array([corners[1:] + corners[:1] for corners in self.polygons])[:, None]
        x, y, rise = starts[..., 0], starts[..., 1], stops[..., 1] - starts[..., 1]
        centres = np.arange(0.5, height)[:, None]
        at = (centres - y) * ((stops[..., 0] - x) / np.where(rise, rise, 1)) + (x + 0.5)
        crosses = (y > centres) != (stops[..., 1] > centres)
        return np.sort(np.where(crosses, at, width).clip(0, width).astype(np.int32))


@dataclass(slots=True, repr=False)
class Blend(Filter):
    """A weighted sum of what several chains of operations make of an image.

    Every chain keeps the size, the channels and the dtype.
    """

    chains: tuple[tuple[Op, ...], ...]
    weights: tuple[float, ...]

    culprit = "AugMix"

    def __repr__(self) -> str:
        terms = zip(self.weights, self.chains, strict=True)
        return f"AugMix({' + '.join(f'{weight:.3g} * {list(chain)}' for weight, chain in terms)})"

    @property
    def warps(self) -> list[Warp]:
        """The moves inside the chains, which no annotation follows."""
        return [op for chain in self.chains for op in chain if isinstance(op, Warp)]

    def effects(self, size: Size) -> int:
        return Effect.COLOURS | Effect.MEASURES

    def objection(self, channels: int, size: Size, dtype: torch.dtype) -> str | None:
        if channels not in (1, 3):
            return f"it has {channels} channels, not 1 or 3. Put ta.RGB() before it."
        fills = (warp.fill.image for warp in self.warps)
        return next(filter(None, (_fill_objection(f, channels, dtype) for f in fills)), None)
