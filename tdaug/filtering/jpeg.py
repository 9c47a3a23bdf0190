"""The steps of a JPEG codec that lose something, on int32 tensors or vectors.

Entropy coding loses nothing, and is left out. The rest has the fixed-point constants and the
roundings of libjpeg's accurate mode, with chroma halved both ways, and so gives the same pixels.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

Ints = Any
Eight = Sequence[Ints]

# The example tables of the JPEG standard, ITU-T T.81, annex K.
_LUMA = (
    (16, 11, 10, 16, 24, 40, 51, 61),
    (12, 12, 14, 19, 26, 58, 60, 55),
    (14, 13, 16, 24, 40, 57, 69, 56),
    (14, 17, 22, 29, 51, 87, 80, 62),
    (18, 22, 37, 56, 68, 109, 103, 77),
    (24, 35, 55, 64, 81, 104, 113, 92),
    (49, 64, 78, 87, 103, 121, 120, 101),
    (72, 92, 95, 98, 112, 100, 103, 99),
)
_CHROMA_CORNER = ((17, 18, 24, 47), (18, 21, 26, 66), (24, 26, 56, 99), (47, 66, 99, 99))
_ONE = 1 << 13


@cache
def steps(quality: int) -> np.ndarray:
    """int32 ``[luma or chroma, 2, 8, 8]``: each frequency's step, and 2**20 over it, rounded up."""
    base = np.stack([_LUMA, np.pad(_CHROMA_CORNER, (0, 4), constant_values=99)])
    percent = 5000 // quality if quality < 50 else 200 - 2 * quality
    found = ((base * percent + 50) // 100).clip(1, 255)
    return np.stack([found, -(-(2**20) // found)], 1).astype(np.int32)


def _rounded(x: Ints, bits: int) -> Ints:
    """``x / 2**bits``. It is made positive for the shift, where the engines differ on signs."""
    return (x + (2**30 + 2 ** (bits - 1)) >> bits) - 2 ** (30 - bits)


def to_ycc(r: Ints, g: Ints, b: Ints) -> tuple[Ints, Ints, Ints]:
    middle = (128 << 16) + 32767
    return (
        r * 19595 + g * 38470 + b * 7471 + 32768 >> 16,
        b * 32768 - r * 11059 - g * 21709 + middle >> 16,
        r * 32768 - g * 27439 - b * 5329 + middle >> 16,
    )


def to_rgb(y: Ints, cb: Ints, cr: Ints) -> list[Ints]:
    cb, cr = cb - 128, cr - 128
    offsets = (cr * 91881, cb * -22554 - cr * 46802, cb * 116130)
    return [(y + _rounded(offset, 16)).clamp(0, 255) for offset in offsets]


def halved(total: Ints, column: Ints) -> Ints:
    """A chroma sample from the sum of four. Neighbouring columns round in opposite ways."""
    return total + 1 + (column & 1) >> 2


def between_rows(near: Ints, far: Ints) -> Ints:
    return near * 3 + far


def between_columns(left: Ints, centre: Ints, right: Ints) -> tuple[Ints, Ints]:
    """Two pixels' chroma, from three results of ``between_rows``."""
    return centre * 3 + left + 8 >> 4, centre * 3 + right + 7 >> 4


def _turn(a: Ints, b: Ints) -> tuple[Ints, Ints]:
    """Frequencies 2 and 6 of Loeffler's factoring of the DCT. It is its own transpose."""
    both = (a + b) * 4433
    return both + a * 6270, both - b * 15137


def _odd(a: Ints, b: Ints, c: Ints, d: Ints) -> tuple[Ints, ...]:
    """Frequencies 1, 3, 5 and 7, likewise."""
    every = (a + b + c + d) * 9633
    ad, bc = (a + d) * -7373, (b + c) * -20995
    ac, bd = every - (a + c) * 3196, every - (b + d) * 16069
    return a * 12299 + ad + ac, b * 25172 + bc + bd, c * 16819 + bc + ac, d * 2446 + ad + bd


def _forward(x: Eight, bits: int) -> Eight:
    a, b, c, d = (x[i] + x[7 - i] for i in range(4))
    second, sixth = _turn(a - d, b - c)
    even = ((a + d + (b + c)) * _ONE, second, (a + d - (b + c)) * _ONE, sixth)
    odd = _odd(*(x[i] - x[7 - i] for i in range(4)))
    return [_rounded(value, bits) for pair in zip(even, odd, strict=True) for value in pair]


def _inverse(x: Eight, bits: int) -> Eight:
    outer, inner = (x[0] + x[4]) * _ONE, (x[0] - x[4]) * _ONE
    wide, narrow = _turn(x[2], x[6])
    even = (outer + wide, inner + narrow, inner - narrow, outer - wide)
    pairs = list(zip(even, _odd(*x[1::2]), strict=True))
    return [_rounded(v, bits) for v in [e + o for e, o in pairs] + [e - o for e, o in pairs[::-1]]]


def quantised(
    rows: Eight, step_rows: Sequence[tuple[Ints, Ints]], transposed: Callable[[Eight], Eight]
) -> Eight:
    """The rows of 8 x 8 blocks after compression, given the rows of ``steps``."""
    frequencies = _forward(transposed(_forward(transposed([row - 128 for row in rows]), 11)), 15)
    kept = []
    for x, (step, reciprocal) in zip(frequencies, step_rows, strict=True):
        size = ((abs(x) + step * 4 >> 3) * reciprocal >> 20) * step  # x is eight times too large
        kept.append(size.where(x >= 0, -size))
    columns = _inverse(transposed(_inverse(kept, 11)), 18)
    return transposed([(column + 128).clamp(0, 255) for column in columns])
