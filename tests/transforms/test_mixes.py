import pytest
import scipy.stats
import torch
import torch.nn.functional as F
from tensordict import TensorDict, lazy_stack
from torch.utils.data import DataLoader
from torchvision import tv_tensors as tv

import tdaug as ta
from tdaug import memory
from tests.samples import boxes, close, noise, painted, reference, smooth

SIZE = (40, 48)
backends = pytest.mark.parametrize("backend", ["auto", "torch"])


def shaded(i, size=SIZE):
    """One object, whose pixels, label, name and class all say which sample it is from."""
    row = [[6 + 3 * i, 8, 24 + 4 * i, 22 + 2 * i]]
    masks = painted(size, row)
    value = 40 * (i + 1)
    point = [[[row[0][0] + 5.5, 13.5, 2.0]]]
    leaves = {"image": tv.Image((masks * value).expand(3, -1, -1).clone()), "masks": masks}
    leaves |= {"boxes": boxes(row, size), "labels": torch.tensor([value]), "names": [str(value)]}
    leaves |= {"area": masks.sum((1, 2)).float().as_subclass(torch.Tensor)}
    leaves |= {"mask": tv.Mask(masks[0] * value), "keypoints": torch.tensor(point), "image_id": i}
    roles = {"names": ta.roles.PerObject(), "keypoints": ta.roles.Keypoints("same")}
    return ta.Sample(leaves, roles=roles)


def classified(count=4):
    images = torch.arange(count).float().view(-1, 1, 1, 1).expand(-1, 3, 12, 10).clone()
    return TensorDict({"image": images, "label": torch.arange(count)}, [count])


@backends
@pytest.mark.parametrize("mix", [ta.MixUp, ta.CutMix])
def test_soft_labels_are_the_shares_of_the_pixels(mix, backend):
    out = ta.Compose([mix(num_classes=6)], backend=backend)(classified(6), seed=1)
    close(out["label"].sum(1), torch.ones(6))
    close(out["label"] @ torch.arange(6.0), out["image"].mean((1, 2, 3)))
    assert len(set(out["label"].diagonal().tolist())) > 3
    close(out["label"].diagonal() + out["label"].roll(1, 1).diagonal(), torch.ones(6))


def test_torchvisions_call_and_getter():
    batch = classified()
    aug = ta.MixUp(alpha=0.5, num_classes=4, labels_getter=lambda pair: pair[1])
    images, labels = aug(batch["image"], batch["label"], seed=0)
    close(labels @ torch.arange(4.0), images.mean((1, 2, 3)))


@pytest.mark.parametrize("alpha", [0.2, 1, 32])
def test_weights_follow_the_beta_distribution(alpha):
    aug = ta.MixUp(alpha=alpha)
    weights = [aug.draw_mix([], ta.Rng((i,))).weight for i in range(3000)]
    assert scipy.stats.kstest(weights, scipy.stats.beta(alpha, alpha).cdf).pvalue > 0.01


def test_samples_that_skip_the_mix_get_one_hot_labels_too():
    mixes = ta.RandomChoice([ta.MixUp(num_classes=16), ta.CutMix(num_classes=16)])
    out = ta.Compose([ta.Resize(6), ta.RandomApply([mixes])])(classified(16), seed=0)
    assert 0 < (out["label"].max(1).values == 1).sum() < 16
    close(out["label"] @ torch.arange(16.0), out["image"].mean((1, 2, 3)))


def test_frames_of_a_clip_are_mixed_alike_with_another_clip():
    images = torch.arange(6.0).view(3, 2, 1, 1, 1).expand(-1, -1, 3, 8, 8)
    out = ta.MixUp()(TensorDict({"image": images}, [3, 2], names=["batch", "time"]), seed=0)
    means = out["image"].mean((2, 3, 4))
    close(means[:, 1] - means[:, 0], torch.ones(3))
    assert (means != images[:, :, 0, 0, 0]).all()


def test_mixup_keeps_the_objects_of_both():
    out = ta.MixUp()(ta.collate([shaded(i).exclude("mask") for i in range(2)]), seed=0)
    assert out[1]["names"] == ["80", "40"] and out[1]["image_id"] == 1
    assert out[1]["masks"].shape == (2, *SIZE) and type(out[1]["boxes"]) is tv.BoundingBoxes


AFFINE = ta.RandomAffine(0, (0.1, 0.1), (0.7, 1.4))
TURN = ta.RandomAffine(40, (0.1, 0.1), (0.7, 1.4))
PASTING = {
    "cut": [ta.CutMix()],
    "paste": [ta.CopyPaste()],
    "mosaic": [ta.Mosaic(96)],
    "affine": [ta.Mosaic(96), AFFINE, ta.CenterCrop(64), ta.RandomHorizontalFlip()],
    "turn": [ta.Mosaic(96), TURN, ta.CenterCrop(64)],
    "guided": [ta.Mosaic(96), ta.RandomIoUCrop()],
    "both": [ta.RandomHorizontalFlip(), ta.Mosaic(96), AFFINE, ta.CopyPaste()],
}


@backends
@pytest.mark.parametrize("name", PASTING)
def test_every_role_stays_on_its_pixels(name, backend):
    batch = ta.collate([shaded(i) for i in range(4)])
    aug = ta.Compose(PASTING[name], backend=backend, refit_boxes=name == "turn")
    for seed in range(3):
        for out in aug(batch, seed=seed):
            image, labels = out["image"][0].int(), out["labels"].tolist()
            assert out["names"] == list(map(str, labels)) and out["masks"].sum(0).max() <= 1
            assert out["boxes"].canvas_size == image.shape == out["mask"].shape
            inner = -F.max_pool2d(-F.pad(out["masks"].float(), [2] * 4), 5, 1) > 0 if labels else []
            for i, label in enumerate(labels):
                mask = out["masks"][i].bool()
                assert (out["mask"][mask] == label).all()
                assert ((image[inner[i]] - label).abs() <= 1).all()
                ys, xs = mask.nonzero().T
                close(out["boxes"][i], [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], 1.5)
                close(out["area"][i], mask.sum(), 0.01)
                x, y, visible = out["keypoints"][i, 0].tolist()
                assert not visible or mask[int(y), int(x)]
            if name != "guided":  # which drops objects that still show
                orphans = (out["mask"] > 0) & ~out["masks"].bool().any(0)
                assert not (orphans[1:, 1:] & orphans[:-1, :-1]).any()  # slivers, at most
    assert all(batch[i]["image"].equal(shaded(i)["image"]) for i in range(4))


def test_a_pasted_object_trims_the_one_below():
    def one(row):
        image = tv.Image(torch.zeros(3, 8, 8, dtype=torch.uint8))
        objects = TensorDict({"boxes": boxes([row], (8, 8)), "masks": painted((8, 8), [row])}, [1])
        return ta.Sample(image=image, objects=objects)

    out = ta.CopyPaste(source=[one([2, 0, 6, 4])])(one([0, 0, 4, 4]))
    assert out["objects", "boxes"].tolist() == [[0, 0, 2, 4], [2, 0, 6, 4]]
    assert out["objects"].batch_size == (2,)
    hidden = ta.CopyPaste(source=[one([0, 0, 6, 4])])(one([0, 0, 4, 4]))
    assert hidden["objects", "boxes"].tolist() == [[0, 0, 6, 4]]


def test_cutmix_trims_boxes_that_have_no_masks():
    batch = ta.collate([shaded(i).select("image", "boxes", "labels") for i in (0, 3)])
    for seed in range(20):
        for out in ta.CutMix()(batch, seed=seed):
            for box, label in zip(out["boxes"], out["labels"], strict=True):
                ys, xs = (out["image"][0] == label).nonzero().T
                close(box, [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])


@pytest.mark.parametrize("degrees", [0, 30])
def test_fused_tiles_show_the_mosaic_without_seams(degrees):
    def batch_of(make):
        return ta.collate([{"image": make(i, 60 + 8 * i)} for i in range(4)])

    steps = [ta.Mosaic(120, fill=0.5), ta.RandomAffine(degrees, (0.1, 0.1), (0.6, 1.5), fill=0.25)]
    tight = [
        ta.Mosaic(120, (0.5, 0.5)),
        ta.RandomAffine(degrees, scale=(1.1, 1.5)),
        ta.CenterCrop(40),
    ]
    for seed in range(5):
        batch = batch_of(lambda i, side: smooth(side, 70, seed=i))
        fused, plain = (
            aug(batch, seed=seed)["image"] for aug in (ta.Compose(steps), reference(*steps))
        )
        assert (fused - plain).abs().median() < 1e-3 and (fused - plain).abs().mean() < 0.01
        white = batch_of(lambda i, side: torch.full((3, side, side), 255, dtype=torch.uint8))
        assert ta.Compose(tight)(white, seed=seed)["image"].min() == 255


def test_the_mosaics_own_canvas_is_never_allocated(monkeypatch):
    sides, empty = [], memory.empty
    monkeypatch.setattr(
        memory, "empty", lambda shape, *a: sides.extend(shape[1:]) or empty(shape, *a)
    )
    source = [shaded(i) for i in range(4)]
    source[1] = shaded(1, (400, 400))
    for seed in range(6):
        ta.Compose([ta.Mosaic(256, source=source), AFFINE, ta.CenterCrop(128)])(
            source[0], seed=seed
        )
    assert max(sides) == 128


def test_partners_from_a_source_go_through_the_steps_before():
    dataset = ta.datasets.Shapes(6)
    steps = [ta.Resize((32, 32)), ta.ToDtype(torch.float32, scale=True), ta.CutMix(source=dataset)]
    dataset.transform = ta.Compose(steps)
    assert dataset[0]["image"].shape == (3, 32, 32)
    [batch] = DataLoader(dataset, 6, num_workers=1, collate_fn=torch.stack)
    assert batch["image"].max() <= 1


def test_gradients_reach_every_tile():
    images = torch.rand(4, 3, 16, 16, requires_grad=True)
    aug = ta.Compose([ta.Mosaic(32, (0.5, 0.5)), ta.MixUp(), ta.CutMix()])
    aug(TensorDict({"image": images}, [4]), seed=0)["image"][0].sum().backward()
    assert (images.grad.flatten(1).sum(1) > 0).all()


@pytest.mark.parametrize(
    ("aug", "extra", "message"),
    [
        (ta.Mosaic(32), {}, "merging 'label'"),
        (ta.MixUp(), {}, "num_classes"),
        (ta.MixUp(num_classes=2), {}, "num_classes is 2"),
        (ta.MixUp(num_classes=4), {"state": torch.ones(4, 7)}, "merging 'state'"),
        (ta.MixUp(num_classes=4), {"mask": torch.ones(4, 12, 10)}, "merging 'mask'"),
        (ta.CutMix(num_classes=4), {"intrinsics": torch.ones(4, 3, 3)}, "merging 'intrinsics'"),
        (ta.CopyPaste(), {}, "masks"),
        (ta.Compose([ta.RandomResize(8, 90), ta.MixUp(num_classes=4)]), {}, "one size"),
    ],
)
def test_what_cannot_be_merged_is_refused(aug, extra, message):
    with pytest.raises(ta.RoleError, match=message):
        aug(classified().update(extra), seed=0)


def test_one_sample_needs_a_source():
    with pytest.raises(ta.RoleError, match="source=dataset"):
        ta.Mosaic(32)(shaded(0))


def test_a_mix_on_a_batch_is_explained():
    text = ta.Compose([ta.Resize(8), ta.MixUp(num_classes=4)]).explain(classified())
    assert "blend" in text and "Refused" not in text


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, torch.float16, torch.float64])
def test_channels_last_video_of_any_dtype(dtype):
    frames = (smooth(20, 24) * 200).to(dtype).expand(2, -1, -1, -1)
    steps = [ta.Mosaic(40), TURN, ta.CutMix(), ta.MixUp()]
    first = ta.Compose(steps)(ta.collate([{"image": frames}] * 2), seed=0)["image"]
    aug = ta.Compose(steps, roles={"image": ta.roles.Image("HWC")})
    last = aug(ta.collate([{"image": frames.movedim(1, -1)}] * 2), seed=0)["image"]
    assert last.dtype == dtype
    close(last.movedim(-1, 2), first, 0)


def test_images_stay_on_their_device():
    batch = ta.collate([{"image": torch.empty(3, 16, 16, device="meta")}] * 2)
    out = ta.Compose([ta.Mosaic(32), TURN, ta.CutMix(), ta.MixUp()])(batch, seed=0)
    assert out[0]["image"].is_meta and out[0]["image"].shape == (3, 32, 32)


def test_map_needs_a_source():
    batch = ta.collate(classified())
    with pytest.raises(ta.RoleError, match="source=dataset"):
        batch.map(ta.MixUp(num_classes=4), num_workers=0)
    out = batch.map(ta.MixUp(num_classes=4, source=list(batch)), num_workers=0)
    close(out["label"] @ torch.arange(4.0), out["image"].mean((1, 2, 3)))


@pytest.mark.parametrize("mix", [ta.MixUp, ta.CutMix])
def test_a_sample_that_meets_itself_keeps_each_object_once(mix):
    sample = shaded(1).exclude("mask")
    for seed in range(5):
        [last_of_an_epoch] = mix()(ta.collate([sample]), seed=seed)
        for out in (last_of_an_epoch, mix(source=[sample.clone()])(sample, seed=seed)):
            assert out["boxes"].equal(sample["boxes"]) and out["names"] == sample["names"]


def test_several_class_numbers_are_not_blended():
    batch = classified(2)
    with pytest.raises(ta.RoleError, match="several class numbers"):
        ta.MixUp()(batch.set("label", torch.tensor([[0, 7], [1, 7]])))
    out = ta.MixUp()(batch.set("label", torch.tensor([[0, 1], [1, 1]])))
    close(out["label"][:, 0], out["image"].mean((1, 2, 3)))


def test_a_ragged_lazy_stack_is_a_source():
    samples = [TensorDict(image=noise(3, 20 + i, 32, seed=i)) for i in range(4)]
    stacked, listed = (ta.Mosaic(32, source=s) for s in (lazy_stack(samples), samples))
    assert torch.equal(stacked(samples[0], seed=0)["image"], listed(samples[0], seed=0)["image"])
