"""Operations on each pixel of an image by itself. A run of them is one pass."""

from dataclasses import dataclass
from typing import Literal

import torch

from tdaug.formulas import Formula
from tdaug.geometry import Size
from tdaug.ops.base import Effect, Op

WHITE = {
    torch.uint8: 255.0,
    torch.uint16: 65535.0,
    torch.float16: 1.0,
    torch.bfloat16: 1.0,
    torch.float32: 1.0,
    torch.float64: 1.0,
}
"""The dtypes that an image may have, and the value of white in each."""

Statistic = Literal["mean", "range"]


@dataclass(slots=True)
class Colour(Op):
    """Apply a formula. An argument is a number, or a tuple with one for each channel.

    A ``statistic`` of the frame, as it is at this step, follows the arguments: ``"mean"`` is its
    mean grey, and ``"range"`` the least and the greatest value of the channel.
    """

    formula: Formula
    args: tuple[float | tuple[float, ...], ...] = ()
    statistic: Statistic | None = None

    def effects(self, size: Size) -> int:
        return Effect.COLOURS

    def __repr__(self) -> str:
        shown = (f"{arg:.4g}" if isinstance(arg, float) else repr(arg) for arg in self.args)
        return f"{self.formula.__name__}({', '.join([*shown, *filter(None, [self.statistic])])})"


@dataclass(slots=True)
class Channels(Op):
    """Make channel ``i`` a copy of channel ``order[i]``. A one-channel image serves for any."""

    order: tuple[int, ...]
    expects: int = 3

    def sources(self, channels: int) -> tuple[int, ...]:
        return (0,) * len(self.order) if channels == 1 else self.order


@dataclass(slots=True)
class Cast(Op):
    """Change the dtype. With ``scale``, white stays white."""

    dtype: torch.dtype
    scale: bool

    def factor(self, old: torch.dtype) -> float:
        """What values are multiplied by, before an integer dtype rounds them down."""
        if not self.scale or old == self.dtype:
            return 1.0
        if self.dtype.is_floating_point:
            return 1.0 / WHITE[old]
        levels = WHITE[self.dtype] + 1
        # Each level gets an equal share of 0..1, as in torchvision.
        return levels - 1e-3 if old.is_floating_point else levels / (WHITE[old] + 1)


@dataclass(slots=True)
class Standardise(Op):
    """``(x - mean) / std``, with one value for all channels or one for each."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def effects(self, size: Size) -> int:
        return Effect.NORMALISES
