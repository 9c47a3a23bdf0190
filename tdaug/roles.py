"""What a leaf is, and so what a transform does to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from torchvision.tv_tensors import BoundingBoxFormat

from tdaug.keys import Key, canonical

__all__ = [
    "COCO_FLIP",
    "Boxes",
    "Depth",
    "Flow",
    "Image",
    "Intrinsics",
    "Keep",
    "Keypoints",
    "Mask",
    "PerObject",
    "Role",
]

COCO_FLIP = (0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15)
"""For each of COCO's 17 joints, the joint that it becomes in a mirror."""


@dataclass(frozen=True)
class Role:
    """Base class of the roles."""


@dataclass(frozen=True)
class Image(Role):
    """Pixels, for geometry and colour. Dims before the last three are frames that share a draw."""

    layout: Literal["CHW", "HWC"] = "CHW"

    def __post_init__(self) -> None:
        if self.layout not in ("CHW", "HWC"):
            raise ValueError(f"Image: layout is 'CHW' or 'HWC', not {self.layout!r}.")


@dataclass(frozen=True)
class Mask(Role):
    """Ids, ``[..., H, W]``, sampled at the nearest pixel centre. New pixels get ``fill``.

    With ``per_object=True`` the first dim has a row for each object.
    """

    fill: float = 0
    per_object: bool | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.fill, int | float):
            raise TypeError(f"Mask: fill is one number, not {self.fill!r}.")


@dataclass(frozen=True)
class Boxes(Role):
    """A row for each object, in any torchvision format. ``normalized`` means units of 0..1."""

    format: str | BoundingBoxFormat | None = None
    normalized: bool = False

    def __post_init__(self) -> None:
        if self.format is not None:
            object.__setattr__(self, "format", box_format_name(self.format))


@dataclass(frozen=True)
class Keypoints(Role):
    """Points, ``[..., 2]``, or ``[..., 3]`` with visibility last.

    ``flip`` lists the joint that each joint becomes in a mirror, or is ``"same"``.
    ``origin="center"`` is for pixel indices, where (0, 0) is the middle of the first pixel.
    """

    flip: Sequence[int] | Literal["same"] | None = None
    origin: Literal["corner", "center"] = "corner"

    def __post_init__(self) -> None:
        if self.origin not in ("corner", "center"):
            raise ValueError(f"Keypoints: origin is 'corner' or 'center', not {self.origin!r}.")
        if self.flip is None or (isinstance(self.flip, str) and self.flip == "same"):
            return
        order = () if isinstance(self.flip, str) else tuple(int(i) for i in self.flip)
        if not order or sorted(order) != list(range(len(order))):
            raise ValueError(
                f"Keypoints: flip is 'same' or lists each joint's index once, not {self.flip!r}."
            )
        object.__setattr__(self, "flip", order)


@dataclass(frozen=True)
class Depth(Role):
    """Distances, ``[..., H, W]``. They are never blended, and new pixels get ``invalid``."""

    invalid: float = 0


@dataclass(frozen=True)
class Flow(Role):
    """Optical flow in pixels, ``[..., 2, H, W]`` with x first. The vectors move with the image."""


@dataclass(frozen=True)
class Intrinsics(Role):
    """Camera matrices, ``[..., 3, 3]``, kept such that a projection lands on the new pixel."""


@dataclass(frozen=True)
class PerObject(Role):
    """A tensor or list with a row for each object. A row goes when its object does."""


@dataclass(frozen=True)
class Keep(Role):
    """Left untouched."""


def box_format_name(format: str | BoundingBoxFormat) -> str:
    """The upper-case name of a box format."""
    name = format.name if isinstance(format, BoundingBoxFormat) else str(format).upper()
    if name not in BoundingBoxFormat.__members__:
        known = ", ".join(BoundingBoxFormat.__members__)
        raise ValueError(f"{format!r} is not a box format. Use one of {known}.")
    return name


def checked(roles: Mapping[Key, Role] | None) -> dict[Key, Role]:
    """A user's ``roles=`` argument with canonical keys."""
    for key, role in (roles or {}).items():
        if not isinstance(role, Role):
            raise TypeError(
                f"roles[{key!r}] is {role!r}. Give an instance of a role, such as ta.roles.Mask()."
            )
    return {canonical(key): role for key, role in (roles or {}).items()}
