import colorsys

import pytest
import torch
from torchvision import tv_tensors
from torchvision.ops import masks_to_boxes

from tdaug.datasets import Shapes


@pytest.mark.parametrize("size", [128, (40, 72), 16])
def test_labels_are_exact(size):
    for sample in Shapes(
        25, size, masks=True, keypoints=True, objects=(1, 5), rotation=(-180, 180)
    ):
        boxes, masks = sample["boxes"], sample["masks"]
        assert type(boxes) is tv_tensors.BoundingBoxes and boxes.dtype == torch.float32
        assert boxes.canvas_size == sample["image"].shape[1:] == masks.shape[1:]
        assert torch.equal(boxes, masks_to_boxes(masks) + torch.tensor([0, 0, 1, 1]))
        assert torch.equal(sample["area"], masks.sum((1, 2)).float())
        assert masks.sum(0).max() == 1
        if size == 128:
            for mask, joints in zip(masks, sample["keypoints"].long(), strict=True):
                assert mask[joints[:, 1], joints[:, 0]].all()


def test_masks_and_keypoints_lie_where_the_pixels_are():
    for sample in Shapes(10, masks=True, keypoints=True, scale=(0.3, 0.4)):
        image = sample["image"].float()
        saturated = 1 - image.amin(0) / image.amax(0) > 0.5
        covered = sample["masks"].any(0)
        assert not (saturated & ~covered).any()
        assert (saturated & covered).sum() > 0.9 * covered.sum()
        x, y, _ = sample["keypoints"][:, 1:].long().unbind(-1)
        assert image.amax(0)[y, x].max() < 64


def test_a_scene_depends_only_on_its_index_and_scene_seed():
    image = Shapes(5, 64)[3]["image"]
    assert torch.equal(image, Shapes(9, 64, masks=True, seed=4)[3]["image"])
    assert not torch.equal(image, Shapes(5, 64)[2]["image"])
    assert not torch.equal(image, Shapes(5, 64, scene_seed=1)[3]["image"])


def test_pose_and_colour_follow_their_ranges():
    options = {"rotation": (90, 90), "hue": (0.3, 0.35), "brightness": (0.4, 0.5)}
    for sample in Shapes(5, masks=True, keypoints=True, **options):
        mouth, left, right = sample["keypoints"].unbind(1)
        assert (mouth[:, 0] > left[:, 0]).all() and (left[:, 1] < right[:, 1]).all()
        assert sample["image"].max() <= 128
        colour = sample["image"][:, sample["masks"][0].bool()].float().mean(1)
        assert 0.29 < colorsys.rgb_to_hsv(*colour.tolist())[0] < 0.36


def test_an_empty_scene_keeps_its_trailing_shapes():
    sample = Shapes(1, 32, masks=True, keypoints=True, objects=(0, 0))[0]
    shapes = [tuple(sample[key].shape) for key in ("boxes", "labels", "masks", "keypoints")]
    assert shapes == [(0, 4), (0,), (0, 32, 32), (0, 3, 3)]


def test_the_least_number_of_objects_is_met():
    assert len(Shapes(1, objects=(30, 30))[0]["boxes"]) == 30
    with pytest.raises(ValueError, match="do not fit"):
        Shapes(1, 8, objects=(30, 30))[0]


@pytest.mark.parametrize("options", [{"scale": (0.5, 0.1)}, {"hue": 0.5}, {"size": 10**6}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Shapes(**options)
