"""Each ambiguity is an error that names the key and the fix."""

import pytest
import torch
from torchvision import tv_tensors as tv

import tdaug as ta
from tests.samples import boxes, noise, scene

BOX = [[1, 1, 5, 5]]
NEVER_CROP = ta.RandomApply([ta.RandomCrop(4)], p=0)
NEVER_FLIP = ta.RandomHorizontalFlip(0)
FLOATS = ta.ToDtype(torch.float32, scale=True)
JITTER = ta.ColorJitter(0.4)


def with_box(**leaves):
    return scene((8, 8), BOX, **leaves)


@pytest.mark.parametrize(
    ("aug", "sample", "message"),
    [
        (ta.Resize(4), {"image": torch.ones(5)}, r"'image' has shape \(5,\).*C, H, W"),
        (ta.Resize(4), {"state": torch.ones(3, 8, 8)}, "nothing to transform.*'state'"),
        (JITTER, {"mask": torch.ones(8, 8)}, "nothing to transform"),
        (ta.Resize(4), {"image": noise(8, 8, 3)}, "'image'.*channels-last.*HWC"),
        (ta.Resize(4), {"image": torch.ones(3, 8, 8).long()}, "'image'.*int64"),
        (ta.Resize(4), {"image": noise(3, 0, 8)}, "'image'.*no pixels"),
        (NEVER_CROP, with_box(weights=torch.ones(1)), "'weights'.*RandomCrop.*PerObject"),
        (NEVER_CROP, with_box(weights=torch.ones(7)), "'weights'.*RandomCrop.*Keep"),
        (NEVER_CROP, with_box(label=torch.ones(1)), "'label' sits beside 'boxes'"),
        (NEVER_CROP, with_box(names=["a"]), "'names' sits beside"),
        (NEVER_CROP, with_box(parts=tv.Mask(torch.ones(1, 8, 8))), "'parts'.*per_object"),
        (NEVER_CROP, with_box(labels=torch.ones(2)), "'labels' has 2 rows.*'boxes' has 1"),
        (NEVER_FLIP, with_box(edges=torch.ones(8, 8)), "'edges' has the image's height.*Mask"),
        (NEVER_FLIP, with_box(normals=torch.ones(8, 8, 3)), "'normals' has the image's height"),
        (NEVER_FLIP, with_box(gt_boxes=torch.ones(1, 4)), "'gt_boxes'.*Boxes"),
        (NEVER_FLIP, with_box(hand_keypoints=torch.ones(4, 2)), "'hand_keypoints'.*Keypoints"),
        (NEVER_FLIP, with_box(boxes=torch.ones(1, 4)), "'boxes' is a plain tensor.*ta.collate"),
        (NEVER_FLIP, with_box(boxes=boxes(BOX, (8, 9))), r"'boxes' has canvas_size \(8, 9\)"),
        (NEVER_FLIP, with_box(boxes=boxes([[1, 1, 2, torch.nan]], (8, 8))), "'boxes' holds a NaN"),
        (NEVER_FLIP, with_box(mask=torch.ones(4, 4)), r"'mask' has size \(4, 4\).*keys="),
        (NEVER_FLIP, with_box(keypoints=torch.ones(1, 17, 3)), "'keypoints'.*COCO_FLIP"),
        (NEVER_FLIP, with_box(keypoints=torch.ones(3, 4)), "'keypoints' has shape"),
        (NEVER_FLIP, with_box(flow=torch.ones(3, 8, 8)), "'flow' has shape"),
        (NEVER_FLIP, {"intrinsics": torch.eye(3)}, "size of the canvas.*'intrinsics'"),
        (
            ta.Pad(1, padding_mode="reflect"),
            with_box(flow=torch.ones(2, 8, 8)),
            "'flow'.*wrong way",
        ),
        (ta.Resize(400), with_box(boxes=boxes(BOX, (8, 8), dtype=torch.int8)), "'boxes'.*int8"),
        (ta.Compose([JITTER], roles={"imgae": ta.roles.Image()}), with_box(), "'imgae'.*'image'"),
        (ta.Compose([JITTER], keys=["image", "left"]), with_box(), "keys= names 'left'"),
        (
            ta.Compose([NEVER_FLIP], roles={"boxes": ta.roles.Boxes("XYWH")}),
            with_box(),
            "XYWH.*XYXY",
        ),
        (
            ta.Compose([NEVER_FLIP], keys=["image", "boxes"]),
            with_box(masks=torch.ones(1, 8, 8)),
            "leaves out 'masks'",
        ),
        (
            ta.Compose([FLOATS, ta.Normalize(0.5, 0.5), ta.RandomApply([JITTER], p=0)]),
            with_box(),
            "ColorJitter comes after Normalize.*'image'",
        ),
        (JITTER, {"image": torch.full((3, 4, 4), 100.0)}, "'image'.*runs from 100 to 100"),
        (ta.ToDtype(torch.uint8, True), {"image": torch.full((3, 4, 4), 100.0)}, "runs from 100"),
        (ta.Compose([ta.ToDtype(torch.float32), JITTER]), with_box(), "'image'.*scale=False"),
        (ta.Normalize(0.5, 0.5), with_box(), "'image' is torch.uint8.*ToDtype"),
        (ta.Compose([FLOATS, ta.Normalize([0, 0], [1, 1])]), with_box(), "'image' has 3 channels"),
        (ta.ColorJitter(hue=0.1), {"image": noise(9, 8, 8)}, "'image' has 9 channels"),
        (ta.Pad(1, fill=(1, 2)), with_box(), "'image' has 3 channels"),
        (ta.Pad(1, fill=300), with_box(), "'image'.*cannot hold the fill 300"),
        (
            ta.Compose([ta.Pad(1)], roles={"mask": ta.roles.Mask(fill=-1)}),
            with_box(mask=noise(8, 8)),
            "'mask'.*cannot hold the fill -1",
        ),
        (
            ta.Compose([JITTER], backend="cpu"),
            {"image": torch.ones(3, 4, 4, requires_grad=True)},
            "'image'.*gradient",
        ),
    ],
)
def test_refused(aug, sample, message):
    for _ in range(2):  # and again, once the layout is cached
        with pytest.raises(ta.RoleError, match=f"(?s){message}"):
            aug(sample)


def test_what_no_step_can_get_wrong_is_left_alone():
    weights, edges = torch.ones(7), torch.ones(8, 8)
    assert ta.Resize(4)(with_box(weights=weights))["weights"] is weights
    assert JITTER(with_box(edges=edges, boxes=torch.ones(1, 4)))["edges"] is edges
    assert JITTER({"a": tv.Image(noise(3, 4, 4)), "b": tv.Image(noise(3, 9, 9))})["b"].shape[1] == 9


def test_resampling_overshoot_is_clamped():
    assert ta.ColorJitter((0.5, 0.5))(torch.full((3, 2, 2), 1.2)).unique().tolist() == [0.5]


def test_a_huge_canvas_is_refused_before_it_is_allocated():
    with pytest.raises(ValueError, match="1,073,741,824 pixels"):
        ta.Pad(100_000)(noise(3, 8, 8))
    with pytest.raises(ValueError, match="pad_if_needed"):
        ta.RandomCrop(9)(noise(3, 8, 8))
