import numpy as np
import pytest
import torch

from tdaug import memory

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
