"""Predict on flips and scales of an image, map each answer back, and merge them.

The model is a stand-in that finds bright pixels, with noise, so the example needs no download.
"""

import torch
from torchvision import tv_tensors
from torchvision.ops import box_iou, masks_to_boxes

import tdaug as ta

BOX = (70, 30, 150, 90)


def model(image: torch.Tensor) -> dict[str, torch.Tensor]:
    """A score for each pixel, and one box, in the pixels of its input."""
    brightness = image.as_subclass(torch.Tensor).mean(0)
    box = masks_to_boxes(brightness[None] > 0.5) + torch.tensor([0, 0, 1, 1]) + 2 * torch.randn(4)
    return {
        "heat": brightness + 0.5 * torch.randn_like(brightness),
        "boxes": tv_tensors.BoundingBoxes(box, format="XYXY", canvas_size=brightness.shape),
    }


def predict(sample: ta.Sample, size: int, flip: bool) -> ta.Sample:
    steps = [ta.Letterbox(size), ta.RandomHorizontalFlip(p=float(flip))]
    plan = ta.Compose([*steps, ta.ToDtype(torch.float32, scale=True)]).plan(sample)
    return plan.invert(model(plan(sample)["image"]))


def main() -> None:
    torch.manual_seed(0)
    truth = torch.zeros(120, 200, dtype=torch.bool)
    truth[BOX[1] : BOX[3], BOX[0] : BOX[2]] = True
    sample = ta.Sample(image=truth.expand(3, -1, -1).to(torch.uint8) * 255)

    answers = [predict(sample, size, flip) for size in (160, 224, 288) for flip in (False, True)]
    for name, some in (("one view", answers[:1]), (f"{len(answers)} views", answers)):
        heat = torch.stack([answer["heat"] for answer in some]).mean(0)
        box = torch.cat([answer["boxes"] for answer in some]).mean(0, keepdim=True)
        right = ((heat > 0.5) == truth).float().mean()
        overlap = box_iou(box, torch.tensor([BOX])).item()
        print(f"{name}: {right:.1%} of pixels right, box IoU {overlap:.3f}")


if __name__ == "__main__":
    main()
