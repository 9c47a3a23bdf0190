"""The recipes on one thread, beside every peer: python benchmarks/headline.py"""

import recipes
import timing

TARGETS = {"classify": 2, "jitter": 2.5, "detect": 3, "instance": 5}
COLUMNS = ("tdaug", "torchvision", "Kornia", *recipes.NUMPY_PEERS)


def main() -> None:
    options = timing.parser(__doc__)
    options.add_argument("names", nargs="*", default=list(TARGETS))
    args = options.parse_args()
    recipes.one_thread()
    samples = [s for s in recipes.photographs(args.coco, masks=True) if len(s["boxes"])]
    print(f"Microseconds a sample, {len(samples)} photographs, one thread of {timing.machine()}\n")
    print(f"| recipe | {' | '.join(COLUMNS)} | against the fastest |")
    print("|---" * (len(COLUMNS) + 2) + "|")
    for name in args.names:
        times = timing.race(recipes.contenders(name, samples), args.rounds)
        cells = [timing.microseconds(times[c], len(samples)) if c in times else "" for c in COLUMNS]
        ratio = timing.speedup(times, timing.fastest_peer(times))
        print(f"| `{name}` | {' | '.join(cells)} | {timing.verdict(ratio, TARGETS[name])} |")


if __name__ == "__main__":
    main()
