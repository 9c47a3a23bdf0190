# %% [markdown]
# # Robot and replay-buffer batches
#
# A replay buffer gives dense TensorDicts of plain tensors. `pixels` is an image by its name, and
# states and actions are left untouched. Here are 3 clips of 4 steps.

# %%
import torch
from tensordict import TensorDict

import tdaug as ta

frames = torch.stack([scene["image"] for scene in ta.datasets.Shapes(3, 84)])
frames = frames[:, None].expand(3, 4, 3, 84, 84)
batch = TensorDict(
    {"pixels": frames, "action": torch.randn(3, 4, 6), "next": {"pixels": frames}},
    batch_size=[3, 4],
    names=[None, "time"],
)

# %% [markdown]
# Each element of a batch gets its own draw, except along a dim named `"time"` or listed in
# `Compose(share_dims=...)`. So each clip shifts as a whole, and the result is still dense.

# %%
shift = ta.RandomShift(12)
out = shift(batch, seed=0)
assert torch.equal(out["pixels"][:, 0], out["pixels"][:, 3])
assert torch.equal(out["action"], batch["action"])
ta.show(out.select("pixels"), size=128)

# %% [markdown]
# All the images of an element share its draw, so an observation and the next one move together.
# For DrQ's independent shifts, or for two cameras, give each key a pipeline of its own.

# %%
assert torch.equal(out["pixels"], out["next", "pixels"])
apart = ta.Compose([ta.Compose([shift], keys=["pixels"]), ta.Compose([shift], keys=["next"])])
out = apart(batch, seed=0)
assert not torch.equal(out["pixels"], out["next", "pixels"])

# %% [markdown]
# Depth and camera matrices follow the pixels. Channels-last images have to be declared.

# %%
step = {
    "wrist": frames[0, 0].permute(1, 2, 0),
    "depth": torch.rand(84, 84),
    "intrinsics": torch.tensor([[80.0, 0, 42], [0, 80, 42], [0, 0, 1]]),
}
roles = {"wrist": ta.roles.Image(layout="HWC")}
out = ta.Compose([ta.CenterCrop(64), ta.Resize(32)], roles=roles)(step)
print(out["wrist"].shape, out["intrinsics"], sep="\n")

# %% [markdown]
# On a GPU, or when the pixels need a gradient, the same pipeline runs on the torch engine. One seed
# gives the same draws on both engines.

# %%
device = "cuda" if torch.cuda.is_available() else "cpu"
aug = ta.Compose([shift, ta.ColorJitter(0.2), ta.ToDtype(torch.float32, scale=True)])
there = ta.Compose([aug], backend="torch")(batch.to(device), seed=0)["pixels"]
torch.testing.assert_close(there.cpu(), aug(batch, seed=0)["pixels"])
