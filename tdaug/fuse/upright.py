"""Fuses crops, pads, flips, quarter turns and resizes, which treat the two axes apart."""

import math
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from tdaug.geometry import EPSILON, Size
from tdaug.ops.warps import Border, Fill, Interpolation, Move, Warp

FAR = 2.0**40
MILD = 0.8 - 1e-9
"""A shrink to no less than this is within the reach of the interpolation itself."""


class Axis(NamedTuple):
    """One axis of the output. Position ``p`` on it shows source position ``scale * p + offset``."""

    size: int
    scale: float
    offset: float
    first: int
    last: int
    """Source pixels ``first`` up to ``last`` are all that may be read."""
    low: float
    high: float
    """A filter's weights sum to one over these source pixels. The unreadable ones are fill."""
    lean: float
    """Added before rounding down, so that a tie goes the way it would step by step."""

    def shown(self, start: float, stop: float) -> tuple[int, int]:
        """The output pixels whose centres show the source between two positions."""
        one = (start - self.lean - self.offset) / self.scale
        other = (stop - self.lean - self.offset) / self.scale
        if other < one:
            one, other = other, one
        size = self.size
        return min(max(math.ceil(one - 0.5), 0), size), min(max(math.ceil(other - 0.5), 0), size)

    def read(self) -> tuple[int, int]:
        """The readable source pixels that lie under the output."""
        one, other = self.offset, self.offset + self.scale * self.size
        if other < one:
            one, other = other, one
        return max(math.floor(one + EPSILON), self.first), min(
            math.ceil(other - EPSILON), self.last
        )


class Frame(NamedTuple):
    """Every output pixel outside this rectangle is ``fill``."""

    left: int
    right: int
    top: int
    bottom: int
    fill: Fill


@dataclass(slots=True)
class Upright:
    """An exact copy if ``interpolation`` is None, and otherwise a separable resize."""

    x: Axis
    y: Axis
    transposed: bool
    """The axes refer to the source with its rows and columns swapped."""
    interpolation: Interpolation | None
    antialias: bool
    border: Border
    """How an exact copy continues past the readable pixels."""
    under: Fill | None
    """What a resize finds past them."""
    frames: list[Frame]
    """Painted in order, over the rest."""

    @property
    def size(self) -> Size:
        return self.y.size, self.x.size

    def hard_frames(self) -> list[Frame]:
        """All the fill, for sampling that does not blend."""
        if self.under is None:
            return self.frames
        x, y = self.x, self.y
        inner = Frame(*x.shown(x.first, x.last), *y.shown(y.first, y.last), self.under)
        return [inner, *self.frames]


class Line:
    """One axis of a run being built. Every interval is in source pixels."""

    __slots__ = (
        "first", "high", "last", "lean", "low", "offset", "scale", "seen_start", "seen_stop",
        "size", "start", "stop", "widest",
    )  # fmt: skip

    def __init__(self, size: int) -> None:
        self.size = self.last = size
        # start..stop is the current canvas, and "seen" is what every canvas so far has held.
        self.offset = self.start = self.seen_start = self.low = self.lean = 0.0
        self.stop = self.seen_stop = self.high = size + 0.0
        self.scale = self.widest = 1.0  # the most source pixels that one pixel has spanned
        self.first = 0

    def reaches_outside(self, gain: float, shift: float, size: int) -> bool:
        """Whether a new canvas of ``size`` extends past where this one lands on it."""
        end = shift + gain * self.size
        if gain > 0.0:
            return shift > EPSILON or end < size - EPSILON
        return end > EPSILON or shift < size - EPSILON

    def would_restore(self, gain: float) -> bool:
        """Whether scaling by ``gain`` enlarges what has been shrunk."""
        return self.widest > 1 + EPSILON and abs(self.scale / gain) < self.widest - EPSILON

    def seen(self) -> tuple[int, int]:
        first, last = math.floor(self.seen_start + EPSILON), math.ceil(self.seen_stop - EPSILON)
        return (first, last) if first < last else (0, 0)

    def confine(self) -> None:
        """Forbid reading what has been cut away so far."""
        self.first, self.last = self.seen()

    def begin_resample(self, bounded: bool) -> None:
        self.first, self.last = self.seen()
        self.low = math.floor(self.start + EPSILON) if bounded else -FAR
        self.high = math.ceil(self.stop - EPSILON) if bounded else FAR
        self.lean = self.lean or math.copysign(EPSILON, self.scale)

    def step(self, gain: float, shift: float, size: int) -> None:
        self.size = size
        self.scale = scale = self.scale / gain
        self.offset = start = self.offset - scale * shift
        stop = start + scale * size
        if stop < start:
            start, stop, scale = stop, start, -scale
        self.start, self.stop = start, stop
        if start > self.seen_start:
            self.seen_start = start
        if stop < self.seen_stop:
            self.seen_stop = stop
        if scale > self.widest:
            self.widest = scale

    def axis(self) -> Axis:
        return tuple.__new__(Axis, _AXIS(self))


_AXIS = attrgetter(*Axis._fields)


class UprightRun:
    """Takes warps for as long as one copy or one resize can stand for them all."""

    __slots__ = ("antialias", "border", "interpolation", "transposed", "under", "windows", "x", "y")

    def __init__(self, size: Size) -> None:
        self.y, self.x = Line(size[0]), Line(size[1])
        self.transposed = False
        self.interpolation: Interpolation | None = None
        self.antialias = False
        self.border: Border = "constant"
        self.under: Fill | None = None
        self.windows: list[tuple[float, float, float, float, Fill]] = []

    def take(self, move: Move) -> bool:
        """Add a move, or leave the run as it is and return False."""
        if not isinstance(move, Warp):
            return False
        if move.matrix.is_exact:
            return self._take_exact(move)
        return move.matrix.is_upright and self._take_resample(move)

    def _take_exact(self, warp: Warp) -> bool:
        gain_x, b, c, d, gain_y, f, _, _ = warp.matrix
        height, width = warp.size
        x, y = self.x, self.y
        if b:
            x, y, gain_x, gain_y = y, x, b, d
        if x.reaches_outside(gain_x, c, width) or y.reaches_outside(gain_y, f, height):
            if warp.border == "constant":
                self.windows.append(
                    (self.x.start, self.x.stop, self.y.start, self.y.stop, warp.fill)
                )
            elif self.interpolation or self.windows or self.border != "constant":
                return False  # the border repeats this step's canvas, which must then exist
            else:
                self.border = warp.border
                x.confine()
                y.confine()
        if b:
            self.x, self.y, self.transposed = x, y, not self.transposed
            self.windows = [(y0, y1, x0, x1, fill) for x0, x1, y0, y1, fill in self.windows]
        x.step(gain_x, c, width)
        if f or gain_y < 0 or height != y.size:  # most flips leave this axis alone
            y.step(gain_y, f, height)
        return True

    def _take_resample(self, warp: Warp) -> bool:
        a, _, c, _, e, f, _, _ = warp.matrix
        height, width = warp.size
        x, y = self.x, self.y
        outside = x.reaches_outside(a, c, width) or y.reaches_outside(e, f, height)
        fills = None
        if outside or self.windows:
            fills = {window[4] for window in self.windows} | ({warp.fill} if outside else set())
        if self.border != "constant" or (fills and len(fills) > 1):
            return False
        if self.interpolation and (
            fills
            or self.interpolation != warp.interpolation
            or x.would_restore(a)
            or y.would_restore(e)
        ):
            return False
        if fills:
            self.under, self.windows = fills.pop(), []
        x.begin_resample(not outside)
        y.begin_resample(not outside)
        x.step(a, c, width)
        y.step(e, f, height)
        if warp.antialias is None:
            self.antialias |= max(x.widest, y.widest) * MILD > 1
        else:
            self.antialias |= warp.antialias
        self.interpolation = warp.interpolation
        return True

    def seen(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom of the source pixels that have not been cut away."""
        x, y = (self.y, self.x) if self.transposed else (self.x, self.y)
        (left, right), (top, bottom) = x.seen(), y.seen()
        return left, top, right, bottom

    def finish(self) -> Upright:
        if self.interpolation is None and self.border == "constant":
            self.x.confine()
            self.y.confine()
        x, y = self.x.axis(), self.y.axis()
        frames = []
        for x0, x1, y0, y1, fill in self.windows:
            frames.append(Frame(*x.shown(x0, x1), *y.shown(y0, y1), fill))
        return Upright(
            x,
            y,
            self.transposed,
            self.interpolation,
            self.antialias,
            self.border,
            self.under,
            frames,
        )
