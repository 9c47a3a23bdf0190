"""Whole batches on a device, beside Kornia and DrQ-v2: python benchmarks/device.py --device cuda"""

import statistics
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import kornia.augmentation as K
import recipes
import timing
import torch
import torch.nn.functional as F
from tensordict import TensorDict

import tdaug as ta
from tdaug.pipeline.collecting import collection_paused
from tdaug.pipeline.dense import draw_dense

Contenders = Mapping[str, Callable[[], Any]]
SIZE = (480, 640)
SMALL = {
    "`RandomShift(4)`, 9 x 84 x 84": ((9, 84, 84), ta.RandomShift(4)),
    "`cifar`, 3 x 32 x 32": (
        (3, 32, 32),
        ta.Compose(
            [
                ta.RandomCrop(32, padding=4),
                ta.RandomHorizontalFlip(),
                ta.ToDtype(torch.float32, scale=True),
                ta.Normalize(recipes.MEAN, recipes.STD),
            ]
        ),
    ),
    "`jitter`, 3 x 96 x 96 to 84 x 84": (
        (3, 96, 96),
        ta.Compose([ta.RandomResizedCrop(84), *recipes.pipeline("jitter").transforms[1:]]),
    ),
}


def race(contenders: Contenders, rounds: int, device: torch.device) -> dict[str, list[float]]:
    def finished(run: Callable[[], Any]) -> Callable[[], None]:
        def both() -> None:
            run()
            if device.type != "cpu":
                torch.accelerator.synchronize(device)

        return both

    return timing.race({name: finished(run) for name, run in contenders.items()}, rounds)


def recipe(name: str, samples: list[ta.Sample], device: torch.device) -> Contenders:
    """Kornia's time includes turning bytes into floats, as ours does."""
    aug = recipes.pipeline(name, backend="torch")
    images = torch.stack([each["image"].data for each in samples]).contiguous().to(device)
    if name == "jitter":
        dense, kornia = (
            TensorDict(image=images, batch_size=[len(images)]),
            recipes.kornia_pipeline(name),
        )
        return {timing.OURS: lambda: aug(dense), "Kornia": lambda: kornia(images / 255)}
    batch = ta.collate(each.select(*recipes.KEYS[name]) for each in samples).to(device)
    boxes = torch.nn.utils.rnn.pad_sequence([b.data for b in batch["boxes"]], batch_first=True)
    detect = K.AugmentationSequential(
        K.RandomResizedCrop((512, 512), scale=(0.25, 1)),
        K.RandomHorizontalFlip(),
        K.RandomAffine(15, scale=(0.9, 1.1), p=0.5),
        K.ColorJitter(*recipes.JITTER, p=0.8),
        K.Normalize(recipes.MEAN, recipes.STD),
        data_keys=["input", "bbox_xyxy_edge"],
    )
    return {timing.OURS: lambda: aug(batch), "Kornia": lambda: detect(images / 255, boxes)}


def padded_and_sampled(pixels: torch.Tensor, reach: int = 4) -> torch.Tensor:
    """A random shift by DrQ-v2's method: to float, pad with the edges, and ``grid_sample``."""
    count, side = len(pixels), pixels.size(-1)
    padded = F.pad(pixels.float(), [reach] * 4, "replicate")
    centres = torch.arange(side, device=pixels.device) + 0.5
    places = torch.stack(torch.meshgrid(centres, centres, indexing="xy"), -1)
    shifts = torch.randint(2 * reach + 1, (count, 1, 1, 2), device=pixels.device)
    return F.grid_sample(padded, (places + shifts) * (2 / padded.size(-1)) - 1, align_corners=False)


def random_bytes(count: int, shape: tuple[int, ...], device: torch.device) -> TensorDict:
    pixels = torch.randint(256, (count, *shape), dtype=torch.uint8, device=device)
    return TensorDict(pixels=pixels, batch_size=[count])


def shift(device: torch.device) -> Contenders:
    batch, aug = random_bytes(512, (9, 84, 84), device), ta.RandomShift(4)
    return {timing.OURS: lambda: aug(batch), "DrQ-v2": lambda: padded_and_sampled(batch["pixels"])}


def bandwidth(rounds: int, device: torch.device) -> float:
    """Bytes read and written in a second by a plain copy."""
    source, target = torch.ones(2, 1 << 28, dtype=torch.uint8, device=device)
    times = race({"copy": lambda: target.copy_(source)}, rounds, device)
    return 2 * source.nbytes / statistics.median(times["copy"])


def against_peers(args: Any) -> None:
    device, on_cpu = args.device, args.device.type == "cpu"
    count, peak = args.batch or (64 if on_cpu else 256), bandwidth(args.rounds, device)
    photographs = [ta.Resize(SIZE)(s) for s in recipes.photographs(args.coco) if len(s["boxes"])]
    samples = [photographs[i % len(photographs)] for i in range(count)]
    print("| recipe | batch | tdaug | peer | against the peer | share of copy bandwidth |")
    print("|---" * 6 + "|")
    for name in args.names:
        contenders = shift(device) if name == "shift" else recipe(name, samples, device)
        out = contenders[timing.OURS]()["pixels" if name == "shift" else "image"]
        least = out.nbytes + (out.nbytes if name == "shift" else count * samples[0]["image"].nbytes)
        times = race(contenders, args.rounds, device)
        peer, size = timing.fastest_peer(times), len(out)
        ratio = timing.speedup(times, peer)
        target = {"jitter": 2, "shift": 3}.get(name) if on_cpu else None if name == "shift" else 3
        cells = [
            f"`{name}`",
            str(size),
            timing.microseconds(times[timing.OURS], size),
            f"{peer} {timing.microseconds(times[peer], size)}",
            timing.verdict(ratio, target) if target else f"{ratio:.2f}x",
            f"{least / statistics.median(times[timing.OURS]) / peak:.1%}",
        ]
        print(f"| {' | '.join(cells)} |")
    print(f"\nA copy moves {peak / 1e9:,.0f} GB/s. The share counts each input and output once.")


@collection_paused()
def draw(aug: ta.Transform, batch: TensorDict) -> None:
    """The first half of a call on a dense batch."""
    draw_dense(aug, batch, (0,))


def drawing(args: Any) -> None:
    print("\n| 1,024 dense samples | unpacking and drawing | the rest |\n|---|---|---|")
    for name, (shape, aug) in SMALL.items():
        batch = random_bytes(1024, shape, args.device)
        contenders = {
            "draws": partial(draw, aug, batch),
            "all": partial(aug, batch, seed=0),
        }
        times = race(contenders, args.rounds, args.device)
        rest = [whole - part for whole, part in zip(times["all"], times["draws"], strict=True)]
        cells = (timing.microseconds(each, 1024) for each in (times["draws"], rest))
        print(f"| {name} | {' | '.join(cells)} |")


def main() -> None:
    options = timing.parser(__doc__)
    options.add_argument("names", nargs="*", default=["jitter", "detect", "shift"])
    options.add_argument("--device", type=torch.device, default="cpu")
    options.add_argument("--batch", type=int, help="of photographs: 64 on the CPU, else 256")
    args = options.parse_args()
    if args.device.type == "cuda" and not torch.cuda.is_available():
        options.error("there is no CUDA device")
    recipes.one_thread()
    where = f"one thread of {timing.machine()}"
    if args.device.type == "cuda":
        where = f"{torch.cuda.get_device_name(args.device)}, driven by {where}"
    print(f"Microseconds a sample on {where}\n")
    against_peers(args)
    drawing(args)


if __name__ == "__main__":
    main()
