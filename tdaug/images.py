"""Pillow images and NumPy arrays as typed tensors. Values and dtypes are never changed."""

import numpy as np
import PIL.Image
import torch
from torchvision import tv_tensors

Picture = PIL.Image.Image | np.ndarray | torch.Tensor

# Modes whose stored numbers are not the colour that they show.
_SHOWN_AS = {
    "1": "L",
    "La": "LA",
    "RGBa": "RGBA",
    **dict.fromkeys(("P", "PA", "CMYK", "YCbCr", "LAB", "HSV", "RGBX"), "RGB"),
}


def to_image(picture: Picture, *, rgb: bool = False) -> tv_tensors.Image:
    """A Pillow image, an HWC or HW array, or a CHW or HW tensor as a CHW ``Image``.

    The dtype is kept and nothing is rescaled. Palette and CMYK images become RGB. With
    ``rgb=True`` grey is repeated and alpha is dropped, never composited. The result shares
    memory with an array or a tensor where it can, so pixels stay interleaved.

    >>> to_image(np.zeros((4, 6, 3), np.uint16)).shape
    torch.Size([3, 4, 6])
    """
    if isinstance(picture, PIL.Image.Image):
        picture = np.array(_shown(picture))
    _check(picture, "to_image")
    if isinstance(picture, np.ndarray):
        pixels = _interleaved(picture)
    else:
        pixels = picture[None] if picture.ndim == 2 else picture
    if rgb:
        pixels = _three_channels(pixels)
    if isinstance(pixels, tv_tensors.Image):
        return pixels
    kind = type(picture) if isinstance(picture, tv_tensors.Image) else tv_tensors.Image
    image = pixels.as_subclass(kind)
    if kind is type(picture):
        vars(image).update(vars(picture))
    return image


def to_mask(picture: Picture, *, panoptic: bool = False) -> tv_tensors.Mask:
    """A Pillow image or an HW or HWC array of ids as an ``[H, W]`` ``Mask``.

    Palette images keep their indices, and 1-bit images become 0 and 1. A colour picture is
    accepted if it is grey, or with ``panoptic=True``, which reads COCO's ``R + 256 G + 256² B``.
    A tensor keeps its shape.
    """
    if isinstance(picture, PIL.Image.Image):
        picture = np.array(picture).astype(np.uint8) if picture.mode == "1" else np.array(picture)
    _check(picture, "to_mask")
    if isinstance(picture, np.ndarray):
        picture = _tensor(picture if picture.ndim == 2 else _ids(picture, panoptic))
    return picture if isinstance(picture, tv_tensors.Mask) else picture.as_subclass(tv_tensors.Mask)


def _check(picture: object, caller: str) -> None:
    if not isinstance(picture, np.ndarray | torch.Tensor):
        raise TypeError(
            f"{caller} takes a Pillow image, an array or a tensor, not {type(picture).__name__}. "
            "For a file, use ta.read_image or ta.read_mask."
        )
    if picture.ndim < 2:
        raise ValueError(f"{caller} needs a height and a width, not shape {tuple(picture.shape)}.")


def _shown(picture: PIL.Image.Image) -> PIL.Image.Image:
    if picture.mode == "P" and "transparency" in picture.info:
        picture = picture.convert("RGBA").convert("RGB")  # the direct route warns
    return picture.convert(_SHOWN_AS[picture.mode]) if picture.mode in _SHOWN_AS else picture


def _tensor(array: np.ndarray) -> torch.Tensor:
    uneven = any(stride < 0 or stride % array.itemsize for stride in array.strides)
    if uneven or not array.flags.writeable or not array.dtype.isnative:
        array = np.array(array, dtype=array.dtype.newbyteorder("="), order="C")
    return torch.from_numpy(array)


def _interleaved(array: np.ndarray) -> torch.Tensor:
    if array.ndim == 2:
        return _tensor(array)[None]
    if array.shape[-3] in (1, 3) and min(array.shape[-2:]) > 16:
        raise ValueError(
            f"An array is read as HWC, but shape {array.shape} looks channels-first. "
            "Pass torch.from_numpy(array) instead."
        )
    return _tensor(array).movedim(-1, -3)


def _three_channels(pixels: torch.Tensor) -> torch.Tensor:
    channels = pixels.shape[-3]
    if channels == 3:
        return pixels
    if channels not in (1, 2, 4):
        raise ValueError(f"An image of {channels} channels has no RGB form. Pass rgb=False.")
    bands = [pixels.select(-3, band if channels == 4 else 0) for band in range(3)]
    return torch.stack(bands, dim=-1).movedim(-1, -3)


def _ids(array: np.ndarray, panoptic: bool) -> np.ndarray:
    if array.ndim != 3 or not 1 <= array.shape[2] <= 4:
        raise ValueError(
            f"A mask array is HW or HWC, not {array.shape}. "
            "For a stack of masks, pass torch.from_numpy(array)."
        )
    if array.shape[2] >= 3:
        if panoptic:
            return array[..., :3].astype(np.int32) @ np.array([1, 256, 256**2], np.int32)
        if (array[..., 1:3] != array[..., :1]).any():
            raise ValueError(
                "This mask holds colours, not ids. Save it as a palette or greyscale image, "
                "or pass panoptic=True if it packs ids as COCO's panoptic files do."
            )
    if array.shape[2] in (2, 4) and np.ptp(array[..., -1]) and not np.ptp(array[..., 0]):
        raise ValueError("This mask is drawn only in its alpha channel. Pass that channel alone.")
    return np.ascontiguousarray(array[..., 0])
