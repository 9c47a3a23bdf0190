"""Inputs that several test modules share."""

import torch
import torch.nn.functional as F
from torchvision import tv_tensors as tv

import tdaug as ta


def noise(*shape, dtype=torch.uint8, seed=0):
    values = torch.rand(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    white = {torch.uint8: 256, torch.uint16: 65536}.get(dtype, 1)
    return (values * white).to(dtype)


def smooth(height, width, channels=3, seed=0):
    """Floats in 0..1 that change little from one pixel to the next."""
    coarse = noise(1, channels, 3, 3, dtype=torch.float32, seed=seed)
    return F.interpolate(coarse, (height, width), mode="bilinear", align_corners=True)[0]


def interleaved(image):
    return image.movedim(-3, -1).contiguous().movedim(-1, -3)


def boxes(rows, size, format="XYXY", dtype=torch.float32, **options):
    data = torch.as_tensor(rows, dtype=dtype)
    data = data if data.numel() else data.view(0, 4)
    return tv.BoundingBoxes(data, format=format, canvas_size=size, **options)


def scene(size, rows, **leaves):
    """A black image with these XYXY boxes, labelled 0, 1, 2 and so on."""
    image = tv.Image(torch.zeros(3, *size, dtype=torch.uint8))
    labels = torch.arange(len(rows))
    return ta.Sample({"image": image, "boxes": boxes(rows, size), "labels": labels, **leaves})


def painted(size, rows):
    """A mask for each box, filled."""
    masks = torch.zeros(len(rows), *size, dtype=torch.uint8)
    for mask, (left, top, right, bottom) in zip(masks, rows, strict=True):
        mask[top:bottom, left:right] = 1
    return tv.Mask(masks)


def reference(*steps, **options):
    return ta.Compose(list(steps), backend="torch", fuse=False, **options)


def close(got, want, atol=1e-4):
    got, want = (torch.as_tensor(x).as_subclass(torch.Tensor).double() for x in (got, want))
    torch.testing.assert_close(got, want, atol=atol, rtol=0)
