import pytest
import torch
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

import tdaug as ta
from tests.samples import close, painted, scene

FLOAT = ta.ToDtype(torch.float32, scale=True)
SHARES = ta.ConvertBoundingBoxFormat("CXCYWH", normalized=True)


def ragged():
    rows = [[10, 5, 30, 25]]
    first = scene((40, 50), rows, masks=painted((40, 50), rows))
    first["labels"] += 1
    return ta.collate([first, scene((60, 30), [], masks=painted((60, 30), []))])


def test_pad_batch():
    out = ta.pad_batch(ragged(), multiple=32, fill={"image": 7, "mask": 255})
    assert out["image"].shape == (2, 3, 64, 64) and out["masks"][0].shape == (1, 64, 64)
    assert out["pixel_mask"].equal(out["image"][:, 0] == 0) and out["pixel_mask"][0].sum() == 2000
    assert out["boxes"][0].tolist() == [[10, 5, 30, 25]] and out["boxes"][0].canvas_size == (64, 64)
    assert ta.pad_batch(out, 80)["pixel_mask"][0].sum() == 2000
    with pytest.raises(ValueError, match="60 x 50"):
        ta.pad_batch(ragged(), 55)


def test_mask_rcnn_takes_a_step():
    images, targets = ta.adapters.to_torchvision(ta.Compose([FLOAT, SHARES])(ragged()))
    close(targets[0]["boxes"], [[10, 5, 30, 25]])
    model = MaskRCNN(
        resnet_fpn_backbone(backbone_name="resnet18", weights=None), 2, min_size=64, max_size=96,
        box_batch_size_per_image=4,
    )  # fmt: skip
    losses = model(images, targets)
    sum(losses.values()).backward()
    assert all(loss.isfinite() for loss in losses.values()) and losses["loss_mask"] > 0
    with pytest.raises(ta.RoleError, match="ToDtype"):
        ta.adapters.to_torchvision(ragged())


@pytest.mark.parametrize("padded", [False, True])
def test_detr_boxes_are_shares_of_the_unpadded_image(padded):
    batch = ta.Compose([FLOAT, SHARES])(ragged())
    inputs = ta.adapters.to_detr(ta.pad_batch(batch, 64) if padded else batch)
    close(inputs["labels"][0]["boxes"], [[0.4, 0.375, 0.4, 0.5]])
    assert inputs["labels"][1]["boxes"].shape == (0, 4)
    found = inputs["labels"][0]["boxes"].expand(2, 1, 4)
    back = ta.adapters.from_detr({"logits": torch.zeros(2, 1, 3), "pred_boxes": found}, inputs)
    close(back["boxes"][0], [[10, 5, 30, 25]])


def mean_ap(truth, ids, predictions):
    from pycocotools.cocoeval import COCOeval
    from torchvision.ops import box_convert

    rows = [
        {"image_id": id, "bbox": box.tolist(), "score": float(score), "category_id": int(label)}
        for id, found in zip(ids, predictions, strict=True)
        for box, score, label in zip(
            box_convert(found["boxes"].data, "xyxy", "xywh"),
            found["scores"],
            found["labels"],
            strict=True,
        )
    ]
    scoring = COCOeval(truth, truth.loadRes(rows), "bbox")
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    return 100 * scoring.stats[0]


@pytest.mark.slow
def test_pretrained_detr_scores_as_with_its_own_processor(data):
    transformers = pytest.importorskip("transformers")
    from pycocotools.coco import COCO

    name, file = "facebook/detr-resnet-50", data / "coco" / "instances.json"
    model = transformers.DetrForObjectDetection.from_pretrained(name).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    dataset = ta.datasets.Coco(data / "coco" / "images", file)
    normalise = ta.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    steps = [ta.Letterbox(1066, stride=32), ta.RandomHorizontalFlip(1), FLOAT, normalise]
    aug, ours, theirs = ta.Compose(steps, record=True), [], []
    with torch.no_grad():
        for sample in dataset:
            batch = aug(ta.collate([sample.select("image")]))
            inputs = ta.adapters.to_detr(batch)
            ours.append(batch["plan"].invert(ta.adapters.from_detr(model(**inputs), inputs))[0])
            outputs = model(**processor(sample["image"].data, return_tensors="pt"))
            theirs += processor.post_process_object_detection(
                outputs, 0, [sample["image"].shape[1:]]
            )
    truth, ids = COCO(file), [int(sample["image_id"]) for sample in dataset]
    truth.dataset.setdefault("info", {})
    scores = [mean_ap(truth, ids, each) for each in (ours, theirs)]
    print(f"mAP over {len(ids)} images: {scores[0]:.1f} through tdaug, {scores[1]:.1f} without")
    assert scores[1] > 30 and abs(scores[0] - scores[1]) < 3
    inputs = ta.adapters.to_detr(ta.presets.detr()(ta.collate([dataset[0], dataset[1]]), seed=0))
    with torch.no_grad():
        assert model(**inputs).loss.isfinite()
