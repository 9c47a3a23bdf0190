import numpy as np
import PIL.Image
import pytest
import torch
from torchvision.ops import box_iou, masks_to_boxes

import tdaug as ta
from tdaug.datasets import Voc, Yolo

CONFIG = "train: images/train\nnames: [cat, dog]\n"
POSE = CONFIG + "kpt_shape: [2, 3]\nflip_idx: [1, 0]\n"
BOX = "1 0.5 0.5 0.25 0.5\n"


@pytest.fixture
def yolo(tmp_path):
    """Two images, 40 wide and 20 high. The second has no label file."""
    for folder in ("images/train", "labels/train"):
        (tmp_path / folder).mkdir(parents=True)
    for name in ("a.1.PNG", "b.png"):
        PIL.Image.new("RGB", (40, 20)).save(tmp_path / "images/train" / name)
    (tmp_path / "images/train/._a.png").touch()

    def make(rows=BOX, config=CONFIG, encoding="utf-8", **options):
        (tmp_path / "labels/train/a.1.txt").write_bytes(rows.encode(encoding))
        (tmp_path / "data.yaml").write_bytes(config.encode(encoding))
        return Yolo(tmp_path / "data.yaml", **options)

    return make


@pytest.mark.parametrize(
    ("rows", "encoding"),
    [
        (BOX, "utf-8"),
        ("\r\n1\t0.5  0.5 2.5e-1 .5 \r\n\r\n", "utf-8-sig"),
        ("# by hand\n1.0 0.5 0.5 0.25 0.5", "utf-8"),
        ("1 0.375 0.25 0.625 0.25 0.5 0.75\n", "utf-8"),
    ],
)
def test_boxes_come_in_pixels(yolo, rows, encoding):
    dataset = yolo(rows, encoding=encoding)
    sample, empty = dataset
    assert sample["boxes"].tolist() == [[15, 5, 25, 15]] and sample["boxes"].dtype == torch.float32
    assert dataset.classes[sample["labels"].item()] == "dog"
    assert empty["boxes"].shape == (0, 4) and dataset.files[empty["image_id"]].endswith("b.png")


def test_polygons_become_masks(yolo):
    sample, empty = yolo("0 0.25 0.25 0.5 0.25 0.5 0.5 0.25 0.5", task="segment")
    assert sample["masks"][0, 5:10, 10:20].all() and sample["masks"].sum() == 50
    assert sample["boxes"].tolist() == [[10, 5, 20, 10]] and empty["masks"].shape == (0, 20, 40)


def test_keypoints_carry_the_files_flip(yolo):
    rows = "1 0.5 0.5 0.25 0.5 0.25 0.5 2 0 0 0"
    sample, empty = yolo(rows, POSE, task="pose")
    assert sample["keypoints"].tolist() == [[[10, 10, 2], [0, 0, 0]]]
    assert sample.roles["keypoints"].flip == (1, 0) and empty["keypoints"].shape == (0, 2, 3)
    assert yolo(rows, POSE)[0]["boxes"].tolist() == [[15, 5, 25, 15]]


def test_oriented_boxes_keep_their_corners(yolo):
    sample, empty = yolo("0 0.5 -0.25 0.75 0.25 0.5 0.75 0.25 0.25", task="obb")
    assert sample["boxes"].format.name == "XYXYXYXY" and empty["boxes"].shape == (0, 8)
    assert sample["boxes"].tolist() == [[20, -5, 30, 5, 20, 15, 10, 5]]


@pytest.mark.parametrize(
    "place",
    [
        "path: /nowhere/on/this/machine\ntrain: images/train",
        "path: images\ntrain: [train]",
        "path:\ntrain: images\\train",
        "train: ../images/train",
        "train: list.txt",
    ],
)
def test_splits_are_found_as_exports_spell_them(yolo, tmp_path, place):
    (tmp_path / "list.txt").write_text("./images/train/a.1.PNG\r\nimages\\train\\b.png\r\n")
    assert [len(sample["boxes"]) for sample in yolo(config=place + "\nnc: 2")] == [1, 0]


def test_class_names_stay_text(yolo):
    dataset = yolo(config="train: images/train\nnames:\n  1: no\n  0: 007\n")
    assert dataset.classes == {0: "007", 1: "no"}


@pytest.mark.parametrize(
    ("row", "task", "message"),
    [
        ("2 0.5 0.5 0.2 0.2", "detect", "class 2"),
        ("0.5 0.5 0.5 0.2 0.2", "detect", "class 0.5"),
        ("cat 0.5 0.5 0.2 0.2", "detect", "cat"),
        ("0 0,5 0,5 0,2 0,2", "detect", "0,5"),
        ("0 0.5 0.5 0.2", "detect", "not 3"),
        ("0 0.5 0.5 0.2 0.2 0.9", "detect", "not 5"),
        ("0 20 10 8 8", "detect", "fraction"),
        ("0 0.5 nan 0.2 0.2", "detect", "nan"),
        ("0 0.5 0.5 -0.2 0.2", "detect", "negative"),
        (BOX, "segment", "pairs"),
        (BOX, "obb", "needs 8"),
    ],
)
def test_a_bad_row_names_its_file_and_line(yolo, row, task, message):
    with pytest.raises(ta.DataError, match=rf"a\.1\.txt, line 2: .*{message}"):
        yolo("\n" + row, task=task)


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        (CONFIG, {"split": "val"}, r"no split 'val'. It has \['train'\]"),
        (CONFIG, {"task": "pose"}, "kpt_shape"),
        (CONFIG + "nc: 3", {}, "3 classes"),
        (CONFIG + "kpt_shape: [2, 3]\nflip_idx: [0, 0]", {}, "flip_idx"),
        ("train: gone\nnc: 2", {}, "gone was not found"),
        ("train: [", {}, "not valid YAML"),
        ("", {}, "not a YOLO"),
    ],
)
def test_a_bad_description_is_named(yolo, config, options, message):
    with pytest.raises(ta.DataError, match=rf"data\.yaml.*{message}"):
        yolo(config=config, **options)


def test_labels_in_another_encoding_are_named(yolo):
    with pytest.raises(ta.DataError, match=r"a\.1\.txt is not UTF-8"):
        yolo(encoding="utf-16")


def test_a_split_with_no_labels_at_all_is_reported(yolo, tmp_path):
    yolo()
    (tmp_path / "labels").rename(tmp_path / "elsewhere")
    with pytest.warns(UserWarning, match="no image of split 'train' has a label file"):
        Yolo(tmp_path / "data.yaml")


@pytest.mark.parametrize("split", ["train", "val"])
def test_real_polygons_agree_with_real_boxes(data, split):
    boxes = Yolo(data / "yolo/detect/coco8.yaml", split)
    polygons = Yolo(data / "yolo/segment/coco8-seg.yaml", split, "segment")
    for detected, segmented in zip(boxes, polygons, strict=True):
        assert torch.equal(detected["labels"], segmented["labels"])
        assert torch.allclose(detected["boxes"], segmented["boxes"], atol=0.02)
        drawn = masks_to_boxes(segmented["masks"]) + torch.tensor([0, 0, 1, 1])
        assert box_iou(drawn, detected["boxes"]).diagonal().min() > 0.8


@pytest.mark.parametrize(
    ("config", "split", "task", "key"),
    [
        ("pose/coco8-pose.yaml", "train", "pose", "keypoints"),
        ("obb/dota8.yaml", "val", "obb", "boxes"),
        ("roboflow/data.yaml", "val", "detect", "boxes"),
    ],
)
def test_real_exports_match_their_rows(data, config, split, task, key):
    dataset = Yolo(data / "yolo" / config, split, task)
    for file, sample in zip(dataset.files, dataset, strict=True):
        text = file.replace("/images/", "/labels/").removesuffix("jpg") + "txt"
        with open(text) as lines:
            rows = [np.array(line.split(), float) for line in lines]
        channels, height, width = sample["image"].shape
        assert channels == 3 and sample["labels"].tolist() == [row[0] for row in rows]
        for row, found in zip(rows, sample[key], strict=True):
            expected = {
                "pose": lambda r: r[5:].reshape(17, 3) * [width, height, 1],  # noqa: B023
                "obb": lambda r: r[1:] * ([width, height] * 4),  # noqa: B023
                "detect": lambda r: np.r_[r[1:3] - r[3:] / 2, r[1:3] + r[3:] / 2] * 640,
            }[task](row)
            assert np.allclose(found, expected, atol=1e-3)


def test_a_darknet_export_agrees_with_the_same_boxes_in_voc(data):
    darknet, voc = Yolo(data / "yolo/cvat_darknet/obj.data"), Voc(data / "voc/pascal")

    def objects(dataset):
        return sorted(
            (file.rpartition("/")[2], dataset.classes[label], box)
            for file, sample in zip(dataset.files, dataset, strict=True)
            for label, box in zip(
                sample["labels"].tolist(), sample["boxes"].round().tolist(), strict=True
            )
        )

    assert objects(darknet) == objects(voc) == objects(Voc(data / "voc/cvat"))
