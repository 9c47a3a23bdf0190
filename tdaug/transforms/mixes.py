"""Transforms that make one sample of several.

Partners come from the batch, or from ``source``. Each goes through the steps that come before the
mix, with draws of its own.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, field, fields
from typing import Any

from tdaug.fuse import Rect
from tdaug.keys import Key, canonical
from tdaug.ops import Effect
from tdaug.pipeline.mixing.blends import Cut, Overlay, Paste, outlined_group
from tdaug.pipeline.mixing.labels import Labels
from tdaug.pipeline.mixing.mosaic import Tiles
from tdaug.pipeline.mixing.parts import Mixing
from tdaug.pipeline.scene import Scene
from tdaug.pipeline.script import Script
from tdaug.rng import Rng
from tdaug.transforms.arguments import Arguments, FillLike, InterpolationLike, SizeLike
from tdaug.transforms.base import Transform


class Mix(Transform):
    """Base of the mixes. A subclass has one method, ``draw_mix``."""

    source: Any
    partners = 1
    effects = Effect.NONE

    def __post_init__(self) -> None:
        if self.source is None:
            self._set(needs_batch=True, apart=True, meeting=())
        elif isinstance(self.source, str | dict) or not (
            hasattr(self.source, "__len__") and hasattr(self.source, "__getitem__")
        ):
            Arguments(self).refuse("source", "a dataset or a list of samples", TypeError)

    def draw_mix(self, scenes: Sequence[Scene], rng: Rng) -> Any:
        """How to mix the sample, which comes first, with its partners."""
        raise NotImplementedError

    def pick(self, count: int, own: int, rng: Rng) -> list[int]:
        """The partners of element ``own`` in a batch of ``count``."""
        return [(own - 1) % count]

    def unfold(self, script: Script) -> None:
        self._add(script)

    def _add(self, script: Script) -> Mixing:
        self.meet(script)
        before = list(script.parts)
        part = script.call(self, Mixing)
        part.source, part.before = self.source, before
        return part

    def __repr__(self) -> str:
        shown = [
            f"{f.name}={getattr(self, f.name)!r}"
            for f in fields(self)  # type: ignore[arg-type]
            if f.name != "source" and (f.default is MISSING or getattr(self, f.name) != f.default)
        ]
        if self.source is not None:
            shown.append(f"source=<{type(self.source).__name__} of {len(self.source)}>")
        return f"{type(self).__name__}({', '.join(shown)})"


class _Path:
    """Stands for a batch, to learn which key a ``labels_getter`` looks up."""

    def __init__(self, *path: str) -> None:
        self.path = path

    def __getitem__(self, key: Any) -> "_Path":
        steps = ("target",) if key == 1 and not self.path else key
        return _Path(*self.path, *((steps,) if isinstance(steps, str) else steps))

    get = __getitem__


@dataclass(frozen=True, repr=False, kw_only=True)
class _Weighed(Mix):
    alpha: float = 1.0
    num_classes: int | None = None
    labels_getter: Key | Callable[[Any], Any] = "default"
    source: Any = field(default=None, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        check, getter = Arguments(self), self.labels_getter
        check.number("alpha", 1e-6)
        if self.num_classes is not None:
            check.number("num_classes", 1, whole=True)
        try:
            key = canonical(getter(_Path()).path if callable(getter) else getter)
        except (TypeError, AttributeError):
            check.refuse("labels_getter", "a key, or a function that only looks one up", TypeError)
        check.store("labels_getter", key)
        labels = Labels(self.num_classes, None if key == "default" else key)
        self._set(_labels=labels, meeting=(labels,))


def _beta(alpha: float, rng: Rng) -> float:
    """A number from Beta(alpha, alpha)."""
    return (1 + math.tanh((_log_gamma(alpha, rng) - _log_gamma(alpha, rng)) / 2)) / 2


def _log_gamma(shape: float, rng: Rng) -> float:
    """Marsaglia and Tsang's method, in logarithms, since a small shape gives tiny numbers."""
    d = shape + 2 / 3
    while True:
        x = rng.normal()
        v = (1 + x / math.sqrt(9 * d)) ** 3
        if v > 0 and math.log(1 - rng.uniform()) < x * x / 2 + d * (1 - v + math.log(v)):
            return math.log(d * v) + math.log(1 - rng.uniform()) / shape


@dataclass(frozen=True, repr=False, kw_only=True)
class MixUp(_Weighed):
    """Blend each image with a partner's, by a weight from Beta(alpha, alpha).

    The class label, named ``label`` or by ``labels_getter``, becomes ``num_classes`` weights. The
    objects of both are kept. In a batch, the partner is the element before.
    """

    def draw_mix(self, scenes: Sequence[Scene], rng: Rng) -> Overlay:
        return Overlay(_beta(self.alpha, rng), self._labels)


@dataclass(frozen=True, repr=False, kw_only=True)
class CutMix(_Weighed):
    """Paste a rectangle of a partner, whose share of the area is from Beta(alpha, alpha).

    Class labels are weighed by area. Objects are cut to what shows of them.
    """

    def draw_mix(self, scenes: Sequence[Scene], rng: Rng) -> Cut:
        height, width = scenes[0].size
        reach = math.sqrt(1 - _beta(self.alpha, rng)) / 2
        x, y = rng.integer(0, width - 1), rng.integer(0, height - 1)
        dx, dy = int(reach * width), int(reach * height)
        rect = Rect(max(x - dx, 0), max(y - dy, 0), min(x + dx, width), min(y + dy, height))
        return Cut(rect, self._labels)


@dataclass(frozen=True, repr=False)
class CopyPaste(Mix):
    """Paste each of a partner's objects with probability ``p``, cut out by its mask.

    Unless ``p`` is 0, at least one is pasted. Covered objects get new masks, boxes and areas.
    """

    p: float = 0.5
    _: KW_ONLY
    source: Any = field(default=None, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        Arguments(self).probability()

    def draw_mix(self, scenes: Sequence[Scene], rng: Rng) -> Paste:
        count = scenes[1].count(outlined_group(scenes[1])[1])
        rows = tuple(row for row in range(count) if rng.chance(self.p))
        return Paste(rows or ((rng.integer(0, count - 1),) if count and self.p else ()))


@dataclass(frozen=True, repr=False)
class Mosaic(Mix):
    """Put the sample and three partners around a random point of a canvas of ``size``.

    Each is resized to fit half the canvas each way, keeping its shape. ``center`` is the range of
    the point, as shares of the canvas. The warps that follow are fused into each tile.
    """

    size: SizeLike
    center: Sequence[float] = (0.25, 0.75)
    fill: FillLike = 0
    interpolation: InterpolationLike = "bilinear"
    _: KW_ONLY
    source: Any = field(default=None, compare=False)

    partners = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        check = Arguments(self)
        check.pair("center", 0, 1)
        self._set(_size=check.size(), _fill=check.fill(), _mode=check.interpolation())

    def pick(self, count: int, own: int, rng: Rng) -> list[int]:
        others = [i for i in range(count) if i != own]
        picked = [others.pop(rng.integer(0, len(others) - 1)) for _ in range(min(count - 1, 3))]
        return ([*picked, own] * 3)[:3]

    def unfold(self, script: Script) -> None:
        part = self._add(script)
        part.after = script.divert()

    def draw_mix(self, scenes: Sequence[Scene], rng: Rng) -> Tiles:
        y, x = (round(rng.uniform(*self.center) * side) for side in self._size)
        rects = []
        for scene, corner in zip(scenes, rng.shuffled(range(4)), strict=True):
            scale = min(new / old for new, old in zip(self._size, scene.size, strict=True)) / 2
            height, width = (max(round(side * scale), 1) for side in scene.size)
            left, top = x if corner % 2 else x - width, y if corner // 2 else y - height
            rects.append(Rect(left, top, left + width, top + height))
        return Tiles(self._size, tuple(rects), self._mode, self._fill)
