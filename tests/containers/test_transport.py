import multiprocessing
import pickle
import time
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, default_collate
from torchvision import tv_tensors as tv

import tdaug as ta
from tdaug.containers import packing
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


class Ring:
    """Reuses a buffer that holds one batch, which is right with torch's collate of dicts."""

    def __init__(self):
        self.buffer = torch.zeros(2, 3, 2 * SIDE, SIDE, dtype=torch.uint8)

    def __len__(self):
        return 12

    def __getitem__(self, i):
        pixels = self.buffer[i % 2].fill_(i)
        return ta.Sample(image=tv.Image(pixels), index=pixels[0, 0, 0])


@pytest.mark.parametrize(
    ("collate", "copies"),
    [
        (torch.stack, 1),
        (ta.collate, 1),
        (default_collate, 1),
        (ta.Collate(ta.RandomHorizontalFlip()), 1),
        (lambda items: torch.stack(items).set("later", "x"), 2),
        (ta.Collate(lambda stacked: stacked.set("later", "x")), 2),
    ],
    ids=["stack", "collate", "default", "ours", "own", "foreign"],
)
def test_a_dataset_may_reuse_its_buffers(collate, copies, monkeypatch):
    context = multiprocessing.get_context("fork")
    copy, made = packing.Column.copy, context.Value("i")

    def slow(column, out=None):
        time.sleep(0.01)  # the worker runs ahead, if this is left to its feeder thread
        with made.get_lock():
            made.value += column.path == ("image",)
        return copy(column, out)

    monkeypatch.setattr(packing.Column, "copy", slow)
    options = {"num_workers": 1, "collate_fn": collate, "multiprocessing_context": context}
    arrived = torch.cat(list(DataLoader(Ring(), 2, **options)))
    assert arrived["index"].tolist() == arrived["image"][:, 0, 0, 0].tolist() == list(range(12))
    assert (made.value, "later" in arrived) == (6 * copies, copies == 2)


def test_a_loader_inside_a_worker_gives_batches_that_can_be_edited():
    class Edited(IterableDataset):
        def __iter__(self):
            return (inner.set("name", "later") for inner in loader(2, num_workers=0))

    options = {"num_workers": 1, "multiprocessing_context": "fork"}
    (arrived,) = DataLoader(Edited(), None, collate_fn=lambda item: item, **options)
    assert arrived["name"] == ["later"] * 2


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
