# %% [markdown]
# # Ragged detection batches in a DataLoader
#
# Images have different numbers of objects. A transform returns a `ta.Sample`, and `torch.stack` of
# Samples is a `ta.Batch`, which holds them without padding.

# %%
import torch
from torch.utils.data import DataLoader

import tdaug as ta

aug = ta.Compose(
    [
        ta.RandomResizedCrop(192, scale=(0.5, 1)),
        ta.RandomHorizontalFlip(),
        ta.ToDtype(torch.float32, scale=True),
    ]
)
dataset = ta.datasets.Shapes(32, masks=True, transform=aug, seed=0)

# %% [markdown]
# Images come as one tensor. Whatever has a row for each object comes as a list, even when the
# counts happen to agree. Where workers are spawned, as on macOS and Windows, a script has to start
# them under `if __name__ == "__main__":`.

# %%
if __name__ == "__main__":
    loader = DataLoader(dataset, batch_size=8, num_workers=2, collate_fn=torch.stack)
    for epoch in range(2):
        dataset.set_epoch(epoch)  # with seed=, a draw depends only on the epoch and the index
        for batch in loader:
            images, boxes = batch["image"], batch["boxes"]
    print(type(images).__name__, tuple(images.shape), [len(rows) for rows in boxes])

# %% [markdown]
# If your dataset returns dicts or plain TensorDicts, collate with `ta.collate`. `ta.Collate` also
# transforms the batch, with a draw for each sample, so it is the place for steps that mix samples.

# %%
plain = [dict(sample) for sample in ta.datasets.Shapes(8)]
collate = ta.Collate(ta.Compose([ta.Mosaic(256), ta.RandomAffine(10, fill=114)]))
mixed = next(iter(DataLoader(plain, batch_size=4, collate_fn=collate)))
ta.show(mixed, classes=dataset.classes)

# %% [markdown]
# An index gives a Sample, and a slice gives a Batch. For images of different sizes,
# `ta.pad_batch` pads to a common size and adds a mask of the real pixels.

# %%
print(mixed[0])
padded = ta.pad_batch(ta.RandomResize(100, 200)(mixed))
print(padded["image"].shape, padded["pixel_mask"].shape)
