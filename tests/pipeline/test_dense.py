"""A dense batch of images is not taken apart, and gives what its elements would give."""

import gc
import random
from dataclasses import dataclass

import pytest
import torch
from tensordict import TensorDict
from torchvision import tv_tensors as tv

import tdaug as ta
from tdaug.pipeline.script import Run
from tests.devices.comparing import CLASSIFY, JITTER, agree
from tests.samples import noise

SHIFT = ta.RandomCrop(12, 2, padding_mode="edge")
NOW, NEXT = ["pixels"], [("next", "pixels")]
PIPELINES = {
    "tied": ta.Compose([SHIFT]),
    "independent": ta.Compose([ta.Compose([SHIFT], keys=NOW), ta.Compose([SHIFT], keys=NEXT)]),
    "continuous": ta.Compose([ta.ToImage(), *CLASSIFY]),
    "shared in part": ta.Compose([ta.Compose([SHIFT], share_dims=[0]), ta.RandomVerticalFlip()]),
    "choices": ta.SomeOf([SHIFT, ta.Grayscale(3), ta.RandomOrder([SHIFT, ta.RandomInvert()])], 2),
    "one key at times": ta.RandomApply([ta.Compose([JITTER], keys=NOW)]),
    "several sizes": ta.RandomResize(8, 20),
    "nothing": ta.Compose([]),
}


def transitions(shape, names=None):
    pixels = noise(*shape, 3, 12, 12)
    leaves = {"pixels": tv.Image(pixels), "next": {"pixels": ~pixels, "reward": noise(*shape, 1)}}
    return TensorDict({**leaves, "task": "reach"}, shape, names=names)


@pytest.fixture
def draws(monkeypatch):
    made, draw = [], Run.draw
    monkeypatch.setattr(Run, "draw", lambda run, scene: made.append(run) or draw(run, scene))
    return made


@pytest.mark.parametrize("backend", ["cpu", "torch"])
@pytest.mark.parametrize("names", [None, [None, "time"]])
@pytest.mark.parametrize("name", PIPELINES)
def test_it_gives_what_a_lazy_stack_gives(name, names, backend):
    batch = transitions((12, 4), names)
    aug = ta.Compose([PIPELINES[name]], backend=backend)
    got = aug(batch, seed=3)
    assert type(got) is (ta.Batch if name == "several sizes" else ta.Sample)
    assert got.names == batch.names
    agree(got, aug(ta.collate(batch), seed=3), level=0, floats=1e-5)


def test_a_draw_that_came_before_is_not_made_again(draws):
    batch = transitions((1024,))
    batch["pixels"] = torch.arange(144, dtype=torch.uint8).view(12, 12).expand(1024, 3, 12, 12)
    out = SHIFT(batch)
    assert len(draws) == 25 == len(out["pixels"][:, 0, 6, 6].unique())


def test_a_clip_is_drawn_for_once(draws):
    ta.Compose(CLASSIFY)(transitions((60, 5), [None, "time"]))
    assert len(draws) == 60


@dataclass(frozen=True)
class Wayward(ta.Transform):
    def draw(self, canvas, rng):
        return [ta.ops.Warp.crop(random.randrange(8), random.randrange(8), 1, 1)]


def test_a_transform_with_other_randomness_is_asked_for_every_element():
    batch = transitions((1,)).expand(40)
    assert len(ta.Compose([Wayward()])(batch)["pixels"].unique(dim=0)) > 5


@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_the_result_is_new_memory_and_the_rest_is_handed_on(backend):
    batch = transitions((4,))
    out = ta.Compose([ta.RandomHorizontalFlip(0)], backend=backend)(batch)
    assert out["next", "reward"] is batch["next", "reward"]
    out["pixels"].zero_()
    assert torch.equal(batch["pixels"], transitions((4,))["pixels"])


@pytest.mark.parametrize("enabled", [False, True])
def test_the_cycle_collector_is_left_as_it_was(enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        SHIFT(transitions((2,)))
        assert gc.isenabled() == enabled
    finally:
        gc.enable()


def test_a_refusal_names_the_key_and_the_element():
    batch = transitions((3,)).set("goal", noise(3, 12, 12))
    with pytest.raises(ta.RoleError, match=r"(?s)'goal' has the image's height.*element 0"):
        SHIFT(batch)


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize(
    "steps", [[], [ta.RandomInvert(0)], [ta.RandomApply([print], 0)]], ids=["empty", "p=0", "call"]
)
def test_images_are_new_even_if_no_step_runs(steps, backend):
    batch = TensorDict({"image": torch.ones(2, 3, 8, 8)}, [2])
    for given in (batch, batch[0], ta.collate(batch.unbind(0))):
        image = ta.Compose(steps, backend=backend)(given)["image"]
        assert image.eq(1).all()
        image.zero_()
        assert batch["image"].eq(1).all()


@pytest.mark.parametrize(
    "first, last",
    [
        (ta.Pad(2, fill=114), ta.ColorJitter(0.2)),
        (ta.RandomErasing(1, value=9), ta.ColorJitter(0.2)),
        (ta.Normalize(0.5, 0.25), ta.ToDtype(torch.uint8, scale=True)),
    ],
)
def test_floats_that_leave_the_range_in_a_scope_are_refused_after_it(first, last):
    scope = ta.Compose([ta.ToDtype(torch.float32, scale=True), first], keys=["image"])
    with pytest.raises(ta.RoleError, match=r"lie in 0\.\.1"):
        ta.Compose([scope, last])(TensorDict(image=noise(4, 3, 16, 16), batch_size=[4]), seed=0)
