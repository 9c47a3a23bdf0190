import multiprocessing
import os
import random

import numpy as np
import pytest
import torch
from tensordict import TensorDict, lazy_stack
from torchvision import tv_tensors as tv
from torchvision.transforms import v2

import tdaug as ta
from tdaug.containers import members, worker_salt
from tests.containers.samples import assert_equal, assert_holds, assert_same, batch, raw, sample

MODES = [{}, {"chunksize": 0}, {"chunksize": 1}, {"chunksize": 4}, {"num_chunks": 3}]


def same(td):
    return td


def ours(td):
    return ta.collate(td) if td.batch_dims else ta.Sample(td)


def seeded(k=0):
    return torch.Generator().manual_seed(k)


def noisy(td):
    for member in members(td):
        member["noise"] = [torch.rand(()).item(), np.random.rand(), random.random()]
    return td


def sizes(chunk):
    return chunk.set("size", torch.full(chunk.batch_size, chunk.numel()))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("objects", [None, 2])
def test_types_survive_in_a_pool(pool, mode, objects):
    assert_holds(batch(6, objects).map(lambda td: td, pool=pool, **mode), range(6), objects)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("objects", [None, 2])
def test_types_survive_the_map_of_a_plain_lazy_stack(pool, mode, objects):
    result = lazy_stack([raw(i, objects) for i in range(6)]).map(ours, pool=pool, **mode)
    assert type(result) is ta.Batch
    for i in range(6):
        assert_same(result[i], raw(i, objects), roles=False)


def nesting(td):
    return TensorDict(inner=ta.Sample(td))


def test_the_hook_for_chunksize_0_reaches_nothing_else(pool):
    plain = lazy_stack([sample(i) for i in range(3)])
    results = [
        *plain.map_iter(ours, pool=pool, chunksize=0),
        *pool.map(ours, plain.tensordicts, 1),
        *plain.map(nesting, pool=pool, chunksize=0)["inner"].tensordicts,
    ]
    for i, result in enumerate(results):
        assert_same(result, sample(i % 3))


def test_a_plain_stack_of_clips_maps_to_a_batch(pool):
    plain = lazy_stack(list(batch(objects=1).view(2, 3)))
    assert_holds(plain.map(same, pool=pool, chunksize=0), [[0, 1, 2], [3, 4, 5]], objects=1)


def test_a_plain_map_fills_a_shared_sample(pool):
    out = ta.Sample(x=torch.zeros(4), batch_size=[4]).share_memory_()
    TensorDict(x=torch.arange(4.0), batch_size=[4]).map(same, pool=pool, out=out)
    assert out["x"].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_start_methods_agree(method):
    options = {"num_workers": 1 if method == "spawn" else 2, "mp_start_method": method}
    result = batch().map(lambda td: noisy(td), generator=seeded(), **options)
    assert_equal(result, batch().map(noisy, num_workers=0, generator=seeded()))


@pytest.mark.parametrize(
    ("mode", "want"),
    [({}, [3] * 6), ({"chunksize": 4}, [4] * 4 + [2] * 2), ({"num_chunks": 3}, [2] * 6)],
)
@pytest.mark.parametrize("generator", [None, seeded()])
def test_a_deterministic_function_sees_whole_chunks(mode, want, generator):
    assert batch().map(sizes, num_workers=2, generator=generator, **mode)["size"].tolist() == want


def test_a_random_function_sees_whole_chunks_without_a_generator():
    assert batch().map(lambda td: sizes(noisy(td)), num_workers=2)["size"].tolist() == [3] * 6


def edits_then_draws(td):
    td["image"].add_(1)
    return noisy(td)


def sometimes_draws(td):
    for member in members(td):
        member["noise"] = torch.rand(()) if member["index"] % 4 == 3 else torch.zeros(())
    return td


@pytest.mark.parametrize(
    "fn", [noisy, edits_then_draws, sometimes_draws, v2.RandomHorizontalFlip()]
)
def test_one_generator_gives_one_result(fn):
    want = batch().map(fn, num_workers=0, chunksize=0, generator=seeded())
    for workers, mode in zip([1, 2, 3, 2, 2], MODES, strict=True):
        assert_equal(batch().map(fn, num_workers=workers, generator=seeded(), **mode), want)


def test_a_pool_gives_that_result_too(pool):
    want = batch().map(noisy, num_workers=0, generator=seeded())
    assert_equal(batch().map(noisy, pool=pool, generator=seeded()), want)


@pytest.mark.parametrize("generator", [None, seeded()])
def test_samples_and_calls_differ(generator):
    draws = [batch().map(noisy, num_workers=2, generator=generator)["noise"] for _ in range(2)]
    assert len(torch.cat(draws).unique()) == 2 * 6 * 3


def test_the_global_generator_governs_and_is_only_advanced():
    def run():
        torch.manual_seed(3)
        np.random.seed(3)
        return batch().map(noisy, num_workers=0)["noise"], np.random.rand()

    (first, after), (second, _) = run(), run()
    assert torch.equal(first, second)
    assert after == np.random.RandomState(3).rand()


def draw(_=None):
    return worker_salt(), torch.rand(()).item()


def reseeded_draw(seed):
    torch.manual_seed(seed)
    return draw()


def test_forked_workers_are_salted_until_they_are_seeded():
    torch.ones((), requires_grad=True).backward()  # as in training; it makes torch wary of forks
    torch.manual_seed(0)
    draws = []
    for _ in range(2):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            draws.append(pool.apply(draw))
            reseeded = pool.apply(reseeded_draw, (0,))
    assert draws[0][1] == draws[1][1]
    assert draws[0][0] != draws[1][0]
    assert reseeded == reseeded_draw(0)
    assert worker_salt() == 0


def vandal(td):
    td["image"].zero_()
    for member in members(td):
        member["boxes"].zero_()
        member["meta"]["new"] = 1
    return td


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("chunksize", [0, None])
def test_the_input_is_never_changed(workers, chunksize):
    for source in (batch(), batch().share_memory_()):
        assert not source.map(vandal, num_workers=workers, chunksize=chunksize)["image"].any()
        assert_holds(source, range(6))


def test_shared_input_is_not_changed_by_a_pool(pool):
    source = batch().share_memory_()
    source.map(vandal, pool=pool)
    assert_holds(source, range(6))


@pytest.mark.parametrize("dim", [0, 1, -1])
@pytest.mark.parametrize("mode", MODES[:3])
def test_other_dims(dim, mode):
    clips = batch().view(2, 3).refine_names("clip", "frame")
    result = clips.map(same, dim, 2, **mode)
    assert_holds(result, [[0, 1, 2], [3, 4, 5]])
    assert result.names == ["clip", "frame"]


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.stack([sample(9)] * 6),
        lambda: lazy_stack([sample(9) for _ in range(6)]),
        lambda: batch(12)[6:].share_memory_(),
    ],
)
def test_out_takes_ragged_results(make, mode):
    out = make()
    assert batch().map(same, num_workers=2, out=out, **mode) is out
    assert_holds(ta.collate(out), range(6))


@pytest.mark.parametrize("prepare", [same, TensorDict.share_memory_, TensorDict.memmap_])
def test_a_dense_out(prepare):
    keys = ("image", "mask", "boxes")
    want = batch(objects=2).select(*keys).contiguous()
    out = prepare(TensorDict(want.clone().zero_().to_dict(), [6]))
    batch(objects=2).map(lambda td: td.select(*keys), num_workers=2, out=out)
    for key in keys:
        assert torch.equal(out[key].as_subclass(torch.Tensor), want[key])


def test_results_that_do_not_fit_out():
    out = batch(objects=2).select("labels", "image").contiguous()
    with pytest.raises(ValueError, match="Sample 0 does not fit in out: 'labels'"):
        batch(objects=1).select("labels").map(same, num_workers=0, out=out)
    with pytest.raises(ValueError, match=r"'image' is torch\.float32"):
        batch().select("image").float().map(same, num_workers=0, out=out)
    with pytest.raises(ValueError, match="fill 5 of the 6"):
        batch(5, 2).select("labels").map(same, num_workers=0, out=out)
    with pytest.raises(ValueError, match="do not fit"):
        batch(7, 2).select("labels").map(same, num_workers=0, out=out)


def test_other_results():
    source = batch()
    assert source.map(lambda td: None, num_workers=2) is None
    assert source.map(lambda td: td["index"], num_workers=2).tolist() == list(range(6))
    assert_holds(source.map(lambda td: td[td["index"] > 3], num_workers=2), [4, 5])
    assert_holds(source[:0].map(same, num_workers=2), [])
    made = source.map(lambda td: {"image": td["image"]}, num_workers=2, chunksize=0)
    assert type(made["image"]) is tv.Image
    dense = source.map(lambda td: TensorDict(image=td["image"], batch_size=td.shape), num_workers=2)
    assert type(dense[0]["image"]) is tv.Image
    with pytest.raises(ValueError, match="None for sample 4"):
        source.map(lambda td: None if td["index"] == 4 else td, num_workers=2, chunksize=0)
    with pytest.raises(TypeError, match="no batch dim 0"):
        source.map(lambda td: td[0], num_workers=2)


def whoami(td):
    return ta.Sample(pid=os.getpid(), threads=torch.get_num_threads())


def test_worker_options(capsys):
    result = batch().map(whoami, num_workers=2, chunksize=0, max_tasks_per_child=2, pbar=True)
    assert result["pid"].unique(return_counts=True)[1].max() == 2
    assert result["threads"].tolist() == [1] * 6
    assert "6/6" in capsys.readouterr().err
    options = {"chunksize": 0, "worker_threads": 2, "mp_start_method": "forkserver"}
    assert batch(1).map(whoami, index_with_generator=True, **options)["threads"] == 2


@pytest.mark.parametrize(
    "options",
    [
        {"chunksize": 1, "num_chunks": 1},
        {"chunksize": -1},
        {"num_chunks": 0},
        {"num_workers": 1.5},
        {"dim": 1},
        {"pool": 2},
        {"out": {}},
    ],
)
def test_bad_options(options):
    with pytest.raises((TypeError, ValueError, IndexError), match=next(iter(options))):
        batch().map(same, **options)


def test_map_iter():
    want = batch().map(noisy, num_workers=0, generator=seeded())
    chunks = list(batch().map_iter(noisy, num_workers=2, chunksize=4, generator=seeded()))
    assert [len(chunk) for chunk in chunks] == [4, 2]
    assert_equal(torch.cat(chunks), want)
    options = {"num_workers": 2, "chunksize": 0, "shuffle": True, "generator": seeded()}
    shuffled = torch.stack(list(batch().map_iter(noisy, **options)))
    assert shuffled["index"].tolist() != list(range(6))
    assert_equal(shuffled[shuffled["index"].argsort()], want)


def test_map_iter_stays_just_ahead_and_stops_its_workers(tmp_path):
    before = set(multiprocessing.active_children())
    results = batch(40).map_iter(lambda td: (tmp_path / td["name"]).touch(), 0, 2, chunksize=0)
    next(results)
    results.close()
    assert len(list(tmp_path.iterdir())) <= 4
    assert set(multiprocessing.active_children()) == before
