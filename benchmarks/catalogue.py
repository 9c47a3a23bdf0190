"""Every transform by itself on one thread, beside every peer: python benchmarks/catalogue.py

Each library gets the photographs in its own form and returns its own: nothing is converted inside
the timing. Kornia's form is float32. A peer marked * returns a view of its input and does no work.
"""

import statistics
import warnings
from collections.abc import Callable
from typing import Any

import catalogue_rows
import numpy as np
import recipes
import timing
import torch
from tensordict import TensorDict
from torchvision import tv_tensors

import tdaug as ta

COLUMNS = (timing.OURS, "torchvision", "Kornia", *recipes.NUMPY_PEERS)


def leaves_of(sample: Any, kind: str) -> dict[str, Any]:
    image, boxes = sample["image"], sample["boxes"]
    if kind == "boxes":
        return {"image": image, "boxes": boxes, "labels": sample["labels"]}
    if kind == "keypoints":
        corners = tv_tensors.KeyPoints(boxes.view(-1, 2, 2), canvas_size=boxes.canvas_size)
        return {"image": image, "keypoints": corners}
    if kind == "clip":
        return {"video": tv_tensors.Video(torch.stack([image] * 4))}
    forms = {
        "uint8": lambda: image,
        "float": lambda: image / 255,
        "grey": lambda: image[1:2].contiguous(),
        "tiny": lambda: (image[:, :32, :32] / 255).contiguous(),
    }
    return {"image": tv_tensors.Image(forms[kind]())}


def prepared(library: str, aug: Any, inputs: list[dict[str, Any]]) -> tuple[Callable, list[Any]]:
    """A function of one input, and the inputs as this library takes them."""
    if library == timing.OURS:
        return aug, [TensorDict(each) for each in inputs]
    if library == "torchvision":
        return aug, inputs
    if library == "Kornia":
        images = (each["image"].as_subclass(torch.Tensor)[None].contiguous() for each in inputs)
        return aug, [x if x.is_floating_point() else x / 255 for x in images]
    lib = recipes.NUMPY_PEERS[library]
    if lib is recipes.augrs:  # whose transforms cannot be called alone
        aug = recipes.numpy_compose(lib, [aug])
    elif "boxes" in inputs[0]:
        boxes = lib.BboxParams("pascal_voc", label_fields=["labels"], clip_bboxes_on_input=True)
        aug = recipes.numpy_compose(lib, [aug], bbox_params=boxes)
    return lambda each: aug(**each), [recipes.as_arrays(each) for each in inputs]


def pixels(sample: Any) -> Any:
    """The image or the clip, as an array that shares its memory if it can."""
    if not isinstance(sample, torch.Tensor):
        sample = sample["video" if "video" in sample.keys() else "image"]  # noqa: SIM118
    found = sample[0] if isinstance(sample, tuple | list) else sample
    found = found.detach().numpy() if isinstance(found, torch.Tensor) else found
    return found if isinstance(found, np.ndarray) else 0


def only_views(function: Callable[[Any], Any], inputs: list[Any]) -> bool:
    return all(np.may_share_memory(pixels(function(each)), pixels(each)) for each in inputs)


def measure(
    row: catalogue_rows.Row, samples: list[Any], columns: list[str], rounds: int
) -> tuple[list[str], float | None, float | None]:
    """The cells of a row, and our speed against torchvision and the fastest peer that works."""
    inputs = [leaves_of(sample, row.inputs) for sample in samples]
    calls = {n: prepared(n, row.contenders[n], inputs) for n in columns if n in row.contenders}
    views = [name for name, call in calls.items() if only_views(*call)]
    views = [] if timing.OURS in views else views  # then the step has nothing to do with pixels
    times = timing.race({name: recipes.over(*call) for name, call in calls.items()}, rounds)
    shown = {name: timing.microseconds(taken, len(inputs)) for name, taken in times.items()}
    cells = [shown.get(name, "") + "*" * (name in views) for name in columns]
    working = set(times) - {timing.OURS, *views}
    return (
        cells,
        timing.speedup(times, "torchvision") if "torchvision" in working else None,
        timing.speedup(times, timing.fastest_peer(times, *views)) if working else None,
    )


def main() -> None:
    options = timing.parser(__doc__)
    options.add_argument("names", nargs="*", help="transforms, or geometric, photometric, others")
    options.add_argument("--photographs", type=int, default=16)
    options.add_argument("--without", nargs="*", default=[], choices=COLUMNS[1:])
    args = options.parse_args()
    recipes.one_thread()
    warnings.simplefilter("ignore")
    samples = [s for s in recipes.photographs(args.coco) if len(s["boxes"])][: args.photographs]
    columns = [name for name in COLUMNS if name not in args.without]
    families = (catalogue_rows.geometric, catalogue_rows.photometric, catalogue_rows.others)
    rows = [(family.__name__, row) for family in families for row in family()]

    print(f"Microseconds a sample, {len(samples)} photographs, one thread of {timing.machine()}\n")
    print(f"| transform | {' | '.join(columns)} | against torchvision | against the fastest |")
    print("|---" * (len(columns) + 3) + "|")
    ratios: tuple[dict[str, float], ...] = ({}, {})
    for family, row in rows:
        if args.names and not {family, row.name} & set(args.names):
            continue
        cells, *found = measure(row, samples, columns, args.rounds)
        for kept, ratio in zip(ratios, found, strict=True):
            kept.update({row.name: ratio} if ratio else {})
            cells.append(f"{ratio:.2f}x" if ratio else "")
        print(f"| `{row.name}` | {' | '.join(cells)} |", flush=True)

    print("\n\\* Returns a view of its input, and is left out of the ratios.\n")
    for peer, kept, least in zip(("torchvision", "the fastest"), ratios, (1, 0.8), strict=True):
        if kept:
            mean = statistics.geometric_mean(kept.values())
            slow = ", ".join(name for name, ratio in kept.items() if ratio < least) or "none"
            shown = f"{mean:.2f}x" if peer == "torchvision" else timing.verdict(mean, 1.5)
            print(
                f"Against {peer}: geometric mean {shown} over {len(kept)}. Under {least}x: {slow}."
            )
    for name in sorted(set(ta.transforms.__all__) - {row.name for _, row in rows}):
        print(f"Not timed: {name}: {catalogue_rows.WITHOUT_ROWS.get(name, 'IT NEEDS A ROW')}.")


if __name__ == "__main__":
    main()
