"""Operations that change the type or the dtype of leaves."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torchvision import tv_tensors

from tdaug import roles
from tdaug.geometry import Size
from tdaug.keys import Key
from tdaug.ops.base import Edit
from tdaug.roles import Role

_KINDS = {roles.Mask: "mask", roles.Boxes: "boxes", roles.Keypoints: "keypoints"}


@dataclass(slots=True)
class MarkImages(Edit):
    """Give plain, channels-first images the type ``tv_tensors.Image``."""

    def apply(self, key: Key, leaf: Any, role: Role | None, size: Size) -> tuple[Any, Role | None]:
        if type(leaf) is torch.Tensor and role == roles.Image():
            leaf = leaf.as_subclass(tv_tensors.Image)
        return leaf, role


@dataclass(slots=True)
class CastAnnotations(Edit):
    """Change the dtype of masks, boxes and keypoints, by kind."""

    dtypes: Mapping[str, torch.dtype | None]

    def apply(self, key: Key, leaf: Any, role: Role | None, size: Size) -> tuple[Any, Role | None]:
        kind = _KINDS.get(type(role))  # type: ignore[arg-type]
        dtype = kind and self.dtypes.get(kind, self.dtypes.get("others"))
        if not isinstance(dtype, torch.dtype):
            return leaf, role
        cast = leaf.to(dtype, copy=True).as_subclass(type(leaf))
        cast.__dict__.update(leaf.__dict__)
        return cast, role
