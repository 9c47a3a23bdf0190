"""What a transform draws: small values that say what to do, and hold no pixels."""

from tdaug.geometry import Matrix
from tdaug.ops.base import Edit, Effect, Filter, Op, Select
from tdaug.ops.colour import Cast, Channels, Colour, Standardise
from tdaug.ops.warps import Displace, Fill, Move, Warp

__all__ = [
    "Cast",
    "Channels",
    "Colour",
    "Displace",
    "Edit",
    "Effect",
    "Fill",
    "Filter",
    "Matrix",
    "Move",
    "Op",
    "Select",
    "Standardise",
    "Warp",
]
