"""A detection pipeline through DataLoader workers and through map, and a picture of a batch.

python examples/quickstart.py               generated scenes
python examples/quickstart.py COCO_FOLDER   a folder with images/ and instances.json
"""

import argparse
import time
from pathlib import Path

import torch
from torch.utils.data import DataLoader

import tdaug as ta

AUGMENT = ta.Compose(
    [
        ta.RandomResizedCrop(512, scale=(0.25, 1)),
        ta.RandomHorizontalFlip(),
        ta.RandomApply([ta.RandomAffine(15, scale=(0.9, 1.1))]),
        ta.ColorJitter(0.4, 0.4, 0.4, 0.1),
        ta.ToDtype(torch.float32, scale=True),
        ta.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
)


def open_dataset(coco: Path | None) -> ta.datasets.Coco | ta.datasets.Shapes:
    if coco is None:
        return ta.datasets.Shapes(192, (480, 640), masks=True, transform=AUGMENT)
    return ta.datasets.Coco(coco / "images", coco / "instances.json", masks=True, transform=AUGMENT)


def report(what: str, count: int, start: float) -> None:
    print(f"{what}: {count / (time.perf_counter() - start):,.0f} images/s ({count} images)")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("coco", nargs="?", type=Path, help="leave out for generated scenes")
    parser.add_argument("--output", type=Path, default=Path("quickstart.png"))
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()

    dataset = open_dataset(args.coco)
    samples = torch.stack([dataset.read(i) for i in range(min(len(dataset), 64))])
    print(AUGMENT.explain(samples), "\n\nThe first run compiles the kernels, which takes seconds.")
    AUGMENT(samples)

    start = time.perf_counter()
    AUGMENT(samples)
    report("One batch, in this process", len(samples), start)

    start = time.perf_counter()
    done = samples.map(AUGMENT, num_workers=args.workers)
    report(f"map, starting {args.workers} workers", len(done), start)

    loader = DataLoader(dataset, 16, shuffle=True, num_workers=args.workers, collate_fn=torch.stack)
    start, seen = time.perf_counter(), 0
    for batch in loader:
        seen += len(batch["image"])  # an Image of [16, 3, 512, 512]; batch["boxes"] is a list
        if seen >= 2000:
            break
    source = "reading JPEGs" if args.coco else "generating scenes"
    report(f"DataLoader, starting {args.workers} workers and {source}", seen, start)

    ta.show(done[:8], args.output, classes=dataset.classes)
    print(f"Saved {args.output}")


if __name__ == "__main__":
    main()
