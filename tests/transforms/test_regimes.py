import pytest
import torch
from torch.utils.data import DataLoader

import tdaug as ta
from tests.samples import close, noise
from tests.transforms.test_mixes import shaded

CROP = ta.RandomResizedCrop(16, (0.7, 1))


def test_views_draw_apart_and_keep_their_own_objects():
    aug = ta.Compose([ta.Views(a=CROP, b=CROP), ta.ToDtype(torch.float32, scale=True)])
    out = aug(ta.collate([shaded(1)] * 3), seed=0)
    assert set(out.keys()) == {"a", "b", "image_id"}
    images = torch.cat([out["a", "image"], out["b", "image"]])
    assert images.dtype == torch.float32 and len(images.unique(dim=0)) == 6
    assert out[0]["a", "names"] == ["80"] and out[0]["b", "boxes"].canvas_size == (16, 16)


def test_views_keep_declared_roles_and_replay():
    sample = {"rgb": noise(3, 30, 30), "label": 3}
    steps = [ta.Views(a=CROP, b=ta.Resize(15)), ta.ToDtype(torch.float32, scale=True)]
    out = ta.Compose(steps, roles={"rgb": ta.roles.Image()}, record=True)(sample)
    assert out["label"] == 3 and out["a", "rgb"].dtype == torch.float32
    close(out["plan"](sample)["a", "rgb"], out["a", "rgb"])
    assert out["plan"].view("b").invert(torch.ones(2, 15, 15)).shape == (2, 30, 30)
    with pytest.raises(ValueError, match=r"plan\.view"):
        out["plan"].invert(torch.ones(2, 15, 15))
    with pytest.raises(ta.RoleError, match="'label' already"):
        ta.Views(label=CROP)({"image": sample["rgb"], "label": 3})


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_persistent_workers_see_the_mosaic_turned_off(method):
    samples = [shaded(i).select("image") for i in range(2)]
    aug = ta.Compose([ta.Schedule(ta.Mosaic(64), epochs=(1, 3))])
    loader = DataLoader(
        samples, 2, num_workers=1, collate_fn=ta.Collate(aug), persistent_workers=True,
        multiprocessing_context=method,
    )  # fmt: skip
    widths = []
    for epoch in range(4):
        aug.set_epoch(epoch)
        widths += [batch["image"].size(-1) for batch in loader]
    assert widths == [48, 64, 64, 48]


@pytest.mark.parametrize("epochs", [3, (3, 1), (-1, 2), (0.5, 2), (None, 2)])
def test_bad_epochs_are_refused(epochs):
    with pytest.raises((TypeError, ValueError), match="epochs"):
        ta.Schedule(CROP, epochs)
