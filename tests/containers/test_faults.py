import multiprocessing
import os
import pickle
import resource
import signal
import threading
import time

import pytest
import torch
from torch.utils.data import DataLoader

import tdaug as ta
from tdaug.containers import members
from tests.containers.processes import isolated, linux
from tests.containers.samples import assert_holds, batch, sample

pytestmark = linux


def at(index, act):
    def fn(td):
        for member in members(td):
            if member["index"] == index:
                act(member)
        return td

    return fn


def kill(_):
    os.kill(os.getpid(), signal.SIGKILL)


def add_lock(member):
    member["meta", "lock"] = threading.Lock()
    return member


@pytest.mark.parametrize("options", [{}, {"chunksize": 0}, {"num_workers": 0}])
def test_an_exception_names_its_sample_and_keeps_its_type(options):
    with pytest.raises(KeyError, match=r"sample 4.*missing") as caught:
        batch().map(at(4, lambda one: one["missing"]), **{"num_workers": 2} | options)
    assert options.get("num_workers") == 0 or "test_faults.py" in str(caught.value.__cause__)


def test_an_exception_in_a_pool_leaves_it_usable(pool):
    with pytest.raises(ZeroDivisionError, match="sample 4"):
        batch().map(at(4, lambda _: 1 / 0), pool=pool)
    assert_holds(batch().map(lambda td: td, pool=pool), range(6))


class Awkward(Exception):
    def __init__(self, a, b):
        super().__init__(f"{a} and {b}")


def test_an_exception_that_cannot_be_unpickled():
    def fail(_):
        raise Awkward(1, 2)

    with pytest.raises(RuntimeError, match="Awkward: In sample 1: 1 and 2"):
        batch().map(at(1, fail), num_workers=2)


def test_an_exception_that_only_a_whole_chunk_causes():
    with pytest.raises(ValueError, match="samples 0 to 2: 'image' has shape"):
        torch.stack([sample(i, side=4 + i) for i in range(6)]).map(lambda td: td["image"], 0, 2)


@pytest.mark.parametrize("own_pool", [False, True])
@pytest.mark.parametrize(
    ("end", "text"), [(kill, "killed by SIGKILL"), (lambda _: os._exit(0), "exited with code 0")]
)
def test_a_map_worker_dies(end, text, own_pool):
    def check():
        pool = multiprocessing.get_context("fork").Pool(2) if own_pool else None
        with pytest.raises(RuntimeError, match=f"{text} while on samples"):
            batch().map(at(4, end), num_workers=2, pool=pool)

    isolated(check)


@pytest.mark.parametrize("chunksize", [None, 0])
def test_an_unpicklable_leaf_in_a_map(chunksize):
    with pytest.raises(pickle.PicklingError, match=r"\('meta', 'lock'\) of sample 4"):
        batch().map(at(4, add_lock), num_workers=2, chunksize=chunksize)


def test_unpicklable_input_for_a_pool(pool):
    source, lock = batch(), threading.Lock()
    with pytest.raises(pickle.PicklingError, match="cannot be sent to map workers"):
        source.map(lambda td: lock and td, pool=pool)
    add_lock(source[4])
    with pytest.raises(pickle.PicklingError, match=r"\('meta', 'lock'\) of sample 4"):
        source.map(lambda td: td, pool=pool)


def test_ctrl_c_stops_a_map():
    def interrupt(_):
        os.killpg(0, signal.SIGINT)  # as a terminal does, to the check's own process group
        time.sleep(600)

    def check():
        with pytest.raises(KeyboardInterrupt):
            batch().map(at(4, interrupt), num_workers=2)
        assert not multiprocessing.active_children()

    isolated(check)


def test_map_workers_end_with_a_killed_parent():
    def check():
        parent = os.getpid()
        batch().map(at(4, lambda _: os.kill(parent, signal.SIGKILL)), num_workers=2)

    isolated(check, dies=True)


class Dataset:
    def __init__(self, fn):
        self.fn = fn

    def __len__(self):
        return 6

    def __getitem__(self, i):
        return self.fn(sample(i, side=128))


def loader(fn, collate=torch.stack, **options):
    return DataLoader(Dataset(fn), 2, num_workers=2, collate_fn=collate, **options)


def test_an_unpicklable_leaf_in_a_loader():
    def check():
        batches = iter(loader(at(3, add_lock)))
        next(batches)
        with pytest.raises(pickle.PicklingError, match=r"\('meta', 'lock'\) of sample 1"):
            next(batches)
        assert_holds(next(batches), [4, 5], side=128)
        inside, _ = next(iter(loader(add_lock, lambda items: (ta.collate(items), 0))))
        with pytest.raises(pickle.PicklingError, match="'lock'"):
            inside["image"]

    isolated(check)


def test_full_shared_memory():
    def no_room(_):  # reserving the pages now fails, as it does on a full mount
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, 1 << 16))

    def check():
        with pytest.raises(OSError, match=r"does not fit in shared memory.*--shm-size"):
            list(loader(lambda td: td, worker_init_fn=no_room))

    isolated(check)


def test_a_loader_worker_is_killed():
    def check():
        with pytest.raises(RuntimeError, match="DataLoader worker"):
            list(loader(at(3, kill)))

    isolated(check)


def test_ctrl_c_stops_a_loader():
    def check():
        with pytest.raises(KeyboardInterrupt):
            for _ in loader(lambda td: td):
                os.killpg(0, signal.SIGINT)
                time.sleep(600)

    isolated(check)


def test_a_pool_that_was_forked_after_torch_used_threads():
    torch.ones(1 << 20).sum()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(ta.Sample, (sample(1, side=256),)).get(60)["index"] == 1
        count = batch(1).map(
            lambda td: ta.Sample(n=torch.get_num_threads()), pool=pool, chunksize=0
        )
        assert count["n"] == 1
        assert pool.apply(torch.get_num_threads) == torch.get_num_threads()


def test_a_stop_iteration_in_a_worker_is_reported():
    batch = ta.collate([{"n": torch.tensor(0)}])
    with pytest.raises(RuntimeError, match="StopIteration"):
        batch.map(lambda chunk: next(iter(())), num_workers=1)
