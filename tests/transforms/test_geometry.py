"""Resizes, pads, guided crops and distortions: what each does, and how it draws."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torchvision import tv_tensors as tv
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

import tdaug as ta
from tdaug.ops import Fill
from tdaug.ops.fields import Elastic
from tests.samples import boxes, close, noise, painted, reference, scene, smooth
from tests.transforms.test_parity import same_distribution

THREE = [[2, 3, 14, 12], [10, 8, 30, 22], [22, 1, 29, 7]]


def drawn(aug, sample, count):
    return [aug(sample, seed=seed) for seed in range(count)]


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("RandomResize", (10, 14)),
        ("RandomShortestSize", ([9, 15, 40], 42)),
        ("ScaleJitter", ((40, 20), (0.3, 2))),
        ("RandomZoomOut", ()),
        ("RandomPerspective", ()),
        ("RandomPerspective", (0.8, 1)),
        ("RandomIoUCrop", (0.3, 1, 0.5, 2, None, 6)),
        ("RandomIoUCrop", (0.5, 0.9, 0.8, 1.5, [0.4, 1], 2)),
    ],
)
def test_drawn_as_torchvision_draws_it(name, args):
    def row(out):
        kept = out["boxes"].as_subclass(torch.Tensor)
        kept = kept[kept[:, 2] > kept[:, 0]]  # torchvision leaves dropped boxes as zeros
        return torch.cat([kept.sum(0), torch.tensor([len(kept), *out["image"].shape[1:]])])

    sample = dict(scene((24, 32), THREE).exclude("labels"))
    torch.manual_seed(0)
    augs = (getattr(lib, name)(*args) for lib in (ta, v2))
    same_distribution(*(torch.stack([row(aug(sample)) for _ in range(500)]) for aug in augs))


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("RandomResize", (17, 18)),
        ("RandomShortestSize", (50, 60)),
        ("ScaleJitter", ((40, 70), (0.7, 0.7))),
    ],
)
def test_resizes_match_torchvision(name, args):
    sample = {"image": noise(3, 33, 45, dtype=torch.float32), "boxes": boxes(THREE, (33, 45))}
    got, want = (getattr(lib, name)(*args)(sample) for lib in (ta, v2))
    close(got["image"], want["image"])
    close(got["boxes"], want["boxes"])


def test_a_side_comes_out_as_asked():
    for short in range(40, 60):
        assert ta.RandomShortestSize(1)(noise(1, short, 70)).shape[1] == 1
        assert ta.RandomShortestSize(61)(noise(1, short, 70)).shape[1] == 61


@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_perspective_matches_torchvision(backend):
    corners = [[0, 0], [44, 0], [44, 32], [0, 32]]
    sample = {"image": smooth(33, 45), "keypoints": torch.tensor(corners).float()}
    sample["boxes"] = boxes(THREE, (33, 45))
    for out in drawn(ta.Compose([ta.RandomPerspective(p=1)], backend=backend), sample, 5):
        pulled = out["keypoints"].round().int().tolist()
        close(out["keypoints"], pulled)
        close(out["image"], F.perspective(sample["image"], corners, pulled))
        close(out["boxes"], F.perspective(sample["boxes"], corners, pulled), atol=1e-3)


@pytest.mark.parametrize("size", [(2, 2), (3, 4), (5, 5), (8, 30)])
@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_the_strongest_perspective_never_folds(size, backend):
    sample = scene(size, [[0, 0, size[1], size[0]]], image=torch.ones(1, *size))
    for out in drawn(ta.Compose([ta.RandomPerspective(1, 1)], backend=backend), sample, 100):
        assert 0 <= out["image"].min() <= out["image"].max() <= 1 + 1e-6
        assert (out["boxes"][:, 2:] > out["boxes"][:, :2]).all()


@pytest.mark.parametrize("backend", ["cpu", "torch"])
@pytest.mark.parametrize("sigma", [0, 1, 5, (9, 3)])
def test_a_field_moves_pixels_as_torchvision_s_does(sigma, backend):
    class Fixed(ta.Transform):
        def draw(self, canvas, rng):
            return [op]

    sigma = sigma if isinstance(sigma, tuple) else (sigma, sigma)
    op = Elastic((37, 70), "bilinear", Fill(), (8 + 9 * sigma[0],) * 2, sigma, 0)
    field = torch.nn.functional.interpolate(
        torch.tensor(op.field())[None], (37, 70), mode="bilinear", align_corners=True
    )
    image = noise(3, 37, 70, dtype=torch.float32)
    want = F.elastic(image, field.movedim(1, -1) * torch.tensor([2 / 70, 2 / 37]))
    flipped = ta.Compose([Fixed(), ta.RandomHorizontalFlip(1)], backend=backend)(image)
    close(flipped.flip(-1), want)


@pytest.mark.parametrize(("alpha", "sigma"), [(50, 5), (20, 1), ((200, 60), (6, 3))])
def test_an_elastic_field_has_torchvision_s_strength_and_grain(alpha, sigma):
    def statistics(fields):
        fields = torch.stack(fields)
        steps = [fields.narrow(d, 4, 196) - fields.narrow(d, 0, 196) for d in (2, 3)]
        return torch.cat([each.std((0, 2, 3)) for each in (fields, *steps)])

    torch.manual_seed(0)
    ours, theirs = (lib.ElasticTransform(alpha, sigma) for lib in (ta, v2))
    image, canvas = torch.empty(1, 200, 200), SimpleNamespace(size=(200, 200))
    want = [theirs.make_params([image])["displacement"][0].movedim(-1, 0) * 100 for _ in range(8)]
    fields = [op.field() for seed in range(8) for op in ours.draw(canvas, ta.Rng((seed,)))]
    got = [
        torch.nn.functional.interpolate(torch.tensor(f)[None], 200, None, "bilinear", True)[0]
        for f in fields
    ]
    torch.testing.assert_close(statistics(got), statistics(want), rtol=0.1, atol=0)


def test_grid_distortion_keeps_the_borders_and_every_object():
    sample = scene((40, 50), [[0, 0, 50, 40], [0, 0, 0.5, 0.5]], mask=torch.ones(40, 50))
    sample["keypoints"], sample["weights"] = torch.tensor([[20.0, 7], [20, 33]]), torch.ones(9)
    outs = drawn(ta.GridDistortion(p=1), sample, 20)
    for out in outs:
        close(out["boxes"], sample["boxes"], atol=1e-3)
        close(out["keypoints"][0, 0], out["keypoints"][1, 0], atol=2e-3)  # columns stay upright
        assert out["mask"].all()
    assert torch.stack([out["keypoints"][0, 0] for out in outs]).std() > 0.5


@pytest.mark.parametrize("k", [-0.5, 0.5])
def test_optical_distortion_is_opencv_s_lens_model(k):
    import cv2

    image, camera = smooth(60, 90), np.array([[90, 0, 44.5], [0, 60, 29.5], [0, 0, 1]])
    want = cv2.undistort(image.permute(1, 2, 0).numpy(), camera, np.array([k, 0, 0, 0]))
    got = ta.OpticalDistortion((k, k), p=1)(image)
    close(got.permute(1, 2, 0)[8:-8, 12:-12], want[8:-8, 12:-12], atol=1e-3)
    assert (got[:, 0, 0] == 0).all() == (k > 0)


@pytest.mark.parametrize(
    ("options", "size", "box"),
    [
        ({}, (100, 100), [10, 35, 30, 55]),
        ({"position": "top_left"}, (100, 100), [10, 10, 30, 30]),
        ({"position": "bottom_right"}, (100, 100), [10, 60, 30, 80]),
        ({"stride": 32}, (64, 100), [10, 17, 30, 37]),
        ({"size": (400, 600), "scale_up": False}, (400, 600), [220, 170, 260, 210]),
        ({"size": (400, 600)}, (400, 600), [60, 110, 180, 230]),
    ],
)
def test_letterbox(options, size, box):
    out = ta.Letterbox(**{"size": 100, **options}, fill=114)(scene((100, 200), [[20, 20, 60, 60]]))
    assert out["image"].shape[1:] == size and out["boxes"].tolist() == [box]
    assert out["image"].unique().tolist() == [0, 114]


@pytest.mark.parametrize(
    ("aug", "size", "corner"),
    [
        (ta.PadIfNeeded(12), (12, 20), [0, 3]),
        (ta.PadIfNeeded(2, 25, position="top_right"), (5, 25), [5, 0]),
        (ta.PadIfNeeded(min_width=21), (5, 21), [0, 0]),
        (ta.PadIfNeeded(9, 1, 8, 16, "bottom_left"), (16, 32), [0, 11]),
    ],
)
def test_pad_if_needed(aug, size, corner):
    out = aug({"image": noise(3, 5, 20), "keypoints": torch.zeros(2)})
    assert out["image"].shape[1:] == size and out["keypoints"].tolist() == corner


def test_quarter_turns_are_exact_and_equally_likely():
    image = noise(1, 3, 4)
    turns = {image.rot90(k, (1, 2)).numpy().tobytes(): k for k in range(4)}
    counts = Counter(turns[out.numpy().tobytes()] for out in drawn(ta.RandomRotate90(), image, 400))
    assert len(counts) == 4 and min(counts.values()) > 70


@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_a_shift_is_drq_s_pad_and_crop(backend):
    step = {"pixels": noise(9, 8, 8), "keypoints": torch.zeros(2), "state": torch.rand(8)}
    padded, shifts = F.pad(step["pixels"], 2, padding_mode="edge"), set()
    for out in drawn(ta.Compose([ta.RandomShift(2)], backend=backend), step, 200):
        x, y = out["keypoints"].int().tolist()
        shifts.add((x, y))
        assert torch.equal(out["pixels"], F.crop(padded, 2 - y, 2 - x, 8, 8))
        assert out["state"] is step["state"]
    assert len(shifts) == 25 and "exact copy" in ta.RandomShift().explain(step)


def test_every_channel_gets_the_fill():
    shift = ta.RandomShift(3, fill=114, padding_mode="constant")
    out = shift(torch.zeros(10, 9, 9, dtype=torch.uint8), seed=0)
    assert out.unique().tolist() == [0, 114] and (out == out[0]).all()


def test_an_iou_crop_drops_whole_objects_by_their_centres():
    sample = scene((24, 32), THREE, masks=painted((24, 32), THREE))
    sample["keypoints"] = torch.tensor(THREE).view(3, 2, 2).float().mean(1, keepdim=True)
    outs = drawn(ta.RandomIoUCrop(), sample, 40)
    for out in outs:
        size = torch.tensor(out["image"].shape[:0:-1])
        assert len(out["labels"]) == len(out["masks"]) > 0
        assert ((out["keypoints"] > 0) & (out["keypoints"] < size)).all()
    assert {len(out["labels"]) for out in outs} == {1, 2, 3}


def test_an_iou_crop_that_cannot_succeed_leaves_the_image():
    out = ta.RandomIoUCrop(sampler_options=[0.9], trials=1)(scene((40, 40), [[0, 0, 2, 2]]))
    assert out["image"].shape == (3, 40, 40)


def test_a_safe_crop_keeps_every_object_whole():
    sample = scene((40, 50), [[8, 6, 14.5, 12], [20, 20, 31, 29.5]])
    outs = drawn(
        ta.Compose([ta.RandomVerticalFlip(), ta.Pad(2), ta.BBoxSafeRandomCrop()]), sample, 60
    )
    for out in outs:
        assert (out["boxes"][:, 2:] - out["boxes"][:, :2]).tolist() == [[6.5, 6], [11, 9.5]]
    assert len({out["image"].shape for out in outs}) > 40
    eroded = drawn(ta.BBoxSafeRandomCrop(0.6), sample, 100)
    assert min(out["boxes"][0, 3] - out["boxes"][0, 1] for out in eroded) == 5


@pytest.mark.parametrize(("size", "sides"), [(12, [10, 6]), (4, [4, 4]), ((99, 11), [10, 6])])
def test_a_crop_around_one_object(size, sides):
    sample = scene((60, 80), [[0, 3, 10, 9], [70, 50, 80, 56]])
    outs = drawn(ta.AtLeastOneBBoxRandomCrop(size), sample, 30)
    assert all((out["boxes"][0, 2:] - out["boxes"][0, :2]).tolist() == sides for out in outs)
    assert {out["labels"].item() for out in outs} == {0, 1}


def test_a_balanced_crop_finds_the_mixed_part():
    mask = torch.zeros(8, 40, dtype=torch.uint8)
    mask[:, 20:], mask[:, :6] = 7, 255
    sample = {"image": noise(3, 8, 40), "mask": tv.Mask(mask)}

    def shares(**options):
        aug = ta.Compose([ta.Resize((16, 80)), ta.ClassBalancedCrop(16, trials=99, **options)])
        return {(out["mask"] == 7).float().mean().item() for out in drawn(aug, sample, 50)}

    assert shares() == {n / 16 for n in range(5, 12)}
    assert 0 in shares(ignore_index=None) and 0 in shares(p=0.5)
    assert shares(cat_max_ratio=0.1) <= {7 / 16, 8 / 16, 9 / 16}  # the best, if none will do


@pytest.mark.parametrize(
    ("aug", "message"),
    [
        (ta.RandomIoUCrop(), "needs objects"),
        (ta.BBoxSafeRandomCrop(p=0), "needs objects"),
        (ta.ClassBalancedCrop(4), "needs a whole-image mask"),
        (ta.ElasticTransform(p=0), "No camera matrix"),
    ],
)
def test_a_step_refuses_what_it_cannot_serve(aug, message):
    with pytest.raises(ta.RoleError, match=message):
        aug({"image": noise(3, 8, 8), "intrinsics": torch.eye(3)})


def test_frames_cannot_each_guide_a_shared_crop():
    clip = ta.collate([scene((24, 32), THREE), scene((24, 32), THREE[:1])])
    clip.names = ["time"]
    with pytest.raises(ta.RoleError, match="cannot share its draw"):
        ta.RandomIoUCrop()(clip)


@pytest.mark.parametrize(
    "aug",
    [
        ta.RandomZoomOut(side_range=(1e5, 1e5), p=1),
        ta.ScaleJitter(1000, (100, 100)),
        ta.RandomShortestSize(30_000),
        ta.PadIfNeeded(pad_height_divisor=2**31),
    ],
    ids=repr,
)
def test_a_huge_output_is_refused(aug):
    for pipeline in (aug, reference(aug)):
        with pytest.raises(ValueError, match="1,073,741,824 pixels"):
            pipeline(noise(3, 8, 16))


@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_large_quarter_turns_match_the_reference(mode):
    ids = noise(100, 131).long() | 0x7FF0 << 48  # read as doubles, these are NaNs
    sample = {"image": noise(3, 100, 131), "mask": ids, "depth": noise(100, 131) / 9}
    steps = [
        ta.Pad((1, 2, 3, 4), 9, mode),
        ta.RandomRotate90(),
        ta.RandomCrop((99, 103), 2, fill=7),
    ]
    for seed in range(8):
        got, want = ta.Compose(steps)(sample, seed=seed), reference(*steps)(sample, seed=seed)
        assert all(got[key].equal(want[key]) for key in sample)
