"""A transform that has been called before does just what a new one would."""

import copy
import pickle

import pytest
import torch
from torchvision import tv_tensors

import tdaug as ta
from tests.samples import boxes, interleaved, noise

TAIL = [ta.ToDtype(torch.float32, scale=True), ta.Normalize(0.5, 0.25)]
PIPELINES = {
    "cifar": lambda: ta.Compose([ta.RandomCrop(8, 1), ta.RandomHorizontalFlip(), *TAIL]),
    "eval": lambda: ta.Compose([ta.Resize(6), ta.CenterCrop(5), *TAIL]),
    "choice": lambda: ta.RandomChoice([ta.RandomRotate90(), ta.RandomInvert(), ta.Identity()]),
    "partly continuous": lambda: ta.RandomApply([ta.ColorJitter(0.4, 0.4)], 0.1),
    "statistic": lambda: ta.Compose([ta.RandomAutocontrast(), ta.RandomEqualize()]),
}
FORMS = [
    lambda: noise(3, 8, 8),
    lambda: noise(3, 9, 12),
    lambda: interleaved(noise(3, 8, 8)),
    lambda: noise(1, 8, 8),
    lambda: noise(2, 3, 8, 8),
    lambda: noise(3, 8, 8, dtype=torch.uint16),
]


@pytest.mark.parametrize("name", PIPELINES)
def test_remembered_draws_give_what_recorded_ones_do(name):
    aug = PIPELINES[name]()
    general = ta.Compose([aug], record=True)
    for seed in range(150):
        image = FORMS[seed % len(FORMS)]().roll(seed, -1)
        sample = {"image": tv_tensors.Image(image), "label": seed, "name": f"n{seed}"}
        got, want = aug(sample, seed=seed), general(sample, seed=seed)
        assert type(got["image"]) is tv_tensors.Image and got.roles == want.roles
        assert got["image"].dtype == want["image"].dtype and got["image"].equal(want["image"])
        assert (got["label"], got["name"]) == (seed, f"n{seed}")


def test_a_recurring_draw_is_made_once(monkeypatch):
    aug, image, draws = ta.RandomHorizontalFlip(), noise(3, 8, 8), []
    draw = ta.RandomHorizontalFlip.draw
    monkeypatch.setattr(type(aug), "draw", lambda *args: draws.append(1) or draw(*args))
    assert len({aug(image, seed=seed).equal(image) for seed in range(50)}) == len(draws) == 2


@pytest.mark.parametrize(
    "more",
    [{"extra": torch.zeros(8, 8)}, {"extra": [[], [boxes([[0, 0, 1, 1]], (8, 8))]]}],
    ids=["tensor", "lists"],
)
def test_a_later_sample_is_still_checked(more):
    aug = ta.RandomHorizontalFlip(1)
    aug({"image": noise(3, 8, 8), "extra": torch.zeros(7, 7)})
    with pytest.raises(ta.RoleError, match="'extra'"):
        aug({"image": noise(3, 8, 8), **more})


def test_later_values_are_still_checked():
    aug = ta.RandomInvert(1)
    aug(torch.zeros(3, 8, 8))
    with pytest.raises(ta.RoleError, match=r"0\.\.1"):
        aug(torch.full((3, 8, 8), 255.0))


def test_later_annotations_and_gradients_still_follow():
    aug, image = ta.RandomHorizontalFlip(1), torch.rand(3, 8, 8)
    aug({"image": image})
    assert aug({"image": image.clone().requires_grad_()})["image"].requires_grad
    out = aug({"image": image, "boxes": boxes([[0, 0, 1, 1]], (8, 8))})
    assert out["boxes"].tolist() == [[7, 0, 8, 1]]


def test_a_later_epoch_still_counts():
    aug, image = ta.Compose([ta.Schedule(ta.RandomInvert(1), (0, 1))]), noise(3, 8, 8)
    assert aug(image).equal(255 - image)
    aug.set_epoch(1)
    assert aug(image).equal(image)


def test_calls_leave_no_trace_in_a_transform_or_in_the_global_stream():
    aug, states = PIPELINES["eval"](), []
    before = pickle.dumps(aug)
    for _ in range(2):
        torch.manual_seed(0)
        aug(noise(3, 8, 8))
        states.append(torch.get_rng_state())
    assert pickle.dumps(aug) == before and copy.deepcopy(aug) == aug and states[0].equal(states[1])


def test_keywords_in_place_of_a_dict_are_explained():
    for aug in (ta.Resize(4), ta.Compose([ta.Resize(4)]), ta.FiveCrop(2)):
        with pytest.raises(TypeError, match=r"transform\(\{'image': \.\.\., 'mask': \.\.\.\}\)"):
            aug(image=noise(3, 8, 8), mask=noise(8, 8))
