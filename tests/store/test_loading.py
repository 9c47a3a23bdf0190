import json
import pickle
import shutil
from pathlib import Path

import pytest
import torch
from tensordict import MemoryMappedTensor, TensorDict
from torch.utils.data import DataLoader
from torchvision import tv_tensors

import tdaug as ta
from tdaug.store import layout
from tests.store import first_version
from tests.store.comparing import assert_same, files_of

SHAPES = ta.datasets.Shapes(12, 48, masks=True, keypoints=True, objects=(0, 3))


@pytest.fixture
def folder(tmp_path):
    return ta.save(SHAPES, tmp_path / "store", shards=3, progress=False).path


def test_the_first_version_still_opens():
    assert_same(list(ta.load(Path(__file__).parent / "version1")), first_version.samples())


def test_a_moved_store_gives_the_samples_back(folder, tmp_path):
    store = ta.load(folder.rename(tmp_path / "moved"))
    assert_same(list(store), list(SHAPES))
    assert store.classes == SHAPES.classes


def test_real_masks_take_little_room(data, tmp_path):
    coco = ta.datasets.Coco(data / "coco/images", data / "coco/instances.json", masks=True)
    pixels = masks = 0
    for found, expected in zip(ta.save(coco, tmp_path), coco, strict=True):
        assert torch.equal(found["masks"], expected["masks"])
        pixels, masks = pixels + found["image"].nbytes, masks + found["masks"].nbytes
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < pixels + masks / 100


def test_tensordict_opens_the_flat_arrays(folder):
    arrays = TensorDict.load_memmap(folder)
    assert isinstance(arrays["values-00001"], MemoryMappedTensor)
    assert arrays["offsets-00001"][[0, 4]].tolist() == [0, len(arrays["values-00001"])]


def test_editing_a_sample_changes_neither_the_disk_nor_the_next_read(folder):
    store, before = ta.load(folder), files_of(folder)
    for sample in store:
        for leaf in sample.values():
            leaf.fill_(7)
    assert files_of(folder) == before
    assert_same(list(store), list(SHAPES))


def scribble(sample):
    sample["image"].fill_(7)
    return sample


@pytest.mark.parametrize(
    "transform",
    [
        scribble,
        ta.Compose([]),
        ta.Compose([scribble]),
        ta.Compose([ta.ToImage(), scribble]),
        ta.Compose([ta.RandomHorizontalFlip(0), scribble]),
        ta.Compose([ta.CenterCrop(100), scribble]),
        ta.Compose([ta.Resize(50)], keys=["boxes"]),
        ta.CenterCrop(160),
        ta.ToDtype(torch.uint8),
    ],
)
def test_no_transform_exposes_the_disk(tmp_path, transform):
    source = ta.datasets.Shapes(1, 160)
    before = files_of(ta.save(source, tmp_path, progress=False).path)
    sample = ta.load(tmp_path, transform)[0]
    assert_same(sample, transform(source[0]))
    sample["image"].fill_(9)
    assert files_of(tmp_path) == before


def test_a_pickle_holds_the_path_and_workers_read_it(folder):
    sent = pickle.dumps(ta.load(folder))
    assert len(sent) < 4000
    batches = DataLoader(pickle.loads(sent), 5, num_workers=2, collate_fn=torch.stack)
    assert_same([sample for batch in batches for sample in batch.unbind(0)], list(SHAPES))


def test_an_overwrite_never_mixes_into_an_open_store(folder):
    store = ta.load(folder)
    copy = pickle.loads(pickle.dumps(store))
    ta.save(ta.datasets.Shapes(12, 48, scene_seed=1), folder, overwrite=True, progress=False)
    assert_same(list(store), list(SHAPES))
    with pytest.raises(ta.DataError, match="replaced"):
        copy[0]


@pytest.mark.parametrize("name", ["store.json", "values-00001.memmap", "offsets-00001.memmap"])
@pytest.mark.parametrize("damage", ["missing", "short", "long", "zeroed", "flipped"])
def test_damage_is_refused(folder, name, damage):
    content = bytearray((folder / name).read_bytes())
    content[len(content) // 2] ^= damage == "flipped"
    damaged = {"short": content[:-8], "long": content + b"12345678", "zeroed": bytes(len(content))}
    (folder / name).write_bytes(damaged.get(damage, content))
    if damage == "missing":
        (folder / name).unlink()
    before = files_of(folder)
    with pytest.raises(ta.DataError, match="damaged"):
        list(ta.load(folder))
    assert files_of(folder) == before


def test_a_shard_of_another_store_is_refused(tmp_path):
    for name, value in (("a", 0.0), ("b", 1.0)):
        ta.save([{"x": torch.tensor(value)}], tmp_path / name, progress=False)
    shutil.copy(layout.values_file(tmp_path / "b", 0), tmp_path / "a")
    with pytest.raises(ta.DataError, match="another store"):
        ta.load(tmp_path / "a")


def test_a_newer_format_is_refused(folder):
    description = json.loads((folder / "store.json").read_bytes())
    (folder / "store.json").write_text(json.dumps(description | {"version": 2}))
    with pytest.raises(ta.DataError, match=r"version 2.*upgrade"):
        ta.load(folder)


def test_a_class_that_is_not_defined_is_named(tmp_path):
    kind = type("Scan", (tv_tensors.Image,), {"__module__": "scanner"})
    ta.save([{"image": kind(torch.zeros(1, 2, 2))}], tmp_path, progress=False)
    kind.__qualname__ = "Gone"
    with pytest.raises(ta.DataError, match=r"scanner:Scan.*Import scanner"):
        ta.load(tmp_path)


def test_other_paths_are_not_stores(tmp_path):
    with pytest.raises(FileNotFoundError, match="no store"):
        ta.load(tmp_path / "nowhere")
    with pytest.raises(ta.DataError, match="not a store"):
        ta.load(tmp_path)
