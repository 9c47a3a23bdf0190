import pytest
import torch
from tensordict import TensorDict
from torch.utils.data import DataLoader
from torchvision import tv_tensors as tv

import tdaug as ta
from tests.samples import noise, reference

CROP = ta.RandomCrop(4)
IMAGE = torch.arange(200.0 * 200).view(1, 200, 200)


def places(images):
    """Where each crop of IMAGE was taken."""
    return images[..., 0, 0, 0].long().tolist()


def copies(*batch, **options):
    return TensorDict({"image": IMAGE.expand(*batch, -1, -1, -1)}, batch, **options)


def test_the_global_generator_governs_unseeded_calls():
    def draws():
        torch.manual_seed(0)
        return [places(CROP(IMAGE)) for _ in range(3)]

    assert draws() == draws() and len(set(draws())) == 3


def test_a_seed_makes_a_pure_function():
    state = torch.get_rng_state()
    noisy = ta.Compose([CROP, lambda td: td.set("image", td["image"] + torch.rand(()))])
    assert torch.equal(noisy(IMAGE, seed=(1, 2)), noisy(IMAGE, seed=(1, 2)))
    assert torch.equal(torch.get_rng_state(), state)
    assert len({places(CROP(IMAGE, seed=seed)) for seed in (1, 2, (1, 2), (2, 1), -1)}) == 5
    assert places(CROP(IMAGE, seed=3)) == places(reference(CROP)(IMAGE, seed=3))
    with pytest.raises(TypeError, match="seed is an int"):
        CROP(IMAGE, seed=0.5)


def test_each_element_draws_for_itself():
    for batch in (copies(16), ta.collate([{"image": IMAGE}] * 16)):
        assert len(set(places(CROP(batch, seed=0)["image"]))) == 16


def test_threads_do_not_change_the_draws():
    batch = TensorDict({"image": noise(6, 3, 200, 200)}, [6])
    threads, outputs = torch.get_num_threads(), []
    try:
        for count in (1, 2):
            torch.set_num_threads(count)
            outputs.append(ta.RandomResizedCrop(32)(batch, seed=0)["image"])
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(*outputs)


@pytest.mark.parametrize(
    ("aug", "clips"),
    [
        (CROP, copies(8, 4, names=[None, "time"])),
        (CROP, TensorDict({"image": IMAGE.expand(8, 4, -1, -1, -1)}, [8])),
        (ta.Compose([CROP], share_dims=[-1]), copies(8, 4)),
        (ta.Compose([ta.Compose([CROP], share_dims=["t"])]), copies(8, 4, names=["b", "t"])),
    ],
)
def test_frames_share_a_draw_and_clips_do_not(aug, clips):
    found = places(aug(clips, seed=0)["image"])
    assert all(len(set(clip)) == 1 for clip in found) and len({clip[0] for clip in found}) == 8


def test_share_dims_has_to_name_a_dim():
    with pytest.raises(ta.RoleError, match="share_dims has 2"):
        ta.Compose([CROP], share_dims=[2])(copies(2, 2))


def test_keys_give_two_cameras_their_own_draws():
    aug = ta.Compose([ta.Compose([CROP], keys=[key]) for key in ("left", "right")])
    out = aug({"left": tv.Image(IMAGE), "right": {"image": IMAGE[:, :150]}}, seed=0)
    assert out["left"].shape == out["right", "image"].shape == (1, 4, 4)
    assert places(out["left"]) != places(out["right", "image"])


class Same(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return CROP({"image": IMAGE})


def test_workers_and_passes_all_differ():
    torch.manual_seed(0)
    loader = DataLoader(Same(), 2, num_workers=2, collate_fn=torch.stack)
    assert len({p for _ in range(2) for batch in loader for p in places(batch["image"])}) == 8
    batch = ta.collate([{"image": IMAGE}] * 4)
    assert len({p for _ in range(2) for p in places(batch.map(CROP, num_workers=2)["image"])}) == 8
