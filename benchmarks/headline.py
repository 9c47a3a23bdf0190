"""The recipes on one thread, beside every peer: python benchmarks/headline.py"""

import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import more_recipes
import numpy as np
import recipes
import timing

RECIPES = {
    "classify": (2, partial(recipes.contenders, "classify")),
    "jitter": (2.5, partial(recipes.contenders, "jitter")),
    "detect": (3, partial(recipes.contenders, "detect")),
    "instance": (5, partial(recipes.contenders, "instance")),
    "semantic": (2, more_recipes.semantic),
    "randaugment": (2, more_recipes.randaugment),
    "clip": (2, more_recipes.clip),
    "nine channels": (2, more_recipes.nine_channels),
}
LIBRARIES = ("tdaug", "torchvision", "Kornia", *recipes.NUMPY_PEERS)


def plain_copy(ours: Callable[[], None]) -> Callable[[], None]:
    """Copies as many bytes as a recipe takes in and gives out, into memory that is ready."""
    sources = [
        np.ravel(leaf.numpy(), "K").view(np.uint8)
        for sample in ours.inputs
        for leaf in sample.values()
    ]
    outputs = [sum(leaf.nbytes for leaf in ours.function(s).values()) for s in ours.inputs]
    one, other = np.ones((2, max(*outputs, *map(len, sources))), np.uint8)

    def run() -> None:
        for source in sources:
            one[: len(source)] = source
        for size in outputs:
            one[:size] = other[:size]

    return run


def chart(results: dict[str, dict[str, list[float]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.4), layout="constrained")
    axes = figure.subplots()
    colours = ("#d9480f", "#adb5bd", "#ced4da", "#748ffc", "#364fc7")
    for i, (library, colour) in enumerate(zip(LIBRARIES, colours, strict=True)):
        speeds = [
            timing.speedup(times, fastest(times), library) if library in times else 0
            for times in results.values()
        ]
        bars = axes.bar(
            np.arange(len(speeds)) + (i - 2) / 6, speeds, 1 / 6, color=colour, label=library
        )
        if library == timing.OURS:
            axes.bar_label(bars, fmt="%.1fx")
    axes.set_xticks(range(len(results)), results)
    axes.set_ylabel("speed, fastest peer = 1")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(LIBRARIES), frameon=False)
    figure.savefig(path, dpi=110)


def fastest(times: dict[str, list[float]]) -> str:
    return timing.fastest_peer({name: times[name] for name in LIBRARIES if name in times})


def main() -> None:
    options = timing.parser(__doc__)
    options.add_argument("names", nargs="*", default=list(RECIPES))
    options.add_argument("--chart", type=Path, help="where to save a chart")
    args = options.parse_args()
    recipes.one_thread()
    samples = [s for s in recipes.photographs(args.coco, masks=True) if len(s["boxes"])]
    print(f"Microseconds a sample, {len(samples)} photographs, one thread of {timing.machine()}\n")
    ratios = ("against the fastest", "if peers stay HWC", "time over a plain copy")
    print(f"| recipe | {' | '.join((*LIBRARIES, *ratios))} |\n{'|---' * (len(LIBRARIES) + 4)}|")
    results = {}
    for name in args.names:
        target, build = RECIPES[name]
        contenders = build(samples)
        ours = contenders[timing.OURS]
        times = results[name] = timing.race({**contenders, "copy": plain_copy(ours)}, args.rounds)
        count = len(ours.inputs)
        cells = [timing.microseconds(times[c], count) if c in times else "" for c in LIBRARIES]
        cells += [
            timing.verdict(timing.speedup(times, fastest(times)), target),
            f"{timing.speedup(times, timing.fastest_peer(times, 'copy')):.2f}x",
            f"{statistics.median(times[timing.OURS]) / statistics.median(times['copy']):.1f}x",
        ]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    if args.chart:
        chart(results, args.chart)


if __name__ == "__main__":
    main()
