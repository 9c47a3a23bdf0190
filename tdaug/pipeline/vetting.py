"""Checks what a user's own transform has drawn. The kernels trust every operation they get."""

import math
import warnings
from collections import Counter
from dataclasses import replace
from functools import cache
from inspect import signature
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np
import torch

from tdaug import formulas
from tdaug.geometry import Matrix, Size
from tdaug.ops import Colour, Displace, Fill, Move, Op, Warp
from tdaug.ops.warps import Border, Interpolation

_METHODS = ("abs", "clamp", "floor", "maximum", "minimum", "pow", "sin", "sqrt", "where")
_OPERATORS = (
    "abs add and eq ge gt invert le lt mul ne neg or pow radd rmul rsub rtruediv sub truediv"
)
_STATISTICS = {None: 0, "mean": 1, "range": 2}
_MANY_COMPILATIONS = 16
_compilations: Counter[Any] = Counter()


class _Mistake(Exception):
    pass


def vetted(ops: Any, size: Size, step: object) -> list[Op]:
    """The operations, in the form that the engines expect, or an error that says what is wrong."""
    try:
        if not isinstance(ops, list | tuple) or not all(isinstance(op, Op) for op in ops):
            raise _Mistake(
                f"it has to return a list of ta.ops, or [] to do nothing, not {ops!r:.80}. To work "
                "on the tensors themselves, put a plain function of a sample in the Compose."
            )
        out: list[Op] = []
        for op in ops:
            if isinstance(op, Warp | Displace):
                out.append(move := _move(op, size))
                size = move.size
            else:
                out += _colour(op) if isinstance(op, Colour) else [op]
        return out
    except _Mistake as mistake:
        raise TypeError(f"{type(step).__name__}.draw: {mistake}") from mistake.__cause__


def _are(values: Any, kind: type, count: int | None = None) -> bool:
    if not isinstance(values, tuple | list) or len(values) != (count or len(values) or 1):
        return False
    return all(isinstance(value, kind) and math.isfinite(value) for value in values)  # type: ignore[arg-type]


def _move(op: Move, old: Size) -> Move:
    if not _are(op.size, Integral, 2):
        raise _Mistake(f"a size is a (height, width) of ints, not {op.size!r}.")
    if not (isinstance(op.fill, Fill) and _are(op.fill.image, Real)):
        raise _Mistake(f"a fill is ta.ops.Fill((value,)), or one value a channel, not {op.fill!r}.")
    if op.interpolation not in get_args(Interpolation):
        raise _Mistake(f"{op.interpolation!r} is not one of {get_args(Interpolation)}.")
    if isinstance(op, Displace):
        field = op.field()
        fits = isinstance(field, np.ndarray) and field.ndim == 3 and len(field) == 2 and field.size
        if not (fits and field.dtype == np.float32 and np.isfinite(field).all()):
            raise _Mistake(
                "field() has to return a finite float32 NumPy array of [2, rows, columns]."
            )
        if op.size != old or op.interpolation == "lanczos":
            raise _Mistake(f"a displacement keeps the size, {old}, and has no Lanczos filter.")
        return op
    if not (isinstance(op.matrix, Matrix) and _are(op.matrix, Real)):
        raise _Mistake(f"a Warp takes a ta.ops.Matrix of finite Python numbers, not {op.matrix!r}.")
    matrix = a, b, _, d, e, _, g, h = Matrix(*map(float, op.matrix))
    if min(abs(matrix.determinant), abs(a * e - b * d)) < 1e-12:
        raise _Mistake(f"{matrix} flattens the image, so it has no inverse.")
    if 1 + min(g, 0) * old[1] + min(h, 0) * old[0] <= 0:
        raise _Mistake(f"{matrix} puts part of the image beyond the horizon. Make g and h smaller.")
    if op.border not in get_args(Border) or (op.border != "constant" and not matrix.is_exact):
        raise _Mistake(
            f"border={op.border!r} has to be one of {get_args(Border)}, and only 'constant' goes "
            "with a matrix that resamples. Pad with Warp.crop first."
        )
    size = int(op.size[0]), int(op.size[1])
    if op.interpolation == "lanczos" and not (
        op.antialias and matrix == Warp.resize(old, size).matrix
    ):
        raise _Mistake("the Lanczos filter is only for Warp.resize, with antialiasing.")
    return replace(op, matrix=matrix, size=size, fill=op.fill._replace(image=tuple(op.fill.image)))


def _colour(op: Colour) -> list[Op]:
    if not isinstance(op.args, tuple) or not all(
        _are(arg if isinstance(arg, tuple) else (arg,), Real) for arg in op.args
    ):
        raise _Mistake(
            "a Colour's args are a tuple of finite numbers, or of tuples with one a channel, "
            f"not {op.args!r}. Draw them from rng."
        )
    if op.statistic not in _STATISTICS or not hasattr(op.formula, "__code__"):
        raise _Mistake("a Colour takes a plain function, and a statistic of 'mean' or 'range'.")
    _try_out(op.formula, len(op.args) + _STATISTICS[op.statistic])
    if formulas.mixes_channels(op.formula) and (
        op.statistic == "range" or tuple in map(type, op.args)
    ):
        raise _Mistake("a formula of r, g, b takes single numbers, and not one for each channel.")
    # Fusion counts on every formula to stay within 0..1.
    return [op] if op.formula.__module__ == formulas.__name__ else [op, Colour(formulas.clamp)]


class _Plane:
    """Allows what the CPU engine can compile, without importing that."""

    def _result(self, *args: Any, **kwargs: Any) -> "_Plane":
        if not all(
            isinstance(arg, _Plane | int | float | None) for arg in (*args, *kwargs.values())
        ):
            raise TypeError("it mixes in something that is not a number. Pass that in args")
        return _Plane()

    def __bool__(self) -> bool:
        raise TypeError("it branches on a value. Use a.where(condition, b)")


for _name in (*_METHODS, *(f"__{operator}__" for operator in _OPERATORS.split())):
    setattr(_Plane, _name, _Plane._result)


@cache
def _try_out(formula: formulas.Formula, numbers: int) -> None:
    name, planes = formula.__name__, 3 if formulas.mixes_channels(formula) else 1
    if len(signature(formula).parameters) != planes + numbers:
        raise _Mistake(
            f"{name}{signature(formula)} is given {planes} planes and {numbers} numbers. Its "
            "parameters are x, or r, g, b, then one for each of args, then those of the statistic."
        )
    for value in (_Plane(), torch.full((1, 1, 1), 0.5)):
        try:
            result = formula(*[value] * (planes + numbers))
        except Exception as error:
            raise _Mistake(
                f"{name} is not a formula that both engines can run: {error}. It may use "
                f"arithmetic, comparisons, and the tensor methods {', '.join(_METHODS)}."
            ) from error
        results = result if planes == 3 and isinstance(result, tuple | list) else [result]
        if len(results) != planes or not all(isinstance(each, type(value)) for each in results):
            raise _Mistake(f"{name} has to return {'r, g, b' if planes == 3 else 'one plane'}.")
    _compilations[formula.__code__] += 1
    if _compilations[formula.__code__] == _MANY_COMPILATIONS:
        warnings.warn(
            f"The formula {name} is made anew again and again, and is compiled each time. Define "
            "it once, outside draw, and pass what changes in args.",
            stacklevel=1,
        )
