"""Each recipe in tdaug and in its peers, all with their own defaults, and the inputs for them."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torchvision.transforms import v2

import tdaug as ta

os.environ["NO_ALBUMENTATIONS_UPDATE"] = os.environ["ALBUMENTATIONS_NO_TELEMETRY"] = "1"

import albumentations
import augrs
import cv2
import kornia.augmentation as K

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
JITTER = (0.4, 0.4, 0.4, 0.1)
NUMPY_PEERS = {"AlbumentationsX": albumentations, "augrs-py": augrs}
HWC = " (HWC)"
KEYS = {"detect": ("image", "boxes", "labels"), "instance": ("image", "boxes", "labels", "masks")}


def one_thread() -> None:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)


def photographs(coco: Path, masks: bool = False) -> list[ta.Sample]:
    """Decoded beforehand, so their pixels are interleaved, as every decoder leaves them."""
    dataset = ta.datasets.Coco(coco / "images", coco / "instances.json", masks=masks)
    return [dataset[i] for i in range(len(dataset))]


def pipeline(recipe: str, lib: Any = ta, **options: Any) -> Any:
    """A recipe in tdaug or in torchvision v2, which spell it alike."""
    jitter = lib.ColorJitter(*JITTER)
    if recipe in ("classify", "jitter"):
        steps = [lib.RandomResizedCrop(224), lib.RandomHorizontalFlip()]
        steps += [jitter] * (recipe == "jitter")
    else:
        affine = lib.RandomAffine(15, scale=(0.9, 1.1), interpolation=v2.InterpolationMode.BILINEAR)
        steps = [lib.RandomResizedCrop(512, scale=(0.25, 1)), lib.RandomHorizontalFlip()]
        steps += [lib.RandomApply([affine], 0.5), lib.RandomApply([jitter], 0.8)]
        steps += [v2.SanitizeBoundingBoxes()] if lib is v2 else []
    steps += [lib.ToDtype(torch.float32, scale=True), lib.Normalize(MEAN, STD)]
    return lib.Compose(steps, **options)


def numpy_compose(lib: Any, steps: list[Any], **options: Any) -> Any:
    return lib.Compose(steps, **options, **({"telemetry": False} if lib is albumentations else {}))


def numpy_jitter(lib: Any, p: float = 1.0) -> Any:
    return lib.ColorJitter((0.6, 1.4), (0.6, 1.4), (0.6, 1.4), (-0.1, 0.1), p=p)


def numpy_pipeline(recipe: str, lib: Any) -> Any:
    """A recipe in AlbumentationsX or in augrs-py. Its result is HWC."""
    if recipe in ("classify", "jitter"):
        steps = [lib.RandomResizedCrop(size=(224, 224)), lib.HorizontalFlip()]
        steps += [numpy_jitter(lib)] * (recipe == "jitter")
        return numpy_compose(lib, [*steps, lib.Normalize(MEAN, STD)])
    steps = [
        lib.RandomResizedCrop(size=(512, 512), scale=(0.25, 1)),
        lib.HorizontalFlip(),
        lib.Affine(rotate=(-15, 15), scale=(0.9, 1.1), keep_ratio=True, p=0.5),
        numpy_jitter(lib, 0.8),
        lib.Normalize(MEAN, STD),
    ]
    boxes = lib.BboxParams("pascal_voc", label_fields=["labels"], clip=True) if lib is augrs else (
        lib.BboxParams("pascal_voc", label_fields=["labels"], clip_bboxes_on_input=True)
    )  # fmt: skip
    return numpy_compose(lib, steps, bbox_params=boxes)


def kornia_pipeline(recipe: str) -> Any:
    steps = [K.RandomResizedCrop((224, 224)), K.RandomHorizontalFlip()]
    steps += [K.ColorJitter(*JITTER)] * (recipe == "jitter")
    return torch.nn.Sequential(*steps, K.Normalize(MEAN, STD))


def as_arrays(sample: Any) -> dict[str, Any]:
    """A sample as the NumPy peers take it."""
    arrays = {{"boxes": "bboxes"}.get(key, key): leaf.numpy() for key, leaf in sample.items()}
    return {**arrays, "image": np.ascontiguousarray(np.moveaxis(arrays["image"], -3, -1))}


def to_chw(result: dict[str, Any]) -> torch.Tensor:
    """A NumPy peer's image, or frames, as the contiguous CHW tensor that every recipe ends in."""
    if isinstance(image := result["image"], list):
        return torch.stack([torch.from_numpy(frame).movedim(-1, 0) for frame in image])
    return torch.from_numpy(np.ascontiguousarray(np.moveaxis(image, -1, -3)))


def with_and_without_copy(
    name: str, function: Callable[[Any], Any], inputs: list[Any]
) -> dict[str, Callable[[], None]]:
    """A NumPy peer that finishes the recipe, and the same one let off its last step."""
    return {
        name: over(lambda each: to_chw(function(each)), inputs),
        name + HWC: over(function, inputs),
    }


def over(function: Callable[[Any], Any], inputs: list[Any]) -> Callable[[], None]:
    def run() -> None:
        for each in inputs:
            function(each)

    run.function, run.inputs = function, inputs
    return run


def contenders(recipe: str, samples: list[ta.Sample]) -> dict[str, Callable[[], None]]:
    """For each library, a function that runs the recipe once on every sample."""
    keys = KEYS.get(recipe, ("image",))
    dicts = [{key: sample[key] for key in keys} for sample in samples]
    arrays = [as_arrays(each) for each in dicts]
    found = {
        "tdaug": over(pipeline(recipe), [TensorDict(each) for each in dicts]),
        "torchvision": over(pipeline(recipe, v2), dicts),
    }
    if recipe in ("classify", "jitter"):
        kornia = kornia_pipeline(recipe)
        found["Kornia"] = over(lambda each: kornia(each["image"][None] / 255), dicts)
    for name, lib in NUMPY_PEERS.items():
        aug = numpy_pipeline(recipe, lib)
        found |= with_and_without_copy(name, lambda each, aug=aug: aug(**each), arrays)
    return found
