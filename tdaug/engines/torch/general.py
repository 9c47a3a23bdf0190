"""The general warp, with a walk for each sample from its output pixels back to its source."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tdaug.engines.torch.elements import fill_table, filled, gathered, laid_out
from tdaug.engines.torch.schedule import Kernel, largest
from tdaug.engines.torch.transfer import Parcel
from tdaug.engines.torch.upright import FillOf
from tdaug.fuse import General, Hop
from tdaug.geometry import Matrix, Size
from tdaug.ops.warps import Interpolation

Legs = tuple[tuple[int, ...] | None, ...]
"""For each hop, the shape of its field if it has one. Walks that share a call agree on this."""
Leg = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


class Bent(NamedTuple):
    """A walk with the field of each hop, which may be costly to make."""

    walk: General
    fields: list[np.ndarray | None]

    @staticmethod
    def of(walk: General) -> "Bent":
        return Bent(walk, [hop.displace.field() if hop.displace else None for hop in walk.hops])

    @property
    def legs(self) -> Legs:
        return tuple(None if field is None else field.shape for field in self.fields)


def warp(
    parcel: Parcel, bent: Sequence[Bent], sizes: Sequence[Size], legs: Legs,
    interpolation: Interpolation, fill_of: FillOf, dtype: torch.dtype, work: torch.dtype,
) -> Kernel:  # fmt: skip
    """Nearest pixels keep their ``dtype``. Blended ones come as ``work``."""
    hard, walks = interpolation == "nearest", [each.walk for each in bent]
    follow = _walker(parcel, bent, largest(sizes), hard, work)
    readable = parcel.add(_per_sample([walk.readable for walk in walks]), torch.int64)
    window = largest([(r.bottom - r.top, r.right - r.left) for r in (w.readable for w in walks)])
    corners = {walk.readable for walk in walks}
    values = [[fill_of(hop.fill) for hop in walk.hops[::-1]] for walk in walks]
    fills: Any = parcel.add(fill_table(values, dtype if hard else work)) if legs else tuple

    def pick(buffer: Tensor) -> Tensor:
        (u, v, insides), (left, top, right, bottom) = follow(), readable()
        x = u.clamp(left, right - 1).long()
        buffer = gathered(buffer, v.clamp(top, bottom - 1).long(), x)
        for inside, fill in zip(insides, fills(), strict=True):
            buffer = filled(buffer, inside, fill)
        return buffer

    def blend(buffer: Tensor) -> Tensor:
        (u, v, insides), (left, top, right, bottom) = follow(), readable()
        height, width = window
        if corners != {(0, 0, buffer.size(-1), buffer.size(-2))}:
            # With its edges repeated over what was cut away, no tap can read that.
            y, x = (torch.arange(n, device=parcel.device) for n in window)
            rows, columns = (y[:, None] + top).minimum(bottom - 1), (x + left).minimum(right - 1)
            buffer, u, v = gathered(buffer, rows, columns), u - left, v - top
        grid = torch.stack([u * (2 / width) - 1, v * (2 / height) - 1], -1).clamp(-9, 9)
        planes = laid_out(buffer, work).flatten(1, 2)
        planes = F.grid_sample(planes, grid, interpolation, "border", False)
        buffer = planes.unflatten(1, buffer.size()[1:3])
        for inside, fill in zip(insides, fills(), strict=True):
            buffer = fill.lerp(buffer, inside[:, None, None])
        return buffer

    return pick if hard else blend


def _per_sample(rows: Sequence[Sequence[float]]) -> np.ndarray:
    """``[fields, N, 1, 1]``, to unpack and broadcast against ``[N, h, w]``."""
    return np.array(rows, np.float64).T[:, :, None, None]


def _walker(
    parcel: Parcel, bent: Sequence[Bent], size: Size, hard: bool, work: torch.dtype
) -> Callable[[], tuple[Tensor, Tensor, list[Tensor]]]:
    """Where pixels land in the source, and how far inside each window they are, from the first."""
    walks, fields = zip(*bent, strict=True)
    hops = [
        (
            _mapping(parcel, [hop.matrix for hop in column], work),
            _bending(parcel, column, [own[n] for own in fields], work)
            if column[0].displace
            else None,
            parcel.add(_per_sample([hop.window for hop in column]), work),
        )
        for n, column in enumerate(zip(*(walk.hops for walk in walks), strict=True))
    ]
    to_source = _mapping(parcel, [walk.to_source for walk in walks], work)

    def follow() -> tuple[Tensor, Tensor, list[Tensor]]:
        v, u = (torch.arange(n, dtype=work, device=parcel.device) + 0.5 for n in size)
        v, insides = v[:, None], []
        for mapping, bending, window in hops:
            u, v = mapping(u, v)
            if bending is not None:
                u, v = bending(u, v)
            left, top, right, bottom = window()
            if hard:
                insides.append((u >= left) & (u < right) & (v >= top) & (v < bottom))
            else:  # an edge fades over one pixel, as if the fill were sampled too
                across = (u - (left - 0.5)).minimum((right + 0.5) - u).clamp(0, 1)
                insides.append(across * (v - (top - 0.5)).minimum((bottom + 0.5) - v).clamp(0, 1))
        return *to_source(u, v), insides[::-1]

    return follow


def _mapping(parcel: Parcel, matrices: Sequence[Matrix], work: torch.dtype) -> Leg:
    entries = parcel.add(_per_sample(matrices), work)
    projects = not all(matrix.is_affine for matrix in matrices)

    def apply(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        a, b, c, d, e, f, g, h = entries()
        u, v = c.addcmul(b, y).addcmul(a, x), f.addcmul(e, y).addcmul(d, x)
        if not projects:
            return u, v
        depth = 1 / (h * y + 1).addcmul(g, x)
        far = 1e12  # stands for the horizon, where positions are not finite
        return (u * depth).nan_to_num(far, far, -far), (v * depth).nan_to_num(far, far, -far)

    return apply


def _bending(
    parcel: Parcel, hops: Sequence[Hop], grids: list[np.ndarray], work: torch.dtype
) -> Leg:
    bends = [hop.displace for hop in hops if hop.displace is not None]
    fields = parcel.add(np.stack(grids), work)
    steps = parcel.add(2 / np.maximum(_per_sample([bend.size for bend in bends]) - 1, 1), work)

    def apply(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        y_step, x_step = steps()
        grid = torch.stack([(x - 0.5) * x_step - 1, (y - 0.5) * y_step - 1], -1)
        dx, dy = F.grid_sample(fields(), grid, "bilinear", "border", True).unbind(1)
        return x + dx, y + dy

    return apply
