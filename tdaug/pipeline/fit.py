"""Checks that drawn operations fit a leaf's channels, dtype and range of values."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from tdaug import formulas
from tdaug.errors import RoleError
from tdaug.geometry import Size
from tdaug.keys import Key
from tdaug.ops import Cast, Channels, Colour, Effect, Filter, Op, Standardise
from tdaug.ops.warps import MOVES
from tdaug.pipeline.checks import after_normalize
from tdaug.tensors import dtype_of, shape_of


def check_ops(
    key: Key, image: Tensor, ops: Sequence[Op], in_range: set[Key] | None = None
) -> tuple[Size, int, torch.dtype, bool]:
    """The size, channels and dtype after ``ops``, and whether any step is in float64.

    Calls that share ``in_range`` measure the values of a key once, as for a whole batch.
    """
    *_, channels, height, width = shape_of(image)
    size, dtype = (height, width), dtype_of(image)
    doubles = dtype is torch.float64
    unmeasured, unscaled = dtype.is_floating_point, False  # why floats may lie outside 0..1
    normalised = False
    for op in ops:
        counts: Sequence[int] = ()
        takes_unit = False
        if isinstance(op, MOVES):
            size = op.size
            if op.fill.image == (0.0,):
                continue
            counts = (len(op.fill.image),)
            for value in op.fill.image if not dtype.is_floating_point else ():
                check_fill(key, round(value), dtype)
        elif isinstance(op, Colour):
            if channels not in (1, 3) and formulas.mixes_channels(op.formula):
                raise _channels_error(key, channels, op, "1 or 3")
            if tuple in map(type, op.args):
                counts = [len(arg) for arg in op.args if isinstance(arg, tuple)]
            elif not (normalised or unmeasured or unscaled):
                continue
            takes_unit = True
        elif isinstance(op, Standardise):
            counts, normalised = (len(op.mean), len(op.std)), True
            if not dtype.is_floating_point:
                raise RoleError(
                    f"Normalize needs floats, but {key!r} is {dtype}. Put "
                    "ToDtype(torch.float32, scale=True) before it."
                )
        elif isinstance(op, Cast):
            takes_unit = op.scale and dtype.is_floating_point and not op.dtype.is_floating_point
            if not takes_unit and dtype.is_floating_point != op.dtype.is_floating_point:
                unmeasured, unscaled = False, op.dtype.is_floating_point and not op.scale
            dtype, doubles = op.dtype, doubles or op.dtype is torch.float64
        elif isinstance(op, Channels):
            if channels not in (1, op.expects):
                raise _channels_error(key, channels, op, f"1 or {op.expects}")
            channels = len(op.order)
        elif isinstance(op, Filter):
            takes_unit = bool(op.effects(size) & Effect.COLOURS)
            if problem := op.objection(channels, size, dtype):
                name = getattr(op, "culprit", type(op).__name__)
                raise RoleError(f"{name} cannot take {key!r}: {problem}")
        for count in counts:
            if count not in (1, channels):
                raise _channels_error(key, channels, op, str(count))
        if takes_unit and normalised and not isinstance(op, Cast):  # Normalize can be undone
            raise after_normalize(key, repr(op))
        if takes_unit and (unmeasured or unscaled):
            if unscaled or in_range is None or key not in in_range:
                _check_unit(key, image, op, unscaled)
            if in_range is not None:
                in_range.add(key)
            unmeasured = False
    return size, channels, dtype, doubles


def _channels_error(key: Key, channels: int, op: Op, wanted: str) -> RoleError:
    return RoleError(
        f"{key!r} has {channels} channels, but this step is for {wanted}: {op!r}. Convert the "
        "image (ta.RGB() and ta.to_image(picture, rgb=True) give three), put stacked frames in a "
        "dim of their own, or limit the step with Compose(..., keys=[...])."
    )


def _check_unit(key: Key, image: Tensor, op: Op, unscaled: bool) -> None:
    if unscaled:
        problem = "ToDtype(scale=False) has left it in 0..255 or more"
    elif image.is_cpu and image.numel():
        order = sorted(range(image.dim()), key=image.stride, reverse=True)  # spares a copy
        low, high = map(float, image.detach().permute(order).aminmax())
        if low >= -0.5 and high <= 1.5:
            return
        problem = f"it runs from {low:.4g} to {high:.4g}"
    else:
        return
    raise RoleError(
        f"A colour step takes floats to lie in 0..1, and {key!r} does not: {problem}. The step is "
        f"{op!r}. Keep the image as uint8 or scale it to 0..1, and put Normalize last."
    )


@lru_cache(maxsize=256)
def check_fill(key: Key, value: float, dtype: torch.dtype) -> None:
    if dtype.is_floating_point:
        return
    low, high = (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    if not (low <= value <= high and value == int(value)):
        raise RoleError(
            f"{key!r} is {dtype}, which cannot hold the fill {value}. Change the fill or the dtype."
        )
