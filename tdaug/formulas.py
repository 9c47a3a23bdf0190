"""Per-pixel colour formulas, on values in 0..1, written once for both engines.

A formula is plain torch code, limited to arithmetic, comparisons, ``abs`` and the methods
``clamp``, ``minimum``, ``maximum``, ``where``, ``floor``, ``sqrt`` and ``pow``. The torch engine
calls it on whole planes. The CPU engine calls it once, on stand-ins, and compiles what it does.

A formula whose parameters begin ``r, g, b`` returns three planes and leaves one-channel images
alone. Any other takes one plane and runs on each channel.
"""

from collections.abc import Callable, Sequence
from functools import cache
from inspect import signature
from typing import Any

Plane = Any
Formula = Callable[..., Any]
Rgb = tuple[Plane, Plane, Plane]

FLAT = 4e-6
"""Values this close differ by rounding errors alone. It is a quarter of a uint16 level."""


@cache
def mixes_channels(formula: Formula) -> bool:
    return tuple(signature(formula).parameters)[:3] == ("r", "g", "b")


def luma(r: Plane, g: Plane, b: Plane) -> Plane:
    return r * 0.2989 + g * 0.587 + b * 0.114


def mean_grey(means: Sequence[Plane]) -> Plane:
    """From the mean of each channel. Unless there are three, all count alike."""
    return luma(*means) if len(means) == 3 else sum(means) / len(means)


def clamp(x: Plane) -> Plane:
    return x.clamp(0, 1)


def linear(x: Plane, gain: Plane, shift: Plane) -> Plane:
    return x * gain + shift


def brightness(x: Plane, factor: Plane) -> Plane:
    return clamp(x * factor)


def blend(x: Plane, factor: Plane, other: Plane) -> Plane:
    """``other`` at factor 0, ``x`` at 1, and further from ``other`` above that."""
    return clamp(x * factor + other * (1 - factor))


def grey(r: Plane, g: Plane, b: Plane) -> Rgb:
    value = luma(r, g, b)
    return value, value, value


def saturation(r: Plane, g: Plane, b: Plane, factor: Plane) -> Rgb:
    base = luma(r, g, b) * (1 - factor)
    return level(r, factor, base), level(g, factor, base), level(b, factor, base)


def hue(r: Plane, g: Plane, b: Plane, turns: Plane) -> Rgb:
    """Turn the hue by -0.5..0.5 of the circle, keeping the largest and the smallest channel.

    The angle is measured in units of chroma, six to the circle, which spares a division.
    """
    high, low = r.maximum(g).maximum(b), r.minimum(g).minimum(b)
    chroma = high - low
    green, blue = 2 * chroma, 4 * chroma
    angle = (g - b).where(high == r, (b - r + green).where(high == g, r - g + blue))
    circle = 6 * chroma
    angle = angle + circle * turns
    angle = (angle + circle).where(angle < 0, (angle - circle).where(angle >= circle, angle))
    peak = high + chroma
    return (
        (abs(angle - 3 * chroma) + (low - chroma)).clamp(low, high),
        (peak - abs(angle - green)).clamp(low, high),
        (peak - abs(angle - blue)).clamp(low, high),
    )


def hsv(
    r: Plane, g: Plane, b: Plane, turns: Plane,
    s_gain: Plane, s_shift: Plane, v_gain: Plane, v_shift: Plane,
) -> Rgb:  # fmt: skip
    """Change hue, saturation and value. A grey pixel has no hue to strengthen, and stays grey."""
    high = r.maximum(g).maximum(b)
    chroma = high - r.minimum(g).minimum(b)
    value = level(high, v_gain, v_shift)
    bright = high.clamp(FLAT)
    new_chroma = (chroma * s_gain + bright * s_shift).clamp(0).minimum(bright)
    slope = (value * new_chroma / (bright * chroma.clamp(FLAT))).where(chroma > FLAT, 0)
    red, green, blue = ((value - (high - x) * slope).clamp(0) for x in hue(r, g, b, turns))
    return red, green, blue


def level(x: Plane, gain: Plane, shift: Plane) -> Plane:
    return clamp(linear(x, gain, shift))


def invert(x: Plane) -> Plane:
    return 1 - x


def solarize(x: Plane, threshold: Plane) -> Plane:
    return (1 - x).where(x >= threshold, x)


def posterize(x: Plane, gain: Plane, shift: Plane, top: Plane, step: Plane) -> Plane:
    return linear(x, gain, shift).floor().minimum(top) * step


def stretch(x: Plane, low: Plane, high: Plane) -> Plane:
    """Take ``low`` to 0 and ``high`` to 1. A flat channel stays as it is."""
    return clamp((x - low) * (1 / (high - low).clamp(FLAT))).where(high - low > FLAT, x)


def gamma(x: Plane, power: Plane) -> Plane:
    """At zero the slope may be infinite, which is kept out of the gradient."""
    return x.clamp(1e-30).pow(power).where(x > 0, x)
