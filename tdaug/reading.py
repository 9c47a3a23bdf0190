"""Image files as typed tensors.

Pillow reads every header, and decodes most formats. OpenCV decodes JPEG, where it is faster, and
16-bit colour, which Pillow would cut to 8 bits.
"""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
import PIL.Image
from torchvision import tv_tensors

from tdaug import limits
from tdaug.errors import DataError
from tdaug.geometry import Matrix
from tdaug.images import to_image, to_mask

Bytes = bytes | bytearray | memoryview
Source = str | os.PathLike[str] | Bytes | BinaryIO

_ORIENTATION = 0x0112
_TIFF_BITS = 0x0102
# For each EXIF orientation: whether to transpose, then the steps along rows and along columns.
_UPRIGHT = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
_AS_STORED = (False, 1, 1)


def read_image(source: Source, *, exif: bool = True, rgb: bool = True) -> tv_tensors.Image:
    """A file, or its bytes, as an upright RGB ``Image``: uint8, or uint16 if the file has 16 bits.

    ``exif=False`` ignores the EXIF orientation. ``rgb=False`` keeps grey and alpha channels as the
    file has them. An animation gives its first frame. An open binary file is read from where it
    stands, and left open. A bad file raises ``DataError``.
    """
    return ImageFile(source, exif=exif).image(rgb=rgb)


def read_mask(source: Source, *, exif: bool = True, panoptic: bool = False) -> tv_tensors.Mask:
    """A file of ids, or its bytes, as an ``[H, W]`` ``Mask``. Palette indices are kept.

    ``panoptic=True`` reads the ids that COCO's panoptic files pack into RGB.
    """
    return ImageFile(source, exif=exif).mask(panoptic=panoptic)


class ImageFile:
    """A file whose header has been read, so that its size is known before it is decoded."""

    def __init__(self, source: Source, *, exif: bool = True) -> None:
        self.name = _name_of(source)
        if hasattr(source, "read") and not isinstance(source, os.PathLike):
            source = _rest_of(source, self.name)
        with _opened(source) as stream, self._blamed():
            # Only the header is read until the size is known to be acceptable.
            header = PIL.Image.open(stream)
            if header.width * header.height > limits.MAX_PIXELS:
                raise ValueError(
                    f"{header.width}x{header.height} is over {limits.MAX_PIXELS} pixels"
                )
            stream.seek(0)
            self._data = stream.read()
            self.is_plain_jpeg = header.format in ("JPEG", "MPO") and header.mode in ("RGB", "L")
            # Pillow decodes the others later, when the file is closed.
            self._picture = header if self.is_plain_jpeg else PIL.Image.open(io.BytesIO(self._data))
            self._deep = self._has_deep_colour()
            self._turn = _AS_STORED
            # Both decoders turn a TIFF upright themselves.
            if exif and self._picture.format != "TIFF":
                self._turn = _UPRIGHT.get(self._picture.getexif().get(_ORIENTATION, 1), _AS_STORED)
        width, height = self._picture.size
        self.transposed = self._turn[0]
        self.size = (width, height) if self.transposed else (height, width)
        """Height and width, once upright."""

    def image(self, *, rgb: bool = True) -> tv_tensors.Image:
        with self._blamed():
            pixels = self._decoded(rgb)
            if isinstance(pixels, PIL.Image.Image):
                widened = pixels.mode == "I" and pixels.format in ("PNG", "PPM")  # from 16 bits
                pixels = to_image(pixels).numpy().transpose(1, 2, 0)
                pixels = pixels.astype(np.uint16) if widened else pixels
            return to_image(self._upright(pixels), rgb=rgb)

    def reduced(self, factor: int) -> tuple[tv_tensors.Image, Matrix]:
        """A plain JPEG in RGB at 1/2, 1/4 or 1/8 of its size, and the map back to its full size."""
        with self._blamed():
            pixels = self._upright(self._jpeg(True, factor))
        # The stored image's last pixels may be partial ones, and a turn can put them first.
        (height, width), (_, rows, columns) = self.size, self._turn
        left = width - factor * pixels.shape[1] if columns < 0 else 0
        top = height - factor * pixels.shape[0] if rows < 0 else 0
        return to_image(pixels), Matrix.scale(factor, factor).then(Matrix.shift(left, top))

    def mask(self, *, panoptic: bool = False) -> tv_tensors.Mask:
        with self._blamed():
            ids = to_mask(self._decoded(rgb=False), panoptic=panoptic)
            return to_mask(self._upright(ids.numpy()))

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except PIL.UnidentifiedImageError:
            raise DataError(f"{self.name} is empty, cut short or not an image.") from None
        except PIL.Image.DecompressionBombError as error:
            raise DataError(
                f"{self.name} is too large. {error} To allow it, raise PIL.Image.MAX_IMAGE_PIXELS."
            ) from None
        except MemoryError:
            raise
        except Exception as error:  # decoders report damage under many exception types
            raise DataError(f"{self.name} cannot be read: {error}") from error

    def _has_deep_colour(self) -> bool:
        picture = self._picture
        if picture.mode not in ("RGB", "RGBA"):
            return False
        if picture.format == "PNG":
            return self._data[24] == 16
        if picture.format == "TIFF":
            return bool(np.max(picture.getexif().get(_TIFF_BITS, 8)) > 8)
        if picture.format == "PPM":
            decoder = picture.tile[0][3]  # type: ignore[attr-defined]
            return isinstance(decoder, tuple) and decoder[-1] > 255
        return picture.format == "JPEG2000"

    def _decoded(self, rgb: bool) -> np.ndarray | PIL.Image.Image:
        if self.is_plain_jpeg:
            return self._jpeg(rgb)
        return self._deep_colour() if self._deep else self._picture

    def _jpeg(self, rgb: bool, factor: int = 1) -> np.ndarray:
        import cv2

        grey = not rgb and self._picture.mode == "L"
        channels = cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_COLOR_RGB
        scale = getattr(cv2, f"IMREAD_REDUCED_GRAYSCALE_{factor}") if factor > 1 else 0
        return self._opencv(channels | scale | cv2.IMREAD_IGNORE_ORIENTATION)

    def _deep_colour(self) -> np.ndarray:
        import cv2

        grey_and_alpha = self._picture.format == "PNG" and self._data[25] == 4
        bands = [0, 3] if grey_and_alpha else [2, 1, 0, 3][: len(self._picture.mode)]
        return np.take(self._opencv(cv2.IMREAD_UNCHANGED), bands, axis=2)

    def _opencv(self, flags: int) -> np.ndarray:
        import cv2

        pixels = cv2.imdecode(np.frombuffer(self._data, np.uint8), flags)
        if pixels is None:
            raise ValueError("it is truncated or damaged")
        return pixels

    def _upright(self, pixels: np.ndarray) -> np.ndarray:
        if self._turn == _AS_STORED:
            return pixels
        transposed, rows, columns = self._turn
        return np.ascontiguousarray(
            (pixels.swapaxes(0, 1) if transposed else pixels)[::rows, ::columns]
        )


def _name_of(source: Source) -> str:
    if isinstance(source, Bytes):
        return f"The image of {len(source)} bytes"
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return str(getattr(source, "name", None) or f"The {type(source).__name__}")


def _rest_of(file: Any, name: str) -> bytes:
    if isinstance(file, io.TextIOBase):
        raise TypeError(f"{name} is open as text. Open it with mode 'rb'.")
    if not (data := file.read()):
        raise DataError(f"{name} is empty, or stands at its end. Call seek(0) first.")
    return data


def _opened(source: Any) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, Bytes) else open(os.fspath(source), "rb")
