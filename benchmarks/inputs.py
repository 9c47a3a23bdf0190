"""Looks for cliffs across sizes, channels, layouts, dtypes, objects and interfaces."""

import ctypes
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import recipes
import timing
import torch
from tensordict import TensorDict
from torch.utils.data import DataLoader
from torchvision import tv_tensors

import tdaug as ta
from tdaug import memory

TAIL = [ta.ToDtype(torch.float32, scale=True), ta.Normalize(0.5, 0.25)]
STEPS = {
    "copy": lambda side: [ta.RandomCrop(side, padding=4), ta.RandomHorizontalFlip()],
    "resize": lambda side: [ta.Resize(side * 5 // 8), *TAIL],
    "warp": lambda side: [ta.RandomAffine((10, 30))],
    "colour": lambda side: [ta.ColorJitter(0.4, 0.4), *TAIL],
}
DTYPES = (torch.uint8, torch.uint16, torch.float32)


def image(side: int, channels: int = 3, dtype=torch.uint8, planar: bool = False) -> torch.Tensor:
    pixels = np.random.default_rng(0).integers(0, 256, (side, side, channels), np.uint8)
    pixels = torch.from_numpy(pixels).permute(2, 0, 1)
    pixels = pixels / 255 if dtype.is_floating_point else pixels.to(dtype)
    return pixels.contiguous() if planar else pixels


def seconds(function, argument, budget: float = 0.1) -> float:
    """The median of calls that take about ``budget`` together, and at least three."""
    for _ in range(4):  # each branch of a draw may have a kernel to load
        function(argument)
    times = []
    while len(times) < 3 or sum(times) < budget:
        start = time.perf_counter()
        function(argument)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def table(title: str, header: list[str], rows: list[list[str]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def per_value(pixels: torch.Tensor) -> list[str]:
    pipelines = [ta.Compose(steps(pixels.size(-1))) for steps in STEPS.values()]
    sample = TensorDict(image=pixels)
    return [f"{seconds(aug, sample) / pixels.numel() * 1e9:.2f}" for aug in pipelines]


def forms() -> None:
    rows = [
        [
            f"{channels} x {str(dtype)[6:]}, {'planar' if planar else 'interleaved'}",
            *per_value(image(600, channels, dtype, planar)),
        ]
        for channels, dtype, planar in product((1, 3, 9), DTYPES, (True, False))
        if planar or channels > 1
    ]
    table("Nanoseconds an input value, at 600 px", ["input", *STEPS], rows)


def peak_megabytes(function, argument) -> str:
    """How far one call raises the resident memory, with none kept from before. Linux only."""

    def status(field: str) -> int:
        return int(Path("/proc/self/status").read_text().split(field)[1].split()[0])

    memory._idle.clear()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, result = status("VmRSS:"), function(argument)
    peak = status("VmHWM:")
    del result
    return f"{(peak - before) / 1024:.1f}"


def sizes() -> None:
    rows = []
    for side in (32, 126, 400, 1265, 4000):
        pixels, colour = image(side), ta.Compose(STEPS["colour"](side))
        rows.append([f"{side} px", *per_value(pixels), peak_megabytes(colour, pixels)])
    table("Nanoseconds an input value, RGB bytes", ["side", *STEPS, "peak MB, colour"], rows)


def objects() -> None:
    rows, aug = [], recipes.pipeline("detect")
    for count in (0, 1, 10, 100, 1000):
        corners = torch.randint(440, (count, 2), generator=torch.Generator().manual_seed(0))
        boxes = torch.cat([corners, corners + 40], 1)
        masks = torch.zeros(count, 480, 480, dtype=torch.uint8)
        for mask, (left, top, right, bottom) in zip(masks, boxes.tolist(), strict=True):
            mask[top:bottom, left:right] = 1
        boxes = tv_tensors.BoundingBoxes(boxes.float(), format="XYXY", canvas_size=(480, 480))
        sample = TensorDict(image=image(480), boxes=boxes, labels=torch.arange(count), masks=masks)
        both = [sample.exclude("masks"), sample]
        cells = [seconds(lambda s: [aug(s, seed=i) for i in range(8)], s) / 8 for s in both]
        peak = peak_megabytes(lambda s: aug(s, seed=0), sample)
        rows.append([str(count), *(f"{cell * 1e6:,.0f}" for cell in cells), peak])
    table(
        "Microseconds for `detect` at 480 px", ["objects", "boxes", "with masks", "peak MB"], rows
    )


class Transformed(torch.utils.data.Dataset):
    def __init__(self, samples: list, transform: ta.Compose) -> None:
        self.samples, self.transform = samples, transform

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> ta.Sample:
        return self.transform(self.samples[index])


def interfaces() -> None:
    rows = []
    for side, count in ((32, 2048), (500, 512), (2000, 32)):
        jitter = ta.ColorJitter(*recipes.JITTER)
        aug = ta.Compose([ta.RandomResizedCrop(min(side, 224)), jitter, *TAIL])
        samples = [ta.Sample(image=image(side))] * count
        batches = [torch.stack(samples[:16])] * (count // 16)
        loader = DataLoader(
            Transformed(samples, aug), 16, num_workers=2, collate_fn=torch.stack,
            persistent_workers=True,
        )  # fmt: skip
        ways = [
            recipes.over(aug, samples),
            recipes.over(aug, batches),
            lambda loader=loader: sum(len(batch["image"]) for batch in loader),
            lambda aug=aug, whole=torch.stack(samples): whole.map(aug, num_workers=2),  # noqa: B008
        ]
        times = timing.race(dict(enumerate(ways)), 3)
        rows.append([f"{side} px", *(timing.microseconds(t, count) for t in times.values())])
    header = ["side", "one sample", "batch of 16", "DataLoader, 2 workers", "map, 2 new workers"]
    table("Microseconds a sample for `jitter`, at most 224 px out", header, rows)


def fixed_cost() -> None:
    pixels = image(32)
    sample, array, rows = TensorDict(image=pixels), pixels.permute(1, 2, 0).numpy(), []
    for name, ours, theirs in (
        ("flip", [ta.RandomHorizontalFlip(1)], lambda lib: [lib.HorizontalFlip(p=1)]),
        (
            "pad, crop, flip, normalise",
            [ta.RandomCrop(32, padding=4), ta.RandomHorizontalFlip(), *TAIL],
            lambda lib: [
                lib.PadIfNeeded(40, 40), lib.RandomCrop(32, 32), lib.HorizontalFlip(),
                lib.Normalize(),
            ],
        ),
    ):  # fmt: skip
        contenders = {timing.OURS: recipes.over(ta.Compose(ours), [sample] * 500)}
        for peer, lib in recipes.NUMPY_PEERS.items():
            aug = recipes.numpy_compose(lib, theirs(lib))
            contenders[peer] = recipes.over(
                lambda a, aug=aug: recipes.to_chw(aug(image=a)), [array] * 500
            )
        rows.append(
            [name, *(timing.microseconds(t, 500) for t in timing.race(contenders, 9).values())]
        )
    table("Microseconds a call at 32 px", ["steps", timing.OURS, *recipes.NUMPY_PEERS], rows)


START = """
import os, sys, time
os.environ["NUMBA_CACHE_DIR"] = sys.argv[1]
import torch, torchvision, tensordict
begun = time.perf_counter()
import tdaug as ta
imported = time.perf_counter()
sample = ta.datasets.Shapes(1, masks=True)[0]
ready = time.perf_counter()
aug = ta.Compose([
    ta.RandomResizedCrop(512), ta.RandomAffine(15), ta.ColorJitter(0.4, 0.4, 0.4, 0.1),
    ta.ToDtype(torch.float32, scale=True), ta.Normalize(0.5, 0.25),
])
aug(sample, seed=0)
print(f"{imported - begun:.2f} {time.perf_counter() - ready:.2f}")
"""


def start_up() -> None:
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-c", START, cache]
        rows = [
            [name, *subprocess.check_output(command, text=True).split()]
            for name in ("first ever", "later", "later")
        ]
    table(
        "Seconds to start",
        ["process", "`import tdaug`", "building and first call"],
        rows,
    )


def main() -> None:
    parts = {
        part.__name__: part for part in (forms, sizes, objects, interfaces, fixed_cost, start_up)
    }
    recipes.one_thread()
    print(timing.machine())
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
