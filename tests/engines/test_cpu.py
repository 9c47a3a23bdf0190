"""The kernels on every layout, dtype and awkward size, and at the edge of mapped memory."""

import ctypes
import mmap
import os
import subprocess
import sys

import pytest
import torch

import tdaug as ta
from tests.samples import close, interleaved, noise, reference, scene

STEPS = {
    "copy": [ta.Pad((3, 1), fill=1), ta.RandomHorizontalFlip(1)],
    "fold": [ta.Pad((19, 2), padding_mode="reflect"), ta.RandomRotation((90, 90), expand=True)],
    "resize": [ta.Resize((18, 23))],
    "warp": [ta.RandomAffine((30, 30), fill=1)],
    "colour": [ta.RandomHorizontalFlip(1), ta.ColorJitter(contrast=(1.3, 1.3))],
}
LAYOUTS = {
    "planar": lambda x: x,
    "interleaved": interleaved,
    "sliced": lambda x: x.repeat_interleave(2, -1)[..., ::2],
    "transposed": lambda x: x.mT.contiguous().mT,
    "padded": lambda x: interleaved(torch.cat([x, x[:1]]))[:-1],
}


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, torch.float32])
@pytest.mark.parametrize("name", STEPS)
def test_every_layout_and_size_matches_the_reference(name, dtype):
    aug, oracle = ta.Compose(STEPS[name]), reference(*STEPS[name])
    for shape in [(1, 1, 1), (3, 1, 40), (3, 17, 2), (3, 35, 70), (9, 20, 33)]:
        image = noise(*shape, dtype=dtype)
        want = oracle(image)
        for layout in LAYOUTS.values():
            got = aug(layout(image))
            assert got.is_contiguous() and got.dtype == dtype
            close(got, want, atol=1e-4 if dtype.is_floating_point else 1)


@pytest.mark.parametrize("name", STEPS)
def test_an_expanded_tensor_gives_what_its_copy_does(name):
    aug = ta.Compose(STEPS[name])
    for shape in [(1, 20, 30), (3, 1, 30), (3, 20, 1)]:
        image = noise(*shape).expand(3, 20, 30)
        close(aug(image), aug(image.contiguous()), atol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("name", STEPS)
def test_other_floats_keep_their_dtype(name, dtype):
    aug, image = ta.Compose(STEPS[name]), noise(3, 20, 30, dtype=dtype)
    assert aug(image).dtype == dtype
    close(aug(image), aug(image.float()), atol=max(torch.finfo(dtype).eps, 1e-5))


def test_all_ten_borders_are_filled():
    out = ta.RandomAffine(0, translate=(0.5, 0.5), fill=114)(torch.zeros(10, 80, 80).byte(), seed=0)
    assert (out == out[0]).all() and out.unique().tolist() == [0, 114]


@pytest.mark.skipif(sys.platform != "linux", reason="uses mprotect")
@pytest.mark.parametrize("name", STEPS)
def test_nothing_is_read_beyond_the_pages_of_the_input(name):
    page = mmap.PAGESIZE
    memory = torch.frombuffer(mmap.mmap(-1, 5 * page), dtype=torch.uint8)
    for guard in (0, 4):
        start = ctypes.c_void_p(memory.data_ptr() + guard * page)
        assert ctypes.CDLL(None).mprotect(start, page, 0) == 0
    pixels = torch.from_numpy(memory.numpy()[page : 4 * page]).copy_(noise(3 * page))
    aug = ta.Compose(STEPS[name])
    for image in (pixels.view(3, 64, -1), pixels.view(64, -1, 3).permute(2, 0, 1)):
        masks = pixels.view(3, 64, -1)
        got = aug({"image": image, "masks": masks})
        want = aug({"image": image.clone(), "masks": masks.clone()})
        assert torch.equal(got["image"], want["image"]) and torch.equal(got["masks"], want["masks"])


def test_the_kernels_agree_on_a_processor_without_wide_vectors():
    tests = [__file__, "-q", "-k", "every_layout and dtype0", "-p", "no:cacheprovider"]
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic"}
    subprocess.run([sys.executable, "-m", "pytest", *tests], env=environment, check=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_negative_zero_is_no_part_of_an_object(dtype):
    logits = -torch.ones(2, 40, 40, dtype=dtype)
    logits[0, 2:6, 2:6] = logits[1, 30:34, 25:35] = 1
    sample = scene((40, 40), [[0, 0, 30, 30], [20, 20, 40, 40]], masks=logits * (logits > 0))
    out = ta.Compose([ta.Crop(20, 20, 20, 20)], refit_boxes=True)(sample)
    assert out["boxes"].tolist() == [[5, 10, 15, 14]]


def test_autocontrast_of_a_narrow_range_agrees_between_the_engines():
    image = noise(3, 64, 64) % 4 + 100
    steps = [ta.ToDtype(torch.float32, scale=True), ta.ColorJitter((0.5, 0.5))]
    ours, theirs = (
        ta.Compose([*steps, ta.RandomAutocontrast(1)], backend=backend)(image)
        for backend in ("cpu", "torch")
    )
    close(ours, theirs)
