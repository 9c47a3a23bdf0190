"""Generated scenes with exact labels, for demos and tests that need no download."""

import colorsys
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torchvision import tv_tensors

from tdaug import limits, roles
from tdaug.containers import Sample
from tdaug.datasets.base import Dataset
from tdaug.datasets.files import boxes_on
from tdaug.datasets.seeding import Transform
from tdaug.images import to_image
from tdaug.rng import Seed

Range = tuple[float, float]
Distance = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _star(points: int, inner: float) -> Distance:
    """A star with a tip upwards. At ``inner = cos(pi / points)`` it is a regular polygon."""
    half = math.pi / points
    along, across = inner * math.sin(half), 1 - inner * math.cos(half)
    length = math.hypot(along, across)

    def distance(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        turn = np.arctan2(x, -y)
        turn = np.abs(turn - np.rint(turn / (2 * half)) * (2 * half))  # from the nearest tip
        radius = np.sqrt(x * x + y * y)
        return ((radius * np.cos(turn) - 1) * along + radius * np.sin(turn) * across) / length

    return distance


def _box(x: np.ndarray, y: np.ndarray, width: float, height: float, rounding: float) -> np.ndarray:
    x, y = np.abs(x) - (width - rounding), np.abs(y) - (height - rounding)
    outside = np.sqrt(np.maximum(x, 0) ** 2 + np.maximum(y, 0) ** 2)
    return outside + np.minimum(np.maximum(x, y), 0) - rounding


def _heart(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    lobes = np.sqrt((np.abs(x) - 0.36) ** 2 + (y + 0.24) ** 2) - 0.51
    return np.minimum(lobes, (np.abs(x) + np.abs(y - 0.12) - 0.72) * 0.707)


# Signed distances to outlines that fit the unit circle and mirror about x = 0. y points down.
_SHAPES: dict[str, Distance] = {
    "circle": lambda x, y: np.sqrt(x * x + y * y) - 0.8,
    "square": lambda x, y: _box(x, y, 0.72, 0.72, 0.16),
    "triangle": _star(3, 0.5),
    "star": _star(5, 0.55),
    "cross": lambda x, y: np.minimum(_box(x, y, 0.9, 0.38, 0.12), _box(x, y, 0.38, 0.9, 0.12)),
    "heart": _heart,
}
_JOINTS = {"mouth": (0.0, 0.24), "left_eye": (0.2, -0.08), "right_eye": (-0.2, -0.08)}
_SMALLEST_RADIUS = 3.0
_PLACEMENT_TRIES = 30


class _Figure(NamedTuple):
    label: int
    x: float
    y: float
    radius: float
    angle: float
    colour: tuple[float, float, float]


class Shapes(Dataset):
    """Smiling shapes on a soft background. A scene depends only on its index and these options.

    A sample has ``image`` (uint8), ``image_id``, and for each object ``boxes`` (float32 XYXY, tight
    around its mask), ``labels`` and ``area``. ``masks=True`` adds ``masks``. ``keypoints=True``
    adds ``keypoints``: the mouth, the left eye and the right eye.

    Each range is drawn from uniformly: ``objects`` per scene, their ``scale`` as a fraction of the
    shorter side, ``rotation`` in degrees anticlockwise, ``hue`` in turns, and the ``brightness`` of
    the whole scene. Objects never overlap: a crowded scene gets fewer, and then smaller ones.
    Another ``scene_seed`` gives other scenes; ``seed`` is for the transform.
    """

    def __init__(
        self,
        length: int = 1000,
        size: int | tuple[int, int] = 256,
        *,
        masks: bool = False,
        keypoints: bool = False,
        objects: tuple[int, int] = (2, 6),
        scale: Range = (0.2, 0.42),
        rotation: Range = (-25, 25),
        hue: Range = (0, 1),
        brightness: Range = (0.9, 1),
        scene_seed: int = 0,
        transform: Transform | None = None,
        seed: Seed | None = None,
    ) -> None:
        height, width = (size, size) if isinstance(size, int) else size
        if length < 0 or min(height, width) < 8 or height * width > limits.MAX_PIXELS:
            raise ValueError(
                f"Shapes: length is 0 or more and size is from 8x8 to {limits.MAX_PIXELS} pixels, "
                f"not {length} and {size}."
            )
        self.size, self.masks, self.keypoints = (height, width), masks, keypoints
        self.objects = _range("objects", objects, 0, 100)
        self.scale = _range("scale", scale, 0, 1)
        self.rotation = _range("rotation", rotation, -360, 360)
        self.hue = _range("hue", hue, -1, 2)
        self.brightness = _range("brightness", brightness, 0, 1)
        self.scene_seed = scene_seed
        super().__init__(length, transform, seed, dict(enumerate(_SHAPES)))

    def read(self, index: int) -> Sample:
        rng = np.random.default_rng([self.scene_seed, index])
        light = 255 * rng.uniform(*self.brightness)
        image = self._background(rng, light)
        figures = self._figures(rng, light)

        masks = np.zeros((len(figures), *self.size), np.uint8)
        boxes, area = np.zeros((len(figures), 4)), np.zeros(len(figures), np.float32)
        for row, figure in enumerate(figures):
            top, left, inside = _draw(image, figure)
            masks[row, top : top + inside.shape[0], left : left + inside.shape[1]] = inside
            xs, ys = np.flatnonzero(inside.any(0)) + left, np.flatnonzero(inside.any(1)) + top
            boxes[row], area[row] = (xs[0], ys[0], xs[-1] + 1, ys[-1] + 1), inside.sum()

        leaves = {
            "image": to_image(image),
            "boxes": boxes_on(self.size, boxes),
            "labels": torch.tensor([figure.label for figure in figures], dtype=torch.int64),
            "area": torch.from_numpy(area),
            "image_id": torch.tensor(index),
        }
        if self.masks:
            leaves["masks"] = torch.from_numpy(masks).as_subclass(tv_tensors.Mask)
        if not self.keypoints:
            return Sample(leaves, [])
        leaves["keypoints"] = torch.tensor([_joints(f) for f in figures]).view(-1, len(_JOINTS), 3)
        return Sample(leaves, [], roles={"keypoints": roles.Keypoints(flip=(0, 2, 1))})

    def _background(self, rng: np.random.Generator, light: float) -> np.ndarray:
        import cv2

        hues = rng.uniform(*self.hue) + rng.uniform(-0.08, 0.08, 9)
        tints = zip(hues % 1, rng.uniform(0.04, 0.24, 9), strict=True)
        grid = np.array([colorsys.hsv_to_rgb(hue, tint, 0.98 * light) for hue, tint in tints])
        return cv2.resize(grid.reshape(3, 3, 3).astype(np.uint8), self.size[::-1])

    def _figures(self, rng: np.random.Generator, light: float) -> list[_Figure]:
        least, most = self.objects
        count, shrink = int(rng.integers(least, most + 1)), 1.0
        while len(discs := self._discs(rng, count, shrink)) < least:
            if shrink * self.scale[1] * min(self.size) / 2 < _SMALLEST_RADIUS:
                raise ValueError(f"Shapes: {least} objects do not fit a scene of {self.size}.")
            shrink *= 0.85
        figures = []
        for x, y, radius in discs:
            colour = colorsys.hsv_to_rgb(rng.uniform(*self.hue) % 1, rng.uniform(0.55, 0.8), light)
            angle = math.radians(rng.uniform(*self.rotation))
            figures.append(_Figure(int(rng.integers(len(_SHAPES))), x, y, radius, angle, colour))
        return figures

    def _discs(self, rng: np.random.Generator, count: int, shrink: float) -> list[Any]:
        """Up to ``count`` circles that lie inside the scene and clear of each other."""
        height, width = self.size
        radii = rng.uniform(*self.scale, size=count) * shrink * min(self.size) / 2
        discs: list[tuple[float, float, float]] = []
        for radius in sorted(np.maximum(radii, _SMALLEST_RADIUS).tolist(), reverse=True):
            for u, v in rng.random((_PLACEMENT_TRIES, 2)).tolist():
                x, y = radius + u * (width - 2 * radius), radius + v * (height - 2 * radius)
                if all(math.hypot(x - a, y - b) > radius + r for a, b, r in discs):
                    discs.append((x, y, radius))
                    break
        return discs


def _range(name: str, bounds: Any, lowest: float, highest: float) -> tuple[Any, Any]:
    if np.shape(bounds) != (2,) or not lowest <= bounds[0] <= bounds[1] <= highest:
        raise ValueError(f"Shapes: {name} is (low, high) within {lowest}..{highest}, not {bounds}.")
    return bounds[0], bounds[1]


def _joints(figure: _Figure) -> list[tuple[float, float, float]]:
    cos, sin = figure.radius * math.cos(figure.angle), figure.radius * math.sin(figure.angle)
    return [
        (figure.x + cos * x + sin * y, figure.y - sin * x + cos * y, 2.0)
        for x, y in _JOINTS.values()
    ]


def _draw(image: np.ndarray, figure: _Figure) -> tuple[int, int, np.ndarray]:
    """Paint a figure. Returns the top and left of its patch, and the pixels that it covers."""
    radius = figure.radius
    reach = radius + 1
    top, left = max(int(figure.y - reach), 0), max(int(figure.x - reach), 0)
    patch = image[top : int(figure.y + reach) + 1, left : int(figure.x + reach) + 1]
    down = (np.arange(patch.shape[0], dtype=np.float32)[:, None] + (top + 0.5 - figure.y)) / radius
    right = (np.arange(patch.shape[1], dtype=np.float32) + (left + 0.5 - figure.x)) / radius
    cos, sin = math.cos(figure.angle), math.sin(figure.angle)
    x, y = cos * right - sin * down, sin * right + cos * down

    def coverage(distance: np.ndarray) -> np.ndarray:
        return np.clip(0.5 - distance * radius, 0, 1)

    outline = list(_SHAPES.values())[figure.label](x, y)
    (eye_x, eye_y), mouth_y = _JOINTS["left_eye"], _JOINTS["mouth"][1]
    eyes = np.sqrt((np.abs(x) - eye_x) ** 2 + (y - eye_y) ** 2) - 0.065
    smile = np.abs(np.sqrt(x * x + (y - mouth_y + 0.2) ** 2) - 0.2) - 0.028
    face = coverage(np.minimum(eyes, np.maximum(smile, mouth_y - 0.1 - y)))
    body = coverage(outline)
    rim = np.clip(1 + outline * 14, 0, 1)
    shade = body * (0.9 - 0.1 * down - 0.16 * rim) * (1 - 0.85 * face)
    behind = 1 - body
    for channel, value in enumerate(figure.colour):
        patch[..., channel] = np.minimum(patch[..., channel] * behind + shade * value + 0.5, 255)
    return top, left, outline < 0
