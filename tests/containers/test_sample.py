import numpy as np
import PIL.Image
import pytest
import tensordict
import torch
from tensordict import TensorDict, TypedTensorDict, lazy_stack, tensorclass
from torchvision import tv_tensors as tv

import tdaug as ta
from tdaug.containers import assemble, flatten, members, plain, restack, retype
from tests.containers.samples import ROLES, Scan, assert_holds, assert_same, batch, raw, sample

DEPTH = ta.roles.Depth()
NEEDS_0_17 = pytest.mark.skipif(not hasattr(tensordict, "Packed"), reason="needs tensordict 0.17")


def test_it_takes_tensordicts_arguments():
    made = ta.Sample({"a": torch.ones(2, 3)}, [2], "cpu", ["n"], lock=True, roles={"a": DEPTH})
    assert (made.batch_size, made.names, made.is_locked) == ((2,), ["n"], True)
    assert isinstance(made, TensorDict)
    assert list(made.keys()) == ["a"]
    again = ta.Sample(made)
    assert (again.batch_size, again.names, again.roles) == ((2,), ["n"], {"a": DEPTH})
    assert ta.Sample(a=np.arange(3)[::-1])["a"].tolist() == [2, 1, 0]


def test_it_shares_tensors_but_no_nodes_with_its_source():
    source = raw(1).lock_()
    made = ta.Sample(source, roles=ROLES)
    made["meta", "extra"] = 1
    assert made["image"] is source["image"]
    assert "extra" not in source["meta"]
    assert type(source["meta"]) is TensorDict


@pytest.mark.parametrize(
    ("make", "error", "text"),
    [
        (lambda: ta.Sample(a=1, roles={"b": DEPTH}), ta.RoleError, "'b'"),
        (lambda: ta.Sample(a={"b": 1}, roles={"a": DEPTH}), ta.RoleError, "not a leaf"),
        (lambda: ta.Sample(a=1, roles={("a", "b"): DEPTH}), ta.RoleError, "not a leaf"),
        (lambda: ta.Sample(a=1, roles={"a": "depth"}), TypeError, "instance of a role"),
        (lambda: ta.Sample(lazy_stack([raw(0)])), TypeError, "ta.collate"),
        (lambda: ta.Sample(torch.ones(2)), TypeError, "dict or a TensorDict"),
        (lambda: ta.Sample({"a": 1}, b=2), ValueError, "not both"),
    ],
)
def test_bad_arguments(make, error, text):
    with pytest.raises(error, match=text):
        make()


def test_roles_are_read_only():
    with pytest.raises(TypeError):
        sample(0).roles["image"] = DEPTH


def test_roles_follow_their_leaves():
    one, ids, weights = sample(1), ROLES["meta", "ids"], ROLES["weights"]
    assert one.select("weights", "image").roles == {"weights": weights}
    assert one.exclude("weights").roles == {("meta", "ids"): ids}
    assert one["meta"].roles == {"ids": ids}
    assert ta.Sample(left=one["meta"]).roles == {("left", "ids"): ids}
    assert TensorDict(left=one).clone()["left"].roles == ROLES
    assert one.flatten_keys().roles == {"weights": weights, "meta.ids": ids}
    assert one.flatten_keys().unflatten_keys().roles == ROLES
    assert ta.Sample().update(one).roles == ROLES
    assert ta.Sample().update(one, keys_to_update=["weights"]).roles == {"weights": weights}
    one.rename_key_("weights", ("new", "w")).rename_key_("meta", "info")
    assert one.roles == {("new", "w"): weights, ("info", "ids"): ids}


def test_roles_do_not_go_stale():
    one = sample(1)
    del one["weights"], one["meta"]["ids"]
    assert not one.roles
    one["weights"], one["meta", "ids"] = torch.ones(7), torch.ones(7)
    assert not one.roles

    one = sample(1)
    one["meta", "ids"] = tv.Mask(torch.ones(8, 8))
    one["weights"] = one["weights"] * 2
    assert one.roles == ROLES
    one["meta", "ids"] = tv.Image(torch.ones(1, 8, 8))
    assert list(one.roles) == ["weights"]

    one = ta.Sample(boxes=torch.ones(1, 4), roles={"boxes": ta.roles.Boxes("XYWH")})
    twin = one.copy()
    one.update({"boxes": tv.BoundingBoxes(torch.ones(1, 4), format="XYXY", canvas_size=(4, 4))})
    assert not one.roles
    assert twin.roles


def test_a_box_format_does_not_pass_to_bare_numbers():
    one = ta.Sample(raw(1), roles={"boxes": ta.roles.Boxes("XYWH")})
    one["boxes"] = one["boxes"] * 2
    assert not one.roles


@pytest.mark.parametrize(
    "derive",
    [
        lambda s: s.clone(),
        lambda s: s.to("cpu").clone(),
        lambda s: s.detach(),
        lambda s: s.contiguous(),
        lambda s: s.consolidate(),
        lambda s: s.apply(lambda leaf: leaf.contiguous() * 1 if leaf.ndim > 2 else leaf),
        lambda s: s.unsqueeze(0).squeeze(0),
        lambda s: s.expand(3)[1],
        lambda s: s.expand(4).split(2)[1].unbind(0)[0],
        lambda s: s.expand(4)[[0, 2]][torch.tensor([False, True])][0],
        lambda s: torch.cat([s.expand(1), s.expand(2)])[2],
        lambda s: ta.Sample(s.expand(2, 3).transpose(0, 1).reshape(-1))[4],
    ],
)
def test_types_survive(derive):
    assert_same(derive(sample(2)), sample(2))


def test_rows_of_an_objects_node_keep_their_types_and_strings():
    objects = ta.Sample(sample(2).select("boxes").to_dict() | {"name": ["a", "b"]}, [2])
    kept = objects[torch.tensor([False, True])]
    assert (kept["boxes"].canvas_size, kept["name"]) == ((8, 10), ["b"])


def test_cat_of_dense_samples_with_different_canvases_is_a_batch():
    assert_holds(torch.cat([sample(1).expand(2), sample(4).expand(1)]), [1, 1, 4])


def test_in_place_updates_take_several_types_and_refresh_metadata():
    one = sample(1)
    image = one["image"]
    one.update_(sample(4))
    assert_same(one, sample(4))
    assert one["image"] is image


@pytest.mark.parametrize(
    "write",
    [
        lambda s: s.update_(sample(1)),
        lambda s: s.update(sample(1), inplace=True),
        lambda s: s.set_("boxes", sample(1)["boxes"]),
        lambda s: s.expand(2).clone().__setitem__(0, sample(1)),
        lambda s: s.expand(2).clone().set_at_("boxes", torch.ones(1, 4), 0),
        lambda s: s.expand(2).clone().update_at_({"boxes": torch.ones(1, 4)}, 0),
        lambda s: torch.stack([s, s]).set_at_("boxes", torch.ones(2, 1, 4), slice(2)),
    ],
)
def test_one_box_is_never_broadcast_over_two(write):
    with pytest.raises(ValueError, match=r"'(boxes|labels|weights|keypoints)' has shape"):
        write(sample(2))


def test_a_dense_row_refuses_another_canvas():
    with pytest.raises(ValueError, match="'boxes' share one canvas_size"):
        sample(1).expand(2).clone()[0] = sample(4)
    with pytest.raises(ValueError, match="'boxes' share one canvas_size"):
        sample(1).expand(2).clone().set_at_("boxes", sample(4)["boxes"], 0)


@pytest.mark.parametrize(
    "write",
    [
        lambda b, new: b.set_at_("boxes", new["boxes"], slice(2)),
        lambda b, new: b.update_at_(new, slice(2)),
    ],
)
def test_rows_of_a_batch_refuse_another_box_format(write):
    target, new = batch(3, objects=2), batch(2, objects=2).select("boxes").contiguous()
    new["boxes"].add_(1)
    write(target, new)
    assert torch.equal(target[1]["boxes"], new["boxes"][1])
    new["boxes"].format = tv.BoundingBoxFormat.XYXY
    with pytest.raises(ValueError, match="'boxes' share one format"):
        write(target, new)


@pytest.mark.parametrize("make", [lambda: sample(1), batch])
@pytest.mark.parametrize(
    "split",
    [
        lambda s, keys: s.separates(*keys),
        lambda s, keys: s.split_keys(keys)[0],
        lambda s, keys: s.split_keys(keys, inplace=True)[0],
    ],
)
def test_leaves_that_are_split_off_keep_types_and_roles(make, split):
    keys = ["boxes", *ROLES]
    taken = split(make(), keys).exclude("name", ("meta", "path"))  # separates() copies strings
    pairs = zip(members(taken), members(make().select(*keys)), strict=True)
    for got, want in pairs:
        assert_same(got, want)


@pytest.mark.parametrize("make", [lambda: sample(1), batch])
def test_a_role_follows_a_leaf_that_is_split_off_under_a_new_name(make):
    assert make().split_keys({"weights": "w"})[0].roles == {"w": ROLES["weights"]}


def test_set_at_writes_boxes_that_fit():
    dense, new = batch(3, objects=2).contiguous(), sample(7, objects=2)["boxes"]
    dense.set_at_("boxes", new, slice(1, 3))
    assert [torch.equal(row["boxes"], new) for row in dense] == [False, True, True]


@NEEDS_0_17
def test_rows_of_a_dense_leaf_keep_its_type():
    dense = batch(objects=2).contiguous()
    for boxes in dense.get("boxes", as_list=True):
        assert (type(boxes), vars(boxes)) == (tv.BoundingBoxes, vars(dense["boxes"]))
    assert dense.get("absent", [1], as_list=True) == [1]


def test_no_option_of_to_casts_labels():
    assert sample(1).to(torch.float16, inplace=False)["labels"].dtype == torch.int64
    with pytest.raises(ValueError, match="would cast masks and labels"):
        sample(1).to(torch.float16, inplace=True)


def test_retype():
    one, data = sample(1), torch.zeros(2, 4)
    boxes = retype(data, one["boxes"], canvas_size=(1, 2))
    assert vars(boxes) == vars(one["boxes"]) | {"canvas_size": (1, 2)}
    assert one["boxes"].canvas_size == (8, 9)
    assert boxes.data_ptr() == plain(boxes).data_ptr() == data.data_ptr()
    assert type(retype(data, one["meta", "scan"])) is Scan
    mapped = TensorDict(a=data).memmap()["a"]
    assert type(retype(boxes, mapped)) is type(retype(boxes, data)) is torch.Tensor


def test_assemble_undoes_flatten():
    picture = PIL.Image.new("RGB", (2, 2))
    one = sample(2).update({"objects": TensorDict(name=["a", "b"], batch_size=[2]), "none": {}})
    one["picture"] = picture
    leaves, nodes = flatten(one)
    assert (leaves["name"], leaves["objects", "name"]) == ("s2", ["a", "b"])
    assert leaves["picture"] is picture
    assert nodes == {"meta": (), "objects": (2,), "none": ()}
    roles = dict(ROLES)
    again = assemble(leaves, nodes, roles)
    assert_same(again, one)
    assert again["objects"][1]["name"] == "b"
    again["weights"] = tv.Image(torch.ones(1, 2, 2))
    assert roles == ROLES


def test_flatten_converts_what_a_plain_dict_holds():
    leaves, nodes = flatten({"n": 1, "a": {"s": "x", "l": [1.0]}, ("a", "v"): np.arange(2)[::-1]})
    assert nodes == {"a": ()}
    assert [leaves[key].tolist() for key in ("n", ("a", "l"), ("a", "v"))] == [1, [1.0], [1, 0]]


@tensorclass
class Camera:
    image: torch.Tensor
    name: str


def test_flatten_opens_nested_tensorclasses_and_even_lazy_stacks():
    frames = lazy_stack([raw(i, objects=1) for i in range(2)])
    camera = Camera(image=tv.Image(torch.ones(3, 2, 2)), name="left")
    leaves, nodes = flatten(TensorDict(frames=frames, camera=camera))
    assert type(leaves["camera", "image"]) is type(leaves["frames", "image"]) is tv.Image
    assert (leaves["camera", "name"], leaves["frames", "name"]) == ("left", ["s0", "s1"])
    assert nodes["frames"] == (2,)
    with pytest.raises(ta.RoleError, match="'frames' is a lazy stack"):
        flatten(TensorDict(frames=lazy_stack([raw(0), raw(1)])))


@tensorclass
class Hands:
    tips: torch.Tensor


class TypedHands(TypedTensorDict):
    tips: torch.Tensor


def tips(*size):
    return tv.KeyPoints(torch.ones(*size, 2), canvas_size=(8, 8))


def flipped(hands):
    images = tv.Image(torch.zeros(3, 1, 8, 8))
    return ta.RandomVerticalFlip(1.0)(TensorDict(image=images, hands=hands, batch_size=[3]))


@pytest.mark.parametrize("node", [Hands, TypedHands])
def test_points_move_in_any_node_of_a_dense_batch(node):
    moved = flipped(node(tips=tips(3, 2), batch_size=[3]))[2]["hands", "tips"]
    want = flipped(TensorDict(tips=tips(3, 2), batch_size=[3]))[2]["hands", "tips"]
    assert type(moved) is tv.KeyPoints
    assert moved.tolist() == want.tolist() != tips(2).tolist()


@NEEDS_0_17
@pytest.mark.parametrize("node", [TensorDict, Hands])
@pytest.mark.parametrize("leaf", [tips(3), torch.ones(3, 2)], ids=["points", "plain"])
def test_packed_rows_stay_with_their_samples(node, leaf):
    out = flipped(tensordict.Packed(node(tips=leaf, batch_size=[3]), counts=[2, 0, 1]))
    rows = [one["hands", "rows", "tips"] for one in out]
    assert [(type(row), len(row)) for row in rows] == [(type(leaf), n) for n in (2, 0, 1)]
    assert torch.equal(rows[0], leaf[:2]) == (type(leaf) is torch.Tensor)


@pytest.mark.parametrize(
    "make",
    [
        lambda: batch(objects=1).view(2, 3),
        lambda: batch(objects=1).view(2, 3).contiguous(),
        lambda: lazy_stack(list(batch(objects=1).view(2, 3).contiguous().unbind(1)), 1),
        lambda: lazy_stack([lazy_stack([sample(t, 1), sample(t + 3, 1)]) for t in range(3)], 1),
    ],
)
def test_restack_undoes_members(make):
    source = make()
    source.names = ["clip", "time"]
    again = restack([member.copy() for member in members(source)], source)
    assert_holds(again, [[0, 1, 2], [3, 4, 5]], objects=1)
    assert again.names == ["clip", "time"]


WRITES = [
    lambda value: ta.Sample(node={"x": value}),
    lambda value: ta.Sample(node=ta.Sample(x=value)),
    lambda value: ta.Sample().set("node", {"x": value}),
    lambda value: ta.Sample().set(("node", "x"), value),
    lambda value: ta.Sample().update({"node": {"x": value}}),
    lambda value: ta.collate([{"node": {"x": value}}])[0],
]


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("counts", [(1, 1), (1, 2)])
def test_a_list_of_boxes_stays_one_whatever_their_lengths(write, counts):
    boxes = [raw(0, objects=count)["boxes"] for count in counts]
    held = write(boxes)["node", "x"]
    assert held[0] is boxes[0] and held[1] is boxes[1]
    assert write([boxes, boxes])["node", "x"][1][1] is boxes[1]


@pytest.mark.parametrize("write", WRITES)
def test_a_list_of_frames_keeps_its_type(write):
    frames = write([raw(i)["image"] for i in range(2)])["node", "x"]
    assert (type(frames), frames[:, 0, 0, 0].tolist()) == (tv.Image, [0, 1])


def test_a_list_of_boxes_gives_each_row_its_own():
    boxes = [raw(i, objects=1)["boxes"] for i in range(2)]
    assert ta.Sample({"x": boxes}, 2)[1]["x"] is boxes[1]
