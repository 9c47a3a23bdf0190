"""Train on several ranks, stop, and resume with the same augmentations.

    torchrun --nproc-per-node 2 --master-addr 127.0.0.1 examples/distributed.py --epochs 4
    torchrun --nproc-per-node 2 --master-addr 127.0.0.1 examples/distributed.py --epochs 8

The second command resumes from the checkpoint of the first, and ends with the weights that one
run of eight epochs would have.
"""

import argparse
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler

import tdaug as ta

AUGMENT = ta.Compose(
    [
        ta.RandomAffine(20, translate=(0.1, 0.1)),
        ta.RandomHorizontalFlip(),
        ta.ColorJitter(0.3, 0.3, 0.3, 0.1),
        ta.ToDtype(torch.float32, scale=True),
        ta.Normalize([0.8] * 3, [0.2] * 3),
    ]
)


def network(classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for before, after in ((3, 16), (16, 32), (32, 64)):
        layers += [nn.Conv2d(before, after, 3, 2, 1), nn.GroupNorm(4, after), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(64, classes))


def train(epochs: int, checkpoint: Path, samples: int = 2048, workers: int = 0) -> nn.Module:
    # With a seed, each sample's draw depends on (seed, epoch, index) alone: not on the rank, the
    # worker or what ran before. So the epoch is all that a checkpoint has to record.
    dataset = ta.datasets.Shapes(
        samples, 32, objects=(1, 1), scale=(0.7, 0.9), transform=AUGMENT, seed=0
    )
    sampler = DistributedSampler(dataset)
    loader = DataLoader(dataset, 16, sampler=sampler, num_workers=workers, collate_fn=torch.stack)

    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(network(len(dataset.classes)))
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    done = 0
    if checkpoint.exists():
        state = torch.load(checkpoint)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["epochs"]

    for epoch in range(done, epochs):
        sampler.set_epoch(epoch)  # the order of the samples
        dataset.set_epoch(epoch)  # their augmentations
        total = 0.0
        for batch in loader:
            loss = nn.functional.cross_entropy(model(batch["image"]), torch.cat(batch["labels"]))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        if dist.get_rank() == 0:
            print(f"epoch {epoch}: loss {total / len(loader):.3f}")
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save({**state, "epochs": epoch + 1}, draft := checkpoint.with_suffix(".tmp"))
            draft.replace(checkpoint)
        dist.barrier()
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small classifier under torchrun.")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--workers", type=int, default=0, help="DataLoader workers for each rank")
    parser.add_argument("--checkpoint", type=Path, default=Path("distributed.pt"))
    args = parser.parse_args()
    dist.init_process_group("gloo")
    try:
        train(args.epochs, args.checkpoint, workers=args.workers)
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
