import gc
import multiprocessing
import os
import resource
import sys

import pytest
import torch
from torch.utils.data import DataLoader
from torchvision import tv_tensors as tv

import tdaug as ta
from tests.containers.processes import descriptors, isolated, linux, megabytes, segments

pytestmark = linux


class Scenes:
    def __init__(self, count, side):
        self.count, self.side = count, side

    def __len__(self):
        return self.count

    def __getitem__(self, i):
        side = self.side
        return ta.Sample(
            image=tv.Image(torch.full((3, side, side), i % 251, dtype=torch.uint8)),
            boxes=tv.BoundingBoxes(torch.ones(i % 5, 4), format="XYXY", canvas_size=(side, side)),
            labels=torch.full((i % 5,), i),
            name=str(i),
        )


def stacked(count):
    scenes = Scenes(count, 8)
    return torch.stack([scenes[i] for i in range(count)])


def with_few_descriptors(check):
    def limited():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        check()

    isolated(limited, patience=600)


@pytest.mark.parametrize("count", [3_000, pytest.param(100_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("chunksize", [None, 0])
def test_a_large_map(count, chunksize):
    def check():
        source = stacked(count)
        files, memory = descriptors(), megabytes("RssAnon")
        result = source.map(lambda td: td, num_workers=2, chunksize=chunksize)
        assert descriptors() <= files
        assert megabytes("RssAnon") - memory < 5 + count * 0.005  # 5 kB a sample
        assert result["name"] == [str(i) for i in range(count)]
        assert torch.equal(result["image"][:, 0, 0, 0].long(), torch.arange(count) % 251)
        assert result[-1]["labels"].tolist() == [count - 1] * 4

    with_few_descriptors(check)


def calls(work):
    """How many functions ``work`` calls: a measure of time that does not vary."""
    count = 0

    def note(*_):
        nonlocal count
        count += 1

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize(
    "use",
    [
        lambda b: b.map(lambda td: td, num_workers=0, chunksize=4),
        lambda b: [b[i : i + 4]["image"] for i in range(0, len(b), 4)],
        lambda b: [b[[i, 0]]["image"] for i in range(0, len(b), 4)],
    ],
)
def test_work_is_linear(use):
    small, large = stacked(100), stacked(800)
    use(stacked(4))
    assert calls(lambda: use(large)) < 8.4 * calls(lambda: use(small))


@pytest.mark.parametrize("count", [300, pytest.param(1_000, marks=pytest.mark.slow)])
def test_held_batches_hold_no_descriptors(count):
    def check():
        loader = DataLoader(Scenes(2 * count, 128), 2, num_workers=2, collate_fn=torch.stack)
        held, files = [], []
        for batch in loader:
            held.append(batch)
            files.append(descriptors())
        assert max(files) <= files[1] + 2
        assert len(segments()) >= count
        for i, batch in enumerate(held):
            assert batch["image"][:, -1, -1, -1].tolist() == [2 * i % 251, (2 * i + 1) % 251]

    with_few_descriptors(check)


@pytest.mark.parametrize("samples", [32, pytest.param(512, marks=pytest.mark.slow)])
def test_fifty_epochs_leak_nothing(samples):
    def state():
        pids = ["self", *(child.pid for child in multiprocessing.active_children())]
        return [(descriptors(p), len(segments(p)), megabytes("RssAnon", p)) for p in pids]

    def check():
        gc.disable()  # batches must go when they are dropped, not at the next collection
        names, mapped = set(os.listdir("/dev/shm")), segments()
        options = {"num_workers": 2, "collate_fn": torch.stack, "persistent_workers": True}
        loader = DataLoader(Scenes(samples, 128), 8, **options)
        for epoch in range(50):
            assert sum(len(batch["image"]) for batch in loader) == samples
            if epoch == 9:
                early = state()
        for (files, maps, memory), now in zip(early, state(), strict=True):
            assert now[0] <= files + 8  # a worker keeps up to 8 segments, at 2 descriptors each
            assert now[1] <= maps + 4
            assert now[2] < memory + 5
        assert segments() == mapped
        assert not {name for name in os.listdir("/dev/shm") if str(os.getpid()) in name} - names

    with_few_descriptors(check)
