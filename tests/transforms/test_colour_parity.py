"""The photometric transforms that torchvision has: their outputs, and how they draw."""

import io

import PIL.Image
import pytest
import torch
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

import tdaug as ta
from tests.samples import close, noise, smooth
from tests.transforms.test_parity import same_distribution

BACKENDS = pytest.mark.parametrize("backend", ["cpu", "torch"])
EXACT = [
    ("RandomInvert", (1,)),
    ("RandomEqualize", (1,)),
    *[("RandomPosterize", (bits, 1)) for bits in (0, 1, 5, 8)],
    ("RandomSolarize", (0, 1)),
    ("RGB", ()),
]
ROUNDED = [
    ("RandomGrayscale", (1,)),
    ("RandomAutocontrast", (1,)),
    *[("RandomAdjustSharpness", (factor, 1)) for factor in (0, 0.6, 3)],
    ("GaussianBlur", (5, 1.3)),
    ("GaussianBlur", ((3, 11), (2.0, 2.0))),
    ("GaussianBlur", (23, 0.1)),
    ("GaussianBlur", (1,)),
]


def run(aug, image, backend):
    return ta.Compose([aug], backend=backend)(image)


@BACKENDS
@pytest.mark.parametrize(("name", "args"), EXACT + ROUNDED)
def test_outputs_match(name, args, backend):
    ours, theirs = (getattr(lib, name)(*args) for lib in (ta, v2))
    for channels in (1, 3):
        floats = 0.1 + 0.8 * noise(2, channels, 33, 70, dtype=torch.float32) ** 2
        close(run(ours, floats, backend), theirs(floats), atol=1e-5)
        levels = F.to_dtype(floats, torch.uint8, scale=True)
        if (name, args) in EXACT:
            close(run(ours, levels, backend), theirs(levels), atol=0)
        else:  # torchvision truncates, and we round
            close(run(ours, levels, backend), theirs(levels / 255) * 255, atol=0.501)


@BACKENDS
@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16])
def test_thresholds_fall_on_the_right_level(dtype, backend):
    white = torch.iinfo(dtype).max
    ramp = torch.arange(white + 1).view(1, 16, -1)
    for threshold in (1, 127.5, 128, white // 3, white):
        got = run(ta.RandomSolarize(threshold, 1), ramp.to(dtype), backend)
        close(got, (white - ramp).where(ramp >= threshold, ramp), atol=0)
    for bits in range(9):
        step = (white + 1) >> bits
        close(run(ta.RandomPosterize(bits, 1), ramp.to(dtype), backend), ramp // step * step, 0)


def test_a_solarising_threshold_is_never_misread():
    image, scale = noise(3, 8, 8), ta.ToDtype(torch.float32, scale=True)
    want = F.solarize(image, 128)
    close(ta.RandomSolarize(0.5, 1)(image), want, atol=0)
    close(ta.Compose([scale, ta.RandomSolarize(0.5, 1)])(image), want / 255)
    with pytest.raises(ta.RoleError, match="share of white"):
        ta.Compose([scale, ta.RandomSolarize(128, p=0)])(image)


@BACKENDS
def test_a_flat_image_is_not_stretched_by_rounding_errors(backend):
    for value in (0, 77, 255):
        flat = torch.full((3, 31, 47), value, dtype=torch.uint8)
        for step in (
            ta.RandomAutocontrast(1),
            ta.RandomEqualize(1),
            ta.HueSaturationValue(0, 99, 0, 1),
        ):
            aug = ta.Compose([ta.Resize((19, 29)), step], backend=backend)
            assert aug(flat, seed=0).unique().tolist() == [value]


def through_pillow(image, quality):
    file = io.BytesIO()
    F.to_pil_image(image).save(file, "JPEG", quality=quality)
    return F.pil_to_tensor(PIL.Image.open(file))


@BACKENDS
@pytest.mark.parametrize("channels", [1, 3])
def test_jpeg_gives_the_pixels_of_a_real_codec(channels, backend):
    for size in ((37, 50), (32, 64), (1, 5), (18, 71), (24, 9)):
        gentle = (smooth(*size, channels) * 200).byte() + noise(channels, *size) // 5
        for image in (gentle, noise(channels, *size) // 128 * 255):
            for quality in (1, 23, 75, 100):
                close(run(ta.JPEG(quality), image, backend), through_pillow(image, quality), atol=0)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_jpeg_matches_on_photographs(data):
    for quality, path in enumerate(sorted((data / "coco" / "images").iterdir())[:8]):
        image = ta.read_image(path)
        assert torch.equal(ta.JPEG(5 + 13 * quality)(image), F.jpeg(image, 5 + 13 * quality))


@BACKENDS
def test_linear_transformation_matches(backend):
    matrix, mean = noise(60, 60, dtype=torch.float32) - 0.5, noise(60, dtype=torch.float32)
    ours, clip = ta.LinearTransformation(matrix, mean), noise(2, 3, 4, 5, dtype=torch.float32)
    close(run(ours, clip, backend), v2.LinearTransformation(matrix, mean)(clip))
    assert ours == ta.LinearTransformation(matrix, mean) != ta.LinearTransformation(-matrix, mean)


@BACKENDS
def test_erasing_follows_normalize(backend):
    steps = [ta.ToDtype(torch.float32, scale=True), ta.Normalize(0.5, 0.1)]
    aug = ta.Compose([*steps, ta.RandomErasing(1, (0.3, 0.3), (1, 1), (7, -8, 9))], backend=backend)
    image = noise(3, 40, 50)
    got, want = aug(image, seed=0), ta.Compose(steps)(image)
    top, left = (got[0] == 7).nonzero()[0].tolist()
    close(got, F.erase(want, top, left, 24, 24, torch.tensor([7, -8, 9]).view(3, 1, 1)))


@pytest.mark.parametrize("value", [0.5, "random"])
def test_erasing_is_drawn_as_torchvision_draws_it(value):
    def patch(aug):
        out = aug(torch.zeros(1, 24, 32))[0]
        rows, columns = (out.any(dim).float() for dim in (1, 0))
        found = [rows.argmax(), columns.argmax(), rows.sum(), columns.sum()]
        return torch.tensor([*found, out.sum(), out.square().sum()])

    torch.manual_seed(0)
    augs = (lib.RandomErasing(0.8, ratio=(0.1, 2), value=value) for lib in (ta, v2))
    same_distribution(*(torch.stack([patch(aug) for _ in range(500)]) for aug in augs))


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("RandomPhotometricDistort", ()),
        ("RandomPhotometricDistort", ((0.5, 2), (0.2, 3), (0, 2), (-0.4, 0.1), 0.9)),
        ("RandomChannelPermutation", ()),
        ("RandomGrayscale", (0.3,)),
        ("RandomInvert", ()),
        ("GaussianBlur", (3,)),
        ("GaussianNoise", (0.1, 0.3)),
        ("GaussianNoise", (0.1, 0.3, False)),
    ],
)
def test_colours_are_drawn_as_torchvision_draws_them(name, args):
    image = noise(3, 2, 2, dtype=torch.float32)
    torch.manual_seed(0)
    augs = (getattr(lib, name)(*args) for lib in (ta, v2))
    same_distribution(*(torch.stack([aug(image).flatten() for _ in range(500)]) for aug in augs))


def test_noise_is_normal_and_independent():
    aug, zeros = ta.GaussianNoise(0, 1, clip=False), torch.zeros(2, 3, 128, 256)
    x = torch.stack([aug(zeros, seed=seed) for seed in (0, 1)]).double()
    error = 4.5 / (x.numel() / 2) ** 0.5
    assert abs(x.mean()) < error and abs(x.std() - 1) < error
    assert abs(x.pow(4).mean() - 3) < 10 * error
    for values in (x, (x.square() - 1) / 2**0.5):
        for dim, distance in [*((dim, 1) for dim in range(5)), (4, 2), (4, 16), (3, 64)]:
            assert abs((values * values.roll(distance, dim)).mean()) < error


def test_integer_noise_is_in_shares_of_white_and_never_wraps():
    grey = torch.full((3, 100, 100), 128, dtype=torch.uint8)
    out = ta.GaussianNoise(0.1, 0.05)(grey, seed=0).float()
    close([out.mean(), out.std()], [153.5, 12.75], atol=0.3)
    assert ta.GaussianNoise(0.9, 0.01, clip=False)(grey).unique().tolist() == [255]
    erased = ta.RandomErasing(1, (0.8, 0.8), (1, 1), "random")(grey, seed=0)
    assert len(erased.unique()) == 256


def test_rgb_drops_alpha():
    close(ta.RGB()(noise(4, 5, 6)), noise(4, 5, 6)[:3], atol=0)
    close(ta.RGB()(noise(2, 5, 6)), noise(2, 5, 6)[[0, 0, 0]], atol=0)
