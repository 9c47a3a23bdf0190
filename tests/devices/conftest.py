import pytest
import torch

from tests.devices.pretend import PretendDevice

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture
def pretend():
    with PretendDevice() as mode:
        yield mode


@pytest.fixture(params=["pretend", pytest.param("cuda", marks=NO_GPU)])
def device(request):
    if request.param == "cuda":
        return "cuda"
    request.getfixturevalue("pretend")
    return "meta"
