import multiprocessing

import pytest
import torch

# One import of torch then serves every forkserver worker.
multiprocessing.set_forkserver_preload(
    ["tests.containers.samples", "numba", "pytest", "scipy.linalg"]
)


@pytest.fixture(scope="package", params=["fork", "forkserver", "spawn"])
def pool(request):
    with multiprocessing.get_context(request.param).Pool(2, torch.set_num_threads, (1,)) as workers:
        yield workers
