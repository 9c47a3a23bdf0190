"""Turns the operations on an image into passes over its pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch

from tdaug import formulas
from tdaug.fuse.moves import Resample, fuse_moves
from tdaug.geometry import Size
from tdaug.ops import Cast, Channels, Colour, Filter, Move, Op, Standardise, Warp
from tdaug.ops.colour import WHITE
from tdaug.ops.warps import MOVES

Values = tuple[float, ...]
"""One number for all channels, or one for each."""

_CLAMP = Colour(formulas.clamp)
_ONE: Values = (1.0,)
_ZERO: Values = (0.0,)
_HALF: Values = (0.5,)


@dataclass(slots=True)
class Pass:
    """Resample, multiply by ``load``, run the steps, then store ``x * gain + shift`` as ``dtype``.

    Fill is part of the resample. An integer dtype clamps, and rounds down.
    """

    resample: Resample | None
    load: float
    steps: list[Colour | Channels]
    gain: Values
    shift: Values
    dtype: torch.dtype
    channels: int
    recolours: bool
    """False if the pass only moves pixels."""


def fuse_image(
    ops: Sequence[Op], size: Size, channels: int, dtype: torch.dtype, fuse: bool = True
) -> list[Pass | Filter]:
    """The passes that carry out ``ops`` on an image. There is always at least one."""
    passes: list[Pass | Filter] = []
    while True:
        if ops and isinstance(ops[0], Filter):
            passes.append(ops[0])
            if not (ops := ops[1:]):
                return passes
            continue
        moves, colours = _next_run(ops if fuse else ops[:1], size, dtype)
        resample = None
        if moves:
            *earlier, resample = fuse_moves(moves, size)
            for each in earlier:
                passes.append(lower(each, [], channels, dtype))
        passes.append(last := lower(resample, colours, channels, dtype))
        if not (ops := ops[len(moves) + len(colours) :]):
            return passes
        size, channels, dtype = moves[-1].size if moves else size, last.channels, last.dtype


def _next_run(ops: Sequence[Any], size: Size, dtype: torch.dtype) -> tuple[list[Move], list[Op]]:
    """The leading operations that can be done as moves and then colour steps."""
    moves: list[Move] = []
    colours: list[Op] = []
    for op in ops:
        if type(op) is Colour:
            colours.append(op)
        elif isinstance(op, MOVES):
            if colours and not _commutes(op, colours, size):
                break
            moves.append(op)
            size = op.size
        elif isinstance(op, Filter):
            break
        else:
            colours.append(op)
            if isinstance(op, Cast):
                if _quantises(dtype, op.dtype):
                    break
                dtype = op.dtype
    return moves, colours


def _quantises(old: torch.dtype, new: torch.dtype) -> bool:
    return not new.is_floating_point and (old.is_floating_point or new.itemsize < old.itemsize)


def _commutes(move: Op, colours: list[Op], size: Size) -> bool:
    """Whether the picture is the same when the move goes before these colour steps."""
    if not isinstance(move, Warp):
        return False
    fills = move.border == "constant" and move.reads_outside(size)
    if all(isinstance(op, Cast) for op in colours):  # these only scale, so zero stays zero
        return move.interpolation in ("nearest", "bilinear") and not (
            fills and any(move.fill.image)
        )
    if fills or not move.matrix.is_exact:
        return False
    if any(isinstance(op, Colour) and op.statistic for op in colours):
        return move.matrix.keeps_within(size, move.size) and not move.reads_outside(size)
    return True


def lower(resample: Resample | None, colours: list[Op], channels: int, dtype: torch.dtype) -> Pass:
    """One pass. Scalings are folded into the load or the store, unless a formula lies between."""
    steps: list[Colour | Channels] = []
    load, gain, shift = 1.0, _ONE, _ZERO
    rounds, recolours = True, False
    if (
        resample
        and resample.interpolation in ("bicubic", "lanczos")
        and not dtype.is_floating_point
    ):
        colours = [_CLAMP, *colours]  # an integer image cannot hold the overshoot
    in_range = not dtype.is_floating_point
    after_formula = False
    for op in colours:
        if isinstance(op, Colour):
            if channels == 1 and formulas.mixes_channels(op.formula):
                continue
            if after_formula:
                steps.append(op)
                continue
            white = WHITE[dtype]
            if not steps and shift == _ZERO and len(gain) == 1:
                load = gain[0] / white
            elif gain != (white,) or shift != _ZERO:
                steps.append(_linear(gain, shift, 1 / white))
            if not in_range:
                steps.append(_CLAMP)
            steps.append(op)
            gain, shift = (white,), _ZERO
            in_range = after_formula = recolours = True
            continue
        if isinstance(op, Cast):
            if op.dtype is dtype:
                continue
            gain, shift, rounds = _cast(gain, shift, dtype, op.dtype, op.scale)
            dtype = op.dtype
        elif isinstance(op, Standardise):
            gain, shift = _standardised(gain, shift, op.mean, op.std)
        elif isinstance(op, Channels):
            if len(gain) > 1:
                steps.append(_linear(gain, shift, 1.0))
                gain, shift = _ONE, _ZERO
            steps.append(op)
            channels = len(op.order)
        else:
            raise TypeError(f"{op!r} is not an operation that an image can take.")
        recolours, after_formula = True, False
    if rounds and not dtype.is_floating_point:
        shift = _HALF if shift == _ZERO else tuple(value + 0.5 for value in shift)
    return Pass(resample, load, steps, gain, shift, dtype, channels, recolours)


def _linear(gain: Values, shift: Values, factor: float) -> Colour:
    return Colour(formulas.linear, (_scaled(gain, factor), _scaled(shift, factor)))


def _scaled(values: Values, factor: float) -> Values:
    return tuple(value * factor for value in values)


@lru_cache(maxsize=256)
def _cast(
    gain: Values, shift: Values, old: torch.dtype, new: torch.dtype, scale: bool
) -> tuple[Values, Values, bool]:
    """The new gain and shift, and whether an integer dtype rounds to the nearest level."""
    factor = Cast(new, scale).factor(old)
    return _scaled(gain, factor), _scaled(shift, factor), not _quantises(old, new)


@lru_cache(maxsize=256)
def _standardised(gain: Values, shift: Values, mean: Values, std: Values) -> tuple[Values, Values]:
    count = max(len(gain), len(mean), len(std))
    rows = list(zip(*(v * (count // len(v)) for v in (gain, shift, mean, std)), strict=True))
    return tuple(g / s for g, _, _, s in rows), tuple((b - m) / s for _, b, m, s in rows)
