import copy
import pickle
from multiprocessing.reduction import ForkingPickler

import pytest

from tdaug.epoch import Epoch


def test_an_epoch_knows_whether_it_was_set():
    epoch = Epoch()
    assert (epoch.value, epoch.is_set) == (0, False)
    epoch.set(0)
    assert (epoch.value, epoch.is_set) == (0, True)


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.deepcopy,
        lambda epoch: pickle.loads(pickle.dumps(epoch)),
        lambda epoch: pickle.loads(ForkingPickler.dumps(epoch)),
    ],
)
def test_a_copy_counts_on_its_own(duplicate):
    epoch = Epoch()
    epoch.set(3)
    other = duplicate(epoch)
    epoch.set(4)
    assert other.value == 3


@pytest.mark.parametrize("value", [-1, 1.5, None])
def test_an_epoch_is_a_whole_number(value):
    with pytest.raises((TypeError, ValueError)):
        Epoch().set(value)
