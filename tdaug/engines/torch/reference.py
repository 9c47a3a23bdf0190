"""The plain reference: one operation at a time, in torch, on any device.

It shares no geometry with the fused engines, so it serves as their oracle.
"""

import math
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F

from tdaug import formulas
from tdaug.engines.torch.elements import SIGNED
from tdaug.engines.torch.filters import apply_filter
from tdaug.fuse.upright import MILD
from tdaug.geometry import EPSILON, Matrix, Size
from tdaug.ops import Cast, Channels, Colour, Displace, Fill, Filter, Move, Op, Standardise, Warp
from tdaug.ops.colour import WHITE


def render(image: torch.Tensor, ops: Sequence[Op]) -> torch.Tensor:
    """A new, contiguous ``[..., C, H, W]`` image. Integers are rounded after every step."""
    out = image
    for op in ops:
        out = _apply(op, out)
    return out.clone(memory_format=torch.contiguous_format) if out is image else out.contiguous()


def move(
    leaf: torch.Tensor, moves: Sequence[Move], fill_of: Callable[[Fill], float]
) -> torch.Tensor:
    """A new ``[..., H, W]`` leaf of any dtype, with the nearest pixel at each step."""
    for each in moves:
        leaf = _nearest(leaf, each, leaf.new_tensor(fill_of(each.fill)))
    return leaf.contiguous() if moves else leaf.clone()


def measure(masks: torch.Tensor) -> torch.Tensor:
    """``[N, 5]``: left, top, right, bottom and count of what is not zero in ``[N, H, W]`` masks."""
    found = masks != 0
    lines = [found.any(dim).int() for dim in (1, 2)]
    starts = [line.argmax(1) for line in lines]
    stops = [line.size(1) - line.flip(1).argmax(1) for line in lines]
    count = found.sum((1, 2))
    return torch.stack([*starts, *stops, count], 1) * (count > 0)[:, None]


def _apply(op: Op, image: torch.Tensor) -> torch.Tensor:
    if isinstance(op, Filter):
        return apply_filter([op], image.reshape(1, -1, *image.shape[-3:])).reshape(image.shape)
    if isinstance(op, Channels):
        return torch.stack([image[..., c, :, :] for c in op.sources(image.size(-3))], -3)
    x = image if image.dtype == torch.float64 else image.float()
    if isinstance(op, Warp | Displace):
        fill = _per_channel(op.fill.image, x)
        if op.interpolation == "nearest" or (isinstance(op, Warp) and op.matrix.is_exact):
            return _nearest(image, op, _stored(fill, image.dtype))
        frames = _interpolate(x.reshape(-1, *x.shape[-3:]), op, fill)
        return _stored(frames.reshape(*x.shape[:-2], *op.size), image.dtype)
    if isinstance(op, Colour):
        white = WHITE[image.dtype]
        if image.size(-3) == 1 and formulas.mixes_channels(op.formula):
            return image
        return _stored(_recolour(formulas.clamp(x / white), op) * white, image.dtype)
    if isinstance(op, Standardise):
        return ((x - _per_channel(op.mean, x)) / _per_channel(op.std, x)).to(image.dtype)
    if isinstance(op, Cast):
        x = (x.double() if op.dtype == torch.float64 else x) * op.factor(image.dtype)
        return _stored(x if op.dtype.is_floating_point else x.floor(), op.dtype)
    raise TypeError(f"{op!r} is not an operation that an image can take.")


def _per_channel(values: float | tuple[float, ...], like: torch.Tensor) -> torch.Tensor:
    return like.new_tensor(values).view(-1, 1, 1)


def _stored(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return (x if dtype.is_floating_point else (x + 0.5).clamp(0, WHITE[dtype])).to(dtype)


def _recolour(x: torch.Tensor, op: Colour) -> torch.Tensor:
    args = [_per_channel(arg, x) for arg in op.args]
    if op.statistic == "mean":
        args.append(formulas.mean_grey(x.mean((-2, -1), keepdim=True).split(1, -3)))
    elif op.statistic == "range":
        args += [x.amin((-2, -1), keepdim=True), x.amax((-2, -1), keepdim=True)]
    if formulas.mixes_channels(op.formula):
        return torch.cat(op.formula(*x.split(1, -3), *args), -3)
    return op.formula(x, *args)


def _sources(op: Move, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Where the centre of each new pixel lies on the old canvas."""
    y, x = (torch.arange(n, dtype=torch.float64, device=device) + 0.5 for n in op.size)
    x, y = x[None, :], y[:, None]
    if isinstance(op, Warp):
        return op.matrix.inverse().apply(x, y)
    field = torch.tensor(op.field(), device=device)[None]
    dx, dy = F.interpolate(field, op.size, mode="bilinear", align_corners=True)[0]
    return x + dx, y + dy


def _nearest(leaf: torch.Tensor, op: Move, fill: torch.Tensor) -> torch.Tensor:
    if leaf.dtype in SIGNED:  # torch cannot index these
        signed = SIGNED[leaf.dtype]
        return _nearest(leaf.view(signed), op, fill.view(signed)).view(leaf.dtype)
    height, width = leaf.shape[-2:]
    x, y = ((at + EPSILON).floor().long() for at in _sources(op, leaf.device))
    border = op.border if isinstance(op, Warp) else "constant"
    out = leaf[..., _folded(y, height, border), _folded(x, width, border)]
    if border != "constant":
        return out
    return out.where((x >= 0) & (x < width) & (y >= 0) & (y < height), fill)


def _folded(index: torch.Tensor, size: int, border: str) -> torch.Tensor:
    if border in ("constant", "edge"):
        return index.clamp(0, size - 1)
    forth = torch.arange(size, device=index.device)
    cycle = torch.cat([forth, forth.flip(0) if border == "symmetric" else forth.flip(0)[1:-1]])
    return cycle[index % len(cycle)]


def _interpolate(frames: torch.Tensor, op: Move, fill: torch.Tensor) -> torch.Tensor:
    height, width = size = frames.size(-2), frames.size(-1)
    mode = op.interpolation
    if isinstance(op, Warp):
        if op.antialias is not None and op.matrix == Warp.resize(size, op.size).matrix:
            return _resized(frames, op.size, mode, op.antialias)
        if op.antialias is not False and (shrunk := _shrunk(op.matrix, size)) != size:
            frames = _resized(frames, shrunk, mode, True)
    x, y = _sources(op, frames.device)
    grid = torch.stack([x * (2 / width) - 1, y * (2 / height) - 1], -1).to(frames.dtype)
    out = F.grid_sample(frames, grid.expand(len(frames), -1, -1, -1), mode, "border", False)
    if isinstance(op, Warp) and not op.reads_outside(size):
        return out
    across, down = ((at.minimum(n - at) + 0.5).clamp(0, 1) for at, n in ((x, width), (y, height)))
    inside = (across * down).to(out.dtype)
    return out * inside + fill * (1 - inside)


def _resized(frames: torch.Tensor, size: Size, mode: str, antialias: bool) -> torch.Tensor:
    if size[0] > size[1] == 1:  # torch 2.14 antialiases a single column wrongly
        return _resized(frames.mT, size[::-1], mode, antialias).mT
    return F.interpolate(frames, size, mode=mode, antialias=antialias)


def _shrunk(matrix: Matrix, size: Size) -> Size:
    y, x = math.hypot(matrix.b, matrix.e), math.hypot(matrix.a, matrix.d)
    if not matrix.is_affine or min(x, y) >= MILD:
        return size
    return max(round(size[0] * min(y, 1)), 1), max(round(size[1] * min(x, 1)), 1)
