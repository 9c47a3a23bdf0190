"""Runs fused passes over an image: chooses each pass's kernel, and writes its colour program."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import product

import torch

from tdaug import memory
from tdaug.engines.cpu import copy, holding, resize, rows, shortcuts, warp
from tdaug.engines.cpu.filters import IN_PLACE, apply_filter
from tdaug.engines.cpu.filters.whole import blend
from tdaug.engines.cpu.picking import pick, within_frames
from tdaug.engines.cpu.rows import Program
from tdaug.engines.cpu.simd import F32, U16, Compiled
from tdaug.engines.cpu.views import (
    KINDS,
    MOST_INTERLEAVED,
    index_kind,
    readable,
    stride_class,
    view_of,
)
from tdaug.fuse import Frame, General, Pass, Rect, Resample, Upright
from tdaug.fuse.passes import Values, fuse_image, lower
from tdaug.fuse.upright import UprightRun
from tdaug.ops import Channels, Fill, Filter
from tdaug.ops.paints import Blend
from tdaug.tensors import dtype_of, shape_of

Producer = tuple[Compiled, Sequence[float], object]
"""A kernel that feeds a program, its arguments, and whatever they point into."""

_STREAM_FROM = 1 << 19
"""A result of this many bytes would only push the source and the interpreter out of the cache."""


def render(
    image: torch.Tensor, passes: Sequence[Pass | Filter], out: torch.Tensor, frame: int = 0
) -> None:
    """Transform a ``[..., C, H, W]`` image into ``out``, which is planar or interleaved."""
    if len(passes) == 1 and type(only := passes[0]) is Pass and image.dim() == 3:
        _run(image, only, out, True)
        return
    if image.dim() > 3:
        for frame, at in enumerate(product(*map(range, image.size()[:-3]))):
            render(image[at], passes, out[at], frame)
        return
    given, last = image, len(passes) - 1
    while last and isinstance(passes[last], IN_PLACE) and out.is_contiguous():
        last -= 1
    for i, each in enumerate(passes):
        if isinstance(each, Filter):
            if i >= last and out.is_contiguous():
                target = out
            elif isinstance(each, IN_PLACE) and image is not given:
                target = image
            else:
                target = memory.empty(image.size(), image.dtype)
            if isinstance(each, Blend):
                _blend(each, image, target, frame)
            else:
                apply_filter(each, image, target, frame)
            image = target
        elif i == last:
            _run(image, each, out, final=i == len(passes) - 1)
            image = out
        else:
            image = _ran(image, each)
    if image is not out:
        _run(image, lower(None, [], image.size(0), image.dtype), out)


def _blend(op: Blend, planes: torch.Tensor, out: torch.Tensor, frame: int) -> None:
    channels, height, width = planes.size()
    planes = (
        planes if planes.is_contiguous() else _ran(planes, lower(None, [], channels, out.dtype))
    )
    versions = [memory.empty(out.size(), out.dtype) if chain else planes for chain in op.chains]
    for chain, version in zip(op.chains, versions, strict=True):
        if chain:
            render(planes, fuse_image(chain, (height, width), channels, out.dtype), version, frame)
    blend(versions, op.weights, out)


def _ran(planes: torch.Tensor, each: Pass) -> torch.Tensor:
    size = each.resample.size if each.resample else planes.size()[1:]
    out = memory.empty((each.channels, *size), each.dtype)
    _run(planes, each, out)
    return out


def _run(planes: torch.Tensor, each: Pass, out: torch.Tensor, final: bool = False) -> None:
    planar = out.stride()[2] == 1 or out.size(2) == 1
    if planar and not each.resample and shortcuts.recolour(planes, each, out, _run):
        return
    resample = each.resample or UprightRun((planes.size(1), planes.size(2))).finish()
    if planar and not each.recolours and resample.interpolation in (None, "nearest"):
        pick(planes, resample, lambda fill: fill.per_channel(each.channels), out)
        return
    if out.dtype not in KINDS or (not planar and each.channels > MOST_INTERLEAVED):
        wide = memory.empty(out.size(), out.dtype if out.dtype in KINDS else torch.float32)
        _run(planes if planes.dtype in KINDS else planes.float(), each, wide)
        out.copy_(wide)
        return
    channels, (height, width) = shape_of(planes)[0], resample.size
    program, held = Program(channels), []
    producer = _producer(planes, resample, each.load, program)
    for step in each.steps:
        if isinstance(step, Channels):
            spare = max(channels, len(step.order))
            program.add(rows.reorder(), (spare, len(step.order), *step.sources(channels)))
            program.planes, channels = max(program.planes, 2 * spare), len(step.order)
            continue
        args = step.args
        if step.statistic:
            # Sixteen bits hold what came from eight closely enough, and halve the traffic.
            # Stretching a narrow range would magnify their rounding.
            ranges = step.statistic == "range"
            kind = U16 if dtype_of(planes) is torch.uint8 and not ranges else F32
            held.append(block := memory.take(holding.held_bytes(channels, height, width, kind)))
            code = holding.hold(kind, step.statistic, channels == 3)
            program.add(code, (channels, height, block.address))
            program.pause()
            args += ((math.inf,) * channels, (-math.inf,) * channels) if ranges else (0.0,)
        args = _spread(args, channels) if tuple in map(type, args) else (channels, 0, *args)
        program.add(rows.apply_formula(step.formula), args)  # type: ignore[arg-type]
    kind, target = KINDS[out.dtype], view_of(out)
    streams = (
        final
        and kind is F32
        and planar
        and channels * height * width * 4 >= _STREAM_FROM
        and not (target.address | target.channel_step | target.row_step | width * 4) % 64
    )
    writer = rows.write(kind, 1 if planar else channels, streams)
    program.add(writer, (*target, *_scalings(each.gain, each.shift, channels), height))
    program.run_by(*producer[:2])
    for block in held:
        memory.give_back(block)


@lru_cache(maxsize=64)
def _scalings(gain: Values, shift: Values, channels: int) -> Values:
    pairs = zip(gain * (channels // len(gain)), shift * (channels // len(shift)), strict=True)
    return tuple(value for pair in pairs for value in pair)


def _spread(args: Sequence[float | tuple[float, ...]], channels: int) -> Values:
    columns = [a * (channels // len(a)) if isinstance(a, tuple) else (a,) * channels for a in args]
    return (channels, len(args), *[value for row in zip(*columns, strict=True) for value in row])


def _producer(planes: torch.Tensor, resample: Resample, gain: float, program: Program) -> Producer:
    """The kernel for a resample. Fill that it leaves unpainted is added to the program."""
    if (dtype := dtype_of(planes)) not in KINDS:
        planes, dtype = planes.float(), torch.float32
    channels, kind = shape_of(planes)[0], KINDS[dtype]

    def fill_of(fill: Fill) -> list[float]:
        return [value * gain for value in fill.per_channel(channels)]

    if isinstance(resample, General):
        if resample.shrunk:
            shrink, resample = resample.prefilter((planes.size(1), planes.size(2)))
            planes = _ran(planes, lower(shrink, [], channels, dtype))
        planes, source = readable(planes, resample.readable.bottom)
        legs, walk, fields = warp.describe(resample)
        index, mode = index_kind(planes), resample.interpolation
        code = warp.warp_rows(
            kind, index, warp.spacing_class(source, kind, index, resample.readable), mode, legs
        )
        fills = [value for hop in resample.hops[::-1] for value in fill_of(hop.fill)]
        return code, (*source, *resample.size, gain, *walk, *fills), (planes, fields)

    if resample.interpolation == "nearest" or resample.border != "constant":
        return _loader(_ran(planes, lower(resample, [], channels, dtype)), gain)

    x, y, frames = resample.x, resample.y, resample.frames
    shown = within_frames((y.size, x.size), frames)
    if not (x.last and y.last):  # the source has been cropped away
        shown = Rect(0, 0, 0, 0)
    if resample.under is not None and not shown.right:
        frames = [Frame(0, 0, 0, 0, resample.under), *frames]
    for frame in frames:
        program.add(rows.paint_frame(), (*frame[:4], channels, *fill_of(frame.fill)))
    if resample.transposed:
        planes = planes.transpose(1, 2)
    if resample.interpolation is None or not shown.right:
        return _loader(planes, gain, resample, shown)

    channel_step, _, column_step = planes.stride()
    if column_step != 1 and not (channel_step == 1 and channels <= column_step <= 2 * channels):
        planes = _ran(planes, lower(None, [], channels, dtype))
    planes, source = readable(planes, y.last)
    under = (0,) if resample.under is None else (1, *fill_of(resample.under))
    code = resize.resize_rows(kind, resample.interpolation, resample.antialias)
    return code, (*source, *shown, *x, *y, gain, *under), planes


def _loader(
    planes: torch.Tensor, gain: float = 1.0, exact: Upright | None = None, shown: Rect | None = None
) -> Producer:
    """The kernel that reads planes as they are, or through an exact copy's shifts and flips."""
    planes, source = readable(planes)
    kind = KINDS[dtype_of(planes)]
    _, height, width = shape_of(planes)
    address, channels, channel_step, row_step, column_step = source
    if exact is not None:
        x, y, height, width = exact.x, exact.y, exact.y.size, exact.x.size
        address += math.floor(x.offset + x.scale / 2) * column_step
        address += math.floor(y.offset + y.scale / 2) * row_step
        row_step, column_step = round(y.scale) * row_step, round(x.scale) * column_step
    view = (address, channels, channel_step, row_step, column_step)
    code = copy.load_rows(kind, stride_class(source, kind.size))
    return code, (*view, *(shown or (0, 0, width, height)), height, width, gain), planes
