# %% [markdown]
# # Preprocessing with `map` and the store
#
# Decoding costs several times what augmenting does. So do the fixed work once, keep the result,
# and leave only the random steps to each epoch.

# %%
import tempfile
from pathlib import Path

import torch

import tdaug as ta

source = ta.datasets.Shapes(24, (300, 400), masks=True)
shrink = ta.Resize(128)

# %% [markdown]
# For data that fits in memory, `map` spreads a transform over processes, and every leaf keeps its
# type. The same `generator` gives the same result for any number of workers.

# %%
if __name__ == "__main__":  # for platforms that spawn their workers
    batch = ta.collate(source)
    small = batch.map(shrink, num_workers=2)
    print(small["image"].shape, small[0]["boxes"].canvas_size)

    crop = ta.RandomCrop(96)
    one = small.map(crop, num_workers=1, generator=torch.Generator().manual_seed(0))
    two = small.map(crop, num_workers=2, generator=torch.Generator().manual_seed(0))
    assert torch.equal(one["image"], two["image"])

# %% [markdown]
# For more than that, `ta.save` streams a dataset through a transform to disk. Give it
# `num_workers` to use several processes. If it is interrupted, the same call resumes it.

# %%
folder = tempfile.TemporaryDirectory()
path = Path(folder.name) / "shapes.store"
ta.save(source, path, transform=shrink, progress=False)

# %% [markdown]
# `ta.load` maps the store into memory as a dataset, with the types, roles and class names.

# %%
stored = ta.load(path, transform=ta.Compose([ta.RandomCrop(112), ta.RandomHorizontalFlip()]))
print(len(stored), stored[0])
ta.show([stored[i] for i in range(4)], classes=stored.classes)
