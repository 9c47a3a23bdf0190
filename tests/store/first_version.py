"""The samples in the folder ``version1``, which every later release must open.

The folder was written once, by ``ta.save(samples(), "version1", shards=2)``. Never write it again.
"""

import torch
from torchvision import tv_tensors

import tdaug as ta


def samples():
    return [_sample(count) for count in range(3)]


def _sample(count):
    pixels = (torch.arange(40 * 36 * 3) * (count + 1) % 251).to(torch.uint8)
    masks = torch.zeros(count, 40, 36, dtype=torch.uint8)
    masks[:, 3:9, 5:20] = 1
    objects = {
        "boxes": tv_tensors.BoundingBoxes(
            torch.arange(4.0 * count).view(count, 4), format="XYWH", canvas_size=(40, 36)
        ),
        "masks": tv_tensors.Mask(masks),
        "keypoints": torch.ones(count, 2, 3),
    }
    leaves = {
        "image": tv_tensors.Image(pixels.view(40, 36, 3).permute(2, 0, 1)),
        "mask": pixels[: 40 * 36].view(40, 36) % 2 == 0,
        "objects": ta.Sample(objects, [count]),
        "label": torch.tensor(count),
        "name": f"żółw {count}",
    }
    roles = {
        "mask": ta.roles.Mask(fill=1),
        ("objects", "keypoints"): ta.roles.Keypoints(flip=[1, 0]),
    }
    return ta.Sample(leaves, [], roles=roles)
