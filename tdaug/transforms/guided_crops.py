"""Crops that look at the annotations to choose their window."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tdaug.errors import RoleError
from tdaug.geometry import EPSILON
from tdaug.ops import Effect, Op, Warp
from tdaug.ops.selections import KeepCentred
from tdaug.pipeline.canvas import Canvas
from tdaug.rng import Rng
from tdaug.transforms.arguments import Arguments, FillLike, SizeLike
from tdaug.transforms.base import Transform

_ROUNDS = 100
"""RandomIoUCrop gives up after this many thresholds, where torchvision would search for ever."""


def _boxes(canvas: Canvas, step: Transform) -> list[list[float]]:
    boxes = canvas.boxes()
    if boxes is None:
        raise RoleError(
            f"{type(step).__name__} needs objects, and the sample has no 'boxes' or 'masks'. Add "
            "them, with no rows if there are none, or declare roles={key: ta.roles.Boxes(...)}."
        )
    return boxes.tolist()


def _shown(canvas: Canvas, step: Transform) -> list[tuple[float, float, float, float]]:
    """The parts of the boxes that are on the canvas, without those that have none."""
    clipped = (
        (max(left, 0), max(top, 0), min(right, canvas.width), min(bottom, canvas.height))
        for left, top, right, bottom in _boxes(canvas, step)
    )
    return [box for box in clipped if box[0] < box[2] and box[1] < box[3]]


def _core(low: float, high: float, erosion: float) -> tuple[int, int]:
    """The pixels under the middle of an interval, without a share ``erosion`` of its length."""
    margin = (high - low) * erosion / 2
    first = math.floor(low + margin + EPSILON)
    return first, max(math.ceil(high - margin - EPSILON), first + 1)


def _start(length: int, window: int, rng: Rng, core: tuple[int, int] | None = None) -> int:
    """Where a window begins: within a length or else around it, and over all it can of a core."""
    least, most = sorted((0, length - window))
    if core is not None and window < length:
        low, high = sorted((core[0], core[1] - window))
        least, most = min(max(low, 0), most), max(min(high, most), 0)
    return rng.integer(least, most)


@dataclass(frozen=True)
class RandomIoUCrop(Transform):
    """SSD's crop. An object stays only if its centre is in the window.

    A threshold is drawn from ``sampler_options``, where 1 or more means no crop. Then up to
    ``trials`` windows are tried for one that overlaps some object by that much, in IoU.
    """

    min_scale: float = 0.3
    max_scale: float = 1.0
    min_aspect_ratio: float = 0.5
    max_aspect_ratio: float = 2.0
    sampler_options: Sequence[float] | None = None
    trials: int = 40

    effects = Effect.MOVES | Effect.DROPS

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.number("max_scale", check.number("min_scale", 0, 1), 1)
        check.number("max_aspect_ratio", check.number("min_aspect_ratio", 0))
        check.number("trials", 1, whole=True)
        usual = self.sampler_options is None
        thresholds = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1) if usual else check.numbers("sampler_options")
        self._set(_thresholds=thresholds)

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        objects = [
            ((x0 + x1) / 2, (y0 + y1) / 2, x0, y0, x1, y1)
            for x0, y0, x1, y1 in _boxes(canvas, self)
        ]
        for _ in range(_ROUNDS if objects else 0):
            if (threshold := rng.choice(self._thresholds)) >= 1:
                break
            for _ in range(self.trials):
                width = int(canvas.width * rng.uniform(self.min_scale, self.max_scale))
                height = int(canvas.height * rng.uniform(self.min_scale, self.max_scale))
                if not (
                    height and self.min_aspect_ratio <= width / height <= self.max_aspect_ratio
                ):
                    continue
                left = int(rng.uniform(0, canvas.width - width))
                top = int(rng.uniform(0, canvas.height - height))
                right, bottom = left + width, top + height
                for x, y, x0, y0, x1, y1 in objects:
                    if not (left < x < right and top < y < bottom):
                        continue
                    both = (min(x1, right) - max(x0, left)) * (min(y1, bottom) - max(y0, top))
                    if both >= threshold * ((x1 - x0) * (y1 - y0) + width * height - both):
                        window = Warp.crop(top, left, height, width)
                        return [KeepCentred(left, top, right, bottom), window]
        return []


@dataclass(frozen=True)
class BBoxSafeRandomCrop(Transform):
    """With probability ``p``, crop to a random window that holds every object.

    Each side of each box may lose up to half of a share ``erosion_rate`` of its length.
    Without objects, the window keeps at least half of each side of the image.
    """

    erosion_rate: float = 0.0
    p: float = 1.0

    effects = Effect.MOVES | Effect.DROPS

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.probability("erosion_rate")
        check.probability()

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        boxes, edges = _shown(canvas, self), []
        if not rng.chance(self.p):
            return []
        for axis, length in enumerate((canvas.width, canvas.height)):
            cores = [_core(box[axis], box[axis + 2], self.erosion_rate) for box in boxes]
            lows, highs = zip(*cores or [_core(0, length, 0.5)], strict=True)
            first = rng.integer(0, min(*lows, length - 1))
            edges += [first, rng.integer(min(max(highs), length), length) - first]
        left, width, top, height = edges
        return [Warp.crop(top, left, height, width)]


@dataclass(frozen=True)
class AtLeastOneBBoxRandomCrop(Transform):
    """Crop to ``size`` around one object, picked at random. A smaller image is padded.

    The window holds all of that box but a share ``erosion_factor`` of its sides, or lies within
    that if it is too small to. With probability ``1 - p``, or without objects, it goes anywhere.
    """

    size: SizeLike
    erosion_factor: float = 0.0
    fill: FillLike = 0
    p: float = 1.0

    effects = Effect.MOVES | Effect.DROPS

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.probability("erosion_factor")
        check.probability()
        self._set(_size=check.size(), _fill=check.fill())

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        (height, width), boxes = self._size, _shown(canvas, self)
        down = across = None
        if rng.chance(self.p) and boxes:
            x0, y0, x1, y1 = rng.choice(boxes)
            down, across = _core(y0, y1, self.erosion_factor), _core(x0, x1, self.erosion_factor)
        top = _start(canvas.height, height, rng, down)
        left = _start(canvas.width, width, rng, across)
        return [Warp.crop(top, left, height, width, self._fill)]


@dataclass(frozen=True)
class ClassBalancedCrop(Transform):
    """Crop to ``size`` where no class has ``cat_max_ratio`` or more of the whole-image mask.

    Pixels of ``ignore_index`` do not count. If none of ``trials`` windows will do, the most mixed
    is taken. A smaller image is padded. With probability ``1 - p`` the window goes anywhere.
    """

    size: SizeLike
    cat_max_ratio: float = 0.75
    ignore_index: int | None = 255
    trials: int = 10
    fill: FillLike = 0
    p: float = 1.0

    effects = Effect.MOVES | Effect.DROPS

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.probability("cat_max_ratio")
        check.number("trials", 1, whole=True)
        check.probability()
        if self.ignore_index is not None:
            check.number("ignore_index", whole=True)
        self._set(_size=check.size(), _fill=check.fill())

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        mask = canvas.mask()
        if mask is None:
            raise RoleError(
                "ClassBalancedCrop needs a whole-image mask. Name it 'mask', or declare "
                "roles={key: ta.roles.Mask(per_object=False)}."
            )
        (height, width), ids, tried = self._size, mask.numpy(force=True), []
        for _ in range(self.trials if rng.chance(self.p) else 1):
            top, left = _start(canvas.height, height, rng), _start(canvas.width, width, rng)
            window = ids[..., max(top, 0) : top + height, max(left, 0) : left + width]
            tried.append((_largest_share(window, self.ignore_index), top, left))
            if tried[-1][0] < self.cat_max_ratio:
                break
        _, top, left = min(tried, key=lambda trial: trial[0])
        return [Warp.crop(top, left, height, width, self._fill)]


def _largest_share(ids: np.ndarray, ignored: int | None) -> float:
    """Masks are long runs of one id, so counting runs is much less work than counting pixels."""
    ids = ids.ravel()
    ends = np.append(np.flatnonzero(ids[1:] != ids[:-1]), len(ids) - 1)
    classes, runs = np.unique(ids[ends], return_inverse=True)
    counts = np.bincount(runs, np.diff(ends, prepend=-1))[classes != ignored]
    return counts.max() / counts.sum() if len(counts) else math.inf
