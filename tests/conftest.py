import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _seeded():
    """A test draws the same numbers wherever it comes in the order."""
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def data():
    """The folder of real photographs and labels, which is not part of the repository."""
    folder = Path(os.environ.get("TDAUG_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set TDAUG_DATA to a folder of real photographs")
    return folder
