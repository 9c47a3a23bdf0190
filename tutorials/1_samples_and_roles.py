# %% [markdown]
# # Samples and roles
#
# A sample is a TensorDict. Each leaf has a **role**, which says what a transform does to it. The
# role comes from what you declare, from the leaf's tv_tensor type, or from its exact name.

# %%
import torch
from tensordict import TensorDict
from torchvision import tv_tensors

import tdaug as ta

shapes = ta.datasets.Shapes(masks=True)
scene = shapes[0]
sample = TensorDict(
    photo=scene["image"],  # a tv_tensors.Image, so its name does not matter
    boxes=scene["boxes"],
    labels=scene["labels"],  # beside boxes, this name means a row for each object
    depth=torch.linspace(5, 1, 256)[:, None].expand(256, 256),
    camera="front",
)
ta.show(sample, classes=shapes.classes)

# %% [markdown]
# `explain` shows each leaf's role and the passes that will run. The three geometric steps here
# are one resample, and the colour step runs in the same pass.

# %%
aug = ta.Compose(
    [
        ta.RandomResizedCrop(192, scale=(0.3, 0.6)),
        ta.RandomHorizontalFlip(),
        ta.RandomRotation(20),
        ta.ColorJitter(0.3, 0.3, 0.3),
    ]
)
print(aug.explain(sample))

# %% [markdown]
# All leaves share one draw. An object that is cut away goes with all its rows.

# %%
out = aug(sample, seed=1)
print(len(sample["boxes"]), "objects before;", len(out["boxes"]), "after:", out["labels"])
assert isinstance(out["boxes"], tv_tensors.BoundingBoxes) and out["boxes"].canvas_size == (192, 192)
ta.preview(aug, sample, 4, classes=shapes.classes)

# %% [markdown]
# tdaug does not guess. These weights might belong to the objects, so it asks.

# %%
sample["weights"] = torch.rand(len(sample["boxes"]))
try:
    aug(sample)
except ta.RoleError as error:
    print(error)

# %% [markdown]
# Declare the role on the pipeline or on the sample. It then travels with the data.

# %%
out = aug(ta.Sample(sample, roles={"weights": ta.roles.PerObject()}), seed=1)
again = ta.CenterCrop(96)(out)
assert len(again["weights"]) == len(again["boxes"])
