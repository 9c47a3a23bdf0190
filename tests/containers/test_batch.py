import copy
import io
import pickle

import pytest
import torch
from tensordict import LazyStackedTensorDict, TensorDict, lazy_stack
from torch.utils.data import DataLoader, default_collate
from torchvision import tv_tensors as tv
from torchvision.transforms import v2

import tdaug as ta
from tdaug.containers import members, restack
from tests.containers.samples import (
    ROLES,
    Scan,
    assert_equal,
    assert_holds,
    assert_same,
    batch,
    raw,
    sample,
)

MASK = torch.tensor([True, False, False, True, True, False])


@pytest.mark.parametrize("objects", [None, 2])
@pytest.mark.parametrize("stack", [torch.stack, ta.collate, default_collate, ta.Collate(copy.copy)])
def test_samples_stack_to_a_batch_whatever_their_shapes(stack, objects):
    stacked = stack([sample(i, objects) for i in range(4)])
    assert isinstance(stacked, LazyStackedTensorDict)
    assert_holds(stacked, range(4), objects)
    assert stacked.roles == ROLES


@pytest.mark.parametrize("form", [list, lazy_stack, lambda tds: [td.to_dict() for td in tds]])
def test_collate_takes_plain_tensordicts_and_dicts(form):
    stacked = ta.collate(form([raw(i) for i in range(3)]))
    assert type(stacked) is ta.Batch
    for i in range(3):
        assert_same(stacked[i], raw(i), roles=False)


@pytest.mark.parametrize(
    ("items", "text"),
    [([], "no samples"), ([(1, 2)], "not tuple"), (raw(0), "one sample"), ({"a": 1}, "one dict")],
)
def test_collate_refuses_other_things(items, text):
    with pytest.raises((TypeError, ValueError), match=text):
        ta.collate(items)


@pytest.mark.parametrize(
    "move",
    [
        lambda x: x[1:5:2],
        lambda x: x[:0],
        lambda x: x[[4, 0, 4]],
        lambda x: x[MASK],
        lambda x: x[torch.tensor([[0, 1], [5, 2]])],
        lambda x: x[None],
        lambda x: x.unsqueeze(1),
        lambda x: x.unsqueeze(0).squeeze(0),
        lambda x: x.expand(2, 6),
        lambda x: x.split(4)[1],
        lambda x: x.chunk(2)[0],
        lambda x: x.flip(0),
        lambda x: x.clone(),
        lambda x: x.detach().to("cpu"),
        lambda x: x.view(2, 3)[:, 1],
        lambda x: x.view(2, 3)[1],
        lambda x: x.reshape(3, 2).permute(1, 0).flatten(),
        lambda x: x.view(2, 3).unbind(1)[2],
        lambda x: torch.gather(x, 0, torch.tensor([3, 1])),
        lambda x: torch.cat([x[4:], x[:0], x[:2]]),
        lambda x: torch.cat([x.view(2, 3), x.view(2, 3)[:, :1]], 1),
        lambda x: torch.stack([x[:3], x[3:]]),
        lambda x: torch.stack([x[:3], x[3:]], dim=-1),
    ],
)
def test_samples_move_as_the_elements_of_a_tensor_do(move):
    assert_holds(move(batch()), move(torch.arange(6)))


def test_dim_names_follow():
    clips = torch.stack([batch(3).refine_names("time") for _ in range(2)])
    assert clips.names == clips[:1].names == clips.clone().names == [None, "time"]
    assert clips.transpose(0, 1).names == ["time", None]
    assert pickle.loads(pickle.dumps(clips)).names == [None, "time"]


def test_clips_of_different_lengths():
    clips = torch.stack([batch(2), batch(3)])
    assert_holds(restack(members(clips), clips)[1], range(3))
    assert clips["name"] == [["s0", "s1"], ["s0", "s1", "s2"]]
    with pytest.raises(ValueError, match="as_list=True"):
        clips["image"]


@pytest.mark.parametrize("objects", [None, 0, 2])
def test_per_object_keys_give_lists_and_others_typed_tensors(objects):
    stacked = batch(objects=objects)
    for key in ("boxes", "labels", "weights", "keypoints"):
        assert type(stacked[key]) is list
        assert [type(leaf) for leaf in stacked[key]] == [type(raw(0)[key])] * 6
    for key in ("image", "mask", "video", "index", ("meta", "scan")):
        assert type(stacked[key]) is type(raw(0)[key])
        assert torch.equal(stacked[key], torch.stack([raw(i)[key] for i in range(6)]))
    assert stacked["meta"]["scan"].spacing == 0.5
    assert stacked["meta", "path"] == [f"{i}.jpg" for i in range(6)]
    clips = stacked.view(2, 3)
    assert clips["image"].shape == (2, 3, 3, 8, 8)
    assert clips["boxes"][1][2] is stacked[5]["boxes"]


def test_a_node_of_objects_gives_a_list():
    def one():
        return ta.Sample(objects=TensorDict(boxes=torch.ones(2, 4), w=[1, 2], batch_size=[2]))

    stacked = torch.stack([one(), one()])
    assert [type(node) for node in stacked["objects"]] == [ta.Sample] * 2
    assert type(stacked["objects", "w"]) is list


@pytest.mark.parametrize(
    "other",
    [
        tv.KeyPoints(torch.ones(3, 2), canvas_size=(4, 4)),
        tv.KeyPoints(torch.ones(2, 2), canvas_size=(4, 5)),
        tv.KeyPoints(torch.ones(2, 2).long(), canvas_size=(4, 4)),
        torch.ones(2, 2),
    ],
)
def test_leaves_that_disagree_are_not_stacked(other):
    points = tv.KeyPoints(torch.ones(2, 2), canvas_size=(4, 4))
    stacked = ta.collate([{"points": points}, {"points": other}])
    with pytest.raises(ValueError, match=r"batch.get\('points', as_list=True\).*ta.pad_batch"):
        stacked["points"]
    assert stacked.get("points", as_list=True)[1] is other


def test_an_attribute_that_differs_stays_with_its_sample():
    stacked = batch(2)
    stacked[1]["meta", "scan"].spacing = 2
    assert not hasattr(stacked["meta", "scan"], "spacing")
    assert [scan.spacing for scan in stacked.get(("meta", "scan"), as_list=True)] == [0.5, 2]


def test_a_ragged_batch_can_be_inspected():
    stacked = torch.stack([sample(1, side=4), sample(2).update({"extra": "x"})])
    assert "'boxes': BoundingBoxes[1..2, 4]" in repr(stacked)
    assert "'extra': str in 1 of 2" in repr(stacked)
    items = dict(stacked.items(include_nested=True, leaves_only=True))
    assert [image.shape[-1] for image in items["image"]] == [4, 8]
    assert items["meta", "path"] == ["1.jpg", "2.jpg"]
    assert len(list(stacked.values())) == len(stacked.keys())
    plain = stacked.to_dict()
    assert (type(plain["meta"]["scan"]), plain["extra"]) == (Scan, [None, "x"])
    assert stacked.get("labels", as_padded_tensor=True).tolist() == [[1, 0], [2, 3]]
    assert stacked.get("extra") is None
    with pytest.raises(KeyError, match="Sample 0 has no 'extra'"):
        stacked["extra"]
    with pytest.raises(ValueError, match="'extra'"):
        stacked.contiguous()


def test_contiguous_is_a_typed_dense_sample():
    dense = batch(objects=2).contiguous()
    assert dense["boxes"].shape == (6, 2, 4)
    assert_holds(ta.collate(dense), range(6), objects=2)


@pytest.mark.parametrize(
    ("index", "value", "order"),
    [
        (2, lambda: sample(1), [0, 1, 1, 3, 4, 5]),
        (slice(1, 3), lambda: batch(2), [0, 0, 1, 3, 4, 5]),
        ([5, 0], lambda: [sample(7), sample(8)], [8, 1, 2, 3, 4, 7]),
        (MASK, lambda: batch(3), [0, 1, 2, 1, 2, 5]),
    ],
)
def test_assignment_replaces_samples(index, value, order):
    stacked = batch()
    stacked["image"]
    stacked[index] = value()
    assert_holds(stacked, order)
    assert stacked["image"][:, 0, 0, 0].tolist() == order


def test_assignment_in_two_dims_and_swaps():
    clips = batch().view(2, 3)
    clips[0, 0], clips[1][2] = clips[1, 2], clips[0, 0]
    clips[:, 1] = batch(2)
    assert_holds(clips, [[5, 0, 2], [3, 1, 0]])


def test_assignment_never_broadcasts_or_breaks_a_lock():
    with pytest.raises(ValueError, match="one sample for each"):
        batch()[:2] = sample(0)
    with pytest.raises(ValueError, match="each of 6 rows"):
        batch()["boxes"] = batch(2)["boxes"]
    with pytest.raises(ValueError, match="batch size"):
        batch()["image"] = torch.ones(3, 8, 8)
    for index, value in ((0, sample(0)), ("index", torch.arange(6))):
        with pytest.raises(RuntimeError, match="locked"):
            batch().lock_()[index] = value


@pytest.mark.parametrize(
    "fill",
    [
        lambda target, source: [target.set(key, value) for key, value in source.items()],
        lambda target, source: target.update(source),
        lambda target, source: target.update(source.to_dict()),
        lambda target, source: target.update(lazy_stack(list(source))),
    ],
)
def test_values_for_the_whole_batch_keep_their_types(fill):
    target, source = batch(3), batch()[3:].flip(0)
    fill(target, source)
    assert_holds(target, [5, 4, 3])


def test_in_place_updates():
    target = batch(3)
    image = target["image"]
    target.update_(batch()[3:])
    assert_holds(target, [3, 4, 5])
    target.set_("image", torch.zeros_like(image))
    assert not image.any()
    with pytest.raises(ValueError, match="has shape"):
        target.update_(batch()[1:4])
    assert not image.any()


def test_keys_can_be_selected_renamed_and_removed():
    stacked = batch()
    assert stacked.select("weights", "name").roles == {"weights": ROLES["weights"]}
    assert "image" not in stacked.exclude("image")[0]
    assert type(stacked.rename_key_("weights", "w").pop("w")) is list
    assert list(stacked.roles) == [("meta", "ids")]
    stacked["meta"]["source"] = "camera"
    assert stacked[2]["meta", "source"] == "camera"


@pytest.mark.parametrize(
    "reach",
    [
        lambda b: b["image"][1],
        lambda b: b.get("image")[1],
        lambda b: dict(b.items())["image"][1],
        lambda b: b[1:5:2]["image"][0],
        lambda b: b.view(2, 3).transpose(0, 1)["image"][1, 0],
        lambda b: b.lock_()["image"][1],
    ],
)
def test_an_edit_of_a_stacked_key_reaches_the_samples(reach):
    stacked = batch()
    held = reach(stacked)
    stacked[[3, 1, 0]]["image"], stacked[:4]["image"], stacked["image"]  # other reads in between
    held.fill_(200)
    assert (stacked[1]["image"] == 200).all()
    assert stacked["image"][:, 0, 0, 0].tolist() == [0, 200, 2, 3, 4, 5]


def test_an_edit_through_a_nested_node_reaches_the_samples():
    stacked = batch()
    held = stacked["meta"]["scan"]
    stacked["meta", "scan"]
    held += 1
    assert stacked[0]["meta", "scan"].min() == 1


@pytest.mark.parametrize("picks", [[0], [0, 1, 2], [1, 1]])
def test_an_edit_of_a_stacked_key_leaves_the_dataset_alone(picks):
    data = torch.zeros(3, 1, 2, 2)
    dataset = [ta.Sample(image=image) for image in data]
    stacked = torch.stack([dataset[i] for i in picks]).to("cpu")
    stacked["image"][0] += 1
    assert stacked["image"].sum() == 4
    assert not data.any()
    assert not any(one["image"].any() for one in dataset)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_consecutive_views_are_not_copied(layout):
    pixels = torch.rand(6, 3, 4, 4).contiguous(memory_format=layout)
    clips = restack([ta.Sample(image=tv.Image(image)) for image in pixels], batch().view(2, 3))
    assert clips["image"].data_ptr() == pixels.data_ptr()
    assert torch.equal(clips["image"], pixels.view(2, 3, 3, 4, 4))
    assert clips[:, 1:]["image"].data_ptr() == pixels[1].data_ptr()


@pytest.mark.parametrize("order", [[1, 0, 2], [0, 1, 3], [0, 0, 0]])
def test_other_views_of_one_buffer_are_stacked(order):
    pixels = torch.rand(4, 2)
    stacked = restack([ta.Sample(x=pixels[i]) for i in order], batch(3))
    assert torch.equal(stacked["x"], pixels[order])


@pytest.mark.parametrize("one_buffer", [False, True])
def test_gradients_reach_every_sample(one_buffer):
    pixels = torch.ones(3, 2, requires_grad=True)
    rows = pixels * 1 if one_buffer else [row * 1 for row in pixels]
    stacked = restack([ta.Sample(x=row) for row in rows], batch(3))
    with torch.inference_mode():
        stacked["x"]
    (stacked.to(torch.float64)["x"].sum() + stacked["x"].sum()).backward()
    assert (pixels.grad == 2).all()


@pytest.mark.parametrize("make", [batch, lambda: sample(2)])
def test_casts_spare_annotations(make):
    half, single = (members(cast)[-1] for cast in (make().to(torch.float16), make().float()))
    assert {half[key].dtype for key in ("image", "video", ("meta", "scan"))} == {torch.float16}
    assert (type(single["image"]), single["image"].dtype) == (tv.Image, torch.float32)
    for key in ("mask", "labels", "boxes", "keypoints", "index", ("meta", "ids")):
        assert half[key].dtype == single[key].dtype == raw(0)[key].dtype


def test_to_another_device():
    moved = batch().to("meta", non_blocking=True)
    assert moved.device == moved["image"].device == moved[1]["boxes"].device == torch.device("meta")
    assert (moved[1]["boxes"].canvas_size, moved[1]["meta", "scan"].spacing) == ((8, 9), 0.5)
    assert (moved.roles, moved["name"][1]) == (ROLES, "s1")


def test_pinning_keeps_types_and_views(monkeypatch):
    pinned = []
    if not torch.cuda.is_available():
        monkeypatch.setattr(torch.Tensor, "pin_memory", torch.Tensor.clone)
    pin = torch.Tensor.pin_memory
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda t: pinned.append(pin(t)) or pinned[-1])
    result = batch().pin_memory()
    assert_holds(result, range(6))
    assert result["image"].data_ptr() in [tensor.data_ptr() for tensor in pinned]
    assert len(pinned) == 10  # one for each key


def test_consolidate_makes_one_typed_buffer():
    result = batch().consolidate()
    assert_holds(result, range(6))
    leaves = (result["image"], result["mask"], result[1]["boxes"])
    assert len({leaf.untyped_storage().data_ptr() for leaf in leaves}) == 1


@pytest.mark.parametrize("make", [batch, lambda: sample(1), lambda: lazy_stack([sample(1)])])
def test_memory_maps_that_would_lose_types_are_refused(make, tmp_path):
    with pytest.raises(TypeError, match=r"ta\.save"):
        make().memmap(tmp_path)


def saved(value, **options):
    torch.save(value, file := io.BytesIO())
    file.seek(0)
    with torch.serialization.safe_globals([Scan]):
        return torch.load(file, **options)


@pytest.mark.parametrize("kind", ["Tensor", "TVTensor"])
@pytest.mark.parametrize("again", [saved, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_pickles(again, kind):
    stacked = batch().view(2, 3)
    stacked[0, 1]["extra"] = ["only", "here"]
    with tv.set_return_type(kind):
        result, single, empty = again((stacked.lock_(), sample(2), batch()[:0]))
    assert_equal(result, stacked)
    assert_same(single, sample(2))
    assert (result.is_locked, single.is_locked, empty.batch_size) == (True, False, (0,))


def test_a_pickle_holds_only_its_own_part_of_a_buffer():
    stacked = batch(side=64)
    stacked["image"]
    assert len(pickle.dumps(stacked[0].select("image"))) < 2 * 3 * 64 * 64


def test_load_onto_another_device():
    assert saved(batch().to("cpu"), map_location="meta").device == torch.device("meta")


def test_unusual_leaves_can_be_pickled():
    one = ta.Sample(
        none=tv.BoundingBoxes([], format="XYXY", canvas_size=(2, 2)),
        wide=torch.tensor([40000], dtype=torch.uint16),
        brain=torch.ones(2, 3, dtype=torch.bfloat16).T,
        grad=torch.ones(2, requires_grad=True),
        weight=torch.nn.Parameter(torch.ones(1)),
    )
    result = pickle.loads(pickle.dumps(torch.stack([one, one])))[1]
    assert_same(result, one)
    assert result["grad"].requires_grad


@pytest.mark.parametrize("make", [batch, lambda: sample(2)])
def test_torchvision_sees_the_leaves(make):
    flip = v2.RandomHorizontalFlip(p=1)
    result = flip(make())
    assert type(result) is type(make())
    for got, source in zip(members(result), members(make()), strict=True):
        assert torch.equal(got["image"], source["image"].flip(-1))
        assert torch.equal(got["boxes"], flip(source["boxes"]))
        assert (got["name"], got.roles) == (source["name"], ROLES)


@pytest.mark.parametrize("make", [batch, lambda: sample(5)])
def test_augmented_assignment_keeps_the_type(make):
    target = make()
    target["meta", "scan"] *= 2
    scan = members(target)[-1]["meta", "scan"]
    assert (type(scan), scan.spacing, scan.max()) == (Scan, 0.5, 5)


def test_a_batch_grows():
    grown = batch(2)
    grown["image"]
    grown.append(raw(2))
    grown.extend(batch()[3:])
    assert grown["image"][:, 0, 0, 0].tolist() == list(range(6))
    assert type(grown[2]) is ta.Sample


def test_the_constructor_stacks():
    made = ta.Batch(batch(2), batch(2), batch(2), stack_dim=1, stack_dim_name="copy")
    assert_holds(made, [[0, 0, 0], [1, 1, 1]])
    assert made.names == [None, "copy"]


def test_a_batch_inside_a_sample():
    outer = torch.stack([ta.Sample(index=i, frames=batch(3)) for i in range(2)])
    outer = pickle.loads(pickle.dumps(outer))
    assert outer["index"].tolist() == [0, 1]
    assert "'frames': Batch" in repr(outer)
    assert_holds(outer["frames"][1], range(3))


@pytest.mark.parametrize("collate", [None, torch.stack, ta.collate])
def test_a_batch_is_a_dataset(collate):
    assert_holds(torch.cat(list(DataLoader(batch(), 4, collate_fn=collate))), range(6))


def test_other_peoples_objects_are_left_alone():
    even = [raw(i, objects=1) for i in range(2)]
    assert type(torch.stack(even)) is TensorDict
    assert type(lazy_stack(even)["image"]) is torch.Tensor
    assert tv.Image not in torch.serialization.get_safe_globals()


@pytest.mark.parametrize(
    ("view", "index"),
    [
        (lambda b: b[2:4], 1),
        (lambda b: b.chunk(2)[1], 0),
        (lambda b: b.view(2, 3), (1, 0)),
        (lambda b: b.view(2, 3)[1], 0),
        (lambda b: b.view(2, 3).transpose(0, 1), (0, 1)),
    ],
)
@pytest.mark.parametrize("nested", [False, True])
def test_assignment_through_a_view_reaches_the_batch(view, index, nested):
    batch = ta.collate([{"node": {"n": torch.tensor(i)}} for i in range(6)])
    new = ta.Sample(node={"n": torch.tensor(9)})
    view(batch["node"] if nested else batch)[index] = new["node"] if nested else new
    assert batch["node", "n"].tolist() == [0, 1, 2, 9, 4, 5]
    batch["node", "n"].zero_()
    assert new["node", "n"] == 9


def test_a_row_sees_an_assignment_to_its_batch():
    batch = ta.collate([{"n": torch.tensor(i)} for i in range(4)]).view(2, 2)
    row = batch[1]
    batch[1, 0] = ta.Sample(n=torch.tensor(9))
    assert row["n"].tolist() == [9, 3]


@pytest.mark.parametrize(
    ("derive", "key"),
    [
        (lambda b: b.select(("meta", "scan")), ("meta", "scan")),
        (lambda b: b.exclude("image"), ("meta", "scan")),
        (lambda b: b.detach(), ("meta", "scan")),
        (lambda b: b.copy(), ("meta", "scan")),
        (lambda b: b[:].select("meta"), ("meta", "scan")),
        (lambda b: b.flatten_keys(), "meta.scan"),
    ],
)
@pytest.mark.parametrize("read_first", [False, True])
def test_a_selection_shares_its_tensors_with_a_fresh_batch(derive, key, read_first):
    samples = [sample(i) for i in range(3)]
    stacked = torch.stack(samples)
    derived = derive(stacked)
    if read_first:
        stacked["meta", "scan"]
    derived[key].fill_(9)
    assert (stacked["meta", "scan"] == 9).all()
    assert_same(samples[1], sample(1))


def test_a_selection_stacks_nothing_that_it_leaves_out():
    stacked = batch()
    image = stacked[0]["image"]
    stacked.exclude("image"), stacked.select("mask"), stacked.clone()
    assert stacked[0]["image"] is image


def test_a_stacked_key_stays_the_same_memory_under_another_name():
    stacked = batch()
    held = stacked["image"]
    assert stacked.rename_key_("image", "img")["img"].data_ptr() == held.data_ptr()


def test_views_see_later_assignments():
    def numbered(n):
        return ta.Sample(node={"n": torch.tensor(n)})

    stacked = torch.stack([numbered(n) for n in range(6)])
    tail, nodes, turned = stacked[2:], stacked["node"], stacked.view(2, 3).transpose(0, 1)
    tail["node", "n"]
    stacked[3] = numbered(7)
    tail[0], tail[1] = tail[1], numbered(8)
    nodes[5] = numbered(9)["node"]
    assert stacked["node", "n"].tolist() == nodes["n"].tolist() == [0, 1, 7, 8, 4, 9]
    assert tail["node", "n"].tolist() == [7, 8, 4, 9]
    assert turned["node", "n"].tolist() == [[0, 8], [1, 4], [7, 9]]
    tail["node", "n"].zero_()
    assert stacked["node", "n"].tolist() == [0, 1, 0, 0, 0, 0]
