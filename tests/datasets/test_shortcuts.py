"""Datasets hand our transforms undecoded or borrowed pixels. No transform may notice."""

import dataclasses

import PIL.Image
import pytest
import torch
from torchvision.datasets import ImageFolder

import tdaug as ta
from tdaug.containers import flatten
from tests.store.comparing import assert_same, files_of
from tests.transforms import test_contract as contract

NAMES = sorted(set(contract.NAMES) - contract.ONLY_FLOATS - contract.ONLY_VIDEO)


@pytest.mark.parametrize("name", NAMES)
def test_every_transform_gives_what_it_does_in_memory(tmp_path, monkeypatch, name):
    monkeypatch.setattr("tdaug.datasets.files._LARGE", 0)
    monkeypatch.setattr("tdaug.store.tensors._SMALLEST_LENT", 0)
    (tmp_path / "images/a").mkdir(parents=True)
    scene = ta.datasets.Shapes(1, contract.SIZE, masks=True, objects=(1, 1))[0]
    PIL.Image.fromarray(scene["image"].permute(1, 2, 0).numpy()).save(tmp_path / "images/a/a.jpg")
    files = ta.datasets.wrap(ImageFolder(tmp_path / "images"))
    labels = scene.select("boxes", "labels", "masks")
    if name != "MixUp":  # ids cannot be blended
        labels["mask"] = scene["masks"][0].clone()
    monkeypatch.setattr(files, "annotations", lambda *_: dict(labels.clone().items()))
    store = ta.save(files, tmp_path / "store", progress=False)
    before, transform = files_of(store.path), contract.build(name)
    if hasattr(transform, "source"):
        transform = dataclasses.replace(transform, source=store)
    expected = transform(files[0], seed=(1,))
    for dataset in (files, store):
        found = dataset.transformed(0, transform, (1,))
        assert_same(found, expected)
        for leaf in flatten(found)[0].values():
            if isinstance(leaf, torch.Tensor):
                leaf.fill_(7)
    assert files_of(store.path) == before
