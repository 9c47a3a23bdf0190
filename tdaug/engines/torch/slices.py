"""Takes a large batch on the CPU a slice at a time, so that its buffers stay in the cache.

Other devices want few, large calls, and get the batch whole.
"""

from collections.abc import Sequence
from typing import Any

import torch

from tdaug.engines.torch.elements import room
from tdaug.engines.torch.schedule import Stack, Step, Work, schedule
from tdaug.engines.torch.transfer import Parcel

LEAST_VALUES = 3_500_000
"""In a slice. With fewer, the calls cost more than the cache saves."""
MOST_SLICES = 16
"""This keeps the number of calls bounded, however large the batch."""


def in_slices(parcel: Parcel, sources: Sequence[Stack], steps: Sequence[Sequence[Step]]) -> Work:
    """As ``schedule``."""
    members, tensor = sources[0]
    count = min(tensor.numel() // LEAST_VALUES, MOST_SLICES, len(members))
    if count < 2 or len(sources) > 1 or not tensor.is_cpu:
        return schedule(parcel, sources, steps)
    length = -(-len(members) // count)
    works = [
        schedule(parcel, [Stack(members[n * length : (n + 1) * length], part)], steps)
        for n, part in enumerate(tensor.split(length))
    ]

    def work() -> list[Stack]:
        by_form: dict[Any, list[Stack]] = {}
        for stack in (stack for each in works for stack in each()):
            by_form.setdefault((stack.tensor.size()[1:], stack.tensor.dtype), []).append(stack)
        return [_joined(stacks) for stacks in by_form.values()]

    return work


def _joined(stacks: list[Stack]) -> Stack:
    members, parts = [i for stack in stacks for i in stack.members], [s.tensor for s in stacks]
    shape = (len(members), *parts[0].size()[1:])
    return Stack(members, torch.cat(parts, out=room(parts[0], shape)))
