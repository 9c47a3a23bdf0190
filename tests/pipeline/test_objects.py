"""Boxes, instance masks and the rows that follow them."""

import pytest
import torch
from tensordict import TensorDict
from torchvision import tv_tensors as tv
from torchvision.transforms.v2.functional import convert_bounding_box_format

import tdaug as ta
from tests.samples import boxes, close, noise, painted, scene

TWO = [[0, 0, 2, 2], [5, 5, 7, 7]]
CORNER = ta.Crop(4, 4, 4, 4)
FLIP = ta.RandomHorizontalFlip(1)


def turn(degrees):
    return ta.RandomRotation((degrees, degrees))


@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_a_dropped_object_takes_all_its_rows(backend):
    points = torch.tensor([[[1.0, 1, 2]], [[6, 6, 2]]])
    sample = scene((8, 8), TWO, masks=painted((8, 8), TWO), keypoints=points, names=["a", "b"])
    sample["iscrowd"] = torch.tensor([0, 1])
    out = ta.Compose([CORNER], roles={"names": ta.roles.PerObject()}, backend=backend)(sample)
    assert out["boxes"].tolist() == [[1, 1, 3, 3]] and out["boxes"].canvas_size == (4, 4)
    assert (out["labels"].tolist(), out["iscrowd"].tolist(), out["names"]) == ([1], [1], ["b"])
    assert torch.equal(out["masks"], painted((4, 4), [[1, 1, 3, 3]]))
    assert out["keypoints"].tolist() == [[[2, 2, 2]]]
    assert ta.Crop(3, 3, 1, 1)(out)["names"] == []  # the role has travelled with the sample


def test_a_whole_image_mask_keeps_its_leading_dim():
    out = CORNER(scene((10, 10), TWO[:1], mask=tv.Mask(torch.ones(1, 10, 10))))
    assert out["boxes"].shape == (0, 4) and out["mask"].shape == (1, 4, 4)


def test_each_group_is_filtered_by_its_own_boxes():
    def group(rows):
        return TensorDict({"boxes": boxes(rows, (8, 8)), "id": torch.tensor([1, 2])}, [2])

    out = CORNER(TensorDict(image=noise(3, 8, 8), objects=group(TWO), proposals=group(TWO[::-1])))
    assert out["objects", "id"].tolist() == [2] and out["proposals", "id"].tolist() == [1]
    assert out["objects"].batch_size == (1,)


def test_an_overhanging_box_is_clipped():
    out = FLIP(scene((10, 10), [[5, 5, 10.03, 8], [0, 0, 10, 10]]))
    assert out["boxes"].tolist() == [[0, 5, 5, 8], [0, 0, 10, 10]]


@pytest.mark.parametrize("with_masks", [True, False])
def test_area_is_kept_up_to_date(with_masks):
    sample = scene((20, 20), [[0, 0, 10, 10]], area=torch.tensor([100.0]))
    if with_masks:
        sample["masks"] = painted((20, 20), [[0, 0, 10, 10]])
    assert ta.Resize(40)(sample)["area"].tolist() == [400]
    assert ta.Crop(0, 5, 20, 15)(sample)["area"].tolist() == [50]


def test_opposite_turns_do_not_grow_a_box():
    out = ta.Compose([turn(45), turn(-45)])(scene((100, 100), [[40, 40, 60, 60]]))
    close(out["boxes"], [[40, 40, 60, 60]])


def test_what_a_crop_removed_stays_removed():
    sample = scene((10, 10), [[0, 0, 4, 4]])
    sample["image"].fill_(9)
    out = ta.Compose([ta.Crop(0, 2, 10, 8), ta.Pad((2, 0, 0, 0), fill=5)])(sample)
    assert out["boxes"].tolist() == [[2, 0, 4, 4]]
    assert out["image"][0, 0].tolist() == [5, 5] + [9] * 8


def test_only_a_cut_drops_an_object():
    slivers = scene((100, 100), [[10, 10, 10.5, 20], [30, 30, 30, 30], [200, 200, 300, 300]])
    assert len(ta.Compose([ta.Resize(10), FLIP, ta.Pad(3)])(slivers)["boxes"]) == 3
    assert ta.Crop(5, 5, 50, 50)(slivers)["labels"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({}, [1, 2]),
        ({"min_size": 0}, [0, 1, 2]),
        ({"min_size": 3}, [2]),
        ({"min_visibility": 0.5}, [2]),
    ],
)
def test_limits_on_what_is_left(options, left):
    sample = scene((20, 20), [[0, 0, 10.5, 9], [0, 0, 12, 9], [8, 0, 20, 9], [0, 0, 10, 9]])
    assert ta.Compose([ta.Crop(0, 10, 20, 10)], **options)(sample)["labels"].tolist() == left


def test_an_object_goes_when_nothing_of_its_mask_is_left():
    masks = painted((8, 8), [[0, 0, 8, 2], [5, 5, 7, 7], [0, 0, 0, 0]])
    out = CORNER(scene((8, 8), [[0, 0, 8, 8]] * 3, masks=masks))
    assert out["labels"].tolist() == [1, 2] and len(out["masks"]) == 2


def test_masks_alone_form_a_group():
    sample = ta.Sample(image=noise(3, 8, 8), masks=painted((8, 8), TWO), labels=torch.arange(2))
    assert CORNER(sample)["labels"].tolist() == [1]
    assert ta.Resize(1)(sample)["labels"].tolist() == [0, 1]


def test_a_mask_may_reach_past_its_box():
    out = CORNER(scene((8, 8), TWO[1:], masks=painted((8, 8), [[0, 0, 8, 8]])))
    assert out["masks"].all()


@pytest.mark.parametrize("format", ["XYWH", "CXCYWH"])
@pytest.mark.parametrize("normalized", [False, True])
def test_every_upright_format_agrees(format, normalized):
    sample = scene((40, 60), [[3, 5, 30, 22], [40, 20, 60, 40], [0, 0, 4, 4]])
    steps = [ta.Crop(5, 6, 30, 50), turn(20), FLIP, ta.Resize((20, 80))]
    want = convert_bounding_box_format(ta.Compose(steps)(sample)["boxes"], new_format=format)
    given = convert_bounding_box_format(sample["boxes"], new_format=format)
    old, new = (torch.tensor(unit * 2) if normalized else 1 for unit in ((60, 40), (80, 20)))
    sample["boxes"] = given / old
    out = ta.Compose(steps, roles={"boxes": ta.roles.Boxes(format, normalized)})(sample)
    assert type(out["boxes"]) is torch.Tensor
    close(out["boxes"] * new, want)


def test_boxes_without_clamping_keep_their_overhang():
    sample = scene((8, 8), TWO)
    sample["boxes"] = boxes([[0, 0, 2, 2], [2, 2, 9, 6]], (8, 8), clamping_mode=None)
    assert CORNER(sample)["boxes"].tolist() == [[-2, -2, 5, 2]]


def test_no_objects():
    sample = scene((8, 8), [], masks=painted((8, 8), []))
    for given in (sample["boxes"], tv.BoundingBoxes([], format="XYXY", canvas_size=(8, 8))):
        sample["boxes"] = given
        out = ta.Compose([turn(10), CORNER])(sample)
        assert out["boxes"].shape == (0, 4) and out["masks"].shape == (0, 4, 4)


def test_rows_follow_boxes_that_keys_names():
    out = ta.Compose([CORNER], keys=["image", "boxes"])(scene((8, 8), TWO))
    assert out["labels"].tolist() == [1]


def test_boxes_refitted_to_masks():
    disc = (torch.cartesian_prod(*[torch.arange(64.0)] * 2) - 31.5).norm(dim=1).view(1, 64, 64) < 10
    sample = scene((64, 64), [[22, 22, 42, 42]], masks=tv.Mask(disc))
    assert ta.Compose([turn(45)])(sample)["boxes"][0, 0] < 19
    close(ta.Compose([turn(45)], refit_boxes=True)(sample)["boxes"], [[22, 22, 42, 42]], atol=1)
