"""Two ranks on this machine, which meet through a file and talk over loopback."""

import os
import runpy
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

import tdaug as ta

EXAMPLE = Path(__file__).parents[2] / "examples" / "distributed.py"
AUG = ta.Compose([ta.RandomResizedCrop(16), ta.ColorJitter(0.4)])

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not dist.is_available(), reason="needs Linux and torch.distributed"
)


def first_image(context=None, seed=None):
    torch.manual_seed(0)
    dataset = ta.datasets.Shapes(1, 32, transform=AUG, seed=seed)
    workers = {"num_workers": 1, "multiprocessing_context": context} if context else {}
    return next(iter(DataLoader(dataset, collate_fn=torch.stack, **workers)))["image"].tolist()


def rank_main(rank, folder, context):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    found = {"here": first_image(), "worker": first_image(context), "seeded": first_image(seed=3)}
    train = runpy.run_path(str(EXAMPLE))["train"]
    for name, epochs, checkpoint, workers in (
        ("unbroken", 2, "a.pt", 0),
        ("stopped", 1, "b.pt", 0),
        ("resumed", 2, "b.pt", 1),
    ):
        model = train(epochs, folder / checkpoint, 64, workers)
        found[name] = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
    torch.save(found, folder / f"{rank}.pt")
    dist.destroy_process_group()


@pytest.fixture(scope="module", params=["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def ranks(tmp_path_factory, request):
    folder = tmp_path_factory.mktemp("ranks")
    torch.multiprocessing.spawn(rank_main, (folder, request.param), nprocs=2)
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


@pytest.mark.parametrize("place", ["here", "worker"])
def test_ranks_draw_differently_after_the_same_manual_seed(ranks, place):
    assert ranks[0][place] != ranks[1][place]


def test_a_seeded_sample_is_the_same_on_every_rank(ranks):
    assert ranks[0]["seeded"] == ranks[1]["seeded"] == first_image(seed=3)


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(ranks):
    for found in ranks:
        assert torch.equal(found["resumed"], found["unbroken"])
        assert not torch.equal(found["resumed"], found["stopped"])
