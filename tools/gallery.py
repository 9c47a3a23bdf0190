"""Writes docs/gallery.md and its pictures, from generated scenes: python tools/gallery.py"""

import dataclasses
import inspect
from pathlib import Path

import PIL.Image
import torch

import tdaug as ta

DOCS = Path(__file__).parents[1] / "docs"
PAGE = DOCS / "gallery.md"
SIDE, DRAWS = 128, 5
FLIP, TURN, INVERT = ta.RandomHorizontalFlip(1), ta.RandomRotation(40), ta.RandomInvert(1)

FAMILIES = {
    "Resizes": [
        ta.Resize((64, 128)),
        ta.RandomResize(16, 64),
        ta.RandomShortestSize((16, 32, 64)),
        ta.ScaleJitter((64, 64)),
        ta.RandomResizedCrop(128),
        ta.RandomStretch(32, stretch=1, p=1),
        ta.Letterbox((80, 128), fill=114),
    ],
    "Crops and pads": [
        ta.Crop(10, 30, 60, 90),
        ta.CenterCrop(80),
        ta.RandomCrop(80),
        ta.RandomSizeCrop(48, 120),
        ta.RandomShift(16),
        ta.RandomIoUCrop(),
        ta.BBoxSafeRandomCrop(),
        ta.AtLeastOneBBoxRandomCrop(64),
        ta.ClassBalancedCrop(48),
        ta.TopDownCrop((128, 96), degrees=40),
        ta.FiveCrop(80),
        ta.TenCrop(80),
        ta.Pad(32, padding_mode="reflect"),
        ta.PadIfNeeded(180, position="random"),
        ta.RandomZoomOut(p=1),
    ],
    "Flips, warps and distortions": [
        ta.RandomHorizontalFlip(),
        ta.RandomVerticalFlip(),
        ta.RandomRotate90(),
        ta.RandomRotation(45, expand=True),
        ta.RandomAffine(20, (0.1, 0.1), (0.7, 1.2), 15),
        ta.RandomPerspective(p=1),
        ta.ElasticTransform(120),
        ta.GridDistortion(distort_limit=0.5, p=1),
        ta.OpticalDistortion(0.8, p=1),
    ],
    "Colour": [
        ta.ColorJitter(0.4, 0.4, 0.4, 0.1),
        ta.RandomPhotometricDistort(),
        ta.HueSaturationValue(p=1),
        ta.RGBShift(40, 40, 40, p=1),
        ta.RandomGamma((40, 250), p=1),
        ta.Grayscale(),
        ta.RandomGrayscale(0.5),
        ta.RandomChannelPermutation(),
        ta.RandomInvert(),
        ta.RandomPosterize(2),
        ta.RandomSolarize(0.7),
        ta.RandomAutocontrast(),
        ta.RandomEqualize(),
        ta.CLAHE(p=1),
    ],
    "Filters and paints": [
        ta.GaussianBlur(13, (0.5, 4)),
        ta.BoxBlur(11, p=1),
        ta.MedianBlur(9, p=1),
        ta.MotionBlur(17, p=1),
        ta.RandomAdjustSharpness(8),
        ta.Sharpen(p=1),
        ta.GaussianNoise(),
        ta.JPEG((2, 20)),
        ta.RandomErasing(p=1),
        ta.CoarseDropout((3, 8), p=1),
        ta.RandomShadow(p=1),
    ],
    "Policies": [ta.AutoAugment(), ta.RandAugment(), ta.TrivialAugmentWide(), ta.AugMix(8)],
    "Mixes": [ta.MixUp(alpha=8), ta.CutMix(), ta.Mosaic(192), ta.CopyPaste()],
    "Combinators": [
        ta.Compose([TURN, INVERT]),
        ta.RandomApply([INVERT]),
        ta.RandomChoice([TURN, INVERT]),
        ta.RandomOrder([TURN, INVERT]),
        ta.SomeOf([FLIP, TURN, INVERT], 2),
        ta.Views(near=ta.RandomResizedCrop(64, (0.1, 0.3)), far=ta.RandomResizedCrop(128)),
    ],
}
UNSEEN = (
    "ClampBoundingBoxes", "ClampKeyPoints", "ConvertBoundingBoxFormat", "Identity", "Lambda",
    "LinearTransformation", "Normalize", "RGB", "SanitizeBoundingBoxes", "SanitizeKeyPoints",
    "Schedule", "SetClampingMode", "ToDtype", "ToImage", "ToPILImage", "ToPureTensor",
    "UniformTemporalSubsample",
)  # fmt: skip


def short(value: object) -> str:
    """A constructor call without the arguments that are at their defaults."""
    if isinstance(value, tuple) and value and isinstance(value[0], ta.Transform):
        return f"[{', '.join(map(short, value))}]"
    if not isinstance(value, ta.Transform):
        return repr(value)
    given = getattr(value, "views", None) or {
        field.name: getattr(value, field.name)
        for field in dataclasses.fields(value)
        if getattr(value, field.name) != field.default
    }
    return f"{type(value).__name__}({', '.join(f'{k}={short(v)}' for k, v in given.items())})"


def link(name: str) -> str:
    return f"[{name}](api.md#{name.lower()})"


def page() -> str:
    lines = [
        "# Gallery\n",
        "Each row shows a generated scene and then several draws, scaled to one size. "
        "`python tools/gallery.py` makes them.\n",
    ]
    for family, transforms in FAMILIES.items():
        lines.append(f"## {family}\n")
        for transform in transforms:
            name = type(transform).__name__
            summary = " ".join(
                inspect.getdoc(transform).split("\n\n")[0].replace("``", "`").split()
            )
            lines.append(f"**{link(name)}**. {summary}\n\n`{short(transform)}`\n")
            lines.append(f"![{name}](images/gallery/{name}.webp)\n")
    lines += ["## With nothing to see\n", "These change types, formats, scales or timing: "]
    return "\n".join(lines) + ", ".join(map(link, UNSEEN)) + ".\n"


def strip(transform: ta.Transform) -> PIL.Image.Image:
    count = (1, 1) if isinstance(transform, ta.TopDownCrop) else (3, 4)
    scenes = ta.datasets.Shapes(DRAWS, SIDE, masks=True, objects=count, brightness=(0.8, 0.8))
    sample = scenes[0]
    if transform in FAMILIES["Mixes"]:
        return ta.show(
            [sample, transform(ta.collate(scenes), seed=0)], size=SIDE, columns=DRAWS + 1
        )
    sample = sample.select("image", "boxes", "masks")
    if isinstance(transform, ta.ClassBalancedCrop):
        sample["mask"] = sample["masks"].amax(0)
    elif transform in FAMILIES["Colour"] + FAMILIES["Filters and paints"]:
        sample = sample.select("image")
    draws = {ta.FiveCrop: 1, ta.TenCrop: 1, ta.Views: 2}.get(type(transform), DRAWS)
    samples = [sample, *(transform(sample, seed=seed) for seed in range(draws))]
    return ta.show(samples, size=SIDE, columns=DRAWS + 1)


def banner() -> PIL.Image.Image:
    scenes = ta.datasets.Shapes(masks=True, keypoints=True, objects=(4, 4), brightness=(0.85, 0.85))
    steps = [
        ta.RandomResizedCrop(256, scale=(0.4, 1)),
        ta.RandomHorizontalFlip(),
        ta.RandomAffine(25, fill=230),
        ta.ColorJitter(0.15, 0.2, 0.4, 0.2),
    ]
    aug = ta.Compose(steps, refit_boxes=True)
    samples = [scenes[3], *(aug(scenes[3], seed=seed) for seed in range(4))]
    titles = ["sample", *(f"aug(sample, seed={seed})" for seed in range(4))]
    return ta.show(samples, classes=scenes.classes, titles=titles, columns=5, size=200)


if __name__ == "__main__":
    torch.manual_seed(0)
    (folder := DOCS / "images" / "gallery").mkdir(parents=True, exist_ok=True)
    for each in (transform for family in FAMILIES.values() for transform in family):
        strip(each).save(folder / f"{type(each).__name__}.webp", quality=85)
    banner().save(DOCS / "images" / "banner.png", optimize=True)
    PAGE.write_text(page(), encoding="utf-8")
