"""Recipes beyond detection and classification, in each library that can express them."""

from collections.abc import Callable

import kornia.augmentation as K
import numpy as np
import torch
from recipes import (
    MEAN,
    NUMPY_PEERS,
    STD,
    as_arrays,
    kornia_pipeline,
    numpy_compose,
    numpy_pipeline,
    over,
    pipeline,
    with_and_without_copy,
)
from tensordict import TensorDict
from torchvision import tv_tensors
from torchvision.transforms import v2

import tdaug as ta

Contenders = dict[str, Callable[[], None]]


def _torch_side(steps: Callable, dicts: list[dict], mean=MEAN, std=STD) -> Contenders:
    def build(lib):
        tail = [lib.ToDtype(torch.float32, scale=True), lib.Normalize(mean, std)]
        return lib.Compose([*steps(lib), *tail])

    return {
        "tdaug": over(build(ta), [TensorDict(each) for each in dicts]),
        "torchvision": over(build(v2), dicts),
    }


def _numpy_side(steps: Callable, dicts: list[dict], mean=MEAN, std=STD) -> Contenders:
    arrays, found = [as_arrays(each) for each in dicts], {}
    for name, lib in NUMPY_PEERS.items():
        aug = numpy_compose(lib, [*steps(lib), lib.Normalize(mean, std)])
        found |= with_and_without_copy(name, lambda each, aug=aug: aug(**each), arrays)
    return found


def semantic(samples: list[ta.Sample]) -> Contenders:
    """Short side 260 to 1040, flip, pad with 255 in the mask, crop 480."""
    ids = [(s["masks"] * s["labels"].byte().view(-1, 1, 1)).amax(0) for s in samples]
    dicts = [
        {"image": s["image"], "mask": tv_tensors.Mask(mask)}
        for s, mask in zip(samples, ids, strict=True)
    ]
    fill = {tv_tensors.Mask: 255, "others": 0}
    return _torch_side(
        lambda lib: [
            lib.RandomResize(260, 1040),
            lib.RandomHorizontalFlip(),
            lib.RandomCrop(480, pad_if_needed=True, fill=fill),
        ],
        dicts,
    ) | _numpy_side(
        lambda lib: [
            lib.SmallestMaxSize(list(range(260, 1040))),
            lib.HorizontalFlip(),
            lib.RandomCrop(480, 480, pad_if_needed=True, fill_mask=255),
        ],
        dicts,
    )


def randaugment(samples: list[ta.Sample]) -> Contenders:
    """``classify`` with RandAugment. The NumPy peers have none."""
    dicts = [{"image": sample["image"]} for sample in samples]
    crop, flip, normalise = kornia_pipeline("classify")
    kornia = torch.nn.Sequential(crop, flip, K.auto.RandAugment(2, 9), normalise)
    return _torch_side(
        lambda lib: [lib.RandomResizedCrop(224), lib.RandomHorizontalFlip(), lib.RandAugment()],
        dicts,
    ) | {"Kornia": over(lambda each: kornia(each["image"][None] / 255), dicts)}


def clip(samples: list[ta.Sample]) -> Contenders:
    """``jitter`` with one draw for 16 frames, which pan across a photograph."""
    videos = [
        np.stack([np.roll(as_arrays(s)["image"], 4 * t, 1) for t in range(16)])
        for s in (sample.select("image") for sample in samples[:8])
    ]
    dicts = [{"video": tv_tensors.Video(torch.from_numpy(v).movedim(-1, 1))} for v in videos]
    found = {
        "tdaug": over(pipeline("jitter"), [TensorDict(each) for each in dicts]),
        "torchvision": over(pipeline("jitter", v2), dicts),
    }
    together = numpy_pipeline("jitter", NUMPY_PEERS["AlbumentationsX"])
    seeded = numpy_pipeline("jitter", NUMPY_PEERS["augrs-py"])

    def frame_by_frame(video: np.ndarray) -> dict:
        seed = np.random.randint(2**31)
        return {"image": [seeded(image=frame, seed=seed)["image"] for frame in video]}

    def at_once(video: np.ndarray) -> dict:
        return {"image": together(images=video)["images"]}

    found |= with_and_without_copy("AlbumentationsX", at_once, videos)
    return found | with_and_without_copy("augrs-py", frame_by_frame, videos)


def nine_channels(samples: list[ta.Sample]) -> Contenders:
    """``classify`` on three photographs' worth of interleaved channels."""
    images = [np.tile(as_arrays(s.select("image"))["image"], 3) for s in samples]
    dicts = [{"image": ta.to_image(image)} for image in images]
    scaling = MEAN * 3, STD * 3
    return _torch_side(
        lambda lib: [lib.RandomResizedCrop(224), lib.RandomHorizontalFlip()], dicts, *scaling
    ) | _numpy_side(
        lambda lib: [lib.RandomResizedCrop(size=(224, 224)), lib.HorizontalFlip()], dicts, *scaling
    )
