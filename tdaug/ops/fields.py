"""Displacements. Each is a few numbers, from which its field is made when it is needed."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tdaug.geometry import Size
from tdaug.ops.base import Effect
from tdaug.ops.warps import Displace, Fill, Interpolation

_KNOTS_PER_SIGMA = 1.5
"""Blurred noise has no finer detail than a grid this dense can hold."""
_LENS_KNOTS = 65


@dataclass(slots=True)
class Elastic(Displace):
    """Noise in -1..1, blurred by ``sigma`` and times half of ``alpha``, both in x and y."""

    size: Size
    interpolation: Interpolation
    fill: Fill
    alpha: tuple[float, float]
    sigma: tuple[float, float]
    seed: int

    def field(self) -> np.ndarray:
        return _elastic(self.size, self.alpha, self.sigma, self.seed)


@lru_cache(maxsize=8)
def _elastic(
    size: Size, alpha: tuple[float, float], sigma: tuple[float, float], seed: int
) -> np.ndarray:
    import cv2

    (rows, down), (columns, across) = _blur(size[0], sigma[1]), _blur(size[1], sigma[0])
    count = 2 * rows * columns
    words = np.random.PCG64(seed).random_raw(count // 4 + 1).astype("<u8", copy=False)
    noise = words.view("<i2")[:count].reshape(2, rows, columns)
    field = np.empty(noise.shape, np.float32)
    for plane, out, strength in zip(noise, field, alpha, strict=True):
        cv2.sepFilter2D(plane, cv2.CV_32F, across * (strength / 2**16), down, dst=out)
    return field


@lru_cache(maxsize=256)
def _blur(length: int, sigma: float) -> tuple[int, np.ndarray]:
    """The knots along an axis, and a filter that leaves them the variance of a blur of pixels."""
    knots = min(math.ceil((length - 1) * _KNOTS_PER_SIGMA / max(sigma, 1e-9)) + 1, length)
    exact = _gaussian(sigma)
    if knots == length:
        return knots, exact.astype(np.float32)
    coarse = _gaussian(min(sigma * (knots - 1) / (length - 1), 2 * _KNOTS_PER_SIGMA))
    between_knots = (2 * coarse @ coarse + coarse[1:] @ coarse[:-1]) / 3
    return knots, (coarse * math.sqrt(exact @ exact / between_knots)).astype(np.float32)


def _gaussian(sigma: float) -> np.ndarray:
    reach = math.ceil(3.3 * sigma)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(sigma, 1e-9)) ** 2)
    return weights / weights.sum()


@dataclass(slots=True)
class Stretch(Displace):
    """Each of the equal columns and rows of a grid shows a share of the old canvas."""

    size: Size
    interpolation: Interpolation
    fill: Fill
    columns: tuple[float, ...]
    rows: tuple[float, ...]

    def field(self) -> np.ndarray:
        field = np.empty((2, len(self.rows) + 1, len(self.columns) + 1), np.float32)
        field[0] = _offsets(self.columns, self.size[1])
        field[1].T[:] = _offsets(self.rows, self.size[0])
        return field

    def effects(self, size: Size) -> int:
        whole = min(sum(self.columns), sum(self.rows)) > 1 - 1e-9
        return Effect.MOVES | Effect.BENDS | (0 if whole else Effect.DROPS)


def _offsets(shares: tuple[float, ...], length: int) -> list[float]:
    offsets = [0.0]
    for share in shares:
        offsets.append(offsets[-1] + (share - 1 / len(shares)) * (length - 1))
    return offsets


@dataclass(slots=True)
class Lens(Displace):
    """A pixel looks ``1 + k r²`` times as far from the centre, with r in widths and heights."""

    size: Size
    interpolation: Interpolation
    fill: Fill
    k: float

    def field(self) -> np.ndarray:
        return _unit_lens(self.size) * np.float32(self.k)


@lru_cache(maxsize=64)
def _unit_lens(size: Size) -> np.ndarray:
    y, x = (np.linspace(0.5 - n / 2, n / 2 - 0.5, min(n, _LENS_KNOTS)) for n in size)
    x, y = np.meshgrid(x, y)
    return (np.stack([x, y]) * ((x / size[1]) ** 2 + (y / size[0]) ** 2)).astype(np.float32)
