"""Spreads the samples of a batch over threads. The kernels release the GIL."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import torch

T = TypeVar("T")

_WORTH_A_THREAD = 100_000
"""The fewest values in a sample for which threads gain more than they lose on the GIL."""


@cache
def _pool(helpers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(helpers, "tdaug")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork


def worth(values: int) -> int:
    """How many threads to use for samples of this many values."""
    return torch.get_num_threads() if values >= _WORTH_A_THREAD else 1


def each(work: Callable[[int], T], count: int, threads: int) -> list[T]:
    """``[work(i) for i in range(count)]``, by this thread and ``threads - 1`` others."""
    if min(threads, count) <= 1:
        return [work(i) for i in range(count)]
    results: list[Any] = [None] * count
    waiting = iter(range(count))
    inference, gradients = torch.is_inference_mode_enabled(), torch.is_grad_enabled()

    def drain() -> None:
        try:
            with torch.inference_mode(inference), torch.set_grad_enabled(gradients):
                for i in waiting:
                    results[i] = work(i)
        finally:
            for _ in waiting:  # after an error, leave nothing for the others
                pass

    helpers = [_pool(threads - 1).submit(drain) for _ in range(min(threads, count) - 1)]
    try:
        drain()
    finally:
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in filter(None, errors):
        raise error
    return results
