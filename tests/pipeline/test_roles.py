"""Masks, keypoints, rotated boxes, depth, flow and cameras."""

import pytest
import torch
from torchvision import tv_tensors as tv
from torchvision.transforms.v2 import functional as F

import tdaug as ta
from tests.samples import boxes, close, noise

FLIP = ta.RandomHorizontalFlip(1)
TURN = ta.RandomRotation((30, 30))


@pytest.fixture(params=["cpu", "torch"])
def run(request):
    def apply(steps, size, roles=None, **leaves):
        aug = ta.Compose(steps, roles=roles, backend=request.param)
        return aug({"image": noise(3, *size), **leaves})

    return apply


def test_masks_sample_at_pixel_centres(run):
    assert run([ta.Resize((1, 3))], (1, 9), mask=torch.arange(9)[None])["mask"].tolist() == [
        [1, 4, 7]
    ]


@pytest.mark.parametrize(
    ("roles", "fill"),
    [({"mask": ta.roles.Mask(fill=255)}, 114), (None, {tv.Mask: 255, "others": 114})],
)
def test_a_mask_has_its_own_fill(run, roles, fill):
    out = run([ta.Pad(1, fill=fill)], (2, 2), roles, mask=torch.ones(2, 2, dtype=torch.uint8))
    assert out["mask"].unique().tolist() == [1, 255] and out["image"][0, 0, 0] == 114


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(2**62 + 1, torch.int64), (2**31 - 1, torch.int32), (65535, torch.uint16), (True, torch.bool)],
)
def test_every_id_survives(run, value, dtype):
    mask = torch.full((9, 9), value, dtype=dtype)
    out = run([ta.Resize(20), TURN, ta.Pad(1)], (9, 9), mask=mask)["mask"]
    assert out.dtype == dtype and set(out.flatten().tolist()) == {0, value}


@pytest.mark.parametrize("order", [1, -1])
def test_keypoints_are_continuous(run, order):
    points = tv.KeyPoints([[1.0, 1.0]], canvas_size=(4, 4))
    out = run([ta.Resize(16), FLIP][::order], (4, 4), points=points)["points"]
    assert type(out) is tv.KeyPoints and out.canvas_size == (16, 16) and out.tolist() == [[12, 4]]


def test_pixel_indices_flip_about_the_last_pixel(run):
    roles = {"keypoints": ta.roles.Keypoints(origin="center")}
    out = run([FLIP], (4, 10), roles, keypoints=torch.tensor([[0, 1]]))
    assert out["keypoints"].tolist() == [[9, 1]]


def test_a_point_that_leaves_keeps_its_place(run):
    points, crop = torch.tensor([[1.0, 5, 1], [4, 5, 2]]), ta.Crop(0, 3, 10, 7)
    assert run([crop], (10, 10), keypoints=points)["keypoints"].tolist() == [[-2, 5, 0], [1, 5, 2]]
    assert run([crop, ta.Pad(5)], (10, 10), keypoints=points)["keypoints"][0].tolist() == [3, 10, 0]


def test_a_mirror_swaps_left_and_right(run):
    pair, roles = torch.tensor([[[2.0, 5], [6, 5]]]), {"keypoints": ta.roles.Keypoints(flip=[1, 0])}
    assert run([FLIP], (10, 10), roles, keypoints=pair)["keypoints"].tolist() == [[[4, 5], [8, 5]]]
    both = run([FLIP, ta.RandomVerticalFlip(1)], (10, 10), roles, keypoints=pair)
    assert both["keypoints"].tolist() == [[[8, 5], [4, 5]]]


def test_a_crop_keeps_a_rotated_box_s_angle(run):
    box = boxes([[50, 50, 80, 20, 20]], (100, 100), "CXCYWHR")
    [(_, _, width, _, angle)] = run([ta.Crop(40, 40, 60, 60)], (100, 100), boxes=box)["boxes"]
    assert angle == 20 and width < 80


@pytest.mark.parametrize("format", ["XYWHR", "CXCYWHR", "XYXYXYXY"])
@pytest.mark.parametrize(
    ("step", "theirs"),
    [
        (FLIP, F.horizontal_flip),
        (ta.RandomVerticalFlip(1), F.vertical_flip),
        (TURN, lambda box: F.rotate(box, 30)),
        (ta.Resize(200), lambda box: F.resize(box, [200])),
    ],
)
def test_rotated_boxes_have_torchvision_s_corners(run, format, step, theirs):
    def corners(box):
        points = F.convert_bounding_box_format(box, new_format="XYXYXYXY").view(4, 2)
        return points[points[:, 0].argsort()]

    box = boxes([[50, 45, 40, 12, 20]], (100, 100), "CXCYWHR")
    box = F.convert_bounding_box_format(box, new_format=format)
    close(corners(run([step], (100, 100), boxes=box)["boxes"]), corners(theirs(box)), atol=1e-3)


def test_hard_clamping_keeps_rotated_corners_on_the_canvas(run):
    box = boxes([[50, 50, 80, 20, 20]], (100, 100), "CXCYWHR", clamping_mode="hard")
    out = run([ta.Crop(40, 40, 60, 60)], (100, 100), boxes=box)["boxes"]
    assert F.convert_bounding_box_format(out, new_format="XYXYXYXY").min() > -1e-4


def test_flow_vectors_move_too(run):
    flow = torch.tensor([2.0, 1]).view(2, 1, 1).expand(2, 5, 5)
    assert run([FLIP, ta.Resize(10)], (5, 5), flow=flow)["flow"][:, 3, 3].tolist() == [-4, 2]
    turned = run([ta.RandomRotation((90, 90))], (5, 5), flow=flow)["flow"]
    assert turned[:, 2, 2].tolist() == [1, -2]


def test_intrinsics_project_onto_the_new_pixel(run):
    camera = torch.tensor([[100.0, 0, 40], [0, 100, 50], [0, 0, 1]])
    steps = [ta.Crop(0, 10, 100, 80), ta.Resize((50, 40))]
    assert run(steps, (100, 100), intrinsics=camera)["intrinsics"][0].tolist() == [50, 0, 15]
    point = torch.tensor([0.1, -0.2, 1])
    out = run([*steps, FLIP, TURN], (100, 100), intrinsics=camera, keypoints=(camera @ point)[:2])
    close((out["intrinsics"] @ point)[:2], out["keypoints"])


def test_depth_is_never_blended(run):
    roles = {"depth": ta.roles.Depth(invalid=-1)}
    out = run([ta.Resize((1, 4)), ta.Pad((1, 0), 7)], (1, 2), roles, depth=torch.tensor([[0.0, 2]]))
    assert out["depth"].tolist() == [[-1, 0, 0, 2, 2, -1]]


def test_only_pixels_change_in_a_robot_s_step():
    step = {"pixels": noise(9, 8, 8), "state": torch.rand(8), "action": torch.rand(4, 2)}
    out = ta.RandomCrop(8, padding=4, padding_mode="edge")(step, seed=1)
    assert out["state"] is step["state"] and out["action"] is step["action"]
    assert not torch.equal(out["pixels"], step["pixels"])


@pytest.mark.parametrize("channels", [1, 3, 20])
@pytest.mark.parametrize("steps", [[FLIP], [ta.Resize(13), TURN, ta.ColorJitter(contrast=0.4)]])
def test_channels_last_is_declared(channels, steps):
    image = noise(2, channels, 9, 21)
    aug = ta.Compose(steps, roles={"image": ta.roles.Image(layout="HWC")})
    out = aug({"image": image.movedim(1, -1).contiguous()}, seed=0)["image"]
    assert out.is_contiguous()
    assert torch.equal(out.movedim(-1, 1), ta.Compose(steps)(image, seed=0))
