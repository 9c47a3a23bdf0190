"""Each transform, beside the nearest thing that each peer has, with the same parameters."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from recipes import JITTER, MEAN, STD, K, augrs, numpy_jitter
from recipes import albumentations as A
from torchvision.transforms import v2

import tdaug as ta

BILINEAR = v2.InterpolationMode.BILINEAR
WITHOUT_ROWS = {
    **dict.fromkeys(("ClassBalancedCrop", "RandomSizeCrop", "RandomStretch"), "no peer has it"),
    **dict.fromkeys(("CopyPaste", "TopDownCrop"), "no peer has it in this form"),
    **dict.fromkeys(("CutMix", "MixUp", "Mosaic", "Views"), "see training.py"),
    "RandomShift": "see device.py",
    **dict.fromkeys(("Compose", "Schedule", "Transform"), "it does no work of its own"),
}


class Row(NamedTuple):
    name: str
    contenders: dict[str, Any]
    inputs: str
    """One of "uint8", "float", "grey", "tiny", "clip", "boxes" or "keypoints"."""


def row(
    name: str, *args: Any, k: Any = None, a: Any = None, r: Any = None, inputs: str = "uint8",
    **options: Any,
) -> Row:  # fmt: skip
    """The arguments are for tdaug and torchvision. Then come Kornia, AlbumentationsX and augrs."""
    found = {"tdaug": getattr(ta, name)(*args, **options)}
    if hasattr(v2, name):
        found["torchvision"] = getattr(v2, name)(*args, **options)
    peers = {"Kornia": k, "AlbumentationsX": a, "augrs-py": r}
    return Row(name, found | {n: aug for n, aug in peers.items() if aug is not None}, inputs)


def both(build: Callable[[Any], Any]) -> dict[str, Any]:
    return {"a": build(A), "r": build(augrs)}


def combinator(name: str, peer: Callable[[Any, list[Any]], Any], *args: Any) -> Row:
    """Of two flips."""
    found = {}
    for key, lib in (("tdaug", ta), ("torchvision", v2)):
        if hasattr(lib, name):
            flips = [lib.RandomHorizontalFlip(1), lib.RandomVerticalFlip(1)]
            found[key] = getattr(lib, name)(flips, *args)
    for key, lib in (("AlbumentationsX", A), ("augrs-py", augrs)):
        if (aug := peer(lib, [lib.HorizontalFlip(p=1), lib.VerticalFlip(p=1)])) is not None:
            found[key] = aug
    return Row(name, found, "uint8")


# fmt: off
def geometric() -> list[Row]:
    crop, sides = (200, 200), {"min_height": 704, "min_width": 704}
    return [
        row("RandomHorizontalFlip", 1, k=K.RandomHorizontalFlip(p=1),
            **both(lambda lib: lib.HorizontalFlip(p=1))),
        row("RandomVerticalFlip", 1, k=K.RandomVerticalFlip(p=1),
            **both(lambda lib: lib.VerticalFlip(p=1))),
        row("RandomRotate90",  # Kornia turns only squares
            **both(lambda lib: lib.RandomRotate90(p=1))),
        row("Crop", 5, 5, *crop, a=A.Crop(5, 5, 205, 205)),
        row("CenterCrop", crop, k=K.CenterCrop(crop), **both(lambda lib: lib.CenterCrop(*crop))),
        row("RandomCrop", crop, k=K.RandomCrop(crop), **both(lambda lib: lib.RandomCrop(*crop))),
        row("FiveCrop", crop),
        row("TenCrop", crop),
        row("RandomIoUCrop", inputs="boxes"),
        row("BBoxSafeRandomCrop", a=A.BBoxSafeRandomCrop(), inputs="boxes"),
        row("AtLeastOneBBoxRandomCrop", crop, a=A.AtLeastOneBBoxRandomCrop(*crop), inputs="boxes"),
        row("Pad", 32, a=A.Pad(32)),
        row("PadIfNeeded", k=K.PadTo((704, 704)), **sides,
            **both(lambda lib: lib.PadIfNeeded(**sides))),
        row("RandomZoomOut", side_range=(1.0, 2.0), p=1),
        row("Letterbox", 416, a=A.LetterBox((416, 416))),
        row("Resize", (224, 224), k=K.Resize((224, 224)), **both(lambda lib: lib.Resize(224, 224))),
        row("RandomResizedCrop", 224, k=K.RandomResizedCrop((224, 224)),
            **both(lambda lib: lib.RandomResizedCrop(size=(224, 224)))),
        row("RandomResize", 320, 640),
        row("RandomShortestSize", [512, 608], k=K.SmallestMaxSize(560),
            **both(lambda lib: lib.SmallestMaxSize([512, 608]))),
        row("ScaleJitter", (640, 640), (0.5, 1.5), a=A.RandomScale((-0.5, 0.5), p=1)),
        row("RandomRotation", 30, BILINEAR, k=K.RandomRotation(30, p=1),
            **both(lambda lib: lib.Rotate((-30, 30), p=1))),
        row("RandomAffine", 15, None, (0.9, 1.1), None, BILINEAR,
            k=K.RandomAffine(15, scale=(0.9, 1.1), p=1),
            **both(lambda lib: lib.Affine((0.9, 1.1), rotate=(-15, 15), keep_ratio=True, p=1))),
        row("RandomPerspective", 0.3, 1, k=K.RandomPerspective(0.3, p=1),
            **both(lambda lib: lib.Perspective(p=1))),
        row("ElasticTransform", k=K.RandomElasticTransform((41, 41), (5.0, 5.0), p=1),
            a=A.ElasticTransform(p=1), r=augrs.ElasticTransform(50, 5, p=1)),
        row("GridDistortion", p=1, k=K.RandomGridDistortion(p=1), a=A.GridDistortion(p=1)),
        row("OpticalDistortion", p=1, a=A.OpticalDistortion(p=1)),
    ]


def photometric() -> list[Row]:
    shifts, five = ((-20, 20), (-30, 30), (-20, 20)), (5, 5)
    return [
        row("ColorJitter", *JITTER, k=K.ColorJitter(*JITTER), **both(numpy_jitter)),
        row("RandomPhotometricDistort", a=A.PhotoMetricDistort(p=1)),
        row("Grayscale", 1, **both(lambda lib: lib.ToGray(1, p=1))),
        row("RandomGrayscale", 1, k=K.RandomGrayscale(p=1), **both(lambda lib: lib.ToGray(p=1))),
        row("RGB", a=A.ToRGB(), inputs="grey"),
        row("RandomChannelPermutation", k=K.RandomChannelShuffle(p=1), a=A.ChannelShuffle(p=1)),
        row("RandomInvert", 1, k=K.RandomInvert(p=1), a=A.InvertImg(p=1)),
        row("RandomPosterize", 4, 1, k=K.RandomPosterize(4, p=1), a=A.Posterize((4, 4), p=1)),
        row("RandomSolarize", 128, 1, k=K.RandomSolarize(p=1), a=A.Solarize(p=1)),
        row("RandomAutocontrast", 1, k=K.RandomAutoContrast(), a=A.AutoContrast(method="pil", p=1)),
        row("RandomEqualize", 1, k=K.RandomEqualize(p=1), a=A.Equalize(p=1)),
        row("RandomGamma", p=1, k=K.RandomGamma((0.8, 1.2)),
            **both(lambda lib: lib.RandomGamma(p=1))),
        row("RGBShift", p=1, k=K.RandomRGBShift(p=1), a=A.RGBShift(p=1)),
        row("HueSaturationValue", *shifts, 1,
            **both(lambda lib: lib.HueSaturationValue(*shifts, 1))),
        row("CLAHE", p=1, k=K.RandomClahe((1.0, 4.0), p=1), **both(lambda lib: lib.CLAHE(p=1))),
        row("GaussianBlur", 5, (1.0, 2.0), k=K.RandomGaussianBlur(five, (1.0, 2.0), p=1),
            **both(lambda lib: lib.GaussianBlur(five, (1.0, 2.0), p=1))),
        row("BoxBlur", five, 1, k=K.RandomBoxBlur(five, p=1), a=A.Blur(five, p=1)),
        row("MedianBlur", five, 1, k=K.RandomMedianBlur(five, p=1), a=A.MedianBlur(five, p=1)),
        row("MotionBlur", five, 1, k=K.RandomMotionBlur(5, 180.0, 0.0, p=1),
            a=A.MotionBlur(five, p=1)),
        row("RandomAdjustSharpness", 2, 1, k=K.RandomSharpness((2.0, 2.0), p=1)),
        row("Sharpen", p=1, a=A.Sharpen(p=1)),
        row("GaussianNoise", k=K.RandomGaussianNoise(std=0.1, p=1),
            **both(lambda lib: lib.GaussNoise((0.1, 0.1), per_channel=True, p=1))),
        row("JPEG", 50, k=K.RandomJPEG((50.0, 50.0)), a=A.ImageCompression("jpeg", (50, 50), p=1)),
        row("RandomErasing", 1, k=K.RandomErasing(p=1), a=A.Erasing(p=1)),
        row("CoarseDropout", p=1, **both(lambda lib: lib.CoarseDropout(p=1))),
        row("RandomShadow", p=1, a=A.RandomShadow(p=1)),
        row("AutoAugment", k=K.auto.AutoAugment()),
        row("RandAugment", k=K.auto.RandAugment(2, 9)),
        row("TrivialAugmentWide", k=K.auto.TrivialAugment()),
        row("AugMix"),
        row("LinearTransformation", torch.eye(3072), torch.zeros(3072), inputs="tiny"),
    ]


def others() -> list[Row]:
    return [
        row("ToDtype", torch.float32, scale=True, a=A.ToFloat()),
        row("Normalize", MEAN, STD, k=K.Normalize(MEAN, STD), inputs="float",
            **both(lambda lib: lib.Normalize(MEAN, STD, max_pixel_value=1.0))),
        row("ToImage"),
        row("ToPILImage"),
        row("ToPureTensor"),
        row("Identity"),
        row("Lambda", torch.flipud, torch.Tensor),
        row("UniformTemporalSubsample", 2, inputs="clip"),
        row("ConvertBoundingBoxFormat", "CXCYWH", inputs="boxes"),
        row("ClampBoundingBoxes", inputs="boxes"),
        row("SanitizeBoundingBoxes", inputs="boxes"),
        row("SetClampingMode", "hard", inputs="boxes"),
        row("ClampKeyPoints", inputs="keypoints"),
        row("SanitizeKeyPoints", inputs="keypoints"),
        combinator("RandomApply", lambda lib, flips: lib.Sequential(flips, p=1), 1.0),
        combinator("RandomChoice", lambda lib, flips: lib.OneOf(flips, p=1)),
        combinator("RandomOrder",
                   lambda lib, flips: lib.RandomOrder(flips, 2) if lib is A else None),
        combinator("SomeOf", lambda lib, flips: lib.SomeOf(flips, 2), 2),
    ]
# fmt: on
