"""The interpolation filters. Like the colour formulas, they run on tensors and on stand-ins."""

import math
from typing import Any

RADIUS = {"bilinear": 1.0, "bicubic": 2.0, "lanczos": 3.0}


def weight(distance: Any, interpolation: str, antialias: bool) -> Any:
    """What a sample weighs at this distance, in pixels, from the point asked for."""
    x = abs(distance)
    if interpolation == "bilinear":
        return (1 - x).clamp(min=0)
    if interpolation == "lanczos":
        angle = x.clamp(min=1e-6) * math.pi
        return (3 * angle.sin() * (angle / 3).sin() / (angle * angle)).where(x < 3, 0)
    a = -0.5 if antialias else -0.75  # Pillow's cubic and OpenCV's, as torch chooses between them
    near = ((a + 2) * x - (a + 3)) * x * x + 1
    far = (((x - 5) * x + 8) * x - 4) * a
    return near.where(x < 1, far.where(x < 2, 0))
