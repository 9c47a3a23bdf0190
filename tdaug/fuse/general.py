"""Fuses any run of warps and displacements into one walk from an output pixel to the source."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from tdaug.fuse.upright import FAR, MILD, Upright, UprightRun
from tdaug.geometry import EPSILON, Matrix, Size
from tdaug.ops.warps import Displace, Fill, Interpolation, Move, Warp

_IDENTITY = Matrix()


class Hop(NamedTuple):
    """A leg of the walk: by ``matrix``, then by the field, onto a window with ``fill`` around."""

    matrix: Matrix
    window: tuple[float, float, float, float]
    fill: Fill
    displace: Displace | None = None


class Rect(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int


@dataclass(slots=True)
class General:
    """Each output pixel walks the hops, from the last canvas to the first, then to the source."""

    size: Size
    hops: list[Hop]
    to_source: Matrix
    readable: Rect
    """The part of the source that leading crops have left. Positions are clamped to it."""
    interpolation: Interpolation
    shrunk: Size | None
    """For antialiasing, images have their readable part resized to this first."""
    forward: Matrix | None
    """From the source to the output, if the run is affine."""

    def prefilter(self, source: Size) -> tuple[Upright, "General"]:
        """The antialiasing resize, and the walk that then samples its result."""
        assert self.shrunk is not None
        left, top, right, bottom = self.readable
        crop = Warp.crop(top, left, bottom - top, right - left)
        resize = Warp.resize(crop.size, self.shrunk, self.interpolation)
        run = UprightRun(source)
        run.take(crop)
        run.take(resize)
        to_shrunk = self.to_source.then(crop.matrix).then(resize.matrix)
        whole = Rect(0, 0, self.shrunk[1], self.shrunk[0])
        rest = General(self.size, self.hops, to_shrunk, whole, self.interpolation, None, None)
        return run.finish(), rest


class Reach(NamedTuple):
    """The leading moves that one walk can stand for."""

    moves: list[Move]
    interpolation: Interpolation
    shrink: tuple[float, float]
    """The scale at which each source axis is antialiased, or 1."""
    forward: Matrix | None


def reach(moves: list[Move]) -> Reach:
    forward = _IDENTITY
    interpolation: Interpolation | None = None
    antialias: bool | None = None
    low_x = low_y = 1.0
    affine, count = True, 0
    for move in moves:
        if isinstance(move, Displace) or not move.matrix.is_affine:
            if interpolation not in (None, move.interpolation):
                break
            interpolation, affine = move.interpolation, False
        elif move.border != "constant":
            break
        elif move.matrix.is_exact:
            forward = forward.then(move.matrix)
        else:
            onward = forward.then(move.matrix)
            x, y = math.hypot(onward.a, onward.d), math.hypot(onward.b, onward.e)
            if interpolation and (
                interpolation != move.interpolation
                or (low_x < MILD and x * MILD > low_x)  # detail that is gone must stay gone
                or (low_y < MILD and y * MILD > low_y)
                or (not forward.is_upright and _squashes(move.matrix))
            ):
                break
            if (x < low_x or y < low_y) and move.antialias is not None:
                antialias = antialias or move.antialias
            low_x, low_y = min(low_x, x), min(low_y, y)
            forward, interpolation = onward, move.interpolation
        count += 1
    if antialias is False or interpolation == "nearest" or min(low_x, low_y) >= MILD:
        low_x = low_y = 1.0
    return Reach(
        moves[:count], interpolation or "bilinear", (low_x, low_y), forward if affine else None
    )


def _squashes(matrix: Matrix) -> bool:
    """Whether it shrinks one direction alone, which no filter along the source's axes can serve."""
    short, long = sorted((math.hypot(matrix.a, matrix.d), math.hypot(matrix.b, matrix.e)))
    return short < MILD and short < min(long, 1.0) * 0.7


def walk(run: Reach, source: Size, lead: UprightRun) -> General:
    """The walk for a run. ``lead`` has taken the upright warps that the run begins with."""
    sizes = [source, *(move.size for move in run.moves)]
    hops = []
    back = _IDENTITY
    for move, (height, width) in zip(run.moves[::-1], sizes[-2::-1], strict=True):
        if isinstance(move, Displace):
            hops.append(Hop(back, (0, 0, width, height), move.fill, move))
            back = _IDENTITY
            continue
        inverse = move.matrix.inverse()
        back = inverse if back is _IDENTITY else back.then(inverse)
        left, top, right, bottom = inverse.bounds(0, 0, move.size[1], move.size[0])
        if min(left, top, width - right, height - bottom) >= -EPSILON and inverse.is_affine:
            continue
        window: tuple[float, float, float, float] = (0, 0, width, height)
        if move.matrix.is_exact:  # a side with no padding must not bleed fill into a later resize
            window = (
                0 if left < 0 else -FAR,
                0 if top < 0 else -FAR,
                width if right > width else FAR,
                height if bottom > height else FAR,
            )
        hops.append(Hop(back, window, move.fill))
        back = _IDENTITY

    readable = Rect(*lead.seen())
    if readable.right <= readable.left or readable.bottom <= readable.top:
        readable = Rect(0, 0, 1, 1)  # nothing shows, but positions are still clamped somewhere
    shrunk = None
    if run.shrink != (1.0, 1.0):
        shrunk = (
            max(round((readable.bottom - readable.top) * run.shrink[1]), 1),
            max(round((readable.right - readable.left) * run.shrink[0]), 1),
        )
    return General(sizes[-1], hops, back, readable, run.interpolation, shrunk, run.forward)
