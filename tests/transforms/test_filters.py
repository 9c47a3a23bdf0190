"""What holds for every photometric transform: the engines agree, on any dtype, layout and size."""

import multiprocessing
import os
import pickle

import cv2
import pytest
import torch

import tdaug as ta
from tdaug.engines.torch.filters import apply_filter
from tdaug.ops import filters, paints
from tdaug.ops.colour import WHITE
from tests.samples import close, interleaved, noise, reference, smooth

ANY_CHANNELS = [
    ta.GaussianBlur((5, 9), (0.5, 3)),
    ta.BoxBlur(p=1),
    ta.MotionBlur((7, 7), p=1),
    ta.MedianBlur((3, 3), p=1),
    ta.Sharpen(p=1),
    ta.RandomAdjustSharpness(2.5, p=1),
    ta.RandomEqualize(p=1),
    ta.CLAHE(tile_grid_size=(3, 2), p=1),
    ta.GaussianNoise(0.05),
    ta.RandomErasing(1, value="random"),
    ta.CoarseDropout((2, 4), fill=1, p=1),
    ta.RandomShadow(num_shadows_limit=(2, 2), p=1),
    ta.RandomInvert(1),
    ta.RandomPosterize(3, 1),
    ta.RandomSolarize(0.4, 1),
    ta.RandomAutocontrast(1),
    ta.RandomGamma((40, 250), 1),
    ta.RandomChannelPermutation(),
]
RGB_ONLY = [ta.JPEG((20, 90)), ta.HueSaturationValue(p=1), ta.RGBShift(p=1), ta.RandomGrayscale(1)]
TOLERANCES = {torch.uint8: 1, torch.uint16: 1, torch.float16: 1e-3, torch.float32: 2e-5}


def name(aug):
    return type(aug).__name__


def agree(aug, image):
    before = image.clone()
    got, want = aug(image, seed=3), reference(aug)(image, seed=3)
    assert got.dtype == want.dtype == image.dtype and torch.equal(image, before)
    close(got, want, atol=TOLERANCES[image.dtype])
    return got


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("aug", ANY_CHANNELS + RGB_ONLY, ids=name)
def test_the_engines_agree(aug, dtype):
    for size in ((37, 150), (1, 1), (2, 19), (21, 1)):
        agree(aug, noise(3, *size, dtype=dtype))


@pytest.mark.parametrize("aug", ANY_CHANNELS + RGB_ONLY, ids=name)
def test_the_layout_does_not_matter(aug):
    image = noise(3, 30, 70) // 2
    want = aug(image, seed=1)
    assert not torch.equal(want, image)
    for given in (interleaved(image), image.mT.contiguous().mT):
        assert torch.equal(aug(given, seed=1), want)
    last = ta.Compose([aug], roles={"image": ta.roles.Image(layout="HWC")})
    assert torch.equal(last({"image": image.permute(1, 2, 0)}, seed=1)["image"], want.movedim(0, 2))


@pytest.mark.parametrize("aug", ANY_CHANNELS, ids=name)
def test_any_channels_and_frames(aug):
    agree(aug, noise(1, 30, 41))
    agree(aug, noise(2, 5, 30, 41))


@pytest.mark.parametrize("aug", ANY_CHANNELS + RGB_ONLY, ids=name)
def test_doubles_keep_their_dtype_and_gradients_are_finite(aug):
    image = smooth(12, 15).double()
    image[:, :3] = 0
    out = aug(image.requires_grad_(), seed=0)
    assert out.dtype == torch.float64
    out.square().sum().backward()
    assert image.grad.isfinite().all() and (name(aug) == "RandomPosterize" or image.grad.any())


def test_a_chain_of_filters_equals_its_steps_one_by_one():
    equalize, erase = ta.RandomEqualize(1), ta.RandomErasing(1, value=(9, 99, 199))
    shadow = ta.RandomShadow(num_shadows_limit=(1, 1), p=1)
    steps = [erase, equalize, ta.RandomInvert(1), shadow, equalize, erase, erase]
    image = noise(3, 40, 50) // 2
    before = image.clone()
    close(ta.Compose(steps)(image, seed=2), reference(*steps)(image, seed=2), atol=0)
    assert torch.equal(image, before)


TRIANGLE, SQUARE = ((1, 1), (17, 3), (6, 12)), ((2, 2), (9, 2), (9, 30), (2, 30))
DRAWS = [
    [filters.Blur(3, 7, 1.5), filters.Blur(9, 1, 0.7), filters.Blur(5, 5, float("inf"))],
    [filters.Streak(3, 10), filters.Streak(9, 100), filters.Streak(5, 45)],
    [filters.InnerSharpening(2, -1 / 8), filters.InnerSharpening(0.2, 0.1)],
    [filters.Median(3), filters.Median(5), filters.Median(5), filters.Median(3)],
    [filters.Equalize(), filters.Equalize()],
    [filters.Clahe(2, 2, 2), filters.Clahe(40, 1, 3), filters.Clahe(90, 2, 2)],
    [paints.Noise(1, 0, 0.5, True), paints.Noise(2**62, 0.1, 0.3, False)],
    [
        paints.Erase(((1, 2, 3, 4), (5, 5, 6, 2)), (1, 0, 1)),
        paints.Erase(((0, 0, 9, 9),), None, 7),
        paints.Erase((), (0,)),
    ],
    [
        paints.Shade((TRIANGLE,), (0.5,)),
        paints.Shade((SQUARE,), (0.1,)),
        paints.Shade((TRIANGLE, TRIANGLE[::-1]), (0.3, 0.9)),
    ],
    [
        paints.Blend(((), (filters.Equalize(),)), (0.3, 0.7)),
        paints.Blend(((), (ta.ops.Warp.crop(2, 3, 24, 19), filters.Median(3))), (0.6, 0.4)),
        paints.Blend(((filters.Median(3),),), (1.0,)),
    ],
    [filters.Jpeg(10), filters.Jpeg(80)],
]


@pytest.mark.parametrize("dtype", [torch.uint16, torch.float32])
@pytest.mark.parametrize("ops", DRAWS, ids=lambda ops: name(ops[0]))
def test_a_batch_equals_its_samples_one_by_one(ops, dtype):
    clips = noise(len(ops), 2, 3, 24, 19, dtype=dtype)
    alone = torch.cat([apply_filter([op], clip[None]) for op, clip in zip(ops, clips, strict=True)])
    close(apply_filter(ops, clips), alone, atol=TOLERANCES[dtype])
    assert pickle.loads(pickle.dumps(ops)) == ops


@pytest.mark.parametrize("ops", DRAWS, ids=lambda ops: name(ops[0]))
def test_no_filter_reads_pixels_on_the_host(ops):
    clips = torch.empty(len(ops), 2, 3, 24, 19, device="meta")
    assert apply_filter(ops, clips).shape == clips.shape


def test_autocast_does_not_cost_precision():
    image, blur = noise(3, 20, 20, dtype=torch.float32), reference(ta.GaussianBlur(5, 1.0))
    with torch.autocast("cpu", torch.bfloat16):
        inside = blur(image)
    assert torch.equal(inside, blur(image))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, torch.float32])
@pytest.mark.parametrize("aug", [ta.GaussianBlur(23), ta.BoxBlur(15, 1), ta.MotionBlur(9, 1)])
def test_blurred_white_is_white(aug, dtype):
    white = torch.full((3, 9, 70), WHITE[dtype]).to(dtype)
    close(aug(white, seed=0), white, atol=1e-6)


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads in /proc")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_finishes_and_starts_no_threads():
    aug = ta.Compose([ta.JPEG(50), ta.MedianBlur((11, 11), 1), ta.CLAHE(p=1), ta.GaussianBlur(9)])
    image = noise(3, 600, 700)
    cv2.GaussianBlur(image[0].numpy(), (9, 9), 2)  # the parent now has OpenCV's threads
    threads, want = cv2.getNumThreads(), aug(image, seed=0)

    def work():
        torch.set_num_threads(1)  # which rebuilds torch's own pool, if the parent had one
        before = set(os.listdir("/proc/self/task"))
        assert aug(image, seed=0).equal(want)
        assert set(os.listdir("/proc/self/task")) <= before

    worker = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    worker.start()
    worker.join(60)
    assert worker.exitcode == 0 and cv2.getNumThreads() == threads
