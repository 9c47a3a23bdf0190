"""A drawn mosaic. The steps after it are fused into each tile, so its own canvas is not made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import torch
from torch import Tensor

from tdaug.containers import plain, retype
from tdaug.engines.torch import batched
from tdaug.engines.torch.elements import chosen
from tdaug.fuse import Rect
from tdaug.fuse.passes import lower
from tdaug.fuse.tiles import edgeless, landing, leading_warps, unbroken
from tdaug.geometry import Matrix, Size
from tdaug.keys import Key
from tdaug.ops import Edit, Fill, Move, Op, Warp
from tdaug.ops.warps import Interpolation
from tdaug.pipeline.annotating import Annotator
from tdaug.pipeline.canvas import split
from tdaug.pipeline.checks import Needs
from tdaug.pipeline.errands import alone
from tdaug.pipeline.fit import check_ops
from tdaug.pipeline.layout import Content
from tdaug.pipeline.mixing.merging import MAPS, check_mergeable, merged
from tdaug.pipeline.options import Options
from tdaug.pipeline.pixels import Mover, allocate_alone, cpu_engine, on_kernels, render
from tdaug.pipeline.scene import Scene
from tdaug.pipeline.script import Run
from tdaug.pipeline.stage import Stage

_OVERLAP = 0.01
"""How far turned tiles overlap, in pixels, so that rounding leaves no gap between them."""


@dataclass(frozen=True)
class Tiles:
    """Each sample is resized to fill its rectangle, which may reach past the canvas."""

    size: Size
    rects: tuple[Rect, ...]
    interpolation: Interpolation
    fill: Fill

    def __str__(self) -> str:
        places = ", ".join(str(tuple(rect)) for rect in self.rects)
        return f"mosaic of {self.size[0]} x {self.size[1]}, with tiles at {places}"

    def draw_after(self, scenes: Sequence[Scene], run: Run) -> Stage:
        """Draw the steps that follow the mosaic."""
        check_mergeable("Mosaic", scenes)
        return run.draw(_Sketch(self, scenes))  # type: ignore[arg-type]

    def apply(self, scenes: Sequence[Scene], after: Stage | None = None) -> Content:
        own, ops = scenes[0], after.ops if after else []
        pixel_ops = after.pixel_ops if after else []
        mixed = {
            key: retype(self._image(key, scenes, pixel_ops), own.leaves[key]) for key in own.images
        }
        moves, selects = split(ops)
        selects = [(done + 2, select) for done, select in selects]
        warps, sides = leading_warps(moves) if own.options.fuse else [], []
        has_maps = any(isinstance(own.layout.roles[key], MAPS) for key in own.layout.others)
        for scene, rect in zip(scenes, self.rects, strict=True) if own.layout.others else ():
            placing = self._placing(rect, scene.size)
            annotator = Annotator(scene, [*placing, *moves])
            if warps and has_maps:
                annotator.mover.fuse_as(unbroken(placing + warps, moves[len(warps) :], scene.size))
            leaves = scene.leaves.copy()
            annotator.move_all(selects, True, leaves, scene.nodes.copy(), allocate_alone)
            sides.append(leaves)
            for key in own.layout.loose:
                if key in mixed:
                    shown = _shown(annotator.mover, leaves[key])
                    leaves[key] = retype(chosen(shown, leaves[key], mixed[key]), mixed[key])
                mixed[key] = leaves[key]
        content = merged(own, sides, mixed)
        if edits := [op for op in ops if isinstance(op, Edit)]:
            scene = _checked(content, own.options)
            content = Stage([*edits], scene.size, own.options, Needs()).apply(scene, allocate_alone)
        return content

    def _placing(self, rect: Rect, size: Size) -> list[Warp]:
        return [
            Warp.resize(size, _size_of(rect), self.interpolation),
            Warp.crop(-rect.top, -rect.left, *self.size, self.fill),
        ]

    def _image(self, key: Key, scenes: Sequence[Scene], ops: list[Op]) -> Tensor:
        options, tiles = scenes[0].options, [scene.images[key] for scene in scenes]
        first = tiles[0]
        doubles = check_ops(key, first, [*self._placing(self.rects[0], scenes[0].size), *ops])[3]
        fast = options.fuse and not doubles
        kernels = all(on_kernels(key, tile, options) for tile in tiles)
        warps = leading_warps(ops) if fast else []
        out = self._background(key, first, warps, options)
        for tile, rect in zip(tiles, self.rects, strict=True):
            if (place := landing(rect, self.size, warps)) is None:
                continue
            target = out[..., place.top : place.bottom, place.left : place.right]
            window = Warp.crop(place.top, place.left, *_size_of(place))
            placing = self._placing(rect, (tile.size(-2), tile.size(-1)))
            if not fast:
                steps = [*placing, window]
                target.copy_(render(key, tile, False, steps, options, allocate_alone))
            elif all(warp.matrix.is_upright for warp in warps):
                _resample(tile, [*placing, *warps, window], target, kernels)
            else:
                turned = allocate_alone(key, tile, tuple(target.size()), tile.dtype)
                _resample(tile, [*placing, *warps, window], turned, kernels)
                shown = _shown(self._outline(rect, [*warps, window], options), turned)
                if kernels:
                    chosen(shown, turned, target, out=target)
                else:  # out= carries no gradient
                    target.copy_(chosen(shown, turned, target))
        interleaved = scenes[0].layout.roles[key].layout == "HWC"  # type: ignore[attr-defined]
        if interleaved or len(ops) > len(warps):
            return render(key, out, interleaved, ops[len(warps) :], options, allocate_alone)
        return out

    def _background(self, key: Key, like: Tensor, warps: list[Warp], options: Options) -> Tensor:
        """The canvas after ``warps``, with nothing but fill on it."""
        values = [v if like.is_floating_point() else round(v) for v in self.fill.image]
        fill, planes = like.new_tensor(values).view(-1, 1, 1), like.size()[:-2]
        sizes = [self.size, *(warp.size for warp in warps)]
        if any(
            warp.fill.image != self.fill.image and warp.reads_outside(size)
            for warp, size in zip(warps, sizes, strict=False)
        ):
            blank = fill.expand(*planes, *self.size)
            return render(key, blank, False, _nearest(warps), options, allocate_alone)
        out = allocate_alone(key, like, (*planes, *sizes[-1]), like.dtype)
        return out.fill_(values[0]) if len(values) == 1 else out.copy_(fill)

    def _outline(self, rect: Rect, warps: list[Warp], options: Options) -> Mover:
        """Takes one pixel to all that a tile covers after ``warps``."""
        height, width = (side + 2 * _OVERLAP for side in _size_of(rect))
        spread = Matrix(width, 0.0, rect.left - _OVERLAP, 0.0, height, rect.top - _OVERLAP)
        return Mover(_nearest([Warp(spread, self.size), *warps]), (1, 1), options)


def _size_of(rect: Rect) -> Size:
    return rect.bottom - rect.top, rect.right - rect.left


def _nearest(warps: Sequence[Warp]) -> list[Move]:
    return [replace(warp, interpolation="nearest") for warp in warps]


def _shown(mover: Mover, like: Tensor) -> Tensor:
    """Which pixels show the source after the moves."""
    ones = plain(like).new_ones(mover.size, dtype=torch.bool)
    return mover.move("a tile", ones, 0, False)


def _resample(tile: Tensor, warps: list[Warp], out: Tensor, on_cpu_engine: bool) -> None:
    """All the warps as one. The first is the tile's own resize."""
    matrix = reduce(Matrix.then, (warp.matrix for warp in warps))
    later = [warp for warp in warps[1:] if not warp.matrix.is_exact]
    last = later[-1] if later else warps[0]
    whole = Warp(matrix, warps[-1].size, last.interpolation, last.antialias)
    resample = edgeless(whole, (tile.size(-2), tile.size(-1)))
    passes = [lower(resample, [], tile.size(-3), tile.dtype)]
    if on_cpu_engine:
        cpu_engine().render(tile, passes, out)
    else:
        out.copy_(alone(batched.render, tile, 3, passes))


def _checked(content: Content, options: Options) -> Scene:
    scene = Scene(content, options)
    scene.check(Needs())
    return scene


class _Sketch:
    """Stands for the scene of a mosaic. The mosaic is made only if a step looks at its leaves."""

    def __init__(self, tiles: Tiles, scenes: Sequence[Scene]) -> None:
        self._tiles, self._scenes = tiles, scenes
        self.size, self.images = tiles.size, scenes[0].images
        self.layout, self.options = scenes[0].layout, scenes[0].options

    def check(self, needs: Needs) -> None:
        self._scenes[0].check(needs)  # the partners have the same roles

    @cached_property
    def _made(self) -> Scene:
        return _checked(self._tiles.apply(self._scenes), self.options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._made, name)
