"""The photometric transforms that torchvision lacks, against OpenCV and plain definitions."""

import colorsys

import cv2
import numpy as np
import pytest
import torch

import tdaug as ta
from tdaug.ops.paints import Shade
from tests.samples import close, noise, smooth


@pytest.fixture(params=["cpu", "torch"])
def run(request):
    return lambda aug, image, seed=0: ta.Compose([aug], backend=request.param)(image, seed=seed)


def each_plane(function, image, *args):
    return torch.from_numpy(np.stack([function(plane, *args) for plane in image.numpy()]))


@pytest.mark.parametrize("side", [1, 3, 7, 41])
def test_box_blur(run, side):
    image = noise(3, 25, 90)
    want = each_plane(cv2.blur, image.float(), (side, side))
    close(run(ta.BoxBlur((side, side), 1), image), want, atol=0.501)


@pytest.mark.parametrize("side", [1, 3, 5, 7, 11])
def test_median_blur(run, side):
    image, aug = noise(2, 23, 90), ta.MedianBlur((side, side), 1)
    want = each_plane(cv2.medianBlur, image, side)
    close(run(aug, image), want, atol=0)
    if side in (3, 11):
        close(run(aug, image - 99.0), want - 99.0, atol=0)


def test_blur_sizes_are_the_odd_ones_in_the_limit():
    dot = torch.zeros(1, 15, 15)
    dot[0, 7, 7] = 1
    for limit, sides in ((7, {3, 5, 7}), ((4, 10), {5, 7, 9})):
        found = {ta.BoxBlur(limit, 1)(dot, seed=seed).any(1).sum().item() for seed in range(30)}
        assert found == sides


def test_motion_blur_is_a_centred_line(run):
    dot = torch.zeros(1, 15, 15)
    dot[0, 7, 7] = 1
    row = torch.zeros(15, 15)
    row[7, 4:11] = 1 / 7
    close(run(ta.MotionBlur((7, 7), 1, (0, 0)), dot)[0], row)
    close(run(ta.MotionBlur((7, 7), 1, (90, 90)), dot)[0], row.T)
    rising = run(ta.MotionBlur((7, 7), 1, (45, 45)), dot)[0]
    assert rising[5, 9] > 0 and rising[9, 9] == 0
    for seed in range(10):
        out = run(ta.MotionBlur(7, 1), dot, seed)
        close(out, out.flip(1, 2))
        close(out.sum(), 1)


def test_sharpen(run):
    kernel = np.full((3, 3), -1.0)
    kernel[1, 1] = 8 + 0.7
    image = 0.2 + noise(3, 20, 70, dtype=torch.float32) / 2
    want = image.lerp(each_plane(cv2.filter2D, image, -1, kernel), 0.3).clamp(0, 1)
    close(run(ta.Sharpen((0.3, 0.3), (0.7, 0.7), 1), image), want)


def textured(*size):
    return (smooth(*size, 1) * 150).byte() + noise(1, *size) // 6


@pytest.mark.parametrize(
    ("size", "grid", "clip"),
    [
        ((64, 96), (4, 2), 3),
        ((61, 96), (8, 8), 40),
        ((150, 131), (3, 5), 1.5),
        ((30, 30), (1, 1), 9),
    ],
)
def test_clahe_on_grey(run, size, grid, clip):
    image, aug = textured(*size), ta.CLAHE((clip, clip), grid, 1)
    want = each_plane(cv2.createCLAHE(clip, grid).apply, image)
    unrounded = run(aug, image / 255) * 255
    close(unrounded, want, atol=0.501)
    close(run(aug, image), unrounded, atol=0.501)  # a tie may round either way


def test_clahe_changes_luma_and_keeps_chroma(run):
    grey, aug = textured(64, 64) / 255 + 0.1, ta.CLAHE((3, 3), (2, 2), 1)
    tint = torch.tensor([0.587, -0.2989, 0]).view(3, 1, 1) / 10
    grey = (grey * 255).round() / 255
    close(run(aug, grey + tint), (run(aug, grey) + tint).clamp(0, 1), atol=1e-3)


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize(("h", "s", "v"), [(20, 60, -40), (-130, -70, 50), (0, 0, 0)])
def test_hue_saturation_value(run, h, s, v, relative):
    def changed(value, amount):
        return min(max(value * (1 + amount / 100) if relative else value + amount / 255, 0), 1)

    def pixel(rgb):
        hue, saturation, value = colorsys.rgb_to_hsv(*rgb)
        saturation = saturation and changed(saturation, s)
        return colorsys.hsv_to_rgb((hue + h / 180) % 1, saturation, changed(value, v))

    image = noise(3, 1, 300, dtype=torch.float32)
    image[:, 0, :3] = torch.tensor([0, 0.5, 1])
    aug = ta.HueSaturationValue((h, h), (s, s), (v, v), 1, relative=relative)
    close(run(aug, image)[:, 0].T, [pixel(rgb) for rgb in image[:, 0].T.tolist()])
    close(run(aug, image[:1])[0, 0], [changed(x, v) for x in image[0, 0].tolist()])


def test_rgb_shift(run):
    image, aug = noise(3, 9, 30), ta.RGBShift((30, 30), (-5, -5), (0, 0), 1)
    want = (image + torch.tensor([30, -5, 0]).view(3, 1, 1)).clamp(0, 255)
    close(run(aug, image), want, atol=0)
    close(run(aug, image / 255), want / 255)


@pytest.mark.parametrize("gamma", [10, 45, 100, 220])
def test_gamma(run, gamma):
    ramp, aug = torch.arange(256).view(1, 8, 32), ta.RandomGamma((gamma, gamma), 1)
    want = (ramp.double() / 255) ** (gamma / 100)
    close(run(aug, ramp / 255), want, atol=2e-6)
    close(run(aug, ramp.byte()), want * 255, atol=0.501)


def test_coarse_dropout_takes_pixels_or_shares(run):
    image = torch.ones(3, 40, 60, dtype=torch.uint8)
    for height, width, area in (
        ((4, 4), (7, 7), 28),
        ((0.5, 0.5), (1.0, 1.0), 1200),
        ((1, 1), (99, 99), 60),
    ):
        out = run(ta.CoarseDropout((1, 1), height, width, (5, 6, 7), 1), image)
        assert [(out[c] == 5 + c).sum() for c in range(3)] == [area] * 3
    specks = ta.CoarseDropout((2, 4), (1, 1), (1, 1), p=1)
    assert {(run(specks, image, seed)[0] == 0).sum().item() for seed in range(20)} == {2, 3, 4}


def test_a_shadow_covers_the_pixels_inside_its_polygon(run):
    corners = ((3.2, 2.1), (55.7, 9.3), (20.3, 14.4), (70.9, 28.8), (8.1, 25.2))

    class Fixed(ta.Transform):
        def draw(self, canvas, rng):
            return [Shade((corners,), (0.25,))]

    outline = np.float32(corners)
    inside = [
        [cv2.pointPolygonTest(outline, (x + 0.5, y + 0.5), False) > 0 for x in range(60)]
        for y in range(30)
    ]
    out = run(Fixed(), torch.full((1, 30, 60), 200, dtype=torch.uint8))
    close(out[0], 200 - 150 * torch.tensor(inside), atol=0)


def test_shadows_stay_in_their_region():
    aug = ta.RandomShadow((0.5, 0, 1, 0.25), (1, 1), 4, (0.2, 0.2), 1)
    outs = torch.cat([aug(torch.ones(1, 40, 60), seed=seed) for seed in range(10)])
    close(outs.unique(), [0.8, 1])
    assert (outs[:, 10:] == 1).all() and (outs[:, :, :30] == 1).all()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("GaussianBlur", {"kernel_size": 4}),
        ("GaussianBlur", {"kernel_size": 3, "sigma": 0}),
        ("GaussianBlur", {"kernel_size": 3, "sigma": (2, 1)}),
        ("GaussianNoise", {"sigma": -1}),
        ("JPEG", {"quality": (0, 50)}),
        ("RandomPosterize", {"bits": 9}),
        ("RandomSolarize", {"threshold": -1}),
        ("RandomAdjustSharpness", {"sharpness_factor": -1}),
        ("RandomEqualize", {"p": 2}),
        ("RandomGamma", {"gamma_limit": (0.8, 1.2)}),
        ("RandomErasing", {"value": "noise"}),
        ("RandomPhotometricDistort", {"hue": (-1, 1)}),
        ("HueSaturationValue", {"hue_shift_limit": 200}),
        ("CLAHE", {"clip_limit": 0.03}),
        ("CLAHE", {"tile_grid_size": (0, 8)}),
        ("BoxBlur", {"blur_limit": (4, 4)}),
        ("MedianBlur", {"blur_limit": 2}),
        ("CoarseDropout", {"hole_width_range": (0.5, 8)}),
        ("RandomShadow", {"shadow_roi": (0.5, 0, 0.5, 1)}),
        ("RandAugment", {"magnitude": 31}),
        ("AutoAugment", {"policy": "mnist"}),
        ("AugMix", {"severity": 0}),
        (
            "LinearTransformation",
            {"mean_vector": torch.ones(3), "transformation_matrix": torch.eye(4)},
        ),
    ],
)
def test_bad_arguments_are_refused_when_built(name, options):
    with pytest.raises(ValueError, match=f"{name}: {list(options)[-1]} has to be"):
        getattr(ta, name)(**options)


@pytest.mark.parametrize(
    ("aug", "sample", "words"),
    [
        (ta.JPEG(50), noise(4, 8, 8), "JPEG cannot take .* not 1 or 3"),
        (ta.RGB(), noise(5, 8, 8), "5 channels"),
        (ta.RGBShift(p=1), noise(1, 8, 8), "1 channels"),
        (ta.RandomErasing(1, value=(1, 2)), noise(3, 8, 8), "one value, or one each"),
        (ta.CoarseDropout(fill=300, p=1), noise(3, 8, 8), "cannot hold"),
        (ta.LinearTransformation(torch.eye(4), torch.ones(4)), noise(1, 2, 2), "ToDtype"),
        (ta.LinearTransformation(torch.eye(4), torch.ones(4)), torch.ones(3, 2, 2), "3 x 2 x 2"),
        (ta.Compose([ta.Normalize(0, 2), ta.Sharpen(p=0)]), torch.ones(3, 8, 8), "after Normalize"),
        (ta.GaussianNoise(), torch.full((3, 8, 8), 99.0), "0..1"),
        (
            ta.RandomChannelPermutation(),
            {"image": noise(1, 8, 8), "img": noise(3, 8, 8)},
            "channels differ",
        ),
        (ta.RandomErasing(), {"image": noise(3, 8, 8), "img": noise(3, 9, 8)}, "'img'"),
    ],
)
def test_images_that_do_not_fit_are_refused(aug, sample, words):
    with pytest.raises(ta.RoleError, match=words):
        aug(sample, seed=0)
