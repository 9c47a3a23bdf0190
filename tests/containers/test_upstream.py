"""One test for each private name in tdaug.containers.upstream. A failure says what has changed."""

import multiprocessing
import operator
import re
from pathlib import Path

import pytest
import tensordict
import torch
from tensordict import (
    LazyStackedTensorDict,
    NonTensorData,
    TensorDict,
    TypedTensorDict,
    lazy_stack,
    tensorclass,
)
from torch.torch_version import TorchVersion
from torch.utils.data import DataLoader, default_collate
from torch.utils.data.datapipes.iter import IterableWrapper
from torchvision import tv_tensors as tv
from torchvision.transforms import v2

import tdaug as ta
from tdaug.containers import upstream

SIZE = torch.Size([2])


def dense():
    return TensorDict(x=torch.ones(2), batch_size=SIZE, names=["n"], device="cpu")


def test_untyped_turns_subclass_dispatch_off():
    with tv.set_return_type("TVTensor"), upstream.untyped():
        assert type(tv.Image(torch.ones(1, 1)) + 1) is torch.Tensor


def test_a_loader_raises_a_loader_error():
    def failed(_):
        try:
            raise ValueError("inside")
        except ValueError:
            return upstream.LoaderError(where="here")

    batches = iter(DataLoader([0], num_workers=1, collate_fn=failed))
    with pytest.raises(ValueError, match="inside"):
        next(batches)
    assert not list(batches)


def test_a_node_is_made_of_the_attributes_that_new_node_sets():
    real = dense()
    made = upstream.new_node(TensorDict, {"x": real["x"]}, SIZE, ["n"], real.device)
    assert vars(made) == vars(real)
    assert upstream.entries(real)["x"] is real["x"]
    assert upstream.dim_names(real) == ["n"]


def test_non_tensor_data_is_made_of_the_attributes_that_we_set():
    real, made = NonTensorData("a", batch_size=SIZE), upstream.new_non_tensor("a", SIZE, None)
    assert vars(made).keys() == vars(real).keys()
    assert (made.tolist(), made.batch_size) == (["a", "a"], SIZE)
    assert upstream.non_tensor_data(real) == "a"
    shared = TensorDict(s="a").share_memory_()
    assert upstream.non_tensor_data(shared.get("s")) == "a"


def test_inner_is_where_a_typed_node_keeps_its_leaves():
    @tensorclass
    class Fields:
        x: torch.Tensor

    class Typed(TypedTensorDict):
        x: torch.Tensor

    x = torch.ones(2)
    for node in (Fields(x=x), Typed(x=x)):
        assert upstream.entries(upstream.inner(node))["x"] is x


def test_mark_shared():
    node = TensorDict(a={})
    upstream.mark_shared(node)
    assert node.is_shared()
    assert node["a"].is_shared()


def test_new_stack_equals_the_constructor():
    rows = [TensorDict(), TensorDict()]
    made = upstream.new_stack(LazyStackedTensorDict, rows, "n")
    real = LazyStackedTensorDict(*rows, stack_dim_name="n")
    assert vars(made).keys() == vars(real).keys()
    assert (made.batch_size, made.names, upstream.stack_name(real)) == (SIZE, ["n"], "n")


def test_view_base():
    whole = torch.ones(2, 2)
    assert upstream.view_base(whole[0][1:]) is whole


def test_no_default_makes_get_raise():
    with pytest.raises(KeyError):
        dense().get("y", upstream.NO_DEFAULT)


PARENT_CALLS = {
    "_clone": lambda td: td.clone(),
    "_select": lambda td: td.select(("child", "x")),
    "_exclude": lambda td: td.exclude(("child", "x")),
    "_index_tensordict": lambda td: td[0],
    "_unbind": lambda td: td.unbind(0),
    "_apply_nest": lambda td: td.apply(torch.neg),
    "_memmap_": lambda td: td.memmap(),
}


@pytest.mark.parametrize("name", [*upstream.DERIVING, upstream.MEMMAP])
def test_a_parent_calls_this_method_of_its_children(name):
    class Spy(TensorDict):
        pass

    calls = []
    upstream.after(Spy, (name,), lambda _, result: calls.append(name) or result)
    PARENT_CALLS[name](TensorDict(child=Spy(x=torch.ones(2), batch_size=SIZE), batch_size=SIZE))
    assert calls


@pytest.mark.parametrize(
    ("write", "inplace"),
    [
        (lambda td, x: td.__setitem__("x", x), False),
        (lambda td, x: td.update({"x": x}), False),
        (lambda td, x: td.update(TensorDict(x=x)), False),
        (lambda td, x: TensorDict(child=td).set(("child", "x"), x), False),
        (lambda td, x: lazy_stack([td]).update(lazy_stack([TensorDict(x=x)])), False),
        (lambda td, x: td.set_("x", x), True),
        (lambda td, x: td.set("x", x, inplace=True), True),
    ],
)
def test_every_write_is_admitted(write, inplace):
    seen = []

    class Spy(upstream.HookedNode):
        def _admit(self, name, value, inplace):
            seen.append((name, inplace))
            return value

    write(upstream.new_node(Spy, {"x": torch.ones(2)}, torch.Size()), torch.zeros(2))
    assert seen == [("x", inplace)]


def test_a_write_at_an_index_is_admitted():
    seen = []

    class Spy(upstream.HookedNode):
        def _admit_at(self, name, value, index):
            seen.append((name, self[name][index].shape))

    upstream.new_node(Spy, {"x": torch.ones(2, 3)}, SIZE).set_at_("x", torch.zeros(3), 1)
    assert seen == [("x", (3,))]


def test_torchvision_opens_what_is_registered_as_a_pytree():
    assert v2.Grayscale()(ta.Sample(image=tv.Image(torch.ones(3, 1, 1))))["image"].shape[0] == 1


def test_the_default_collate_uses_what_is_registered():
    assert type(default_collate([ta.Sample(x=1)])) is ta.Batch


@pytest.mark.parametrize("dataset", [[0], IterableWrapper([0])])
def test_a_collate_fn_can_tell_that_a_worker_called_it(dataset):
    def probe(items):
        return [upstream.collate_fn_given(given) is probe for given in (items, list(items))]

    options = {"num_workers": 1, "multiprocessing_context": "fork"}
    assert list(DataLoader(dataset, collate_fn=probe, **options)) == [[True, False]]
    assert list(DataLoader(dataset, collate_fn=probe)) == [[False, False]]


def test_each_manual_seed_leaves_a_new_mark():
    torch.manual_seed(0)
    marks = upstream.seeding_marks()
    torch.rand(1)
    assert all(map(operator.is_, marks, upstream.seeding_marks()))
    torch.manual_seed(0)
    assert not all(map(operator.is_, marks, upstream.seeding_marks()))


def own_seed(_):
    return torch.tensor([torch.initial_seed()])


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_maps_without_a_generator_repeat_only_the_known_seed():
    one, other = (dense().map(own_seed, num_workers=1, mp_start_method="fork") for _ in range(2))
    if TorchVersion(tensordict.__version__) < "0.17":
        assert one.item() == other.item() == upstream.default_map_seed()
    else:
        assert one.item() != other.item()


def test_a_pool_shows_its_workers():
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=3) as pool:
        assert [process.is_alive() for process in upstream.pool_processes(pool)] == [True]
        assert upstream.pool_retires_workers(pool)


class Probe:
    """Arrives as what the two hooks said on its way."""

    def __reduce__(self):
        return arrived, (upstream.is_pool_result(self),)


def arrived(is_result):
    answers.append((is_result, upstream.map_will_stack()))


answers = []


def probe(_):
    return Probe()


def probe_inside(_):
    return [Probe()]


def test_a_result_knows_whether_map_is_about_to_stack_it():
    answers.clear()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        dense()[:1].map(probe, pool=pool, chunksize=0)
        dense()[:1].map(probe, pool=pool, chunksize=1)
        pool.apply(probe_inside, (0,))
    assert answers == [(True, True), (True, False), (False, False)]


def test_tensordict_lets_a_self_stacking_class_stack_itself():
    items = [ta.Sample(x=1), ta.Sample(x=2)]
    for item in items:
        item.__class__ = upstream.self_stacking(ta.Sample)
    stacked = LazyStackedTensorDict.maybe_dense_stack(items)
    assert (type(stacked), type(stacked[0])) == (ta.Batch, ta.Sample)


def test_private_names_stay_in_one_file():
    private = re.compile(
        r"(?<!')(torch|tensordict)[\w.]*\._[a-zA-Z]|\._(tensordict|td_dim|is_locked)"
    )
    files = Path(ta.__file__).parent.rglob("*.py")
    assert [file.name for file in files if private.search(file.read_text())] == ["upstream.py"]
