"""What a batch costs in calls and transfers, whatever its size."""

import pytest
import torch
from tensordict import TensorDict

import tdaug as ta
from tests.devices.comparing import CLASSIFY, DETECT, agree, annotated, batch_on, moved
from tests.devices.conftest import NO_GPU
from tests.devices.pretend import Counted
from tests.samples import noise

SHIFT = [ta.RandomCrop(26, 4, padding_mode="edge")]
CHOICES = [ta.RandomChoice([ta.RandomRotation(30), ta.Grayscale(3), ta.RandomEqualize(1)])]
BENDS = [ta.RandomApply([ta.ElasticTransform()]), ta.RandomPerspective()]
# With one order of colours and no large shrink, a small batch has every branch already.
BRANCHES = [ta.RandomCrop(20), *DETECT[1:3], ta.RandomApply([ta.ColorJitter(0.4)]), *DETECT[4:]]


def images(count):
    return ta.Sample({"image": noise(count, 3, 26, 26)}, [count])


def traffic(pretend, steps, batch):
    pretend.seen.clear()
    ta.Compose(steps)(batch, seed=0)
    return pretend.seen.copy()


@pytest.mark.parametrize("steps", [SHIFT, CLASSIFY[1:], CHOICES, BRANCHES])
def test_the_number_of_torch_calls_does_not_grow_with_a_dense_batch(steps):
    aug, counts = ta.Compose(steps, backend="torch"), []
    for batch in (images(600), images(1600)):  # enough for all 48 orders and flips to turn up
        with Counted() as mode:
            aug(batch, seed=0)
        counts.append(mode.calls)
    assert 0 < counts[0] == counts[1] < 1000


def test_a_large_batch_on_the_cpu_goes_in_a_bounded_number_of_slices(monkeypatch):
    aug, batch = ta.Compose([ta.RandomResize(16, 18), *CLASSIFY[1:]], backend="torch"), images(41)
    whole = aug(batch, seed=0)
    monkeypatch.setattr("tdaug.engines.torch.slices.LEAST_VALUES", 1)
    agree(aug(batch, seed=0), whole, floats=1e-5)
    aug, counts = ta.Compose([ta.Resize(32), *CLASSIFY[3:]], backend="torch"), []
    for batch in (images(1), images(64), images(256)):
        with Counted() as mode:
            aug(batch)
        counts.append(mode.calls)
    assert counts[0] < counts[1] == counts[2]


def test_launches_do_not_grow_with_a_batch_of_objects(pretend):
    samples = [moved(annotated(i), "meta") for i in range(5)]
    small, large = (traffic(pretend, BRANCHES, torch.stack(samples * n)) for n in (8, 24))
    assert small == large and small["launch"] > 0


@pytest.mark.parametrize("stack", [lambda batch: batch, ta.collate])
@pytest.mark.parametrize("steps", [SHIFT, CLASSIFY, DETECT, BENDS])
def test_images_take_one_upload_and_no_waiting(steps, stack, pretend):
    batch = images(9)
    batch["next"] = {"pixels": batch["image"].float() / 255}
    seen = traffic(pretend, steps, stack(moved(batch, "meta")))
    assert (seen["up"], seen["down"], seen["wait"]) == (1, 0, 0)


@pytest.mark.parametrize(
    "aug", [ta.RandAugment(), ta.AugMix(), ta.JPEG(50), ta.CLAHE(p=1), ta.RandomErasing(1)]
)
def test_filters_do_not_wait_for_the_device(aug, pretend):
    seen = traffic(pretend, [aug], moved(images(9), "meta"))
    assert (seen["down"], seen["wait"]) == (0, 0) and seen["launch"]


def test_each_view_is_made_for_the_whole_batch(pretend):
    aug, batch = ta.Views(one=ta.Compose(CLASSIFY), two=ta.Compose(DETECT)), images(9)
    assert traffic(pretend, [aug], moved(batch, "meta"))["up"] == 2
    agree(aug(moved(batch, "meta"), seed=0), aug(batch, seed=0), "meta")


def test_a_batch_without_any_object(device):
    out = ta.Compose(DETECT)(batch_on(device, [annotated(0), annotated(5)]))
    assert [tuple(masks.shape) for masks in out["masks"]] == [(0, 24, 24)] * 2
    assert [each.device.type for each in out["boxes"]] == [device] * 2


@pytest.mark.parametrize(("without", "downloads"), [(["masks"], 1), ([], 2)])
def test_annotations_travel_packed(without, downloads, pretend):
    batch = batch_on("meta", [annotated(i).exclude(*without) for i in range(9)])
    steps = [ta.RandomIoUCrop(), *DETECT, ta.ConvertBoundingBoxFormat("XYWH")]
    seen = traffic(pretend, steps, batch)
    assert (seen["up"], seen["down"], seen["wait"]) == (2, downloads, 0)


def test_boxes_that_are_left_on_the_host_make_no_journey(pretend):
    samples = [annotated(i).select("image", "boxes", "labels") for i in range(5)]
    batch = torch.stack([each.set("image", each["image"].to("meta")) for each in samples])
    seen = traffic(pretend, DETECT, batch)
    assert (seen["up"], seen["down"], seen["wait"]) == (1, 0, 0)


def test_what_no_step_changes_is_handed_on_as_it_is(pretend):
    batch = batch_on("meta", [annotated(i) for i in range(3)])
    assert ta.RandomHorizontalFlip()(batch)[1]["labels"] is batch[1]["labels"]


@pytest.mark.parametrize("steps", [CLASSIFY, DETECT, BENDS, CHOICES])
def test_the_bare_meta_device_gives_shapes(steps):
    batch = TensorDict(image=torch.empty(8, 3, 26, 26, dtype=torch.uint8, device="meta"))
    batch.batch_size = [8]
    out, want = (ta.Compose(steps)(each, seed=0)["image"] for each in (batch, images(8)))
    assert out.is_meta and (out.shape, out.dtype) == (want.shape, want.dtype)


def test_the_results_of_a_batch_lie_in_one_buffer():
    steps = [ta.RandomApply([ta.Compose([ta.Grayscale(3)], keys=["image"])]), *DETECT]
    out = ta.Compose(steps, backend="torch")(torch.stack([annotated(i) for i in range(6)]), seed=0)
    for key in ("image", "mask", "flow"):
        starts = [sample[key].data_ptr() for sample in out]
        assert [row.data_ptr() for row in out[key]] == starts, key


def test_explain_names_the_engine_and_what_goes_through_the_host(pretend):
    aug = ta.Compose([ta.RandomCrop(20), ta.JPEG(50)])
    text = aug.explain(moved(annotated(1), "meta"))
    assert "'image' (torch): exact copy to 20 x 20\n" in text
    assert "'image' (torch): Jpeg(quality=50)\n" in text
    assert "'boxes'" in text.splitlines()[-1] and "the extents of 'masks'" in text
    assert "host" not in aug.explain(annotated(1))
    assert "(reference)" in ta.Compose([aug], backend="torch", fuse=False).explain(annotated(1))


@NO_GPU
@pytest.mark.parametrize("steps", [SHIFT, CLASSIFY, DETECT, BENDS])
def test_cuda_is_never_synchronised_for_images(steps):
    aug, batch = ta.Compose(steps), moved(images(64), "cuda")
    aug(batch)
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert aug(batch)["image"].is_cuda
    finally:
        torch.cuda.set_sync_debug_mode("default")
