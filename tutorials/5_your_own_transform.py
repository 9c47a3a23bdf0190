# %% [markdown]
# # Writing a transform
#
# A transform only **draws**: from a canvas and a random stream to a list of operations. The
# pipeline applies them to every role, fuses them with their neighbours, and can replay and invert
# them.

# %%
from dataclasses import dataclass

import torch

import tdaug as ta
from tdaug.ops import Colour, Matrix, Op, Warp


@dataclass(frozen=True)
class RandomSquash(ta.Transform):
    """Make the picture up to ``most`` times wider or narrower, on the same canvas."""

    most: float = 1.5

    def draw(self, canvas: ta.Canvas, rng: ta.Rng) -> list[Op]:
        squash = Matrix.scale(self.most ** rng.uniform(-1, 1), 1)
        return [Warp(squash.about(canvas.width / 2, canvas.height / 2), canvas.size)]


shapes = ta.datasets.Shapes(masks=True, keypoints=True)
sample = shapes[1]
ta.preview(RandomSquash(2), sample, 4, classes=shapes.classes)

# %% [markdown]
# A colour transform gives a formula on values in 0..1. The CPU engine compiles it, and the torch
# engine calls it on tensors.


# %%
def sepia(r, g, b, amount):
    grey = 0.3 * r + 0.59 * g + 0.11 * b
    return (
        r + (1.1 * grey - r) * amount,
        g + (0.9 * grey - g) * amount,
        b + (0.6 * grey - b) * amount,
    )


@dataclass(frozen=True)
class RandomSepia(ta.Transform):
    def draw(self, canvas: ta.Canvas, rng: ta.Rng) -> list[Op]:
        return [Colour(sepia, (rng.uniform(0.3, 1),))]


aug = ta.Compose([RandomSquash(), ta.Resize(192), RandomSepia(), ta.ColorJitter(0.2)])
print(aug.explain(sample))
ta.preview(aug, sample, 4, classes=shapes.classes)

# %% [markdown]
# A plan is one draw as a value. It can be applied again, or inverted to take predictions back to
# the original image.

# %%
plan = aug.plan(sample, seed=0)
print(plan)
moved = plan(sample)
back = plan.invert(moved.select("keypoints"))
print(torch.cat([sample["keypoints"][0], back["keypoints"][0]], 1))
