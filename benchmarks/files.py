"""`jitter` from JPEG files and from a store, beside every peer: python benchmarks/files.py"""

import argparse
import itertools
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image
import recipes
import timing
import torch
from torch.utils.data import DataLoader, Dataset
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import tdaug as ta

EPOCH, BATCH = 512, 64
STORE, FULL = "tdaug from a store", "tdaug at full scale"


class Files(Dataset):
    def __init__(self, files: list[str], load: Callable[[str], torch.Tensor]) -> None:
        self.files, self.load = files, load

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.load(self.files[index]), index


def peers(files: list[str]) -> dict[str, Dataset]:
    """Each peer on the quickest reader that its input allows."""

    def read(file: str) -> np.ndarray:
        return cv2.imread(file, cv2.IMREAD_COLOR_RGB)

    def chw(file: str) -> torch.Tensor:
        return torch.from_numpy(read(file)).permute(2, 0, 1)

    vision, kornia = recipes.pipeline("jitter", v2), recipes.kornia_pipeline("jitter")
    loaders = {
        "torchvision": lambda file: vision(chw(file)),
        "Kornia": lambda file: kornia(chw(file)[None] / 255)[0],
    }
    for name, lib in recipes.NUMPY_PEERS.items():
        aug = recipes.numpy_pipeline("jitter", lib)
        loaders[name] = lambda file, aug=aug: recipes.to_chw(aug(image=read(file)))
    return {name: Files(files, load) for name, load in loaders.items()}


def ours(files: list[str], transform: Any) -> Any:
    """The same files with a label each, as an image folder."""
    with tempfile.TemporaryDirectory() as empty:
        (Path(empty) / "class").mkdir()
        folder = ImageFolder(empty, allow_empty=True)
    folder.samples = [(file, 0) for file in files]
    return ta.datasets.wrap(folder, transform)


def epoch(dataset: Any, workers: int, batch_size: int) -> Callable[[], None]:
    collate = torch.stack if isinstance(dataset, ta.datasets.Dataset) else None
    loader = DataLoader(
        dataset, batch_size, num_workers=workers, collate_fn=collate, persistent_workers=workers > 0
    )

    def run() -> None:
        for batch in loader:
            assert batch["image" if collate else 0].shape[1:] == (3, 224, 224)

    return run


def race(datasets: dict[str, Any], workers: int, batch_size: int, rounds: int) -> Any:
    times = timing.race({n: epoch(d, workers, batch_size) for n, d in datasets.items()}, rounds)
    count = len(datasets[timing.OURS])
    print(f"\n{workers} workers, images/s:")
    for name, taken in times.items():
        print(f"  {name:20} {count / statistics.median(taken):8,.1f}")
    return times


def photographs(args: argparse.Namespace) -> list[str]:
    return sorted(str(path.resolve()) for path in (args.coco / "images").glob("*.jpg"))


def coco(args: argparse.Namespace, scratch: Path) -> None:
    files = list(itertools.islice(itertools.cycle(photographs(args)), EPOCH))
    aug = recipes.pipeline("jitter")
    store = ta.save(ours(files, None), scratch / "store", progress=False)
    datasets = {timing.OURS: ours(files, aug), STORE: ta.load(store.path, aug)}
    print(f"\nAn epoch of {EPOCH} COCO photographs, in batches of {BATCH}")
    for workers in (0, 2):
        times = race(datasets | peers(files), workers, BATCH, args.rounds)
        from_store = timing.speedup(times, "AlbumentationsX", STORE)
        from_files = timing.speedup(times, timing.fastest_peer(times, STORE))
        print(f"  store against AlbumentationsX: {timing.verdict(from_store, 4)}")
        print(f"  files against the fastest peer: {timing.verdict(from_files, 1)}")


def large(args: argparse.Namespace, scratch: Path) -> None:
    """Mosaics of real photographs. Enlarged ones would be smooth, and flatter a reduced decode."""
    tiles = itertools.cycle(PIL.Image.open(file).resize((500, 375)) for file in photographs(args))
    files = [str(scratch / f"{number}.jpg") for number in range(4)]
    for file in files:
        mosaic = PIL.Image.new("RGB", (4000, 3000))
        for corner in itertools.product(range(0, 4000, 500), range(0, 3000, 375)):
            mosaic.paste(next(tiles), corner)
        mosaic.save(file, quality=90)
    megabytes = statistics.mean(Path(file).stat().st_size for file in files) / 1e6
    print(f"\n12-megapixel JPEG files of {megabytes:.1f} MB")
    files *= 4
    datasets = {name: ours(files, recipes.pipeline("jitter")) for name in ("tdaug", FULL)}
    datasets[FULL].reduced_decoding = False
    times = race(datasets | peers(files), 0, 4, args.rounds)
    peer = timing.fastest_peer(times, FULL)
    for name in (FULL, peer):
        print(f"  against {name}: {timing.verdict(timing.speedup(times, name), 2)}")


class Numbers:
    def __len__(self) -> int:
        return 10**6

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {"image": torch.zeros(3, 4, 4, dtype=torch.uint8), "label": index}


def million(args: argparse.Namespace, scratch: Path) -> None:
    start = time.perf_counter()
    ta.save(Numbers(), scratch / "million", num_workers=2, progress=False)
    saved = time.perf_counter()
    ta.load(scratch / "million")[-1]
    opened = time.perf_counter() - saved
    print(f"\nA million tiny samples: saved in {saved - start:.0f} s by 2 workers")
    print(f"  opened, and one read, in {opened * 1000:.1f} ms (the target is under 1,000)")


def main() -> None:
    parts = {part.__name__: part for part in (coco, large, million)}
    options = timing.parser(__doc__)
    options.add_argument("names", nargs="*", default=list(parts))
    args = options.parse_args()
    recipes.one_thread()
    print(timing.machine())
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.names:
            parts[name](args, Path(scratch))


if __name__ == "__main__":
    main()
