"""Transforms that change the batch dims or the number of frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Never

import torch
from tensordict import TensorDict, TensorDictBase, is_tensorclass

from tdaug.containers import Batch, Sample, assemble, collate, plain, retype
from tdaug.errors import RoleError
from tdaug.keys import Key, canonical
from tdaug.ops import Effect, Matrix, Op, Warp
from tdaug.ops.frames import PickFrames, evenly
from tdaug.pipeline.canvas import Canvas
from tdaug.pipeline.explaining import Explanation
from tdaug.pipeline.inputs import as_tensordict, loose_content, named_error, seed_key, unpacked
from tdaug.pipeline.script import Script
from tdaug.rng import Rng, Seed
from tdaug.transforms.arguments import Arguments, SizeLike
from tdaug.transforms.base import Transform
from tdaug.transforms.crops import centred
from tdaug.transforms.functions import Identity


class Cut(NamedTuple):
    """A pipeline in two halves, at a step that no single sample's script can hold."""

    step: "Reshaping"
    head: Transform | None
    tails: tuple[Transform, ...]
    """Each is one of the step's own parts, and then the rest of the pipeline."""


def cuts_of(step: Any) -> Sequence[Cut]:
    return getattr(step, "cuts", ()) if isinstance(step, Transform) else ()


def call_in_halves(whole: Transform, inputs: tuple[Any, ...], seed: Seed | None) -> Any:
    """Call a transform that has ``cuts``, at the first of them that this input needs."""
    given: Any = inputs[0] if len(inputs) == 1 else inputs
    is_container = isinstance(given, TensorDictBase) or is_tensorclass(given)
    names = given.names if is_container else ()
    cut = next((cut for cut in whole.cuts if cut.step.reshapes(names)), None)
    if cut is None:
        return Transform.__call__(whole, *inputs, seed=seed)
    rng = Rng(seed_key(seed))
    td = as_tensordict(given) if is_container else assemble(*loose_content(whole, given))
    if cut.head is not None:
        td = cut.head(td, seed=rng.seed())
    out = cut.step.reshaped(td, cut.tails, rng.seed())
    if is_container or isinstance(given, Mapping):
        return out
    return _joined([unpacked(sample, given) for sample in out], given)


def _joined(results: list[Any], given: Any) -> Any:
    """Loose arguments, one for each crop: the image stacked, and a target as a list."""
    if not isinstance(given, tuple | list):
        return _stacked(results)
    first, *columns = map(list, zip(*results, strict=True))
    targets = (
        column[0] if isinstance(part, int | float | str) or column[0] is part else column
        for column, part in zip(columns, given[1:], strict=True)
    )
    return (list if isinstance(given, list) else tuple)([_stacked(first), *targets])


def _stacked(crops: list[Any]) -> Any:
    if not isinstance(crops[0], torch.Tensor) or hasattr(crops[0], "canvas_size"):
        return crops
    return retype(torch.stack([plain(crop) for crop in crops]), crops[0])


class Reshaping(Transform):
    """Base of the transforms that work on the batch dims. They set ``cuts`` when built."""

    def reshapes(self, names: Sequence[str | None]) -> bool:
        """Whether it changes batch dims of these names, and so cannot run sample by sample."""
        return True

    def reshaped(self, td: Any, tails: Sequence[Transform], seed: int) -> Any:
        raise NotImplementedError

    def __call__(self, *given: Any, seed: Seed | None = None, **named: Never) -> Any:
        if named:
            raise named_error(named)
        return call_in_halves(self, given, seed)

    def unfold(self, script: Script) -> None:
        if self.reshapes(script.dim_names):
            raise RoleError(
                f"{type(self).__name__} changes the batch dims, so it has to be called by itself "
                "or in a Compose: not by chance, and not for a plan or an explanation."
            )
        script.step(self)
        script.split()


@dataclass(frozen=True)
class _OneOfFive(Transform):
    """A corner, or with place 4 the centre, of the image or of its mirror image."""

    owner: str
    size: tuple[int, int]
    place: int
    mirror: str | None
    effects: int

    def culprit(self, effect: int) -> str:
        return self.owner

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        height, width = self.size
        if height > canvas.height or width > canvas.width:
            raise ValueError(
                f"{self.owner} of {height} x {width} does not fit an image of {canvas.height} x "
                f"{canvas.width}. Resize it first."
            )
        top = (canvas.height - height) * (self.place // 2)
        left = (canvas.width - width) * (self.place % 2)
        if self.place == 4:
            top, left = centred(canvas.height, height), centred(canvas.width, width)
        crop = Warp.crop(top, left, height, width)
        if self.mirror == "x":
            return [Warp(Matrix.mirror_x(canvas.width), canvas.size), crop]
        return [Warp(Matrix.mirror_y(canvas.height), canvas.size), crop] if self.mirror else [crop]


class Cropping(Reshaping):
    """Base of the transforms that give several crops, along a new last batch dim."""

    def _set_crops(self, *mirrors: str | None) -> None:
        size, name = Arguments(self).size(), type(self).__name__
        effects = Effect.MOVES | Effect.DROPS | (Effect.MIRRORS if any(mirrors) else 0)
        crops = tuple(_OneOfFive(name, size, i, m, effects) for m in mirrors for i in range(5))
        self._set(cuts=(Cut(self, None, crops),), effects=effects)

    def reshaped(self, td: Any, tails: Sequence[Transform], seed: int) -> Any:
        crops = [tail(td, seed=seed) for tail in tails]
        batch: Batch = torch.stack(crops, td.batch_dims)  # type: ignore[assignment]
        is_dense = td.batch_dims and all(type(crop) is Sample for crop in crops)
        return batch.contiguous() if is_dense else batch

    def explain(self, sample: Any, seed: Seed = 0) -> Explanation:
        return self.cuts[0].tails[0].explain(sample, seed)


@dataclass(frozen=True)
class FiveCrop(Cropping):
    """The top left, top right, bottom left, bottom right and centre, along a new batch dim.

    Each crop has its own annotations. All five share the draws of later steps.
    """

    size: SizeLike

    def __post_init__(self) -> None:
        self._set_crops(None)


@dataclass(frozen=True)
class TenCrop(Cropping):
    """``FiveCrop`` of the image, and then of its mirror image."""

    size: SizeLike
    vertical_flip: bool = False

    def __post_init__(self) -> None:
        self._set_crops(None, "y" if Arguments(self).flag("vertical_flip") else "x")


@dataclass(frozen=True)
class UniformTemporalSubsample(Reshaping):
    """Take ``num_samples`` evenly spaced frames, from the first to the last.

    Frames lie along a batch dim named ``"time"``, or else before a video's channels. Masks, depth,
    flow, intrinsics and keypoints that have frames follow, and so do the leaves in ``per_frame``.
    """

    num_samples: int
    per_frame: Sequence[Key] = field(default=(), kw_only=True)

    effects = Effect.NONE

    def __post_init__(self) -> None:
        check = Arguments(self)
        check.number("num_samples", 1, 2**20, whole=True)
        if not isinstance(self.per_frame, list | tuple):
            check.refuse("per_frame", "a list of keys", TypeError)
        check.store("per_frame", tuple(map(canonical, self.per_frame)))
        self._set(cuts=(Cut(self, None, (Identity(),)),))

    def reshapes(self, names: Sequence[str | None]) -> bool:
        return "time" in names

    def reshaped(self, td: Any, tails: Sequence[Transform], seed: int) -> Any:
        if -1 in td.batch_size:
            raise RoleError("These clips differ in length. Subsample each before stacking them.")
        dim = td.names.index("time")
        index = (*[slice(None)] * dim, torch.tensor(evenly(td.batch_size[dim], self.num_samples)))
        picked = (Sample(td) if isinstance(td, TensorDict) else collate(td))[index].clone()
        picked.names = td.names
        return tails[0](picked, seed=seed)

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [PickFrames(self.num_samples, tuple(self.per_frame))]
