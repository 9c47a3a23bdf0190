"""Batches with every role, and how near the torch engine has to come to the CPU engine."""

import torch
from torchvision import tv_tensors as tv

import tdaug as ta
from tdaug.containers import assemble, flatten, members, retype, untyped
from tests.samples import boxes, close, noise, painted

JITTER = ta.ColorJitter(0.4, 0.4, 0.4, 0.1)
FLOATS = [ta.ToDtype(torch.float32, True), ta.Normalize((0.4, 0.5, 0.6), (0.2, 0.3, 0.25))]
CLASSIFY = [ta.RandomResizedCrop(20), ta.RandomHorizontalFlip(), JITTER, *FLOATS]
DETECT = [
    ta.RandomResizedCrop(24, (0.25, 1)),
    ta.RandomHorizontalFlip(),
    ta.RandomApply([ta.RandomAffine(15, scale=(0.9, 1.1))]),
    ta.RandomApply([JITTER], 0.8),
    *FLOATS,
]


def annotated(i, size=(26, 30)):
    """A sample with every role, and from 0 to 10 objects."""
    height, width = size
    count = (0, 3, 10, 1, 8)[i % 5]
    corners = noise(count, 2, dtype=torch.float32, seed=i) * torch.tensor([width - 7, height - 7])
    rows = [[x, y, x + 7, y + 6] for x, y in corners.long().tolist()]
    masks = painted(size, rows)
    masks[:, ::2, : width // 2] = 0
    leaves = {
        "image": tv.Image(noise(3, *size, seed=i)),
        "boxes": boxes(rows, size),
        "masks": masks,
        "labels": torch.arange(count),
        "area": torch.full((count,), 42.0),
        "iscrowd": torch.arange(count) % 2 == 0,
        "keypoints": noise(count, 2, 3, dtype=torch.float32, seed=i) * min(size),
        "mask": tv.Mask(noise(*size, seed=i).long()),
        "depth": noise(*size, dtype=torch.uint16, seed=i),
        "flow": noise(2, *size, dtype=torch.float32, seed=i),
        "intrinsics": torch.eye(3) * (i + 1),
        "path": f"{i}.jpg",
    }
    roles = {"keypoints": ta.roles.Keypoints((1, 0)), "mask": ta.roles.Mask(fill=255)}
    return ta.Sample(leaves, roles=roles)


def moved(sample, device):
    """With the sample's own ``device`` left open, as a transform's results may be anywhere."""
    leaves, nodes = flatten(sample)
    with untyped():
        for key, leaf in leaves.items():
            if isinstance(leaf, torch.Tensor):
                leaves[key] = retype(leaf.to(device), leaf)
    return assemble(leaves, nodes, sample.roles, sample.batch_size, sample.names)


def batch_on(device, samples):
    return torch.stack([moved(sample, device) for sample in samples])


def agree(got, want, device="cpu", level=1.0, floats=2e-3, ties=0.0):
    """``ties`` is the share of pixels that may differ, for having fallen either side of an edge."""
    assert got.batch_size == want.batch_size
    for one, other in zip(members(got), members(want), strict=True):
        one, other = flatten(one)[0], flatten(other)[0]
        assert one.keys() == other.keys()
        for key, expected in other.items():
            leaf = one[key]
            assert type(leaf) is type(expected), key
            if not isinstance(leaf, torch.Tensor):
                assert leaf == expected, key
                continue
            with untyped():
                assert leaf.device.type == device, key
                assert (leaf.size(), leaf.dtype) == (expected.size(), expected.dtype), key
                assert vars(leaf) == vars(expected), key
                name = key if isinstance(key, str) else key[-1]
                slack = 1e-5 if name == "flow" else 0
                if name in ("image", "pixels"):
                    slack = floats if leaf.is_floating_point() else level
                leaf, expected = leaf.cpu().double(), expected.double()
                if ties and name in ("image", "masks", "mask", "depth", "flow"):
                    wrong = ~((leaf - expected).abs() <= slack)
                    assert wrong.sum() <= ties * wrong.numel(), key
                else:
                    close(leaf, expected, slack)
