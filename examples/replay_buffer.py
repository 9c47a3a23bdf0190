"""Augment clips as they are sampled from a TorchRL replay buffer.

Run: pip install "tdaug[rl]" && python examples/replay_buffer.py [--device cuda]
"""

import argparse

import torch
from tensordict import TensorDict, TensorDictBase
from torchrl.data import LazyTensorStorage, SliceSampler, TensorDictReplayBuffer

import tdaug as ta

CLIPS, STEPS, SIDE = 8, 4, 84
NOW, NEXT = "pixels", ("next", "pixels")

# All the images of a sample share one draw, so an observation and the next one move together.
TIED = ta.RandomShift(4)
# A pipeline for each key gives each its own draw, as in DrQ-v2.
INDEPENDENT = ta.Compose([ta.Compose([TIED], keys=[NOW]), ta.Compose([TIED], keys=[NEXT])])


def episode(number: int, length: int = 20) -> TensorDict:
    """A dot moves right by a pixel at each step."""
    frames = torch.zeros(length + 1, 3, SIDE, SIDE, dtype=torch.uint8)
    steps = torch.arange(length + 1)
    frames[steps, :, 20 + number, 30 + steps] = 255
    return TensorDict(
        {
            "pixels": frames[:-1],
            "action": torch.randn(length, 6),
            "episode": torch.full((length,), number),
            "next": {"pixels": frames[1:], "reward": torch.rand(length, 1)},
        },
        batch_size=[length],
    )


def as_clips(steps: TensorDictBase) -> TensorDictBase:
    """``[B, T]``. Elements along a dim named "time" share a draw, so a clip does not jitter."""
    return steps.reshape(CLIPS, STEPS).refine_names(None, "time")


def filled_buffer(device: str) -> TensorDictReplayBuffer:
    buffer = TensorDictReplayBuffer(
        storage=LazyTensorStorage(1000, device=device),
        sampler=SliceSampler(slice_len=STEPS, traj_key="episode"),
        batch_size=CLIPS * STEPS,
    )
    for number in range(10):
        buffer.extend(episode(number))
    return buffer


def column_of_dot(pixels: torch.Tensor) -> torch.Tensor:
    return pixels.amax((-3, -2)).argmax(-1)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--device", default="cpu")
    torch.manual_seed(0)
    buffer = filled_buffer(options.parse_args().device)
    for name, aug in (("tied", TIED), ("independent", INDEPENDENT)):
        batch = aug(as_clips(buffer.sample()))
        now, after = column_of_dot(batch[NOW]), column_of_dot(batch[NEXT])
        print(f"{name}: pixels {tuple(batch[NOW].shape)} on {batch[NOW].device}")
        print(f"  the dot's steps within a clip: {now.diff(dim=1).unique().tolist()}")
        print(f"  and from pixels to next pixels: {(after - now).unique().tolist()}")


if __name__ == "__main__":
    main()
