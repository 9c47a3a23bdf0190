import runpy
from pathlib import Path

import pytest
import torch

pytest.importorskip("torchrl")
EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "replay_buffer.py"))


@pytest.mark.parametrize("name", ["TIED", "INDEPENDENT"])
def test_clips_share_a_draw_and_keys_may(name):
    torch.manual_seed(0)
    clips = EXAMPLE["as_clips"](EXAMPLE["filled_buffer"]("cpu").sample())
    out, column = EXAMPLE[name](clips), EXAMPLE["column_of_dot"]
    now, after = (column(out[key]) - column(clips[key]) for key in ("pixels", ("next", "pixels")))
    assert not now.diff(dim=1).any() and len(now.unique()) > 1
    assert torch.equal(now, after) == (name == "TIED")
    assert out["action"] is clips["action"] and out.names == [None, "time"]


def test_a_transform_can_be_appended_to_a_buffer():
    torch.manual_seed(0)
    buffer = EXAMPLE["filled_buffer"]("cpu")
    buffer.append_transform(EXAMPLE["TIED"])
    steps = buffer.sample()
    shifts = EXAMPLE["column_of_dot"](steps["pixels"]) - (30 + steps["index"].flatten() % 20)
    assert shifts.abs().max() <= 4 and len(shifts.unique()) > 1
