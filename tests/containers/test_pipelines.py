"""Real transforms through containers and workers."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
from tensordict import TensorDict, lazy_stack
from tensordict.nn import TensorDictModule, TensorDictSequential
from torch.utils.data import DataLoader
from torchvision import tv_tensors as tv

import tdaug as ta
from tdaug.containers import members
from tests.containers.processes import isolated, linux
from tests.containers.samples import assert_equal, assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*generator:FutureWarning")

# On the torch engine, which spares each new worker the loading of kernels.
AUG = ta.Compose([ta.RandomResizedCrop(16), ta.ColorJitter(0.4, 0.4)], backend="torch")


def scene(side=32, objects=2):
    pixels = torch.randint(256, (3, side, side), generator=torch.Generator().manual_seed(0))
    corners = torch.tensor([[0.0, 0, side, side]]).repeat(objects, 1)
    return TensorDict(
        image=tv.Image(pixels.byte()),
        boxes=tv.BoundingBoxes(corners, format="XYXY", canvas_size=(side, side)),
        labels=torch.arange(objects),
    )


def copies(count, side=32):
    return ta.collate([scene(side)] * count)


def distinct(*batches):
    return len({one["image"].numpy().tobytes() for batch in batches for one in members(batch)})


def seeded():
    return torch.Generator().manual_seed(0)


@pytest.mark.parametrize("fn", [AUG, lambda td: AUG(td)])
def test_one_generator_gives_one_result(fn, pool):
    want = copies(6).map(fn, num_workers=0, generator=seeded())
    assert distinct(want) == 6
    for options in ({"num_workers": 1}, {"num_workers": 3, "chunksize": 1}, {"pool": pool}):
        assert_equal(copies(6).map(fn, generator=seeded(), **options), want)
    chunks = copies(6).map_iter(fn, num_workers=2, chunksize=4, generator=seeded())
    assert_equal(torch.cat(list(chunks)), want)


@pytest.mark.parametrize("shape", [(6,), (2, 3)])
@pytest.mark.parametrize("fn", [AUG, lambda td: AUG(td)])
def test_single_samples_give_that_result_too(fn, shape):
    source = copies(6).view(shape)
    want = source.map(fn, num_workers=0, generator=seeded())
    assert_equal(source.map(fn, num_workers=2, chunksize=0, generator=seeded()), want)


def test_a_wrapped_transform_is_not_run_twice():
    finished = []
    copies(6).map(lambda td: finished.append(len(AUG(td))), num_workers=0, generator=seeded())
    assert finished == [1] * 6


class Copies:
    def __len__(self):
        return 4

    def __getitem__(self, i):
        return AUG(scene())


def test_passes_differ():
    loader = DataLoader(Copies(), 2, num_workers=2, collate_fn=torch.stack)
    assert distinct(*loader, *loader) == 8
    assert distinct(*(copies(4).map(AUG, num_workers=2) for _ in range(2))) == 8


@pytest.mark.parametrize(
    ("method", "chunksize"), [("fork", 0), ("fork", 1), ("fork", None), ("forkserver", 0)]
)
def test_a_plain_map_keeps_types_and_differs_between_calls(method, chunksize):
    plain = lazy_stack([scene() for _ in range(4)])
    options = {"num_workers": 2, "chunksize": chunksize, "mp_start_method": method}
    results = [plain.map(AUG, **options) for _ in range(2)]
    assert distinct(*results) == 8
    assert (type(results[0]["image"]), results[0][0]["boxes"].canvas_size) == (tv.Image, (16, 16))


def seeded_by_hand(seed):
    torch.manual_seed(seed)
    return AUG(scene())


def test_workers_of_a_forked_pool_differ_unless_they_are_seeded():
    torch.manual_seed(1)
    context = multiprocessing.get_context("fork")
    with context.Pool(2, torch.set_num_threads, (1,), maxtasksperchild=1) as pool:
        assert distinct(*pool.map(AUG, [ta.Sample(scene()) for _ in range(4)], 1)) == 4
        assert_same(pool.apply(seeded_by_hand, (1,)), seeded_by_hand(1))


@pytest.mark.parametrize(
    ("names", "share", "dim", "count"),
    [
        ([None, "time"], [], 0, 2),
        ([None, "time"], [], 1, 2),
        ([None, None], [1], 0, 2),
        (["view", None], ["view"], 0, 3),
        ([None, None], [-1], 1, 2),
    ],
)
def test_shared_draws_survive_a_map(names, share, dim, count):
    clips = copies(6).view(2, 3).refine_names(*names)
    aug = ta.Compose([AUG], share_dims=share)
    assert distinct(clips.map(aug, dim, num_workers=2)) == count


def test_a_map_does_not_cut_the_shared_draw_of_a_part():
    with pytest.raises(ValueError, match="shares its draw along dim 0"):
        copies(6).view(2, 3).map(ta.Compose([ta.Compose([AUG], share_dims=[0]), AUG]))


def test_a_refusal_names_the_sample_and_the_key():
    source = copies(6)
    source[4]["image"] = torch.ones(5)
    with pytest.raises(ta.RoleError, match=r"sample 4.*'image'"):
        source.map(AUG, num_workers=2)


def test_a_transformed_batch_stays_one_view():
    loader = DataLoader([scene()] * 4, 4, num_workers=1, collate_fn=ta.Collate(ta.Resize(128)))
    for batch in (WARP(copies(4)), *loader):
        address = batch[0]["image"].data_ptr()
        assert batch["image"].data_ptr() == address


@pytest.mark.parametrize("make", [scene, lambda: ta.collate([scene(objects=n) for n in (1, 2)])])
def test_inside_tensordict_sequential(make):
    mean = TensorDictModule(lambda x: x.float().mean((-1, -2)), ["image"], ["mean"])
    result = TensorDictSequential(AUG, mean)(make())
    assert result["mean"].shape == (*make().batch_size, 3)
    assert members(result)[-1]["boxes"].canvas_size == (16, 16)


def busy_threads(_=None):
    """The threads that do the work of a large batch."""
    before = set(os.listdir("/proc/self/task"))
    WARP(copies(4, side=256))
    started = set(os.listdir("/proc/self/task")) - before
    helpers = [thread for thread in threading.enumerate() if thread.name.startswith("tdaug")]
    return ta.Sample(threads=torch.get_num_threads() + len(started) + len(helpers))


WARP = ta.Compose([ta.RandomAffine(30), ta.ColorJitter(0.4, 0.4)])


@linux
def test_workers_forked_after_threads_run_one_thread():
    def check():
        assert copies(2).map(busy_threads, num_workers=2, chunksize=0)["threads"].tolist() == [1, 1]
        loader = DataLoader([0, 1], num_workers=2, collate_fn=busy_threads)
        assert [result["threads"] for result in loader] == [1, 1]

    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert busy_threads()["threads"] > 2
        torch.ones(1 << 20).sum()  # starts OpenMP's threads too
        isolated(check)
    finally:
        torch.set_num_threads(threads)


PROGRAM = """
import multiprocessing, sys, torch, tdaug as ta

def run(_):
    aug = ta.Compose([ta.Resize((4, 4)), ta.ColorJitter((0.5, 0.5))])
    return int(aug({"image": torch.full((3, 9, 9), 100, dtype=torch.uint8)})["image"].sum())

with multiprocessing.get_context("fork").Pool(int(sys.argv[1])) as pool:
    print(ta.__file__, *set(pool.map(run, range(3), 1)))
"""


def run_program(folder, processes, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-c", PROGRAM, str(processes)]
    done = subprocess.run(
        command,
        cwd=folder,
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.stdout.split() == [str(folder / "tdaug" / "__init__.py"), "2400"], done.stderr


@pytest.fixture
def install(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(ta.__file__).parent, tmp_path / "tdaug", ignore=ignored)
    return tmp_path


@pytest.mark.slow
def test_processes_that_compile_at_once_leave_a_usable_cache(install):
    run_program(install, 3)
    cached = {file: file.stat().st_mtime_ns for file in install.rglob("*.nbc")}
    run_program(install, 1)
    assert cached
    assert {file: file.stat().st_mtime_ns for file in install.rglob("*.nbc")} == cached


@pytest.mark.slow
def test_an_install_where_nothing_can_be_written(install):
    # A file in each cache folder's place stops root too, which permissions would not.
    for folder in {file.parent for file in install.rglob("*.py")}:
        (folder / "__pycache__").touch()
    (blocked := install / "home").touch()
    run_program(install, 1, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert not list(install.rglob("*.nbc"))
