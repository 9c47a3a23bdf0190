"""Resamples that take one tile of a mosaic straight to its part of the final canvas."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from tdaug.fuse.general import Reach, Rect, reach, walk
from tdaug.fuse.moves import Resample, fuse_moves
from tdaug.fuse.upright import UprightRun
from tdaug.geometry import Matrix, Size
from tdaug.ops import Move, Op, Warp


def leading_warps(ops: Sequence[Op]) -> list[Warp]:
    """The first operations, as far as one matrix can stand for them."""
    warps = []
    for op in ops:
        if not (isinstance(op, Warp) and op.matrix.is_affine):
            break
        warps.append(op)
    return warps[: len(reach([*warps]).moves)]


def landing(tile: Rect, size: Size, warps: Sequence[Warp]) -> Rect | None:
    """The pixels around where a tile on a canvas of ``size`` ends up, or None if it is cut away.

    After upright warps, these are just the pixels whose centres it covers.
    """
    edges: tuple[float, ...] = tile
    for matrix, (height, width) in ((Matrix(), size), *((w.matrix, w.size) for w in warps)):
        left, top, right, bottom = matrix.bounds(*edges)
        edges = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
        if edges[0] >= edges[2] or edges[1] >= edges[3]:
            return None
    rect = Rect(*(math.ceil(edge - 0.5) for edge in edges))
    return rect if rect.left < rect.right and rect.top < rect.bottom else None


def unbroken(warps: Sequence[Warp], rest: list[Move], size: Size) -> list[Resample]:
    """For leaves that are never blended: the affine ``warps`` as one walk, and then the rest."""
    forward = reduce(Matrix.then, (warp.matrix for warp in warps))
    first = walk(Reach([*warps], "nearest", (1.0, 1.0), forward), size, UprightRun(size))
    return [first, *fuse_moves(rest, first.size)]


def edgeless(warp: Warp, size: Size) -> Resample:
    """A warp that repeats the source's edge, so that no fill seeps into a seam."""
    run = UprightRun(size)
    if warp.interpolation == "nearest" or not warp.matrix.is_upright:
        return replace(walk(reach([warp]), size, run), hops=[], to_source=warp.matrix.inverse())
    run.take(warp)
    upright = run.finish()
    x, y = (axis._replace(low=axis.first, high=axis.last) for axis in (upright.x, upright.y))
    return replace(upright, x=x, y=y, under=None)
