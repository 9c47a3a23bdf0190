"""Times contenders side by side. They take turns, so that a noisy machine slows them alike."""

import argparse
import os
import platform
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path

OURS = "tdaug"


def parser(description: str | None) -> argparse.ArgumentParser:
    """The options that every benchmark takes."""
    options = argparse.ArgumentParser(description=description)
    data = os.environ.get("TDAUG_DATA", Path(__file__).parents[2] / "shared" / "data")
    options.add_argument(
        "--coco", type=Path, default=Path(data) / "coco", help="holds images/ and instances.json"
    )
    options.add_argument("--rounds", type=int, default=7, help="turns that each contender takes")
    return options


def race(contenders: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """The seconds that each contender took in each round, after one round of warming up."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    return {name: taken[1:] for name, taken in times.items()}


def speedup(times: Mapping[str, list[float]], peer: str, ours: str = OURS) -> float:
    """The median, over the rounds, of how many times faster we were."""
    return statistics.median(a / b for a, b in zip(times[peer], times[ours], strict=True))


def fastest_peer(times: Mapping[str, list[float]], *not_peers: str) -> str:
    peers = [name for name in times if name not in (OURS, *not_peers)]
    return min(peers, key=lambda name: statistics.median(times[name]))


def microseconds(times: list[float], items: int) -> str:
    return f"{statistics.median(times) / items * 1e6:,.0f}"


def verdict(ratio: float, target: float) -> str:
    return f"{ratio:.2f}x ({'meets' if ratio >= target else 'MISSES'} {target:g}x)"


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.processor()}, {os.cpu_count()} cores"
