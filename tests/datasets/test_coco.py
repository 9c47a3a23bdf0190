import json

import numpy as np
import PIL.Image
import pytest
import torch
from hypothesis import given
from hypothesis.extra.numpy import arrays
from pycocotools import mask as rle
from pycocotools.coco import COCO
from torchvision import tv_tensors

import tdaug as ta
from tdaug.datasets import Coco
from tdaug.datasets.outlines import Outlines, parse_outline

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


def tables(**annotation):
    return {
        "images": [
            {"id": 7, "file_name": "a.png", "height": 6, "width": 8},
            {"id": 3, "file_name": "a.png", "height": 6, "width": 8},
        ],
        "categories": [{"id": 5, "name": "żółw"}, {"id": 2, "name": "cat"}],
        "annotations": [
            {"id": 1, "image_id": 3, "category_id": 5, "bbox": [1, 2, 4, 3]}
            | {"segmentation": [[1, 2, 5, 2, 5, 5, 1, 5]]}
            | annotation
        ],
    }


@pytest.fixture
def coco(tmp_path):
    PIL.Image.new("RGB", (8, 6)).save(tmp_path / "a.png")

    def make(content, encoding="utf-8", **options):
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        (tmp_path / "labels.json").write_text(text, encoding=encoding)
        return Coco(tmp_path, tmp_path / "labels.json", **options)

    return make


@pytest.mark.parametrize(
    ("images", "file"),
    [
        ("coco/images", "coco/instances.json"),
        ("coco/panoptic_rle/images", "coco/panoptic_rle/instances_rle.json"),
        ("voc/labelme", "voc/labelme/coco_annotations.json"),
    ],
)
def test_real_files_match_pycocotools(data, images, file):
    dataset, reference = Coco(data / images, data / file, masks=True), COCO(data / file)
    assert dataset.classes == {id: category["name"] for id, category in reference.cats.items()}
    for sample, (id, image) in zip(dataset, reference.imgs.items(), strict=True):
        objects = reference.imgToAnns[id]
        assert sample["image_id"] == id
        pixels = np.array(PIL.Image.open(data / images / image["file_name"]).convert("RGB"))
        assert np.array_equal(sample["image"].permute(1, 2, 0), pixels)
        boxes = [[x, y, x + w, y + h] for x, y, w, h in (o["bbox"] for o in objects)]
        assert torch.equal(sample["boxes"], torch.tensor(boxes).view(-1, 4).float())
        assert sample["labels"].tolist() == [o["category_id"] for o in objects]
        assert sample["iscrowd"].tolist() == [o["iscrowd"] for o in objects]
        assert torch.equal(sample["area"], torch.tensor([o["area"] for o in objects]).float())
        for mask, found in zip(sample["masks"], objects, strict=True):
            assert np.array_equal(mask, reference.annToMask(found))


def test_real_keypoints_carry_their_flip(data):
    file = data / "coco/person_keypoints.json"
    reference = COCO(file)
    for sample in Coco(data / "coco/images", file, keypoints=True):
        objects = reference.imgToAnns[sample["image_id"].item()]
        assert sample["keypoints"].shape == (len(objects), 17, 3)
        assert sample["keypoints"].flatten(1).tolist() == [o["keypoints"] for o in objects]
        assert sample.roles["keypoints"] == ta.roles.Keypoints(flip=ta.roles.COCO_FLIP)


@given(arrays(bool, (37, 23)))
def test_compressed_runs_decode_to_their_mask(mask):
    counts = rle.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    outline = parse_outline({"size": [37, 23], "counts": counts}, (37, 23))
    assert np.array_equal(Outlines([outline]).masks(slice(0, 1), (37, 23))[0], mask)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_small_file(coco, encoding):
    dataset = coco(tables(), encoding, masks=True)
    empty, sample = dataset
    assert (empty["boxes"].shape, empty["masks"].shape) == ((0, 4), (0, 6, 8))
    assert type(sample) is ta.Sample and type(sample["masks"]) is tv_tensors.Mask
    assert sample["boxes"].tolist() == [[1, 2, 5, 5]] and sample["boxes"].canvas_size == (6, 8)
    assert sample["masks"][0, 2:5, 1:5].all() and sample["masks"].sum() == sample["area"] == 12
    assert dataset.classes[sample["labels"].item()] == "żółw"


def test_contiguous_labels(coco):
    dataset = coco(tables(), contiguous=True)
    assert dataset.classes == {0: "cat", 1: "żółw"} and dataset[1]["labels"].tolist() == [1]


def test_image_ids_may_be_text(coco):
    content = tables(image_id="b")
    content["images"][1]["id"] = "b"
    assert coco(content)[1]["image_id"] == "b"


def test_editing_a_sample_leaves_the_dataset_alone(coco):
    dataset = coco(tables())
    for key in ("boxes", "labels", "area", "image_id"):
        dataset[1][key].zero_()
        assert dataset[1][key].any()


@pytest.mark.parametrize(
    ("names", "flip"),
    [
        (["Left Ear", "nose", "Right Ear"], (2, 1, 0)),
        (["tail", "paw_r", "paw_l"], (0, 2, 1)),
        (["a", "b", "c"], None),
        (["left_a", "right_a", "left_b"], None),
    ],
)
def test_the_flip_is_known_only_if_the_names_tell_it(coco, names, flip):
    content = tables(keypoints=[1, 2, 2] * 3)
    content["categories"][0]["keypoints"] = names
    assert coco(content, keypoints=True)[1].roles["keypoints"].flip == flip


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        ({"bbox": [1, 2, 3]}, "bbox"),
        ({"bbox": [1, 2, -3, 1]}, "bbox"),
        ({"bbox": [1, 2, float("nan"), 1]}, "bbox"),
        ({"image_id": 99}, "image_id 99"),
        ({"category_id": 99}, "category_id 99"),
        ({"segmentation": [[0, 0, 1, 1, 2]]}, "polygons"),
        ({"segmentation": [[0, 0, 1e9, 0, 5, 5]]}, "polygons"),
        ({"segmentation": {"size": [6, 8], "counts": [5, 5]}}, "run lengths"),
        ({"segmentation": {"size": [6, 8], "counts": "5o"}}, "run lengths"),
        ({"segmentation": {"size": [8, 6], "counts": [48]}}, "its mask is"),
    ],
)
def test_a_bad_annotation_is_named(coco, annotation, message):
    with pytest.raises(ta.DataError, match=rf"labels\.json, annotations\[0\] \(id 1\).*{message}"):
        coco(tables(**annotation), masks=True)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('{"images": [\n', {}, "line 2"),
        ("[]", {}, "not a COCO"),
        (tables(segmentation=[]), {"masks": True}, "masks=False"),
        (tables(), {"keypoints": True}, "keypoints=False"),
        (tables() | {"images": tables()["images"] * 2}, {}, "used twice"),
    ],
)
def test_a_bad_file_is_named(coco, content, options, message):
    with pytest.raises(ta.DataError, match=rf"labels\.json.*{message}"):
        coco(content, **options)


def test_objects_without_outlines_are_reported(coco):
    content = tables()
    content["annotations"] += tables(segmentation=[[1, 1, 4, 4]])["annotations"]
    with pytest.warns(UserWarning, match="1 of 2 objects"):
        assert coco(content, masks=True)[1]["masks"].sum((1, 2)).tolist() == [12, 0]


def test_an_image_of_another_size_is_an_error(coco, tmp_path):
    dataset = coco(tables())
    PIL.Image.new("RGB", (4, 3)).save(tmp_path / "a.png")
    with pytest.raises(ta.DataError, match=r"a\.png is 4 wide.*labels\.json says 8 wide"):
        dataset[0]


def test_labels_made_without_the_exif_rotation_name_the_switch(coco, tmp_path):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.new("RGB", (8, 6)).save(tmp_path / "a.png", exif=exif)
    with pytest.raises(ta.DataError, match="exif=False"):
        coco(tables())[0]
    assert coco(tables(), exif=False)[0]["image"].shape == (3, 6, 8)
