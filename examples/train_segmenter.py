"""Train a small segmenter on the CPU, with and without augmentation, and score both.

The training scenes are upright, warm and bright. One held-out set is like them. The other has
turned shapes of other colours in dimmer light. Both runs start from the same weights and take
the same number of steps.
"""

import argparse
import time

import torch
import torch.nn.functional as F
from torch import nn

import tdaug as ta

SIDE, CLASSES = 64, 7  # the background and six shapes
NARROW = {"rotation": (-5, 5), "hue": (0, 0.15), "brightness": (0.9, 1)}
SHIFTED = {"rotation": (-60, 60), "hue": (0.3, 0.9), "brightness": (0.6, 0.9)}

PREPARE = [ta.ToDtype(torch.float32, scale=True), ta.Normalize([0.5], [0.25])]
PIPELINES = {
    "none": ta.Compose(PREPARE),
    "tdaug": ta.Compose(
        [
            ta.RandomHorizontalFlip(),
            ta.RandomAffine(60, translate=(0.1, 0.1), scale=(0.85, 1.2), fill=200),
            ta.ColorJitter(0.4, 0.2, 0.3, 0.5),
            *PREPARE,
        ]
    ),
}


def scenes(count: int, scene_seed: int, ranges: dict) -> ta.Sample:
    """A dense batch of images, each with a mask of class ids."""
    shapes = ta.datasets.Shapes(
        count, SIDE, masks=True, objects=(2, 4), scale=(0.3, 0.45), scene_seed=scene_seed, **ranges
    )
    samples = list(shapes)
    masks = [(s["masks"] * (s["labels"] + 1).view(-1, 1, 1)).amax(0) for s in samples]
    images = [s["image"] for s in samples]
    return ta.Sample({"image": torch.stack(images), "mask": torch.stack(masks)}, [count])


def block(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Segmenter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(block(3, 16, 2), block(16, 16))
        self.coarse = nn.Sequential(
            block(16, 32, 2), block(32, 48, 2), block(48, 48), block(48, 48), nn.Conv2d(48, 16, 1)
        )
        self.head = nn.Sequential(block(16, 16), nn.Conv2d(16, CLASSES, 1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        fine = self.fine(images.contiguous(memory_format=torch.channels_last))
        both = fine + F.interpolate(self.coarse(fine), scale_factor=4, mode="bilinear")
        return F.interpolate(self.head(both), scale_factor=2, mode="bilinear")


def train(data: ta.Sample, pipeline: ta.Compose, steps: int, seed: int) -> Segmenter:
    torch.manual_seed(seed)
    model = Segmenter()
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    for step in range(steps):
        batch = pipeline(data[torch.randint(len(data), (32,))], seed=(seed, step))
        loss = F.cross_entropy(model(batch["image"]), batch["mask"].long())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return model.eval()


@torch.no_grad()
def mean_iou(model: Segmenter, data: ta.Sample) -> float:
    """Over the six shapes, without the background."""
    guess, truth = model(PIPELINES["none"](data)["image"]).argmax(1), data["mask"]
    counts = (truth * CLASSES + guess).flatten().bincount(minlength=CLASSES**2).view(CLASSES, -1)
    hits = counts.diagonal()
    return (hits / (counts.sum(0) + counts.sum(1) - hits).clamp(min=1))[1:].mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--scenes", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    training = scenes(args.scenes, 0, NARROW)
    held_out = scenes(args.scenes, 1, NARROW), scenes(args.scenes, 2, SHIFTED)
    print("| augmentation | mean IoU, like the training set | mean IoU, shifted | seconds |")
    print("|---|---|---|---|")
    for name, pipeline in PIPELINES.items():
        start = time.perf_counter()
        model = train(training, pipeline, args.steps, args.seed)
        seconds = time.perf_counter() - start
        like, shifted = (mean_iou(model, data) for data in held_out)
        print(f"| {name} | {like:.2f} | {shifted:.2f} | {seconds:.0f} |")


if __name__ == "__main__":
    main()
