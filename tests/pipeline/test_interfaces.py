"""A pipeline through each way of calling it."""

import pytest
import torch
from tensordict import TensorDict, lazy_stack
from torch.utils.data import DataLoader
from torchvision import tv_tensors as tv
from torchvision.transforms import v2
from torchvision.transforms.v2.functional import to_pil_image

import tdaug as ta
from tests.samples import boxes, close, noise, painted, scene

SHRINK = ta.Compose([ta.Resize((32, 32)), ta.Grayscale()])


def clip(seed=0):
    corners = torch.randint(64, (5, 4), generator=torch.Generator().manual_seed(seed))
    box = boxes(corners, (64, 64), dtype=torch.int64, clamping_mode="hard")
    image = tv.Image(noise(5, 3, 64, 64, seed=seed))
    return TensorDict({"image": image, "label": torch.tensor(seed), "meta": {"box": box}})


def check_clip(out, seed=0):
    image, box = out["image"], out["meta", "box"]
    assert type(image) is tv.Image and image.shape == (5, 1, 32, 32)
    assert type(box) is tv.BoundingBoxes and box.dtype == torch.int64
    assert (box.format.name, box.canvas_size, box.clamping_mode) == ("XYXY", (32, 32), "hard")
    close(box, clip(seed)["meta", "box"] / 2, atol=0.5)
    assert out["label"] == seed


def test_frames_and_partly_inverted_boxes():
    box = clip()["meta", "box"]
    assert (box[:, 2:] < box[:, :2]).any()
    check_clip(SHRINK(clip()))


@pytest.mark.parametrize("chunksize", [0, 1, None])
@pytest.mark.parametrize("stack", [lazy_stack, lambda tds: torch.stack([*map(ta.Sample, tds)])])
def test_map_keeps_types(stack, chunksize):
    out = stack([clip(i) for i in range(4)]).map(SHRINK, num_workers=2, chunksize=chunksize)
    for i in range(4):
        check_clip(out[i], i)


def test_a_dense_stack_that_lost_its_box_format_is_refused():
    dense = torch.stack([clip(0), clip(1)])
    with pytest.raises(ta.RoleError, match=r"(?s)\('meta', 'box'\).*ta\.collate"):
        SHRINK(dense)
    with pytest.raises(ta.RoleError, match=r"ta\.collate"):
        dense.map(SHRINK, num_workers=1)


class Ragged(torch.utils.data.Dataset):
    def __init__(self, aug):
        self.aug = aug

    def __len__(self):
        return 4

    def __getitem__(self, idx):
        bbox = boxes([[2, 4, 30, 40]] * (idx + 1), (64, 64))
        return self.aug(TensorDict({"img": noise(3, 64, 64), "bbox": bbox}))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("aug", "collate", "side"),
    [(SHRINK, torch.stack, 32), (SHRINK, None, 32), (lambda td: td, ta.collate, 64)],
)
def test_ragged_boxes_through_a_loader(aug, collate, side, workers):
    [batch] = DataLoader(Ragged(aug), 4, collate_fn=collate, num_workers=workers)
    assert type(batch) is ta.Batch and type(batch["img"]) is torch.Tensor
    assert batch["img"].shape[-2:] == (side, side)
    for idx, bbox in enumerate(batch["bbox"]):
        assert type(bbox) is tv.BoundingBoxes and bbox.canvas_size == (side, side)
        close(bbox, torch.tensor([[2, 4, 30, 40]] * (idx + 1)) * side / 64)


def test_two_images_share_one_draw():
    image = noise(3, 32, 32)
    out = ta.RandomAffine(45)(TensorDict(image1=tv.Image(image), image2=tv.Image(image.clone())))
    assert torch.equal(out["image1"], out["image2"]) and not torch.equal(out["image1"], image)


class Scan(tv.Image):
    pass


def test_a_subclass_comes_out_with_its_attributes():
    image = Scan(noise(3, 8, 8))
    image.spacing = 0.7
    for given in (TensorDict(photo=image), ta.collate([{"photo": image}] * 2)):
        out = SHRINK(given)["photo"]
        assert type(out) is Scan and out.spacing == 0.7


def test_the_opening_example_on_real_photographs(data):
    aug = ta.Compose(
        [
            ta.RandomResizedCrop(512, scale=(0.25, 1)),
            ta.RandomHorizontalFlip(),
            ta.ColorJitter(0.4, 0.4, 0.4, 0.1),
            ta.ToDtype(torch.float32, scale=True),
            ta.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    coco = data / "coco"
    dataset = ta.datasets.Coco(coco / "images", coco / "instances.json", masks=True, transform=aug)
    seen = 0
    for batch in DataLoader(dataset, batch_size=16, num_workers=2, collate_fn=torch.stack):
        assert type(batch["image"]) is tv.Image and batch["image"].shape[1:] == (3, 512, 512)
        assert type(batch[0]) is ta.Sample
        for box, label, mask in zip(batch["boxes"], batch["labels"], batch["masks"], strict=True):
            assert len(box) == len(label) == len(mask)
            assert (box >= 0).all() and (box <= 512).all()
            inside = painted((512, 512), (box + torch.tensor([-4, -4, 5, 5])).clamp(0).int())
            assert not (mask > inside).any()
        seen += len(batch)
    assert seen == len(dataset)
    done = batch.map(ta.Resize(64), num_workers=2)
    assert type(done[0]["masks"]) is tv.Mask and done["boxes"][0].canvas_size == (64, 64)


def test_loose_arguments_come_back_in_their_form():
    image, flip = noise(3, 6, 10), ta.RandomHorizontalFlip(1)
    for given in (image, to_pil_image(image), image.permute(1, 2, 0).numpy()):
        assert torch.equal(flip(given), image.flip(-1))
    target = {"boxes": boxes([[0, 0, 2, 2]], (6, 10)), "image_id": 7, "name": "a"}
    for out, moved in (flip(image, target), flip((image, target))):
        assert torch.equal(out, image.flip(-1)) and list(moved) == list(target)
        assert moved["boxes"].tolist() == [[8, 0, 10, 2]] and repr(moved["image_id"]) == "7"
    assert flip(image, 3)[1] == 3
    with pytest.raises(ta.RoleError, match=r"'target'.*image or a mask"):
        flip(to_pil_image(image), to_pil_image(image[:1]))


def test_dense_input_stays_dense_with_its_names():
    td = TensorDict({"pixels": noise(2, 3, 3, 8, 8), "action": torch.ones(2, 3, 5)}, [2, 3])
    td.names = ["env", "time"]
    out = ta.RandomCrop(4)(td.lock_())
    assert type(out) is ta.Sample and out.names == ["env", "time"] and out.batch_size == (2, 3)
    assert out["pixels"].shape == (2, 3, 3, 4, 4) and torch.equal(out["action"], td["action"])


def test_a_batch_is_written_into_one_buffer():
    out = ta.Resize((8, 8))(ta.collate([scene((20 + i, 20), [[1, 1, 5, 5]]) for i in range(3)]))
    assert out["image"].data_ptr() == out[0]["image"].data_ptr()


@pytest.mark.parametrize("step", [ta.RandomHorizontalFlip(0), ta.Crop(0, 0, 8, 8)])
def test_writing_to_the_output_leaves_the_input(step):
    sample = scene((8, 8), [[1, 1, 5, 5]], masks=painted((8, 8), [[1, 1, 5, 5]]))
    before, out = sample.clone(), step(sample)
    for key in ("image", "boxes", "masks"):
        out[key].add_(1)
        assert torch.equal(sample[key], before[key])


def test_a_callable_cannot_change_the_input():
    def whiten(td):
        td["image"].fill_(255)
        td["tag"] = "white"
        return td

    sample = scene((8, 8), [[1, 1, 5, 5]])
    out = ta.Compose([whiten, ta.Resize(4)])(sample)
    assert out["tag"] == "white" and (out["image"] == 255).all() and not sample["image"].any()


def test_torchvision_steps_run_or_are_refused():
    aug = ta.Compose([v2.RandomHorizontalFlip(1), v2.RandomInvert(1), ta.Resize(4)])
    sample = scene((8, 8), [[0, 0, 2, 2]])
    out = aug(sample)
    assert out["boxes"].tolist() == [[3, 0, 4, 1]] and (out["image"] == 255).all()
    sample["depth"] = torch.ones(8, 8)
    with pytest.raises(ta.RoleError, match=r"'depth'.*ta\.RandomHorizontalFlip"):
        aug(sample)


def test_explain_gives_roles_groups_and_passes():
    aug = ta.Compose([ta.RandomResizedCrop(8), ta.RandomHorizontalFlip(), ta.ColorJitter(0.4)])
    lines = aug.explain(scene((32, 32), [[1, 1, 5, 5]], name="a")).splitlines()
    assert lines[0].split() == ["key", "role", "why", "group"]
    assert any("'labels'" in line and "PerObject" in line and "top level" in line for line in lines)
    [only] = [line for line in lines if "(cpu)" in line]
    assert "separable resize to 8 x 8" in only and "brightness" in only
    assert "Refused" in aug.explain(scene((32, 32), [[1, 1, 5, 5]], weights=torch.ones(1)))


@pytest.mark.parametrize("shape", [(6, 8, 3), (6, 8)])
def test_a_declared_array_is_read_like_the_image(shape):
    array = torch.randint(256, shape, dtype=torch.uint8).numpy()
    aug = ta.Compose([ta.RandomCrop(5)], roles={"second": ta.roles.Image()})
    out = aug({"image": array, "second": array})
    assert torch.equal(out["second"], out["image"])


def test_a_declared_array_may_be_channels_first():
    image = torch.rand(3, 6, 8)
    aug = ta.Compose([ta.RandomHorizontalFlip(1)], roles={"image": ta.roles.Image()})
    assert torch.equal(aug({"image": image.numpy()})["image"], image.flip(-1))


@pytest.mark.parametrize(("key", "text"), [("image2", r"roles\.Image"), ("mask", "channels-last")])
def test_errors_about_further_arrays_name_the_fix(key, text):
    array = torch.zeros(6, 8, 3, dtype=torch.uint8).numpy()
    with pytest.raises(ta.RoleError, match=text):
        ta.RandomCrop(5)({"image": array, key: array})


@pytest.mark.parametrize(("name", "text"), [("ToTensor", "ToDtype"), ("OneOf", "migrating")])
def test_a_name_from_another_library_points_to_ours(name, text):
    with pytest.raises(AttributeError, match=text):
        getattr(ta, name)


def test_raw_coco_records_point_to_the_dataset():
    with pytest.raises(ta.RoleError, match=r"ta\.datasets\.Coco"):
        ta.RandomCrop(5)(torch.zeros(3, 6, 8), [{"bbox": [0, 0, 2, 2], "category_id": 1}])


@pytest.mark.parametrize("size", [(0,), (2, 0)])
def test_an_empty_dense_batch_takes_the_form_of_a_full_one(size):
    image = tv.Image(torch.zeros(*size, 3, 8, 8, dtype=torch.uint8))
    batch = TensorDict({"image": image, ("meta", "label"): torch.zeros(size)}, size)
    out = ta.Compose([SHRINK, ta.ToDtype(torch.float32, scale=True)])(batch)
    assert out.batch_size == size == out["meta", "label"].shape and type(out["image"]) is tv.Image
    assert out["image"].shape == (*size, 1, 32, 32) and out["image"].dtype == torch.float32
