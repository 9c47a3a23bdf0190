import gc

import numpy as np
import pytest
import torch

import tdaug as ta
from tdaug import memory
from tests.samples import painted, scene

SHAPE = (3, 200, 200)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.bfloat16, torch.int64])
def test_a_block_is_reused_only_once_nothing_refers_to_it(dtype):
    first = memory.empty(SHAPE, dtype)
    assert first.shape == SHAPE and first.dtype == dtype and first.data_ptr() % 64 == 0
    address, corner = first.data_ptr(), first[0, :1].view(torch.uint8).numpy()
    del first
    held = memory.empty(SHAPE, dtype)
    assert held.data_ptr() != address
    assert not np.shares_memory(corner, held.view(torch.uint8).numpy())
    del corner
    assert memory.empty(SHAPE, dtype).data_ptr() == address


def test_idle_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(memory, "MOST_IDLE", 1 << 22)
    tensors = [memory.empty((side, 1000), torch.uint8) for side in range(100, 600, 5)]
    del tensors
    assert 0 < sum(room * len(blocks) for room, blocks in memory._idle.items()) <= 1 << 23


def test_a_result_is_freed_without_the_cycle_collector():
    rows = [[10, 10, 90, 90]]
    sample = scene((100, 100), rows, masks=painted((100, 100), rows), meta={"name": "a"})
    aug = ta.Compose([ta.RandomResizedCrop(300), ta.RandomAffine(10), ta.ColorJitter(0.4, 0.4)])
    batch = ta.collate([sample] * 2)
    aug(sample, seed=0), aug(batch, seed=0)
    gc.collect()
    gc.disable()
    try:
        lent = len(memory._lent)
        aug(sample, seed=0), aug(batch, seed=0)["image"]
        assert len(memory._lent) == lent
    finally:
        gc.enable()


def test_one_large_block_of_each_size_is_not_all_kept(monkeypatch):
    monkeypatch.setattr(memory, "MOST_IDLE", 1 << 22)
    tensors = [memory.empty((size << 19,), torch.uint8) for size in (2, 3, 4, 5, 6, 7)]
    del tensors
    assert 0 < sum(room * len(blocks) for room, blocks in memory._idle.items()) <= 1 << 22
