"""Whole training recipes on one thread, beside a peer: python benchmarks/training.py"""

import random
from collections.abc import Callable
from functools import partial
from typing import Any

import recipes
import timing
import torch
from recipes import albumentations as A
from torchvision.transforms import v2

import tdaug as ta

Contenders = dict[str, Callable[[], None]]


def yolo(photographs: list[ta.Sample]) -> Contenders:
    """Mosaic of four, affine, HSV and flip, to a float CHW tensor of 640 pixels, with boxes."""
    samples = [sample.select("image", "boxes", "labels") for sample in photographs]
    arrays = [recipes.as_arrays(sample) for sample in samples]
    steps = [
        A.Mosaic((2, 2), (1280, 1280), (640, 640), (0.25, 0.75), fit_mode="contain", fill=114, p=1),
        A.Affine(scale=(0.5, 1.5), translate_percent=(-0.05, 0.05), fill=114, p=1),
        A.CenterCrop(640, 640),
        A.HueSaturationValue((-3, 3), (-70, 70), (-40, 40), p=1),
        A.HorizontalFlip(),
        A.ToFloat(),
    ]
    boxes = A.BboxParams(
        "pascal_voc", ["labels"], min_visibility=0.1, min_width=2, min_height=2,
        clip_bboxes_on_input=True,
    )  # fmt: skip
    peer = recipes.numpy_compose(A, steps, bbox_params=boxes)
    partners = [
        {
            "image": each["image"],
            "bboxes": each["bboxes"],
            "bbox_labels": {"labels": each["labels"]},
        }
        for each in arrays
    ]

    def run_peer(each: dict[str, Any]) -> torch.Tensor:
        return recipes.to_chw(peer(**each, mosaic_metadata=random.choices(partners, k=3)))

    return {
        "tdaug": recipes.over(ta.presets.yolo(source=samples), samples),
        "AlbumentationsX": recipes.over(run_peer, arrays),
    }


def dino(photographs: list[ta.Sample]) -> Contenders:
    """Two views of 224 pixels and eight of 96."""

    def view(size: int, area: tuple[float, float], blur: float, solarise: float = 0) -> Any:
        steps = [
            v2.RandomResizedCrop(size, area, interpolation=v2.InterpolationMode.BICUBIC),
            v2.RandomHorizontalFlip(),
            v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
            v2.RandomGrayscale(0.2),
            v2.RandomApply([v2.GaussianBlur(9)], blur),
            *([v2.RandomSolarize(128, solarise)] if solarise else []),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(recipes.MEAN, recipes.STD),
        ]
        return v2.Compose(steps)

    views = [
        view(224, (0.4, 1), 1),
        view(224, (0.4, 1), 0.1, 0.2),
        *[view(96, (0.05, 0.4), 0.5)] * 8,
    ]
    samples = [sample.select("image") for sample in photographs]
    images = [sample["image"] for sample in samples]
    return {
        "tdaug": recipes.over(ta.presets.dino(), samples),
        "torchvision": recipes.over(lambda image: [each(image) for each in views], images),
    }


def mix(name: str, photographs: list[ta.Sample]) -> Contenders:
    """On one batch of float images of 224 pixels, with class labels."""
    crop = recipes.pipeline("classify")
    images = torch.stack([crop(sample["image"]) for sample in photographs])
    labels = torch.arange(len(images))
    mixes = {"tdaug": getattr(ta, name), "torchvision": getattr(v2, name)}
    return {who: partial(cls(num_classes=1000), images, labels) for who, cls in mixes.items()}


RECIPES = {
    "yolo": (yolo, 3),
    "dino": (dino, 5),
    **{name: (partial(mix, name), 1) for name in ("MixUp", "CutMix")},
}


def main() -> None:
    options = timing.parser(__doc__)
    options.add_argument("names", nargs="*", default=list(RECIPES))
    args = options.parse_args()
    recipes.one_thread()
    samples = [s for s in recipes.photographs(args.coco) if len(s["boxes"])]
    print(f"Microseconds a sample, {len(samples)} photographs, one thread of {timing.machine()}\n")
    print("| recipe | tdaug | peer | its time | ratio |\n|---|---|---|---|---|")
    for name in args.names:
        contenders, target = RECIPES[name]
        times = timing.race(contenders(samples), args.rounds)
        peer = timing.fastest_peer(times)
        ours, theirs = (timing.microseconds(times[n], len(samples)) for n in (timing.OURS, peer))
        verdict = timing.verdict(timing.speedup(times, peer), target)
        print(f"| `{name}` | {ours} | {peer} | {theirs} | {verdict} |")


if __name__ == "__main__":
    main()
