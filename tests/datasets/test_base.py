import json
import os
import pickle
import random
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import torch
from torch.utils.data import DataLoader

import tdaug as ta
from tdaug.datasets import Coco, Shapes, Voc, Yolo
from tests.store.comparing import assert_same

AUG = ta.Compose([ta.RandomResizedCrop(24), ta.RandomHorizontalFlip(), ta.ColorJitter(0.4)])


def note_seed(sample, *, seed):
    return sample.set("seed", torch.tensor(seed))


note_seed.takes_seed = True


def foreign(sample):
    return sample.set("noise", torch.tensor([torch.rand(()), np.random.rand(), random.random()]))


def test_the_transform_gets_seed_epoch_and_index():
    dataset = Shapes(5, 32, transform=AUG, seed=(7, 1))
    dataset.set_epoch(2)
    assert_same(dataset[-2], AUG(Shapes(5, 32)[3], seed=(7, 1, 2, 3)))


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_the_epoch_reaches_persistent_workers(context):
    dataset = Shapes(4, 16, transform=note_seed, seed=7)
    options = {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": context}
    loader = DataLoader(dataset, 4, collate_fn=torch.stack, **options)
    for epoch in (None, 5, 1):
        if epoch is not None:
            dataset.set_epoch(epoch)
        [batch] = loader
        assert batch["seed"].tolist() == [[7, epoch or 0, index] for index in range(4)]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("length", [2, 9])
def test_a_second_pass_without_an_epoch_is_an_error(workers, length):
    dataset = Shapes(length, 16, transform=AUG, seed=0)
    loader = DataLoader(dataset, 2, num_workers=workers, collate_fn=torch.stack)
    assert_same(dataset[0], dataset[0])
    list(loader)
    batches, errors = iter(loader), []
    for _ in range(len(loader) + 1):  # to the end, so that the workers stop
        try:
            next(batches, None)
        except RuntimeError as error:
            errors.append(str(error))
    assert errors and "set_epoch" in errors[0]
    dataset.set_epoch(0)
    assert_same(list(dataset), list(dataset))


def test_without_a_seed_passes_differ():
    dataset = Shapes(6, 16, transform=AUG)
    assert len({sample["image"].numpy().tobytes() for sample in [*dataset, *dataset]}) == 12


def test_any_callable_follows_the_seed_and_leaves_the_generators_alone():
    dataset = Shapes(2, 16, transform=foreign, seed=0)
    dataset.set_epoch(0)
    state = torch.get_rng_state()
    first, other, again = (dataset[index]["noise"] for index in (0, 1, 0))
    dataset.set_epoch(1)
    assert torch.equal(first, again) and torch.equal(state, torch.get_rng_state())
    assert len(torch.cat([first, other, dataset[0]["noise"]]).unique()) == 9


def test_set_epoch_reaches_the_transform():
    def transform(sample):
        return sample

    transform.set_epoch = (epochs := []).append
    Shapes(1, transform=transform).set_epoch(3)
    assert epochs == [3]


def test_a_pickled_dataset_keeps_its_epoch():
    dataset = Shapes(2, 16, transform=AUG, seed=0)
    dataset.set_epoch(3)
    assert_same(pickle.loads(pickle.dumps(dataset))[1], dataset[1])


def test_an_index_error_in_a_transform_does_not_end_the_data():
    with pytest.raises(IndexError):
        list(Shapes(2, 16, transform=lambda sample: sample["boxes"][99]))
    with pytest.raises(IndexError, match="outside a dataset of 2"):
        Shapes(2, 16)[2]


def test_generated_samples_need_no_roles():
    for sample in Shapes(20, 64, masks=True, keypoints=True, transform=AUG):
        assert len({len(sample[key]) for key in ("boxes", "labels", "masks", "keypoints")}) == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda d: Coco(d / "coco/images", d / "coco/person_keypoints.json", True, True),
        lambda d: Yolo(d / "yolo/segment/coco8-seg.yaml", task="segment"),
        lambda d: Yolo(d / "yolo/pose/coco8-pose.yaml", task="pose"),
        lambda d: Yolo(d / "yolo/obb/dota8.yaml", task="obb"),
        lambda d: Voc(d / "voc/labelme", mask=True),
    ],
)
def test_real_samples_need_no_roles(data, make):
    dataset = make(data)
    dataset.transform = ta.Compose([ta.RandomResizedCrop(64), ta.RandomHorizontalFlip(1)])
    per_object = {"boxes", "labels", "masks", "keypoints", "iscrowd", "area", "difficult"}
    for batch in DataLoader(dataset, 8, collate_fn=torch.stack):
        assert batch["image"].shape[1:] == (3, 64, 64)
        for sample in batch.unbind(0):
            assert len({len(leaf) for key, leaf in sample.items() if key in per_object}) == 1


def private_megabytes(_):
    lines = Path("/proc/self/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("Private_Dirty")) / 1024


@pytest.mark.skipif(not os.path.exists("/proc/self/smaps_rollup"), reason="needs Linux")
@pytest.mark.parametrize("objects", [100_000, pytest.param(10**6, marks=pytest.mark.slow)])
def test_workers_memory_stays_flat(tmp_path, objects):
    PIL.Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    images = [
        {"id": n, "file_name": "a.png", "height": 8, "width": 8} for n in range(objects // 100)
    ]
    annotations = [
        {"image_id": n % len(images), "category_id": 1, "bbox": [1.5, 1.5, 2.5, 2.5]}
        for n in range(objects)
    ]
    tables = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "a"}]}
    (tmp_path / "a.json").write_text(json.dumps(tables))
    del images, annotations, tables
    options = {"num_workers": 2, "collate_fn": private_megabytes, "multiprocessing_context": "fork"}
    used = list(DataLoader(Coco(tmp_path, tmp_path / "a.json"), 25, **options))
    # As Python objects, these annotations would be copied at over 200 bytes each.
    assert max(used) - min(used[2:]) < 4
