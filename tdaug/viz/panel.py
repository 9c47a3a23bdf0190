"""One tile of a picture, and the marks that can be drawn on it."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont

Rgb = tuple[int, int, int]

_FINE = 2
"""Marks are drawn at this many times the final size, which smooths their edges."""


@cache
def font(size: int) -> Any:
    return PIL.ImageFont.load_default(size)


class Panel:
    """Pixels, scaled to a longer side of ``side``. Marks are placed in the pixels' coordinates."""

    def __init__(self, pixels: np.ndarray, side: int, title: str = "") -> None:
        self.size, self.title = pixels.shape[:2], title
        zoom = side / max(self.size)
        self._final = max(round(self.size[1] * zoom), 1), max(round(self.size[0] * zoom), 1)
        fine = self._final[0] * _FINE, self._final[1] * _FINE
        modes = PIL.Image.Resampling
        mode = modes.NEAREST if zoom >= 2 else modes.BICUBIC
        self._picture = PIL.Image.fromarray(pixels).resize(fine, mode)
        self._zoom = np.array(fine) / self.size[::-1]
        self._pen = PIL.ImageDraw.Draw(self._picture)

    def tint(self, where: np.ndarray, colour: Rgb | np.ndarray) -> None:
        """Blend a colour, or ``[H, W, 3]`` colours, into the pixels where a mask holds."""
        size, nearest = self._picture.size, PIL.Image.Resampling.NEAREST
        share = PIL.Image.fromarray(where.astype(np.uint8) * 110).resize(size, nearest)
        if isinstance(colour, np.ndarray):
            self._picture.paste(PIL.Image.fromarray(colour).resize(size, nearest), mask=share)
        else:
            self._picture.paste(colour, mask=share)

    def _placed(self, points: np.ndarray) -> list[tuple[float, float]]:
        reach = 4 * max(self._picture.size)  # Pillow walks every pixel of a line, shown or not
        return [(x, y) for x, y in np.nan_to_num(points * self._zoom).clip(-reach, reach).tolist()]

    def line(self, points: np.ndarray, colour: Rgb) -> None:
        self._pen.line(self._placed(points), colour, 2 * _FINE, "curve")

    def dot(self, point: np.ndarray, colour: Rgb) -> None:
        [(x, y)], r = self._placed(point[None]), 3 * _FINE
        self._pen.ellipse((x - r, y - r, x + r, y + r), colour, "black", _FINE // 2)

    def tag(self, point: np.ndarray, text: str, colour: Rgb) -> None:
        """A label that stands on a point, moved in where it would leave the panel."""
        [(x, y)], face = self._placed(point[None]), font(11 * _FINE)
        text = " ".join(text.split())[:40]
        width, height = face.getlength(text) + 4 * _FINE, 13 * _FINE
        x = max(min(x - _FINE, self._picture.width - width), 0)
        y = max(min(y, self._picture.height) - height, 0)
        self._pen.rectangle((x, y, x + width, y + height), colour)
        self._pen.text((x + 2 * _FINE, y), text, "black", face)

    def picture(self) -> PIL.Image.Image:
        return self._picture.reduce(_FINE)


def grid(panels: Sequence[Panel], columns: int) -> PIL.Image.Image:
    """The panels in rows, each with its title above it."""
    pictures, gap = [panel.picture() for panel in panels], 4
    header = 16 if any(panel.title for panel in panels) else 0
    width = max(picture.width for picture in pictures) + gap
    height = max(picture.height for picture in pictures) + gap + header
    columns = min(columns, len(panels))
    rows = -(-len(panels) // columns)
    sheet = PIL.Image.new("RGB", (columns * width + gap, rows * height + gap), "white")
    pen = PIL.ImageDraw.Draw(sheet)
    for i, (panel, picture) in enumerate(zip(panels, pictures, strict=True)):
        x, y = gap + i % columns * width, gap + i // columns * height
        pen.rectangle((x, y, x + width, y + header), "white")
        pen.text((x, y), " ".join(panel.title.split()), "black", font(12))
        sheet.paste(picture, (x, y + header))
    return sheet
