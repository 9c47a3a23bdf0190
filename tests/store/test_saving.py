import errno
import multiprocessing
import os
import random
import signal
import time
import tracemalloc
from contextlib import contextmanager
from multiprocessing.connection import wait
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import torch
from tensordict import lazy_stack
from torch.utils.data import ConcatDataset, DataLoader, IterableDataset, Subset
from torchvision.datasets import ImageFolder

import tdaug as ta
from tdaug.containers import assemble
from tdaug.store import job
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


@pytest.mark.parametrize(
    "batches",
    [
        lambda source: DataLoader(source, 2),
        lambda source: (batch for batch in DataLoader(source, 2, collate_fn=torch.stack)),
        lambda source: ta.collate(source).map_iter(lambda b: b, num_workers=0, chunksize=2),
    ],
)
def test_a_stream_of_batches_is_stored_as_their_samples(tmp_path, batches):
    expected = [AUG(sample, seed=(1, index)) for index, sample in enumerate(Scenes(length=5))]
    assert_same(list(save(batches(Scenes(length=5)), tmp_path)), expected)


def test_a_clip_in_a_stream_is_one_sample(tmp_path):
    clips = [ta.collate(Scenes(length=2)).refine_names("time")] * 3
    for name, stream in (("a", iter(clips)), ("b", DataLoader(clips, 2))):
        assert_same(list(save(stream, tmp_path / name, None)), clips)


def test_batches_that_torch_collated_are_refused(tmp_path):
    with pytest.raises(TypeError, match=r"collate_fn=ta\.collate"):
        save(DataLoader([{"n": 1}, {"n": 2}], 2), tmp_path, None)


def test_a_datasets_own_indexing_is_not_skipped(tmp_path):
    class Backwards(Scenes):
        def __getitem__(self, index):
            return super().__getitem__(-1 - index)

    assert [sample["image_id"] for sample in save(Backwards(length=2), tmp_path)] == [1, 0]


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
    save(Scenes(seen.append), tmp_path, seed=None, resume=True)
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
    assert files_of(save(Scenes(), tmp_path, resume=True).path) == unbroken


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
    assert files_of(save(Scenes(), tmp_path / "store", resume=True).path) == unbroken


@pytest.mark.parametrize("name", ["values-00000.memmap", "offsets-00001.memmap"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_what_a_power_cut_lost_is_written_again(tmp_path, unbroken, name, kept):
    with pytest.raises(ZeroDivisionError):
        save(failing_at(25), tmp_path)
    content = (path := tmp_path / "unfinished" / name).read_bytes()
    path.write_bytes(content[: int(kept * len(content))].ljust(len(content), b"\xff"))
    assert files_of(save(Scenes(), tmp_path, resume=True).path) == unbroken


@contextmanager
def interrupted(owner, name, calls):
    """Ctrl-C, after this many calls of a function."""
    allowed, function = iter(range(calls)), getattr(owner, name)

    def counted(*args):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return function(*args)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, name, counted)
        yield


@pytest.mark.parametrize("renames", range(10))
def test_an_interruption_at_any_rename_resumes(tmp_path, unbroken, renames):
    with interrupted(Path, "replace", renames):
        save(Scenes(), tmp_path)
    with pytest.raises(ta.DataError, match="incomplete"):
        ta.load(tmp_path)
    assert files_of(save(Scenes(), tmp_path, resume=True).path) == unbroken


@pytest.mark.parametrize("renames", range(8))
def test_an_interrupted_overwrite_leaves_one_whole_store(tmp_path, renames):
    old, new = list(Scenes(length=3)), list(Scenes(length=2, scene_seed=1))
    save(old, tmp_path / "a", None, shards=3)
    with interrupted(Path, "replace", renames):
        save(new, tmp_path / "a", None, shards=2, overwrite=True)
    expected = old if renames < 2 else new
    assert_same(list(ta.load(tmp_path / "a")), expected)
    with pytest.raises(ZeroDivisionError):
        save(failing_at(1), tmp_path / "a", overwrite=True)
    assert_same(list(ta.load(tmp_path / "a")), expected)
    for name in "ab":
        save(new, tmp_path / name, None, overwrite=True)
    assert files_of(tmp_path / "a") == files_of(tmp_path / "b")


def test_an_edit_to_one_finished_sample_reaches_the_store(tmp_path):
    source = [{"n": torch.tensor(n)} for n in range(30)]
    with interrupted(job, "encode_record", 25):
        save(source, tmp_path, None)
    source[1]["n"] += 100
    assert [sample["n"] for sample in save(source, tmp_path, None)] == [0, 101, *range(2, 30)]


@pytest.mark.parametrize("edited", [False, True])
def test_our_own_datasets_keep_their_finished_samples_unless_a_file_changed(
    tmp_path, monkeypatch, edited
):
    (folder := tmp_path / "images" / "cat").mkdir(parents=True)
    for n in range(12):
        PIL.Image.new("RGB", (8, 8), n).save(folder / f"{n:02}.bmp")

    def photos():
        return ta.datasets.wrap(ImageFolder(folder.parent))

    with interrupted(job, "encode_record", 10):
        save(photos(), tmp_path / "a")
    if edited:
        PIL.Image.new("RGB", (8, 8), 200).save(folder / "01.bmp")
    expected = files_of(save(photos(), tmp_path / "b").path)
    made, encode = [], job.encode_record
    monkeypatch.setattr(job, "encode_record", lambda *args: made.append(args[1]) or encode(*args))
    assert files_of(save(photos(), tmp_path / "a").path) == expected
    assert (1 in made) == edited


@pytest.mark.parametrize("hide", [lambda d: Subset(d, range(12)), ta.datasets.wrap])
@pytest.mark.parametrize("resume", [None, True])
def test_a_seeded_dataset_resumes_from_inside_another(tmp_path, hide, resume):
    source = hide(Scenes(length=12, transform=AUG, seed=0))
    with interrupted(job, "encode_record", 11):
        save(source, tmp_path, None)
    assert_same(list(save(source, tmp_path, None, resume=resume)), list(source))


def test_saving_a_seeded_dataset_twice_over_is_still_an_error(tmp_path):
    with pytest.raises(RuntimeError, match="set_epoch"):
        save(ConcatDataset([Scenes(length=4, transform=AUG, seed=0)] * 2), tmp_path)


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
