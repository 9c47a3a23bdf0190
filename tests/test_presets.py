import pytest
import torch
from tensordict import TensorDict

import tdaug as ta
from tests.samples import boxes, close, noise, scene

PHOTO = {"image": noise(3, 120, 160)}
OBJECTS = scene((120, 160), [[40, 30, 120, 90]])
SHAPES = {
    "imagenet": (PHOTO, (224, 224), (224, 224)),
    "imagenet_v2": ({**PHOTO, "label": 3}, (176, 176), (224, 224)),
    "cifar": ({"image": noise(3, 32, 32)}, (32, 32), (32, 32)),
    "ssd": (OBJECTS, None, (120, 160)),
    "lsj": (OBJECTS, (1024, 1024), (120, 160)),
    "detr": (OBJECTS, None, (800, 1066)),
    "rt_detr": (OBJECTS, (640, 640), (640, 640)),
    "yolo": (OBJECTS, (640, 640), (640, 640)),
    "segmentation": ({**PHOTO, "mask": noise(120, 160) // 64}, (480, 480), (520, 693)),
    "pose": (OBJECTS, (256, 192), (256, 192)),
}


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize("name", SHAPES)
def test_sizes_and_units(name, train):
    sample, *sizes = SHAPES[name]
    for out in getattr(ta.presets, name)(train)(ta.collate([sample] * 2), seed=0):
        assert out["image"].dtype == torch.float32
        assert sizes[not train] in (None, out["image"].shape[1:])
        if name in ("detr", "rt_detr", "yolo"):
            assert out["boxes"].format.name == "CXCYWH" and (out["boxes"] <= 1).all()


def test_yolo_ends_with_one_letterboxed_image():
    aug = ta.presets.yolo(size=64, source=[OBJECTS], mosaic_epochs=5)
    assert max(len(aug(OBJECTS, seed=seed)["boxes"]) for seed in range(5)) > 1
    aug.set_epoch(5)
    for seed in range(5):
        out = aug(OBJECTS, seed=seed)
        assert out["image"].shape == (3, 64, 64)
        close(out["boxes"][:, :2], [[0.5, 0.5]], 0.11)


def test_segmentation_pads_with_the_ignored_id():
    sample = {**PHOTO, "mask": torch.ones(120, 160, dtype=torch.uint8)}
    mask = ta.presets.segmentation(base_size=20, crop_size=64)(sample)["mask"]
    assert mask.dtype == torch.int64 and mask.unique().tolist() == [1, 255]


def test_pose_centres_the_box_with_a_margin():
    out = ta.presets.pose(False)({**PHOTO, "boxes": boxes([[50, 20, 110, 100]], (120, 160))})
    close(out["boxes"], [[19.2, 25.6, 172.8, 230.4]])


def test_pose_does_not_mirror_a_bare_skeleton_unswapped():
    box = boxes([[50, 20, 110, 100]], (120, 160))
    with pytest.raises(ta.RoleError, match=r"'keypoints'.*flip="):
        ta.presets.pose()({**PHOTO, "boxes": box, "keypoints": torch.ones(17, 3)})


def test_raft_scales_the_flow_with_the_frames():
    sample = {"image1": PHOTO["image"], "image2": PHOTO["image"], "flow": torch.ones(2, 120, 160)}
    outs = [ta.presets.raft(size=(64, 96), scale=(1, 1))(sample, seed=s) for s in range(12)]
    assert all(out["image2"].shape == (3, 64, 96) and -1 <= out["image1"].min() < 0 for out in outs)
    lengths = [out["flow"].abs().mean().item() for out in outs]
    assert all(n == 1 or 1.7 < n < 2.32 for n in lengths) and max(lengths) > 1


def test_views_of_the_self_supervised_recipes():
    out = ta.presets.dino()(PHOTO)
    assert sorted(view["image"].size(-1) for view in out.values()) == [96] * 8 + [224] * 2
    out = ta.presets.simclr()(PHOTO, seed=0)
    assert not out["view1", "image"].equal(out["view2", "image"])


def test_observations_and_cameras_draw_apart():
    frames = noise(8, 3, 20, 20)
    td = TensorDict({"pixels": frames, "next": {"pixels": frames}, "action": torch.ones(8, 2)}, [8])
    for aug in (ta.presets.drq(), ta.presets.lerobot(cameras=["pixels", ("next", "pixels")])):
        out = aug(td, seed=0)
        assert not out["pixels"].equal(out["next", "pixels"]) and out["action"].equal(td["action"])


@pytest.mark.parametrize("train", [160, "val", None])
def test_only_a_bool_says_whether_to_train(train):
    with pytest.raises(TypeError, match="True or False"):
        ta.presets.imagenet(train)


def test_drq_does_not_shift_the_channels_of_channels_last_frames():
    frames, aug = noise(4, 20, 20, 3), ta.presets.drq(keys=["pixels"])
    with pytest.raises(ta.RoleError, match="channels-last"):
        aug(TensorDict({"pixels": frames}, [4]))
    last = ta.Sample({"pixels": frames}, [4], roles={"pixels": ta.roles.Image("HWC")})
    first = TensorDict({"pixels": frames.movedim(-1, 1)}, [4])
    assert aug(last, seed=0)["pixels"].movedim(-1, 1).equal(aug(first, seed=0)["pixels"])
