"""Well-known recipes as ordinary pipelines. ``train=False`` gives each one's evaluation steps."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import torch

from tdaug import transforms as T
from tdaug.keys import Key
from tdaug.roles import Image
from tdaug.transforms.arguments import SizeLike

__all__ = [
    "cifar", "detr", "dino", "drq", "imagenet", "imagenet_v2", "lerobot", "lsj", "pose", "raft",
    "rt_detr", "segmentation", "simclr", "ssd", "yolo",
]  # fmt: skip

_FLOAT = T.ToDtype(torch.float32, scale=True)
_NORMALISED = (_FLOAT, T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
_FLIP = T.RandomHorizontalFlip()
_SANE = T.SanitizeBoundingBoxes()
_XYXY = T.ConvertBoundingBoxFormat("XYXY", normalized=False)
_SHARES = T.ConvertBoundingBoxFormat("CXCYWH", normalized=True)
_MEAN_COLOUR = (123, 117, 104)

P = ParamSpec("P")


def _preset(make: Callable[P, T.Compose]) -> Callable[P, T.Compose]:
    """Refuses a size or the name of a split in place of ``train``, where each would be true."""

    @functools.wraps(make)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T.Compose:
        if (train := args[0] if args else kwargs.get("train", True)) not in (True, False):
            raise TypeError(
                f"{make.__name__}: train has to be True or False, not {train!r}. Give any other "
                "argument by its name."
            )
        return make(*args, **kwargs)

    return checked


def _centre(size: int, short_side: int) -> T.Compose:
    return T.Compose([T.Resize(short_side), T.CenterCrop(size), *_NORMALISED])


@_preset
def imagenet(train: bool = True, *, size: int = 224) -> T.Compose:
    """A random resized crop and a flip."""
    if not train:
        return _centre(size, round(size * 256 / 224))
    return T.Compose([T.RandomResizedCrop(size), _FLIP, *_NORMALISED])


@_preset
def imagenet_v2(train: bool = True, *, num_classes: int = 1000, source: Any = None) -> T.Compose:
    """torchvision's second recipe. It mixes, so it takes a batch unless it has a ``source``."""
    if not train:
        return _centre(224, 232)
    mixes = [
        T.MixUp(alpha=0.2, num_classes=num_classes, source=source),
        T.CutMix(alpha=1.0, num_classes=num_classes, source=source),
    ]
    steps = [T.RandomResizedCrop(176), _FLIP, T.TrivialAugmentWide(interpolation="bilinear")]
    return T.Compose([*steps, *_NORMALISED, T.RandomErasing(0.1), T.RandomChoice(mixes)])


@_preset
def cifar(
    train: bool = True, *, mean: Sequence[float] = (0.4914, 0.4822, 0.4465),
    std: Sequence[float] = (0.247, 0.2435, 0.2616),
) -> T.Compose:  # fmt: skip
    """A shift of up to 4 pixels and a flip. The statistics are CIFAR-10's."""
    steps = [T.RandomCrop(32, padding=4), _FLIP] if train else []
    return T.Compose([*steps, _FLOAT, T.Normalize(mean, std)])


def _for_torchvision(steps: list[T.Transform], train: bool) -> T.Compose:
    return T.Compose([*steps, _FLIP, _FLOAT, _SANE, _XYXY] if train else [_FLOAT, _XYXY])


@_preset
def ssd(train: bool = True) -> T.Compose:
    """For torchvision's detectors, which resize and normalise by themselves."""
    zoom = T.RandomZoomOut(_MEAN_COLOUR)
    return _for_torchvision([T.RandomPhotometricDistort(), zoom, T.RandomIoUCrop()], train)


@_preset
def lsj(train: bool = True, *, size: int = 1024) -> T.Compose:
    """Large-scale jitter, for torchvision's detectors."""
    pad = T.PadIfNeeded(size, position="top_left", fill=_MEAN_COLOUR)
    return _for_torchvision([T.ScaleJitter((size, size)), pad, T.RandomCrop(size)], train)


@_preset
def detr(train: bool = True) -> T.Compose:
    """Many scales, half of them after a crop. Boxes end as CXCYWH shares of the image."""
    if not train:
        return T.Compose([T.Resize(800, max_size=1333), *_NORMALISED, _SHARES])
    crop = T.Compose([T.RandomShortestSize((400, 500, 600)), T.RandomSizeCrop(384, 600)])
    scales = T.RandomShortestSize(tuple(range(480, 801, 32)), 1333)
    return T.Compose([_FLIP, T.RandomApply([crop]), scales, *_NORMALISED, _SHARES])


@_preset
def rt_detr(train: bool = True, *, size: int = 640, stop_epoch: int = 71) -> T.Compose:
    """RT-DETRv2 and D-FINE. From ``stop_epoch``, only the flip is left."""
    if not train:
        return T.Compose([T.Resize((size, size)), _FLOAT, _SHARES])
    crop = T.RandomApply([T.RandomIoUCrop()], 0.8)
    strong = T.Compose([T.RandomPhotometricDistort(), T.RandomZoomOut(), crop])
    steps = [T.Schedule(strong, (0, stop_epoch)), _SANE, _FLIP, T.Resize((size, size)), _SANE]
    return T.Compose([*steps, _FLOAT, _SHARES])


@_preset
def yolo(
    train: bool = True, *, size: int = 640, source: Any = None, mosaic_epochs: int | None = None
) -> T.Compose:
    """Mosaic, affine, HSV and flip. It takes a batch unless it has a ``source``.

    From epoch ``mosaic_epochs`` a letterbox replaces the mosaic. Boxes end as CXCYWH shares.
    """
    letterbox = T.Letterbox(size, fill=114)
    if not train:
        return T.Compose([letterbox, _FLOAT, _SHARES])
    start: list[T.Transform] = [T.Mosaic(2 * size, fill=114, source=source)]
    if mosaic_epochs is not None:
        alone = T.Compose([letterbox, T.PadIfNeeded(2 * size, fill=114)])
        start = [T.Schedule(start[0], (0, mosaic_epochs)), T.Schedule(alone, (mosaic_epochs, None))]
    affine = T.RandomAffine(0, translate=(0.05, 0.05), scale=(0.5, 1.5), fill=114)
    hsv = T.HueSaturationValue(0.015 * 180, 70, 40, p=1.0, relative=True)
    # The flip commutes with the colours, and before them it is fused into the tiles.
    steps = [affine, T.CenterCrop(size), _FLIP, T.SanitizeBoundingBoxes(2), hsv, _FLOAT, _SHARES]
    return T.Compose([*start, *steps], min_visibility=0.1)


@_preset
def segmentation(
    train: bool = True, *, base_size: int = 520, crop_size: int = 480, ignore_index: int = 255
) -> T.Compose:
    """Semantic segmentation. Padding is ``ignore_index`` in the mask, which ends as int64."""
    pad = T.PadIfNeeded(crop_size, position="top_left", fill={"image": 0, "mask": ignore_index})
    scales = T.RandomResize(base_size // 2, base_size * 2)
    steps = [scales, _FLIP, pad, T.RandomCrop(crop_size)] if train else [T.Resize(base_size)]
    dtypes = T.ToDtype({"image": torch.float32, "mask": torch.int64}, scale=True)
    return T.Compose([*steps, dtypes, _NORMALISED[1]])


@_preset
def raft(
    train: bool = True, *, size: SizeLike = (368, 496), scale: Sequence[float] = (0.1, 1.0),
    frames: tuple[Key, Key] = ("image1", "image2"),
) -> T.Compose:  # fmt: skip
    """Optical flow between two ``frames``. ``scale`` is a range of powers of two."""
    roles, end = dict.fromkeys(frames, Image()), [_FLOAT, T.Normalize(0.5, 0.5)]
    if not train:
        return T.Compose(end, roles=roles)
    jitter = T.ColorJitter(0.4, 0.4, 0.4, 0.5 / 3.14)
    apart = T.Compose([T.Compose([jitter], keys=[frame]) for frame in frames])
    steps = [T.RandomChoice([jitter, apart], (0.8, 0.2)), T.RandomStretch(size, scale)]
    steps += [T.RandomCrop(size), _FLIP, T.RandomVerticalFlip(0.1), *end]
    return T.Compose([*steps, T.Compose([T.RandomErasing(0.25)], keys=[frames[1]])], roles=roles)


def _view(
    size: int, area: Sequence[float], jitter: T.ColorJitter, blur: float, solarise: float = 0.0
) -> T.Compose:
    steps = [T.RandomResizedCrop(size, area, interpolation="bicubic"), _FLIP]
    steps += [T.RandomApply([jitter], 0.8), T.RandomGrayscale(0.2)]
    steps += [T.RandomApply([T.GaussianBlur(9)], blur)]
    steps += [T.RandomSolarize(128 / 255, solarise)] if solarise else []
    return T.Compose([*steps, *_NORMALISED])


@_preset
def dino(
    train: bool = True, *, local_views: int = 8, global_area: Sequence[float] = (0.4, 1.0),
    local_area: Sequence[float] = (0.05, 0.4),
) -> T.Compose:  # fmt: skip
    """Views ``global1`` and ``global2`` of 224 pixels, and ``local1`` and so on of 96."""
    if not train:
        return _centre(224, 256)
    jitter = T.ColorJitter(0.4, 0.4, 0.2, 0.1)
    local = _view(96, local_area, jitter, 0.5)
    views = T.Views(
        global1=_view(224, global_area, jitter, 1.0),
        global2=_view(224, global_area, jitter, 0.1, 0.2),
        **{f"local{i + 1}": local for i in range(local_views)},
    )
    return T.Compose([views])


@_preset
def simclr(train: bool = True, *, size: int = 224) -> T.Compose:
    """Two views, ``view1`` and ``view2``."""
    view = _view(size, (0.08, 1.0), T.ColorJitter(0.8, 0.8, 0.8, 0.2), 0.5)
    return T.Compose([T.Views(view1=view, view2=view)]) if train else imagenet(False, size=size)


@_preset
def pose(train: bool = True, *, size: SizeLike = (256, 192)) -> T.Compose:
    """Top-down pose, for samples with one person's box and keypoints."""
    if not train:
        return T.Compose([T.TopDownCrop(size), *_NORMALISED])
    crop = T.TopDownCrop(size, shift=0.16, scale=(0.5, 1.5), degrees=80)
    return T.Compose([_FLIP, crop, *_NORMALISED])


def _each(step: T.Transform, keys: Sequence[Key]) -> list[T.Compose]:
    if isinstance(keys, str):
        raise TypeError(f"Give a list of keys, such as [{keys!r}].")
    return [T.Compose([step], keys=[key]) for key in keys]


@_preset
def lerobot(train: bool = True, *, cameras: Sequence[Key] | None = None) -> T.Compose:
    """Three of five colour changes. Each of the ``cameras`` has a draw for all its frames."""
    changes = [T.ColorJitter(brightness=0.2), T.ColorJitter(contrast=0.2)]
    changes += [T.ColorJitter(saturation=0.5), T.ColorJitter(hue=0.05)]
    sharpness = T.RandomChoice([T.RandomAdjustSharpness(n / 20, 1.0) for n in range(10, 31)])
    some = T.SomeOf([*changes, sharpness], 3)
    if not train or cameras is None:
        return T.Compose([some] if train else [])
    return T.Compose(_each(some, cameras), roles=dict.fromkeys(cameras, Image()))


@_preset
def drq(
    train: bool = True, *, pad: int = 4, keys: Sequence[Key] = ("pixels", ("next", "pixels"))
) -> T.Compose:
    """A random shift, drawn apart for each of ``keys``: the observation and the next one."""
    # To declare them images would be to say that their channels come first.
    return T.Compose(_each(T.RandomShift(pad), keys) if train else [])
