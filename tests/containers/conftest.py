import multiprocessing

import pytest

# One import of torch then serves every forkserver worker.
multiprocessing.set_forkserver_preload(["tests.containers.samples"])


@pytest.fixture(scope="package", params=["fork", "forkserver", "spawn"])
def pool(request):
    with multiprocessing.get_context(request.param).Pool(2) as workers:
        yield workers
