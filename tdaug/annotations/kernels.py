"""Compiled loops over points and polygons. ``steps`` and ``fields`` are a ``Route``'s."""

import math

import numpy as np

from tdaug.native import jit

_TOUCH = 1e-7
_PIECES = 16
"""Each edge of a polygon is split into this many before a displacement bends it."""


@jit
def _displacement(step: np.ndarray, fields: np.ndarray, x: float, y: float) -> tuple[float, float]:
    start, rows, columns = int(step[10]), int(step[11]), int(step[12])
    u = min(max((x - 0.5) * (columns - 1) / max(step[9] - 1, 1.0), 0.0), columns - 1.0)
    v = min(max((y - 0.5) * (rows - 1) / max(step[8] - 1, 1.0), 0.0), rows - 1.0)
    dx = dy = 0.0
    for row, down in ((int(v), 1 - v % 1), (min(int(v) + 1, rows - 1), v % 1)):
        for column, across in ((int(u), 1 - u % 1), (min(int(u) + 1, columns - 1), u % 1)):
            at = start + row * columns + column
            dx += fields[at] * down * across
            dy += fields[at + rows * columns] * down * across
    return dx, dy


@jit
def _moved(step: np.ndarray, fields: np.ndarray, x: float, y: float) -> tuple[float, float]:
    if step[11] == 0 or not math.isfinite(x + y):
        depth = step[6] * x + step[7] * y + 1
        u, v = step[0] * x + step[1] * y + step[2], step[3] * x + step[4] * y + step[5]
        return u / depth, v / depth
    # A field says where a new pixel looks, so search for the one that looks here.
    u, v, rate, miss_x, miss_y, least = x, y, 0.0, 0.0, 0.0, np.inf
    for _ in range(200):
        trial_u, trial_v = u - rate * miss_x, v - rate * miss_y
        dx, dy = _displacement(step, fields, trial_u, trial_v)
        miss = math.hypot(trial_u + dx - x, trial_v + dy - y)
        if miss < least:
            u, v, least, miss_x, miss_y = trial_u, trial_v, miss, trial_u + dx - x, trial_v + dy - y
            rate = min(rate * 1.5, 8.0) if rate else 1.0
        else:
            rate *= 0.4
        if least < 1e-3:
            break
    return u, v


@jit
def follow_points(points: np.ndarray, steps: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """Move ``[N, 2]`` points in place, and say which stayed on every canvas."""
    stayed = np.empty(len(points), np.bool_)
    for i in range(len(points)):
        x, y, inside = points[i, 0], points[i, 1], True
        for step in steps:
            x, y = _moved(step, fields, x, y)
            inside &= min(x, y, step[9] - x, step[8] - y) >= -_TOUCH
        points[i, 0], points[i, 1], stayed[i] = x, y, inside
    return stayed


@jit
def _area(polygon: np.ndarray, count: int) -> float:
    total = 0.0
    for i in range(1, count - 1):
        ax, ay = polygon[i, 0] - polygon[0, 0], polygon[i, 1] - polygon[0, 1]
        total += ax * (polygon[i + 1, 1] - polygon[0, 1]) - ay * (polygon[i + 1, 0] - polygon[0, 0])
    return abs(total) / 2


@jit
def _clip(polygon: np.ndarray, count: int, axis: int, sign: float, edge: float) -> tuple:
    """What is left of a polygon where ``sign * (coordinate - edge) >= 0``."""
    out, kept = np.empty((2 * count, 2)), 0
    for i in range(count):
        j = i + 1 if i + 1 < count else 0
        here, there = sign * (polygon[i, axis] - edge), sign * (polygon[j, axis] - edge)
        if here >= 0:
            out[kept, 0], out[kept, 1] = polygon[i, 0], polygon[i, 1]
            kept += 1
        if (here >= 0) != (there >= 0):
            along = polygon[j, 1 - axis] - polygon[i, 1 - axis]
            out[kept, axis] = edge
            out[kept, 1 - axis] = polygon[i, 1 - axis] + along * here / (here - there)
            kept += 1
    return out, kept


@jit
def carry_polygons(
    corners: np.ndarray, axes: np.ndarray, steps: np.ndarray, fields: np.ndarray, clips: bool
) -> np.ndarray:
    """Carry ``[N, 4, 2]`` quadrilaterals along a route, clipping them to each canvas.

    Each gets a row: its extent along its axis and across it (low, low, high, high), the share of
    its area that is left, how its area has grown, and 1 if a step has cut it.
    """
    results = np.empty((len(corners), 7))
    for n in range(len(corners)):
        polygon, count = corners[n].copy(), len(corners[n])
        left, cut, first = 1.0, 0.0, 0.0
        for s in range(len(steps)):
            step = steps[s]
            if step[11] and count < 8 * _PIECES:
                finer = np.empty((count * _PIECES, 2))
                for i in range(count * _PIECES):
                    a, share = i // _PIECES, i % _PIECES / _PIECES
                    for k in range(2):
                        finer[i, k] = (
                            polygon[a, k] * (1 - share) + polygon[(a + 1) % count, k] * share
                        )
                polygon, count = finer, count * _PIECES
            for i in range(count):
                polygon[i, 0], polygon[i, 1] = _moved(step, fields, polygon[i, 0], polygon[i, 1])
            for side in range(4 if clips else 0):
                axis, sign = side % 2, 1.0 if side < 2 else -1.0
                edge, least = 0.0 if side < 2 else step[9 - axis], 0.0
                for i in range(count):
                    least = min(least, sign * (polygon[i, axis] - edge))
                if least < -_TOUCH:
                    before = _area(polygon, count)
                    polygon, count = _clip(polygon, count, axis, sign, edge)
                    if s:  # overhanging the source is nobody's cut
                        left, cut = left * _area(polygon, count) / before if before else left, 1.0
            if s == 0:
                first = _area(polygon, count)
        row, cos, sin = results[n], axes[n, 0], axes[n, 1]
        row[0] = row[1] = np.inf if count else 0.0
        row[2] = row[3] = -np.inf if count else 0.0
        for i in range(count):
            x, y = polygon[i, 0], polygon[i, 1]
            along, across = x * cos + y * sin, y * cos - x * sin
            row[0], row[2] = min(row[0], along), max(row[2], along)
            row[1], row[3] = min(row[1], across), max(row[3], across)
        row[4], row[6] = left if count else 0.0, cut
        row[5] = _area(polygon, count) / first if first else 1.0
    return results


@jit
def judge(results: np.ndarray, min_size: float, min_visibility: float) -> np.ndarray:
    """Which objects stay, from their rows of ``carry_polygons``."""
    stays = np.empty(len(results), np.bool_)
    for n in range(len(results)):
        row = results[n]
        side = min(row[2] - row[0], row[3] - row[1])
        large = side > _TOUCH and side >= min_size - _TOUCH
        stays[n] = row[6] == 0 or (large and row[4] > 0 and row[4] >= min_visibility - _TOUCH)
    return stays


@jit
def carry_upright(
    boxes: np.ndarray, anchor: float, steps: np.ndarray, fields: np.ndarray, clips: bool
) -> np.ndarray:
    """Move upright boxes in place, and return their rows of ``carry_polygons``.

    ``anchor`` is how far into a box its first two numbers lie, if the others are its size, or is
    negative for two corners. A box that came with its corners swapped stays so.
    """
    count = len(boxes)
    corners, axes = np.empty((count, 4, 2)), np.empty((count, 2))
    swapped = np.empty((count, 2), np.bool_)
    for n in range(count):
        for k in range(2):
            low, high = boxes[n, k], boxes[n, k + 2]
            if anchor >= 0:
                low, high = low - high * anchor, low + high * (1 - anchor)
            if clips:
                low, high = min(max(low, 0), steps[0, 9 - k]), min(max(high, 0), steps[0, 9 - k])
            swapped[n, k], axes[n, k] = high < low, 1 - k
            corners[n, 0, k] = corners[n, 3 - 2 * k, k] = low
            corners[n, 2, k] = corners[n, 1 + 2 * k, k] = high
    results = carry_polygons(corners, axes, steps, fields, clips)
    for n in range(count):
        for k in range(2):
            low, high = results[n, k], results[n, k + 2]
            if clips:
                low, high = min(max(low, 0), steps[-1, 9 - k]), min(max(high, 0), steps[-1, 9 - k])
            if swapped[n, k]:
                low, high = high, low
            if anchor >= 0:
                low, high = low + (high - low) * anchor, high - low
            boxes[n, k], boxes[n, k + 2] = low, high
    return results
