"""Samples that are laid out in less usual ways: nested rows, lists, and boxes in other units."""

import pytest
import torch
from tensordict import TensorDict
from torchvision.transforms import v2

import tdaug as ta
from tests.samples import boxes, noise, painted, scene

TWO = [[0, 0, 2, 2], [5, 5, 7, 7]]
CORNER, FLIP = ta.Crop(4, 4, 4, 4), ta.RandomHorizontalFlip(1)


def table(**leaves):
    return TensorDict(leaves, [2])


def with_objects(**leaves):
    return ta.Sample(image=noise(3, 8, 8), objects=table(boxes=boxes(TWO, (8, 8)), **leaves))


def test_strings_and_inner_nodes_follow_their_objects():
    out = CORNER(with_objects(name=["a", "b"], source="x", more=table(id=torch.arange(2))))[
        "objects"
    ]
    assert (out["name"], out["source"], out["more", "id"].tolist()) == (["b"], "x", [1])
    assert out.batch_size == out["more"].batch_size == (1,)


def test_a_node_of_rows_beside_boxes_is_declared_and_then_follows():
    sample = scene((8, 8), TWO, extra=table(a=torch.arange(2), b=torch.arange(2)))
    sample["proposals"] = table(boxes=boxes(TWO[::-1], (8, 8)))
    with pytest.raises(ta.RoleError, match=r"\('extra', 'a'\) sits beside 'boxes'"):
        CORNER(sample)
    out = ta.Compose([CORNER], roles={"extra": ta.roles.PerObject()})(sample)["extra"]
    assert out.batch_size == (1,) and out["a"].tolist() == out["b"].tolist() == [1]


def test_a_dense_batch_with_groups_comes_out_ragged():
    rows = torch.tensor([TWO, [TWO[1]] * 2])
    objects = TensorDict(boxes=rows, id=torch.arange(4).view(2, 2), batch_size=[2, 2])
    dense = TensorDict(image=noise(2, 3, 8, 8), objects=objects, batch_size=[2])
    out = ta.Compose([CORNER], roles={("objects", "boxes"): ta.roles.Boxes("XYXY")})(dense)
    assert [each.tolist() for each in out["objects", "id"]] == [[1], [2, 3]]


def test_a_video_s_objects_keep_their_frames():
    masks = painted((8, 8), TWO)[:, None].expand(2, 3, 8, 8)
    out = CORNER(scene((8, 8), TWO, video=noise(3, 3, 8, 8), masks=masks, mask=noise(3, 8, 8)))
    assert out["masks"].shape == (1, 3, 4, 4) and out["mask"].shape == (3, 4, 4)


def test_the_area_of_skeletons_grows_too():
    sample = {"image": noise(3, 8, 8), "keypoints": torch.ones(1, 5, 3), "area": torch.ones(1)}
    assert ta.Resize(16)(sample)["area"].tolist() == [4]


def test_an_earlier_pipeline_does_not_vouch_for_a_leaf():
    sample = ta.ColorJitter(0.1)(with_objects(gt_box=torch.ones(2, 4)))
    with pytest.raises(ta.RoleError, match="named like an annotation"):
        FLIP(sample)


def declaring(step, key, role):
    return ta.Compose([step], roles={key: role})


@pytest.mark.parametrize(
    ("aug", "sample", "message"),
    [
        (
            FLIP,
            {"video": noise(2, 3, 8, 8), "tracks": [boxes(TWO, (8, 8)), boxes(TWO[:1], (8, 8))]},
            "'tracks' is a list of things on the canvas",
        ),
        (
            FLIP,
            {"video": noise(2, 3, 8, 8), "tracks": [boxes(TWO, (8, 8)), boxes(TWO, (8, 8))]},
            "'tracks' is a list of things on the canvas",
        ),
        (
            FLIP,
            (noise(3, 8, 8), [{"bbox": [0, 0, 2, 2], "category_id": 1}]),
            "'target' is a list of things on the canvas",
        ),
        (
            ta.Compose([v2.RandomHorizontalFlip(1)]),
            {"image": noise(3, 8, 8), "normals": noise(3, 8, 8)},
            "'normals' has the image's height and width, and torchvision's RandomHorizontalFlip",
        ),
        (
            FLIP,
            {"video": noise(2, 3, 8, 8), "gt_boxes": [torch.ones(2, 4), torch.ones(1, 4)]},
            "'gt_boxes' is a list of things on the canvas",
        ),
        (ta.Compose([v2.Resize(4)]), noise(8, 8, 3), "looks channels-last"),
        (
            ta.Compose([v2.Resize(4)]),
            {"image": noise(3, 4, 4), "boxes": boxes(TWO, (8, 8))},
            "'boxes' has canvas_size",
        ),
        (
            ta.Compose([v2.Resize(4)]),
            {"image": noise(3, 8, 8), "gt_boxes": torch.ones(1, 4)},
            "'gt_boxes' is named like an annotation",
        ),
        (
            declaring(FLIP, "boxes", ta.roles.Boxes(None, True)),
            scene((8, 8), TWO),
            "look like pixels",
        ),
        (
            declaring(FLIP, ("objects", "keypoints"), ta.roles.Keypoints([1, 0])),
            with_objects(keypoints=torch.ones(2, 2)),
            "a joint for each entry of flip=",
        ),
        (
            ta.Compose([FLIP], refit_boxes=True),
            scene((8, 8), TWO, masks=painted((8, 8), TWO[:1])),
            "'masks' has 1 rows",
        ),
        (ta.ToPILImage(), {"photo": noise(3, 8, 8)}, "nothing to transform.*'photo'"),
        (ta.Lambda(abs), {"photo": noise(3, 8, 8)}, "nothing to transform.*'photo'"),
        (
            ta.ConvertBoundingBoxFormat("XYWH"),
            {"image": noise(3, 8, 8), "gt_boxes": torch.ones(1, 4)},
            "'gt_boxes' is named like an annotation",
        ),
        (
            ta.SanitizeBoundingBoxes(),
            {"image": noise(3, 4, 4), "boxes": boxes(TWO, (8, 8))},
            "'boxes' has canvas_size",
        ),
    ],
)
def test_refused(aug, sample, message):
    with pytest.raises(ta.RoleError, match=message):
        aug(sample)


def test_torchvision_moves_the_image_past_what_is_not_on_the_canvas():
    sample = {"image": noise(3, 8, 8), "state": torch.ones(4), "notes": [{"by": "hand", 1: 2}]}
    out = ta.Compose([v2.RandomHorizontalFlip(1)])(sample)
    assert torch.equal(out["image"], sample["image"].flip(-1))
    assert out["notes"] == sample["notes"]
