"""Transforms that do nothing, or whatever a function does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torchvision import tv_tensors

from tdaug import roles
from tdaug.containers import Sample, flatten, retype
from tdaug.errors import nothing_to_transform
from tdaug.ops import Effect, Op
from tdaug.pipeline.canvas import Canvas
from tdaug.pipeline.layout import SPATIAL
from tdaug.pipeline.script import Script
from tdaug.rng import Rng
from tdaug.transforms.arguments import Arguments
from tdaug.transforms.base import Transform

_STANDS_FOR = {
    roles.Image: tv_tensors.Image,
    roles.Mask: tv_tensors.Mask,
    roles.Boxes: tv_tensors.BoundingBoxes,
    roles.Keypoints: tv_tensors.KeyPoints,
}


@dataclass(frozen=True)
class Identity(Transform):
    """Do nothing, as one of the options of a ``RandomChoice``."""

    effects = Effect.NONE

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return []


@dataclass(frozen=True, init=False, repr=False)
class Lambda(Transform):
    """Call ``lambd`` on each leaf that lies on the canvas, or only on leaves of these ``types``.

    A plain tensor counts as the tv_tensor of its role. Labels and other data are left alone.
    To see the whole sample, put the function itself in a ``Compose``.
    """

    lambd: Callable[[Any], Any]
    types: tuple[type, ...] = ()

    effects = Effect.NONE

    def __init__(self, lambd: Callable[[Any], Any], *types: type) -> None:
        self._set(lambd=lambd, types=types)
        if not callable(lambd):
            Arguments(self).refuse("lambd", "a function", TypeError)
        if not all(isinstance(each, type) for each in types):
            Arguments(self).refuse("types", "classes, such as tv_tensors.Image", TypeError)

    def unfold(self, script: Script) -> None:
        script.call(self._on_each)

    def _takes(self, leaf: Any, role: roles.Role | None) -> bool:
        if not isinstance(role, SPATIAL):
            return type(leaf) is not Tensor and isinstance(leaf, self.types)
        if not self.types:
            return not isinstance(role, roles.Intrinsics)
        kind = _STANDS_FOR.get(type(role), Tensor) if type(leaf) is Tensor else type(leaf)
        return issubclass(kind, self.types)

    def _on_each(self, sample: Sample) -> Sample:
        leaves = flatten(sample)[0]
        if not self.types and not any(isinstance(r, SPATIAL) for r in sample.roles.values()):
            raise nothing_to_transform(list(leaves))
        for key, leaf in leaves.items():
            if self._takes(leaf, sample.roles.get(key)):
                new = self.lambd(leaf)
                if new is None:
                    raise TypeError(f"{self!r} returned None for {key!r}. Return the new value.")
                lost_type = type(new) is Tensor and new.dim() == getattr(leaf, "ndim", None)
                sample[key] = retype(new, leaf) if lost_type else new
        return sample

    def __repr__(self) -> str:
        parts = (self.lambd, *self.types)
        return f"Lambda({', '.join(getattr(part, '__name__', repr(part)) for part in parts)})"
