import multiprocessing
import pickle
import time
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
from torch.utils.data import DataLoader
from torchvision import tv_tensors as tv

import tdaug as ta
from tests.containers.processes import descriptors, linux, segments
from tests.containers.samples import assert_holds, assert_same, batch, raw, sample

SIDE = 96  # large enough for shared memory


def loader(count, size=2, **options):
    options = {"num_workers": 1, "collate_fn": torch.stack} | options
    return DataLoader([sample(i, side=SIDE) for i in range(count)], size, **options)


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_batches_arrive_whole(method):
    batches = list(loader(6, multiprocessing_context=method))
    assert_holds(torch.cat(batches), range(6), side=SIDE)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("side", [4, SIDE])
def test_other_ways_to_collate(workers, side):
    samples = [sample(i, side=side) for i in range(4)]
    assert_holds(torch.cat([*DataLoader(samples, 2, num_workers=workers)]), range(4), side=side)
    assert_holds(
        torch.stack([*DataLoader(samples, None, num_workers=workers, collate_fn=ta.Sample)]),
        range(4),
        side=side,
    )
    plain = DataLoader([raw(1, side=side)], num_workers=workers, collate_fn=ta.collate)
    assert_same(next(iter(plain))[0], raw(1, side=side), roles=False)


def test_a_stacked_key_is_a_view_of_what_arrived():
    (arrived,) = loader(4, 4)
    address = arrived[0]["image"].data_ptr()
    assert arrived["image"].data_ptr() == address


@linux
def test_any_number_of_leaves_takes_no_descriptor():
    many = ta.Sample({f"k{i}": torch.ones(100) for i in range(300)})
    before = descriptors()
    arrived = pickle.loads(ForkingPickler.dumps(many))
    assert descriptors() <= before
    assert not many["k0"].is_shared()
    assert_same(arrived, many)


def test_boxes_cross_under_torchvisions_other_return_type():
    with tv.set_return_type("TVTensor"):
        arrived = pickle.loads(ForkingPickler.dumps(batch()))
    assert_holds(arrived, range(6))


def brighten(shared):
    shared["image"][:, 0, 0, 0] = 99


def test_share_memory_shares(pool):
    shared = batch().share_memory_()
    pool.apply(brighten, (shared,))
    assert shared[3]["image"][0, 0, 0] == 99


@linux
def test_memory_is_used_again_but_never_while_any_part_is_held():
    before, seen, held = segments(), set(), {}
    for i, arrived in enumerate(loader(80, 4)):
        seen |= segments() - before
        if i % 8 == 0:
            held[4 * i + 1] = arrived["image"][1].numpy()
    assert 0 < len(seen) <= 10
    for i, image in held.items():
        assert (image == sample(i, side=SIDE)["image"].numpy()).all()


def test_more_batches_in_flight_than_a_worker_keeps():
    batches = iter(loader(60, 2, prefetch_factor=30))
    time.sleep(0.3)
    assert_holds(torch.cat(list(batches)), range(60), side=SIDE)


def test_without_shared_memory_batches_take_the_pipe(monkeypatch):
    monkeypatch.setattr("tdaug.containers.segments.FOLDER", "/nowhere")
    assert_holds(torch.cat(list(loader(4, multiprocessing_context="fork"))), range(4), side=SIDE)


@linux
def test_small_leaves_do_not_hold_the_images():
    before = segments()
    labels = [arrived["index"] for arrived in loader(16, 4)]
    assert segments() <= before
    assert torch.cat(labels).tolist() == list(range(16))


def test_a_batch_that_a_fork_inherited_is_not_overwritten():
    batches = iter(loader(60, 4))
    held = [next(batches)]
    context = multiprocessing.get_context("fork")
    drained = context.Event()

    def check():
        torch.set_num_threads(1)
        drained.wait(60)
        assert_holds(held[0], range(4), side=SIDE)

    child = context.Process(target=check)
    child.start()
    held.clear()
    for _ in batches:
        pass
    drained.set()
    child.join()
    assert child.exitcode == 0
