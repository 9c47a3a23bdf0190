"""One seed gives the same result on the torch engine as on the CPU engine."""

from itertools import product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tensordict import TensorDict

import tdaug as ta
from tests.devices.comparing import CLASSIFY, DETECT, FLOATS, JITTER, agree, annotated, batch_on
from tests.devices.comparing import moved as to
from tests.fuse.test_fusion import ANY_MOVE, COLOUR, EXACT, RESIZE, seeds
from tests.samples import close, interleaved, noise, smooth
from tests.transforms import test_contract as contract

TIES = 0.003


def both(steps, batch, seed=0, **options):
    engines = (ta.Compose(steps, backend=name, **options) for name in ("torch", "cpu"))
    return [aug(batch, seed=seed) for aug in engines]


def pictures(sizes, make=lambda size, i: noise(3, *size, dtype=torch.float32, seed=i)):
    roles = {"image": ta.roles.Image()}
    return torch.stack(
        [
            ta.Sample({"image": make(size, i), "mask": noise(*size, seed=i)}, roles=roles)
            for i, size in enumerate(sizes)
        ]
    )


def sometimes(steps):
    return st.one_of(steps, steps.map(lambda step: ta.RandomApply([step])))


SIZES = st.sampled_from([[(23, 37)] * 5, [(23, 37), (30, 33), (1, 9), (23, 37), (17, 60)]])


@given(st.lists(sometimes(EXACT), max_size=4), SIZES, seeds)
def test_exact_steps_are_exact(steps, sizes, seed):
    agree(*both(steps, pictures(sizes), seed), floats=0)


@settings(max_examples=50)
@given(st.lists(sometimes(EXACT | RESIZE | COLOUR), min_size=2, max_size=5), SIZES, seeds)
def test_resizes_and_colours_of_noise(steps, sizes, seed):
    agree(*both(steps, pictures(sizes), seed), floats=1e-4)


@given(st.lists(sometimes(ANY_MOVE | COLOUR), min_size=1, max_size=4), seeds)
def test_any_geometry_of_noise(steps, seed):
    got, want = both(steps, pictures([(60, 80), (50, 70), (60, 80)]), seed)
    agree(got, want, floats=1e-3, ties=TIES)
    agree(got.select("image"), want.select("image"), floats=1e-3)


@pytest.mark.parametrize(
    ("mode", "antialias"), [*product(["bilinear", "bicubic"], [True, False]), ("lanczos", True)]
)
def test_every_filter_shrinks_and_enlarges_alike(mode, antialias):
    crop = ta.RandomResizedCrop(32, (0.01, 1), interpolation=mode, antialias=antialias)
    steps = [ta.RandomApply([ta.Pad(9, fill=0.5)]), crop]
    agree(*both(steps, pictures([(70, 90)] * 8)), floats=1e-4)


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_a_warp_reads_nothing_that_was_cut_away(mode):
    image = torch.ones(4, 1, 60, 60)
    image[..., 20:40, 20:40] = 0
    aug = ta.Compose([ta.CenterCrop(20), ta.RandomRotation(45, mode)], backend="torch")
    assert not aug(TensorDict(image=image, batch_size=[4]))["image"].any()


@pytest.mark.parametrize("name", [n for n in contract.NAMES if n not in contract.NOT_PER_SAMPLE])
def test_every_transform_on_a_device(name, device):
    samples = [contract.sample_for(name, objects=n) for n in (2, 0, 1)]
    aug = ta.Compose([contract.build(name)])
    got, want = aug(batch_on(device, samples), seed=1), aug(torch.stack(samples), seed=1)
    if name == "ToPILImage":
        got, want = (ta.ToImage()(each).exclude("image") for each in (got, want))
    agree(got, want, device, ties=TIES)


PIPELINES = {
    "detect": DETECT,
    "several sizes out": [ta.RandomResize(12, 40), JITTER, ta.RandomVerticalFlip()],
    "draws that look at boxes": [JITTER, ta.RandomZoomOut(), ta.RandomIoUCrop(), ta.Resize((9, 9))],
    "edits between": [
        ta.RandomCrop(12),
        ta.SanitizeBoundingBoxes(4),
        ta.ConvertBoundingBoxFormat("CXCYWH"),
        ta.RandomHorizontalFlip(),
        ta.ToDtype({"mask": torch.int32, "others": None}),
    ],
    "callables and scopes between": [
        ta.RandomCrop(20),
        ta.RandomApply([lambda td: td.set("total", td["labels"].sum())]),
        ta.RandomApply([ta.Compose([JITTER], keys=["image"])]),
        ta.Compose([ta.RandomCrop(12)], min_visibility=0.5, refit_boxes=True),
    ],
}


@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize("name", PIPELINES)
def test_every_role_on_a_device(name, ragged, device):
    samples = [annotated(i, (26 + ragged * (i % 3), 30)) for i in range(7)]
    aug, batch = ta.Compose(PIPELINES[name]), batch_on(device, samples)
    got, want = aug(batch, seed=2), aug(torch.stack(samples), seed=2)
    agree(got, want, device, ties=TIES)
    agree(batch, torch.stack(samples), device, level=0)


@pytest.mark.parametrize(
    ("mix", "keys"),
    [
        (ta.MixUp(num_classes=3), ["label"]),
        (ta.CutMix(num_classes=3), ["label"]),
        (ta.CopyPaste(), ["boxes", "labels", "masks"]),
        (ta.Mosaic(24), ["boxes", "labels", "masks"]),
    ],
)
def test_mixes_on_a_device(mix, keys, device):
    samples = [annotated(i).set("label", torch.tensor(i % 3)) for i in range(4)]
    samples = [sample.select("image", *keys) for sample in samples]
    aug = ta.Compose([ta.RandomCrop(20), mix, ta.RandomHorizontalFlip()])
    agree(aug(batch_on(device, samples), seed=1), aug(torch.stack(samples), seed=1), device)


@pytest.mark.parametrize(
    "step",
    [ta.Resize((20, 30)), ta.RandomAffine(0, (0.1, 0.1), (0.5, 1.5)), ta.RandomRotation(30)],
    ids=["resize", "zoom", "turn"],
)
def test_warps_are_fused_into_a_mosaic_on_a_device(step, device):
    samples = [annotated(i).select("image", "boxes", "labels", "masks", "mask") for i in range(4)]
    steps = [ta.Mosaic(40, fill=114), step]
    got = ta.Compose(steps, backend="torch")(batch_on(device, samples), seed=1)
    agree(got, ta.Compose(steps)(torch.stack(samples), seed=1), device, ties=TIES)


def test_a_top_down_crop_on_a_device(device):
    samples, aug = [annotated(3), annotated(8)], ta.TopDownCrop(16, degrees=40)
    got, want = aug(batch_on(device, samples), seed=1), aug(torch.stack(samples), seed=1)
    agree(got, want, device, ties=TIES)


def test_an_object_goes_when_nothing_is_left_of_its_mask(device):
    sample = annotated(1)
    sample["boxes"][:] = torch.tensor([0, 0, 30, 26])
    sample["masks"][:] = 0
    sample["masks"][0, 20:, 20:] = sample["masks"][2, :4, :4] = 1
    out = ta.Crop(0, 0, 10, 10)(batch_on(device, [sample, annotated(0), sample]))
    assert [labels.cpu().tolist() for labels in out["labels"]] == [[1, 2], [], [1, 2]]
    assert out["masks"][2].sum((1, 2)).cpu().tolist() == [0, 16]


def test_a_single_sample_on_a_device(device):
    sample, aug = annotated(2), ta.Compose(DETECT)
    for seed in range(3):
        agree(aug(to(sample, device), seed=seed), aug(sample, seed=seed), device, ties=TIES)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_bytes_go_in_and_half_precision_comes_out(dtype, device):
    batch = ta.Sample({"image": noise(6, 3, 26, 30)}, [6])
    want = ta.Compose(CLASSIFY)(batch, seed=0)["image"]
    aug = ta.Compose([*CLASSIFY[:3], ta.ToDtype(dtype, True), FLOATS[1]])
    got = aug(to(batch, device), seed=0)["image"]
    assert got.dtype == dtype
    close(got.cpu(), want, atol=torch.finfo(dtype).eps + 1e-4)  # one rounding of values under 4


@pytest.mark.parametrize("stack", [torch.stack, lambda samples: torch.stack(samples).contiguous()])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, torch.float16])
def test_frames_layouts_and_dtypes(dtype, stack):
    steps = [ta.RandomCrop(20, 4, padding_mode="reflect"), ta.RandomApply([ta.Resize(31), JITTER])]
    steps += [ta.CenterCrop(24)]
    roles = {"img": ta.roles.Image("HWC")}
    leaves = [noise(2, 3, 26, 30, dtype=dtype, seed=i) for i in range(6)]
    samples = [ta.Sample({"image": interleaved(x), "img": x[0].movedim(0, -1)}) for x in leaves]
    got, want = both(steps, stack(samples), roles=roles)
    agree(got.select("image"), want.select("image"))
    assert torch.equal(got["img"].movedim(-1, 1), got["image"][:, 0])
    assert got[0]["img"].is_contiguous() and got[0]["image"].is_contiguous()


def test_autocast_changes_nothing():
    batch, aug = pictures([(26, 30)] * 4), ta.Compose(DETECT, backend="torch")
    with torch.autocast("cpu"):
        got = aug(batch, seed=0)
    agree(got, aug(batch, seed=0), floats=0)


def test_a_value_that_is_not_finite_stays_with_its_sample():
    batch = pictures([(26, 30), (20, 28), (26, 30)], lambda size, i: smooth(*size))
    batch[1]["image"][:] = torch.nan
    out = ta.Compose(DETECT[:3], backend="torch")(batch, seed=0)["image"]
    assert out[::2].isfinite().all() and out[1].isnan().any()


def test_an_error_names_the_key_and_the_element(device):
    samples = [annotated(1), annotated(2).set("mask", torch.zeros(26, 30, dtype=torch.int8))]
    with pytest.raises(ta.RoleError, match=r"(?s)'mask'.*fill 255.*element 1"):
        ta.Pad(1)(batch_on(device, samples))


def test_floats_out_of_range_are_refused_on_the_cpu():
    batch = pictures([(8, 8)] * 3, lambda size, i: smooth(*size) * (255 if i == 2 else 1))
    for given_as in (batch, batch.select("image").contiguous()):
        with pytest.raises(ta.RoleError, match=r"'image' does not"):
            ta.Compose([JITTER], backend="torch")(given_as)
