import errno
import multiprocessing
import os
import random
import signal
import time
import tracemalloc
from multiprocessing.connection import wait

import numpy as np
import pytest
import torch
from tensordict import lazy_stack
from torch.utils.data import IterableDataset, Subset

import tdaug as ta
from tdaug.containers import assemble
from tests.store.comparing import assert_same, files_of

AUG = ta.Compose([ta.RandomResizedCrop(24), ta.RandomHorizontalFlip(), ta.ColorJitter(0.4)])
forks = pytest.mark.skipif(multiprocessing.get_start_method() != "fork", reason="needs fork")


class Scenes(ta.datasets.Shapes):
    """Calls ``visit`` with each index that is read."""

    def __init__(self, visit=None, length=30, **options):
        super().__init__(length, 32, masks=True, objects=(0, 2), **options)
        self.visit = visit

    def read(self, index):
        if self.visit:
            self.visit(index)
        return super().read(index)


def failing_at(position, fail=lambda: 1 / 0):
    return Scenes(lambda index: index == position and fail())


def save(source, path, transform=AUG, **options):
    return ta.save(source, path, transform, **{"seed": 1, "progress": False, **options})


def foreign(sample):
    sample["noise"] = torch.tensor([torch.rand(()), np.random.rand(), random.random()])
    return sample


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return files_of(save(Scenes(), tmp_path_factory.mktemp("unbroken")).path)


def test_each_sample_is_transformed_under_its_own_seed(tmp_path):
    expected = [AUG(sample, seed=(1, index)) for index, sample in enumerate(Scenes())]
    assert_same(list(save(Scenes(), tmp_path)), expected)


@pytest.mark.parametrize("kind", ["batch", "lazy", "list", "subset", "stream", "generator", "none"])
def test_any_source(tmp_path, kind):
    samples = [] if kind == "none" else list(Scenes(length=5))

    class Stream(IterableDataset):
        def __iter__(self):
            return iter(samples)

    source = {
        "batch": lambda: torch.stack(samples),
        "lazy": lambda: lazy_stack(samples),
        "subset": lambda: Subset(Scenes(), range(5)),
        "stream": Stream,
        "generator": lambda: iter(samples),
    }.get(kind, lambda: samples)()
    assert_same(list(save(source, tmp_path, None)), samples)


def test_a_transform_that_edits_its_sample_leaves_the_source_alone(tmp_path):
    def invert(sample):
        sample["image"].neg_()
        return foreign(sample)

    batch = torch.stack(list(Scenes(length=3)))
    save(batch, tmp_path, invert)
    assert_same(list(batch.unbind(0)), list(Scenes(length=3)))


@pytest.mark.parametrize(
    "make", [lambda: (Scenes(), foreign), lambda: (Scenes(transform=AUG), AUG)]
)
def test_workers_write_the_same_files(tmp_path, make):
    for count in (0, 2):
        source, transform = make()
        store = save(source, tmp_path / str(count), transform, num_workers=count)
    assert files_of(tmp_path / "0") == files_of(tmp_path / "2")
    if transform is foreign:
        assert len(torch.stack([sample["noise"] for sample in store]).unique()) == 3 * len(store)


@pytest.mark.slow
def test_spawned_workers_take_a_lambda(tmp_path, monkeypatch):
    save(Scenes(), tmp_path / "here", lambda sample: AUG(sample))
    context = multiprocessing.get_context("spawn")
    monkeypatch.setattr(multiprocessing, "get_context", lambda method: context)
    save(Scenes(), tmp_path / "there", lambda sample: AUG(sample), num_workers=1)
    assert files_of(tmp_path / "here") == files_of(tmp_path / "there")


def test_without_a_seed_the_global_generator_governs(tmp_path):
    for name, seed in (("a", 0), ("b", None), ("c", 0)):
        if seed is not None:
            torch.manual_seed(seed)
        state = np.random.get_state()[1].copy(), random.getstate()
        save(Scenes(length=4), tmp_path / name, seed=None)
        assert (np.random.get_state()[1] == state[0]).all() and random.getstate() == state[1]
    assert files_of(tmp_path / "a") == files_of(tmp_path / "c") != files_of(tmp_path / "b")


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=forks)])
def test_a_failed_write_resumes_where_it_stopped(tmp_path, unbroken, workers):
    with pytest.raises(ZeroDivisionError, match="sample 25"):
        save(failing_at(25), tmp_path, num_workers=workers)
    with pytest.raises(ta.DataError, match="incomplete"):
        ta.load(tmp_path)
    seen = []
    save(Scenes(seen.append), tmp_path, seed=None)
    assert files_of(tmp_path) == unbroken and len(seen) < 15


@forks
@pytest.mark.parametrize("workers", [0, 2])
def test_a_killed_write_leaves_no_worker_and_resumes(tmp_path, unbroken, workers):
    def write():
        writer = os.getpid()
        source = failing_at(14, lambda: (os.kill(writer, signal.SIGKILL), time.sleep(600)))
        save(source, tmp_path, num_workers=workers)

    ended, held = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.Process(target=write)
    process.start()
    held.close()
    assert wait([ended], 120), "a process that inherited the pipe is still alive"
    process.join()
    assert process.exitcode == -signal.SIGKILL
    with pytest.raises(ta.DataError, match="incomplete"):
        ta.load(tmp_path)
    assert files_of(save(Scenes(), tmp_path).path) == unbroken


@forks
def test_a_killed_worker_is_reported(tmp_path):
    source = failing_at(14, lambda: os.kill(os.getpid(), signal.SIGKILL))
    with pytest.raises(RuntimeError, match="SIGKILL while on shard 1"):
        save(source, tmp_path, num_workers=2)


def test_a_full_disk_is_an_error_and_resumes(tmp_path, unbroken):
    resource = pytest.importorskip("resource")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    save(Scenes(length=1), tmp_path / "warm")
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, usual[1]))
    try:
        with pytest.raises(OSError, match="resume") as caught:
            save(Scenes(), tmp_path / "store")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert caught.value.errno == errno.EFBIG
    with pytest.raises(ta.DataError, match="incomplete"):
        ta.load(tmp_path / "store")
    assert files_of(save(Scenes(), tmp_path / "store").path) == unbroken


@pytest.mark.parametrize("name", ["values-00000.memmap", "offsets-00001.memmap"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_what_a_power_cut_lost_is_written_again(tmp_path, unbroken, name, kept):
    with pytest.raises(ZeroDivisionError):
        save(failing_at(25), tmp_path)
    content = (path := tmp_path / "unfinished" / name).read_bytes()
    path.write_bytes(content[: int(kept * len(content))].ljust(len(content), b"\xff"))
    assert files_of(save(Scenes(), tmp_path).path) == unbroken


@pytest.mark.parametrize("renames", range(9))
def test_an_interruption_at_any_rename_resumes(tmp_path, unbroken, monkeypatch, renames):
    allowed, replace = iter(range(renames)), type(tmp_path).replace

    def interrupted(path, target):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(tmp_path), "replace", interrupted)
        save(Scenes(), tmp_path)
    with pytest.raises(ta.DataError, match="incomplete"):
        ta.load(tmp_path)
    assert files_of(save(Scenes(), tmp_path).path) == unbroken


@pytest.mark.parametrize(
    "change",
    [
        {"source": Scenes(scene_seed=1)},
        {"source": Scenes(length=31)},
        {"transform": ta.Compose([AUG, ta.RandomVerticalFlip()])},
        {"seed": 2},
        {"shards": 2},
    ],
)
def test_another_job_does_not_resume(tmp_path, change):
    with pytest.raises(ZeroDivisionError):
        save(failing_at(25), tmp_path / "a")
    with pytest.raises(ta.DataError, match="resume=False"):
        save(**{"source": Scenes(), **change}, path=tmp_path / "a")
    for name in "ab":
        save(**{"source": Scenes(), **change}, path=tmp_path / name, resume=False)
    assert files_of(tmp_path / "a") == files_of(tmp_path / "b")


def test_a_store_is_replaced_only_when_asked_and_only_by_a_whole_one(tmp_path, unbroken):
    before = files_of(save(Scenes(length=40), tmp_path).path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        save(Scenes(), tmp_path)
    assert files_of(tmp_path) == before
    with pytest.raises(ZeroDivisionError):
        save(failing_at(25), tmp_path, overwrite=True)
    assert len(list(ta.load(tmp_path))) == 40
    save(Scenes(), tmp_path, overwrite=True, resume=True, seed=None)
    assert files_of(tmp_path) == unbroken


def test_a_store_can_be_rewritten_from_itself(tmp_path, unbroken):
    save(save(Scenes(), tmp_path, None), tmp_path, overwrite=True)
    assert files_of(tmp_path) == unbroken


@pytest.mark.parametrize("name", ["thesis.tex", "meta.json", "store.json", "unfinished/notes.txt"])
def test_other_peoples_files_are_never_removed(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(FileExistsError):
            save(Scenes(), path, overwrite=True)
    assert (tmp_path / name).read_text() == "{}"


@forks
def test_a_second_writer_is_refused(tmp_path, unbroken):
    def intrude():
        with pytest.raises(FileExistsError, match="Another process"):
            save(Scenes(), tmp_path, resume=False)

    def meanwhile():
        intruder.start()
        intruder.join()

    intruder = multiprocessing.Process(target=intrude)
    save(failing_at(14, meanwhile), tmp_path)
    assert intruder.exitcode == 0 and files_of(tmp_path) == unbroken


def test_memory_does_not_grow_with_the_source(tmp_path):
    def peak(count):
        tracemalloc.start()
        save(({"x": np.zeros(999)} for _ in range(count)), tmp_path / str(count), None)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)
    assert peak(1500) < peak(100) + 50_000


def test_the_bar_counts_samples(tmp_path, capsys):
    save(Scenes(), tmp_path, progress=True, num_workers=2)
    assert "30/30" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("store", {}, "path comes second"),
        (Scenes()[0], {}, "in a list"),
        (iter([]), {"num_workers": 2}, "num_workers=0"),
        ([], {"shards": 0}, "shards"),
        ([], {"engine": "spark"}, "engine"),
    ],
)
def test_bad_arguments_touch_nothing(tmp_path, source, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        save(source, tmp_path / "store", **options)
    assert not (tmp_path / "store").exists()


@pytest.mark.slow
def test_a_million_samples(tmp_path):
    class Numbers:
        def __len__(self):
            return 10**6

        def __getitem__(self, index):
            return assemble({"name": str(index)}, {}, {})

    store = save(Numbers(), tmp_path, None, num_workers=2)
    assert len(store) == 10**6 and len(os.listdir(tmp_path)) < 100
    for index in (*range(0, 10**6, 997), 10**6 - 1):
        assert store[index]["name"] == str(index)
