"""Markers are painted at the annotations. After any pipeline, each is found where they say."""

import math

import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from torchvision import tv_tensors as tv
from torchvision.transforms.v2.functional import convert_bounding_box_format

import tdaug as ta
from tests.samples import boxes

SIZE = (88, 104)
HALF = 0.5
SPOT, DISC = 3, 9  # radii
POINT, TARGET, DISC_PLANE, BOX_PLANE = 0, 1, 10, 11
BOX_CORNERS, TURNED_CORNERS = range(2, 6), range(6, 10)

SIMILAR = [
    ta.RandomHorizontalFlip(0.8),
    ta.RandomVerticalFlip(0.8),
    ta.RandomRotate90(),
    ta.RandomRotation(180),
    ta.RandomRotation(180, expand=True),
    ta.RandomRotation(20, center=(30, 50)),
    ta.RandomAffine(60, (0.1, 0.1), (0.7, 1.3)),
    ta.RandomCrop(80, 3, pad_if_needed=True),
    ta.CenterCrop((77, 121)),
    ta.Pad((3, -2, -4, 7)),
    ta.PadIfNeeded(120, position="random"),
    ta.RandomZoomOut(side_range=(1, 1.4), p=1),
    ta.RandomShift(6, padding_mode="constant"),
    ta.RandomIoUCrop(min_scale=0.8),
    ta.BBoxSafeRandomCrop(),
    ta.AtLeastOneBBoxRandomCrop(75),
    ta.ClassBalancedCrop(81),
]
AFFINE = [
    ta.Resize((97, 83)),
    ta.Resize(111, "bicubic"),
    ta.RandomResize(70, 120),
    ta.RandomShortestSize((72, 100), 130),
    ta.ScaleJitter((100, 100), (0.8, 1.3)),
    ta.RandomResizedCrop(90, (0.6, 1)),
    ta.Letterbox((100, 90)),
    ta.RandomAffine(20, shear=(-15, 15, -15, 15)),
]
PROJECTIVE = [ta.RandomPerspective(0.3, 1)]
BENDING = [
    ta.ElasticTransform(150, 14),
    ta.GridDistortion(p=1),
    ta.GridDistortion(3, 0.2, normalized=False, p=1),
    ta.OpticalDistortion(0.4, p=1),
]


def centres(size):
    y, x = torch.meshgrid(
        *(torch.arange(n, dtype=torch.float64) + 0.5 for n in size), indexing="ij"
    )
    return torch.stack([x, y], -1)


def distance_to(point):
    return (centres(SIZE) - point).norm(dim=-1)


def centroid(plane):
    plane = plane.as_subclass(torch.Tensor).double()
    lines = plane.sum(0), plane.sum(1)
    return (
        torch.stack([(line * (torch.arange(len(line)) + 0.5)).sum() for line in lines])
        / plane.sum()
    )


def corners(box):
    """Those of a box of any format, by torchvision's reckoning."""
    if box.shape[-1] > 4:
        return convert_bounding_box_format(box, new_format="XYXYXYXY").double().view(4, 2)
    left, top, right, bottom = convert_bounding_box_format(box, new_format="XYXY")[0].tolist()
    return torch.tensor([[left, top], [right, top], [right, bottom], [left, bottom]]).double()


def marked(x, y, angle, upright_format, turned_format, with_camera):
    """A sample with a plane of the image for each marker, all near (x, y)."""
    point = torch.tensor([x + 0.5, y + 0.5]).double()
    target = point + torch.tensor([4.3, -2.6])
    box = boxes([[x - 11, y - 7, x + 9, y + 12]], SIZE)
    turned = boxes([[x + 0.3, y - 0.2, 22, 9, angle]], SIZE, "CXCYWHR")
    spots = torch.stack([point, target, *corners(box), *corners(turned)])
    planes = [(1 - (distance_to(spot) / SPOT) ** 2).clamp(0) ** 2 for spot in spots]
    disc, filled = distance_to(point) < DISC, torch.zeros(SIZE)
    filled[y - 7 : y + 12, x - 11 : x + 9] = 1
    # A ring of keypoints around each marker tells whether a cut has reached it.
    turns = torch.arange(8) * math.tau / 8
    ring = torch.stack([turns.cos(), turns.sin()], 1)
    rings = torch.cat([spots[:, None] + ring * (SPOT + 3), (point + ring * (DISC + 3))[None]])
    leaves = {
        "image": torch.stack([*planes, disc, filled]).float(),
        "objects": {
            "boxes": convert_bounding_box_format(box, new_format=upright_format),
            "masks": tv.Mask(disc[None]),
        },
        "turned": {"boxes": convert_bounding_box_format(turned, new_format=turned_format)},
        "keypoints": point[None],
        "indices": point[None] - 0.5,
        "rings": torch.cat([rings.flatten(0, 1), torch.ones(len(rings) * 8, 1)], 1),
        "mask": disc * 1000,
        "depth": disc * 2.5,
        "flow": (target - point).view(2, 1, 1).expand(2, *SIZE),
    }
    if with_camera:  # it sees (0.1, -0.2, 1) at the point
        leaves["intrinsics"] = torch.tensor([[50, 0, x - 4.5], [0, 60, y + 12.5], [0, 0, 1]])
    roles = {"indices": ta.roles.Keypoints(origin="center"), "rings": ta.roles.Keypoints()}
    return ta.Sample(leaves, roles=roles)


def near(got, want, what, limit=HALF):
    assert (got.as_subclass(torch.Tensor) - want).abs().max() <= limit, (what, got, want)


def check(out, steps, resamples=1):
    """Returns how many of the markers were whole, and so could be checked."""
    image, bends = out["image"], any(step in BENDING for step in steps)
    whole = out["rings"][:, 2].view(-1, 8).all(1).tolist()
    found = torch.stack([centroid(plane) for plane in image])

    if whole[POINT]:
        near(out["keypoints"][0], found[POINT], "keypoints")
        near(out["indices"][0] + 0.5, found[POINT], "indices")
        if not bends:
            seen = out["intrinsics"] @ torch.tensor([0.1, -0.2, 1])
            near(seen[:2] / seen[2], found[POINT], "intrinsics")
        if whole[TARGET]:
            under_marker = (out["flow"] * image[POINT]).sum((1, 2)) / image[POINT].sum()
            near(under_marker, found[TARGET] - found[POINT], "flow")
    if whole[DISC_PLANE]:
        # Ids are never blended, so each resample that fusion leaves rounds them to its pixels.
        for key in ("mask", "depth", ("objects", "masks")):
            near(centroid(out[key].squeeze(0)), found[DISC_PLANE], key, HALF * resamples)
        assert set(out["mask"].unique().tolist()) == {0, 1000}
        assert set(out["depth"].unique().tolist()) == {0, 2.5}

    box, turned = out["objects", "boxes"], out["turned", "boxes"]
    if len(box):  # cut or not, it holds all that shows of the object
        low, _, high, _ = corners(box)
        shown = centres(image.shape[1:])[image[BOX_PLANE] > 0.5]
        if len(shown):
            near(shown.clamp(low, high), shown, "boxes")
    if all(whole[i] for i in BOX_CORNERS) and not bends:
        near(corners(box)[0], found[BOX_CORNERS].amin(0), "boxes")
        near(corners(box)[2], found[BOX_CORNERS].amax(0), "boxes")
    if all(whole[i] for i in TURNED_CORNERS):
        want = found[TURNED_CORNERS]
        if turned.shape[1] == 8 or all(step in SIMILAR for step in steps):
            near(corners(turned)[torch.cdist(want, corners(turned)).argmin(1)], want, "turned")
        elif all(step in SIMILAR + AFFINE for step in steps):  # skewed, so it is enclosed
            near(corners(turned).mean(0), want.mean(0), "turned")
    return sum(whole)


@pytest.mark.parametrize("backend", ["cpu", "torch"])
@pytest.mark.parametrize("step", SIMILAR + AFFINE + PROJECTIVE + BENDING, ids=repr)
def test_each_transform_keeps_markers_under_their_annotations(step, backend):
    sample = marked(50, 41, 25, "XYXY", "CXCYWHR", step not in BENDING)
    aug = ta.Compose([step], backend=backend)
    assert max(check(aug(sample, seed=seed), [step]) for seed in range(3)) >= 7


@settings(max_examples=60, phases=[Phase.generate])
@given(
    st.lists(
        st.one_of(*map(st.sampled_from, (SIMILAR, SIMILAR, AFFINE, PROJECTIVE + BENDING))),
        min_size=2,
        max_size=4,
    ),
    st.tuples(st.integers(25, 80), st.integers(25, 62), st.integers(-180, 180)),
    st.sampled_from(["XYXY", "XYWH", "CXCYWH"]),
    st.sampled_from(["XYWHR", "CXCYWHR", "XYXYXYXY"]),
    st.sampled_from(["cpu", "cpu", "torch"]),
    st.integers(0, 999),
)
def test_any_pipeline_does(steps, place, upright_format, turned_format, backend, seed):
    sample = marked(*place, upright_format, turned_format, not set(steps) & set(BENDING))
    aug = ta.Compose(steps, backend=backend)
    passes = aug.explain(sample, seed).count("'image' (")
    check(aug(sample, seed=seed), steps, max(passes, 1))


@pytest.mark.parametrize(
    "key",
    [
        *("keypoints", "indices", "intrinsics", "flow", "mask", "depth"),
        *(("objects", "masks"), ("objects", "boxes"), ("turned", "boxes")),
    ],
    ids=str,
)
def test_an_annotation_that_is_a_pixel_off_is_noticed(key):
    out = marked(50, 41, 25, "XYXY", "CXCYWHR", True)
    assert check(out, []) == 11
    is_plane = key in ("mask", "depth", ("objects", "masks"))
    shift = torch.tensor([[0, 0, 1], [0, 0, 0], [0, 0, 0]]) if key == "intrinsics" else 1
    wrong = out[key].roll(1, -1) if is_plane else out[key] + shift
    out[key] = ta.containers.retype(wrong, out[key])
    with pytest.raises(AssertionError):
        check(out, [])
