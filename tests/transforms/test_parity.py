"""Outputs for equal parameters, and the parameters' distributions, against torchvision."""

import pytest
import torch
from torchvision import tv_tensors as tv
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as F

import tdaug as ta
from tests.samples import boxes, close, interleaved, noise, scene

BILINEAR, BICUBIC = InterpolationMode.BILINEAR, InterpolationMode.BICUBIC
FIXED = [
    ("Resize", (17,), {}),
    ("Resize", ((50, 21),), {}),
    ("Resize", (30,), {"max_size": 35}),
    ("Resize", (None,), {"max_size": 25}),
    ("Resize", ((9, 70),), {"antialias": False}),
    ("Resize", ((9, 70), BICUBIC), {}),
    ("Resize", ((9, 70), BICUBIC), {"antialias": False}),
    ("Resize", ((11, 70), InterpolationMode.NEAREST_EXACT), {}),
    ("CenterCrop", ((20, 31),), {}),
    ("CenterCrop", ((40, 50),), {}),
    ("RandomCrop", ((37, 49), 2), {"padding_mode": "reflect"}),
    ("Pad", ((1, 2, 3, 4), (0.1, 0.2, 0.3)), {}),
    *[("Pad", ((5, -2, 0, 7),), {"padding_mode": mode}) for mode in ("constant", "symmetric")],
    *[("Pad", ((5, 2),), {"padding_mode": mode}) for mode in ("edge", "reflect", "symmetric")],
    ("RandomHorizontalFlip", (1,), {}),
    ("RandomVerticalFlip", (1,), {}),
    ("RandomRotation", ((90, 90),), {"expand": True}),
    *[
        ("RandomRotation", ((25, 25), BILINEAR), {"fill": None, "center": c})
        for c in (None, (20, 15))
    ],
    ("RandomAffine", ((25, 25), None, (0.9, 0.9), (5, 5, -9, -9), BILINEAR), {"fill": None}),
    ("RandomAffine", ((0, 0), None, (0.85, 0.85), None, BILINEAR), {"fill": None}),
    *[
        ("ColorJitter", (), {name: (f, f)})
        for name in ("brightness", "contrast")
        for f in (0.3, 1.7)
    ],
    *[("ColorJitter", (), {"saturation": (f, f)}) for f in (0.3, 1.7)],
    *[("ColorJitter", (), {"hue": (f, f)}) for f in (-0.5, -0.1, 0.3)],
    ("Grayscale", (1,), {}),
    ("Grayscale", (3,), {}),
    ("Normalize", ([0.4, 0.5, 0.6], [0.2, 0.3, 0.4]), {}),
]


@pytest.mark.parametrize("backend", ["cpu", "torch"])
@pytest.mark.parametrize(("name", "args", "options"), FIXED)
def test_floats_and_boxes_match(name, args, options, backend):
    image = tv.Image(noise(3, 33, 45, dtype=torch.float32))
    sample = {"image": image, "boxes": boxes([[15, 12, 28, 20]], (33, 45))}
    if "padding_mode" in options or args == ((40, 50),):
        del sample["boxes"]  # torchvision refuses them, or pads them unlike its own image
    want = getattr(v2, name)(*args, **options)(sample)
    aug = ta.Compose([getattr(ta, name)(*args, **options)], backend=backend)
    for given in (image, interleaved(image)):
        got = aug({**sample, "image": given})
        for key in sample:
            close(got[key], want[key])


def test_an_expanding_turn_matches():
    image = noise(3, 33, 45, dtype=torch.float32)
    close(ta.RandomRotation((25, 25), expand=True)(image), F.rotate(image, 25, BILINEAR, True))


@pytest.mark.parametrize("size", [(224, 224), (700, 900), (31, 500)])
def test_photographs_match_to_the_nearest_level(data, size):
    for path in sorted((data / "coco" / "images").iterdir())[:3]:
        image = ta.read_image(path)
        got = ta.Compose([ta.Crop(20, 30, 250, 300), ta.Resize(size)])(image)
        close(got, F.resized_crop(image.float(), 20, 30, 250, 300, size), atol=0.51)


DTYPES = [torch.uint8, torch.uint16, torch.float16, torch.bfloat16, torch.float32, torch.float64]


@pytest.mark.parametrize("backend", ["cpu", "torch"])
@pytest.mark.parametrize("new", DTYPES)
@pytest.mark.parametrize("old", [torch.uint8, torch.uint16, torch.float32, torch.float64])
def test_scaled_conversions_match(old, new, backend):
    image = noise(3, 16, 19, dtype=old)
    got = ta.Compose([ta.ToDtype(new, scale=True)], backend=backend)(image)
    if new.is_floating_point:
        torch.testing.assert_close(got, F.to_dtype(image, torch.float64, scale=True).to(new))
    else:
        assert got.dtype == new and got.tolist() == F.to_dtype(image, new, scale=True).tolist()


def test_conversions_do_one_thing_each():
    image, mask = noise(3, 4, 5), tv.Mask(noise(4, 5))
    out = ta.ToDtype({tv.Image: torch.float32, tv.Mask: torch.int64})({"image": image, "m": mask})
    assert torch.equal(out["image"], image.float()) and out["image"].dtype == torch.float32
    assert type(out["m"]) is tv.Mask and out["m"].dtype == torch.int64
    assert type(ta.ToImage()(image)) is tv.Image and torch.equal(ta.ToImage()(image), image)


def same_distribution(ours, theirs):
    """A two-sample Kolmogorov-Smirnov test on each column, at a level of about 1 in 10,000."""
    for a, b in zip(ours.T.sort().values, theirs.T.sort().values, strict=True):
        a, b, at = a.contiguous(), b.contiguous(), torch.cat([a, b]) + 1e-3
        gap = (torch.searchsorted(a, at) - torch.searchsorted(b, at)).abs().max() / len(a)
        assert gap < 2.2 * (2 / len(a)) ** 0.5


@pytest.mark.parametrize(
    ("name", "args", "options"),
    [
        ("RandomResizedCrop", (16,), {}),
        ("RandomResizedCrop", (16, (0.9, 1), (3, 4)), {}),
        ("RandomCrop", (16, 3), {}),
        ("RandomCrop", (40,), {"pad_if_needed": True}),
        ("RandomHorizontalFlip", (0.3,), {}),
        ("RandomVerticalFlip", (), {}),
        ("RandomRotation", (40,), {}),
        ("RandomAffine", (20, (0.1, 0.3), (0.8, 1.3), (-5, 15, 0, 10)), {}),
    ],
)
def test_geometry_is_drawn_as_torchvision_draws_it(name, args, options):
    sample = scene((24, 32), [[0, 0, 30, 20]]).exclude("labels")
    sample["boxes"].clamping_mode = None
    torch.manual_seed(0)
    ours, theirs = (getattr(lib, name)(*args, **options) for lib in (ta, v2))
    ours = ta.Compose([ours], min_size=0)
    ours, theirs = ([aug(dict(sample))["boxes"] for _ in range(600)] for aug in (ours, theirs))
    same_distribution(*(torch.cat(rows)[:580] for rows in (ours, theirs)))


def test_colour_is_drawn_as_torchvision_draws_it():
    image = torch.tensor([0.9, 0.1, 0.5, 0.3, 0.2, 0.6]).view(3, 1, 2)
    torch.manual_seed(0)
    augs = (lib.ColorJitter(1.2, 0.4, (0.1, 0.9), 0.2) for lib in (ta, v2))
    same_distribution(*(torch.stack([aug(image).flatten() for _ in range(600)]) for aug in augs))
