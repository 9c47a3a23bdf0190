"""Merges drawn operations into passes, without changing what is visible."""

from tdaug.fuse.general import General, Hop, Rect
from tdaug.fuse.moves import Resample, fuse_moves
from tdaug.fuse.passes import Pass, fuse_image
from tdaug.fuse.upright import Axis, Frame, Upright

__all__ = [
    "Axis",
    "Frame",
    "General",
    "Hop",
    "Pass",
    "Rect",
    "Resample",
    "Upright",
    "fuse_image",
    "fuse_moves",
]
