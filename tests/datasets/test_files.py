"""Decoding at a smaller scale, which has to go unnoticed."""

import json

import numpy as np
import PIL.Image
import pytest
import torch
from torchvision import tv_tensors

import tdaug as ta
from tdaug.reading import ImageFile
from tests.store.comparing import assert_same

HEIGHT, WIDTH = 1001, 1057  # a last block of one pixel, at every scale
SHRINK = ta.Compose([ta.RandomResizedCrop(48, scale=(0.05, 1)), ta.RandomHorizontalFlip()])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Stripes, so that a shift of a few pixels shows, under each EXIF orientation."""
    folder = tmp_path_factory.mktemp("large")
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    waves = np.stack([np.sin(x / 20), np.sin(y / 20), np.sin((x + y) / 40)], -1)
    picture = PIL.Image.fromarray((128 + 120 * waves).astype(np.uint8))
    images, annotations = [], []
    for id in range(1, 9):
        exif = PIL.Image.Exif()
        exif[0x0112] = id
        picture.save(folder / f"{id}.jpg", exif=exif, quality=95, subsampling=0)
        height, width = (WIDTH, HEIGHT) if id > 4 else (HEIGHT, WIDTH)
        images.append({"id": id, "file_name": f"{id}.jpg", "height": height, "width": width})
        shape = {"bbox": [301, 203, 400, 500], "segmentation": [[301, 203, 701, 300, 500, 703]]}
        annotations.append({"image_id": id, "category_id": 1, **shape})
    tables = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "a"}]}
    (folder / "labels.json").write_text(json.dumps(tables))
    return folder


@pytest.fixture
def factors(monkeypatch):
    used, reduced = [], ImageFile.reduced
    monkeypatch.setattr(ImageFile, "reduced", lambda file, n: used.append(n) or reduced(file, n))
    return used


def both(folder, transform, index):
    dataset = ta.datasets.Coco(folder, folder / "labels.json", True, transform=transform, seed=0)
    dataset.set_epoch(0)
    reduced = dataset[index]
    dataset.reduced_decoding = False
    return reduced, dataset[index]


@pytest.mark.parametrize("index", range(8))
@pytest.mark.parametrize(
    "transform",
    [
        SHRINK,
        ta.Resize((40, 50)),
        ta.Compose([ta.RandomVerticalFlip(1), ta.Resize(200), ta.Pad(9), ta.RandomRotation(30)]),
        ta.Compose([ta.Resize(100), lambda sample: sample, ta.CenterCrop(80)]),
    ],
)
def test_annotations_are_identical_and_pixels_close(folder, factors, transform, index):
    reduced, full = both(folder, transform, index)
    assert len(factors) == 1 and type(reduced["image"]) is tv_tensors.Image
    assert_same(reduced.exclude("image"), full.exclude("image"))
    # On these stripes, a shift of one source pixel changes the mean by 3.
    assert (reduced["image"].float() - full["image"]).abs().mean() < 1


def test_a_subclass_that_reads_differently_is_not_bypassed(folder):
    class Dark(ta.datasets.Coco):
        def read(self, index):
            sample = super().read(index)
            return sample.set("image", sample["image"] * 0)

    assert not Dark(folder, folder / "labels.json", transform=SHRINK)[0]["image"].any()


def test_the_scale_follows_the_shrink(folder, factors):
    for side in (600, 300, 200, 100, 40):
        both(folder, ta.Resize(side), 0)
    assert factors == [2, 4, 8]


@pytest.mark.parametrize(
    "transform",
    [
        ta.CenterCrop(64),
        ta.Resize((40, 900)),
        ta.Resize(40, antialias=False),
        ta.Compose([]),
        ta.Compose([ta.ColorJitter(contrast=0.5), ta.Resize(40)]),
        ta.Compose([ta.Pad(50, fill=255), ta.Resize(40)]),
        ta.Compose([lambda sample: sample.set("sum", sample["image"].sum()), ta.Resize(40)]),
        ta.Compose([ta.Resize(40)], keys=["boxes", "masks"]),
        ta.Compose([ta.Resize(40)], roles={"image": ta.roles.Mask(per_object=False)}),
        lambda sample: SHRINK(sample),
    ],
)
def test_anything_else_gets_the_whole_image(folder, factors, transform):
    assert_same(*both(folder, transform, 5))
    assert not factors


def test_what_the_crop_cut_away_stays_away(tmp_path, factors):
    pixels = np.full((1024, 1024, 3), 255, np.uint8)
    pixels[256:768, 256:768] = 0
    PIL.Image.fromarray(pixels).save(tmp_path / "a.jpg", quality=100)
    image = {"id": 0, "file_name": "a.jpg", "height": 1024, "width": 1024}
    (tmp_path / "a.json").write_text(json.dumps({"images": [image]}))
    aug = ta.Compose([ta.CenterCrop(512), ta.Resize(32)])
    sample = ta.datasets.Coco(tmp_path, tmp_path / "a.json", transform=aug)[0]
    assert factors == [8] and torch.count_nonzero(sample["image"]) == 0
