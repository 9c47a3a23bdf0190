"""The fused torch engine: turns each sample's passes into steps, and schedules them together."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

import torch

from tdaug.engines.torch import colour, general, upright
from tdaug.engines.torch.filters import apply_filter
from tdaug.engines.torch.schedule import Kernel, Stack, Step, Work, deliver
from tdaug.engines.torch.slices import in_slices
from tdaug.engines.torch.transfer import Parcel
from tdaug.engines.torch.upright import FillOf
from tdaug.fuse import General, Pass, Resample
from tdaug.fuse.passes import Values
from tdaug.geometry import Size
from tdaug.ops import Channels, Fill, Filter

T = TypeVar("T")


def render(
    parcel: Parcel, sources: Sequence[Stack], passes: Sequence[Sequence[Pass | Filter]]
) -> Work:
    """Plan ``passes[i]`` for image ``i``. The sources differ in nothing but height and width."""

    def lower(own: Sequence[Pass | Filter], recipe: _Recipe) -> None:
        for each in own:
            if isinstance(each, Filter):
                recipe.add(each, _filter, type(each), recipe.size)
            else:
                recipe.run(each)

    return in_slices(parcel, sources, _lowered(sources, passes, lower))


def move(
    parcel: Parcel, sources: Sequence[Stack], resamples: Sequence[Sequence[Resample]],
    fill_of: Callable[[Fill], float],
) -> Work:  # fmt: skip
    """The same for planes of any dtype that are never blended, such as masks."""

    def fills(fill: Fill) -> tuple[float, ...]:
        return (fill_of(fill),)

    def lower(own: Sequence[Resample], recipe: _Recipe) -> None:
        for resample in own:
            recipe.pick(resample, fills, torch.float32)

    return in_slices(parcel, sources, _lowered(sources, resamples, lower))


def _lowered(
    sources: Sequence[Stack], plans: Sequence[T], lower: Callable[[T, "_Recipe"], None]
) -> list[list[Step]]:
    """Each member's steps. Members that share a plan share them too."""
    steps: list[Any] = [None] * len(plans)
    for members, tensor in sources:
        _, _, channels, height, width = tensor.size()
        known = {}
        for i in members:
            if id(plans[i]) not in known:
                lower(plans[i], recipe := _Recipe((height, width), channels, tensor.dtype))
                known[id(plans[i])] = recipe.finished()
            steps[i] = known[id(plans[i])]
    return steps


class _Recipe:
    """One sample's steps so far, and the form in which they leave it."""

    def __init__(self, size: Size, channels: int, dtype: torch.dtype) -> None:
        self.size, self.channels, self.dtype = size, channels, dtype
        self.steps: list[Step] = []

    def add(self, value: Any, *kind: Any) -> None:
        self.steps.append(Step(kind, value, self.size, (self.channels, self.dtype)))

    def finished(self) -> list[Step]:
        self.add(None, deliver, self.size)
        return self.steps

    def pick(self, resample: Resample, fill_of: FillOf, work: torch.dtype) -> None:
        self.size = resample.size
        if isinstance(resample, General):
            self.warp(resample, "nearest", fill_of, work)
        else:
            border = "edge" if resample.border == "constant" else resample.border  # under frames
            self.add(resample, upright.pick, resample.transposed, border, fill_of, self.dtype)

    def blend(self, resample: Resample, fill_of: FillOf, work: torch.dtype) -> None:
        if isinstance(resample, General) and resample.shrunk:
            shrink, resample = resample.prefilter(self.size)
            (self.blend if shrink.interpolation else self.pick)(shrink, fill_of, work)
        self.size, mode = resample.size, resample.interpolation
        if isinstance(resample, General):
            self.warp(resample, resample.interpolation, fill_of, work)
        else:
            turned, antialias = resample.transposed, resample.antialias
            self.add(resample, upright.resize, turned, mode, antialias, fill_of, work)
        self.dtype = work

    def warp(self, walk: General, mode: str, fill_of: FillOf, work: torch.dtype) -> None:
        bent = general.Bent.of(walk)
        self.add(bent, general.warp, bent.legs, mode, fill_of, self.dtype, work)

    def scale(self, gain: Values, shift: Values, dtype: torch.dtype, work: torch.dtype) -> None:
        if (gain, shift, dtype) != ((1.0,), (0.0,), self.dtype):
            self.add((gain, shift), colour.scale, dtype, work)
            self.dtype = dtype

    def run(self, each: Pass) -> None:
        work = torch.float64 if torch.float64 in (self.dtype, each.dtype) else torch.float32
        blends = each.resample is not None and each.resample.interpolation not in (None, "nearest")
        if each.resample is not None:
            (self.blend if blends else self.pick)(each.resample, _image_fills(self.channels), work)
        if each.steps:
            self.scale((each.load,), (0.0,), work, work)
        for step in each.steps:
            if isinstance(step, Channels):
                self.add(step.sources(self.channels), colour.reorder, len(step.order))
                self.channels = len(step.order)
            else:
                self.add(step.args, colour.recolour, step.formula, step.statistic, work)
        if blends or each.recolours:
            self.scale(each.gain, each.shift, each.dtype, work)


@cache  # steps are of one kind only if this is one object
def _image_fills(channels: int) -> FillOf:
    return lambda fill: fill.per_channel(channels)


def _filter(parcel: Parcel, ops: Sequence[Filter], sizes: Sequence[Size], *kind: Any) -> Kernel:
    return lambda buffer: apply_filter(ops, buffer)
