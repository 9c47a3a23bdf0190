"""Sends each leaf that has pixels to an engine, after checking that the operations fit it."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tdaug import memory
from tdaug.engines.torch import batched, reference
from tdaug.errors import RoleError
from tdaug.fuse import Pass, Resample, fuse_image, fuse_moves
from tdaug.geometry import Size
from tdaug.keys import Key
from tdaug.ops import Fill, Filter, Move, Op
from tdaug.pipeline.errands import alone
from tdaug.pipeline.fit import check_fill, check_ops
from tdaug.pipeline.options import Options
from tdaug.tensors import dtype_of, shape_of

Allocate = Callable[[Key, Tensor, tuple[int, ...], torch.dtype], Tensor]
"""From a key, its leaf, a shape and a dtype to contiguous memory for the leaf's new value."""


def allocate_alone(key: Key, like: Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    return memory.empty(shape, dtype) if like.is_cpu else like.new_empty(shape, dtype=dtype)


@cache
def cpu_engine() -> Any:
    """The CPU engine, which brings numba with it, and so is imported on first use."""
    from tdaug.engines import cpu

    return cpu


def suits_kernels(leaf: Tensor) -> bool:
    return leaf.is_cpu and not (leaf.requires_grad and torch.is_grad_enabled())


def on_kernels(key: Key, leaf: Tensor, options: Options) -> bool:
    """Whether the CPU engine takes this leaf."""
    if options.backend == "torch":
        return False
    able = suits_kernels(leaf)
    if not able and options.backend == "cpu":
        raise RoleError(
            f"backend='cpu' cannot take {key!r}, which is on another device or needs a gradient. "
            "Use backend='auto' or 'torch'."
        )
    return able


def engine_for(key: Key, leaf: Tensor, options: Options, too_wide: bool = False) -> str:
    """``"cpu"``, ``"torch"`` or ``"reference"``. The kernels compute in nothing ``too_wide``."""
    if on_kernels(key, leaf, options) and not too_wide:
        return "cpu"
    return "reference" if options.backend == "torch" and not options.fuse else "torch"


class Rendering(NamedTuple):
    """What the CPU engine is to do with an image, and the form of the result."""

    passes: list[Pass | Filter]
    shape: tuple[int, ...]
    dtype: torch.dtype
    interleaved: bool


def rendering_of(
    key: Key, image: Tensor, interleaved: bool, ops: Sequence[Op], options: Options,
    measured: set[Key] | None = None,
) -> Rendering | None:  # fmt: skip
    """Check the operations against the image, and fuse them if it is for the CPU engine."""
    size, new_channels, dtype, doubles = check_ops(key, image, ops, measured)
    if not on_kernels(key, image, options) or doubles:
        return None
    *frames, channels, height, width = shape_of(image)
    passes = fuse_image(ops, (height, width), channels, dtype_of(image), options.fuse)
    shape = (*frames, *size, new_channels) if interleaved else (*frames, new_channels, *size)
    return tuple.__new__(Rendering, (passes, shape, dtype, interleaved))


def render(
    key: Key, image: Tensor, interleaved: bool, ops: Sequence[Op], options: Options,
    allocate: Allocate,
) -> Tensor:  # fmt: skip
    """Transform a ``[..., C, H, W]`` image. If ``interleaved``, the result has C last."""
    if rendering := rendering_of(key, image, interleaved, ops, options):
        passes, shape, dtype, _ = rendering
        out = allocate(key, image, shape, dtype)
        cpu_engine().render(image, passes, out.movedim(-1, -3) if interleaved else out)
        return out
    image = image.as_subclass(Tensor)
    if engine_for(key, image, options, True) == "torch" and image.numel():
        out = alone(batched.render, image, 3, passes_for(image, ops, options))
    else:
        out = reference.render(image, ops)
    return out.movedim(-3, -1).contiguous() if interleaved else out


def passes_for(image: Tensor, ops: Sequence[Op], options: Options) -> list[Pass | Filter]:
    return fuse_image(
        ops, (image.size(-2), image.size(-1)), image.size(-3), image.dtype, options.fuse
    )


def fill_rule(fill: float, is_mask: bool) -> Callable[[Fill], float]:
    """What new pixels of a leaf get at a step. Only a mask takes the step's own fill."""
    return lambda given: given.mask if is_mask and given.mask is not None else fill


class Mover:
    """Takes the leaves that are never blended along one sequence of moves."""

    def __init__(self, moves: list[Move], size: Size, options: Options) -> None:
        self.moves, self.size, self.options = moves, size, options
        self.measures: dict[Key, np.ndarray] = {}
        """What ``measure`` gives for moved masks, where moving them has shown it."""
        self._resamples: list[Resample] | None = None

    def fuse_as(self, resamples: list[Resample]) -> None:
        """Carry out the moves by these resamples."""
        self._resamples = resamples

    def resamples(self) -> list[Resample]:
        if self._resamples is None:
            self._resamples = fuse_moves(self.moves, self.size, self.options.fuse)
        return self._resamples

    def fills(self, key: Key, leaf: Tensor, fill_of: Callable[[Fill], float]) -> set[float]:
        """The values that new pixels may get, checked against the leaf's dtype."""
        fills = {fill_of(move.fill) for move in self.moves}
        for value in fills:
            check_fill(key, value, dtype_of(leaf))
        return fills

    def move(
        self, key: Key, leaf: Tensor, fill: float, is_mask: bool, rows: np.ndarray | None = None,
        allocate: Allocate = allocate_alone,
    ) -> Tensor:  # fmt: skip
        """Move a ``[..., H, W]`` leaf, or some rows of it."""
        fill_of = fill_rule(fill, is_mask)
        fills = self.fills(key, leaf, fill_of)
        engine = self.moves and engine_for(key, leaf, self.options, leaf.element_size() > 8)
        fast = engine == "cpu"
        if fast and rows is not None and leaf.dim() == 3 and fills == {0}:
            picked = rows.tolist()
            for resample in self.resamples():
                leaf, self.measures[key] = cpu_engine().move_rows(leaf, picked, resample)
                picked = range(len(picked))
            return leaf
        leaf = leaf.as_subclass(Tensor) if rows is None else take_rows(leaf, rows)
        if engine == "torch" and leaf.numel():
            return alone(partial(batched.move, fill_of=fill_of), leaf, 2, self.resamples())
        if not fast:
            return reference.move(leaf, self.moves, fill_of)
        out = allocate(key, leaf, (*leaf.size()[:-2], *self.moves[-1].size), leaf.dtype)
        cpu_engine().move(leaf, self.resamples(), fill_of, out)
        return out


def take_rows(leaf: Tensor, rows: np.ndarray) -> Tensor:
    """A new, plain tensor."""
    if leaf.is_cpu and not leaf.requires_grad and dtype_of(leaf) in memory.NUMPY:
        return torch.from_numpy(np.ascontiguousarray(leaf.numpy()[rows]))  # take frees the GIL
    index = torch.from_numpy(rows)
    return leaf[index if leaf.is_cpu else index.to(leaf.device)]


def measure(masks: Tensor) -> np.ndarray:
    """``[N, 5]``: left, top, right, bottom and count of each object's pixels that are not zero."""
    masks = masks.as_subclass(Tensor).detach()
    if masks.dim() > 3:
        masks = (masks != 0).flatten(1, -3).any(1)
    return cpu_engine().measure(masks) if masks.is_cpu else reference.measure(masks).cpu().numpy()
