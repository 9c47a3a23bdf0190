"""Combinators, conversions, and the transforms that change rows, frames and batch dims."""

import itertools
import re
from collections import Counter

import PIL.Image
import pytest
import torch
from tensordict import TensorDict
from torchvision import tv_tensors as tv
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

import tdaug as ta
from tests.samples import boxes, close, interleaved, noise, painted, scene

FLIP = ta.RandomHorizontalFlip(1)
TWO = [[0, 0, 2, 2], [5, 5, 8, 7]]
UPRIGHT, ROTATED = ["XYXY", "XYWH", "CXCYWH"], ["XYWHR", "CXCYWHR", "XYXYXYXY"]


def paths(combinator, *args, **options):
    """How often each sequence of the steps a, b and c is taken, out of 600."""
    steps = [lambda s, name=name: {**s, "path": s["path"] + name} for name in "abc"]
    aug, sample = combinator(steps, *args, **options), {"image": noise(1, 1, 1), "path": ""}
    return Counter(aug(sample, seed=seed)["path"] for seed in range(600))


@pytest.mark.parametrize(
    ("args", "odds"),
    [
        ((ta.RandomChoice,), {"a": 1, "b": 1, "c": 1}),
        ((ta.RandomChoice, [3, 0, 1]), {"a": 3, "c": 1}),
        ((ta.RandomOrder,), {"".join(order): 1 for order in itertools.permutations("abc")}),
        ((ta.SomeOf, 2), {"ab": 1, "ac": 1, "bc": 1}),
        ((ta.SomeOf, (2, 3), False, 0.5), {"": 6, "ab": 1, "ac": 1, "bc": 1, "abc": 3}),
        ((ta.SomeOf, 2, True, 1, [1, 1, 0]), {"aa": 1, "ab": 2, "bb": 1}),
        ((ta.SomeOf, 2, False, 1, [2, 1, 1]), {"ab": 5, "ac": 5, "bc": 2}),
    ],
)
def test_combinators_choose_by_their_odds(args, odds):
    counts = paths(*args)
    assert counts.keys() == odds.keys()
    for path, weight in odds.items():
        share = weight / sum(odds.values())
        assert abs(counts[path] - 600 * share) < 4 * (600 * share * (1 - share)) ** 0.5


def test_lambda_takes_leaves_by_type_or_role():
    sample = scene((8, 8), TWO, mask=torch.zeros(8, 8), pixels=torch.zeros(3, 8, 8), name="a")

    def changed(*types):
        out = ta.Lambda(lambda x: x + "b" if isinstance(x, str) else x + 1, *types)(sample)
        assert all(type(out[key]) is type(sample[key]) for key in ("image", "boxes", "mask"))
        return {key for key in sample.keys() if torch.as_tensor(out[key] != sample[key]).any()}  # noqa: SIM118

    assert changed() == changed(torch.Tensor) == {"image", "pixels", "mask", "boxes"}
    assert changed(tv.Image) == {"image", "pixels"} and changed(tv.Mask, str) == {"mask", "name"}
    with pytest.raises(TypeError, match="returned None for 'image'"):
        ta.Lambda(lambda x: None)(sample)


@pytest.mark.parametrize(
    ("old", "new"), [*itertools.product(UPRIGHT, UPRIGHT), *itertools.product(ROTATED, ROTATED)]
)
def test_box_formats_match_torchvision(old, new):
    rows = [[20, 15, 9, 4, 25], [7, 30, 3, 12, -110]] if old in ROTATED else TWO
    given = boxes(rows, (40, 50), "CXCYWHR" if old in ROTATED else "XYXY", clamping_mode=None)
    given = F.convert_bounding_box_format(given, new_format=old)
    got = ta.ConvertBoundingBoxFormat(new)(given)
    close(got, v2.ConvertBoundingBoxFormat(new)(given))
    assert (got.format.name, got.canvas_size, got.clamping_mode) == (new, (40, 50), None)


def test_whole_boxes_survive_a_round_trip_through_centres():
    given = boxes(TWO, (8, 8), dtype=torch.int64)
    centred = ta.ConvertBoundingBoxFormat("CXCYWH")(given)
    assert torch.equal(centred, v2.ConvertBoundingBoxFormat("CXCYWH")(given))
    assert torch.equal(ta.ConvertBoundingBoxFormat("XYXY")(centred), given)


def test_boxes_convert_between_upright_and_rotated():
    sample, turn = scene((40, 40), [[10, 15, 30, 25]]), ta.RandomRotation((30, 30))
    turned = ta.Compose([ta.ConvertBoundingBoxFormat("CXCYWHR"), turn])(sample)
    close(turned["boxes"], [[20, 20, 20, 10, 30]])
    close(ta.ConvertBoundingBoxFormat("XYXY")(turned)["boxes"], turn(sample)["boxes"])


@pytest.mark.parametrize("between", [[], [lambda s: s], [ta.Compose([ta.Identity()], fuse=False)]])
@pytest.mark.parametrize("typed", [True, False])
def test_later_steps_know_that_boxes_were_converted(typed, between):
    sample = {"image": noise(3, 10, 20), "boxes": torch.tensor([[2, 1, 6, 9]])}
    if typed:
        sample["boxes"] = boxes(sample["boxes"], (10, 20), dtype=torch.int64)
    steps = [ta.ConvertBoundingBoxFormat("CXCYWH", normalized=True), *between, FLIP]
    out = ta.Compose(steps, roles={"boxes": ta.roles.Boxes("XYXY")})(sample)
    close(out["boxes"], [[0.8, 0.5, 0.2, 0.8]])
    back = ta.Compose([FLIP, ta.ConvertBoundingBoxFormat("XYXY", normalized=False)])(out)
    close(back["boxes"], sample["boxes"])
    assert type(back["boxes"]) is type(sample["boxes"])


def test_a_cast_of_boxes_comes_before_a_later_resize():
    steps = [ta.ToDtype({tv.BoundingBoxes: torch.float32}), ta.Resize(2)]
    out = ta.Compose(steps)({"image": noise(3, 8, 8), "boxes": boxes(TWO, (8, 8), dtype=int)})
    assert out["boxes"][1].tolist() == [1.25, 1.25, 2, 1.75]


def test_clamping_matches_torchvision():
    sample = {
        "boxes": boxes([[-3, 2, 6, 9], [9, 9, 2, 2]], (8, 10), "XYWH"),
        "points": tv.KeyPoints([[-1, 3.5], [12, 8]], canvas_size=(8, 10)),
    }
    got, want = (
        lib.Compose([lib.ClampBoundingBoxes(), lib.ClampKeyPoints()])(sample) for lib in (ta, v2)
    )
    assert all(torch.equal(got[key], want[key]) for key in sample)


def test_a_clamping_mode_holds_from_its_own_place_on():
    sample, crop = scene((8, 8), [[2, 2, 7, 7]]), ta.Crop(4, 4, 4, 4)
    free, clamp = ta.SetClampingMode(None), ta.ClampBoundingBoxes("soft")

    def result(*steps):
        return ta.Compose(steps)(sample)["boxes"][0].tolist()

    assert result(free, crop) == result(free, crop, ta.ClampBoundingBoxes()) == [-2, -2, 3, 3]
    assert result(crop, free) == result(free, crop, clamp) == [0, 0, 3, 3]
    assert result(free, crop, clamp, ta.Pad(4)) == [4, 4, 7, 7]
    fused = ta.Compose([crop, clamp, ta.ToDtype(torch.float32, True)]).explain(sample)
    assert fused.count("(cpu)") == 1
    with pytest.raises(ta.RoleError, match=r"'boxes'.*cannot hold a clamping mode"):
        free(ta.ToPureTensor()(sample))


@pytest.mark.parametrize("options", [{}, {"min_size": 2}, {"min_area": 9}])
def test_sanitising_boxes_matches_torchvision(options):
    rows = [[0, 0, 4, 4], [3, 3, 3, 6], [5, 5, 2, 2], [1, 1, 2.5, 8], [0, 0, 2, 3], [9, 9, 12, 12]]
    sample = dict(scene((8, 8), rows, masks=tv.Mask(noise(6, 8, 8))))
    got, want = (lib.SanitizeBoundingBoxes(**options)(sample) for lib in (ta, v2))
    assert all(torch.equal(got[key], want[key]) for key in sample)


def test_sanitising_judges_boxes_at_its_own_step_and_by_their_own_sides():
    sample, sanitize = scene((8, 8), TWO), ta.SanitizeBoundingBoxes(1.2)
    assert len(ta.Compose([sanitize, ta.Resize(2)])(sample)["labels"]) == 2
    assert len(ta.Compose([ta.Resize(2), sanitize, ta.Resize(8)])(sample)["labels"]) == 0
    sample["boxes"] = boxes([[4, 4, 6, 0.1, 45], [4, 4, 3, 2, 45]], (8, 8), "CXCYWHR")
    assert sanitize(sample)["labels"].tolist() == [1]
    sample["kinds"] = torch.tensor([5, 6])
    assert ta.SanitizeBoundingBoxes(labels_getter="kinds")(sample)["kinds"].tolist() == [6]


@pytest.mark.parametrize("shape", [(4, 2), (4, 1, 2), (2, 2, 2)])
def test_sanitising_keypoints_matches_torchvision(shape):
    points = torch.tensor([[0, 0], [7.5, 3], [8, 3], [-1, 2]]).view(shape)
    sample = {"points": tv.KeyPoints(points, canvas_size=(8, 8)), "labels": torch.arange(shape[0])}
    got, want = (lib.SanitizeKeyPoints("default")(sample) for lib in (ta, v2))
    assert all(torch.equal(got[key], want[key]) for key in sample)
    with pytest.raises(ta.RoleError, match=r"'weights' sits beside 'points'"):
        ta.SanitizeKeyPoints()({**sample, "weights": torch.ones(9)})


def test_loose_points_and_boxes_are_sanitised_apart():
    out = ta.SanitizeKeyPoints()(scene((8, 8), TWO, keypoints=torch.tensor([[1, 1], [9, 9]])))
    assert len(out["keypoints"]) == 1 and len(out["labels"]) == 2


def test_pure_tensors_keep_their_meaning():
    sample = ta.Sample(
        a=tv.Image(noise(3, 8, 8)), b=boxes(TWO, (8, 8), "XYWH"), c=tv.Mask(noise(8, 8))
    )
    pure = ta.ToPureTensor()(sample)
    got, want = ta.RandomRotation(30)(pure, seed=0), ta.RandomRotation(30)(sample, seed=0)
    assert all(type(got[key]) is torch.Tensor and got[key].equal(want[key]) for key in "abc")


@pytest.mark.parametrize(
    ("channels", "dtype", "mode"),
    [
        *((channels, torch.uint8, None) for channels in (1, 2, 3, 4)),
        (3, torch.uint8, "HSV"),
        (4, torch.uint8, "CMYK"),
        (1, torch.float32, "F"),
    ],
)
def test_pictures_match_torchvision(channels, dtype, mode):
    image = noise(channels, 5, 7, dtype=dtype)
    for given in (image, interleaved(image)):
        assert ta.ToPILImage(mode)(given) == v2.ToPILImage(mode)(image)


def test_pictures_keep_their_levels():
    image = torch.arange(256, dtype=torch.uint8).view(1, 16, 16)
    assert ta.to_image(ta.ToPILImage()(image / 255)).equal(image)
    wide = noise(1, 5, 7, dtype=torch.uint16)
    assert ta.to_image(ta.ToPILImage()(wide)).tolist() == wide.tolist()
    out = ta.Compose([ta.ToPILImage(), FLIP, ta.ToPILImage()])(scene((8, 8), TWO))
    assert isinstance(out["image"], PIL.Image.Image) and out["boxes"][0].tolist() == [6, 0, 8, 2]
    for wrong in (image.float(), noise(2, 3, 5, 7), noise(5, 5, 7)):
        with pytest.raises(ta.RoleError, match="'image'"):
            ta.ToPILImage()(wrong)


@pytest.mark.parametrize(
    ("name", "args"), [("FiveCrop", ((4, 5),)), ("TenCrop", (4,)), ("TenCrop", (4, True))]
)
def test_five_and_ten_crops_match_torchvision(name, args):
    image = tv.Image(noise(3, 9, 12))
    got, label = getattr(ta, name)(*args)(image, 7)
    assert type(got) is tv.Image and label == 7
    assert torch.equal(got, torch.stack(getattr(v2, name)(*args)(image)))


def test_each_crop_has_its_own_objects():
    sample = scene((8, 8), TWO, masks=painted((8, 8), TWO))
    sample["boxes"] = sample["boxes"].as_subclass(torch.Tensor)
    steps = [ta.Resize(16), ta.Compose([ta.TenCrop(6)]), ta.Pad(1)]
    aug = ta.Compose(steps, roles={"boxes": ta.roles.Boxes("XYXY")})
    out = aug(sample)
    assert [each.tolist() for each in out["labels"]] == [
        [0],
        [],
        [],
        [1],
        [1],
        [],
        [0],
        [1],
        [],
        [1],
    ]
    for crop in out:
        assert crop["masks"].equal(painted((8, 8), crop["boxes"].int().tolist()))
    assert "(cpu)" in aug.explain(sample)


def test_crops_are_the_last_batch_dim_and_share_their_draws():
    aug = ta.Compose([ta.RandomCrop(6), ta.FiveCrop(6), ta.ColorJitter(0.5)])
    dense = TensorDict(image=noise(3, 9, 9).expand(3, 3, 9, 9), batch_size=[3], names=["n"])
    for given, kind in ((dense, ta.Sample), (ta.collate(dense), ta.Batch)):
        out = aug(given, seed=0)
        assert type(out) is kind and out.batch_size == (3, 5) and out.names == ["n", None]
        assert (out["image"] == out["image"][:, :1]).all()
        assert not out["image"][0].equal(out["image"][1])
    with pytest.raises(ValueError, match="FiveCrop of 10 x 10 does not fit"):
        ta.FiveCrop(10)(dense)


@pytest.mark.parametrize(("frames", "count"), [(8, 3), (8, 1), (3, 7), (32, 8), (1, 2)])
def test_frames_are_picked_as_torchvision_picks_them(frames, count):
    video = tv.Video(noise(2, frames, 3, 4, 5))
    got = ta.UniformTemporalSubsample(count)(video)
    assert type(got) is tv.Video and got.equal(v2.UniformTemporalSubsample(count)(video))


def test_every_leaf_with_frames_stays_in_step():
    def frames(*shape, dim=0):
        return (
            torch.arange(5.0).view([-1 if d == dim else 1 for d in range(len(shape))]).expand(shape)
        )

    leaves = {
        "video": frames(5, 3, 8, 8),
        "mask": frames(5, 1, 8, 8),
        "depth": frames(5, 8, 8),
        "flow": frames(5, 2, 8, 8),
        "intrinsics": frames(5, 3, 3),
        "masks": frames(2, 5, 8, 8, dim=1),
        "keypoints": frames(2, 5, 4, 2, dim=1),
        "times": frames(5),
    }
    still = {"boxes": boxes(TWO, (8, 8)), "image": noise(3, 8, 8), "state": torch.ones(7)}
    out = ta.UniformTemporalSubsample(3, per_frame=["times"])({**leaves, **still})
    for key in leaves:
        assert (
            out[key].unique().tolist() == [0, 2, 4]
            and out[key].numel() * 5 == leaves[key].numel() * 3
        )
    assert all(out[key] is still[key] for key in still)


@pytest.mark.parametrize(
    ("leaves", "message"),
    [
        ({"video": noise(3, 8, 8)}, "finds no frames"),
        ({"times": torch.ones(5)}, r"per_frame=\['times'\]"),
        ({"flow": torch.ones(4, 2, 8, 8)}, "'flow' has to have the 5 frames"),
        ({"keypoints": torch.ones(5, 17, 2)}, "'keypoints' counts objects"),
    ],
)
def test_unclear_frames_are_refused(leaves, message):
    with pytest.raises(ta.RoleError, match=message):
        ta.UniformTemporalSubsample(3)({"video": noise(5, 3, 8, 8), **leaves})


def test_a_time_dim_is_subsampled_with_its_own_objects():
    clip = ta.collate([scene((8, 8), [[0, 0, 2, 2]] * n) for n in range(5)])
    clip.names = ["time"]
    aug = ta.Compose([ta.RandomZoomOut(p=1), ta.UniformTemporalSubsample(3), ta.RandomZoomOut(p=1)])
    out = aug(torch.stack([clip, clip]), seed=0)
    assert out.batch_size == (2, 3) and out.names == [None, "time"]
    assert [len(each) for each in out[1]["boxes"]] == [0, 2, 4]
    assert len(torch.cat(out[1]["boxes"]).unique(dim=0)) == 1
    dense = TensorDict(image=noise(2, 5, 3, 4, 4), batch_size=[2, 5], names=["n", "time"])
    assert ta.UniformTemporalSubsample(2)(dense)["image"].equal(dense["image"][:, ::4])


@pytest.mark.parametrize(
    ("call", "argument"),
    [
        ("RandomChoice([])", "transforms"),
        ("RandomChoice([Identity()], p=0.5)", "p"),
        ("RandomChoice([Identity()], p=[1, 2])", "p"),
        ("RandomChoice([Identity()], p=[0])", "p"),
        ("RandomApply([Compose([FiveCrop(4)])])", "transforms"),
        ("SomeOf([Identity()], 2)", "n"),
        ("SomeOf([Identity()] * 2, (2, 1))", "n"),
        ("Lambda(3)", "lambd"),
        ("RandomResize(8, 8)", "max_size"),
        ("RandomShortestSize([8, 0])", "min_size"),
        ("ScaleJitter((8, 8), (2, 1))", "scale_range"),
        ("RandomZoomOut(side_range=(0.5, 2))", "side_range"),
        ("RandomIoUCrop(0.8, 0.5)", "max_scale"),
        ("RandomIoUCrop(sampler_options=[])", "sampler_options"),
        ("RandomPerspective(1.5)", "distortion_scale"),
        ("ElasticTransform(sigma=-1)", "sigma"),
        ("GridDistortion(distort_limit=(-1, 1))", "distort_limit"),
        ("OpticalDistortion((-0.7, 0))", "distort_limit"),
        ("Letterbox(40_000)", "size"),
        ("Letterbox(8, position='top')", "position"),
        ("PadIfNeeded()", "min_height"),
        ("PadIfNeeded(40_000)", "min_height"),
        ("RandomShift(1.5)", "pad"),
        ("RandomRotate90(2)", "p"),
        ("ClassBalancedCrop(8, 75)", "cat_max_ratio"),
        ("FiveCrop(0)", "size"),
        ("UniformTemporalSubsample(0)", "num_samples"),
        ("ConvertBoundingBoxFormat('yolo')", "format"),
        ("SetClampingMode('auto')", "clamping_mode"),
        ("SanitizeBoundingBoxes(-1)", "min_size"),
        ("ToPILImage('BGR')", "mode"),
    ],
)
def test_bad_arguments_are_refused_when_built(call, argument):
    name = re.match(r"\w+", call)[0]
    with pytest.raises((ValueError, TypeError), match=f"{name}: {argument} has to be"):
        eval(call, dict(vars(ta)))


def test_several_crops_have_no_one_plan():
    with pytest.raises(ta.RoleError, match="FiveCrop changes the batch dims"):
        ta.Compose([ta.Resize(16), ta.FiveCrop(4)], record=True)(scene((8, 8), TWO))
