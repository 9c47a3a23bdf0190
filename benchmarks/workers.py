"""Loaders, map and threads, beside what they replace: python benchmarks/workers.py"""

import resource
import statistics
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import recipes
import timing
import torch
from tensordict import TensorDict, lazy_stack
from torch.utils.data import DataLoader
from torchvision import tv_tensors
from torchvision.transforms import v2

import tdaug as ta

Row = tuple[str, dict[str, list[float]], int, list[tuple[str, float]]]
"""A title, each contender's times, the samples in a round, and the rivals with their targets."""


class Repeated:
    """A dataset of ``count`` items: ``function`` of each input in turn."""

    def __init__(self, function: Callable[[Any], Any], inputs: Sequence[Any], count: int) -> None:
        self.function, self.inputs, self.count = function, inputs, count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, i: int) -> Any:
        return self.function(self.inputs[i % len(self.inputs)])


def epoch(dataset: Repeated, size: int, collate: Any, images: Any) -> Callable[[], None]:
    """One pass with 2 persistent workers. The consumer reads from every page of the images."""
    loader = DataLoader(dataset, size, num_workers=2, collate_fn=collate, persistent_workers=True)

    def run() -> None:
        for batch in loader:
            images(batch).view(-1)[::1024].sum()

    return run


def loader(photos: list[ta.Sample], rounds: int) -> Row:
    count, images = 1920, [TensorDict(image=photo["image"]) for photo in photos]
    arrays = [recipes.as_arrays(image) for image in images]
    ours = Repeated(recipes.pipeline("jitter"), images, count)
    ours[0]  # loads the kernels, as any first call in a training script does
    contenders = {timing.OURS: epoch(ours, 64, torch.stack, lambda batch: batch["image"])}
    for name, lib in recipes.NUMPY_PEERS.items():
        aug = recipes.numpy_pipeline("jitter", lib)
        # The default collate makes the contiguous CHW batch, so a view is the peers' best form.
        theirs = Repeated(
            lambda each, aug=aug: torch.from_numpy(aug(**each)["image"]).permute(2, 0, 1),
            arrays,
            count,
        )
        contenders[name] = epoch(theirs, 64, None, lambda batch: batch)
    plain = Repeated(recipes.pipeline("jitter", v2), [image["image"] for image in images], count)
    contenders["torchvision"] = epoch(plain, 64, None, lambda batch: batch)
    times = timing.race(contenders, rounds)
    return "`loader`", times, count, [(timing.fastest_peer(times), 1.4), ("AlbumentationsX", 2)]


def ragged(photos: list[ta.Sample], rounds: int) -> Row:
    """Transport alone: the samples are ready, and each side hands out fresh tensors."""
    count, resize = 640, ta.Resize((224, 224))
    ready = [dict(resize(p.select("image", "boxes", "labels")).items()) for p in photos]

    def side(kind: Any, collate: Any) -> Callable[[], None]:
        dataset = Repeated(lambda d: kind({k: v.clone() for k, v in d.items()}), ready, count)
        return epoch(dataset, 32, collate, lambda batch: batch["image"])

    sides = {timing.OURS: side(ta.Sample, torch.stack), "lazy_stack": side(TensorDict, lazy_stack)}
    return "ragged batches of 32 at 224 px", timing.race(sides, rounds), count, [("lazy_stack", 3)]


def invert(chunk: Any) -> Any:
    for sample in chunk.unbind(0):
        sample["image"] = tv_tensors.Image(255 - sample["image"])
    return chunk


def mapping(_: Any, rounds: int) -> Row:
    count = 2000

    def small(i: int) -> TensorDict:
        return TensorDict(
            image=tv_tensors.Image(torch.randint(256, (3, 32, 32), dtype=torch.uint8)),
            boxes=tv_tensors.BoundingBoxes(
                torch.rand(i % 5 + 1, 4), format="XYWH", canvas_size=(32, 32)
            ),
            labels=torch.arange(i % 5 + 1),
        )

    # The plain stack holds a descriptor for each leaf, on the way out and on the way back.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    if 0 <= most < 7 * count:
        raise SystemExit(f"A plain map of {count} samples needs `ulimit -Hn` of {7 * count}.")
    warnings.filterwarnings("ignore", ".*generator", FutureWarning)
    ours, plain = (stack([small(i) for i in range(count)]) for stack in (ta.collate, lazy_stack))
    sides = {
        timing.OURS: lambda: ours.map(invert, num_workers=2),
        "plain map": lambda: plain.map(invert, num_workers=2),
    }
    return "`map` of small samples", timing.race(sides, rounds), count, [("plain map", 10)]


def threads(photos: list[ta.Sample], rounds: int) -> Row:
    aug, batch = recipes.pipeline("detect"), ta.collate(photos[:32])
    batch = batch.select("image", "boxes", "labels")

    def on(count: int) -> Callable[[], None]:
        def run() -> None:
            torch.set_num_threads(count)
            for seed in range(8):
                aug(batch, seed=seed)
            torch.set_num_threads(1)

        return run

    times = timing.race({timing.OURS: on(2), "one thread": on(1)}, rounds)
    return "`detect` on a batch, 2 threads", times, 8 * len(batch), [("one thread", 1.7)]


def main() -> None:
    benchmarks = {"loader": loader, "ragged": ragged, "map": mapping, "threads": threads}
    options = timing.parser(__doc__)
    options.add_argument("names", nargs="*", default=list(benchmarks))
    args = options.parse_args()
    recipes.one_thread()
    photos = [photo for photo in recipes.photographs(args.coco) if len(photo["boxes"])]
    print(f"Samples a second, 2 workers, on {timing.machine()}\n")
    print("| | tdaug | others | ratio |\n|---|---|---|---|")
    for name in args.names:
        title, times, count, rivals = benchmarks[name](photos, args.rounds)
        rates = {who: f"{count / statistics.median(taken):,.0f}" for who, taken in times.items()}
        others = ", ".join(f"{who} {rate}" for who, rate in rates.items() if who != timing.OURS)
        ratios = "; ".join(
            f"{who} {timing.verdict(timing.speedup(times, who), target)}" for who, target in rivals
        )
        print(f"| {title} | {rates[timing.OURS]} | {others} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
