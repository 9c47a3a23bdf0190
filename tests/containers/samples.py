"""Samples with every kind of leaf, and a strict comparison for them."""

import torch
from tensordict import TensorDict
from torchvision import tv_tensors as tv

import tdaug as ta
from tdaug.containers import flatten, members

ROLES = {"weights": ta.roles.PerObject(), ("meta", "ids"): ta.roles.Mask(fill=255)}


class Scan(tv.Image):
    """A user's subclass, whose instances have attributes."""


def raw(i, objects=None, side=8):
    """A plain TensorDict. Without ``objects``, their number depends on ``i`` and may be 0."""
    n = i % 3 if objects is None else objects
    scan = Scan(torch.full((1, 4, 4), i / 2))
    scan.spacing = 0.5
    canvas = (side, side + (i if objects is None else 0))
    corners = torch.arange(n * 4.0).view(n, 4) + i
    return TensorDict(
        image=tv.Image((torch.arange(3 * side * side) + i).to(torch.uint8).view(3, side, side)),
        boxes=tv.BoundingBoxes(corners, format="XYWH", canvas_size=canvas, clamping_mode="hard"),
        labels=torch.arange(n) + i,
        weights=torch.ones(n) * i,
        keypoints=tv.KeyPoints(torch.ones(n, 5, 2) * i, canvas_size=canvas),
        mask=tv.Mask(torch.eye(side, dtype=torch.bool).roll(i, 0)),
        video=tv.Video(torch.zeros(2, 3, 4, 4) + i),
        index=i,
        name=f"s{i}",
        meta={"scan": scan, "ids": torch.full((side, side), i), "path": f"{i}.jpg"},
    )


def sample(i, objects=None, side=8):
    return ta.Sample(raw(i, objects, side), roles=ROLES)


def batch(count=6, objects=None, side=8):
    return torch.stack([sample(i, objects, side) for i in range(count)])


def assert_same(got, want, roles=True):
    """Two single samples agree in keys, values, leaf types, attributes and roles."""
    assert type(got) is ta.Sample
    (a, a_nodes), (b, b_nodes) = flatten(got), flatten(want)
    assert (a.keys(), a_nodes, got.batch_size) == (b.keys(), b_nodes, want.batch_size)
    for key, leaf in b.items():
        assert type(a[key]) is type(leaf), key
        if isinstance(leaf, torch.Tensor):
            assert (vars(a[key]), a[key].dtype) == (vars(leaf), leaf.dtype), key
            assert torch.equal(a[key], leaf), key
        else:
            assert a[key] == leaf, key
    assert not roles or got.roles == want.roles


def assert_holds(got, order, objects=None, side=8):
    """``got`` is a Batch of the samples whose numbers ``order`` lists, in nested lists."""
    order = torch.as_tensor(order)
    assert type(got) is ta.Batch
    assert got.batch_size == order.shape
    for member, i in zip(members(got), order.flatten().tolist(), strict=True):
        assert_same(member, sample(i, objects, side))


def assert_equal(got, want):
    assert (type(got), got.batch_size) == (ta.Batch, want.batch_size)
    for a, b in zip(members(got), members(want), strict=True):
        assert_same(a, b)
