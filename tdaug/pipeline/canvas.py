"""What a transform sees when it draws."""

import numpy as np
import torch
from torch import Tensor

from tdaug import roles
from tdaug.errors import RoleError
from tdaug.geometry import Size
from tdaug.limits import MAX_PIXELS
from tdaug.ops import Cast, Channels, Move, Op, Select
from tdaug.ops.warps import MOVES
from tdaug.pipeline.annotating import Annotator
from tdaug.pipeline.scene import Scene


class Canvas:
    """The sample as the steps so far will have left it. No pixel has been touched yet."""

    __slots__ = ("_is_shared", "_scene", "height", "ops", "size", "width")

    def __init__(self, scene: Scene, is_shared: bool = False) -> None:
        self._scene, self._is_shared = scene, is_shared
        self.size: Size = scene.size
        self.height, self.width = scene.size
        self.ops: list[Op] = []

    def add(self, ops: list[Op], step: object) -> None:
        for op in ops:
            if isinstance(op, MOVES) and op.size is not self.size:
                self.size = height, width = op.size
                self.height, self.width = height, width
                if height < 1 or width < 1 or height * width > MAX_PIXELS:
                    raise ValueError(
                        f"{step!r} would make a canvas of {height} x {width}. It has to "
                        f"have from 1 to {MAX_PIXELS:,} pixels."
                    )
        self.ops += ops

    @property
    def channels(self) -> int:
        """How many channels the first image has."""
        return self.channel_counts[0]

    @property
    def channel_counts(self) -> list[int]:
        """How many channels each image has."""
        for op in reversed(self.ops):
            if isinstance(op, Channels):
                return [len(op.order)]
        return [image.size(-3) for image in self._scene.images.values()] or [0]

    def common_channels(self, step: object) -> int:
        """How many channels the images have, for a step that needs them to agree."""
        counts = self.channel_counts
        if len(set(counts)) > 1:
            raise RoleError(
                f"{type(step).__name__} draws once for all images, but their channels differ: "
                f"{dict(zip(self._scene.images, counts, strict=True))}. Put ta.RGB() before it, or "
                "limit it with Compose(..., keys=[...])."
            )
        return counts[0]

    @property
    def dtype(self) -> torch.dtype:
        """The dtype of the first image."""
        for op in reversed(self.ops):
            if isinstance(op, Cast):
                return op.dtype
        return next((image.dtype for image in self._scene.images.values()), torch.uint8)

    @property
    def is_annotated(self) -> bool:
        """Whether anything besides the images has a place on the canvas."""
        return bool(self._scene.layout.others)

    def _annotator(self) -> Annotator:
        if self._is_shared:
            raise RoleError(
                "A step that places itself by the boxes or the mask cannot share its draw along "
                "'time' or share_dims, where each element has its own. Use a step that does not "
                "look at them, such as RandomCrop, or make the clip one sample with a video."
            )
        return Annotator(self._scene, split(self.ops)[0])

    def boxes(self) -> np.ndarray | None:
        """``[N, 4]`` XYXY pixels around all remaining objects, or None if there are no groups."""
        annotator, found = self._annotator(), []
        for group in self._scene.layout.groups:
            if (boxes := annotator.upright_boxes(group)) is not None:
                found.append(boxes[annotator.remaining(group, split(self.ops)[1])])
        return np.concatenate(found) if found else None

    def mask(self) -> Tensor | None:
        """The first whole-image mask, or None."""
        layout = self._scene.layout
        key = next((k for k in layout.loose if isinstance(layout.roles[k], roles.Mask)), None)
        if key is None:
            return None
        return self._annotator().moved(key, None).as_subclass(Tensor)


def split(ops: list[Op]) -> tuple[list[Move], list[tuple[int, Select]]]:
    """The moves among ``ops``, and each selection with the number of moves before it."""
    moves: list[Move] = []
    selects = []
    for op in ops:
        if isinstance(op, MOVES):
            moves.append(op)
        elif isinstance(op, Select):
            selects.append((len(moves), op))
    return moves, selects
