import io
import pickle
import subprocess
import sys

import pytest
import torch
from tensordict import TensorDict
from torch.utils.data import DataLoader
from torchvision.transforms import v2

import tdaug as ta
from tdaug.pipeline.steps import Called
from tests.samples import boxes, close, noise, scene, smooth
from tests.transforms.test_contract import NAMES, NOT_PER_SAMPLE, build, differing, sample_for
from tests.transforms.test_mixes import shaded

STEPS = [ta.RandomResizedCrop(24, (0.5, 1)), ta.RandomHorizontalFlip(), ta.ColorJitter(0.4, 0.4)]
RESHAPING = {"FiveCrop", "TenCrop"}


@pytest.mark.parametrize("name", sorted({*NAMES} - NOT_PER_SAMPLE - RESHAPING))
def test_a_plan_repeats_the_call(name):
    aug, sample = build(name), sample_for(name)
    plan = aug.plan(sample, seed=3)
    again = pickle.loads(pickle.dumps(plan))
    assert again == plan == aug.plan(sample, seed=3)
    assert not differing(again(sample), aug(sample, seed=3))
    if "call " not in repr(plan):
        assert reloaded(plan) == plan


def reloaded(value):
    torch.save(value, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(
    "step",
    [ta.Mosaic(32), ta.MixUp(), ta.CutMix(), ta.CopyPaste(1.0), ta.Views(a=ta.RandomCrop(8))],
    ids=lambda step: type(step).__name__,
)
def test_a_default_torch_load_reads_a_recorded_batch(step):
    batch = ta.collate([shaded(i).select("image", "boxes", "masks") for i in range(4)])
    out = ta.Compose([*STEPS, step], record=True)(batch)
    assert reloaded(out)["plan"] == out["plan"] == reloaded(out["plan"])


def test_torch_load_knows_one_class_by_each_name():
    # Until garbage is collected, a dataclass with slots exists twice.
    code = "import gc, torch; gc.disable(); import tdaug; "
    code += "print(*torch.serialization.get_safe_globals(), sep='|')"
    known = subprocess.check_output([sys.executable, "-c", code], text=True).strip().split("|")
    ours = [name for name in known if "tdaug." in name]
    assert len(ours) > 30 and len(set(ours)) == len(ours)


def test_a_default_torch_load_refuses_a_plan_that_holds_a_function():
    with pytest.raises(pickle.UnpicklingError, match="shaded"):
        reloaded(ta.Plan((Called((), (), shaded, 0),)))


def test_predictions_on_another_canvas_are_refused():
    plan = ta.Resize((10, 20)).plan({"image": noise(3, 20, 40)})
    for padded in ({"boxes": boxes([[0, 0, 4, 4]], (12, 20))}, {"mask": noise(12, 20)}):
        with pytest.raises(ta.RoleError, match=r"size \(12, 20\).*pad_batch"):
            plan.invert(padded)


def test_a_score_map_beside_masks_is_inverted():
    plan = ta.Resize((10, 20)).plan({"image": noise(3, 20, 40)})
    masks, maps = torch.ones(2, 10, 20, dtype=torch.bool), torch.rand(2, 10, 20)
    back = plan.invert({"masks": masks, "scores": maps, "labels": torch.arange(2)})
    assert back["scores"].equal(plan.invert(maps)) and back["labels"].tolist() == [0, 1]


def test_a_plan_of_noise_is_small_and_readable():
    sample = {"image": noise(3, 200, 300, dtype=torch.float32)}
    aug = ta.Compose([ta.RandomCrop(100), ta.GaussianNoise()])
    plan = aug.plan(sample)
    assert len(pickle.dumps(plan)) < 700 and plan != aug.plan(sample)
    assert plan(sample)["image"].equal(plan(sample)["image"])
    assert "crop 200 x 300 to 100 x 100" in repr(plan)
    with pytest.raises(ta.RoleError, match="drawn for"):
        plan({"image": noise(3, 200, 200, dtype=torch.float32)})


def test_recorded_plans_survive_workers_and_the_store(tmp_path):
    aug = ta.Compose([*STEPS, ta.ToDtype(torch.float32, scale=True)], record=True)
    raw = ta.datasets.Shapes(4)
    [batch] = DataLoader(
        ta.datasets.Shapes(4, transform=aug), 4, num_workers=1, collate_fn=torch.stack
    )
    assert batch["plan"](ta.collate(list(raw)))["image"].equal(batch["image"])
    ta.save(batch, tmp_path / "store")
    assert ta.load(tmp_path / "store")[2]["plan"](raw[2])["image"].equal(batch[2]["image"])


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_a_dense_batch_records_and_replays(backend):
    batch = TensorDict({"image": noise(2, 3, 3, 30, 30)}, [2, 3])
    aug = ta.Compose(STEPS, record=True, backend=backend)
    out, plans = aug(batch, seed=1), ta.Compose(STEPS).plan(batch, seed=1)
    assert out[1, 2]["plan"] == plans[1][2]
    assert aug.plan(batch, seed=1)(batch)["image"].equal(out["image"])
    assert out["plan"](batch)["image"].equal(out["image"])
    assert out[1]["plan"].invert({"heat": torch.rand(3, 2, 24, 24)})["heat"].shape == (3, 2, 30, 30)
    with pytest.raises(ValueError, match="2 plans and 1 samples"):
        plans(batch[:1])


def test_mixes_replay_but_do_not_invert():
    source = [shaded(i) for i in range(4)]
    batch = ta.collate(source)
    aug = ta.Compose([*STEPS, ta.Mosaic(64), ta.RandomRotation(20), ta.RandomApply([ta.CutMix()])])
    plans = pickle.loads(pickle.dumps(aug.plan(batch, seed=2)))
    assert plans(batch)["image"].equal(aug(batch, seed=2)["image"])
    aug = ta.Compose([*STEPS, ta.Mosaic(64, source=source)])
    plan, want = aug.plan(source[0], seed=2), aug(source[0], seed=2)["image"]
    sent = pickle.loads(pickle.dumps(plan))
    assert plan(source[0])["image"].equal(want)
    assert sent(source[0], source=source)["image"].equal(want)
    with pytest.raises(ta.RoleError, match="source=dataset"):
        sent(source[0])
    with pytest.raises(ValueError, match="no inverse"):
        plan.invert({"boxes": boxes([[0, 0, 4, 4]], (64, 64))})


def test_a_letterbox_inverts():
    plan = ta.Letterbox(100).plan(scene((100, 200), []))
    found = boxes([[10, 35, 30, 55], [0, 0, 9, 9]], (100, 100))
    back = plan.invert({"boxes": found, "scores": torch.tensor([0.9, 0.1])})
    close(back["boxes"][0], [20, 20, 60, 60])
    assert back["boxes"].canvas_size == (100, 200) and len(back["boxes"]) == 2
    shares = {"boxes": torch.tensor([[0.2, 0.45, 0.2, 0.2]])}
    back = plan.invert(shares, {"boxes": ta.roles.Boxes("CXCYWH", normalized=True)})
    close(back["boxes"], [[0.2, 0.4, 0.2, 0.4]])
    for bad, message in [
        (shares, "format"),
        ({"boxes": boxes([[0, 0, 1, 1]], (100, 200))}, "canvas_size"),
        ({"logits": torch.ones(5, 25, 25)}, "logits"),
    ]:
        with pytest.raises(ta.RoleError, match=message):
            plan.invert(bad)


def test_every_kind_of_prediction_comes_back():
    sample = shaded(1).update({"image": smooth(40, 48)})
    sample["keypoints"] = torch.tensor([[[10.0, 12, 2], [30, 20, 2]]])
    sample = ta.Sample(sample, roles={"keypoints": ta.roles.Keypoints([1, 0])})
    steps = [ta.Pad(3), ta.RandomHorizontalFlip(1), ta.RandomRotate90(), ta.Resize((108, 108))]
    out = ta.Compose(steps, record=True)(sample, seed=1)
    found = {key: out[key] for key in ("boxes", "keypoints", "masks")}
    back = out["plan"].invert({**found, "scores_map": out["image"][0], "ids": out["mask"].data})
    for key in found:
        close(back[key], sample[key])
    close(back["ids"], sample["mask"])
    close(back["scores_map"][2:-2, 2:-2], sample["image"][0, 2:-2, 2:-2], 0.01)


def test_a_batch_inverts_each_element_by_its_own_plan():
    batch = ta.collate([shaded(0), shaded(1, (50, 90))])
    out = ta.Compose([ta.Letterbox(64), ta.RandomHorizontalFlip()], record=True)(batch, seed=0)
    back = out["plan"].invert({"boxes": out["boxes"]})
    close(torch.cat(back["boxes"]), torch.cat(batch["boxes"]))
    maps = out["plan"].invert(torch.rand(2, 5, 64, 64))
    assert [m.shape for m in maps] == [(5, 40, 48), (5, 50, 90)]


def test_steps_that_may_move_pixels_in_unknown_ways_do_not_invert():
    sample, found = scene((20, 20), []), torch.rand(2, 20, 20)
    assert ta.Compose([v2.RandomInvert(1)]).plan(sample).invert(found).equal(found)
    for step in (lambda td: td, v2.RandomHorizontalFlip(1), ta.ElasticTransform()):
        with pytest.raises(ValueError, match="inverse"):
            ta.Compose([step]).plan(sample).invert(found)
    plan = ta.Compose([lambda td: td, ta.RandomVerticalFlip(1)]).plan(sample)
    assert plan.invert(found, ignore_callables=True).equal(found.flip(1))


def test_a_slice_of_plans_replays_and_inverts():
    batch = ta.collate([shaded(i) for i in range(4)])
    out = ta.Compose([ta.Letterbox(64), ta.RandomHorizontalFlip()], record=True)(batch, seed=0)
    plans = out["plan"]
    assert plans[1::2](batch[1::2])["image"].equal(out["image"][1::2])
    back = (plans[2:3] + plans.copy()[3:]).invert({"boxes": out["boxes"][2:]})
    close(torch.cat(back["boxes"]), torch.cat(batch["boxes"][2:]))
    with pytest.raises(ta.RoleError, match="whole batch"):
        ta.CutMix().plan(batch)[:2](batch[:2])


def test_a_blend_of_moves_is_not_replayed_on_annotations():
    sample = shaded(0)
    plan = ta.AugMix(10, 8).plan(sample["image"], seed=0)
    assert "AugMix(" in repr(plan) and "Warp" in repr(plan)
    with pytest.raises(ta.RoleError, match="whole sample"):
        plan(sample)
