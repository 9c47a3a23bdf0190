import numpy as np
import PIL.Image
import pytest
import torch
import torchvision.datasets as vision
from tensordict import TensorDict
from torch.utils.data import Subset
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional as F

import tdaug as ta
from tdaug.datasets import Coco, wrap

PICTURE = PIL.Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8))
BOXES = tv_tensors.BoundingBoxes([[1, 1, 2, 2]], format="XYWH", canvas_size=(6, 8))


@pytest.mark.parametrize("own_transform", [None, F.pil_to_tensor])
def test_an_image_folder(tmp_path, own_transform):
    for name in ("cat/1.png", "dog/1.jpg", "dog/2.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        PICTURE.convert("L" if "2" in name else "RGB").save(tmp_path / name)
    dataset = wrap(vision.ImageFolder(tmp_path, own_transform))
    assert dataset.classes == {0: "cat", 1: "dog"}
    for sample, (picture, label) in zip(dataset, vision.ImageFolder(tmp_path), strict=True):
        assert type(sample) is ta.Sample and type(sample["image"]) is tv_tensors.Image
        assert torch.equal(sample["image"], F.pil_to_tensor(picture)) and sample["label"] == label


@pytest.mark.parametrize(
    ("item", "key", "kind"),
    [
        ((PICTURE, np.int64(3)), "label", torch.Tensor),
        ((np.array(PICTURE), PICTURE.convert("P")), "mask", tv_tensors.Mask),
        ((PICTURE, BOXES), "boxes", tv_tensors.BoundingBoxes),
        ((PICTURE, {"boxes": BOXES}), "boxes", tv_tensors.BoundingBoxes),
        ({"image": PICTURE, "name": "x"}, "name", str),
        (TensorDict(image=F.pil_to_tensor(PICTURE), boxes=BOXES), "boxes", type(BOXES)),
        (PICTURE, "image", tv_tensors.Image),
    ],
)
def test_items_become_samples(item, key, kind):
    sample = wrap([item])[0]
    assert type(sample) is ta.Sample and type(sample[key]) is kind
    assert torch.equal(sample["image"], F.pil_to_tensor(PICTURE))


def test_a_target_that_could_be_anything_must_be_named():
    items = [(PICTURE, torch.ones(2, 4))]
    with pytest.raises(TypeError, match="keys="):
        wrap(items)[0]
    assert wrap(items, keys=("image", "scores"))[0]["scores"].shape == (2, 4)


def test_torchvisions_coco_gets_typed_boxes(data):
    files = data / "coco/images", data / "coco/instances.json"
    own = {sample["image_id"].item(): sample for sample in Coco(*files)}
    for sample in wrap(vision.CocoDetection(*files)):
        expected = own[int(sample["image_id"])]
        assert type(sample["boxes"]) is tv_tensors.BoundingBoxes
        assert torch.allclose(sample["boxes"], expected["boxes"])
        assert torch.equal(sample["labels"], expected["labels"])


@pytest.mark.parametrize("form", [lambda clip: clip, ta.collate])
def test_the_frames_of_a_wrapped_clip_share_their_draw(form):
    clip = TensorDict(image=torch.rand(3, 8, 8).expand(6, 3, 8, 8), batch_size=[6], names=["time"])
    cropped = wrap([form(clip)], ta.RandomCrop(4), seed=0)[0]
    assert cropped.names == ["time"]
    assert len(cropped["image"].unique(dim=0)) == 1


def test_the_epoch_reaches_through_a_subset():
    inner = ta.datasets.Shapes(1, 32, transform=ta.RandomResizedCrop(8), seed=0)
    outer = wrap(Subset(inner, [0]))
    outer.set_epoch(3)
    expected = inner.transform(inner.read(0), seed=(0, 3, 0))
    assert torch.equal(outer[0]["image"], expected["image"])
