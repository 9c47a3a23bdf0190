"""Operations that change the type or the dtype of leaves."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import PIL.Image
import torch
from torchvision import tv_tensors

from tdaug import roles
from tdaug.errors import RoleError, nothing_to_transform
from tdaug.geometry import Size
from tdaug.keys import Key
from tdaug.ops.base import Edit
from tdaug.ops.colour import Cast
from tdaug.resolve import Finding
from tdaug.roles import Role

_KINDS = {roles.Mask: "mask", roles.Boxes: "boxes", roles.Keypoints: "keypoints"}
PICTURE_MODES = {
    (torch.uint8, 1): ("L",),
    (torch.uint8, 2): ("LA",),
    (torch.uint8, 3): ("RGB", "YCbCr", "HSV"),
    (torch.uint8, 4): ("RGBA", "CMYK", "RGBX"),
    (torch.uint16, 1): ("I;16",),
    (torch.float32, 1): ("F",),
}


def typed_like(tensor: torch.Tensor, leaf: torch.Tensor) -> torch.Tensor:
    typed = tensor.as_subclass(type(leaf))
    typed.__dict__.update(leaf.__dict__)
    return typed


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
        return typed_like(leaf.to(dtype, copy=True), leaf), role


@dataclass(slots=True)
class Untype(Edit):
    """Make tv_tensors plain. Their roles then say what their types did."""

    def apply(self, key: Key, leaf: Any, role: Role | None, size: Size) -> tuple[Any, Role | None]:
        if not isinstance(leaf, tv_tensors.TVTensor):
            return leaf, role
        if isinstance(role, roles.Boxes) and isinstance(leaf, tv_tensors.BoundingBoxes):
            role = replace(role, format=leaf.format)
        return leaf.as_subclass(torch.Tensor), role


@dataclass(slots=True)
class ToPictures(Edit):
    """Make images Pillow's, in ``mode`` or else in the one that their channels suggest."""

    mode: str | None

    def bound(self, leaves: Mapping[Key, Any], found: Mapping[Key, Finding], size: Size) -> Edit:
        if not any(isinstance(finding.role, roles.Image) for finding in found.values()):
            raise nothing_to_transform(list(found))
        return self

    def apply(self, key: Key, leaf: Any, role: Role | None, size: Size) -> tuple[Any, Role | None]:
        if not isinstance(role, roles.Image):
            return leaf, role
        pixels = leaf.as_subclass(torch.Tensor).detach().cpu()
        pixels = pixels if role.layout == "HWC" else pixels.movedim(-3, -1)
        if pixels.is_floating_point() and self.mode != "F":
            low, high = map(float, pixels.aminmax())
            if not -0.5 <= low <= high <= 1.5:
                raise RoleError(
                    f"ToPILImage takes floats to lie in 0..1, and {key!r} runs from {low:.4g} to "
                    f"{high:.4g}. Undo Normalize first, or scale the image."
                )
            pixels = (
                pixels.float().clamp(0, 1) * Cast(torch.uint8, True).factor(leaf.dtype)
            ).byte()
        pixels = pixels.float() if pixels.is_floating_point() else pixels
        modes = PICTURE_MODES.get((pixels.dtype, pixels.size(-1)), ()) if pixels.dim() == 3 else ()
        if not modes or self.mode not in (None, *modes):
            raise RoleError(
                f"{key!r}, of shape {tuple(leaf.size())} and {leaf.dtype}, cannot be a Pillow image"
                f"{f' of mode {self.mode!r}' if self.mode else ''}. That takes a frame of 1 to 4 "
                "channels, or of one for uint16 and for mode 'F'."
            )
        height, width, _ = pixels.size()
        mode = self.mode or modes[0]
        if pixels.dtype == torch.uint8 and len(modes[0]) > 1 and not pixels.is_contiguous():
            bands = [PIL.Image.fromarray(band.numpy()) for band in pixels.unbind(-1)]
            return PIL.Image.merge(mode, bands), role
        return PIL.Image.frombytes(mode, (width, height), pixels.contiguous().numpy()), role
